"""What every scalar distribution can do, and how its summary follows from that."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.distributions.numerics import RULE, Rule, first_true, log_integral, peak
from engine.summary import DensityPoint, Summary, SummarySettings

Values = Any  # a number or an array of them; arguments and parameters broadcast together

SMALLEST_TRUSTED_AREA = 1e-280  # below this a tail area is close to underflow
WORST_CANCELLATION = 1e-5  # a difference of two tail areas must be at least this share of them
DENSITY_GRID_TAIL = 0.0005  # what a plot's grid leaves out on each side
HDI_LOG_ODDS = np.sinh(np.linspace(-4, 4, 33))  # of the mass below an interval to that above it
HDI_NEWTON_STEPS = 12
HDI_LAST_STEP = 3e-5  # of the interval's width; Newton's method leaves about its square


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
        tail = (1 - level) / 2
        return self._shortest(level, self.mode(), *self._quantiles([tail, 0.5, 1 - tail]))

    def summary(self, settings: SummarySettings) -> Summary:
        level, probabilities, density_points = settings
        tail = (1 - level) / 2
        lower, median, upper, *others = self._quantiles([tail, 0.5, 1 - tail, *probabilities])
        mean, sd = self.moments()
        mode = self.mode()
        start, stop = self._shortest(level, mode, lower, median, upper)
        summary: Summary = {
            "mean": mean,
            "sd": sd,
            "median": median,
            "mode": mode,
            "interval": {"lower": lower, "upper": upper},
            "hdi": {"lower": start, "upper": stop},
            "quantiles": [{"probability": p, "value": value} for p, value in zip(probabilities, others, strict=True)],
        }
        if density_points:
            summary["density"] = self._density_grid(density_points)
        return summary

    def _quantiles(self, probabilities: list[float]) -> list[float]:
        return self.quantile(np.array(probabilities)).tolist()

    def _grid(self, points: int) -> Floats:
        start, stop = self._quantiles([DENSITY_GRID_TAIL, 1 - DENSITY_GRID_TAIL])
        return np.linspace(start, stop, points)

    def _density_grid(self, points: int) -> list[DensityPoint]:
        values = self._grid(points)
        densities = np.exp(self.log_density(values)).tolist()
        return [{"value": x, "density": density} for x, density in zip(values.tolist(), densities, strict=True)]

    def _searched_quantile(self, area: float, from_above: bool = False) -> float:
        """A quantile from the distribution function alone: slow, and sure."""
        if from_above:
            return first_true(lambda x: self.sf(x) <= area, *self.support)
        return first_true(lambda x: self.cdf(x) >= area, *self.support)

    def _shortest(
        self, level: float, mode: float | None, lower: float, median: float, upper: float
    ) -> tuple[float, float]:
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


class Peaked(Distribution):
    """At most one peak inside the support, and a known slope: enough for Newton's method to find the HDI."""

    @abstractmethod
    def slope(self, x: float) -> float:
        """The derivative of the log density."""

    def _shortest(
        self, level: float, mode: float | None, lower: float, median: float, upper: float
    ) -> tuple[float, float]:
        floor, ceiling = self.support
        if mode == floor:
            return floor, float(self.quantile(level))
        if mode == ceiling:
            return float(self.upper_quantile(level)), ceiling
        found = None if mode is None else self.level_by_newton(level, mode, lower, median, upper)
        return found or super()._shortest(level, mode, lower, median, upper)

    def level_by_newton(
        self, level: float, mode: float, lower: float, median: float, upper: float
    ) -> tuple[float, float] | None:
        """Two points of equal density with `level` of the mass between them. Two or three steps, as a rule."""
        floor, ceiling = self.support
        left = right = mode - median  # skewness moves both ends about this far from the central interval's
        for _ in range(HDI_NEWTON_STEPS):
            lower, upper = _moved(lower, left, floor), _moved(upper, right, ceiling)
            if not floor < lower < mode < upper < ceiling:
                return None
            excess = float(self.cdf(upper) - self.cdf(lower)) - level
            log_left, log_right = self.log_density(lower), self.log_density(upper)
            at_left, at_right, imbalance = math.exp(log_left), math.exp(log_right), log_right - log_left
            rise, fall = self.slope(lower), self.slope(upper)
            determinant = at_right * rise - at_left * fall
            if not 0 < determinant < math.inf:
                return None
            left = (imbalance * at_right - excess * fall) / determinant
            right = (imbalance * at_left - excess * rise) / determinant
            if abs(left) + abs(right) < HDI_LAST_STEP * min(upper - lower, lower - floor, ceiling - upper):
                return float(lower + left), float(upper + right)
        return None


def _moved(x: float, step: float, bound: float) -> float:
    """x + step, bent as it nears `bound` so as to stay short of it."""
    share = step / (x - bound) if x != bound else 0
    return x + (x - bound) * math.expm1(share) if share < 0 else x + step


class Symmetric(Distribution):
    """One peak, and the same on both sides of it."""

    def _shortest(
        self, level: float, mode: float | None, lower: float, median: float, upper: float
    ) -> tuple[float, float]:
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
