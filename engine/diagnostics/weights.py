"""Pareto-smoothed importance weights (Vehtari, Simpson, Gelman, Yao and Gabry, 2024), and whether to trust them."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.diagnostics.pareto import fit_pareto

HIGHEST_K = 0.7

_SHORTEST_TAIL = 5
_ROUNDING = 1e-5  # a tail of log ratios no longer than this is flat, and its shape is noise
_NEARLY_EQUAL = 0.95  # of the draws: with this effective size the weights hardly matter, whatever their tail's shape


class Weights(NamedTuple):
    log_weights: Floats  # smoothed, and scaled so that the weights add up to 1
    pareto_k: float  # inf if there are too few draws to tell
    ess: float
    log_mean: float  # of the smoothed ratios: the log of the target's integral, if the proposal's is 1

    @property
    def log_mean_error(self) -> float:
        return math.sqrt(max(1 / self.ess - 1 / len(self.log_weights), 0.0))

    @property
    def are_reliable(self) -> bool:
        count = len(self.log_weights)
        highest = min(1 - 1 / math.log10(max(count, 2)), HIGHEST_K)  # fewer draws cope with less
        return self.pareto_k <= highest or (math.isfinite(self.pareto_k) and self.ess > _NEARLY_EQUAL * count)


def smooth(log_ratios: Floats, efficiency: float = 1.0) -> Weights:
    """Ratios may be -inf, but not all of them. `efficiency` is the draws' effective size over their number."""
    count, highest = len(log_ratios), float(log_ratios.max())
    log_weights = log_ratios - highest
    length = math.floor(min(count / 5, 3 * math.sqrt(count / efficiency)))
    shape = math.inf
    if length >= _SHORTEST_TAIL:
        largest = np.argpartition(log_weights, -length - 1)[-length - 1 :]
        largest = largest[np.argsort(log_weights[largest])]
        shape = _smooth_tail(log_weights, largest[1:], float(log_weights[largest[0]]))
    log_sum = math.log(np.exp(log_weights).sum())
    log_weights -= log_sum
    return Weights(log_weights, shape, float(1 / np.exp(2 * log_weights).sum()), highest + log_sum - math.log(count))


def _smooth_tail(log_weights: Floats, rising: np.ndarray, log_cutoff: float) -> float:
    """Replace the weights at `rising` by the fitted tail's quantiles, and return its shape."""
    if log_cutoff > -_ROUNDING:
        return 0.0
    cutoff = math.exp(log_cutoff)
    excesses = np.exp(log_weights[rising]) - cutoff
    rising, excesses = rising[excesses > 0], excesses[excesses > 0]  # a discrete target's weights tie
    count = len(rising)
    if count < _SHORTEST_TAIL:
        return math.inf
    if excesses[0] > (1 - _ROUNDING) * excesses[-1]:
        return 0.0
    shape, scale = fit_pareto(excesses)
    if not (math.isfinite(shape) and scale > 0):
        return math.inf
    shape = (count * shape + 5) / (count + 10)  # the paper's weak pull towards ½
    spans = -np.log1p(-(np.arange(count) + 0.5) / count)
    with np.errstate(over="ignore"):
        log_weights[rising] = np.log(cutoff + scale * spans * special.exprel(shape * spans)).clip(max=0.0)
    return shape
