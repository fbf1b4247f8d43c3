"""What a caller says about a regression, apart from its table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from engine.arrays import Floats


@dataclass(frozen=True)
class Stated:
    """A distribution for each of some parameters, by reported name. The others get the default."""

    terms: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Jeffreys:
    """Flat on the coefficients, and 1/variance."""


@dataclass(frozen=True)
class Penalised:
    """The mode minimises RSS + penalty × Σb², or × Σ|b|. With no `sigma`, the deviance takes RSS's place."""

    kind: Literal["ridge", "lasso"]
    penalty: float
    penalise_intercept: bool


@dataclass(frozen=True)
class Gaussian:
    """Normal coefficients. With `variance`, an inverse gamma's shape and scale, their covariance scales with it."""

    mean: Floats | float
    precision: Floats | float  # a matrix, or a multiple of the identity
    variance: tuple[float, float] | None


Prior = Stated | Jeffreys | Penalised | Gaussian


@dataclass(frozen=True)
class Specification:
    formula: str
    family: str = "normal"
    prior: Prior = Stated()
    described_prior: Mapping[str, Any] = field(default_factory=lambda: {"type": "default"})
    trials: str | None = None
    offset: str | None = None
    censored: str | None = None
    sd: float | None = None
