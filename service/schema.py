"""The building blocks of every request and result schema."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

LARGEST_EXACT_INTEGER = 2**53 - 1


class RequestSchema(BaseModel):
    """Refuses unknown fields, booleans or strings as numbers, and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True)


class ResultSchema(BaseModel):
    """Describes a reply. Replies are built as plain dicts, for speed, and the tests hold them to these schemas."""

    model_config = ConfigDict(use_attribute_docstrings=True)


def _whole(value: Any) -> Any:
    return int(value) if type(value) is float and value.is_integer() else value


Count = Annotated[int, Field(ge=0, le=LARGEST_EXACT_INTEGER), BeforeValidator(_whole)]
Positive = Annotated[float, Field(gt=0)]
Probability = Annotated[float, Field(gt=0, lt=1)]
