"""What is reported about one scalar quantity, whether it is known exactly or by simulation."""

from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict


class SummarySettings(NamedTuple):
    level: float = 0.95
    quantiles: Sequence[float] = ()
    density_points: int = 0


class Interval(TypedDict):
    lower: float
    upper: float


class Quantile(TypedDict):
    probability: float
    value: float


class DensityPoint(TypedDict):
    value: float
    density: float | None


class Summary(TypedDict):
    """What does not exist is None."""

    mean: float | None
    sd: float | None
    median: float | None
    mode: float | None
    interval: Interval | None
    hdi: Interval | None
    quantiles: list[Quantile]
    mcse: NotRequired[float | None]
    ess_bulk: NotRequired[float | None]
    ess_tail: NotRequired[float | None]
    r_hat: NotRequired[float | None]
    probabilities: NotRequired[dict[str, float]]  # of a discrete quantity, by value or label
    density: NotRequired[list[DensityPoint]]
