"""Programs run forwards, against SciPy and against what the statements plainly say."""

import numpy as np
import pytest
from scipy import stats

from engine.control import Control
from engine.draws import Draws, Variable
from engine.errors import ImproperPrior, InvalidInput
from engine.language.compiler import compile_program
from engine.language.distributions import DISTRIBUTIONS
from engine.simulation.laws import Conditional
from engine.simulation.prior import draw_prior
from engine.simulation.rows import NewRows, replicate
from engine.table import Labels, Table

CONTROL = Control()
COUNT = 20_000

# The call, SciPy's version of it, and bounds that cut off both tails.
LAWS = [
    ("normal(1, 2", stats.norm(1, 2), 0, 2),
    ("half_normal(2", stats.halfnorm(0, 2), 1, 3),
    ("student_t(4, 1, 2", stats.t(4, 1, 2), 0, 9),
    ("cauchy(1, 2", stats.cauchy(1, 2), -3, 40),
    ("half_cauchy(2", stats.halfcauchy(0, 2), 1, 9),
    ("laplace(1, 2", stats.laplace(1, 2), 2, 5),
    ("logistic(1, 2", stats.logistic(1, 2), -1, 8),
    ("lognormal(1, 0.5", stats.lognorm(0.5, scale=np.e), 2, 7),
    ("exponential(2", stats.expon(scale=0.5), 4, 9),
    ("gamma(3, 2", stats.gamma(3, scale=0.5), 1, 2),
    ("inverse_gamma(3, 2", stats.invgamma(3, scale=2), 1, 6),
    ("weibull(1.5, 2", stats.weibull_min(1.5, scale=2), 7, 11),
    ("pareto(3, 2", stats.pareto(3, scale=2), 3, 9),
    ("beta(2, 5", stats.beta(2, 5), 0.1, 0.4),
    ("uniform(1, 3", stats.uniform(1, 2), None, None),
    ("bernoulli(0.3", stats.bernoulli(0.3), None, None),
    ("binomial(12, 0.3", stats.binom(12, 0.3), 2, 6),
    ("beta_binomial(12, 2, 5", stats.betabinom(12, 2, 5), None, None),
    ("poisson(3", stats.poisson(3), 10, 14),
    ("negative_binomial(6, 2", stats.nbinom(2, 0.25), 1, 20),
    ("geometric(0.3", stats.geom(0.3, loc=-1), 2, 9),
    ("discrete_uniform(2, 7", stats.randint(2, 8), None, None),
]


def conditional(statement, count=COUNT):
    [parameter] = compile_program([statement]).parameters
    return Conditional(parameter.law, parameter.value.axes, {}, count, CONTROL)


def assert_follows(values, cdf):
    points = np.quantile(values, np.linspace(0.02, 0.98, 25), method="lower")
    assert np.abs((values[:, None] <= points).mean(axis=0) - cdf(points)).max() < 2 / np.sqrt(len(values))


def test_every_proper_distribution_is_covered():
    assert {row[0].split("(")[0] for row in LAWS} == {name for name, row in DISTRIBUTIONS.items() if row.proper}


@pytest.mark.parametrize(("call", "reference"), [row[:2] for row in LAWS])
def test_draws_and_means_match_scipy(call, reference):
    law = conditional(f"x ~ {call})")
    assert_follows(law.draw(np.random.default_rng(1))[0], reference.cdf)
    expected = reference.mean() if np.isfinite(reference.mean()) else np.nan
    assert law.mean()[0, 0] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("call", "reference", "lower", "upper"), [row for row in LAWS if row[2] is not None])
def test_truncated_draws_and_means_match_scipy(call, reference, lower, upper):
    statement = f"x ~ {call}, lower={lower}, upper={upper})"
    start = reference.sf(lower - 1e-9)
    values = conditional(statement, 4_000).draw(np.random.default_rng(2))[0]
    assert_follows(values, lambda x: (start - reference.sf(x)) / (start - reference.sf(upper)))
    expected = reference.expect(lb=lower, ub=upper, conditional=True)
    assert conditional(statement, 1).mean()[0, 0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("call", "mean"),
    [
        ("normal(0, 1, lower=40)", stats.truncnorm(40, np.inf).mean()),
        ("exponential(2, lower=500)", 500.5),
        ("pareto(3, 2, lower=10)", 15),
        ("lognormal(1, 0.5, lower=20)", stats.lognorm(0.5, scale=np.e).expect(lb=20, conditional=True)),
        ("poisson(100000, lower=100000)", stats.poisson(1e5).expect(lb=100_000, conditional=True, maxcount=10**5)),
        ("flat(lower=1, upper=4)", 2.5),
        ("mixture([0.25, 0.75], [normal(-4, 1), exponential(1, lower=3)])", 2),
        ("categorical([0.2, 0.3, 0.5])", 1.3),
    ],
)
def test_far_tails_and_composite_laws(call, mean):
    assert conditional(f"x ~ {call}", 1).mean()[0, 0] == pytest.approx(mean, rel=1e-4)
    values = conditional(f"x ~ {call}", 2_000).draw(np.random.default_rng(3))
    assert values.mean() == pytest.approx(mean, abs=4 * values.std() / np.sqrt(2_000))


def test_vector_laws():
    rng, covariance = np.random.default_rng(4), [[2, -1], [-1, 3]]
    normal = conditional(f"x[2] ~ mvnormal([1, 2], {covariance})").draw(rng)
    assert np.cov(normal) == pytest.approx(np.array(covariance), abs=0.1)
    assert normal.mean(axis=1) == pytest.approx([1, 2], abs=0.05)
    assert_follows(conditional("x[3] ~ dirichlet([0.5, 2, 3])").draw(rng)[0], stats.beta(0.5, 5).cdf)
    correlations = conditional("x[4, 4] ~ lkj(2)").draw(rng).reshape(4, 4, -1)
    for row, column in (0, 1), (1, 3), (2, 3):
        assert_follows(correlations[row, column], stats.beta(3, 3, -1, 2).cdf)


def table(**columns):
    def column(cells):
        if not isinstance(cells[0], str):
            return np.array(cells, float)
        names, codes = np.unique(cells, return_inverse=True)
        return Labels(codes, tuple(names.tolist()))

    return Table({name: column(cells) for name, cells in columns.items()})


def test_the_prior_is_drawn_in_order_and_within_the_bounds_that_its_uses_set():
    statements = ["s ~ normal(0, 1)", "cut[2] ~ normal(0, 1, ordered=True)", "top ~ pareto(3, 1)", "twice = 2 * s"]
    statements += ["y ~ normal(0, s)", "z ~ uniform(0, top)"]
    program = compile_program(statements, ["y", "z"], table(y=[1], z=[50]))
    drawn = draw_prior(program, np.random.default_rng(5), COUNT, CONTROL).by_variable
    assert_follows(drawn["twice"], stats.halfnorm(0, 2).cdf)
    assert_follows(drawn["cut"][1], lambda x: stats.norm.cdf(x) ** 2)
    assert_follows(drawn["top"], stats.pareto(3).cdf)
    with pytest.raises(ImproperPrior):
        draw_prior(compile_program(["x ~ flat()"]), np.random.default_rng(5), 1, CONTROL)


NESTED = compile_program(
    [
        "c[state] ~ normal(0, 3)",
        "a[county] ~ normal(c[state] + 100 * soil, 4)",
        "level = a + 1000",
        'y ~ normal(level[county] + x - mean(x) + 50 * (plan == "pro"), 1e-6)',
    ],
    ["y"],
    table(
        y=[0, 0, 0], x=[1, 2, 6], county=["p", "q", "r"], state=["S", "S", "T"], soil=[0, 0, 1], plan=["pro", "a", "a"]
    ),
)


def nested_draws():
    variables = tuple(NESTED.reported)[:2]
    return Draws(variables, np.tile(np.array([10.0, 20, 1, 2, 3])[:, None, None], COUNT))


def simulated(new):
    return NewRows(NESTED, new).simulate(nested_draws(), np.random.default_rng(6), CONTROL)["y"]


def test_seen_groups_need_no_group_columns_and_reductions_keep_their_fitted_values():
    values = simulated(table(x=[10, 0], county=["r", "p"], plan=["a", "a"]))
    assert values[:, 0] == pytest.approx([1010, 998])
    again = replicate(NESTED, nested_draws(), np.array([2, 0]), np.random.default_rng(6), CONTROL)["y"]
    assert again[:, 0] == pytest.approx([1006, 1049])


def test_unseen_groups_get_fresh_effects_at_every_level_shared_between_their_rows():
    counties, states = ["q", "new", "new", "far"], ["S", "T", "T", "U"]
    new = table(x=[3] * 4, county=counties, state=states, soil=[0, 2, 2, 0], plan=["a"] * 4)
    values = simulated(new)
    assert values.mean(axis=1) == pytest.approx([1002, 1220, 1220, 1000], abs=0.15)
    assert values.std(axis=1) == pytest.approx([0, 4, 4, 5], abs=0.1)
    assert values[1] == pytest.approx(values[2])
    assert NewRows(NESTED, new).unseen == {"state": ["U"], "county": ["far", "new"]}


def test_a_missing_column_is_named():
    with pytest.raises(InvalidInput, match="need the column `county`"):
        NewRows(NESTED, table(x=[1], plan=["a"]))


def test_an_observed_column_feeds_the_next_unless_it_is_given():
    statements = ["m ~ normal(0, 1)", "second ~ normal(2 * first, 1e-6)", "first ~ normal(m, 1)"]
    program = compile_program(statements, ["first", "second"], table(first=[1], second=[2]))
    truth, rng = Draws((Variable("m"),), np.full((1, 1, 50), 5.0)), np.random.default_rng(7)
    both = NewRows(program).simulate(truth, rng, CONTROL)
    assert both["second"] == pytest.approx(2 * both["first"], abs=1e-4)
    [(name, values)] = NewRows(program, table(first=[30])).simulate(truth, rng, CONTROL).items()
    assert (name, values) == ("second", pytest.approx(60))


def test_an_omitted_label_has_no_effect():
    statements = ['b[plan - "free"] ~ normal(0, 1)', "y ~ normal(b[plan], 1e-6)"]
    program = compile_program(statements, ["y"], table(y=[0, 0, 0], plan=["pro", "free", "team"]))
    draws = Draws(tuple(program.reported), np.array([4.0, 7])[:, None, None])
    assert draws.element_names == ["b[pro]", "b[team]"]
    for new, expected in (None, [4, 0, 7]), (table(plan=["free"]), [0]), (table(plan=["team", "free"]), [7, 0]):
        values = NewRows(program, new).simulate(draws, np.random.default_rng(8), CONTROL)["y"]
        assert values[:, 0] == pytest.approx(expected, abs=1e-4)
