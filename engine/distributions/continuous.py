"""The continuous distributions of conjugate analysis. Those that serve as priors also hold their improper limits."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.distributions.base import Distribution, Symmetric, Values
from engine.distributions.special import LOG_2PI, broadcast
from engine.kernels import beta_gamma

BELOW_ONE = math.nextafter(1, 0)
TINY = 1e-300


def within(x: Values, lower: float, upper: float) -> Values:
    """As `np.clip`, which is slow on a single number."""
    if isinstance(x, float):
        return lower if x < lower else upper if x > upper else x
    return np.minimum(np.maximum(x, lower), upper)


class BetaOrGamma(Distribution):
    """A beta distribution or a power of a gamma: those that the compiled kernels know."""

    @abstractmethod
    def law(self) -> tuple[float, Values, Values]:
        """The fields of the kernels' `Law`."""

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def log_density(self, x: Values) -> Values:
        return broadcast(beta_gamma.LOG_DENSITY, x, *self.law())

    def cdf(self, x: Values) -> Values:
        return broadcast(beta_gamma.CDF, x, *self.law())

    def sf(self, x: Values) -> Values:
        return broadcast(beta_gamma.SF, x, *self.law())

    def quantile(self, probability: Values) -> Values:
        return broadcast(beta_gamma.QUANTILE, probability, *self.law())

    def upper_quantile(self, tail: Values) -> Values:
        return broadcast(beta_gamma.UPPER_QUANTILE, tail, *self.law())

    def _intervals(self, level: float, mode: float | None) -> tuple[float, float, float, float, float]:
        found = beta_gamma.intervals(*self.law(), level, math.nan if mode is None else mode)
        return super()._intervals(level, mode) if math.isnan(found[-1]) else found


@dataclass
class Beta(BetaOrGamma):
    alpha: Values
    beta: Values

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def is_proper(self) -> bool:
        return (self.alpha > 0) & (self.beta > 0)

    @property
    def centre(self) -> float:
        return min(max(self.alpha / (self.alpha + self.beta), TINY), BELOW_ONE)

    def describe(self) -> dict[str, Any]:
        return {"type": "beta", "alpha": self.alpha, "beta": self.beta}

    def law(self) -> tuple[float, Values, Values]:
        return beta_gamma.BETA, self.alpha, self.beta

    def moments(self) -> tuple[Values, Values]:
        total = self.alpha + self.beta
        return self.alpha / total, (self.alpha / total * (self.beta / total) / (total + 1)) ** 0.5

    def mode(self) -> float | None:
        alpha, beta = self.alpha, self.beta
        if alpha > 1 and beta > 1:
            return (alpha - 1) / ((alpha - 1) + (beta - 1))
        if alpha == beta or max(alpha, beta) < 1:  # flat, or a peak at each end
            return None
        return 0.0 if alpha < beta else 1.0

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.beta(self.alpha, self.beta, size)


@dataclass
class Gamma(BetaOrGamma):
    shape: Values
    rate: Values

    @property
    def is_proper(self) -> bool:
        return (self.shape > 0) & (self.rate > 0)

    @property
    def centre(self) -> float:
        return self.shape / self.rate

    def describe(self) -> dict[str, Any]:
        return {"type": "gamma", "shape": self.shape, "rate": self.rate}

    def law(self) -> tuple[float, Values, Values]:
        return 1.0, self.shape, self.rate

    def moments(self) -> tuple[Values, Values]:
        return self.shape / self.rate, self.shape**0.5 / self.rate

    def mode(self) -> float:
        return max(self.shape - 1, 0) / self.rate

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.standard_gamma(self.shape, size) / self.rate


@dataclass
class InverseGamma(BetaOrGamma):
    shape: Values
    scale: Values

    @property
    def is_proper(self) -> bool:
        return (self.shape > 0) & (self.scale > 0)

    @property
    def centre(self) -> float:
        return self.mode()

    def describe(self) -> dict[str, Any]:
        return {"type": "inverse_gamma", "shape": self.shape, "scale": self.scale}

    def law(self) -> tuple[float, Values, Values]:
        return -1.0, self.shape, self.scale

    def moments(self) -> tuple[float | None, float | None]:
        if self.shape <= 1:
            return None, None
        mean = self.scale / (self.shape - 1)
        return mean, mean / math.sqrt(self.shape - 2) if self.shape > 2 else None

    def mode(self) -> float:
        return self.scale / (self.shape + 1)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return self.scale / rng.standard_gamma(self.shape, size)


class ScaledInverseChiSquared(InverseGamma):
    """The inverse gamma, described by degrees of freedom and a variance."""

    def describe(self) -> dict[str, Any]:
        return {"type": "scaled_inverse_chi_squared", "df": 2 * self.shape, "variance": self.scale / self.shape}


@dataclass
class StandardDeviation(BetaOrGamma):
    """The square root of a variance."""

    variance: InverseGamma

    def law(self) -> tuple[float, Values, Values]:
        return -0.5, self.variance.shape, self.variance.scale

    def moments(self) -> tuple[float | None, float | None]:
        shape, scale = self.variance.shape, self.variance.scale
        if shape <= 0.5:
            return None, None
        if shape > 1000:  # E[v] - E[√v]² cancels, so use the series of their log ratio
            log_ratio = 1 / (4 * (shape - 1)) - 1 / (96 * (shape - 1) ** 3)
            mean = math.sqrt(scale / (shape - 1) * math.exp(-log_ratio))
            return mean, mean * math.sqrt(math.expm1(log_ratio))
        mean = math.sqrt(scale) * math.exp(math.lgamma(shape - 0.5) - math.lgamma(shape))
        return mean, math.sqrt(scale / (shape - 1) - mean * mean) if shape > 1 else None

    def mode(self) -> float:
        return math.sqrt(self.variance.scale / (self.variance.shape + 0.5))


@dataclass
class Normal(Symmetric):
    mean: Values
    sd: Values

    @property
    def is_proper(self) -> bool:
        return self.sd < math.inf

    @property
    def centre(self) -> float:
        return self.mean

    def describe(self) -> dict[str, Any]:
        return {"type": "normal", "mean": self.mean, "sd": self.sd}

    def moments(self) -> tuple[Values, Values]:
        return self.mean, self.sd

    def mode(self) -> float:
        return self.mean

    def log_density(self, x: Values) -> Values:
        z = (x - self.mean) / self.sd
        return -(z * z + LOG_2PI) / 2 - np.log(self.sd)

    def cdf(self, x: Values) -> Values:
        return special.ndtr((x - self.mean) / self.sd)

    def sf(self, x: Values) -> Values:
        return special.ndtr((self.mean - x) / self.sd)

    def quantile(self, probability: Values) -> Values:
        return self.mean + self.sd * special.ndtri(probability)

    def upper_quantile(self, tail: Values) -> Values:
        return self.mean - self.sd * special.ndtri(tail)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.normal(self.mean, self.sd, size)


@dataclass
class StudentT(Symmetric):
    df: Values
    location: Values
    scale: Values

    def moments(self) -> tuple[float | None, float | None]:
        sd = self.scale * math.sqrt(self.df / (self.df - 2)) if self.df > 2 else None
        return self.location if self.df > 1 else None, sd

    def mode(self) -> float:
        return self.location

    def log_density(self, x: Values) -> Values:
        z = np.abs(x - self.location) / (self.scale * np.sqrt(self.df))
        # log(1 + z²), for z too small to add to one or too large to square
        log_spread = np.logaddexp(0, 2 * np.log(np.maximum(z, TINY)))
        log_peak = np.log(special.poch(self.df / 2, 0.5) / np.sqrt(math.pi * self.df) / self.scale)
        return log_peak - (self.df + 1) / 2 * log_spread

    def cdf(self, x: Values) -> Values:
        return special.stdtr(self.df, (x - self.location) / self.scale)

    def sf(self, x: Values) -> Values:
        return special.stdtr(self.df, (self.location - x) / self.scale)

    def quantile(self, probability: Values) -> Values:
        return self.location + self.scale * self._standard_quantile(probability)

    def upper_quantile(self, tail: Values) -> Values:
        return self.location - self.scale * self._standard_quantile(tail)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return self.location + self.scale * rng.standard_t(self.df, size)

    def _standard_quantile(self, probability: Values) -> Values:
        # Far out in the lower tail, SciPy's overflows to the wrong side.
        return np.copysign(special.stdtrit(self.df, probability), probability - 0.5)
