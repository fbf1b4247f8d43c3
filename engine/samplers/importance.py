"""Importance sampling and the independence sampler: two uses of one pool of draws from a proposal."""

import numpy as np

from engine.arrays import Floats, Integers
from engine.diagnostics.weights import HIGHEST_K, Weights, smooth
from engine.draws import Draws
from engine.errors import Caveat
from engine.kernels.walks import accept_in_turn
from engine.language.program import Program
from engine.samplers.approximation import Pool, draw_pool
from engine.samplers.proposals import Proposal
from engine.samplers.run import Run, Sampling

DEFAULT_WARMUP = 200


def importance(program: Program, sampling: Sampling, proposal: Proposal) -> Run:
    """Self-normalised and Pareto-smoothed. The draws are resampled, so that each counts the same."""
    pool = draw_pool(proposal.target, proposal.draw, sampling.chains * sampling.draws, sampling)
    weights = smooth(pool.log_ratios)
    # Systematic resampling adds the least noise. It leaves repeats side by side, as a Markov chain does, so the
    # usual effective sizes and Monte Carlo errors hold for these draws, here and wherever they are taken.
    count = len(pool.log_ratios)
    marks = (np.arange(count) + sampling.rngs(1)[0].random()) / count
    shares = np.cumsum(np.exp(weights.log_weights))
    chosen = np.searchsorted(shares / shares[-1], marks, side="right").reshape(sampling.chains, -1)
    run = _outcome("importance", program, proposal, pool, weights, chosen)
    run.diagnostics["ess"] = weights.ess
    return run


def independence(program: Program, sampling: Sampling, proposal: Proposal) -> Run:
    """Metropolis–Hastings with a proposal that ignores the current state (Tierney, 1994)."""
    warmup = DEFAULT_WARMUP if sampling.warmup is None else sampling.warmup
    length = 1 + warmup + sampling.draws
    pool = draw_pool(proposal.target, proposal.draw, sampling.chains * length, sampling)
    states, chances = np.empty((sampling.chains, length), dtype=np.int64), np.empty((sampling.chains, length))
    possible = np.flatnonzero(pool.log_ratios > -np.inf)
    for chain, rng in enumerate(sampling.rngs(1)):
        start = int(rng.choice(possible))
        thresholds = rng.standard_exponential(length)
        accept_in_turn(pool.log_ratios, start, chain * length, thresholds, states[chain], chances[chain])
    kept = slice(length - sampling.draws, None)
    run = _outcome("independence", program, proposal, pool, smooth(pool.log_ratios), states[:, kept])
    run.diagnostics |= {"warmup": warmup, "acceptance_rate": float(chances[:, kept].mean())}
    return run


def _outcome(method: str, program: Program, proposal: Proposal, pool: Pool, weights: Weights, chosen: Integers) -> Run:
    values: Floats = pool.values[:, chosen]
    draws = Draws(tuple(program.reported), values, {"lp": pool.log_densities[chosen]})
    return Run(method, draws, {"pareto_k": weights.pareto_k}, [*weight_doubts(weights), *proposal.doubts(draws)])


def weight_doubts(weights: Weights) -> list[Caveat]:
    if weights.are_reliable:
        return []
    message = (
        f"Pareto k is {weights.pareto_k:.2f}: above {HIGHEST_K}, or less for few draws, a handful of them decide the "
        "answer. The proposal needs heavier tails than the posterior, and to sit where the posterior does."
    )
    return [{"code": "high-pareto-k", "message": message}]
