"""Normal measurements, with the mean, the variance or both unknown."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution, Values
from engine.distributions.continuous import TINY, InverseGamma, Normal, StandardDeviation, StudentT
from engine.distributions.numerics import sums_of_others
from engine.distributions.special import LOG_2PI, log_gamma_density
from engine.draws import Variable
from engine.families.base import Family
from engine.families.priors_stated import state_prior
from engine.model import Likelihood, Observations

MEAN, VARIANCE, SD = Variable("mean"), Variable("variance"), Variable("sd")


class Sample(NamedTuple):
    n: Values
    mean: Values
    squares: Values  # of deviations from `mean`; None if only the mean was given


NO_SAMPLE = Sample(0.0, 0.0, 0.0)


def summarise_sample(values: Floats) -> Sample:
    # Measured from the first value, so that a large offset costs no digits and equal values have no spread at all.
    shifted = values - values[0]
    mean = shifted.sum() / len(values)
    return Sample(float(len(values)), float(values[0] + mean), float(np.square(shifted - mean).sum()))


def _without_each(values: Floats) -> Sample:
    # Measured from the median, which stays among the other values when an outlier is left out.
    median, n = np.median(values), len(values) - 1.0
    means = sums_of_others(values - median) / n
    return Sample(n, median + means, np.maximum(sums_of_others(np.square(values - median)) - n * means**2, 0))


def _squares_about(sample: Sample, centre: Values) -> Values:
    return sample.squares + sample.n * (sample.mean - centre) ** 2


def _log_likelihood(sample: Sample, mean: Values, variance: Values) -> Values:
    return -(sample.n * (LOG_2PI + np.log(variance)) + _squares_about(sample, mean) / variance) / 2


def _stated_sample(sample: Sample, observations: Observations, mean: str, sd: str) -> Likelihood:
    """Of the values, or of their mean and sum of squares if only those were given."""
    if observations.form == "values":
        return Likelihood({"y": f"normal({mean}, {sd})"}, {"y": observations.values})
    laws, columns = {"y": f"normal({mean}, {sd} / {math.sqrt(sample.n)})"}, {"y": np.array([sample.mean])}
    if sample.squares is None or sample.n == 1:
        return Likelihood(laws, columns)
    # Half the squares over the variance are gamma. With no spread at all, one value near zero stands in.
    shape, squares = (sample.n - 1) / 2, max(sample.squares, TINY)
    variance = squares / (2 * shape)
    log_stated = (
        log_gamma_density(shape, shape) - math.log(2 * variance) - (LOG_2PI + math.log(variance / sample.n)) / 2
    )
    log_constant = _log_likelihood(sample._replace(squares=squares), sample.mean, variance) - log_stated
    laws["squares"] = f"gamma({shape}, 0.5 / {sd} ** 2)"
    return Likelihood(laws, columns | {"squares": np.array([squares])}, float(log_constant))


def weighted_mean(first: Values, first_weight: Values, second: Values, second_weight: Values) -> Values:
    total = first_weight + second_weight
    return first * (first_weight / total) + second * (second_weight / total)


@dataclass
class NormalMean(Family[Normal, Sample]):
    sd: float

    variables = (MEAN,)
    flat = jeffreys = Normal(0.0, math.inf)
    no_data = NO_SAMPLE
    needs = "at least one value"

    def update(self, prior: Normal, statistics: Sample) -> Normal:
        prior_precision, data_precision = prior.sd**-2, statistics.n / self.sd**2
        mean = weighted_mean(prior.mean, prior_precision, statistics.mean, data_precision)
        return Normal(mean, (prior_precision + data_precision) ** -0.5)

    def log_likelihood(self, statistics: Sample, point: Values) -> Values:
        if statistics.squares is None:
            return Normal(point, self.sd / statistics.n**0.5).log_density(statistics.mean)
        return _log_likelihood(statistics, point, self.sd**2)

    def mle(self, statistics: Sample) -> Values:
        return statistics.mean

    def without_each(self, statistics: Sample, observations: Observations) -> Sample:
        return _without_each(observations.values)

    def predictive(self, belief: Normal, size: float) -> Normal:
        return Normal(belief.mean, math.hypot(belief.sd, self.sd))

    def state_likelihood(self, statistics: Sample, observations: Observations) -> Likelihood:
        return _stated_sample(statistics, observations, "mean", repr(self.sd))

    def expectation(self, size: float) -> str:
        return "mean"


@dataclass
class NormalVariance(Family[InverseGamma, Sample]):
    mean: float

    variables = (VARIANCE, SD)
    flat = InverseGamma(-1.0, 0.0)
    jeffreys = InverseGamma(0.0, 0.0)
    no_data = NO_SAMPLE
    needs = "a value that differs from the mean (and three values if flat)"

    def update(self, prior: InverseGamma, statistics: Sample) -> InverseGamma:
        return type(prior)(prior.shape + statistics.n / 2, prior.scale + _squares_about(statistics, self.mean) / 2)

    def log_likelihood(self, statistics: Sample, point: Values) -> Values:
        return _log_likelihood(statistics, self.mean, point)

    def mle(self, statistics: Sample) -> Values:
        variance = _squares_about(statistics, self.mean) / statistics.n
        return variance if np.all(variance > 0) else None

    def without_each(self, statistics: Sample, observations: Observations) -> Sample:
        return _without_each(observations.values)

    def predictive(self, belief: InverseGamma, size: float) -> StudentT:
        return StudentT(2 * belief.shape, self.mean, (belief.scale / belief.shape) ** 0.5)

    def expectation(self, size: float) -> str:
        return repr(self.mean)

    def state_prior(self, prior: InverseGamma) -> list[str]:
        return [*state_prior("variance", prior), "sd = sqrt(variance)"]

    def state_likelihood(self, statistics: Sample, observations: Observations) -> Likelihood:
        return _stated_sample(statistics, observations, repr(self.mean), "sd")

    def marginal(self, belief: InverseGamma, variable: Variable, index: int) -> Distribution:
        return belief if variable == VARIANCE else StandardDeviation(belief)

    def draw(self, belief: InverseGamma, rng: np.random.Generator, size: int) -> Floats:
        variance = belief.draw(rng, size)
        return np.array([variance, np.sqrt(variance)])


@dataclass
class NormalInverseGamma:
    """variance ~ InverseGamma(shape, scale), and given it, mean ~ Normal(`mean`, variance / kappa)."""

    mean: Values
    kappa: Values
    shape: Values
    scale: Values

    @property
    def is_proper(self) -> bool:
        return (self.kappa > 0) & self.variance.is_proper

    @property
    def centre(self) -> tuple[float, float]:
        return self.mean, self.variance.centre

    @property
    def variance(self) -> InverseGamma:
        return InverseGamma(self.shape, self.scale)

    def spread(self, variances: Values) -> StudentT:
        """The distribution of `mean` plus normal noise with this multiple of the unknown variance."""
        return StudentT(2 * self.shape, self.mean, self.scale**0.5 * (variances / self.shape) ** 0.5)

    def log_density(self, point: tuple[float, float]) -> float:
        mean, variance = point
        given_variance = Normal(self.mean, variance**0.5 / self.kappa**0.5)
        return given_variance.log_density(mean) + self.variance.log_density(variance)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        variance = self.variance.draw(rng, size)
        sd = np.sqrt(variance)
        return np.array([self.mean + sd / np.sqrt(self.kappa) * rng.standard_normal(size), variance, sd])

    def describe(self) -> dict[str, Any]:
        return {"type": "normal_inverse_gamma", **vars(self)}


class NormalMeanAndVariance(Family[NormalInverseGamma, Sample]):
    variables = (MEAN, VARIANCE, SD)
    # With kappa = 0 the density is variance^-(shape + 3/2).
    flat = NormalInverseGamma(0.0, 0.0, -1.5, 0.0)
    jeffreys = NormalInverseGamma(0.0, 0.0, -0.5, 0.0)
    no_data = NO_SAMPLE
    needs = "two values that differ (and four values if flat)"

    @property
    def free_parameters(self) -> int:
        return 2

    def update(self, prior: NormalInverseGamma, statistics: Sample) -> NormalInverseGamma:
        n, mean, squares = statistics
        kappa = prior.kappa + n
        disagreement = prior.kappa * n / kappa * (mean - prior.mean) ** 2
        return NormalInverseGamma(
            weighted_mean(prior.mean, prior.kappa, mean, n),
            kappa,
            prior.shape + n / 2,
            prior.scale + (squares + disagreement) / 2,
        )

    def log_likelihood(self, statistics: Sample, point: tuple[Values, Values]) -> Values:
        return _log_likelihood(statistics, *point)

    def mle(self, statistics: Sample) -> tuple[Values, Values] | None:
        return (statistics.mean, statistics.squares / statistics.n) if np.all(statistics.squares > 0) else None

    def without_each(self, statistics: Sample, observations: Observations) -> Sample:
        return _without_each(observations.values)

    def predictive(self, belief: NormalInverseGamma, size: float) -> StudentT:
        return belief.spread(1 + 1 / belief.kappa)

    def state_prior(self, prior: NormalInverseGamma) -> list[str]:
        if prior.is_proper:
            mean, variance = f"normal({prior.mean}, sd / {math.sqrt(prior.kappa)})", prior.variance
        else:  # the mean's flat prior keeps its factor of 1 / sd
            mean, variance = "flat()", InverseGamma(prior.shape + 0.5, 0.0)
        return [f"mean ~ {mean}", *state_prior("variance", variance), "sd = sqrt(variance)"]

    def state_likelihood(self, statistics: Sample, observations: Observations) -> Likelihood:
        return _stated_sample(statistics, observations, "mean", "sd")

    def expectation(self, size: float) -> str:
        return "mean"

    def marginal(self, belief: NormalInverseGamma, variable: Variable, index: int) -> Distribution:
        if variable == MEAN:
            return belief.spread(1 / belief.kappa)
        return belief.variance if variable == VARIANCE else StandardDeviation(belief.variance)
