"""Estimators of a posterior's log normalising constant, each with its Monte Carlo error."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.diagnostics.weights import smooth
from engine.distributions.numerics import log_sum_exp
from engine.evidence.overlap import Overlap
from engine.sampled import SampledPosterior

APPROXIMATE_METHODS = ("laplace", "vi")  # their draws are not the posterior's, though they can place a proposal
PROPOSALS_PER_DRAW = 5  # a proposal costs one gradient, and a draw several
VALUES_AT_ONCE = 2_000_000
WORST_ERROR = 0.25  # of a log evidence; beyond it, the error's own estimate fails
SLIGHT_ERROR = 0.01  # weights this even are harmless, whatever the shape of their tail
ELLIPSOID_MASS = 0.9
FEWEST_DF = 4.0


class Evidence(NamedTuple):
    log_value: float
    error: float | None  # None for an approximation, whose error no number of draws would remove
    doubt: str | None = None


def bridge(posterior: SampledPosterior) -> Evidence:
    """Meng and Wong's (1996) optimal bridge, with Frühwirth-Schnatter's (2004) error."""
    overlap = Overlap(posterior)
    at_draws = overlap.log_density(overlap.points) - overlap.log_fitted(overlap.points)
    at_proposals = _log_weights(overlap)
    # Autocorrelated draws count for less in the bridge's weights. Any choice is consistent; this is near the best.
    log_balance = math.log(len(at_proposals) / len(at_draws) * (1 if posterior.independent else 2))
    estimate = float(np.median(at_draws))
    for _ in range(200):
        from_proposals = special.log_expit(at_proposals - estimate - log_balance)
        from_draws = special.log_expit(estimate + log_balance - at_draws)
        step = _log_mean(from_proposals) - _log_mean(from_draws) + log_balance
        if not abs(step) > 1e-9:
            break
        estimate += step
    errors = _relative_error(from_proposals), _relative_error(from_draws, overlap)
    return _judged(overlap, estimate, math.hypot(*errors))


def importance(posterior: SampledPosterior) -> Evidence:
    """The mean weight of draws from a Student t. In many dimensions, heavy tails would waste nearly all of them."""
    overlap = Overlap(posterior)
    log_weights = _log_weights(overlap, df=max(FEWEST_DF, overlap.size))
    return _judged(overlap, _log_mean(log_weights), _relative_error(log_weights), log_weights)


def gelfand_dey(posterior: SampledPosterior) -> Evidence:
    """The mean of h / posterior over the draws is 1 / evidence. h is a normal with its tails cut off (Geweke, 1999)."""
    overlap = Overlap(posterior)
    reach = special.chdtri(overlap.size, 1 - ELLIPSOID_MASS) if overlap.size else math.inf

    def is_inside(points: Floats) -> np.ndarray:
        return overlap.distances(points)[0] < reach

    points = overlap.points
    log_ratios = np.where(is_inside(points), overlap.log_fitted(points) - overlap.log_density(points), -math.inf)
    # No draw goes where the posterior is zero, so h must be cut off there too.
    trials = overlap.propose(len(points))
    is_possible = np.isfinite(overlap.log_density(trials[is_inside(trials)]))
    log_possible = np.where(is_possible, 0, -math.inf)
    log_mass = _log_mean(log_possible) + (math.log(ELLIPSOID_MASS) if overlap.size else 0)
    error = math.hypot(_relative_error(log_ratios, overlap), _relative_error(log_possible))
    return _judged(overlap, log_mass - _log_mean(log_ratios), error, log_ratios)


ESTIMATORS: dict[str, Callable[[SampledPosterior], Evidence]] = {
    "bridge": bridge,
    "importance": importance,
    "gelfand_dey": gelfand_dey,
}


def _log_weights(overlap: Overlap, df: float = math.inf) -> Floats:
    count, width = overlap.points.shape
    total, step = PROPOSALS_PER_DRAW * count, max(VALUES_AT_ONCE // width, 1)
    batches = (overlap.propose(min(step, total - start), df) for start in range(0, total, step))
    return np.concatenate([overlap.log_density(points) - overlap.log_fitted(points, df) for points in batches])


def _log_mean(log_terms: Floats) -> float:
    return log_sum_exp(log_terms) - math.log(max(len(log_terms), 1))


def _relative_error(log_terms: Floats, overlap: Overlap | None = None) -> float:
    """Of the terms' mean. With `overlap` they are of its draws, and so may be autocorrelated."""
    if not math.isfinite(log_mean := _log_mean(log_terms)):
        return math.inf
    terms = np.exp(log_terms - log_mean)
    if overlap is None:
        return float(terms.std() / math.sqrt(len(terms)))
    return overlap.posterior.standard_error(terms.reshape(overlap.shape))


def _judged(overlap: Overlap, log_value: float, error: float, log_weights: Floats | None = None) -> Evidence:
    doubt = None
    if overlap.lost > len(overlap.points) / 1_000:
        doubt = f"{overlap.lost} draws have rounded onto a parameter's bound"
    elif not (math.isfinite(log_value) and error <= WORST_ERROR):
        doubt = "the posterior is too far from normal for this many draws"
    elif log_weights is not None and error > SLIGHT_ERROR and not (weights := smooth(log_weights)).are_reliable:
        doubt = f"a few weights dominate (Pareto k is {weights.pareto_k:.2f}), so the error is larger than it seems"
    return Evidence(log_value, error, doubt)
