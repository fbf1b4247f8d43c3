"""The ids of jobs and datasets, and how times are shown."""

import re
import secrets
from datetime import UTC, datetime

is_id = re.compile("[0-9a-f]{32}").fullmatch


def new_id() -> str:
    return secrets.token_hex(16)


def timestamp(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
