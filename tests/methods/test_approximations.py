"""`laplace` and `vi`, against closed forms, and where they are poor."""

import numpy as np
import pytest
from scipy import optimize, stats

from tests.exact.asking import COIN, FLAT, ask, binomial, close, ends, pointer, refusal, typed
from tests.methods.asking import codes, custom, fit

CORRELATED = custom("v[2] ~ mvnormal([1, -2], [[1, 1.9], [1.9, 4]])")
FUNNEL = custom(
    *("mu ~ normal(0, 5)", "tau ~ half_cauchy(5)", "theta[school] ~ normal(mu, tau)", "y ~ normal(theta[school], se)"),
    school=range(8),
    y=[28, 8, -3, 7, -1, 1, 18, 12],
    se=[15, 10, 16, 11, 9, 11, 10, 18],
)


def test_the_large_sample_normal_and_the_delta_method(client):
    found = fit(client, binomial(60, 200, FLAT), "laplace", quantities={"psi": "logit(p)", "high": "p > 0.3"})
    p, psi = found["parameters"]["p"], found["quantities"]["psi"]
    assert found["diagnostics"]["converged"]
    assert found["mle"] == found["map"] == close({"p": 0.3, "psi": -0.8472978604})
    assert found["mle_standard_errors"] == close({"p": 0.03240370349, "psi": 0.15430335}, 1e-6)
    assert ends(p["interval"]) == close([0.2364899082, 0.3635100918], 1e-6)
    assert (psi["mean"], psi["sd"]) == close((-0.8472978604, 0.15430335), 1e-6)
    assert ends(psi["interval"]) == close([-1.149726869, -0.5448688518], 1e-6)
    assert found["quantities"]["high"]["mean"] == pytest.approx(0.5, abs=0.03)


def test_the_approximation_depends_on_the_scale(client):
    own = fit(client, COIN, "laplace", scale="own")
    assert (own["map"]["p"], own["parameters"]["p"]["sd"]) == close((0.4347826087, 0.1033665264), 1e-6)
    assert own["mle"]["p"] == close(7 / 15)
    free = fit(client, COIN, "laplace", scale="unconstrained", quantities={"psi": "logit(p)"}, draws=10_000)
    assert free["map"]["p"] == close(0.4347826087)
    assert free["quantities"]["psi"]["mean"] == pytest.approx(-0.2411620568, abs=0.01)
    assert free["quantities"]["psi"]["sd"] == close(0.402911482, 0.02)


def test_the_mle_ignores_the_prior_and_has_fisher_s_errors(client):
    rng = np.random.default_rng(0)
    x = rng.normal(2000, 10, 200)
    y = rng.poisson(np.exp(1 + 0.03 * (x - 2000)))
    model = custom("a ~ normal(0, 50)", "b ~ normal(0, 0.01)", "y ~ poisson(exp(a + b * x))", x=x, y=y)
    found = fit(client, model, "laplace")
    design = np.column_stack([np.ones(200), x - 2000])
    level, slope = optimize.root(lambda b: design.T @ (y - np.exp(design @ b)), [1, 0], tol=1e-12).x
    covariance = np.linalg.inv(design.T * np.exp(design @ [level, slope]) @ design)
    assert found["mle"] == close({"a": level - 2000 * slope, "b": slope}, 1e-6)
    assert found["mle_standard_errors"]["b"] == close(covariance[1, 1] ** 0.5, 1e-5)
    assert found["map"]["b"] < 0.97 * slope


def test_a_mode_on_a_bound_is_not_reported_and_the_draws_keep_inside(client):
    found = fit(client, binomial(0, 30), "laplace", "sample")
    assert (found["map"], found["mle"], found["diagnostics"]["scale"]) == (None, None, "unconstrained")
    assert np.min(found["draws"]["p"]) > 0
    assert "poor-approximation" in codes(found)
    assert (
        refusal(client, "posterior", binomial(0, 30), method=typed("laplace", scale="own"))["code"] == "not-converged"
    )


def test_a_kink_is_a_mode(client):
    found = fit(client, custom("x ~ laplace(0, 1)", "y ~ normal(x, 1)", y=[0.3]), "laplace")
    assert found["map"]["x"] == pytest.approx(0, abs=1e-6)


def test_a_quantity_that_is_far_from_linear_casts_doubt(client):
    found = fit(client, custom("x ~ normal(0, 1)"), "laplace", quantities={"growth": "exp(x)"})
    assert "`growth`" in found["warnings"][0]["message"]
    assert not found["diagnostics"]["converged"]


def test_full_rank_vi_is_exact_for_a_normal_and_its_bound_is_the_evidence(client):
    model = typed("normal_mean", sd=1.5, prior=typed("normal", mean=3, sd=2), data={"values": [4.9, 5.6, 3.8]})
    assert fit(client, model, "vi")["diagnostics"]["elbo"] == close(
        ask(client, "posterior", model)["log_evidence"], 1e-6
    )
    found = fit(client, CORRELATED, "vi", "sample", family="full_rank")
    assert found["diagnostics"]["converged"]
    assert stats.pearsonr(*(np.ravel(draws) for draws in found["draws"].values())).statistic == close(0.95, 0.01)


def test_mean_field_vi_has_the_conditional_sds_and_says_that_it_is_poor(client):
    found = fit(client, CORRELATED, "vi", family="mean_field")
    assert found["parameters"]["v[1]"]["sd"] == close(2 * (1 - 0.95**2) ** 0.5, 0.04)
    assert found["diagnostics"]["elbo"] == pytest.approx(0.5 * np.log(1 - 0.95**2), abs=0.06)
    assert "poor-approximation" in codes(found)
    assert not found["diagnostics"]["converged"]


def test_vi_moves_from_the_mode_to_the_closest_normal(client):
    """For the log of a gamma of shape a, that has variance 1/a and mean log a - 1/(2a)."""
    found = fit(client, custom("x ~ gamma(2, 1)"), "vi", quantities={"log": "log(x)"}, draws=10_000)["quantities"][
        "log"
    ]
    assert (found["mean"], found["sd"]) == pytest.approx((np.log(2) - 0.25, 0.5**0.5), abs=0.02)


@pytest.mark.parametrize(
    ("model", "method"),
    [(FUNNEL, "laplace"), (custom("x ~ cauchy(0, 1)"), "laplace"), (custom("x ~ cauchy(0, 1)"), "vi")],
)
def test_a_poor_approximation_says_so(client, model, method):
    found = fit(client, model, method)
    assert "poor-approximation" in codes(found)
    assert not found["diagnostics"]["converged"]


def test_vi_standardises_group_effects_where_that_fits_better(client):
    found = fit(client, FUNNEL, "vi")["parameters"]
    assert (found["mu"]["mean"], found["tau"]["mean"]) == pytest.approx((4.41, 3.60), abs=0.8)


def test_only_mean_field_vi_takes_thousands_of_parameters(client):
    model = custom("x[2500] ~ normal(5, 2)")
    found = fit(client, model, "vi", chains=1, draws=500)
    assert (found["diagnostics"]["family"], found["parameters"]["x[7]"]["sd"]) == ("mean_field", close(2, 0.15))
    for method in (typed("laplace"), typed("vi", family="full_rank"), typed("importance")):
        assert pointer(refusal(client, "posterior", model, method=method)) == "/method"


def test_the_bound_is_for_the_data_as_given(client):
    model = typed("correlation", data={"r": 0.6, "n": 100})
    assert fit(client, model, "vi")["diagnostics"]["elbo"] == pytest.approx(
        ask(client, "posterior", model)["log_evidence"], abs=0.1
    )
