"""Inputs of the kinds that have broken other Bayesian software. The references are from mpmath."""

import json
import math

import mpmath
import pytest

from tests.exact.asking import FLAT, ask, beta, binomial, close, ends, gamma, of_values, pointer, refusal, typed


def t_test(client, alternative=None, **data):
    return ask(client, "test", typed("effect_size", data=data), null_hypothesis="effect == 0", alternative=alternative)


def test_a_bayes_factor_too_large_for_a_double(client):
    result = t_test(client, t=55, n1=1800, n2=1800)
    assert (result["log_bayes_factor_10"], result["bayes_factor_10"]) == (close(1092.677839), None)


@pytest.mark.parametrize(
    ("t", "both", "greater", "less"),
    [(0.8, 0.2817694625, 0.4363313341, 0.127207591), (6.5, 17708.13033, 35416.21726, 0.04340182386)],
)
def test_one_sided_t_tests(client, t, both, greater, less):
    def bayes_factors(t):
        return [t_test(client, side, t=t, n1=25)["bayes_factor_10"] for side in (None, "effect > 0", "effect < 0")]

    assert bayes_factors(t) == close([both, greater, less])
    assert bayes_factors(-t) == close([both, less, greater])


def test_a_correlation_on_the_wrong_side(client):
    model = typed("correlation", data={"r": -0.8, "n": 90})
    results = [
        ask(client, "test", model, null_hypothesis="rho == 0", alternative=side)
        for side in (None, "rho > 0", "rho < 0")
    ]
    assert [result["bayes_factor_10"] for result in results] == close([1.631942831e18, 0.01403105516, 3.263885663e18])


@pytest.mark.parametrize("shift", [0, -100_000])
def test_model_probabilities_that_overflow(client, shift):
    models = [
        {"model": typed("finite", data={"log_likelihoods": [log_evidence + shift]}), "prior_probability": probability}
        for log_evidence, probability in [(0, 0.4), (2400, 0.3), (2401.5, 0.2), (2398, 0.1)]
    ]
    compared = ask(client, "compare", models=models)["models"]
    assert [model["probability"] for model in compared] == close([0, 0.2479602496, 0.7408538269, 0.01118592354])
    assert compared[0]["log_probability"] == close(-2401.106805)
    assert compared[1]["bayes_factor"] is None


def test_a_point_null_needs_a_proper_prior(client):
    def model(prior):
        return of_values("normal_mean", [0.9, -0.3, 1.4, 0.6, 0.2, 1.1, -0.5, 1.0], prior, sd=1)

    problem = refusal(client, "test", model(FLAT), null_hypothesis="mean == 0")
    assert problem["code"] == "improper-prior"
    assert "proper prior" in problem["detail"]
    for sd, expected in (1, 0.9772070422), (1000, 0.001185635616):
        result = ask(client, "test", model(typed("normal", mean=0, sd=sd)), null_hypothesis="mean == 0")
        assert result["bayes_factor_10"] == close(expected)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ({"x": [3, 3, 3, 3]}, "no spread"),
        ({"x": [0.1, 0.1, 0.1]}, "no spread"),
        ({"x": [0, 0]}, "no spread"),
        ({"x": [0.1 + 0.2, 0.3, 0.3]}, "no spread"),
        ({"x": [1, 1], "y": [2, 2]}, "no spread"),
        ({"x": [2.7]}, "too few"),
        ({"t": 2, "n1": 1, "n2": 1}, "too few"),
    ],
)
def test_a_t_test_without_a_statistic(client, data, reason):
    assert reason in refusal(client, "test", typed("effect_size", data=data), null_hypothesis="effect == 0")["detail"]


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", '"NaN"', "1e999", "true"])
def test_what_is_not_a_finite_number(client, number):
    body = json.dumps({"model": of_values("normal_mean", [1.5, "?", 2.5], sd=1)}).replace('"?"', number)
    reply = client.post("/v1/posterior", content=body, headers={"content-type": "application/json"})
    assert reply.status_code in (400, 422)
    assert json.loads(reply.text, parse_constant=pytest.fail)["status"] == reply.status_code


def test_fractional_counts(client):
    assert pointer(refusal(client, "posterior", of_values("poisson", [3, 0, 6.7]))) == "/model/data/values/2"
    assert pointer(refusal(client, "posterior", binomial(0.35, 20))) == "/model/data/successes"


@pytest.mark.parametrize(
    ("successes", "trials"), [(3 * 10**15, 9 * 10**15), (2, 9 * 10**15), (999, 10**9), (10**15,) * 2]
)
def test_evidence_at_extreme_counts(client, successes, trials):
    with mpmath.workdps(50):
        evidence = mpmath.binomial(trials, successes) * mpmath.beta(successes + 2, trials - successes + 3) * 12
        expected = float(mpmath.log(evidence))
    assert ask(client, "posterior", binomial(successes, trials, beta(2, 3)))["log_evidence"] == close(expected)


def test_poisson_evidence_at_extreme_counts(client):
    counts = [10**14, 10**14 + 10**7]
    with mpmath.workdps(50):
        shape, rate = 2 + sum(counts), 2 + mpmath.mpf(1e-14)
        expected = mpmath.loggamma(shape) - shape * mpmath.log(rate) + 2 * mpmath.log(1e-14)
        expected = float(expected - sum(mpmath.loggamma(count + 1) for count in counts))
    assert ask(client, "posterior", of_values("poisson", counts, gamma(2, 1e-14)))["log_evidence"] == close(expected)


def test_the_counts_at_which_scipy_misplaces_a_quantile(client):
    interval = ask(client, "posterior", binomial(999, 10**9))["parameters"]["p"]["interval"]
    limit = ask(client, "posterior", typed("poisson", prior=gamma(1000, 1e9)))["parameters"]["rate"]["interval"]
    assert ends(interval) == close(ends(limit), 1e-6)


def test_missing_moments_are_null(client):
    result = ask(client, "posterior", of_values("normal", [1, 2, 4]))
    moments = {name: (summary["mean"], summary["sd"]) for name, summary in result["parameters"].items()}
    sd = math.sqrt(7 / 3 * math.pi)  # the root of an inverse gamma of shape 1 and scale 7/3
    assert moments == {"mean": (close(7 / 3), None), "variance": (None, None), "sd": (close(sd), None)}
    assert [warning["code"] for warning in result["warnings"]] == ["missing-moment"]
