"""The kinds of number in exact models. Their bounds are far beyond real data, and keep sums of squares finite."""

from typing import Annotated

from pydantic import AfterValidator, Field

LARGEST_VALUE = 1e60


def _not_below(smallest: float) -> AfterValidator:
    """Apart from the schema's own bound of zero, whose message suits the usual mistake better."""

    def check(value: float) -> float:
        if value < smallest:
            raise ValueError(f"must be at least {smallest:g}")
        return value

    return AfterValidator(check)


Real = Annotated[float, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
NonNegative = Annotated[float, Field(ge=0, le=LARGEST_VALUE)]
Scale = Annotated[float, Field(gt=0, le=LARGEST_VALUE), _not_below(1 / LARGEST_VALUE)]
# A sum of values or of their squares. A posterior's must be accepted back as a prior's.
Total = Annotated[float, Field(gt=0, le=1e150), _not_below(1e-150)]
Shape = Annotated[float, Field(gt=0, le=1e24), _not_below(1e-24)]
