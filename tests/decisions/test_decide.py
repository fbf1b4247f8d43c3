import math

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, optimize, special, stats

from tests.decisions.asking import ask, refusal, warning_codes


def binomial(successes, trials, alpha=1, beta=1):
    prior = {"type": "beta", "alpha": alpha, "beta": beta}
    return {"type": "binomial", "prior": prior, "data": {"successes": successes, "trials": trials}}


def expression(text, lower=None, upper=None, **more):
    bounds = {} if lower is None else {"range": {"lower": lower, "upper": upper}}
    return {"type": "expression", "expression": text, **bounds, **more}


def finite(prior, **fields):
    return {"type": "finite", "prior": {"type": "categorical", "probabilities": prior}, **fields}


RATE = binomial(7, 15, 4, 6)
NORMAL = {"type": "normal", "data": {"n": 12, "mean": 3, "sd": 2}}
REVERSE_KL = "action * log(action / p) + (1 - action) * log((1 - action) / (1 - p))"


@pytest.mark.parametrize(
    ("loss", "estimate", "expected_loss"),
    [
        ({"type": "squared"}, 0.44, 0.009476923077),
        ({"type": "relative_squared"}, 0.4347826087, 0.04347826087),
        ({"type": "kl"}, 0.44, 0.01959255712),
        (expression(REVERSE_KL, 0, 1), 0.4375366504, 0.02039511937),
        ({"type": "linex", "c": 3}, 0.4259306939, 0.04220791826),
        ({"type": "linex", "c": -3}, 0.4543207344, 0.04296220319),
        ({"type": "absolute"}, 0.4383749699, 0.0783981683),
        ({"type": "quantile", "probability": 0.75}, 0.5064284763, 0.1257137949 / 4),
        (expression("where(p > action, 3 * (p - action), action - p)", 0, 1), 0.5064284763, 0.1257137949),
        ({"type": "zero_one"}, 0.4347826087, 1),
    ],
)
def test_bayes_estimators(client, loss, estimate, expected_loss):
    result = ask(client, "decide", model=RATE, loss=loss)
    assert [result["estimate"], result["expected_loss"]] == approx([estimate, expected_loss])
    assert result["expected_value_of_perfect_information"] == approx(expected_loss)
    assert result["seed"] is result["expected_loss_error"] is None


@pytest.mark.parametrize("successes", [0, 3, 10])
def test_relative_squared_loss_gives_the_sample_proportion_even_at_a_bound(client, successes):
    result = ask(client, "decide", model=binomial(successes, 10), loss={"type": "relative_squared"})
    assert [result["estimate"], result["expected_loss"]] == approx([successes / 10, 0.1])


@pytest.mark.parametrize("shapes", [(1.02, 5), (5, 1.3), (3e8, 7e8)])
def test_relative_squared_loss_near_divergence_and_at_large_counts(client, shapes):
    result = ask(client, "decide", model=binomial(0, 0, *shapes), loss={"type": "relative_squared"})
    assert result["expected_loss"] == approx(1 / (sum(shapes) - 2), rel=1e-5)


VALUES = {"values": [2, 0, 5, 3, 1, 4, 2]}
SQUARES = sum((value - 1) ** 2 for value in VALUES["values"])
FAMILIES = {  # the model, its posterior, and the distribution of an observation
    "poisson": ({}, stats.gamma(17.5, scale=1 / 7), stats.poisson),
    "geometric": ({}, stats.beta(8, 18), lambda p: stats.geom(p, loc=-1)),
    "exponential": ({}, stats.gamma(7, scale=1 / 17), lambda rate: stats.expon(scale=1 / rate)),
    "normal_mean": ({"sd": 2}, stats.norm(17 / 7, 2 / 7**0.5), lambda mean: stats.norm(mean, 2)),
    "normal_variance": ({"mean": 1}, stats.invgamma(3.5, scale=SQUARES / 2), lambda v: stats.norm(1, np.sqrt(v))),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["kl", "relative_squared", "linex", "absolute"])
def test_closed_forms_minimise_the_loss_as_defined(client, family, kind):
    known, posterior, observation = FAMILIES[family]
    scores = np.linspace(-7.5, 7.5, 30_001 if kind == "absolute" else 101)
    truths, weights = posterior.ppf(special.ndtr(scores)), stats.norm.pdf(scores) * (scores[1] - scores[0])
    true = observation(truths)
    if hasattr(true.dist, "pmf"):
        points = np.arange(2000)[:, None]
        chances, log_density = true.pmf(points) if kind == "kl" else 0, "logpmf"
    else:
        points = true.ppf(special.ndtr(scores[:: len(scores) // 100, None]))
        chances, log_density = stats.norm.pdf(scores[:: len(scores) // 100, None]) * 0.15, "logpdf"
    losses = {
        "kl": lambda a: (
            chances * (getattr(true, log_density)(points) - getattr(observation(a), log_density)(points))
        ).sum(0),
        "relative_squared": lambda a: (truths - a) ** 2 / true.var(),
        "linex": lambda a: np.exp(0.7 * (a - truths)) - 0.7 * (a - truths) - 1,
        "absolute": lambda a: np.abs(truths - a),
    }
    best = optimize.minimize_scalar(lambda a: losses[kind](a) @ weights, bounds=posterior.interval(0.9))
    loss = {"type": kind} | ({"c": 0.7} if kind == "linex" else {})
    result = ask(client, "decide", model={"type": family, "data": VALUES, **known}, loss=loss)
    assert result["estimate"] == approx(best.x, rel=5e-4)
    assert result["expected_loss"] == approx(best.fun, rel=1e-5)


def test_the_kl_estimate_carries_through_a_reparametrisation_and_the_mean_does_not(client):
    kl, squared = (ask(client, "decide", model=RATE, target="logit(p)", loss={"type": t}) for t in ("kl", "squared"))
    assert kl["estimate"] == approx(special.logit(0.44))
    assert squared["estimate"] == approx(special.digamma(11) - special.digamma(14))


def test_kl_with_several_parameters_agrees_with_the_divergence_written_out(client):
    mean, sd = (ask(client, "decide", model=NORMAL, target=name, loss={"type": "kl"}) for name in ("mean", "sd"))
    divergence = "log(action / sd) + (variance + (mean - 3) ** 2) / (2 * action ** 2) - 0.5"
    written = ask(client, "decide", model=NORMAL, loss=expression(divergence, 1, 5), seed=1)
    assert [mean["estimate"], sd["estimate"]] == approx([3, written["estimate"]], rel=0.005)
    assert sd["expected_loss"] == approx(written["expected_loss"], abs=4 * written["expected_loss_error"])

    def two_categories(model):
        return ask(client, "decide", model=model, loss={"type": "kl"})["expected_loss"]

    assert two_categories({"type": "multinomial", "data": {"counts": [10, 13]}}) == approx(0.01959255712)


@pytest.mark.parametrize(
    ("body", "has_estimate"),
    [
        ({"model": {"type": "normal", "data": {"values": [1, 2, 4]}}}, True),
        ({"model": {"type": "normal", "data": {"values": [1, 2]}}}, False),
        ({"model": {"type": "normal", "data": {"values": [1, 2]}}, "loss": {"type": "absolute"}}, True),
        ({"model": NORMAL, "loss": {"type": "linex", "c": 0.1}}, False),
        ({"model": {"type": "poisson", "data": VALUES}, "loss": {"type": "linex", "c": -7}}, False),
        ({"model": binomial(0, 5), "target": "1 / p"}, False),
        ({"model": binomial(5, 5), "loss": expression("action / (1 - p)", actions=[1, 2])}, False),
        ({"model": {"type": "uniform", "data": VALUES}, "loss": {"type": "kl"}}, False),
        ({"model": NORMAL, "target": "sd / (mean - 3)", "seed": 1}, False),
    ],
)
def test_an_infinite_expected_loss_is_said_to_be(client, body, has_estimate):
    result = ask(client, "decide", **body)
    assert result["expected_loss"] is None
    assert (result["estimate"] is not None) == has_estimate
    assert "infinite-expected-loss" in warning_codes(result)


@pytest.mark.parametrize(
    "loss", [{"type": "squared"}, {"type": "quantile", "probability": 0.9}, {"type": "linex", "c": 2}]
)
def test_a_simulated_estimate_is_within_its_error_of_the_exact_one(client, loss):
    model = {"type": "multinomial", "data": {"counts": [3, 7, 10]}}
    simulated = ask(client, "decide", model=model, target="p[0] + p[1]", loss=loss, seed=1)
    exact = ask(client, "decide", model=binomial(0, 0, 12, 11), loss=loss)
    for field in ("estimate", "expected_loss"):
        assert 0 < simulated[f"{field}_error"] < 0.01 * exact[field]
        assert simulated[field] == approx(exact[field], abs=4 * simulated[f"{field}_error"])


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (0, [1.023255814, 1.813953488, 5.302325581]),
        (1, [3.448275862, 1.24137931, 3.620689655]),
        (2, [6.285714286, 2.357142857, 2.035714286]),
    ],
)
def test_three_states(client, outcome, expected):
    likelihood = [[0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.1, 0.2, 0.7]]
    model = finite([0.5, 0.3, 0.2], likelihood=likelihood, data={"outcomes": [outcome]})
    loss = {"type": "matrix", "actions": ["a", "b", "c"], "values": [[0, 2, 6], [4, 0, 3], [10, 4, 0]]}
    result = ask(client, "decide", model=model, loss=loss)
    assert [action["expected_loss"] for action in result["actions"]] == approx(expected)
    assert result["action"] == "abc"[outcome]


def test_more_actions_than_states(client):
    model = finite([0.2, 0.8], likelihood=[[0.3, 0.7], [0.6, 0.4]], data={"outcomes": [0]})
    result = ask(client, "decide", model=model, loss={"type": "matrix", "values": [[0, 10, 5], [12, 1, 6]]})
    assert [action["expected_loss"] for action in result["actions"]] == approx([10.66666667, 2, 5.888888889])
    assert result["expected_value_of_perfect_information"] == approx(2 - 8 / 9)


@pytest.mark.parametrize(
    ("x", "state", "chance"),
    [(-6, 2, 0.9799753144), (1, 0, 0.5858051381), (1.5, 1, 0.5598905212), (4, 2, 0.7103871286)],
)
def test_classification(client, x, state, chance):
    data = {"log_likelihoods": stats.norm([0, 2, 4], [1, 1, 2]).logpdf(x).tolist()}
    result = ask(client, "decide", model=finite([0.5, 0.3, 0.2], states=["a", "b", "c"], data=data))
    assert (result["estimate"], result["action"]) == (state, "abc"[state])
    assert result["expected_loss"] == approx(1 - chance)


def test_simple_against_simple(client):
    loss = {"type": "matrix", "hypotheses": ["mean == 0", "mean == 1"], "values": [[0, 1], [2, 0]]}
    model = {"type": "normal_mean", "sd": 2, "data": {"n": 9, "mean": 0.8}}
    result = ask(client, "decide", model=model, loss=loss | {"prior_probabilities": [0.7, 0.3]})
    assert [action["expected_loss"] for action in result["actions"]] == approx([2 * 0.4570317805, 1 - 0.4570317805])
    assert result["action"] == "1"


def test_a_posterior_that_rounds_to_its_bound(client):
    model = {"type": "binomial", "prior": {"type": "beta", "alpha": 1e12, "beta": 6}}
    loss = {"type": "matrix", "hypotheses": ["p <= 0.4", "p > 0.4"], "values": [[0, 50], [20, 0]]}
    result = ask(client, "decide", model=model | {"data": {"successes": 7, "trials": 15}}, loss=loss)
    assert [action["expected_loss"] for action in result["actions"]] == approx([20, 0])


def test_regions_and_points_as_states(client):
    def chances(hypotheses):
        loss = {"type": "matrix", "hypotheses": hypotheses, "values": np.eye(len(hypotheses)).tolist()}
        result = ask(client, "decide", model=RATE, loss=loss)
        return [action["expected_loss"] for action in result["actions"]], warning_codes(result)

    posterior = stats.beta(11, 14)
    masses = np.diff(posterior.cdf([0, 0.3, 0.5, 1]))
    assert chances(["p < 0.3", "0.3 <= p <= 0.5", "p > 0.5"]) == (approx(masses), [])
    assert chances(["p < 0.3", "p > 0.5"]) == (approx(masses[::2] / masses[::2].sum()), ["hypotheses-not-exhaustive"])
    odds = posterior.pdf(0.5) / stats.beta(4, 6).pdf(0.5)
    assert chances(["p == 0.5", "p != 0.5"]) == (approx([odds / (1 + odds), 1 / (1 + odds)]), [])


@pytest.mark.parametrize("choices", [{"range": {"lower": 0, "upper": 1000}}, {"actions": list(range(20, 40))}])
def test_how_much_stock_to_order(client, choices):
    model = {"type": "poisson", "data": {"values": [3, 5, 2, 6, 4]}}
    loss = expression("2 * action - 5 * min(action, y)", **choices)
    result = ask(client, "decide", model=model, new={"exposure": 7}, loss=loss)
    demand, counts = stats.nbinom(20.5, 5 / 12), np.arange(300)
    order = demand.ppf(3 / 5)
    expected = 2 * order - 5 * np.minimum(order, counts) @ demand.pmf(counts)
    informed = np.clip(counts, 20, 39) if "actions" in choices else counts
    assert (result["estimate"], result["expected_loss"]) == (order, approx(expected))
    best_possible = (2 * informed - 5 * np.minimum(informed, counts)) @ demand.pmf(counts)
    assert result["expected_value_of_perfect_information"] == approx(expected - best_possible)
    assert result["rows"][0]["estimate"] == order


def test_a_future_observation_is_drawn_in_step_with_the_parameters(client):
    loss = expression("(action - (y - mean) ** 2 / variance) ** 2", 0, 5)
    result = ask(client, "decide", model=NORMAL, new={}, loss=loss, seed=1)
    assert [result["estimate"], result["expected_loss"]] == approx([1, 2], rel=0.05)


def test_a_loss_with_a_step(client):
    result = ask(client, "decide", model=RATE, loss=expression("abs(p - action) > 0.05", 0, 1))
    posterior = stats.beta(11, 14)
    best = optimize.brentq(lambda a: posterior.pdf(a + 0.05) - posterior.pdf(a - 0.05), 0.3, 0.6)
    assert result["estimate"] == approx(best, rel=1e-4)
    assert result["expected_loss"] == approx(1 - integrate.quad(posterior.pdf, best - 0.05, best + 0.05)[0])


@pytest.mark.parametrize(
    "model",
    [
        {"type": "effect_size", "data": {"t": 2.1, "n1": 20}},
        {"type": "correlation", "data": {"r": 0.4, "n": 30}},
        {"type": "multinomial", "data": {"counts": [3, 7], "labels": ["yes please", "no"]}},
        {"type": "uniform", "data": VALUES},
    ],
)
def test_the_default_target_is_the_first_parameter(client, model):
    summary = next(iter(ask(client, "posterior", model=model)["parameters"].values()))
    assert ask(client, "decide", model=model)["estimate"] == approx(summary["mean"])
    result = ask(client, "decide", model=model, loss={"type": "absolute"})
    assert result["estimate"] == approx(summary["median"])
    assert 0.5 < result["expected_loss"] / summary["sd"] < math.sqrt(3) / 2


def test_a_finished_job_is_reused(client):
    job = client.post("/v1/jobs/sample", json={"model": RATE, "seed": 1}).json()
    assert client.get(f"/v1/jobs/{job['id']}", params={"wait": 30}).json()["status"] == "succeeded"
    assert ask(client, "decide", job=job["id"], loss={"type": "kl"})["estimate"] == approx(0.44)


SQUARE = [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"target": "q"}, "/target"),
        ({"loss": {"type": "linex", "c": 0}}, "/loss/c"),
        ({"loss": {"type": "matrix", "values": SQUARE}}, "/loss/hypotheses"),
        ({"loss": {"type": "matrix", "values": SQUARE, "hypotheses": ["p < 0.6", "p > 0.4"]}}, "/loss/hypotheses"),
        ({"loss": {"type": "matrix", "values": SQUARE, "hypotheses": ["p < 0.6", "p"]}}, "/loss/hypotheses/1"),
        ({"loss": {"type": "matrix", "values": [[0, 1]], "hypotheses": ["p < 0.6", "p > 0.6"]}}, "/loss/values"),
        ({"loss": expression("p", 0, 1)}, "/loss/expression"),
        ({"loss": expression("log(p - action)", actions=[0.5])}, "/loss/expression"),
        ({"loss": expression("action * p")}, "/loss/actions"),
        ({"loss": expression("action * p", 1, 0)}, "/loss/range/upper"),
        ({"model": {"type": "binomial"}, "loss": {"type": "zero_one"}}, "/loss"),
        ({"model": {"type": "correlation"}, "loss": {"type": "kl"}}, "/loss/type"),
    ],
)
def test_bad_input_names_its_field(client, fields, pointer):
    assert refusal(client, "decide", **{"model": RATE} | fields) == ("invalid-request", pointer)
