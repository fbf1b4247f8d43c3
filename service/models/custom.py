"""The `custom` model: statements in the model language, and a table."""

from typing import Annotated, Literal

from pydantic import Field

from engine.custom import CustomModel as Compiled
from engine.errors import inside
from engine.language.compiler import compile_program
from service.models.base import ModelSchema
from service.models.table import TableSchema
from service.operations.base import Context


class CustomModel(ModelSchema):
    """Any model, written as statements such as `mu ~ normal(0, 5)` and `y ~ normal(mu, 1)`."""

    type: Literal["custom"]
    statements: Annotated[list[str], Field(min_length=1, fail_fast=True)]
    """Priors (`name ~ distribution`), derived values (`name = expression`) and observations, in any order."""
    observed: list[str] = Field(default=[], max_length=1_000, fail_fast=True)
    """The columns that the statements give distributions to."""
    data: TableSchema | None = None
    """The table whose columns the statements name. Without it, the answer is about the prior."""

    def build(self, context: Context) -> Compiled:
        with inside("data"):
            table = self.data.build(context) if self.data else None
        drop_missing = self.data is not None and self.data.missing == "drop"
        return Compiled(compile_program(self.statements, self.observed, table, context.limits, drop_missing))
