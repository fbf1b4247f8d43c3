"""The numbers, vectors and matrices of exact models. Their bounds, far beyond real data, keep squares finite."""

from collections.abc import Sequence, Sized
from typing import Annotated, TypeVar

import numpy as np
from pydantic import AfterValidator, Field

from engine.arrays import Floats
from engine.distributions.multivariate import is_positive_definite, symmetrised
from engine.errors import InvalidInput
from service.schema import Count

LARGEST_VALUE = 1e60
SMALLEST_TOTAL, LARGEST_TOTAL = 1e-150, 1e150
MOST_CATEGORIES = 100_000
MOST_COLUMNS = 200
SUM_TOLERANCE = 1e-6  # probabilities typed to seven places sum to 1 within this


def _not_below(smallest: float) -> AfterValidator:
    """Apart from the schema's own bound of zero, whose message suits the usual mistake better."""

    def check(value: float) -> float:
        if value < smallest:
            raise ValueError(f"must be at least {smallest:g}")
        return value

    return AfterValidator(check)


Item = TypeVar("Item")  # a `type` statement would add a named schema to the OpenAPI document
Many = Annotated[list[Item], Field(fail_fast=True)]  # or a million bad items would make a million errors

Real = Annotated[float, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
NonNegative = Annotated[float, Field(ge=0, le=LARGEST_VALUE)]
Scale = Annotated[float, Field(gt=0, le=LARGEST_VALUE), _not_below(1 / LARGEST_VALUE)]
# A sum of values or of their squares. A posterior's must be accepted back as a prior's.
Total = Annotated[float, Field(gt=0, le=LARGEST_TOTAL), _not_below(SMALLEST_TOTAL)]
Shape = Annotated[float, Field(gt=0, le=1e24), _not_below(1e-24)]
Share = Annotated[float, Field(ge=0, le=1)]
Indicator = Annotated[Count, Field(le=1)]
Vector = Annotated[Many[Real], Field(min_length=1, max_length=MOST_COLUMNS)]
Matrix = Annotated[
    Many[Many[Annotated[float, Field(ge=-LARGEST_TOTAL, le=LARGEST_TOTAL)]]],
    Field(min_length=1, max_length=MOST_COLUMNS),
]


def check_length(values: Sized | None, size: int, *path: str | int) -> None:
    if values is not None and len(values) != size:
        raise InvalidInput(f"This has {len(values)} entries, and must have {size}.", *path)


def vector(values: list[float], size: int, field: str) -> Floats:
    check_length(values, size, field)
    return np.array(values, float)


def matrix(rows: list[list[float]], width: int, field: str) -> Floats:
    for index, row in enumerate(rows):
        check_length(row, width, field, index)
    return np.array(rows, float)


def covariance(rows: list[list[float]], size: int, field: str) -> Floats:
    check_length(rows, size, field)
    values = matrix(rows, size, field)
    sds = np.sqrt(np.abs(values.diagonal()))
    if np.any(np.abs(values - values.T) > 1e-9 * np.outer(sds, sds)):
        raise InvalidInput("This matrix must be symmetric.", field)
    if not is_positive_definite(values) or sds.min() ** 2 < SMALLEST_TOTAL:
        raise InvalidInput("This matrix must be positive definite.", field)
    return symmetrised(values)


def shares(values: Floats, *path: str | int) -> Floats:
    total = values.sum()
    if abs(total - 1) > SUM_TOLERANCE:
        raise InvalidInput(f"These probabilities sum to {total:.9g}, and must sum to 1.", *path)
    return values / total


def check_distinct(names: Sequence[str] | None, *path: str | int) -> None:
    seen: set[str] = set()
    for index, name in enumerate(names or ()):
        if name in seen:
            raise InvalidInput(f"The name `{name}` is used twice.", *path, index)
        seen.add(name)
