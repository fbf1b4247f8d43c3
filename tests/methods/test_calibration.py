"""Simulation-based calibration (Talts et al., 2018): a truth drawn from the prior ranks uniformly among the draws."""

import numpy as np
import pytest
from scipy import stats

from engine.graph import build
from engine.language.compiler import compile_program
from engine.samplers import target, transforms
from engine.samplers.gibbs import moves, ridges
from engine.samplers.gibbs.sampler import Gibbs
from engine.samplers.metropolis import adapted_walk
from engine.samplers.nuts import Nuts, NutsSettings
from engine.samplers.run import Sampling
from engine.table import Table
from engine.warm_up import warm_up

REPLICATIONS, ROWS, RANKS, THINNING = 200, 2, 10, 15
# So few rows leave the prior, and with it each Jacobian, much to say. Gibbs draws only `mu` exactly.
STATEMENTS = [
    "mu ~ normal(0, 1)",
    "sigma ~ lognormal(0, 1.5)",
    "p ~ beta(2, 2)",
    "y ~ normal(mu, sigma)",
    "k ~ bernoulli(0.1 + 0.8 * p)",
]
SAMPLERS = {
    "nuts": lambda program, sampling: Nuts(program, sampling, NutsSettings()).run(),
    "gibbs": lambda program, sampling: Gibbs(program, sampling).run(),
    "metropolis": lambda program, sampling: adapted_walk(program, sampling, None),
}


def uniformity(sampler):
    """For each parameter, the p-value of its ranks."""
    warm_up()
    rng, ranks = np.random.default_rng(0), []
    for seed in range(REPLICATIONS):
        mu, sigma, p = truth = np.array([rng.normal(), rng.lognormal(0, 1.5), rng.beta(2, 2)])
        table = Table({"y": rng.normal(mu, sigma, ROWS), "k": 1.0 * (rng.random(ROWS) < 0.1 + 0.8 * p)})
        sampling = Sampling(seed, chains=1, draws=(RANKS - 1) * THINNING, warmup=150)
        draws = sampler(compile_program(STATEMENTS, ["y", "k"], table), sampling).draws.values[:, 0, ::THINNING]
        ranks.append((draws < truth[:, None]).sum(axis=1))
    return [stats.chisquare(np.bincount(column, minlength=RANKS)).pvalue for column in np.transpose(ranks)]


@pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)
def test_ranks_are_uniform(sampler):
    assert min(uniformity(sampler)) > 0.001


@pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)
def test_ranks_are_not_uniform_once_the_jacobians_are_dropped(sampler, monkeypatch):
    def without_jacobian(parameter, free):
        return transforms.constrain(parameter, free)._replace(log_jacobian=build.ZERO)

    for module in (target, moves, ridges):
        monkeypatch.setattr(module, "constrain", without_jacobian)
    assert min(uniformity(sampler)) < 1e-5
