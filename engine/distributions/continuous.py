"""The continuous distributions of conjugate analysis. Those that serve as priors also hold their improper limits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.distributions.base import Peaked, Symmetric, Values
from engine.distributions.special import LOG_2PI, beta_score, gamma_score, log_beta_density, log_gamma_density

# From here on, tail areas come from normal scores, which are then good to ten digits. SciPy's gamma tails go wrong
# from a shape of about 1e6, and its beta tails take time that grows with the root of the shapes.
LARGE_SHAPE = 1e5
BELOW_ONE = math.nextafter(1, 0)
TINY = 1e-300


def _least(values: Values) -> float:
    return values if isinstance(values, float | int) else values.min(initial=math.inf)


def _at_score(score: Callable[[Values], Values], wanted: Values, mean: Values, sd: Values) -> Values:
    """Inverts the normal score of a large shape. It is so nearly linear that each pass gains a digit or more."""
    wanted = np.clip(wanted, -40, 40)
    x = mean + sd * wanted
    for _ in range(16):
        gap = wanted - score(x)
        x = x + sd * gap
        if np.abs(gap).max() < 1e-7:
            break
    return x


@dataclass
class Beta(Peaked):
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

    def log_density(self, x: Values) -> Values:
        return log_beta_density(x, self.alpha, self.beta)

    def slope(self, x: float) -> float:
        return (self.alpha - 1) / x - (self.beta - 1) / (1 - x)

    def cdf(self, x: Values) -> Values:
        if self._is_large():
            return special.ndtr(self._score(within(x, 0, 1)))
        return special.betainc(self.alpha, self.beta, within(x, 0, 1))

    def sf(self, x: Values) -> Values:
        if self._is_large():
            return special.ndtr(-self._score(within(x, 0, 1)))
        return special.betaincc(self.alpha, self.beta, within(x, 0, 1))

    def quantile(self, probability: Values) -> Values:
        if self._is_large():
            return _at_score(self._score, special.ndtri(probability), *self.moments())
        return self._checked(special.betaincinv(self.alpha, self.beta, probability), probability, from_above=False)

    def upper_quantile(self, tail: Values) -> Values:
        if self._is_large():
            return _at_score(self._score, -special.ndtri(tail), *self.moments())
        return self._checked(special.betainccinv(self.alpha, self.beta, tail), tail, from_above=True)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.beta(self.alpha, self.beta, size)

    def _is_large(self) -> bool:
        return _least(self.alpha) > LARGE_SHAPE and _least(self.beta) > LARGE_SHAPE

    def _score(self, x: Values) -> Values:
        return beta_score(x, self.alpha, self.beta)

    def _checked(self, x: Values, area: Values, from_above: bool) -> Values:
        """SciPy's inverse is now and then far out (at shapes 1,000 and 1e9, by 30 sd), so its answers are tried."""
        function = self.sf if from_above else self.cdf
        is_right = np.abs(function(x) - area) <= 1e-8 * area
        if is_right.all():
            return x
        # Where doubles are too sparse to meet the area, it is enough that it lies between close neighbours.
        is_right |= (function(x * (1 - 1e-15) - TINY) <= area) != (function(x * (1 + 1e-15) + TINY) <= area)
        x, area, alpha, beta = np.broadcast_arrays(x, area, self.alpha, self.beta)
        mended = x.copy()
        for index in np.flatnonzero(~is_right):
            one = Beta(alpha.flat[index], beta.flat[index])
            mended.flat[index] = one._searched_quantile(area.flat[index], from_above)
        return mended[()]


def within(x: Values, lower: float, upper: float) -> Values:
    """As `np.clip`, which is slow on a single number."""
    if isinstance(x, float):
        return x if lower <= x <= upper else float(lower if x < lower else upper)
    return np.minimum(np.maximum(x, lower), upper)


@dataclass
class Gamma(Peaked):
    shape: Values
    rate: Values

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    @property
    def is_proper(self) -> bool:
        return (self.shape > 0) & (self.rate > 0)

    @property
    def centre(self) -> float:
        return self.shape / self.rate

    def describe(self) -> dict[str, Any]:
        return {"type": "gamma", "shape": self.shape, "rate": self.rate}

    def moments(self) -> tuple[Values, Values]:
        return self.shape / self.rate, self.shape**0.5 / self.rate

    def mode(self) -> float:
        return max(self.shape - 1, 0) / self.rate

    def log_density(self, x: Values) -> Values:
        return log_gamma_density(x * self.rate, self.shape) + np.log(self.rate)

    def slope(self, x: float) -> float:
        return (self.shape - 1) / x - self.rate

    def cdf(self, x: Values) -> Values:
        x = within(x, 0, math.inf)
        return special.ndtr(self._score(x)) if self._is_large() else special.gammainc(self.shape, x * self.rate)

    def sf(self, x: Values) -> Values:
        x = within(x, 0, math.inf)
        return special.ndtr(-self._score(x)) if self._is_large() else special.gammaincc(self.shape, x * self.rate)

    def quantile(self, probability: Values) -> Values:
        if self._is_large():
            return _at_score(self._score, special.ndtri(probability), *self.moments())
        return special.gammaincinv(self.shape, probability) / self.rate

    def upper_quantile(self, tail: Values) -> Values:
        if self._is_large():
            return _at_score(self._score, -special.ndtri(tail), *self.moments())
        return special.gammainccinv(self.shape, tail) / self.rate

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.standard_gamma(self.shape, size) / self.rate

    def _is_large(self) -> bool:
        return _least(self.shape) > LARGE_SHAPE

    def _score(self, x: Values) -> Values:
        return gamma_score(x * self.rate, self.shape)


@dataclass
class InverseGamma(Peaked):
    shape: Values
    scale: Values

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    @property
    def is_proper(self) -> bool:
        return (self.shape > 0) & (self.scale > 0)

    @property
    def centre(self) -> float:
        return self.mode()

    @property
    def reciprocal(self) -> Gamma:
        return Gamma(self.shape, self.scale)

    def describe(self) -> dict[str, Any]:
        return {"type": "inverse_gamma", "shape": self.shape, "scale": self.scale}

    def moments(self) -> tuple[float | None, float | None]:
        if self.shape <= 1:
            return None, None
        mean = self.scale / (self.shape - 1)
        return mean, mean / math.sqrt(self.shape - 2) if self.shape > 2 else None

    def mode(self) -> float:
        return self.scale / (self.shape + 1)

    def log_density(self, x: Values) -> Values:
        # The gamma density two shapes up takes in the Jacobian, and so is right at zero too.
        constant = np.log(self.shape) + np.log1p(self.shape) - np.log(self.scale)
        return log_gamma_density(self.scale * _inverted(x), self.shape + 2) + constant

    def slope(self, x: float) -> float:
        return (self.scale / x - self.shape - 1) / x

    def cdf(self, x: Values) -> Values:
        return self.reciprocal.sf(_inverted(x))

    def sf(self, x: Values) -> Values:
        return self.reciprocal.cdf(_inverted(x))

    def quantile(self, probability: Values) -> Values:
        return _inverted(self.reciprocal.upper_quantile(probability))

    def upper_quantile(self, tail: Values) -> Values:
        return _inverted(self.reciprocal.quantile(tail))

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return _inverted(self.reciprocal.draw(rng, size))


def _inverted(x: Values) -> Values:
    """1 / x, and infinity from zero down."""
    if isinstance(x, float):
        return 1 / float(x) if x > 0 else math.inf
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / np.maximum(x, 0)


class ScaledInverseChiSquared(InverseGamma):
    """The inverse gamma, described by degrees of freedom and a variance."""

    def describe(self) -> dict[str, Any]:
        return {"type": "scaled_inverse_chi_squared", "df": 2 * self.shape, "variance": self.scale / self.shape}


@dataclass
class StandardDeviation(Peaked):
    """The square root of a variance."""

    variance: InverseGamma

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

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

    def log_density(self, x: Values) -> Values:
        return self.variance.log_density(x * abs(x)) + np.log(2 * within(x, TINY, 1 / TINY))

    def slope(self, x: float) -> float:
        return 2 * x * self.variance.slope(x * x) + 1 / x

    def cdf(self, x: Values) -> Values:
        return self.variance.cdf(x * abs(x))

    def sf(self, x: Values) -> Values:
        return self.variance.sf(x * abs(x))

    def quantile(self, probability: Values) -> Values:
        return np.sqrt(self.variance.quantile(probability))

    def upper_quantile(self, tail: Values) -> Values:
        return np.sqrt(self.variance.upper_quantile(tail))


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
