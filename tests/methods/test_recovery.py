"""Every method recovers the exact posteriors of conjugate models, and behaves alike in what they all share."""

import numpy as np
import pytest
from scipy import stats

from tests.exact.asking import COIN, FAMILIES, ask, close, refusal, typed
from tests.exact.test_by_simulation import PROPER
from tests.methods.asking import assert_moments, codes, custom, fit

SAMPLERS = ("metropolis", "independence", "gibbs", "importance")
APPROXIMATIONS = ("laplace", "vi")


def repeated(model, times):
    """With so much data that the posterior is nearly normal."""
    if model["type"] == "multinomial":
        return model | {"data": {"counts": [count * times for count in model["data"]["counts"]]}}
    return model | {"data": {name: values * times for name, values in model["data"].items()}}


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize("model", PROPER.values(), ids=PROPER)
def test_a_sampler_recovers_the_exact_posterior(client, model, method):
    exact, found = ask(client, "posterior", model), fit(client, model, method, draws=2_500)
    assert (found["method"], found["diagnostics"]["converged"]) == (method, True)
    for name, summary in exact["parameters"].items():
        sampled = found["parameters"][name]
        assert abs(sampled["median"] - summary["median"]) < 5 * summary["sd"] / sampled["ess_bulk"] ** 0.5
        widths = [each["interval"]["upper"] - each["interval"]["lower"] for each in (sampled, summary)]
        assert widths[0] == close(widths[1], 0.12)


@pytest.mark.parametrize("method", APPROXIMATIONS)
@pytest.mark.parametrize("name", [name for name in FAMILIES if name in PROPER and name != "uniform"])
def test_an_approximation_recovers_a_posterior_that_is_nearly_normal(client, name, method):
    model = repeated(FAMILIES[name], 100)
    exact, found = ask(client, "posterior", model), fit(client, model, method)
    assert found["diagnostics"]["converged"]
    for element, summary in exact["parameters"].items():
        assert abs(found["parameters"][element]["mean"] - summary["mean"]) < 0.2 * summary["sd"]
        assert found["parameters"][element]["sd"] == close(summary["sd"], 0.05)


@pytest.mark.parametrize("method", ["gibbs", "metropolis"])
def test_a_finite_model_is_sampled(client, method):
    exact, found = ask(client, "posterior", FAMILIES["finite"]), fit(client, FAMILIES["finite"], method)
    expected = exact["parameters"]["state"]["probabilities"]
    assert found["parameters"]["state"]["probabilities"] == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("method", [*SAMPLERS, *APPROXIMATIONS])
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-9), (0, 1e9)])
def test_the_data_s_units_do_not_matter(client, method, offset, unit):
    values = np.random.default_rng(0).normal(3, 1, 400)
    model = custom("m ~ flat()", "s ~ flat(lower=0)", "y ~ normal(m, s)", y=offset + unit * values)
    found = fit(client, model, method)
    assert found["diagnostics"]["converged"]
    assert (found["parameters"]["m"]["mean"] - offset) / unit == pytest.approx(values.mean(), abs=0.005)
    assert found["parameters"]["m"]["sd"] / unit == close(stats.sem(values), 0.06)


@pytest.mark.parametrize("method", SAMPLERS)
def test_ordering_simplexes_correlations_and_bounds_that_vary(client, method):
    model = custom("o[2] ~ normal(0, 1, ordered=True)", "R[2, 2] ~ lkj(2)", "b ~ gamma(8, 2)", "x ~ uniform(0, b)")
    found = fit(client, model, method, draws=2_000)["parameters"]
    assert_moments(found["o[1]"], np.pi**-0.5, (1 - 1 / np.pi) ** 0.5)
    assert_moments(found["R[0,1]"], 0, 5**-0.5)
    assert_moments(found["b"], 4, 2**0.5)
    assert_moments(found["x"], 2, 2**0.5)


@pytest.mark.parametrize("method", [*SAMPLERS, *APPROXIMATIONS])
def test_a_seed_repeats_the_draws(client, method):
    first, again, other = (fit(client, COIN, method, "sample", seed, draws=50)["draws"]["p"] for seed in (0, 0, 1))
    assert first == again != other
    assert np.shape(first) == (4, 50)
    assert first[0] != first[1]


@pytest.mark.parametrize("method", [*SAMPLERS, *APPROXIMATIONS])
@pytest.mark.parametrize("settings", [{"chains": 1, "draws": 1, "warmup": 0}, {"chains": 3, "draws": 7, "warmup": 13}])
def test_too_few_draws_are_not_called_converged(client, method, settings):
    found = fit(client, custom("a ~ normal(0, 1)", "b ~ half_normal(1)"), method, "sample", **settings)
    assert np.shape(found["draws"]["b"]) == (settings["chains"], settings["draws"])
    assert not found["diagnostics"]["converged"]


@pytest.mark.parametrize("method", [*SAMPLERS, *APPROXIMATIONS])
@pytest.mark.parametrize(
    "model",
    [
        custom("a ~ flat()", "y ~ bernoulli(inv_logit(a))", y=[1] * 6),
        custom("a ~ flat()", "b ~ flat()", "y ~ normal(a + b, 1)", y=[1, 2]),
        custom("a ~ flat()"),
    ],
    ids=["separated", "unidentified", "no data"],
)
def test_an_improper_posterior_is_never_called_converged(client, model, method):
    reply = client.post("/v1/posterior", json={"model": model, "method": typed(method), "seed": 1})
    if reply.status_code == 200:
        assert not reply.json()["diagnostics"]["converged"]
    else:
        assert reply.json()["code"] in ("improper-posterior", "not-converged")


@pytest.mark.parametrize("seed", range(4))
def test_a_variational_fit_that_spreads_along_a_ridge_without_end_is_refused(client, seed):
    model = custom("a ~ flat()", "b ~ flat()", "y ~ normal(a + b, 1)", y=[1, 2])
    assert refusal(client, "posterior", model, method=typed("vi"), seed=seed)["code"] == "improper-posterior"


def test_a_climb_that_meets_a_wild_curvature_carries_on(client):
    columns = {"y": [-1, 0, 1, 2, 3, 1e6], "x": [[1, 0], [0, 1], [1, 1], [2, 1], [0, 0], [1, 3]]}
    model = {"type": "regression", "formula": "y ~ I(x ** 0)", "family": "student_t", "data": {"columns": columns}}
    body = {"model": model, "method": typed("laplace", chains=1, draws=50), "seed": 1}
    assert client.post("/v1/posterior", json=body).status_code == 200


@pytest.mark.parametrize("method", ["metropolis", "importance", *APPROXIMATIONS])
def test_a_density_that_rounds_to_a_deep_floor_is_not_called_improper(client, method):
    model = custom("x ~ normal(0, 1)", "target += -1e40 * inv_logit(10 * (x - 40))")
    assert fit(client, model, method)["parameters"]["x"]["sd"] == close(1, 0.1)


@pytest.mark.parametrize("method", ["importance", "independence", *APPROXIMATIONS])
def test_a_second_peak_is_noticed(client, method):
    found = fit(client, custom("a ~ normal(0, 5)", "y ~ normal(a * a, 1)", y=[25, 26]), method)
    assert "several-peaks" in codes(found)
    assert not found["diagnostics"]["converged"]


@pytest.mark.parametrize("method", [typed("metropolis", thin=10_000), typed("gibbs", thin=10_000)], ids=str)
def test_a_long_run_stops_at_its_time_limit(client, method):
    model = custom("d[2000] ~ normal(0, 1)", "y ~ normal(sum(d), 1)", y=[0])  # one draw takes minutes
    assert refusal(client, "posterior", model, method=method, time_limit_seconds=0.1)["code"] == "time-limit"


@pytest.mark.parametrize("method", ["metropolis", "gibbs"])
def test_a_sweep_too_long_to_stop_is_refused(client, method):
    model = custom("d[100000] ~ cauchy(0, 1)", "y ~ normal(sum(d), 1)", y=[0])
    assert "too large" in refusal(client, "posterior", model, method=typed(method, draws=10))["detail"]


@pytest.mark.parametrize("method", ["nuts", "importance", "independence", *APPROXIMATIONS])
def test_a_method_that_needs_gradients_refuses_a_discrete_parameter(client, method):
    assert "gibbs" in refusal(client, "posterior", custom("k ~ poisson(3)"), method=typed(method))["detail"]


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_a_model_with_nothing_to_estimate_is_refused(client, method):
    problem = refusal(client, "posterior", custom("y ~ normal(0, 1)", y=[1]), method=typed(method))
    assert "no parameter" in problem["detail"]


@pytest.mark.parametrize("method", [*SAMPLERS, *APPROXIMATIONS])
def test_a_job_s_fit_answers_later_questions(client, method):
    model = custom("m ~ normal(0, 1)", "y ~ normal(m, 1)", y=[1, 2, 3])
    job = client.post("/v1/jobs/sample", json={"model": model, "method": typed(method), "seed": 1}).json()["id"]
    assert client.get(f"/v1/jobs/{job}?wait=60").json()["status"] == "succeeded"
    assert client.get(f"/v1/jobs/{job}/report").status_code == 200
    assert client.get(f"/v1/jobs/{job}/draws?format=netcdf").status_code == 200
    decided = ask(client, "decide", job=job, loss=typed("squared"))
    assert (decided["method"], decided["estimate"]) == (method, pytest.approx(1.5, abs=0.05))
    tested = ask(client, "test", job=job, null_hypothesis="m < 1")
    assert tested["probability_null"] == pytest.approx(stats.norm.cdf(-1), abs=0.03)
