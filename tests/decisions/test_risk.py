import itertools
import math

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from tests.decisions.asking import ask, refusal, warning_codes

BINOMIAL = {"type": "binomial", "prior": {"type": "beta", "alpha": 4, "beta": 6}}
NORMAL_MEAN = {"type": "normal_mean", "sd": 1.5, "prior": {"type": "normal", "mean": 3, "sd": 2}}
GAMMA = {"type": "gamma", "shape": 6, "rate": 2}


def rules(*estimators):
    return [{"estimator": estimator} for estimator in estimators]


def figures(rule):
    return [*rule["risks"], rule["max_risk"], rule["bayes_risk"]]


def finite(prior, likelihood):
    return {"type": "finite", "likelihood": likelihood, "prior": {"type": "categorical", "probabilities": prior}}


def test_three_estimators_of_a_proportion(client):
    stated = rules("mle", "bayes", "minimax", "(successes + 4) / (n + 10)")
    result = ask(client, "risk", model=BINOMIAL, size=10, rules=stated, truths=[0, 0.1, 0.3, 0.5, 0.9, 1])
    mle, bayes, minimax, written = map(figures, result["rules"])
    assert mle == approx([0, 0.009, 0.021, 0.025, 0.009, 0, 0.025, 0.02181818182])
    assert bayes == approx([0.04, 0.02475, 0.00775, 0.00875, 0.06475, 0.09, 0.09, 0.01090909091])
    assert written == approx(bayes)
    assert [*minimax, result["minimax"]["risk"]] == approx([0.01443038481] * 9)
    assert result["minimax"]["prior"] == {"type": "beta", "alpha": approx(1.58113883), "beta": approx(1.58113883)}
    formula = result["minimax"]["estimator"].replace("mean", "0.7")
    assert ask(client, "decide", model=BINOMIAL, target=formula)["estimate"] == approx(0.6519493853)
    assert (result["method"], result["warnings"]) == ("exact", [])


def test_relative_squared_loss_makes_the_proportion_minimax(client):
    body = {"size": 10, "loss": {"type": "relative_squared"}, "truths": [0.1, 0.5, 0.8]}
    result = ask(client, "risk", model={"type": "binomial"}, **body)
    assert figures(result["rules"][0]) == approx([0.1] * 5)
    assert result["minimax"]["estimator"] == "mean"
    assert ask(client, "risk", model=BINOMIAL, **body)["rules"][0]["max_risk"] is None


def test_a_normal_mean(client):
    result = ask(client, "risk", model=NORMAL_MEAN, size=8, rules=rules("bayes", "mle", "minimax"), truths=[3, 5, 10])
    bayes, mle, minimax = map(figures, result["rules"])
    assert bayes == approx([0.2455112153, 0.2627737226, 0.45697693, None, 0.2627737226])
    assert mle == minimax == approx([0.28125] * 5)
    assert result["minimax"] == {"estimator": "mean", "risk": approx(0.28125), "prior": {"type": "flat"}}
    assert warning_codes(result) == ["infinite-risk"]


@pytest.mark.parametrize(
    ("model", "loss", "truth", "risk", "max_risk"),
    [
        ({"type": "poisson"}, "squared", 3, 3 / 8, None),
        ({"type": "poisson"}, "relative_squared", 3, 1 / 8, 1 / 8),
        ({"type": "exponential"}, "squared", 2, 4 * 10 / (7 * 6), None),
        ({"type": "exponential"}, "kl", 2, 1 / 7 - math.log(8) + special.digamma(8), "same"),
        ({"type": "uniform"}, "relative_squared", 5, 12 * 2 / (9 * 10), "same"),
        ({"type": "normal_variance", "mean": 1}, "squared", 4, 2 * 16 / 8, None),
        ({"type": "normal_mean", "sd": 2}, "absolute", 1e6, 2 / math.sqrt(4 * math.pi), "same"),
        ({"type": "binomial"}, "kl", 0.5, None, None),
    ],
)
def test_the_mle_has_its_textbook_risk(client, model, loss, truth, risk, max_risk):
    (rule,) = ask(client, "risk", model=model, size=8, loss={"type": loss}, rules=rules("mle"), truths=[truth])["rules"]
    assert [*rule["risks"], rule["max_risk"]] == approx([risk, risk if max_risk == "same" else max_risk])


def test_a_risk_with_a_ripple_for_each_count(client):
    counts, truths = np.arange(13)[:, None], np.linspace(0, 1, 20_001)
    risks = (stats.binom.pmf(counts, 12, truths) * np.abs(counts / 12 - truths)).sum(axis=0)
    (rule,) = ask(client, "risk", model=BINOMIAL, size=12, loss={"type": "absolute"}, rules=rules("mle"))["rules"]
    assert [rule["max_risk"], rule["bayes_risk"]] == approx(
        [risks.max(), risks @ stats.beta.pdf(truths, 4, 6) / 20_000]
    )


def test_a_huge_sample(client):
    (rule,) = ask(client, "risk", model=BINOMIAL, size=10**10, rules=rules("mle"), truths=[1e-9, 0.3])["rules"]
    assert figures(rule) == approx([1e-19, 0.21e-10, 0.25e-10, 24 / 110 * 1e-10], rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("model", "loss", "name"),
    [
        (BINOMIAL, {"type": "linex", "c": 4}, "p"),
        (
            BINOMIAL,
            {"type": "expression", "expression": "abs(action - p) ** 3", "range": {"lower": 0, "upper": 1}},
            "p",
        ),
        (BINOMIAL | {"type": "geometric"}, {"type": "absolute"}, "p"),
        ({"type": "poisson", "prior": GAMMA}, {"type": "quantile", "probability": 0.8}, "rate"),
        ({"type": "exponential", "prior": GAMMA}, {"type": "squared"}, "rate"),
        ({"type": "uniform", "prior": {"type": "pareto", "shape": 6, "scale": 0.3}}, {"type": "absolute"}, "upper"),
        (NORMAL_MEAN, {"type": "expression", "expression": "action * (1 - mean)", "actions": [0, 1]}, "mean"),
    ],
)
def test_exact_bayes_rules_agree_with_simulation(client, model, loss, name):
    body = {"model": model, "size": 5, "loss": loss, "truths": [0.5]}
    (exact,) = ask(client, "risk", **body)["rules"]
    result = ask(client, "risk", **body, target=f"{name} + 0", replications=20 if "range" in loss else 100, seed=1)
    (simulated,) = result["rules"]
    assert (result["method"], simulated["max_risk"]) == ("simulation", None)
    assert exact["risks"][0] == approx(simulated["risks"][0], abs=4 * simulated["risk_errors"][0])
    assert exact["bayes_risk"] == approx(simulated["bayes_risk"], abs=4 * simulated["bayes_risk_error"])


def test_a_model_with_two_parameters_is_simulated(client):
    body = {"parameter": "variance", "truths": [4], "given": {"mean": 1}, "replications": 4000, "seed": 1}
    result = ask(client, "risk", model={"type": "normal"}, size=6, rules=rules("sd ** 2", "mle"), **body)
    for rule, risk in zip(result["rules"], [2 * 16 / 5, 11 * 16 / 36], strict=True):
        assert rule["risks"][0] == approx(risk, abs=4 * rule["risk_errors"][0])


def test_three_states(client):
    likelihood, losses = [[0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.1, 0.2, 0.7]], [[0, 2, 6], [4, 0, 3], [10, 4, 0]]
    every = list(itertools.product(range(3), repeat=3))
    stated = rules(*(f"{a} * counts[0] + {b} * counts[1] + {c} * counts[2]" for a, b, c in every))
    model = finite([0.5, 0.3, 0.2], likelihood)
    result = ask(client, "risk", model=model, loss={"type": "matrix", "values": losses}, rules=stated)
    assert [rule["bayes_risk"] for rule in result["rules"]] == approx(
        [3.2, 2.1, 2.01, 2.56, 1.46, 1.37, 3.25, 2.15, 2.06, 3.54, 2.44, 2.35, 2.9, 1.8]  # noqa: RUF005
        + [1.71, 3.59, 2.49, 2.4, 5.04, 3.94, 3.85, 4.4, 3.3, 3.21, 5.09, 3.99, 3.9]
    )
    best = {
        "actions": ["0", "1", "2"],
        "risks": approx([1, 1.7, 1.8]),
        "max_risk": approx(1.8),
        "bayes_risk": approx(1.37),
    }
    assert result["bayes_rule"] == result["minimax"]["deterministic_rule"] == best
    assert [result["risk_without_data"], result["minimax"]["risk"]] == approx([1.8, 1.536585366])
    assert result["minimax"]["least_favourable_prior"] == approx([0.3130081301, 0.1300813008, 0.5569105691])

    # The admissible rules are those that are Bayes for some prior with no zeros.
    priors = np.random.default_rng(1).dirichlet([0.5] * 3, 20_000)
    risks = np.array([rule["risks"] for rule in result["rules"]])
    bayes_for_some = {every[index] for index in (priors @ risks.T).argmin(axis=1)}
    assert {tuple(map(int, rule["actions"])) for rule in result["admissible_rules"]} == bayes_for_some


@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_randomising_lowers_the_minimax_risk(client, unit):
    loss = {"type": "matrix", "values": (unit * np.array([[0, 10, 5], [12, 1, 6]])).tolist()}
    model = finite([0.2, 0.8], [[0.3, 0.7], [0.6, 0.4]])
    result = ask(client, "risk", model=model, loss=loss, rules=rules("bayes", "minimax"))
    bayes, minimax = result["rules"]
    assert (bayes["actions"], np.array(figures(bayes)) / unit) == (["1", "1"], approx([10, 1, 10, 2.8]))
    assert np.array(figures(minimax)) / unit == approx([4.423728814] * 4)
    assert result["minimax"]["least_favourable_prior"] == approx([0.406779661, 0.593220339])
    assert result["minimax"]["deterministic_rule"]["max_risk"] / unit == approx(5.4)
    assert [rule["actions"] for rule in result["admissible_rules"]] == [
        list(each) for each in ("00", "10", "11", "12", "20")
    ]


def test_a_finite_model_observed_several_times(client):
    result = ask(client, "risk", model=finite([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]]), size=5)
    assert figures(result["rules"][0]) == approx([stats.binom.sf(2, 5, 0.3)] * 4)
    assert result["outcomes"][:2] == [[5, 0], [4, 1]]


def test_the_bayes_error_of_three_normal_classes(client):
    edges = [-np.inf, -4.710158106, 1.255412812, 3.502990114, np.inf]
    likelihood = np.diff(stats.norm([[0], [2], [4]], [[1], [1], [2]]).cdf(edges)).tolist()
    (rule,) = ask(client, "risk", model=finite([0.5, 0.3, 0.2], likelihood))["rules"]
    assert (rule["actions"], rule["bayes_risk"]) == (["2", "0", "1", "2"], approx(0.2211103347))


def test_simple_against_simple(client):
    loss = {"type": "matrix", "hypotheses": ["mean == 0", "mean == 1"], "values": [[0, 1], [2, 0]]}
    body = {"model": {"type": "normal_mean", "sd": 2}, "size": 9, "loss": loss | {"prior_probabilities": [0.7, 0.3]}}
    bayes, fixed = ask(client, "risk", **body, truths=[0, 1], rules=rules("bayes", "mean > 1"))["rules"]
    assert [bayes["threshold"], bayes["bayes_factor_threshold"]] == approx([0.5685114133, 1.166666667])
    assert [bayes["type_1_error"], bayes["type_2_error"]] == approx([0.1968942305, 0.2587406171])
    assert figures(bayes) == approx([0.1968942305, 0.5174812342, 0.5174812342, 0.2930703316])
    assert [fixed["threshold"], fixed["type_1_error"], fixed["type_2_error"]] == approx([1, stats.norm.sf(1.5), 0.5])


@pytest.mark.parametrize("hypotheses", [["p <= 0.5", "p > 0.5"], ["p == 0.5", "p != 0.5"]])
def test_a_test_of_a_proportion_agrees_with_enumeration(client, hypotheses):
    counts, evidence = np.arange(21), stats.betabinom(20, 4, 6).pmf(np.arange(21))
    if "==" in hypotheses[0]:
        joint = np.array([stats.binom.pmf(counts, 20, 0.5), evidence]) / 2
    else:
        below = stats.beta.cdf(0.5, 4 + counts, 26 - counts)
        joint = evidence * [below, 1 - below]
    rejects = 2 * joint[0] < joint[1]
    loss = {"type": "matrix", "hypotheses": hypotheses, "values": [[0, 2], [1, 0]]}
    (rule,) = ask(client, "risk", model=BINOMIAL, size=20, loss=loss, truths=[0.5])["rules"]
    assert rule["thresholds"] == np.flatnonzero(np.diff(rejects)).tolist()
    assert rule["type_1_error"] == approx(joint[0] @ rejects / joint[0].sum())
    assert rule["bayes_risk"] == approx(np.minimum(2 * joint[0], joint[1]).sum())
    size = stats.binom.pmf(counts, 20, 0.5) @ rejects
    assert rule["risks"] == approx([2 * size])
    assert rule["max_risk"] >= 1 - size - 1e-9


def test_stones_paradox(client):
    words = np.array([1, *(4 * 3 ** np.arange(6)), 0])
    likelihood = (0.75 * np.eye(8, 9, 1) + 0.25 * np.eye(8, 9, -1)).tolist()
    likelihood[0][1] = 1
    model = finite((words / 1457).tolist(), likelihood)
    longer, shorter = ask(client, "risk", model=model, rules=rules("outcome + 1", "outcome - 1"), truths=[3])["rules"]
    assert [1 - longer["risks"][0], 1 - shorter["risks"][0]] == approx([0.25, 0.75])
    assert 1 - longer["bayes_risk"] == approx(0.2498284146)
    # This rule's loss is one just when the word seen has six or seven symbols.
    loss = {"type": "expression", "expression": "action", "actions": [0, 1]}
    (long_words,) = ask(client, "risk", model=model, loss=loss, rules=rules("outcome >= 6"))["rules"]
    assert long_words["bayes_risk"] == approx(0.6671242279)


def test_survey_sampling(client):
    def risk(loss):
        body = {"size": 400, "truths": [0.25], "rules": rules("successes / 250")}
        result = ask(
            client, "risk", model={"type": "binomial"}, loss={"type": "expression", "expression": loss}, **body
        )
        return result["rules"][0]["risks"][0]

    assert [risk("action"), risk("(action - 0.4) ** 2") ** 0.5] == approx([0.4, 0.03464101615])
    assert risk("abs(action - 0.4) > 0.09") == approx(0.009294245005)
    for weight, mean in ((1e15, 0.475), (1, 0.4005952381)):
        model = {"type": "binomial", "prior": {"type": "beta", "alpha": weight, "beta": weight}}
        model["data"] = {"successes": 100, "trials": 250}
        assert ask(client, "decide", model=model, new={"trials": 750}, target="(100 + y) / 1000")["estimate"] == approx(
            mean
        )


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"size": None}, "/size"),
        ({"truths": [0.5, 1.5]}, "/truths/1"),
        ({"rules": rules("bayes", "sucesses / n")}, "/rules/1/estimator"),
        ({"rules": rules("minimax"), "loss": {"type": "absolute"}}, "/rules/0/estimator"),
        ({"model": {"type": "normal"}, "truths": [1]}, "/truths/0"),
        ({"model": {"type": "finite", "states": ["a", "b"]}}, "/model/likelihood"),
        ({"model": finite([0.5, 0.5], [[0.25] * 4] * 2), "size": 1000}, "/size"),
    ],
)
def test_bad_input_names_its_field(client, fields, pointer):
    assert refusal(client, "risk", **{"model": BINOMIAL, "size": 10} | fields) == ("invalid-request", pointer)
