"""Losses for estimating one number, each with its Bayes estimate."""

import math
from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass

import numpy as np
from scipy import special

from engine.distributions.base import Distribution, Values
from engine.distributions.categorical import Categorical
from engine.distributions.continuous import Beta, Gamma, InverseGamma, Normal, StandardDeviation, StudentT
from engine.distributions.expectation import Expectations
from engine.distributions.numerics import normal_score_rule
from engine.distributions.power_tails import Lomax, Pareto, ParetoUniform
from engine.errors import InvalidInput

_POWER_TAILED = (InverseGamma, StandardDeviation, StudentT, Lomax, Pareto, ParetoUniform)
_LINEX_RULE = normal_score_rule(2)


class EstimationLoss(ABC):
    @abstractmethod
    def __call__(self, truth: Values, estimate: Values) -> Values: ...

    @abstractmethod
    def best(self, distribution: Distribution) -> Values:
        """The Bayes estimate, or NaN if there is none. A conjugate posterior with array parameters gives an array."""

    def least(self, distribution: Distribution, estimate: float) -> float:
        """The expected loss of the Bayes estimate."""
        return Expectations(distribution)(lambda truth: self(truth, estimate))


def mean_of(distribution: Distribution) -> Values:
    if isinstance(distribution, StandardDeviation) and np.ndim(distribution.variance.scale):
        variance = distribution.variance
        return mean_of(StandardDeviation(InverseGamma(variance.shape, 1.0))) * np.sqrt(variance.scale)
    mean = distribution.moments()[0]
    return math.nan if mean is None else mean


class Squared(EstimationLoss):
    def __call__(self, truth: Values, estimate: Values) -> Values:
        return (truth - estimate) ** 2

    def best(self, distribution: Distribution) -> Values:
        return mean_of(distribution)

    def least(self, distribution: Distribution, estimate: float) -> float:
        sd = distribution.moments()[1]
        return math.inf if sd is None else sd * sd


@dataclass
class Linear(EstimationLoss):
    """A cost for each unit by which the estimate is too low, and another for each unit too high."""

    under: float
    over: float

    def __call__(self, truth: Values, estimate: Values) -> Values:
        return np.maximum(self.under * (truth - estimate), self.over * (estimate - truth))

    def best(self, distribution: Distribution) -> Values:
        return distribution.quantile(np.float64(self.under / (self.under + self.over)))


class ZeroOne(EstimationLoss):
    """For a continuous quantity, the limit as the tolerance shrinks: the mode is best, and is still surely missed."""

    def __call__(self, truth: Values, estimate: Values) -> Values:
        return 1.0 * (truth != estimate)

    def best(self, distribution: Distribution) -> Values:
        if isinstance(distribution, Beta | Gamma):  # whose modes take scalar parameters only
            return np.vectorize(lambda *each: _mode(type(distribution)(*each)))(*astuple(distribution))[()]
        return _mode(distribution)

    def least(self, distribution: Distribution, estimate: float) -> float:
        return -math.expm1(distribution.log_density(estimate)) + 0.0 if distribution.discrete else 1.0


def _mode(distribution: Distribution) -> Values:
    mode = distribution.mode()
    return math.nan if mode is None else mode


@dataclass
class Linex(EstimationLoss):
    c: float

    def __call__(self, truth: Values, estimate: Values) -> Values:
        scaled = self.c * (estimate - truth)
        return np.expm1(scaled) - scaled

    def best(self, distribution: Distribution) -> Values:
        """−log E[exp(−c θ)] / c."""
        if isinstance(distribution, Normal):
            return distribution.mean - self.c * distribution.sd**2 / 2
        if isinstance(distribution, Gamma):
            share = np.where(self.c > -distribution.rate, self.c / distribution.rate, math.nan)
            return distribution.shape * np.log1p(share) / self.c
        if isinstance(distribution, _POWER_TAILED) and (self.c < 0 or isinstance(distribution, StudentT)):
            return math.nan
        if isinstance(distribution, Categorical):
            possible = distribution.probabilities > 0
            return self._soft_minimum(distribution.values[possible], distribution.probabilities[possible])
        areas = _LINEX_RULE.areas.reshape(-1, *[1] * np.ndim(distribution.quantile(np.float64(0.5))))
        nodes = distribution.nodes(_LINEX_RULE._replace(areas=areas)).T
        terms = np.log(_LINEX_RULE.weights) - self.c * nodes
        is_settled = np.maximum(terms[..., 0], terms[..., -1]) < terms.max(axis=-1) - 20
        if nodes.ndim == 1 and not is_settled and math.isfinite(distribution.support[0 if self.c > 0 else 1]):
            raise InvalidInput("`c` is so large that the estimate lies too far out in a tail to compute.", "loss", "c")
        return np.where(is_settled, self._soft_minimum(nodes, _LINEX_RULE.weights), math.nan)[()]

    def _soft_minimum(self, values: Values, weights: Values) -> Values:
        centre = values[..., weights.argmax()]
        exponents = -self.c * (values - centre[..., None])
        log_mean = special.logsumexp(exponents + np.log(weights), axis=-1)
        # With a small c, the log of a number near one would have few digits.
        log_mean = np.where(np.abs(log_mean) < 0.1, np.log1p(np.expm1(exponents.clip(max=700)) @ weights), log_mean)
        return centre - log_mean / self.c

    def least(self, distribution: Distribution, estimate: float) -> float:
        if isinstance(distribution, Normal):
            return (self.c * distribution.sd) ** 2 / 2
        mean = mean_of(distribution)
        return math.inf if math.isnan(mean) else max(self.c * (mean - estimate), 0.0)
