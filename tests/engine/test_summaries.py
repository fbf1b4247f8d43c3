"""Summaries of draws, against ArviZ and against distributions whose answers are known."""

import arviz
import numpy as np
import pytest
from scipy import signal, stats

from engine.control import Control
from engine.diagnostics.summaries import summarise_draws
from engine.draws import Draws, Variable
from engine.summary import SummarySettings


def summarise(chains, settings=None, **kind):
    draws = Draws((Variable("x", **kind),), np.asarray(chains, dtype=float)[None])
    return summarise_draws(draws, settings or SummarySettings(), Control())


def autoregressive(correlation, shape, seed=1):
    return signal.lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=shape))


CHAINS = {
    "independent": autoregressive(0, (4, 1000)),
    "antithetic": autoregressive(-0.7, (4, 1000)),
    "sticky": autoregressive(0.95, (4, 1000)),
    "odd length": autoregressive(0.5, (3, 333)),
    "short": autoregressive(0.5, (2, 9)),
    "one chain apart": autoregressive(0.3, (4, 200)) + np.array([[0], [0], [0], [3]]),
    "one chain wide": autoregressive(0.3, (4, 200)) * np.array([[1], [1], [1], [4]]),
    "long and unmixed": autoregressive(0.9999, (2, 6000)),
    "ties": np.round(autoregressive(0.6, (4, 500))),
    "skewed": np.exp(autoregressive(0.4, (4, 500)) / 2),
}


@pytest.mark.parametrize("name", CHAINS)
def test_diagnostics_equal_arviz(name):
    chains = CHAINS[name]
    summary = summarise(chains).summaries["x"]
    assert summary["r_hat"] == pytest.approx(arviz.rhat(chains), rel=1e-9)
    assert summary["ess_bulk"] == pytest.approx(arviz.ess(chains, method="bulk"), rel=1e-9)
    assert summary["ess_tail"] == pytest.approx(arviz.ess(chains, method="tail", prob=0.05), rel=1e-9)
    assert summary["mcse"] == pytest.approx(arviz.mcse(chains, method="mean"), rel=1e-9)
    assert list(summary["hdi"].values()) == pytest.approx(arviz.hdi(chains.ravel(), prob=0.95))
    assert list(summary["interval"].values()) == pytest.approx(np.quantile(chains, [0.025, 0.975]))
    assert (summary["mean"], summary["sd"]) == pytest.approx((chains.mean(), chains.std(ddof=1)))


def test_a_constant_has_no_diagnostics():
    result = summarise(np.full((4, 100), 2.5))
    summary = result.summaries["x"]
    assert (summary["mean"], summary["sd"], summary["r_hat"], summary["ess_bulk"]) == (2.5, 0, None, None)
    assert result.stuck_chains == []


def test_a_chain_that_never_moves_is_named():
    chains = autoregressive(0, (4, 12))
    chains[3] = 0.1
    assert summarise(chains).stuck_chains == [3]


@pytest.mark.parametrize(
    ("distribution", "has_mean", "has_sd"),
    [
        (stats.norm(), True, True),
        (stats.expon(), True, True),
        (stats.t(4), True, True),
        (stats.lognorm(0.7), True, True),
        (stats.t(1.6), True, False),
        (stats.cauchy(), False, False),
        (stats.invgamma(0.8), False, False),
    ],
)
def test_moments_that_do_not_exist_are_withheld(distribution, has_mean, has_sd):
    result = summarise(distribution.rvs((4, 1000), random_state=3))
    summary = result.summaries["x"]
    assert (summary["mean"] is not None, summary["sd"] is not None) == (has_mean, has_sd)
    assert bool(result.warnings) != has_sd


@pytest.mark.parametrize(("distribution", "mode"), [(stats.norm(3, 2), 3), (stats.gamma(4), 3), (stats.expon(), 0)])
def test_mode_and_density(distribution, mode):
    chains = distribution.rvs((4, 5000), random_state=5)
    summary = summarise(chains, SummarySettings(density_points=40)).summaries["x"]
    assert summary["mode"] == pytest.approx(mode, abs=0.15 * distribution.std())
    values, densities = np.array([list(point.values()) for point in summary["density"]]).T
    assert densities == pytest.approx(distribution.pdf(values), abs=0.12 * distribution.pdf(mode))


def test_discrete_draws_give_shares_and_attained_quantiles():
    summary = summarise([[0, 1, 1, 1], [1, 2, 2, 5]], discrete=True).summaries["x"]
    assert summary["probabilities"] == {"0": 0.125, "1": 0.5, "2": 0.25, "5": 0.125}
    assert (summary["mode"], summary["median"], summary["interval"]) == (1, 1, {"lower": 0, "upper": 5})


def test_undefined_values_are_reported():
    result = summarise([[1, 2, np.nan, 4], [1, 2, 3, 4]])
    assert result.summaries["x"]["median"] is None
    assert [warning["code"] for warning in result.warnings] == ["undefined-value"]
