"""Distributions whose upper tail is a power of the value: a uniform's upper end, and two predictives."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.distributions.base import Distribution, Values


class Falling(Distribution):
    """A density that never rises, given by its log survival function."""

    @abstractmethod
    def log_sf(self, x: Values) -> Values: ...

    @abstractmethod
    def at_log_sf(self, log_tail: Values) -> Values:
        """The inverse of `log_sf`."""

    def mode(self) -> float | None:
        return self.support[0]

    def cdf(self, x: Values) -> Values:
        return -np.expm1(self.log_sf(x)) + 0.0  # adding zero turns -0.0 into 0.0

    def sf(self, x: Values) -> Values:
        return np.exp(self.log_sf(x))

    def quantile(self, probability: Values) -> Values:
        return self.at_log_sf(np.log1p(-probability))

    def upper_quantile(self, tail: Values) -> Values:
        return self.at_log_sf(np.log(tail))

    def _shortest(self, level: float, mode: float | None, lower: float, upper: float) -> tuple[float, float]:
        return self.support[0], float(self.quantile(level))


@dataclass
class Lomax(Falling):
    """An exponential waiting time whose rate has a gamma distribution: `scale` is that gamma's rate."""

    shape: Values
    scale: Values

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def moments(self) -> tuple[float | None, float | None]:
        if self.shape <= 1:
            return None, None
        mean = self.scale / (self.shape - 1)
        return mean, mean * math.sqrt(self.shape / (self.shape - 2)) if self.shape > 2 else None

    def log_density(self, x: Values) -> Values:
        log_hazard = np.log(self.shape) - np.log(self.scale + np.maximum(x, 0))
        return np.where(x >= 0, log_hazard + self.log_sf(x), -math.inf)[()]

    def log_sf(self, x: Values) -> Values:
        return -self.shape * np.log1p(np.maximum(x, 0) / self.scale)

    def at_log_sf(self, log_tail: Values) -> Values:
        with np.errstate(over="ignore"):
            return self.scale * np.expm1(-log_tail / self.shape)


@dataclass
class Pareto(Falling):
    """Density proportional to x^-(shape + 1), from `scale` up."""

    shape: Values
    scale: Values

    @property
    def support(self) -> tuple[float, float]:
        return self.scale, math.inf

    @property
    def is_proper(self) -> bool:
        return (self.shape > 0) & (self.scale > 0)

    @property
    def centre(self) -> float:
        return self.scale

    @property
    def excess(self) -> Lomax:
        return Lomax(self.shape, self.scale)

    def describe(self) -> dict[str, Any]:
        return {"type": "pareto", "shape": self.shape, "scale": self.scale}

    def moments(self) -> tuple[float | None, float | None]:
        mean, sd = self.excess.moments()
        return None if mean is None else self.scale + mean, sd

    def log_density(self, x: Values) -> Values:
        return self.excess.log_density(x - self.scale)

    def log_sf(self, x: Values) -> Values:
        return self.excess.log_sf(x - self.scale)

    def at_log_sf(self, log_tail: Values) -> Values:
        return self.scale + self.excess.at_log_sf(log_tail)


@dataclass
class ParetoUniform(Falling):
    """Uniform from zero to an end that has a Pareto distribution: flat up to its scale, and falling beyond."""

    end: Pareto

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    @property
    def _flat_height(self) -> float:
        return self.end.shape / (self.end.shape + 1) / self.end.scale

    def moments(self) -> tuple[float | None, float | None]:
        mean, sd = self.end.moments()
        if mean is None:
            return None, None
        return mean / 2, None if sd is None else math.hypot(sd / math.sqrt(3), mean / math.sqrt(12))

    def mode(self) -> None:
        return None

    def log_density(self, x: Values) -> Values:
        beyond = self.end.log_density(np.maximum(x, self.end.scale)) - math.log1p(self.end.shape)
        return np.where(x >= 0, beyond, -math.inf)[()]

    def log_sf(self, x: Values) -> Values:
        with np.errstate(divide="ignore"):
            flat = np.log1p(-np.clip(x, 0, self.end.scale) * self._flat_height)
        return np.where(x < self.end.scale, flat, self.end.log_sf(x) - math.log1p(self.end.shape))[()]

    def at_log_sf(self, log_tail: Values) -> Values:
        beyond = log_tail + math.log1p(self.end.shape)
        return np.where(beyond > 0, -np.expm1(log_tail) / self._flat_height, self.end.at_log_sf(beyond))[()]
