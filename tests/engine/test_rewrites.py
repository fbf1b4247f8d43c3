"""Random models have the same density and gradient with every rewrite on, with each one off, and in plain NumPy."""

import numpy as np
import pytest

from engine.graph.rewrites import PASSES
from engine.language.compiler import compile_program
from engine.samplers.refitting import refit_effects
from engine.samplers.target import Target
from engine.table import Table
from tests.engine.densities import assert_gradient_is_right

PRIORS = [
    *("a ~ normal(0, 2)", "b[3] ~ student_t(4, 0, 1)", "s ~ half_normal(1)", "t ~ gamma(2, 2)", "w ~ beta(2, 2)"),
    *("u[g] ~ normal(a, t)", "v[g] ~ normal(0, 1)", "c[h] ~ laplace(0, s)", "r[g] ~ lognormal(0, t)"),
]
TERMS = [
    *("a", "b[0] * x", "x * b[1] / 3", "k * b[2]", "X @ b", "0.5 * (X @ b)", "u[g]", "t * v[g]", "v[g] * x", "c[h]"),
    *("-(a - k)", "s * (k + c[h])", "x", "b[1] * sin(a * x)", "u[g] * c[h]", "where(k > 0, a, w * x)", "mean(u[g])"),
]
OBSERVATIONS = [
    *("y ~ normal({}, s)", "y ~ normal({}, 1 + k)", "y ~ normal({}, s * (1 + k))", "y ~ normal({}, r[g])"),
    *("y ~ student_t(1 + t, {}, s)", "y ~ normal({}, s, censored=k > 1)", "e ~ lognormal({}, s)"),
    *("k ~ poisson(e * exp({}))", "k ~ binomial(4, inv_logit({}))", "k ~ negative_binomial(exp({}), t)"),
    *("f ~ bernoulli(inv_logit({}))", "f ~ bernoulli(normal_cdf({}))", "e ~ weibull(t, exp({}), censored=f)"),
    "y ~ mixture([w, 1 - w], [normal({}, s), normal(u[g], t)])",
]


def random_program(rng):
    rows = rng.choice([2, 9, 70, 600, 1300])
    groups = rng.integers(0, rng.choice([1, 3, 20, 900]), rows)
    columns = {
        "g": np.sort(groups) if rng.random() < 0.5 else groups,
        "h": np.arange(rows) % rng.choice([2, 11]),
        "x": rng.normal(size=rows).round(rng.choice([0, 6])),
        "X": rng.normal(size=(rows, 3)).round(rng.choice([0, 6])),
        "k": rng.integers(0, 3, rows),
        "f": rng.integers(0, 2, rows),
        "y": rng.normal(size=rows),
        "e": rng.gamma(2, 1, rows),
    }
    predictor = " + ".join(rng.choice(TERMS, rng.integers(1, 5)))
    observation = rng.choice(OBSERVATIONS).format(predictor)
    table = Table({name: column.astype(float) for name, column in columns.items()})
    return compile_program([*PRIORS, observation], [observation[0]], table)


@pytest.mark.parametrize("seed", range(120))
def test_rewrites_change_nothing(seed):
    rng = np.random.default_rng(seed)
    program = random_program(rng)
    plain = Target(program, passes=frozenset())
    points = rng.uniform(-0.5, 0.5, (2, plain.size))
    values, gradients = plain.workspace().run(points)
    np.testing.assert_allclose(values, plain.evaluate([plain.log_density], points)[0][0], rtol=1e-11)
    if plain.size < 100:
        assert_gradient_is_right(plain, points[0])
    for passes in (PASSES, PASSES - {sorted(PASSES)[seed % len(PASSES)]}):
        new_values, new_gradients = Target(program, passes=passes).workspace().run(points)
        np.testing.assert_allclose(new_values, values, rtol=1e-11)
        np.testing.assert_allclose(new_gradients, gradients, rtol=1e-9, atol=1e-11 * np.abs(gradients).max())


@pytest.mark.parametrize("seed", range(30))
def test_refitting_effects_moves_no_parameter_and_keeps_the_density(seed):
    rng = np.random.default_rng(seed)
    program = random_program(rng)
    target, plain = Target(program), Target(program, standardise=False)
    if target.size > 100:
        return test_refitting_effects_moves_no_parameter_and_keeps_the_density(seed + 1000)

    def as_plain(points):
        """The same parameters in the plain coordinates, where each is its value, log or logit."""
        values = target.evaluate([target.values[p.value.node] for p in program.parameters], points)
        result = np.empty_like(points)
        for p, x in zip(program.parameters, values, strict=True):
            result[:, plain.coordinates[p.name]] = (
                np.log(x / (1 - x * bool(p.bounds.upper))) if p.bounds.lower else x
            ).T
        return result

    workspace, points = target.workspace(), rng.uniform(-0.5, 0.5, (3, target.size))
    before = as_plain(points)
    moved = refit_effects(target, workspace, points, rng)
    np.testing.assert_allclose(as_plain(moved), before, atol=1e-9)
    nudges = 1e-6 * np.eye(target.size)
    jacobian = (as_plain(moved[0] + nudges) - as_plain(moved[0] - nudges)) / 2e-6
    expected = plain.workspace().run(before)[0][0] + np.linalg.slogdet(jacobian)[1]
    assert workspace.run(moved)[0][0] == pytest.approx(expected, abs=1e-4)
    assert_gradient_is_right(target, moved[0])
    return None


@pytest.mark.parametrize("predictor", ["a + X @ b", "u[g] + v[g] * x + b[0] * x"])
def test_a_normal_model_costs_the_same_whatever_its_rows(predictor):
    def cycles(rows):
        rng = np.random.default_rng(0)
        columns = {"X": rng.normal(size=(rows, 3)), "x": rng.normal(size=rows), "y": rng.normal(size=rows)}
        table = Table({**columns, "g": np.arange(rows) % 7.0, "h": np.arange(rows) % 2.0})
        return Target(compile_program([*PRIORS, f"y ~ normal({predictor}, s)"], ["y"], table)).tape.cycles

    assert cycles(50_000) == cycles(100)
