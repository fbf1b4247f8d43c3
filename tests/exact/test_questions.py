"""Quantities, hypotheses and comparisons beyond the worked examples."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

from service.operations.table import OPERATIONS
from tests.exact.asking import (
    COIN,
    COUNTS,
    FAMILIES,
    MEASUREMENTS,
    ask,
    beta,
    binomial,
    close,
    ends,
    gamma,
    of_values,
    pointer,
    refusal,
    typed,
)

BEFORE, AFTER = stats.beta(4, 6), stats.beta(11, 14)
PLANS = typed("multinomial", data={"counts": [3, 7, 10], "labels": ["free", "team", "pro plus"]})


def quantity(client, model, expression, **fields):
    return ask(client, "posterior", model, quantities={"q": expression}, seed=1, **fields)["quantities"]["q"]


@pytest.mark.parametrize(
    ("operation", "body"),
    [
        pytest.param(operation.name, body, id=title)
        for operation in OPERATIONS
        if operation.name in ("posterior", "sample", "predict", "test", "compare", "integrate")
        for title, body in operation.examples.items()
    ],
)
def test_the_documented_examples_run(client, operation, body):
    assert ask(client, operation, **body)["diagnostics"]["converged"]


def test_a_falling_function_swaps_the_quantiles(client):
    summary = quantity(client, COIN, "1 / p", quantiles=[0.1])
    assert [summary["mean"], summary["quantiles"][0]["value"]] == close([24 / 10, 1 / AFTER.ppf(0.9)])
    assert summary["mode"] == close(25 / 12, 1e-6)


@pytest.mark.parametrize(
    ("successes", "trials", "mean", "has_sd"), [(5, 5, None, False), (5, 6, 6, False), (5, 7, 3, True)]
)
def test_the_moments_of_odds_exist_only_with_enough_failures(client, successes, trials, mean, has_sd):
    summary = quantity(client, binomial(successes, trials), "p / (1 - p)")
    assert (summary["mean"], summary["sd"] is not None) == (close(mean, 1e-6), has_sd)


@pytest.mark.parametrize(("alpha", "beta_"), [(10.5, 0.5), (0.5, 10.5), (3e9, 7e9), (1, 1)])
def test_log_odds_against_a_bound_and_at_large_counts(client, alpha, beta_):
    summary = quantity(client, typed("binomial", prior=beta(alpha, beta_)), "logit(p)")
    variance = special.polygamma(1, [alpha, beta_]).sum()
    expected = [special.digamma(alpha) - special.digamma(beta_), math.sqrt(variance), math.log(alpha / beta_)]
    assert [summary["mean"], summary["sd"], summary["mode"]] == pytest.approx(expected, rel=1e-6, abs=1e-7 * variance)


def test_a_pole_in_a_negligible_tail_does_not_disorder_the_intervals(client):
    model = typed("normal_mean", sd=1, prior=typed("normal", mean=0, sd=0.128))
    summary = quantity(client, model, "mean / (1 - mean)", level=1 - 1e-9)
    assert summary["hdi"]["lower"] < summary["interval"]["lower"] < summary["hdi"]["upper"]


def test_the_exponential_of_a_student_t_has_no_mean(client):
    assert quantity(client, of_values("normal", MEASUREMENTS), "exp(mean)")["mean"] is None


def test_a_kink_is_integrated_finely(client):
    mean = integrate.quad(lambda p: max(p, 3 * p - 0.9) * AFTER.pdf(p), 0, 1, points=[0.45])[0]
    assert quantity(client, COIN, "max(p, 3 * p - 0.9)")["mean"] == close(mean, 1e-6)


@pytest.mark.parametrize(
    ("model", "expression", "mean"),
    [
        (COIN, "p * (1 - p)", 11 * 14 / (25 * 26)),
        (COIN, "where(p > 0.5, 1, p)", AFTER.sf(0.5) + 0.44 * stats.beta(12, 14).cdf(0.5)),
        (PLANS, "p[`pro plus`] - p[team]", 3 / 23),
        (FAMILIES["normal"], "mean + sd", 4.92 + math.sqrt(5.128) * math.gamma(6.5) / math.gamma(7)),
    ],
)
def test_other_quantities_are_simulated_with_their_error(client, model, expression, mean):
    summary = quantity(client, model, expression)
    assert 0 < abs(summary["mean"] - mean) < 4 * summary["mcse"]


def test_a_condition_as_a_quantity_is_its_exact_probability(client):
    assert quantity(client, COIN, "p > 0.5")["probabilities"] == close({"0": AFTER.cdf(0.5), "1": AFTER.sf(0.5)})


def test_a_vector_quantity_is_exact_element_by_element_and_has_draws(client):
    result = ask(client, "sample", PLANS, quantities={"odds": "p / (1 - p)"}, seed=1)
    assert list(result["quantities"]) == ["odds[free]", "odds[team]", "odds[pro plus]"]
    assert ends(result["quantities"]["odds[team]"]["interval"]) == close(stats.betaprime(8, 15).interval(0.95))
    shares = np.array(result["draws"]["p[team]"])
    assert np.array(result["draws"]["odds[team]"]) == close(shares / (1 - shares))


@pytest.mark.parametrize("quantities", [{"q": "logit(pp)"}, {"p": "2 * p"}, {"q": "__import__('os')"}, {"q": "p +"}])
def test_a_bad_quantity_is_named(client, quantities):
    assert pointer(refusal(client, "posterior", COIN, quantities=quantities)) == f"/quantities/{next(iter(quantities))}"


@pytest.mark.parametrize(
    ("null", "pieces"),
    [
        ("p <= 0.3", [(0, 0.3)]),
        ("0.3 < p < 0.6", [(0.3, 0.6)]),
        ("abs(p - 0.5) < 0.1", [(0.4, 0.6)]),
        ("not abs(p - 0.5) < 0.1", [(0, 0.4), (0.6, 1)]),
        ("p < 0.2 or p / (1 - p) > 3", [(0, 0.2), (0.75, 1)]),
        ("p * (1 - p) > 0.21", [(0.3, 0.7)]),
        ("1 / (p - 0.4) > 5", [(0.4, 0.6)]),
        ("abs(logit(p) - 0.3) < 1e-6", [special.expit([0.3 - 1e-6, 0.3 + 1e-6])]),
        ("(3 * p - 1) ** 2 < 1e-12", [((1 - 1e-6) / 3, (1 + 1e-6) / 3)]),
    ],
)
def test_regions_of_one_parameter_are_exact(client, null, pieces):
    before, after = (sum(law.cdf(stop) - law.cdf(start) for start, stop in pieces) for law in (BEFORE, AFTER))
    result = ask(client, "test", COIN, null_hypothesis=null)
    assert [result["prior_probability_null"], result["probability_null"]] == close([before, after], 1e-7)
    assert result["log_bayes_factor_10"] == close(special.logit(before) - special.logit(after), 1e-7)
    assert (result["seed"], result["log_bayes_factor_10_error"]) == (None, 0)


def test_two_regions_that_do_not_fill_the_space(client):
    result = ask(client, "test", COIN, null_hypothesis="p < 0.3", alternative="p > 0.5", prior_probability_null=0.8)
    bayes_factor = AFTER.sf(0.5) / BEFORE.sf(0.5) / (AFTER.cdf(0.3) / BEFORE.cdf(0.3))
    assert [result["bayes_factor_10"], result["probability_null"]] == close([bayes_factor, 4 / (4 + bayes_factor)])


@pytest.mark.parametrize("null", ["0.5 == p", "logit(p) == 0", "p / (1 - p) == 1", "(p - 0.5) ** 2 == 0"])
def test_a_point_is_the_same_however_it_is_written(client, null):
    assert ask(client, "test", COIN, null_hypothesis=null)["bayes_factor_10"] == close(1 / 1.662577311)


def test_a_hypothesis_of_two_points(client):
    result = ask(client, "test", COIN, null_hypothesis="abs(p - 0.5) == 0.1")
    assert result["bayes_factor_10"] == close(BEFORE.pdf([0.4, 0.6]).sum() / AFTER.pdf([0.4, 0.6]).sum())


@pytest.mark.parametrize("prior", [(1, 1), (2, 3), (0.5, 0.5)])
def test_a_point_on_a_bound(client, prior):
    possible, impossible = (
        ask(client, "test", binomial(successes, 10, beta(*prior)), null_hypothesis="p == 0") for successes in (0, 1)
    )
    assert possible["bayes_factor_10"] == close(stats.betabinom(10, *prior).pmf(0))
    assert (impossible["log_bayes_factor_10"], impossible["probability_null"]) == (None, 0)
    assert impossible["warnings"][0]["code"] == "ruled-out"


def test_a_point_beside_a_nuisance_parameter(client):
    """Given the mean, the variance's prior gains half a value, and the mean's distance from its own prior's."""
    restricted = of_values("normal_variance", MEASUREMENTS, typed("inverse_gamma", shape=3.5, scale=3), mean=5)
    expected = -11.63369169 - ask(client, "posterior", restricted)["log_evidence"]
    assert ask(client, "test", FAMILIES["normal"], null_hypothesis="mean == 5")["log_bayes_factor_10"] == close(
        expected
    )


def test_a_region_under_an_improper_prior_has_no_bayes_factor(client):
    model = of_values("normal", MEASUREMENTS)
    result = ask(client, "test", model, null_hypothesis="mean < 4.5")
    assert result["probability_null"] == close(stats.ttest_1samp(MEASUREMENTS, 4.5, alternative="greater").pvalue)
    assert result["bayes_factor_10"] is result["log_bayes_factor_10"] is None
    problem = refusal(client, "test", model, null_hypothesis="mean < 4.5", prior_probability_null=0.3)
    assert problem["code"] == "improper-prior"


def test_contrasts_are_exact_however_far_out(client):
    votes = typed("multinomial", data={"counts": [5000, 4000, 70]})
    result = ask(client, "test", votes, null_hypothesis="p[0] < p[1]")
    assert result["log_bayes_factor_10"] == close(-stats.beta(5001, 4001).logcdf(0.5))
    result = ask(client, "test", PLANS, null_hypothesis="p[free] + p[team] > 0.5")
    assert result["probability_null"] == close(stats.beta(12, 11).sf(0.5))
    result = ask(client, "test", FAMILIES["mvnormal_mean"], null_hypothesis="mean[0] == mean[1] + 1")
    after = stats.norm(1.089941458 - 0.6830228845, math.sqrt(0.1554018095 + 0.2921766897 - 2 * 0.06652474721))
    assert result["bayes_factor_10"] == close(stats.norm(-1, 3).pdf(1) / after.pdf(1))


@pytest.mark.parametrize(
    ("null", "log_bayes_factor"),
    [
        (
            "mean + 1e-12 * sd > 5",
            special.logit(stats.t(6, 4, 3**-0.5).sf(5)) - special.logit(stats.t(14, 4.92, (5.128 / 70) ** 0.5).sf(5)),
        ),
        ("mean + 1e-12 * sd == 5", stats.t(6, 4, 3**-0.5).logpdf(5) - stats.t(14, 4.92, (5.128 / 70) ** 0.5).logpdf(5)),
    ],
)
def test_simulated_bayes_factors_state_their_true_error(client, null, log_bayes_factor):
    """The speck of `sd` makes each a hypothesis about two parameters, which has to be simulated."""
    method = typed("exact", draws=5_000)
    results = [ask(client, "test", FAMILIES["normal"], null_hypothesis=null, seed=s, method=method) for s in range(30)]
    scores = [(each["log_bayes_factor_10"] - log_bayes_factor) / each["log_bayes_factor_10_error"] for each in results]
    assert abs(np.mean(scores)) < 0.65
    assert 0.6 < np.std(scores) < 1.5


@pytest.mark.parametrize("null", ["p == 1 / 3", "p[0] == p[1] == p[2]", "p[0] == 1 / 3 and p[2] == p[0]"])
def test_a_point_that_fixes_every_share(client, null):
    expected = -4.782642393 - stats.multinomial.logpmf([3, 7, 10], 20, [1 / 3] * 3)
    assert ask(client, "test", FAMILIES["multinomial"], null_hypothesis=null)["log_bayes_factor_10"] == close(expected)


@pytest.mark.parametrize("null", ["mean == [0, 1]", "mean[0] == 0 and mean[1] == 1 and sum(mean) == 1"])
def test_a_point_that_fixes_every_mean(client, null):
    model = FAMILIES["mvnormal_mean"]
    expected = -18.08742157 - stats.multivariate_normal([0, 1], model["covariance"]).logpdf(model["data"]["rows"]).sum()
    assert ask(client, "test", model, null_hypothesis=null)["log_bayes_factor_10"] == close(expected)


@pytest.mark.parametrize(
    ("family", "null"),
    [("normal", "mean == 5 and sd == 1"), ("normal", "mean == 5 and sd > 1"), ("multinomial", "p == 0.5")],
)
def test_equalities_that_cannot_be_weighed_are_refused(client, family, null):
    assert pointer(refusal(client, "test", FAMILIES[family], null_hypothesis=null)) == "/null_hypothesis"


def test_a_region_that_no_draw_reaches_has_no_bayes_factor(client):
    votes = typed("multinomial", data={"counts": [5000, 4000, 70]})
    result = ask(client, "test", votes, null_hypothesis="p[0] < p[1] < p[2]", seed=1)
    assert (result["log_bayes_factor_10"], result["probability_null"]) == (None, 0)
    assert 0 < result["probability_null_error"] < 1e-4
    assert result["warnings"][0]["code"] == "too-few-draws"


@pytest.mark.parametrize("null", ["state == 1", "state == middle", "state == 'middle'", "0 < state < 2"])
def test_states_by_name_or_index(client, null):
    result = ask(client, "test", FAMILIES["finite"] | {"data": {"outcomes": [1]}}, null_hypothesis=null)
    assert [result["prior_probability_null"], result["probability_null"]] == close([0.3, 0.5172413793])


@pytest.mark.parametrize("null", ["p", "1 > 0", "p > 2", "p > -1", "p == 1.5", "q > 0.5", "p = 0.5"])
def test_hypotheses_that_say_nothing_are_refused(client, null):
    assert pointer(refusal(client, "test", COIN, null_hypothesis=null)) == "/null_hypothesis"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (COIN, binomial(7, 16)),
        (COIN, of_values("binomial", [1] * 7 + [0] * 8)),
        (of_values("poisson", COUNTS, gamma(3, 2)), of_values("geometric", [*COUNTS[:-1], 9])),
        (FAMILIES["exponential"], of_values("exponential", FAMILIES["exponential"]["data"]["values"], gamma(1, 1))),
    ],
)
def test_models_of_different_observations_are_refused(client, first, second):
    assert pointer(refusal(client, "compare", models=[{"model": first}, {"model": second}])) == "/models/1"


def test_comparing_needs_proper_priors_unless_by_bic(client):
    models = [{"model": FAMILIES["normal_mean"]}, {"model": of_values("normal", MEASUREMENTS[::-1])}]
    assert refusal(client, "compare", models=models)["code"] == "improper-prior"
    deviance = -2 * stats.norm(*stats.norm.fit(MEASUREMENTS)).logpdf(MEASUREMENTS).sum()
    assert ask(client, "compare", models=models, evidence="bic")["models"][1]["bic"] == close(
        deviance + 2 * math.log(8)
    )


def test_models_without_a_prior_probability_share_the_rest(client):
    result = ask(client, "compare", models=[{"model": COIN, "prior_probability": 0.6}, *[{"model": COIN}] * 2])
    assert [model["probability"] for model in result["models"]] == close([0.6, 0.2, 0.2])


@pytest.mark.parametrize(
    ("model", "fields", "at"),
    [
        (COIN, {"new": {"exposure": 2}}, "/new/exposure"),
        (COIN, {"at_rows": [[1]]}, "/at_rows"),
        (FAMILIES["mvnormal"], {"at_rows": [[1, 2, 3]]}, "/at_rows/0"),
        (FAMILIES["finite"], {"target": "mean"}, "/target"),
        (typed("correlation"), {}, "/model"),
    ],
)
def test_predictions_that_make_no_sense_are_refused(client, model, fields, at):
    assert pointer(refusal(client, "predict", model, **fields)) == at


def test_predicting_a_trillion_trials(client):
    prediction = ask(client, "predict", COIN, new={"trials": 10**12}, at=[5 * 10**11])["predictions"][0]
    assert np.array(ends(prediction["interval"]) + ends(prediction["hdi"])) / 1e12 == close(
        [0.255530202, 0.6335693543, 0.2523778518, 0.6301968144], 1e-6
    )
    assert prediction["points"][0]["cdf"] == close(AFTER.cdf(0.5))
