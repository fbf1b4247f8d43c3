"""Every distribution, from one table: densities and tails against SciPy, gradients against finite differences."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

from engine.language.calls import ARGUMENTS
from engine.language.compiler import compile_program
from engine.samplers.target import Target
from engine.table import Table
from tests.engine.densities import assert_gradient_is_right, log_density_at


class Case(NamedTuple):
    call: str  # of the parameters a, b and c
    reference: object  # SciPy, at their values A, B and C
    has_tails: bool = True


A, B, C = 1.7, 0.35, 3.2
CASES = {
    "normal": Case("normal(b, a)", stats.norm(B, A)),
    "half_normal": Case("half_normal(a)", stats.halfnorm(0, A)),
    "student_t": Case("student_t(c, b, a)", stats.t(C, B, A)),
    "cauchy": Case("cauchy(b, a)", stats.cauchy(B, A)),
    "half_cauchy": Case("half_cauchy(a)", stats.halfcauchy(0, A)),
    "laplace": Case("laplace(b, a)", stats.laplace(B, A)),
    "logistic": Case("logistic(b, a)", stats.logistic(B, A)),
    "lognormal": Case("lognormal(b, a)", stats.lognorm(A, scale=np.exp(B))),
    "exponential": Case("exponential(a)", stats.expon(0, 1 / A)),
    "gamma": Case("gamma(c, a)", stats.gamma(C, scale=1 / A)),
    "inverse_gamma": Case("inverse_gamma(c, a)", stats.invgamma(C, scale=A)),
    "weibull": Case("weibull(a, c)", stats.weibull_min(A, scale=C)),
    "pareto": Case("pareto(c, a / 2)", stats.pareto(C, scale=A / 2)),
    "beta": Case("beta(a, c)", stats.beta(A, C)),
    "uniform": Case("uniform(b - 1, 2 * c)", stats.uniform(B - 1, 2 * C - B + 1)),
    "bernoulli": Case("bernoulli(b)", stats.bernoulli(B), has_tails=False),
    "binomial": Case("binomial(30, b)", stats.binom(30, B)),
    "beta_binomial": Case("beta_binomial(12, a, c)", stats.betabinom(12, A, C), has_tails=False),
    "poisson": Case("poisson(3 * c)", stats.poisson(3 * C)),
    "negative_binomial": Case("negative_binomial(3 * c, a)", stats.nbinom(A, A / (A + 3 * C))),
    "geometric": Case("geometric(b)", stats.geom(B, loc=-1)),
    "discrete_uniform": Case("discrete_uniform(-2, 9)", stats.randint(-2, 10)),
    "categorical": Case(
        "categorical([b / 2, b / 2, 1 - b])", stats.rv_discrete(values=([0, 1, 2], [B / 2, B / 2, 1 - B]))(), False
    ),
}
PRIORS = ["a ~ flat(lower=0)", "b ~ flat(lower=0, upper=1)", "c ~ flat(lower=0)"]
POINT = {"a": A, "b": B, "c": C}
FREE = np.array([np.log(A), special.logit(B), np.log(C)])


def log_likelihood(call, **columns):
    """By the tape, which is also held to NumPy's evaluation of the graph before any rewrite, and to differences."""
    program = compile_program(
        [*PRIORS, f"y ~ {call}"], ["y"], Table({k: np.array(v, float) for k, v in columns.items()})
    )
    target = Target(program)
    value = target.workspace().run(FREE[None])[0][0] - np.log(A * B * (1 - B) * C)
    assert value == pytest.approx(log_density_at(program, POINT), rel=1e-11)
    assert_gradient_is_right(target, FREE)
    return value


def log_density(reference, y):
    return (
        reference.logpmf(y) if hasattr(reference, "logpmf") and hasattr(reference.dist, "pmf") else reference.logpdf(y)
    )


def test_the_table_covers_every_distribution():
    assert ARGUMENTS.keys() - CASES.keys() == {
        "flat",
        "mixture",
        "dirichlet",
        "mvnormal",
        "lkj",
    }  # each has a test below


@pytest.mark.parametrize("rows", [1, 13, 1100])
@pytest.mark.parametrize("name", CASES)
def test_density(name, rows):
    call, reference, _ = CASES[name]
    y = reference.rvs(rows, random_state=1)
    assert log_likelihood(call, y=y) == pytest.approx(log_density(reference, y).sum(), rel=1e-11)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.has_tails])
def test_censoring_and_truncation(name):
    call, reference, _ = CASES[name]
    y = reference.ppf(np.linspace(0.3, 0.82, 11))
    censored = np.arange(11) % 3 == 1
    each = np.where(censored, reference.logsf(y), log_density(reference, y))
    assert log_likelihood(f"{call[:-1]}, censored=k)", y=y, k=censored) == pytest.approx(each.sum(), rel=1e-10)

    lower, upper = reference.ppf([0.25, 0.95])
    below = reference.cdf(lower - hasattr(reference.dist, "pmf"))
    for ends, mass in {
        f"lower={lower}": 1 - below,
        f"upper={upper}": reference.cdf(upper),
        f"lower={lower}, upper={upper}": reference.cdf(upper) - below,
    }.items():
        expected = (log_density(reference, y) - np.log(mass)).sum()
        assert log_likelihood(f"{call[:-1]}, {ends})", y=y) == pytest.approx(expected, rel=1e-10)


def test_truncation_far_into_a_tail():
    y = [80.01, 80.2]
    expected = stats.truncnorm((80 - B) / A, (81 - B) / A, B, A).logpdf(y).sum()
    assert log_likelihood("normal(b, a, lower=80, upper=81)", y=y) == pytest.approx(expected, rel=1e-9)


def test_mixture():
    y = np.array([-1.0, 0.2, 0.7, 3.0, 9.0])
    expected = 0.5 * B * stats.norm(A, C).pdf(y) + 0.5 * B * stats.gamma(C).pdf(y) + (1 - B) * stats.uniform().pdf(y)
    call = "mixture([b / 2, b / 2, 1 - b], [normal(a, c), gamma(c, 1), uniform(0, 1)])"
    assert log_likelihood(call, y=y) == pytest.approx(np.log(expected).sum())


def test_zero_inflation():
    y = stats.poisson(1).rvs(60, random_state=0)
    expected = B * (y == 0) + (1 - B) * stats.poisson(C).pmf(y)
    assert log_likelihood("mixture([b, 1 - b], [poisson(0), poisson(c)])", y=y) == pytest.approx(np.log(expected).sum())


def test_dirichlet():
    reference = stats.dirichlet([A, B, C])
    y = reference.rvs(7, random_state=0)
    assert log_likelihood("dirichlet([a, b, c])", y=y) == pytest.approx(reference.logpdf(y.T).sum())


def test_mvnormal():
    reference = stats.multivariate_normal([A, 0, C], [[A, B, 0.1], [B, C, -B], [0.1, -B, 1]])
    y = reference.rvs(20, random_state=0)
    call = "mvnormal([a, 0, c], [[a, b, 0.1], [b, c, -b], [0.1, -b, 1]])"
    assert log_likelihood(call, y=y) == pytest.approx(reference.logpdf(y).sum())


def test_lkj():
    def density(statement, matrix):
        return log_density_at(compile_program([statement]), {"R": matrix})

    assert density("R[2, 2] ~ lkj(1.7)", [[1, B], [B, 1]]) == pytest.approx(stats.beta(A, A, -1, 2).logpdf(B))
    # Uniform over the 3 by 3 and 4 by 4 correlation matrices, whose volumes are known.
    assert density("R[3, 3] ~ lkj(1)", np.eye(3)) == pytest.approx(-np.log(np.pi**2 / 2))
    assert density("R[4, 4] ~ lkj(1)", np.eye(4)) == pytest.approx(-np.log(32 * np.pi**2 / 27))


@pytest.mark.parametrize(
    "statements",
    [
        ["x ~ normal(1, 2, lower=0.5)", "z[2] ~ gamma(2, 1, upper=x + 1)"],
        ["x[3] ~ normal(0, 1, ordered=True)"],
        ["x[2] ~ exponential(1, ordered=True)", "z ~ beta(2, 3)"],
        ["x[3] ~ normal(0, 1, upper=1, ordered=True)"],
        ["x[3] ~ uniform(1, 4, ordered=True)"],
        ["x[4] ~ dirichlet([1, 2, 3, 1.5])"],
        ["x[2, 2] ~ dirichlet(2)", "z ~ flat(lower=2, upper=5)"],
        ["x[3, 3] ~ lkj(2.5)"],
        ["s ~ lognormal(0, 0.3)", "x[2] ~ student_t(6, 1, s)"],
        ["s ~ lognormal(1, 0.2)", "x ~ beta(s, 2)", "z ~ gamma(s, 2)"],
        ["r ~ uniform(-0.5, 0.5)", "x[2] ~ mvnormal([1, r], [[1, r], [r, 2]])"],
    ],
    ids="; ".join,
)
def test_a_prior_with_its_jacobian_integrates_to_one(statements):
    target = Target(compile_program(statements))
    assert_gradient_is_right(target, np.array([0.3, -0.8, 0.5]))
    # The trapezoid rule after a sinh stretch, which reaches far tails with few points.
    grid = np.linspace(-3.6, 3.6, 73)
    points = np.stack(np.meshgrid(grid, grid, grid), axis=-1).reshape(-1, 3)
    densities = np.exp(target.workspace().run(np.sinh(points))[0]) * np.cosh(points).prod(axis=1)
    assert densities.sum() * 0.1**3 == pytest.approx(1, abs=2e-3)
