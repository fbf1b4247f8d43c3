"""Effect sizes and correlations, against formulas other than those that the engine uses."""

import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

from tests.exact.asking import MEASUREMENTS, ask, close, ends, typed

OTHERS = [4.1, 5.0, 3.2, 4.8, 5.5, 3.9, 4.4, 4.0]


def log_jzs(t, n, df, scale):
    """The Bayes factor as an integral over the prior's mixing variance g."""

    def log_term(log_g):
        spread = 1 + n * mpmath.exp(log_g) * scale**2
        fit = mpmath.log1p(t**2 / (spread * df)) - mpmath.log1p(mpmath.mpf(t) ** 2 / df)
        return -(mpmath.log(2 * mpmath.pi * spread) + (df + 1) * fit + log_g + mpmath.exp(-log_g)) / 2

    with mpmath.workdps(25):
        return float(mpmath.log(mpmath.quad(lambda u: mpmath.exp(log_term(u)), range(-6, 60, 3), maxdegree=3)))


@pytest.mark.parametrize(
    ("t", "n", "scale"), [(0.0, 2, 0.7), (40.0, 2, 0.7), (-3.0, 5, 1e-3), (4.0, 10**12, 1.0), (5.0, 30, 0.01)]
)
def test_the_jzs_bayes_factor(client, t, n, scale):
    model = typed("effect_size", prior=typed("cauchy", scale=scale), data={"t": t, "n1": n})
    result = ask(client, "test", model, null_hypothesis="effect == 0")
    assert result["log_bayes_factor_10"] == pytest.approx(log_jzs(t, n, n - 1, scale), abs=1e-7)


@pytest.mark.parametrize(("r", "n", "kappa"), [(0.3, 3, 1), (-0.999, 4, 2), (0.6, 40, 0.2), (0.001, 10**7, 1)])
def test_the_correlation_bayes_factor(client, r, n, kappa):
    a, half = mpmath.mpf(1) / kappa, mpmath.mpf(n - 1) / 2
    expected = mpmath.beta(0.5, a + half) / mpmath.beta(0.5, a) * mpmath.hyp2f1(half, half, a + n / 2, r * r)
    model = typed("correlation", prior=typed("stretched_beta", kappa=kappa), data={"r": r, "n": n})
    assert ask(client, "test", model, null_hypothesis="rho == 0")["bayes_factor_10"] == close(float(expected), 1e-7)


def correlation_kernel(rho, r=0.6, n=12):
    series = float(mpmath.hyp2f1(0.5, 0.5, n - 0.5, (1 + rho * r) / 2))
    constant = (n - 2) * math.gamma(n - 1) * (1 - r * r) ** (n / 2 - 2) / math.sqrt(2 * math.pi) / math.gamma(n - 0.5)
    return constant * (1 - rho * rho) ** ((n - 1) / 2) * (1 - rho * r) ** (1.5 - n) * series / 2


def effect_kernel(effect):
    return stats.cauchy.pdf(effect, scale=0.5**0.5) * stats.nct.pdf(2.4, 20, effect * math.sqrt(120 / 22))


@pytest.mark.parametrize(
    ("model", "kernel", "reach"),
    [
        (typed("effect_size", data={"t": 2.4, "n1": 10, "n2": 12}), effect_kernel, (-2.5, 5)),
        (typed("correlation", data={"r": 0.6, "n": 12}), correlation_kernel, (-1, 1)),
    ],
)
def test_posteriors(client, model, kernel, reach):
    def integral(function, start=reach[0], stop=reach[1]):
        return integrate.fixed_quad(np.vectorize(lambda x: function(x) * kernel(x)), start, stop, n=80)[0]

    result = ask(client, "sample", model, seed=1)
    ((name, summary),), evidence = result["parameters"].items(), integral(lambda x: 1)
    assert math.exp(result["log_evidence"]) == close(evidence)
    assert summary["mean"] == close(integral(lambda x: x) / evidence)
    assert summary["sd"] ** 2 == close(integral(lambda x: (x - summary["mean"]) ** 2) / evidence, 1e-7)
    assert integral(lambda x: 1, stop=summary["interval"]["lower"]) / evidence == close(0.025, 1e-7)
    assert integral(lambda x: 1, *ends(summary["hdi"])) / evidence == close(0.95)
    assert kernel(summary["hdi"]["lower"]) == close(kernel(summary["hdi"]["upper"]), 1e-5)
    assert kernel(summary["mode"] - 1e-3) == close(kernel(summary["mode"] + 1e-3), 1e-7)
    assert abs(np.mean(result["draws"][name]) - summary["mean"]) < 4 * summary["sd"] / math.sqrt(4000)


@pytest.mark.parametrize(
    ("name", "raw", "statistic"),
    [
        ("effect_size", {"x": MEASUREMENTS}, {"t": stats.ttest_1samp(MEASUREMENTS, 0).statistic, "n1": 8}),
        (
            "effect_size",
            {"x": MEASUREMENTS, "y": OTHERS[:5]},
            {"t": stats.ttest_ind(MEASUREMENTS, OTHERS[:5]).statistic, "n1": 8, "n2": 5},
        ),
        ("correlation", {"x": MEASUREMENTS, "y": OTHERS}, {"r": stats.pearsonr(MEASUREMENTS, OTHERS)[0], "n": 8}),
    ],
)
def test_raw_data_give_what_their_statistic_does(client, name, raw, statistic):
    (first,), (second,) = (
        ask(client, "posterior", typed(name, data=data))["parameters"].values() for data in (raw, statistic)
    )
    assert ends(first["interval"]) == close(ends(second["interval"]))


def test_without_data_the_answer_is_the_prior(client):
    effect = ask(client, "posterior", typed("effect_size"), level=0.5)["parameters"]["effect"]
    assert (effect["mean"], ends(effect["interval"])) == (None, close([-(0.5**0.5), 0.5**0.5]))
    rho = ask(client, "posterior", typed("correlation"))["parameters"]["rho"]
    assert (rho["mode"], [rho["sd"], *ends(rho["interval"])]) == (None, close([3**-0.5, -0.95, 0.95]))


def test_the_mode_of_a_correlation_next_to_one(client):
    rho = ask(client, "posterior", typed("correlation", data={"r": 0.999999, "n": 5}))["parameters"]["rho"]
    assert rho["hdi"]["lower"] < rho["mode"] < rho["hdi"]["upper"] < 1
