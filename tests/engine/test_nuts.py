"""Sampled posteriors against their references, and `auto` on posteriors that it must not answer. Through HTTP."""

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.posteriors import PUBLISHED
from tests.engine.test_compiler import custom
from tests.exact.asking import ask, refusal
from tests.support.jobs import run_job
from tests.support.servers import Process


def assert_matches(summary, mean, sd, reference_error=0.0):
    assert summary["mean"] == pytest.approx(mean, abs=4.5 * np.hypot(summary["mcse"], reference_error))
    assert summary["sd"] == pytest.approx(sd, rel=0.2)


def prior(*statements):
    return {"type": "custom", "statements": statements}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_posteriors_as_jobs(client, name):
    posterior = PUBLISHED[name]()
    result = run_job(client, "posterior", {"model": posterior.model(), "seed": 1})["result"]["posterior"]
    assert result["diagnostics"]["converged"]
    for element, reference in posterior.reference.items():
        assert_matches(result["parameters"][element], reference["mean"], reference["sd"], reference["mcse"])


@pytest.mark.parametrize("metric", ["diagonal", "dense", "low_rank"])
def test_each_metric_samples_a_correlated_normal(client, metric):
    covariance = (np.eye(12) + 3) * np.outer(*[np.geomspace(0.01, 100, 12)] * 2)
    model = prior(f"x ~ mvnormal({list(range(12))}, {covariance.tolist()})")
    result = ask(client, "sample", model, seed=2, method={"type": "nuts", "metric": metric, "draws": 4000})
    assert result["diagnostics"]["metric"] == metric
    draws = np.reshape(list(result["draws"].values()), (12, -1))
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), draws - np.arange(12)[:, None])
    np.testing.assert_allclose(whitened @ whitened.T / draws.shape[1], np.eye(12), atol=0.08)


@pytest.mark.parametrize(
    ("statement", "reference"),
    [
        ("x ~ normal(1e9, 1e-3)", stats.norm(1e9, 1e-3)),
        ("x ~ gamma(0.5, 1e6)", stats.gamma(0.5, scale=1e-6)),
        ("x ~ gamma(20, 1)", stats.gamma(20)),
        ("x ~ beta(0.5, 3)", stats.beta(0.5, 3)),
        ("x ~ student_t(3, 0, 1)", stats.t(3)),
        ("x ~ laplace(2, 1)", stats.laplace(2)),
        ("x ~ normal(0, 1, lower=5)", stats.truncnorm(5, np.inf)),
    ],
)
def test_draws_follow_the_distribution_into_its_tails(client, statement, reference):
    probabilities = np.array([0.002, 0.02, 0.2, 0.5, 0.8, 0.98, 0.998])
    method = {"type": "auto", "draws": 50_000}
    summary = ask(client, "posterior", prior(statement), seed=3, method=method, quantiles=probabilities.tolist())
    reached = reference.cdf([quantile["value"] for quantile in summary["parameters"]["x"]["quantiles"]])
    errors = np.sqrt(probabilities * (1 - probabilities) / summary["diagnostics"]["min_ess_tail"])
    assert np.all(np.abs(reached - probabilities) < 5 * errors)


@pytest.mark.parametrize("seed", range(5))
def test_a_cauchy_has_no_mean(client, seed):
    summary = ask(client, "posterior", prior("x ~ cauchy(3, 2)"), seed=seed, quantiles=[0.75])["parameters"]["x"]
    assert (summary["mean"], summary["sd"]) == (None, None)
    assert summary["quantiles"][0]["value"] == pytest.approx(5, abs=0.6)


def test_separated_data_with_a_heavy_prior(client):
    x = np.linspace(-2, 2, 40)
    statements = ["a ~ student_t(3, 0, 2.5)", "b ~ cauchy(0, 2.5)", "y ~ bernoulli(inv_logit(a + b * x))"]
    model = custom(*statements, columns={"x": x.tolist(), "y": (1 * (x > 0)).tolist()})
    median = ask(client, "posterior", model, seed=1)["parameters"]["b"]["median"]
    a, b = np.linspace(-60, 60, 601)[:, None], np.geomspace(0.1, 1e7, 400)
    likelihood = np.prod([special.expit(np.sign(each) * (a + b * each)) for each in x], axis=0)
    masses = np.cumsum((likelihood * stats.t(3, 0, 2.5).pdf(a) * stats.cauchy(0, 2.5).pdf(b) * b).sum(axis=0))
    assert np.interp(median, b, masses / masses[-1]) == pytest.approx(0.5, abs=0.06)


def test_a_rate_that_the_posterior_presses_against_zero(client):
    model = custom("a ~ normal(0, 1)", "y ~ poisson(a + 1)", columns={"y": [0, 0]})
    reference = stats.truncnorm(1, np.inf, loc=-2)
    assert_matches(ask(client, "posterior", model, seed=1)["parameters"]["a"], reference.mean(), reference.std())


def test_a_funnel(client):
    result = ask(client, "posterior", prior("v ~ normal(0, 3)", "x[9] ~ normal(0, exp(v / 2))"), seed=1)
    assert_matches(result["parameters"]["v"], 0, 3)


def test_a_parameter_that_bounds_the_data(client):
    model = custom("top ~ pareto(3, 2)", "y ~ uniform(0, top)", columns={"y": [1.2, 3.7, 0.4, 2.9, 2.2]})
    assert_matches(ask(client, "posterior", model, seed=1)["parameters"]["top"], 4.228571429, 0.6103417131)


def test_data_far_from_zero(client):
    y = (1e9 + np.array([4, 7, 13, 16, 9, 11, 5, 15])).tolist()
    model = custom("mu ~ flat()", "log_sd ~ flat()", "y ~ normal(mu, exp(log_sd))", columns={"y": y})
    assert_matches(ask(client, "posterior", model, seed=1)["parameters"]["mu"], 1e9 + 10, 1.884144368)


def test_group_effects_beside_an_intercept_whose_prior_moves_with_the_slope(client):
    rng = np.random.default_rng(1)
    group, x, y = np.arange(40) % 8, rng.normal(1, 1, 40), rng.normal(2, 1, 40)
    model = custom(
        *("a ~ normal(-3 * b, 0.5)", "b ~ normal(0, 1)", "tau ~ uniform(0.999, 1.001)", "u[group] ~ normal(0, tau)"),
        "y ~ normal(a + b * x + u[group], 1)",
        columns={"group": group.tolist(), "x": x.tolist(), "y": y.tolist()},
    )
    design = np.column_stack([np.ones(40), x, np.eye(8)[group]])
    precision = np.eye(10) + design.T @ design
    precision[:2, :2] += np.outer([2, 6], [2, 6]) - np.diag([1, 0])
    covariance = np.linalg.inv(precision)
    found = ask(client, "posterior", model, seed=1)["parameters"]
    for index, name in enumerate(["a", "b", "u[0]"]):
        assert_matches(found[name], (covariance @ design.T @ y)[index], covariance[index, index] ** 0.5)


IMPROPER = {
    "all successes": custom("a ~ flat()", "y ~ bernoulli(inv_logit(a))", columns={"y": [1] * 6}),
    "separation": custom(
        *("a ~ flat()", "b ~ flat()", "y ~ bernoulli(inv_logit(a + b * x))"),
        columns={"y": [0, 0, 0, 1, 1, 1], "x": [1, 2, 3, 4, 5, 6]},
    ),
    "a ridge": custom("a ~ flat()", "b ~ flat()", "y ~ normal(a + b, 1)"),
    "unused": custom("a ~ flat()", "b ~ normal(0, 1)", "y ~ normal(b, 1)"),
    "one point for an sd": custom("s ~ flat(lower=0)", "y ~ normal(0, s)", columns={"y": [1.0]}),
    "no counts": custom("a ~ flat()", "y ~ poisson(exp(a))", columns={"y": [0, 0, 0]}),
    "a distant plateau": custom(
        *("log_tau ~ flat()", "u[site] ~ normal(0, exp(log_tau))", "y ~ normal(u[site], 0.3)"),
    ),
}


@pytest.mark.parametrize("name", IMPROPER)
def test_an_improper_posterior_is_refused(client, name):
    assert refusal(client, "posterior", IMPROPER[name], seed=1)["code"] == "improper-posterior"


def test_a_proper_prior_mends_it(client):
    model = custom("a ~ normal(0, 2.5)", "y ~ bernoulli(inv_logit(a))", columns={"y": [1] * 6})
    assert_matches(ask(client, "posterior", model, seed=1)["parameters"]["a"], 3.096071255, 1.467086651)


TWO_PEAKS = custom("x ~ normal(0, 5)", "y ~ normal(x * x, 0.1)", columns={"y": [9.0, 9.1]})


@pytest.mark.parametrize("seed", range(12))
def test_auto_refuses_separate_peaks(client, seed):
    problem = refusal(client, "posterior", TWO_PEAKS, seed=seed)
    assert problem["code"] == "not-converged"
    assert problem["diagnostics"]["max_r_hat"] > 1.1
    assert "separate peaks" in problem["detail"]


def test_nuts_runs_as_told_and_says_that_it_is_not_to_be_trusted(client):
    result = ask(client, "sample", TWO_PEAKS, seed=1, method={"type": "nuts", "chains": 8, "warmup": 50, "draws": 70})
    assert np.shape(result["draws"]["x"]) == (8, 70)
    assert (result["diagnostics"]["converged"], result["diagnostics"]["warmup"]) == (False, 50)
    assert "high-r-hat" in [warning["code"] for warning in result["warnings"]]


def test_auto_runs_on_until_it_has_enough(client):
    result = ask(client, "posterior", prior("x ~ normal(0, 1)"), seed=1, method={"type": "auto", "draws": 20})
    assert result["diagnostics"]["rounds"] > 1
    assert min(result["parameters"]["x"]["ess_bulk"], result["parameters"]["x"]["ess_tail"]) >= 400


def test_constants_fail_no_check(client):
    model = prior("w[3] ~ dirichlet(2)", "one = sum(w)", "R[2, 2] ~ lkj(2)")
    result = ask(client, "posterior", model, seed=1, quantities={"never": "w[0] > 2", "seven": "7"})
    assert result["diagnostics"]["rounds"] == 1
    assert (result["parameters"]["R[0,0]"]["r_hat"], result["quantities"]["never"]["mean"]) == (None, 0)


def test_one_seed_gives_the_same_draws_everywhere(client, tmp_path):
    body = {"model": PUBLISHED["falcons"]().model(), "seed": 0}
    expected = ask(client, "sample", **body)["draws"]
    assert len({tuple(chain) for chain in expected["a"]}) == 4
    assert ask(client, "sample", **body | {"seed": 1})["draws"]["a"] != expected["a"]
    # The first server compiles its kernels afresh, and the second loads what that one cached.
    for cores in (1, 3):
        with Process("serve", tmp_path / "data", kernel_cache_dir=tmp_path / "kernels", cores=cores) as server:
            remote = server.wait_ready().client
            assert ask(remote, "sample", **body)["draws"] == expected
            job = run_job(remote, "sample", body)
            assert remote.get(f"/v1/jobs/{job['id']}/draws").json()["draws"] == expected
