"""What every scalar distribution can do, and how its summary follows from that."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from engine.arrays import Floats
from engine.distributions.numerics import TAIL_AREAS, falling_root, first_true, log_integral
from engine.summary import DensityPoint, Summary, SummarySettings

Values = Any  # a number or an array of them; arguments and parameters broadcast together

SMALLEST_TRUSTED_AREA = 1e-280  # below this a tail area is close to underflow
WORST_CANCELLATION = 1e-5  # a difference of two tail areas must be at least this share of them
DENSITY_GRID_TAIL = 0.0005  # what a plot's grid leaves out on each side
HDI_NEWTON_STEPS = 12
HDI_LAST_STEP = 3e-5  # of the interval's width; Newton's method leaves about its square


class Distribution(ABC):
    """A distribution of one number.

    `log_density`, `cdf`, `sf` and the quantiles take arrays, and the closed-form distributions take arrays as
    parameters too. Moments, the mode, `hdi` and `summary` are for scalar parameters. What does not exist is None.
    """

    discrete: ClassVar[bool] = False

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

    def slope(self, x: float) -> float:
        """The derivative of the log density."""
        lower, upper = self.support
        step = 1e-5 * min(float(self.quantile(0.75) - self.quantile(0.25)), x - lower, upper - x)
        return float(self.log_density(x + step) - self.log_density(x - step)) / (2 * step)

    def nodes(self) -> Floats:
        """Rising points at which `function(nodes) @ TAIL_WEIGHTS` is the expectation of a smooth function."""
        middle = len(TAIL_AREAS) // 2
        with np.errstate(all="ignore"):
            return np.concatenate([self.quantile(TAIL_AREAS[:middle]), self.upper_quantile(TAIL_AREAS[middle:])])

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
        """The HDI, given the mode and the central interval to start from."""
        floor, ceiling = self.support
        if mode is not None and floor < mode < ceiling:
            return self._level_by_newton(level, mode, lower, median, upper) or self._level_by_search(level)
        # The density only falls, only rises, or dips in the middle: the interval lies against a bound.
        if mode == floor:
            return floor, float(self.quantile(level))
        if mode == ceiling:
            return float(self.upper_quantile(level)), ceiling
        low, high = (floor, float(self.quantile(level))), (float(self.upper_quantile(level)), ceiling)
        shorter = min(low, high, key=lambda ends: ends[1] - ends[0])
        return shorter if shorter[1] - shorter[0] < (upper - lower) * (1 - 1e-12) else (lower, upper)

    def _level_by_newton(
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

    def _level_by_search(self, level: float) -> tuple[float, float]:
        """The same points, by moving the mass left out from one tail to the other."""

        def ends(log_odds: float) -> tuple[float, float]:
            below, above = (1 - level) / (1 + math.exp(-log_odds)), (1 - level) / (1 + math.exp(log_odds))
            return float(self.quantile(below)), float(self.upper_quantile(above))

        def imbalance(log_odds: float) -> float:
            lower, upper = ends(log_odds)
            return float(self.log_density(upper)) - float(self.log_density(lower))

        return ends(falling_root(imbalance, -60, 60, 1e-9))


def _moved(x: float, step: float, bound: float) -> float:
    """x + step, bent as it nears `bound` so as to stay short of it."""
    share = step / (x - bound)
    return x + (x - bound) * math.expm1(share) if share < 0 else x + step


class Symmetric(Distribution):
    """One peak, and the same on both sides of it."""

    def _shortest(
        self, level: float, mode: float | None, lower: float, median: float, upper: float
    ) -> tuple[float, float]:
        return lower, upper
