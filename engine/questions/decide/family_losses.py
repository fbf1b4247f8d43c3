"""The two losses that depend on the likelihood: relative squared error, and Kullback-Leibler divergence."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from engine.distributions.base import Distribution, Values
from engine.distributions.continuous import Beta, Gamma, InverseGamma
from engine.distributions.power_tails import Pareto
from engine.errors import InvalidInput
from engine.families.base import Family
from engine.families.binomial import Binomial
from engine.families.exponential import Exponential
from engine.families.geometric import Geometric
from engine.families.multinomial import Multinomial
from engine.families.normal import NormalMean, NormalMeanAndVariance, NormalVariance
from engine.families.poisson import Poisson
from engine.families.uniform import Uniform
from engine.questions.decide.losses import EstimationLoss, mean_of


class Formulas(NamedTuple):
    """Of a family with one parameter. The two estimates take a posterior."""

    variance: Callable[[Values], Values]  # of one observation
    relative_estimate: Callable[[Any], Values]  # the mean of the posterior reweighted by 1 / variance
    divergence: Callable[[Values, Values], Values]  # of one observation, from the truth to the estimate
    closest: Callable[[Any], Values]  # the estimate that matches the expected sufficient statistic


def _share(first: Values, second: Values) -> Values:
    """The mean of Beta(first, second). A shape that is not positive puts all the weight at its end."""
    first, second = np.maximum(first, 0), np.maximum(second, 0)
    return first / (first + second)


def _bernoulli_divergence(p: Values, estimate: Values) -> Values:
    return special.kl_div(p, estimate) + special.kl_div(1 - p, 1 - estimate)


def _scale_divergence(ratio: Values) -> Values:
    return ratio - 1 - np.log(ratio)


def _normal_mean(sd: float) -> Formulas:
    return Formulas(lambda mean: sd**2, mean_of, lambda mean, estimate: ((mean - estimate) / sd) ** 2 / 2, mean_of)


_FORMULAS: dict[type[Family], Formulas] = {
    Binomial: Formulas(
        lambda p: p * (1 - p), lambda belief: _share(belief.alpha - 1, belief.beta - 1), _bernoulli_divergence, mean_of
    ),
    Geometric: Formulas(
        lambda p: (1 - p) / p**2,
        lambda belief: _share(belief.alpha + 2, belief.beta - 1),
        lambda p, estimate: _bernoulli_divergence(p, estimate) / p,
        lambda belief: mean_of(Beta(np.where(belief.alpha > 1, belief.alpha - 1, math.nan), belief.beta)),
    ),
    Poisson: Formulas(
        lambda rate: rate, lambda belief: np.maximum(belief.shape - 1, 0) / belief.rate, special.kl_div, mean_of
    ),
    Exponential: Formulas(
        lambda rate: rate**-2,
        lambda belief: mean_of(Gamma(belief.shape + 2, belief.rate)),
        lambda rate, estimate: _scale_divergence(estimate / rate),
        lambda belief: 1 / mean_of(InverseGamma(belief.shape, belief.rate)),
    ),
    NormalVariance: Formulas(
        lambda variance: variance,
        lambda belief: mean_of(InverseGamma(belief.shape + 1, belief.scale)),
        lambda variance, estimate: _scale_divergence(variance / estimate) / 2,
        mean_of,
    ),
    Uniform: Formulas(
        lambda upper: upper**2 / 12,
        lambda belief: mean_of(Pareto(belief.shape + 2, belief.scale)),
        lambda upper, estimate: np.where(estimate >= upper, np.log(estimate / upper), math.inf),
        lambda belief: math.nan,  # any estimate may be exceeded
    ),
}


def _formulas(family: Family | None) -> Formulas:
    if isinstance(family, NormalMean):
        return _normal_mean(family.sd)
    if family is None or type(family) not in _FORMULAS:
        raise InvalidInput("This loss is not defined for this model. Write it as an `expression` loss.", "type")
    return _FORMULAS[type(family)]


@dataclass
class RelativeSquared(EstimationLoss):
    """Squared error over the variance of one observation."""

    family: Family | None

    def __post_init__(self) -> None:
        # With the mean and variance both unknown, the weights are those of a normal variance.
        is_joint = isinstance(self.family, NormalMeanAndVariance)
        self.formulas = _FORMULAS[NormalVariance] if is_joint else _formulas(self.family)
        assert self.family is not None
        self.parameter = self.family.variables[is_joint].name  # what the variance depends on

    def __call__(self, truth: Values, estimate: Values) -> Values:
        return self.scaled(truth - estimate, truth)

    def scaled(self, error: Values, parameter: Values) -> Values:
        # Divided first, since near a pole the square alone would underflow.
        return np.where(error == 0, 0.0, error / self.formulas.variance(parameter) * error)

    def best(self, distribution: Distribution) -> Values:
        return self.formulas.relative_estimate(distribution)


@dataclass
class KullbackLeibler(EstimationLoss):
    """How far the estimated distribution of one observation is from the true one."""

    family: Family | None

    def __post_init__(self) -> None:
        if not isinstance(self.family, NormalMeanAndVariance | Multinomial):
            self.formulas = _formulas(self.family)

    def __call__(self, truth: Values, estimate: Values) -> Values:
        return self.formulas.divergence(truth, estimate)

    def best(self, distribution: Distribution) -> Values:
        return self.formulas.closest(distribution)

    def closest(self, belief: Any) -> tuple[dict[str, Values], float]:
        """The estimate of every variable, and the expected divergence: a difference of two entropies."""
        assert self.family is not None
        if isinstance(self.family, Multinomial):
            alpha, total = belief.alpha, belief.alpha.sum()
            gaps = special.digamma(alpha + 1) - np.log(alpha) - special.digamma(total + 1) + math.log(total)
            return {"p": alpha / total}, float(alpha @ gaps / total)
        if isinstance(self.family, NormalMeanAndVariance):
            variance = mean_of(belief.variance) * (1 + 1 / belief.kappa)
            loss = (math.log(variance / belief.scale) + special.digamma(belief.shape)) / 2
            return {"mean": belief.mean, "variance": variance, "sd": math.sqrt(variance)}, loss
        estimate = float(self.best(belief))
        point = {self.family.variables[0].name: estimate}
        if isinstance(self.family, NormalVariance):
            point["sd"] = math.sqrt(estimate)
        return point, self.least(belief, estimate)
