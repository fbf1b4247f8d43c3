"""Every scalar distribution through the same checks, against SciPy and, where that fails, mpmath."""

import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from engine.distributions.categorical import Categorical
from engine.distributions.continuous import Beta, Gamma, InverseGamma, Normal, StandardDeviation, StudentT
from engine.distributions.counts import BetaBinomial, BetaGeometric, GammaPoisson
from engine.distributions.power_tails import Lomax, Pareto, ParetoUniform
from engine.distributions.tabulated import Landmark, Tabulated
from engine.distributions.transformed import Transformed
from tests.exact.asking import close

CONTINUOUS = [
    (Beta(11.0, 14.0), stats.beta(11, 14)),
    (Beta(0.5, 10.5), stats.beta(0.5, 10.5)),
    (Beta(2e5, 7e5), stats.beta(2e5, 7e5)),
    (Gamma(1.3, 2.0), stats.gamma(1.3, scale=0.5)),
    (Gamma(1.2e5, 2.0), stats.gamma(1.2e5, scale=0.5)),
    (InverseGamma(3.0, 2.0), stats.invgamma(3, scale=2)),
    (StandardDeviation(InverseGamma(3.0, 4.0)), stats.gengamma(3, -2, scale=2)),
    (Normal(1.0, 2.0), stats.norm(1, 2)),
    (StudentT(2.5, 1.0, 2.0), stats.t(2.5, 1, 2)),
    (Pareto(3.0, 2.0), stats.pareto(3, scale=2)),
    (Lomax(3.0, 2.0), stats.lomax(3, scale=2)),
    (Tabulated(lambda x: -x - np.exp(-np.maximum(x, -500)), [Landmark(3, 0.1)]), stats.gumbel_r()),
    (Transformed.if_monotone(Normal(0.0, 0.8), np.exp), stats.lognorm(0.8)),
    (Transformed.if_monotone(Gamma(2.2, 2.0), np.reciprocal), stats.invgamma(2.2, scale=2)),
    (Transformed.if_monotone(Beta(3.0, 2.5), lambda p: p / (1 - p)), stats.betaprime(3, 2.5)),
]
DISCRETE = [
    (BetaBinomial(10.0, Beta(11.0, 14.0)), stats.betabinom(10, 11, 14)),
    (BetaBinomial(30.0, Beta(0.4, 0.7)), stats.betabinom(30, 0.4, 0.7)),
    (BetaBinomial(9_000.0, Beta(3.0, 2.0)), stats.betabinom(9_000, 3, 2)),
    (BetaBinomial(9_000.0, Beta(3e4, 9e4)), stats.betabinom(9_000, 3e4, 9e4)),
    (GammaPoisson(2.0, Gamma(3.5, 1.0)), stats.nbinom(3.5, 1 / 3)),
    (GammaPoisson(900.0, Gamma(3.5, 1.0)), stats.nbinom(3.5, 1 / 901)),
    (BetaGeometric(Beta(8.0, 21.0)), stats.betanbinom(1, 8, 21)),
    (Categorical.weighted(np.log([2, 5, 3])), stats.rv_discrete(values=(range(3), [0.2, 0.5, 0.3]))),
]
PROBABILITIES = np.array([0.001, 0.025, 0.31, 0.6, 0.975])


def by_class(value):
    return type(value).__name__


@pytest.mark.parametrize(("ours", "theirs"), CONTINUOUS, ids=by_class)
def test_continuous_distributions(ours, theirs):
    x = theirs.ppf(PROBABILITIES)
    assert ours.quantile(PROBABILITIES) == close(x)
    assert ours.upper_quantile(1 - PROBABILITIES) == close(x)
    assert ours.cdf(x) == close(PROBABILITIES)
    assert ours.sf(x) == close(1 - PROBABILITIES)
    assert np.exp(ours.log_density(x)) == close(theirs.pdf(x), 1e-7)
    assert ours.moments() == close((theirs.mean(), theirs.std()), 1e-6)
    assert ours.log_mass(x[1], x[3]) == close(math.log(0.575))
    assert theirs.logpdf(ours.mode()) >= theirs.logpdf(np.linspace(x[0], x[-1], 5_001)).max() - 1e-9
    assert stats.kstest(ours.draw(np.random.default_rng(1), 2_000), theirs.cdf).pvalue > 0.001


@pytest.mark.parametrize(("ours", "theirs"), CONTINUOUS, ids=by_class)
def test_no_interval_is_shorter_than_the_hdi(ours, theirs):
    lower, upper = ours.hdi(0.9)
    below = np.linspace(0, 0.1, 401)[:-1]
    assert theirs.cdf(upper) - theirs.cdf(lower) == close(0.9)
    assert upper - lower <= np.min(theirs.ppf(below + 0.9) - theirs.ppf(below)) * (1 + 1e-9)


@pytest.mark.parametrize(("ours", "theirs"), DISCRETE, ids=by_class)
def test_discrete_distributions(ours, theirs):
    values = np.arange(min(ours.support[1], 60_000) + 1)
    masses = theirs.pmf(values)
    below = np.cumsum(masses)
    k = values[below.searchsorted(PROBABILITIES)]
    assert np.exp(ours.log_density(values)).sum() == close(1)
    assert np.exp(ours.log_density(k)) == close(theirs.pmf(k))
    assert ours.log_density(np.array([-1, 0.5])).tolist() == [-math.inf] * 2
    assert ours.quantile(PROBABILITIES).tolist() == k.tolist()
    assert ours.cdf(k + 0.5) == close(below[k.astype(int)], 1e-7)
    assert ours.moments() == close((theirs.mean(), theirs.std()))
    assert theirs.pmf(ours.mode()) == close(masses.max())
    draws = ours.draw(np.random.default_rng(1), 4_000)
    assert abs(draws.mean() - theirs.mean()) < 4 * theirs.std() / math.sqrt(4_000)

    lower, upper = map(int, ours.hdi(0.9))
    starts = np.flatnonzero(below - masses < 0.0999)
    assert masses[lower : upper + 1].sum() >= 0.9
    assert upper - lower <= (below.searchsorted((below - masses)[starts] + 0.9) - starts).min() + (upper > 1_000)


def test_a_uniform_with_an_unknown_end():
    ours = ParetoUniform(Pareto(5.0, 2.0))

    def expectation(function, stop=np.inf):
        pieces = (0, min(stop, 2)), (2, max(stop, 2))
        return sum(integrate.quad(lambda x: function(x) * np.exp(ours.log_density(x)), *ends)[0] for ends in pieces)

    mean, sd = ours.moments()
    assert [expectation(lambda x: 1), expectation(lambda x: x), expectation(lambda x: (x - mean) ** 2)] == close(
        [1, mean, sd**2]
    )
    assert [expectation(lambda x: 1, ours.quantile(p)) for p in PROBABILITIES] == close(PROBABILITIES)


shapes = st.floats(-2, 15).map(lambda power: 10.0**power)


@given(st.sampled_from([Beta, Gamma, InverseGamma]), shapes, shapes, st.floats(0.01, 0.999))
def test_an_hdi_holds_its_mass_and_beats_the_central_interval(kind, first, second, level):
    # Near 1 doubles are too sparse to place the ends of a beta's interval, so its mass is kept on the lower side.
    distribution = kind(*sorted([first, max(second, 1.0)])) if kind is Beta else kind(first, second)
    lower, upper = distribution.hdi(level)
    start, stop = distribution.quantile(np.array([(1 - level) / 2, (1 + level) / 2]))
    assert distribution.cdf(upper) - distribution.cdf(lower) == pytest.approx(level, abs=1e-7)
    assert upper - lower <= (stop - start) * (1 + 1e-6)


def log_integral(log_density, start, stop, scale):
    """From `start`, where the mass is, falling away on about this scale."""
    with mpmath.workdps(50):
        points = [
            start + step for step in (0, scale, 4 * scale, 16 * scale, 64 * scale) if abs(step) < abs(stop - start)
        ]
        peak = log_density(mpmath.mpf(start))
        return float(peak + mpmath.log(abs(mpmath.quad(lambda x: mpmath.exp(log_density(x) - peak), [*points, stop]))))


@pytest.mark.parametrize("shape", [2e3, 2e5, 1e9, 1e15])
@pytest.mark.parametrize("score", [-40, -6, 0.00001, 6, 60])
def test_tails_at_large_shapes(shape, score):
    def log_gamma(x):
        return (shape - 1) * mpmath.log(x) - x - mpmath.loggamma(shape)

    def log_beta(x):
        return (
            (shape - 1) * mpmath.log(x) + (3 * shape - 1) * mpmath.log1p(-x) - mpmath.log(mpmath.beta(shape, 3 * shape))
        )

    for distribution, log_density in (Gamma(shape, 1.0), log_gamma), (Beta(shape, 3 * shape), log_beta):
        mean, sd = distribution.moments()
        x, floor, ceiling = mean + score * sd, *distribution.support
        found = distribution.log_mass(floor, x) if score < 0 else distribution.log_mass(x, ceiling)
        expected = log_integral(log_density, x, x + math.copysign(min(sd * 12, x), score), sd / score / 2)
        assert found == close(expected, 1e-7)


@pytest.mark.parametrize(
    ("distribution", "start", "expected"),
    [
        (Normal(0.0, 1.0), 200.0, stats.norm.logsf(200)),
        (Pareto(500.0, 1.0), 1e3, -500 * math.log(1e3)),
        (StudentT(30.0, 0.0, 1.0), 1e20, stats.t(30).logsf(1e8) - 30 * math.log(1e12)),
        (InverseGamma(200.0, 1.0), 10.0, float(mpmath.log(mpmath.gammainc(200, 0, 0.1, regularized=True)))),
    ],
    ids=by_class,
)
def test_tails_that_underflow(distribution, start, expected):
    assert distribution.log_mass(start, math.inf) == close(expected)


def test_a_narrow_interval_does_not_cancel():
    assert Normal(0.0, 1.0).log_mass(0.5, 0.5 + 2**-45) == close(stats.norm.logpdf(0.5) - 45 * math.log(2))


@pytest.mark.parametrize("shape", [999.0, 1001.0, 1e12])
def test_the_spread_of_a_well_known_sd(shape):
    with mpmath.workdps(60):
        mean = mpmath.gammaprod([shape - 0.5], [shape])
        expected = float(mean), float(mpmath.sqrt(1 / mpmath.mpf(shape - 1) - mean**2))
    assert StandardDeviation(InverseGamma(shape, 1.0)).moments() == close(expected, 1e-7)
