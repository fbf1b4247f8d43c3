"""What every scalar distribution can do, and how its summary follows from that."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.distributions.numerics import RULE, Rule, log_integral, peak
from engine.summary import DensityPoint, Summary, SummarySettings

Values = Any  # a number or an array of them; arguments and parameters broadcast together

SMALLEST_TRUSTED_AREA = 1e-280  # below this a tail area is close to underflow
WORST_CANCELLATION = 1e-5  # a difference of two tail areas must be at least this share of them
DENSITY_GRID_TAIL = 0.0005  # what a plot's grid leaves out on each side
HDI_LOG_ODDS = np.sinh(np.linspace(-4, 4, 33))  # of the mass below an interval to that above it


class Distribution(ABC):
    """A distribution of one number.

    `log_density`, `cdf`, `sf` and the quantiles take arrays, and the closed-form distributions take arrays as
    parameters too. Moments, the mode, `hdi` and `summary` are for scalar parameters. What does not exist is None.
    """

    discrete: ClassVar[bool] = False
    least_area: float = 0.0  # quantiles of smaller tails than this are not resolved

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @abstractmethod
    def moments(self) -> tuple[float | None, float | None]:
        """The mean and the standard deviation."""

    @abstractmethod
    def mode(self) -> float | None: ...

    @abstractmethod
    def log_density(self, x: Values) -> Values:
        """The log mass, if discrete."""

    @abstractmethod
    def cdf(self, x: Values) -> Values: ...

    @abstractmethod
    def sf(self, x: Values) -> Values:
        """P(X > x), with all its digits however small."""

    @abstractmethod
    def quantile(self, probability: Values) -> Values: ...

    @abstractmethod
    def upper_quantile(self, tail: Values) -> Values:
        """The value exceeded with probability `tail`."""

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return self.quantile(rng.random(size))

    def nodes(self, rule: Rule = RULE) -> Floats:
        """Rising points at which `function(nodes) @ rule.weights` is the expectation of a smooth function."""
        middle = len(rule.areas) // 2
        with np.errstate(all="ignore"):
            return np.concatenate([self.quantile(rule.areas[:middle]), self.upper_quantile(rule.areas[middle:])])

    def log_mass(self, lower: float, upper: float) -> float:
        """log P(lower < X ≤ upper), even where the probability underflows or is a small difference of large ones."""
        lower, upper = max(lower, self.support[0]), min(upper, self.support[1])
        if lower >= upper:
            return -math.inf
        below, above = float(self.cdf(upper)), float(self.sf(lower))
        mass = below - float(self.cdf(lower)) if below < above else above - float(self.sf(upper))
        if mass > max(SMALLEST_TRUSTED_AREA, WORST_CANCELLATION * min(below, above)):
            return math.log(mass)
        return log_integral(self.log_density, lower, upper)

    def hdi(self, level: float) -> tuple[float, float]:
        """The shortest single interval that holds `level` of the mass."""
        return self._intervals(level, self.mode())[3:]

    def summary(self, settings: SummarySettings) -> Summary:
        level, probabilities, density_points = settings
        mean, sd = self.moments()
        mode = self.mode()
        lower, median, upper, start, stop = self._intervals(level, mode)
        summary: Summary = {
            "mean": mean,
            "sd": sd,
            "median": median,
            "mode": mode,
            "interval": {"lower": lower, "upper": upper},
            "hdi": {"lower": start, "upper": stop},
            "quantiles": [],
        }
        if probabilities:
            pairs = zip(probabilities, self._quantiles(probabilities), strict=True)
            summary["quantiles"] = [{"probability": probability, "value": value} for probability, value in pairs]
        if density_points:
            summary["density"] = self._density_grid(density_points)
        return summary

    def _quantiles(self, probabilities: Sequence[float]) -> list[float]:
        return self.quantile(np.array(probabilities)).tolist()

    def _grid(self, points: int) -> Floats:
        start, stop = self._quantiles([DENSITY_GRID_TAIL, 1 - DENSITY_GRID_TAIL])
        return np.linspace(start, stop, points)

    @np.errstate(all="ignore")
    def _density_grid(self, points: int) -> list[DensityPoint]:
        values = self._grid(points)
        densities = np.exp(self.log_density(values)).tolist()
        return [{"value": x, "density": density} for x, density in zip(values.tolist(), densities, strict=True)]

    def _intervals(self, level: float, mode: float | None) -> tuple[float, float, float, float, float]:
        """The central interval with the median between its ends, and then the HDI."""
        lower, median, upper = self._quantiles([(1 - level) / 2, 0.5, (1 + level) / 2])
        return lower, median, upper, *self._shortest(level, mode, lower, upper)

    @np.errstate(all="ignore")
    def _shortest(self, level: float, mode: float | None, lower: float, upper: float) -> tuple[float, float]:
        """The HDI, given the mode and the central interval. This way needs only quantiles, and suits any shape."""

        def ends(log_odds: Values) -> tuple[Values, Values]:
            """The interval that shares the mass left out between its two sides at these odds."""
            below, above = (1 - level) * special.expit(log_odds), (1 - level) * special.expit(-log_odds)
            return self.quantile(below), self.upper_quantile(above)

        floor, ceiling = self.support
        inner = ends(peak(lambda log_odds: np.subtract(*ends(log_odds)), HDI_LOG_ODDS))
        start, stop = lower, upper
        for other in (floor, self.quantile(level)), (self.upper_quantile(level), ceiling), inner:
            if other[1] - other[0] < (stop - start) * (1 - 1e-13):
                start, stop = other
        return float(start), float(stop)


class Symmetric(Distribution):
    """One peak, and the same on both sides of it."""

    def _shortest(self, level: float, mode: float | None, lower: float, upper: float) -> tuple[float, float]:
        return lower, upper


class VectorDistribution(ABC):
    """A distribution of several numbers together."""

    @abstractmethod
    def marginal(self, index: int) -> Distribution: ...

    @abstractmethod
    def log_density(self, point: Floats) -> float: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Of shape (element, size)."""
