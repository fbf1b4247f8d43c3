"""Evidences, cross-validation and tests from draws, against exact answers and ArviZ."""

import math

import arviz
import numpy as np
import pytest
from scipy import special, stats

from engine.graph.evaluate import evaluate
from engine.language.compiler import compile_program
from engine.samplers.coordinates import coordinates_of
from engine.samplers.target import Target
from tests.exact.asking import (
    COIN,
    COUNTS,
    FAMILIES,
    MEASUREMENTS,
    ask,
    close,
    gamma,
    of_values,
    pointer,
    refusal,
    typed,
)
from tests.exact.test_by_simulation import NUTS, PROPER

ESTIMATORS = ["bridge", "importance", "gelfand_dey"]


def custom(*statements, **columns):
    return typed("custom", statements=statements, observed=["y"], data={"columns": columns})


def assessed(client, model, seed=1, **fields):
    return ask(client, "compare", models=[{"model": model}] * 2, seed=seed, **fields)["models"][0]


def is_within_error(value, error, expected):
    return 0 < error < 0.06 and abs(value - expected) < 4 * error


def has_evidence(found, expected):
    return is_within_error(found["log_evidence"], found["log_evidence_error"], expected)


GROUPS = {
    "y": [5.1, 4.6, 5.8, 6.9, 7.4, 6.2, 4.2, 3.5, 4.9, 5.9, 6.3, 5.2],
    "group": [name for name in "abcd" for _ in range(3)],
}
HIERARCHIES = [  # with evidences by quadrature
    (custom("mu ~ normal(5, 3)", "d[group] ~ normal(0, 1)", "y ~ normal(mu + d[group], 0.6)", **GROUPS), -17.00706036),
    (
        custom(
            *("mu ~ normal(5, 3)", "within ~ inverse_gamma(3, 1)", "between ~ inverse_gamma(3, 2)"),
            *("d[group] ~ normal(0, sqrt(between))", "y ~ normal(mu + d[group], sqrt(within))"),
            **GROUPS,
        ),
        -17.70402511,
    ),
    (
        custom(
            *("m ~ uniform(0, 1)", "kappa ~ gamma(2, 0.1)", "p[unit] ~ beta(m * kappa, (1 - m) * kappa)"),
            "y ~ binomial(n, p[unit])",
            y=[0, 7, 5, 12, 9, 4, 10, 2],
            n=[10, 20, 15, 20, 25, 20, 18, 12],
            unit=list(range(8)),
        ),
        -22.18773037,
    ),
]


@pytest.mark.parametrize(
    "statements",
    [
        [
            "x[3] ~ normal(0, 1, ordered=True)",
            "a[3] ~ gamma(2, 1, ordered=True)",
            "u[3] ~ uniform(-1, 2, ordered=True)",
        ],
        [
            "x[3] ~ normal(0, 1, upper=1, ordered=True)",
            "s ~ exponential(1)",
            "u ~ uniform(-s, s)",
            "v ~ normal(0, 1, upper=s)",
        ],
        ["w[4] ~ dirichlet([1, 2, 3, 4])", "W[2, 3] ~ dirichlet([1, 2, 3])", "R[4, 4] ~ lkj(2)"],
        [
            "m ~ normal(0, 1)",
            "s ~ exponential(1)",
            "d[3] ~ normal(m, s)",
            "g[3] ~ gamma(1 + s, 2)",
            "e[3] ~ normal(d, s)",
        ],
        ["s[2] ~ exponential(1)", "R[2, 2] ~ lkj(2)", "B[3, 2] ~ mvnormal([0, 1], outer(s, s) * R)"],
    ],
)
def test_coordinates_are_recovered_from_values(statements):
    program = compile_program(statements)
    target = Target(program)
    points = np.random.default_rng(1).normal(size=(5, target.size))
    nodes = [parameter.value.node for parameter in program.parameters]
    values = dict(zip(nodes, target.evaluate(target.at_position(nodes), points), strict=True))
    assert np.isfinite(evaluate([program.log_density], values)[0]).all()
    assert coordinates_of(target, values) == pytest.approx(points)


@pytest.mark.parametrize("model", [*PROPER.values(), FAMILIES["finite"]], ids=[*PROPER, "finite"])
def test_bridge_sampling_recovers_each_exact_evidence(client, model):
    assert has_evidence(assessed(client, model, evidence="bridge"), assessed(client, model)["log_evidence"])


@pytest.mark.parametrize("way", ESTIMATORS)
@pytest.mark.parametrize(("model", "expected"), [(FAMILIES["normal"], -11.63369169), *HIERARCHIES])
def test_each_estimator_recovers_the_evidence(client, way, model, expected):
    found = assessed(client, model, evidence=way)
    assert found["evidence"] == way
    assert has_evidence(found, expected)


@pytest.mark.parametrize("way", ESTIMATORS)
def test_the_stated_errors_are_the_true_ones(client, way):
    runs = [
        assessed(client, FAMILIES["normal"], seed, evidence=way, method=NUTS | {"draws": 300}) for seed in range(25)
    ]
    scores = [(run["log_evidence"] + 11.63369169) / run["log_evidence_error"] for run in runs]
    assert abs(np.mean(scores)) < 0.7
    assert 0.6 < np.std(scores) < 1.5


def normal_mean(prior):
    return custom(f"mu ~ {prior}", "y ~ normal(mu, 1.5)", y=MEASUREMENTS)


BEFORE, AFTER, LOG_EVIDENCE = stats.norm(3, 2), stats.norm(5.008759124, 0.5126145946), -13.41646132


def test_a_truncated_prior_keeps_its_constant(client):
    expected = LOG_EVIDENCE + AFTER.logsf(5) - BEFORE.logsf(5)
    assert has_evidence(assessed(client, normal_mean("normal(3, 2, lower=5)")), expected)


def test_a_prior_cut_off_by_its_use_is_the_truncated_one(client):
    implied, stated = (
        assessed(client, custom(f"s ~ {prior}", "y ~ normal(5, s)", y=MEASUREMENTS))
        for prior in ("normal(0, 2)", "half_normal(2)")
    )
    assert implied["log_evidence"] == pytest.approx(stated["log_evidence"], abs=0.02)


@pytest.mark.parametrize("centres", [[0, 0], [0.5, -0.5]])
def test_an_ordered_prior_keeps_its_constant(client, centres):
    y, law = np.array([0.2, 1.4]), f"normal({centres if any(centres) else 0}, 1, ordered=True)"
    model = custom(f"mu[2] ~ {law}", "y ~ normal(mu[k], 1)", y=y.tolist(), k=[0, 1])
    in_order = stats.norm.logcdf(np.diff((y + centres) / 2)) - stats.norm.logcdf(np.diff(centres) / 2**0.5)
    assert has_evidence(assessed(client, model), stats.norm(centres, 2**0.5).logpdf(y).sum() + in_order[0])


def test_a_discrete_parameter(client):
    model = custom("k ~ categorical([0.3, 0.7])", "rate ~ gamma(3, 2)", "y ~ poisson(rate * (1 + k))", y=COUNTS)
    each = [assessed(client, of_values("poisson", COUNTS, gamma(3, rate)))["log_evidence"] for rate in (2, 1)]
    assert has_evidence(assessed(client, model), special.logsumexp(each, b=[0.3, 0.7]))


def test_laplace_on_the_unconstrained_scale(client):
    found = assessed(client, of_values("binomial", [1] * 7 + [0] * 8, COIN["prior"]), evidence="laplace")
    assert (found["log_evidence"], found["log_evidence_error"]) == (close(-10.91576859, 1e-6), None)


def test_sampled_exact_and_fixed_models_side_by_side(client):
    models = [
        {"model": custom("rate ~ gamma(3, 2)", "y ~ poisson(rate)", y=COUNTS), "prior_probability": 0.5},
        {"model": of_values("geometric", COUNTS, typed("beta", alpha=2, beta=3)), "prior_probability": 0.3},
        {"model": custom("y ~ poisson(2)", y=COUNTS), "prior_probability": 0.2},
    ]
    found = ask(client, "compare", models=models, seed=1)["models"]
    assert [model["evidence"] for model in found] == ["bridge", "exact", "exact"]
    assert [model["probability"] for model in found] == close([0.4196798468, 0.07143273972, 0.5088874134], 0.01)
    assert [model["bic"] for model in found] == close([31.17315256, 34.17601357, 29.33390031], 1e-7)
    rough = ask(client, "compare", models=models, evidence="bic")["models"]
    assert [model["probability"] for model in rough] == close([0.4679396559, 0.06255731785, 0.4695030263], 1e-6)


def test_a_model_with_nothing_unknown_can_only_be_compared(client):
    assert pointer(refusal(client, "posterior", custom("y ~ poisson(2)", y=COUNTS))) == "/model"


@pytest.fixture(scope="module")
def job(client):
    submitted = client.post("/v1/jobs/sample", json={"model": HIERARCHIES[1][0], "seed": 2}).json()
    assert client.get(f"/v1/jobs/{submitted['id']}?wait=60").json()["status"] == "succeeded"
    return submitted["id"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_job_gives_its_evidence_and_the_loo_of_arviz(client, job):
    draws = {name: np.array(each) for name, each in client.get(f"/v1/jobs/{job}/draws").json()["draws"].items()}
    means = np.stack([draws["mu"] + draws[f"d[{group}]"] for group in GROUPS["group"]], axis=-1)
    log_likelihood = stats.norm.logpdf(GROUPS["y"], means, np.sqrt(draws["within"])[..., None])
    expected = arviz.loo(arviz.from_dict({"posterior": draws, "log_likelihood": {"y": log_likelihood}}))
    found = ask(client, "compare", models=[{"job": job}, {"model": HIERARCHIES[0][0]}], seed=1)["models"][0]
    assert [found["elpd_loo"], found["elpd_loo_error"]] == close([expected.elpd, expected.se], 1e-6)
    assert has_evidence(found, HIERARCHIES[1][1])
    assert found["bic"] is None  # the likelihood alone does not pin a hierarchy down


def test_loo_of_one_observation_claims_no_error(client):
    model = {"type": "poisson", "prior": gamma(30, 10), "data": {"values": [3]}}
    found = assessed(client, model, evidence="bridge")
    assert found["elpd_loo"] == pytest.approx(stats.nbinom.logpmf(3, 30, 10 / 11), abs=0.02)
    assert found["elpd_loo_error"] is None


def test_loo_from_draws_is_near_the_exact_one(client):
    sampled, exact = (assessed(client, FAMILIES["poisson"], evidence=way) for way in ("bridge", "exact"))
    assert sampled["elpd_loo"] == pytest.approx(exact["elpd_loo"], abs=0.1)


@pytest.mark.parametrize(
    ("model", "way", "code"),
    [
        (normal_mean("flat()"), "auto", "improper-prior"),
        (normal_mean("normal(3, 2)"), "exact", "invalid-request"),
        (HIERARCHIES[1][0], "bic", "invalid-request"),
    ],
)
def test_evidences_that_do_not_exist(client, model, way, code):
    problem = refusal(client, "compare", models=[{"model": model}] * 2, evidence=way)
    assert (problem["code"], pointer(problem)[:15]) == (code, "/models/0/model")


def has_bayes_factor(result, expected):
    return is_within_error(result["log_bayes_factor_10"], result["log_bayes_factor_10_error"], expected)


@pytest.mark.parametrize("point", [5, 4, 0, -15])
def test_points_near_and_far(client, point):
    result = ask(client, "test", normal_mean("normal(3, 2)"), null_hypothesis=f"mu == {point}", seed=1)
    assert has_bayes_factor(result, BEFORE.logpdf(point) - AFTER.logpdf(point))


@pytest.mark.parametrize(
    ("null", "lower", "upper"),
    [("mu < 5", -99, 5), ("mu < 0", -99, 0), ("mu > 0", 0, 99), ("abs(mu) < 0.2", -0.2, 0.2), ("1 < mu < 2", 1, 2)],
)
def test_regions_near_and_far(client, null, lower, upper):
    def log_odds(law):
        return math.log(law.cdf(lower) + law.sf(upper)) - math.log(law.cdf(upper) - law.cdf(lower))

    result = ask(client, "test", normal_mean("normal(3, 2)"), null_hypothesis=null, seed=1)
    assert has_bayes_factor(result, log_odds(AFTER) - log_odds(BEFORE))
    assert result["prior_probability_null"] == pytest.approx(special.expit(-log_odds(BEFORE)), abs=0.01)


@pytest.mark.parametrize(
    ("model", "null"),
    [
        (FAMILIES["normal"], "mean == 4"),
        (FAMILIES["mvnormal_mean"], "mean[0] == mean[1]"),
        (FAMILIES["mvnormal_mean"], "mean == [0, 1]"),
        (typed("binomial", data={"successes": 0, "trials": 10}), "p == 0"),
        (PROPER["effect_size"], "effect == 0"),
    ],
)
def test_sampled_points_agree_with_exact_ones(client, model, null):
    exact, sampled = (ask(client, "test", model, null_hypothesis=null, method=way, seed=1) for way in (None, NUTS))
    assert abs(sampled["log_bayes_factor_10"] - exact["log_bayes_factor_10"]) < 4 * sampled["log_bayes_factor_10_error"]


def test_a_sampled_point_where_a_density_vanishes(client):
    def at_zero(successes, alpha):
        model = typed("binomial", prior=typed("beta", alpha=alpha, beta=3), data={"successes": successes, "trials": 9})
        return {"model": model, "null_hypothesis": "p == 0", "method": NUTS, "seed": 1}

    assert ask(client, "test", **at_zero(1, alpha=1))["probability_null"] == 0
    assert [pointer(refusal(client, "test", **at_zero(0, alpha))) for alpha in (0.5, 2)] == ["/null_hypothesis"] * 2


def test_a_sampled_point_under_a_very_vague_prior(client):
    model = of_values("poisson", COUNTS, gamma(0.01, 0.01))
    exact, sampled = (
        ask(client, "test", model, null_hypothesis="rate == 1", method=way, seed=1) for way in (None, NUTS)
    )
    assert has_bayes_factor(sampled, exact["log_bayes_factor_10"])


def test_only_the_tested_parameter_needs_a_proper_prior(client):
    x, y = np.array([-2, -1, 0, 1, 2.0]), np.array([0.1, 1.2, 0.8, 2.5, 2.1])
    model = custom("a ~ flat()", "b ~ normal(0, 1)", "y ~ normal(a + b * x, 1)", x=x.tolist(), y=y.tolist())
    slope = stats.norm(x @ y / 11, 11**-0.5)
    result = ask(client, "test", model, null_hypothesis="b == 0", seed=1)
    assert has_bayes_factor(result, stats.norm.logpdf(0) - slope.logpdf(0))
    assert refusal(client, "test", model, null_hypothesis="a == 0")["code"] == "improper-prior"
    result = ask(client, "test", model, null_hypothesis="a < 1", seed=1)
    assert result["bayes_factor_10"] is None
    assert is_within_error(
        result["probability_null"], result["probability_null_error"], stats.norm.cdf(1, y.mean(), 5**-0.5)
    )


def test_a_job_is_tested_on_its_own_draws(client, job):
    draws = client.get(f"/v1/jobs/{job}/draws").json()["draws"]
    result = ask(client, "test", job=job, null_hypothesis="d[a] > d[d]", seed=1)
    assert result["probability_null"] == close(np.mean(np.greater(draws["d[a]"], draws["d[d]"])))


TABLE = {"columns": {"x": [-1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2], "y": [-1.9, 0.3, -0.8, 1.4, 0.7, 3.6, 3.7, 6.1]}}


@pytest.mark.parametrize("way", ESTIMATORS)
def test_a_conjugate_regression(client, way):
    prior = typed("normal_inverse_gamma", mean=0, kappa=0.25, shape=2, scale=1)
    model, design = typed("regression", formula="y ~ x", prior=prior, data=TABLE), np.vander(TABLE["columns"]["x"], 2)
    expected = stats.multivariate_t(shape=(np.eye(8) + 4 * design @ design.T) / 2, df=4).logpdf(TABLE["columns"]["y"])
    assert has_evidence(assessed(client, model, evidence=way), expected)


def test_an_exact_regression_with_a_flat_intercept_can_test_its_slope(client):
    model = typed("regression", formula="y ~ x", sd=1, prior=typed("ridge", penalty=4), data=TABLE)
    x, y = (np.array(column) - np.mean(column) for column in TABLE["columns"].values())
    slope = stats.norm(x @ y / (x @ x + 4), (x @ x + 4) ** -0.5)
    result = ask(client, "test", model, null_hypothesis="x == 0", seed=1)
    assert has_bayes_factor(result, stats.norm(0, 0.5).logpdf(0) - slope.logpdf(0))
