"""The decision operations on models that have only draws, checked against the same models solved exactly."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.decisions.asking import ask, refusal, warning_codes


def custom(*statements, **columns):
    data = {"data": {"columns": columns}} if columns else {}
    return {"type": "custom", "statements": list(statements), "observed": ["y"], **data}


VALUES = [3, 5, 2, 6, 4]
POISSON = custom("rate ~ gamma(2, 1)", "y ~ poisson(rate)", y=VALUES)
EXACT = {"type": "poisson", "prior": {"type": "gamma", "shape": 2, "rate": 1}, "data": {"values": VALUES}}
GROUPS = custom(
    "mu ~ normal(0, 3)", "theta[g] ~ normal(mu, 1)", "y ~ normal(theta[g], 1)", g=["a", "b", "c", "a", "b", "c"]
)


def assert_near(result, **expected):
    for field, value in expected.items():
        assert result[field] == approx(value, abs=4 * result[f"{field}_error"]), field


@pytest.mark.parametrize(
    "loss",
    [
        {"type": "squared"},
        {"type": "absolute"},
        {"type": "linex", "c": 0.5},
        {"type": "matrix", "hypotheses": ["rate < 3", "rate >= 3"], "values": [[0, 2], [1, 0]]},
        {
            "type": "matrix",
            "hypotheses": ["rate < 3", "rate >= 3"],
            "values": [[0, 2], [1, 0]],
            "prior_probabilities": [0.5, 0.5],
        },
        {"type": "expression", "expression": "abs(log(rate / action))", "actions": [2, 3.5, 5]},
        {"type": "expression", "expression": "abs(log(rate / action))", "range": {"lower": 1, "upper": 9}},
    ],
)
def test_a_decision_from_draws(client, loss):
    exact, sampled = (ask(client, "decide", model=model, loss=loss, seed=1) for model in (EXACT, POISSON))
    assert (sampled["method"], sampled["action"]) == ("nuts", exact["action"])
    assert sampled["estimate"] == (exact["estimate"] and approx(exact["estimate"], rel=0.02))
    assert_near(sampled, expected_loss=exact["expected_loss"])
    assert sampled["expected_value_of_perfect_information"] == approx(
        exact["expected_value_of_perfect_information"], rel=0.15
    )


def test_a_choice_that_the_draws_cannot_settle_is_said_to_be_close(client):
    model = {"type": "custom", "statements": ["x ~ normal(0, 1)"]}
    loss = {"type": "expression", "expression": "action * x", "actions": [-1, 1]}
    assert warning_codes(ask(client, "decide", model=model, loss=loss, seed=1)) == ["close-call"]


def test_a_loss_that_is_rarely_felt_is_not_taken_for_an_infinite_one(client):
    model = {"type": "custom", "statements": ["x ~ normal(0, 1)"]}
    actions = np.arange(1.5, 3.3, 0.1)
    loss = {"type": "expression", "expression": "max(x - action, 0)", "actions": actions.tolist()}
    found = [action["expected_loss"] for action in ask(client, "decide", model=model, loss=loss, seed=1)["actions"]]
    assert found == approx(stats.norm.pdf(actions) - actions * stats.norm.sf(actions), abs=0.01)


def test_an_order_for_each_new_row_from_a_finished_job(client):
    model = custom("rate ~ gamma(2, 1)", "y ~ poisson(rate * days)", y=VALUES, days=[1] * 5)
    job = client.post("/v1/jobs/sample", json={"model": model, "seed": 1}).json()
    assert client.get(f"/v1/jobs/{job['id']}?wait=30").json()["status"] == "succeeded"
    days, prices = np.array([1, 7, 7]), np.array([5, 5, 20])
    new = {"columns": {"days": days.tolist(), "price": prices.tolist()}}
    loss = {
        "type": "expression",
        "expression": "2 * action - price * min(action, y)",
        "range": {"lower": 0, "upper": 99},
    }
    result = ask(client, "decide", job=job["id"], new=new, loss=loss, seed=1)
    demand = stats.nbinom(22, 6 / (6 + days))
    assert [row["estimate"] for row in result["rows"]] == approx(demand.ppf(1 - 2 / prices), abs=1)
    assert result["estimate"] is None
    means = ask(client, "decide", job=job["id"], new=new, seed=1)["rows"]
    for row, mean in zip(means, demand.mean(), strict=True):
        assert_near(row, estimate=mean)


def test_new_rows_are_classified(client):
    model = custom("b ~ normal(0, 3)", "y ~ bernoulli(inv_logit(b * x))", x=[-2, -1, -1, 1, 1, 2], y=[0, 0, 0, 1, 1, 1])
    loss = {"type": "matrix", "actions": ["no", "yes"], "values": [[0, 1], [3, 0]]}
    rows = ask(client, "decide", model=model, new={"columns": {"x": [-3, 0, 3]}}, loss=loss, seed=1)["rows"]
    assert [row["action"] for row in rows] == ["no", "yes", "yes"]
    assert_near(rows[1], expected_loss=0.5)


def test_a_sequential_rule_with_no_table(client):
    stop = {"hypothesis": "rate > 2", "probability": 0.8}
    body = {"truth": {"rate": 2.5}, "looks": [4, 12], "stop_when": stop, "level": 0.7, "seed": 1}
    exact = ask(client, "calibrate", model=EXACT, **body)
    sampled = ask(client, "calibrate", model=custom(*POISSON["statements"]), replications=100, **body)
    assert_near(
        sampled, **{field: exact[field] for field in ("coverage", "bias", "width", "stop_probability", "mean_size")}
    )
    assert warning_codes(exact) == ["data-ignored"]


def test_what_the_truth_leaves_out_is_drawn_given_the_rest(client):
    result = ask(client, "calibrate", model=GROUPS, truth={"mu": 6}, size=12, replications=100, seed=1)
    # The mean of the data is normal about mu, with variance 1/3 + 1/12, and the prior shrinks it.
    weight = 9 / (9 + 5 / 12)
    assert_near(result, bias=6 * (weight - 1))
    assert result["bias_error"] == approx(weight * (5 / 12 / 100) ** 0.5, rel=0.25)


def test_censored_rows_stay_censored(client):
    def width(running):
        model = custom("rate ~ gamma(20, 20)", "y ~ exponential(rate, censored=on)", y=[1e-9] * 60, on=running)
        return ask(client, "calibrate", model=model, replications=10, seed=1)["width"]

    assert width([1] * 60) == approx(np.ptp(stats.gamma(20, scale=1 / 20).interval(0.95)), rel=0.05)
    assert width([0] * 60) < 0.6


def test_many_normal_means_under_a_flat_prior(client):
    model = custom("mu[unit] ~ flat()", "y ~ normal(mu[unit], 1)", unit=list("abcde"))
    body = {"truth": {"mu": 1}, "target": "sum(mu ** 2)", "side": "lower", "replications": 100, "seed": 1}
    assert_near(ask(client, "calibrate", model=model, **body), coverage=0.540179175, bias=10)


def test_the_risk_of_rules_for_a_sampled_model(client):
    body = {"size": 4, "truths": [3], "seed": 1}
    exact = ask(client, "risk", model=EXACT, rules=[{"estimator": "bayes"}, {"estimator": "mean"}], **body)
    sampled = ask(
        client, "risk", model=POISSON, rules=[{"estimator": "bayes"}, {"estimator": "mean(y)"}], replications=80, **body
    )
    for rule, known in zip(sampled["rules"], exact["rules"], strict=True):
        assert rule["risks"][0] == approx(known["risks"][0], abs=4 * rule["risk_errors"][0])
        assert_near(rule, bayes_risk=known["bayes_risk"])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"model": GROUPS, "looks": [2, 6]}, ("invalid-request", "/size")),
        ({"model": POISSON, "truth": {"rate": -1}}, ("invalid-request", "/truth")),
        ({"model": custom("m ~ flat()", "y ~ normal(m, 1)"), "size": 3}, ("improper-prior", "/model/prior")),
        ({"model": custom("m ~ flat()", "y ~ normal(m, 1)"), "truth": {"m": 0}}, ("invalid-request", "/size")),
    ],
)
def test_bad_input_names_its_field(client, body, expected):
    assert refusal(client, "calibrate", **body) == expected


X = np.tile([0.0, 1, 2, 3], 5)
LINE = {"x": X.tolist(), "y": (1 + 2 * X + np.sin(np.arange(20))).tolist(), "site": list("abcde") * 4}


def regression(formula, **fields):
    return {"type": "regression", "formula": formula, "data": {"columns": LINE}, **fields}


def test_a_regression_decides_as_it_predicts(client):
    body = {"model": regression("y ~ x", prior={"type": "jeffreys"}), "new": {"columns": {"x": [1, 10]}}, "seed": 1}
    rows = ask(client, "decide", loss={"type": "quantile", "probability": 0.9}, **body)["rows"]
    for row, prediction in zip(rows, ask(client, "predict", quantiles=[0.9], **body)["predictions"], strict=True):
        assert_near(row, estimate=prediction["quantiles"][0]["value"])


def test_a_regression_under_the_reference_prior_has_the_power_of_a_t_test(client):
    body = {
        "truth": {"intercept": 1, "x": 0.5, "sigma": 1},
        "target": "x",
        "level": 0.7,
        "replications": 100,
        "seed": 1,
    }
    stop = {"hypothesis": "x > 0", "probability": 0.95}
    result = ask(client, "calibrate", model=regression("y ~ x", prior={"type": "jeffreys"}), stop_when=stop, **body)
    assert_near(result, coverage=0.7, bias=0, stop_probability=stats.nct.sf(stats.t.ppf(0.95, 18), 18, 0.5 * 5))


DOSES = {"type": "dose_response", "data": {"doses": [1, 2, 3], "events": [1, 4, 6], "trials": [10, 10, 10]}}


@pytest.mark.parametrize("model", [regression("log(y) ~ x + (1 | site)"), DOSES])
def test_other_models_are_calibrated_under_their_priors(client, model):
    assert_near(ask(client, "calibrate", model=model, level=0.7, replications=30, seed=1), coverage=0.7, bias=0)


def test_a_target_that_may_be_infinite_still_has_a_median(client):
    result = ask(
        client, "decide", model=POISSON, target="where(rate > 5, inf, rate)", loss={"type": "absolute"}, seed=1
    )
    assert_near(result, estimate=stats.gamma(22, scale=1 / 6).median())
    assert (result["expected_loss"], warning_codes(result)) == (None, ["infinite-expected-loss"])
