"""Everything an operator can set. Each field is read from the environment variable `BAYESD_<NAME>`."""

import ipaddress
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from engine.control import CORES
from engine.limits import Limits

MEBIBYTE = 2**20
GIBIBYTE = 2**30


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="BAYESD_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True, allow_inf_nan=False
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = user_data_path("bayesd")
    database_url: SecretStr | None = None
    cores: PositiveInt = CORES
    workers: NonNegativeInt = Field(default_factory=lambda earlier: earlier.get("cores", CORES))

    api_keys: SecretStr | None = None
    operators: str = ""
    no_auth: bool = False
    access_log: bool = False

    retention_seconds: PositiveFloat | None = None
    worker_expiry_seconds: PositiveFloat = 15
    drain_seconds: float = Field(5, ge=0)

    max_body_bytes: PositiveInt = 64 * MEBIBYTE
    max_incoming_bytes: PositiveInt = GIBIBYTE
    max_dataset_bytes: PositiveInt = GIBIBYTE
    max_rows: PositiveInt = Limits.rows
    max_statements: PositiveInt = Limits.statements
    max_expression_depth: PositiveInt = Limits.expression_depth
    max_parameters: PositiveInt = Limits.parameters
    max_stored_values: PositiveInt = Limits.stored_values
    max_sync_values: PositiveInt = 100_000_000
    max_reply_values: PositiveInt = 20_000_000
    max_batch_items: PositiveInt = 10_000
    sync_seconds: PositiveFloat = 30
    max_sync_seconds: PositiveFloat = 600
    job_seconds: PositiveFloat = 3600
    max_job_seconds: PositiveFloat = 7 * 24 * 3600
    max_simulations: PositiveInt = Field(default_factory=lambda earlier: 4 * earlier.get("cores", CORES))
    max_queued_jobs: PositiveInt = 10_000
    max_stored_bytes: PositiveInt = 100 * GIBIBYTE
    max_job_memory_bytes: PositiveInt | None = None
    cache_bytes: NonNegativeInt = 512 * MEBIBYTE

    @field_validator("database_url")
    @classmethod
    def _is_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.match(r"postgres(ql)?(\+psycopg)?://", url.get_secret_value()):
            raise ValueError("it must start with postgresql://. For SQLite, leave it out and set BAYESD_DATA_DIR")
        return url

    @cached_property
    def limits(self) -> Limits:
        """The limits that the engine enforces."""
        return Limits(
            rows=self.max_rows,
            statements=self.max_statements,
            expression_depth=self.max_expression_depth,
            parameters=self.max_parameters,
            stored_values=self.max_stored_values,
        )

    @cached_property
    def sync_limits(self) -> Limits:
        """For work in the server's own process."""
        return replace(self.limits, stored_values=min(self.max_stored_values, self.max_sync_values))

    @cached_property
    def reply_limits(self) -> Limits:
        """For work whose draws go into the reply."""
        return replace(self.limits, stored_values=min(self.sync_limits.stored_values, self.max_reply_values))

    def name_limit(self, field: str) -> str:
        """How a refusal names a limit, so that the caller knows what to ask the operator for."""
        return f"BAYESD_{field.upper()} is {getattr(self, field):,.15g}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
