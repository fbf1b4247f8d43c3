"""The data that each conjugate family would give, were its parameters known.

A `truth` maps each of the family's variables to values of shape (*variable.shape, batch).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.distributions.base import Distribution, Values
from engine.distributions.categorical import Categorical
from engine.distributions.continuous import TINY, Beta, Gamma, Normal
from engine.distributions.counts import LARGEST_POISSON_MEAN
from engine.distributions.multivariate import is_positive_definite
from engine.distributions.transformed import Transformed
from engine.families.base import Family
from engine.families.binomial import Binomial, Trials
from engine.families.exponential import Exponential, Waits
from engine.families.finite import Finite
from engine.families.geometric import Geometric
from engine.families.multinomial import Multinomial
from engine.families.mvnormal import Covariance, VectorMean, VectorMeanAndCovariance, summarise_rows
from engine.families.normal import NormalMean, NormalMeanAndVariance, NormalVariance, Sample
from engine.families.poisson import Events, Poisson
from engine.families.uniform import Extent, Uniform

Truth = Mapping[str, Floats]
Rng = np.random.Generator

MOST_TERMS = 4_000  # in a sum over a count; beyond this the trapezoid rule takes over, good to about five digits


class Sampling(ABC):
    draws_every_row: ClassVar[bool] = False  # so that time and memory grow with the sample's size

    def __init__(self, family: Any) -> None:
        self.family = family

    @abstractmethod
    def allows(self, truth: Truth) -> bool:
        """Whether the parameters can take these values, of which there is a batch of one."""

    @abstractmethod
    def observe(self, rng: Rng, truth: Truth, size: float) -> Floats:
        """One new observation under each truth, batch last. `size` is the value of the family's `size_field`."""

    @abstractmethod
    def looks(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Any]:
        """The statistics of one growing sample under one truth, at each of the rising `sizes`."""

    @abstractmethod
    def named(self, statistics: Any) -> dict[str, Values]:
        """The statistics under the names by which an estimator may use them."""


class BatchSampling(Sampling):
    """Draws sufficient statistics directly, for many samples at once, as an array of shape (statistic, batch)."""

    @abstractmethod
    def draw(self, rng: Rng, truth: Truth, n: Values) -> Floats: ...

    @abstractmethod
    def statistics(self, state: Floats, n: Values) -> Any:
        """As the family's `update` takes them."""

    def merge(self, state: Floats, n: Values, more: Floats, more_n: Values) -> Floats:
        return state + more

    def grow(self, rng: Rng, truth: Truth, state: Floats | None, n: Values, more_n: Values) -> Floats:
        """The state after `more_n` further observations. Before the first, it is None."""
        more = self.draw(rng, truth, more_n)
        return more if state is None else self.merge(state, n, more, more_n)

    def observe(self, rng: Rng, truth: Truth, size: float) -> Floats:
        return self.draw(rng, truth, size)[0]

    def looks(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Any]:
        state = None
        for before, n in zip([0, *sizes], sizes, strict=False):
            state = self.grow(rng, truth, state, before, n - before)
            yield self.statistics(state[:, 0], np.float64(n))


class ScalarSampling(BatchSampling):
    """One parameter and one statistic, whose likelihood ratio is monotone."""

    bounds: ClassVar[tuple[float, float]] = (0.0, math.inf)  # of the parameter
    reachable: ClassVar[tuple[float, ...]] = ()  # the bounds that it can equal
    rising: ClassVar[bool] = True  # whether a larger statistic speaks for a larger parameter
    reported: ClassVar[str] = "sum"  # which of the named statistics a threshold is stated for

    def allows(self, truth: Truth) -> bool:
        (value,) = truth[self.family.variables[0].name]
        return self.bounds[0] < value < self.bounds[1] or value in self.reachable

    @abstractmethod
    def law(self, value: float, n: float) -> Distribution:
        """Of the statistic, when the parameter has this value."""

    def cdf(self, statistic: float, value: Floats, n: float) -> Floats:
        law: Any = self.law
        return law(value, n).cdf(statistic)


def _poisson(rng: Rng, mean: Floats) -> Floats:
    return rng.poisson(np.minimum(mean, LARGEST_POISSON_MEAN))[None].astype(float)


def _likely_counts(mean: float, sd: float, largest: float = math.inf) -> Floats:
    """Every count that has more than negligible probability, or a spread of them if they are too many."""
    reach = 10 * sd + 40 * (1 + sd * sd / max(mean, 1))  # the second term is for a skewed count
    start, stop = max(math.floor(mean - reach), 0), min(math.ceil(mean + reach), largest)
    if stop - start < 2 * MOST_TERMS:
        return np.arange(start, stop + 1, dtype=float)
    near_zero = np.geomspace(1, float(stop), 0 if start else MOST_TERMS)
    return np.unique(np.round(np.concatenate([np.linspace(float(start), float(stop), MOST_TERMS), near_zero])))


def _tabulated(counts: Floats, log_masses: Floats) -> Categorical:
    spans = np.gradient(counts) if len(counts) > 1 else 1.0
    return Categorical(counts, Categorical.weighted(log_masses + np.log(spans)).log_probabilities)


def _sum_and_mean(total: Values, n: Values) -> dict[str, Values]:
    return {"n": n, "sum": total, "mean": total / n}


class BinomialSampling(ScalarSampling):
    bounds = reachable = (0.0, 1.0)
    reported = "successes"

    def draw(self, rng: Rng, truth: Truth, n: Values) -> Floats:
        return rng.binomial(int(n), truth["p"])[None].astype(float)

    def statistics(self, state: Floats, n: Values) -> Trials:
        return Trials(state[0], n - state[0])

    def named(self, statistics: Trials) -> dict[str, Values]:
        successes, failures, _ = statistics
        own = {"successes": successes, "failures": failures, "trials": successes + failures}
        return own | _sum_and_mean(successes, successes + failures)

    def law(self, value: float, n: float) -> Categorical:
        counts = _likely_counts(n * value, math.sqrt(n * value * (1 - value)), n)
        return _tabulated(counts, self.family.log_likelihood(Trials(counts, n - counts), value))

    def cdf(self, statistic: float, value: Floats, n: float) -> Floats:
        return Beta(statistic + 1, n - statistic).sf(value)


class GeometricSampling(ScalarSampling):
    bounds = (0.0, 1.0)
    reachable = (1.0,)
    rising = False

    def draw(self, rng: Rng, truth: Truth, n: Values) -> Floats:
        p = np.maximum(truth["p"], TINY)
        return _poisson(rng, rng.standard_gamma(n, p.shape) * (1 - p) / p)

    def statistics(self, state: Floats, n: Values) -> Trials:
        return Trials(n, state[0], ordered=True)

    def named(self, statistics: Trials) -> dict[str, Values]:
        return _sum_and_mean(statistics.failures, statistics.successes)

    def law(self, value: float, n: float) -> Categorical:
        value = max(value, 1e-100)
        counts = _likely_counts(n * (1 - value) / value, math.sqrt(n * (1 - value)) / value)
        # As a binomial count whose last trial is a success.
        return _tabulated(counts, self.family.log_likelihood(Trials(n, counts), value) - np.log1p(counts / n))

    def cdf(self, statistic: float, value: Floats, n: float) -> Floats:
        return Beta(n, statistic + 1).cdf(value)


class PoissonSampling(ScalarSampling):
    reachable = (0.0,)

    def draw(self, rng: Rng, truth: Truth, n: Values) -> Floats:
        return _poisson(rng, truth["rate"] * n)

    def statistics(self, state: Floats, n: Values) -> Events:
        return Events(state[0], n)

    def named(self, statistics: Events) -> dict[str, Values]:
        return _sum_and_mean(statistics.total, statistics.exposure)

    def law(self, value: float, n: float) -> Categorical:
        counts = _likely_counts(n * value, math.sqrt(n * value))
        return _tabulated(counts, self.family.log_likelihood(Events(counts, n), value))

    def cdf(self, statistic: float, value: Floats, n: float) -> Floats:
        return Gamma(statistic + 1, n).sf(value)


class ExponentialSampling(ScalarSampling):
    rising = False
    reported = "mean"

    def draw(self, rng: Rng, truth: Truth, n: Values) -> Floats:
        return self.law(truth["rate"], n).draw(rng, len(truth["rate"]))[None]

    def statistics(self, state: Floats, n: Values) -> Waits:
        return Waits(n, state[0])

    def named(self, statistics: Waits) -> dict[str, Values]:
        return _sum_and_mean(statistics.time, statistics.ended)

    def law(self, value: Values, n: float) -> Gamma:
        return Gamma(n, value)


class UniformSampling(ScalarSampling):
    reported = "max"

    def draw(self, rng: Rng, truth: Truth, n: Values) -> Floats:
        return truth["upper"] * rng.power(n, (1, len(truth["upper"])))

    def merge(self, state: Floats, n: Values, more: Floats, more_n: Values) -> Floats:
        return np.maximum(state, more)

    def statistics(self, state: Floats, n: Values) -> Extent:
        return Extent(n, state[0])

    def named(self, statistics: Extent) -> dict[str, Values]:
        return {"n": statistics.n, "max": statistics.largest}

    def law(self, value: float, n: float) -> Distribution:
        share = Beta(n, 1.0)
        nodes = share.nodes()
        return Transformed(share, lambda x: x * value, nodes, 0, len(nodes) - 1)

    def cdf(self, statistic: float, value: Floats, n: float) -> Floats:
        return Beta(n, 1.0).cdf(statistic / value)


class NormalMeanSampling(ScalarSampling):
    """The statistic is the sum."""

    bounds = (-math.inf, math.inf)
    reported = "mean"

    def draw(self, rng: Rng, truth: Truth, n: Values) -> Floats:
        sums = rng.standard_normal((1, len(truth["mean"])))
        sums *= self.family.sd * math.sqrt(n)
        sums += n * truth["mean"]
        return sums

    def statistics(self, state: Floats, n: Values) -> Sample:
        return Sample(n, state[0] / n, None)

    def named(self, statistics: Sample) -> dict[str, Values]:
        return _sum_and_mean(statistics.mean * statistics.n, statistics.n)

    def law(self, value: Values, n: float) -> Normal:
        return Normal(n * value, self.family.sd * math.sqrt(n))


class NormalVarianceSampling(ScalarSampling):
    """The statistic is the sum of squares about the known mean."""

    reported = "squares"

    def observe(self, rng: Rng, truth: Truth, size: float) -> Floats:
        return rng.normal(self.family.mean, truth["sd"])

    def draw(self, rng: Rng, truth: Truth, n: Values) -> Floats:
        return self.law(truth["variance"], n).draw(rng, len(truth["variance"]))[None]

    def statistics(self, state: Floats, n: Values) -> Sample:
        return Sample(n, self.family.mean, state[0])

    def named(self, statistics: Sample) -> dict[str, Values]:
        return {"n": statistics.n, "squares": statistics.squares}

    def law(self, value: Values, n: float) -> Gamma:
        return Gamma(n / 2, 1 / (2 * value))


class NormalSampling(BatchSampling):
    """The statistics are the mean and the squares about it. Samples may differ in size, and may be empty."""

    def allows(self, truth: Truth) -> bool:
        return bool(truth["sd"][0] > 0)

    def draw(self, rng: Rng, truth: Truth, n: Values) -> Floats:
        sd = truth["sd"]
        mean = truth["mean"] + sd / np.sqrt(np.maximum(n, 1)) * rng.standard_normal(sd.shape)
        return np.array([mean, 2 * sd**2 * rng.standard_gamma(np.maximum(n - 1, 0) / 2, sd.shape)])

    def merge(self, state: Floats, n: Values, more: Floats, more_n: Values) -> Floats:
        gap, share = more[0] - state[0], more_n / np.maximum(n + more_n, 1)
        return np.array([state[0] + share * gap, state[1] + more[1] + n * share * gap**2])

    def statistics(self, state: Floats, n: Values) -> Sample:
        return Sample(n, state[0], state[1])

    def named(self, statistics: Sample) -> dict[str, Values]:
        n, mean, squares = statistics
        return _sum_and_mean(mean * n, n) | {"squares": squares, "sd": np.sqrt(squares / (n - 1))}


class MultinomialSampling(Sampling):
    def allows(self, truth: Truth) -> bool:
        return bool(truth["p"].min() >= 0 and abs(truth["p"].sum() - 1) < 1e-6)

    def observe(self, rng: Rng, truth: Truth, size: float) -> Floats:
        return rng.multinomial(int(size), truth["p"].T).T.astype(float)

    def looks(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Floats]:
        yield from rng.multinomial(np.diff(sizes, prepend=0), truth["p"][:, 0] / truth["p"].sum()).cumsum(
            axis=0, dtype=float
        )

    def named(self, statistics: Floats) -> dict[str, Values]:
        return {"n": statistics.sum(), "counts": statistics}


class FiniteSampling(Sampling):
    def allows(self, truth: Truth) -> bool:
        return truth["state"][0] in range(len(self.family.states))

    def _chances(self, truth: Truth) -> Floats:
        return self.family.outcome_probabilities()[truth["state"].astype(int)]

    def observe(self, rng: Rng, truth: Truth, size: float) -> Floats:
        below = self._chances(truth).cumsum(axis=1)[:, :-1]
        return (rng.random((len(below), 1)) >= below).sum(axis=1, dtype=float)

    def looks(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Floats]:
        for counts in rng.multinomial(np.diff(sizes, prepend=0), self._chances(truth)[0]).cumsum(axis=0):
            yield special.xlogy(counts, self.family.likelihood).sum(axis=1)

    def named(self, statistics: Floats) -> dict[str, Values]:
        return {"log_likelihoods": statistics}


class VectorSampling(Sampling):
    """The three multivariate normals. What the truth does not hold, the family knows."""

    draws_every_row = True

    def allows(self, truth: Truth) -> bool:
        covariance = truth["covariance"][..., 0] if "covariance" in truth else self.family.covariance
        return np.allclose(covariance, covariance.T, atol=0) and is_positive_definite(covariance)

    def _parameters(self, truth: Truth) -> tuple[Floats, Floats]:
        """Means of shape (batch, width), and Cholesky factors of shape (batch, width, width)."""
        mean = truth["mean"].T if "mean" in truth else self.family.mean[None]
        covariance = truth["covariance"].T if "covariance" in truth else self.family.covariance[None]
        return mean, np.linalg.cholesky(covariance)

    def observe(self, rng: Rng, truth: Truth, size: float) -> Floats:
        mean, root = self._parameters(truth)
        noise = rng.standard_normal((max(len(mean), len(root)), mean.shape[1], 1))
        return (mean + (root @ noise)[..., 0]).T

    def looks(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Any]:
        mean, root = self._parameters(truth)
        rows = mean + rng.standard_normal((sizes[-1], mean.shape[1])) @ root[0].T
        return (summarise_rows(rows[:n]) for n in sizes)

    def named(self, statistics: Any) -> dict[str, Values]:
        return {"n": statistics.n, "mean": statistics.mean, "scatter": statistics.scatter}


_SAMPLINGS: dict[type[Family], type[Sampling]] = {
    Binomial: BinomialSampling,
    Geometric: GeometricSampling,
    Poisson: PoissonSampling,
    Exponential: ExponentialSampling,
    Uniform: UniformSampling,
    NormalMean: NormalMeanSampling,
    NormalVariance: NormalVarianceSampling,
    NormalMeanAndVariance: NormalSampling,
    Multinomial: MultinomialSampling,
    Finite: FiniteSampling,
    VectorMean: VectorSampling,
    Covariance: VectorSampling,
    VectorMeanAndCovariance: VectorSampling,
}


def sampling_of(family: Family) -> Sampling:
    return _SAMPLINGS[type(family)](family)
