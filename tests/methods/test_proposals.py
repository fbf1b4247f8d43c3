"""Metropolis–Hastings, the independence sampler and importance sampling with the caller's own proposals."""

import numpy as np
import pytest
from arviz_stats.base import array_stats

from engine.diagnostics.weights import smooth
from tests.exact.asking import COIN, pointer, refusal, typed
from tests.methods.asking import assert_moments, codes, custom, fit

NORMAL = custom("x ~ normal(0, 1)")
GAMMA = custom("x ~ gamma(3, 2)"), 1.5, 0.75**0.5
BETA = custom("x ~ beta(3, 5)"), 0.375, (15 / 576) ** 0.5
POISSON = custom("x ~ poisson(4)"), 4, 2
CHOICE = custom("x ~ categorical([0.2, 0.5, 0.3])"), 1.1, 0.7


@pytest.mark.parametrize(("sd", "rate"), [(0.1, 0.9746446234), (1, 0.7747816469), (10, 0.2726854039)])
def test_a_random_walk_on_a_cauchy_accepts_at_the_known_rate(client, sd, rate):
    found = fit(client, custom("x ~ cauchy(0, 1)"), "metropolis", proposal_sd=sd, chains=16, thin=200)
    assert found["diagnostics"]["acceptance_rate"] == pytest.approx(rate, abs=0.02)
    assert found["parameters"]["x"]["median"] == pytest.approx(0, abs=0.1)


def test_a_rejection_records_the_current_state_again(client):
    found = fit(client, NORMAL, "metropolis", "sample", proposal_sd=5)
    moved = np.diff(found["draws"]["x"]) != 0
    assert moved.mean() == pytest.approx(2 / np.pi * np.arctan(2 / 5), abs=0.03)
    assert moved.mean() == pytest.approx(found["diagnostics"]["acceptance_rate"], abs=0.03)


@pytest.mark.parametrize(("model", "mean", "sd"), [GAMMA, BETA, POISSON], ids=["gamma", "beta", "poisson"])
def test_a_fixed_step_is_on_the_parameter_s_own_scale(client, model, mean, sd):
    assert_moments(fit(client, model, "metropolis", proposal_sd=2 * sd, thin=5)["parameters"]["x"], mean, sd)


ASYMMETRIC = {
    "lognormal(log(x), 0.8)": GAMMA,
    "normal(x, 2, lower=0)": GAMMA,
    "normal(x + 0.5, 1)": GAMMA,
    "normal(x - 3, 1, lower=0.001)": (custom("x ~ exponential(2)"), 0.5, 0.5),
    "student_t(3 + x, x, 0.5 + x)": GAMMA,
    "cauchy(x, x)": GAMMA,
    "laplace(x, x)": GAMMA,
    "logistic(x, x)": GAMMA,
    "half_normal(2 * x)": GAMMA,
    "half_cauchy(x)": GAMMA,
    "exponential(1 / x)": GAMMA,
    "gamma(0.5 + x, 1)": GAMMA,
    "inverse_gamma(3, 3 * x)": GAMMA,
    "weibull(2, x)": GAMMA,
    "pareto(1, x / 3)": GAMMA,
    "uniform(0, 3 * x)": GAMMA,
    "mixture([0.8, 0.2], [lognormal(log(x), 0.5), exponential(1)])": GAMMA,
    "beta(4 * x + 0.5, 4 * (1 - x) + 0.5)": BETA,
    "poisson(x + 1)": POISSON,
    "geometric(1 / (x + 2))": POISSON,
    "discrete_uniform(max(x - 3, 0), x + 3)": POISSON,
    "categorical([x + 1, 1, 2])": CHOICE,
    "bernoulli(0.8 - 0.3 * x)": (custom("x ~ bernoulli(0.3)"), 0.3, 0.21**0.5),
}


@pytest.mark.parametrize(("law", "case"), ASYMMETRIC.items(), ids=ASYMMETRIC)
def test_the_hastings_correction_makes_any_proposal_right(client, law, case):
    model, mean, sd = case
    found = fit(client, model, "metropolis", proposal=[f"x ~ {law}"], thin=20)
    assert found["method"] == "metropolis"
    assert_moments(found["parameters"]["x"], mean, sd)


def test_vectors_are_proposed_together_and_the_rest_get_adapted_steps(client):
    model = custom("w[3] ~ dirichlet([2, 3, 5])", "v[2] ~ normal([1, -1], 2)", "s ~ exponential(1)")
    proposal = ["pull = 0.5", "w ~ dirichlet(8 * w + 1)", "v ~ mvnormal(pull * v, [[4, 1], [1, 4]])"]
    found = fit(client, model, "metropolis", proposal=proposal, thin=10)
    assert found["diagnostics"]["steps"] == {"w": "proposal", "v": "proposal", "s": "metropolis"}
    assert_moments(found["parameters"]["w[0]"], 0.2, (0.16 / 11) ** 0.5)
    assert_moments(found["parameters"]["v[1]"], -1, 2)
    assert_moments(found["parameters"]["s"], 1, 1)


def test_the_independence_sampler_keeps_the_proposal_ratio(client):
    found = fit(client, NORMAL, "independence", proposal=["x ~ normal(0, 2)"], draws=10_000)
    assert found["diagnostics"]["acceptance_rate"] == pytest.approx(0.5903344706, abs=0.01)
    assert found["parameters"]["x"]["sd"] ** 2 == pytest.approx(1, abs=0.04)  # without the ratio, 0.8


def test_importance_weights_have_the_known_effective_size(client):
    found = fit(client, NORMAL, "importance", proposal=["x ~ normal(0, 2)"], draws=10_000)
    assert found["diagnostics"]["ess"] / 40_000 == pytest.approx(7**0.5 / 4, abs=0.01)
    assert_moments(found["parameters"]["x"], 0, 1)


def test_the_monte_carlo_error_of_importance_sampling_is_honest(client):
    runs = [fit(client, COIN, "importance", seed=seed, proposal=["p ~ beta(1, 1)"], draws=250) for seed in range(80)]
    errors = [(run["parameters"]["p"]["mean"] - 0.44) / run["parameters"]["p"]["mcse"] for run in runs]
    assert 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.2


@pytest.mark.parametrize("method", ["importance", "independence"])
def test_later_statements_use_earlier_draws_and_the_rest_come_from_the_prior(client, method):
    model = custom("k ~ bernoulli(0.3)", "s ~ gamma(3, 2)", "x ~ normal(0, s)")
    found = fit(client, model, method, proposal=["s ~ exponential(0.6)", "x ~ cauchy(0, s)"], draws=4_000)
    assert_moments(found["parameters"]["k"], 0.3)
    assert_moments(found["parameters"]["x"], 0, 3**0.5)


@pytest.mark.parametrize("method", ["importance", "independence"])
@pytest.mark.parametrize(
    ("law", "code"), [("normal(0, 0.2)", "high-pareto-k"), ("uniform(-1, 5)", "narrow-proposal")], ids=str
)
def test_a_proposal_that_misses_mass_is_reported(client, method, law, code):
    found = fit(client, NORMAL, method, proposal=[f"x ~ {law}"])
    assert code in codes(found)
    assert not found["diagnostics"]["converged"]


def test_bounds_far_from_the_posterior_are_no_fault(client):
    assert fit(client, NORMAL, "importance", proposal=["x ~ uniform(-6, 6)"])["diagnostics"]["converged"]


def test_a_proposal_that_never_hits_is_refused(client):
    method = typed("importance", proposal=["p ~ uniform(2, 3)"])
    assert refusal(client, "posterior", COIN, method=method)["code"] == "not-converged"


@pytest.mark.parametrize(
    ("method", "statement", "words"),
    [
        ("metropolis", "q ~ normal(p, 1)", "unknown parameter"),
        ("metropolis", "p ~ flat()", "flat"),
        ("metropolis", "p ~ poisson(1)", "continuous"),
        ("metropolis", "p ~ normal([0, 1], 1)", "2 elements"),
        ("metropolis", "p ~ mixture([0.5, 0.5], [normal(p, 1, lower=0), beta(1, 1)])", "cannot propose"),
        ("metropolis", "target += p", "one distribution"),
        ("independence", "p ~ normal(p, 1)", "current values"),
        ("importance", "p ~ normal(0, -1)", "above 0"),
        ("importance", "p ~", "statement 0"),
    ],
)
def test_a_bad_proposal_is_refused_by_statement(client, method, statement, words):
    problem = refusal(client, "jobs/posterior", COIN, method=typed(method, proposal=[statement]))
    assert pointer(problem) == "/method/proposal/0"
    assert words in problem["detail"]


def test_a_step_and_a_proposal_are_not_both_taken(client):
    method = typed("metropolis", proposal_sd=1, proposal=["p ~ beta(1, 1)"])
    assert pointer(refusal(client, "posterior", COIN, method=method)) == "/method/proposal_sd"


@pytest.mark.parametrize("spread", [0.3, 1, 3])
def test_pareto_smoothing_equals_arviz(spread):
    log_ratios = np.random.default_rng(0).normal(5, spread, 3_000)
    expected, shape = array_stats.psislw(-log_ratios)  # it takes log likelihoods, and negates them
    weights = smooth(log_ratios)
    assert weights.pareto_k == pytest.approx(float(shape), abs=1e-8)
    assert weights.log_weights == pytest.approx(expected, abs=1e-8)
