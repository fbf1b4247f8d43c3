"""Bounds on a contrast's CDF for revenue, by simulation. They need no normal shape, so hold with few orders.

Replications with as many orders differ only in the location and scale of the mean order, so they share their draws.
That makes a bound far cheaper than quadrature.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.distributions.continuous import Beta, StudentT
from engine.questions.ab_test.arms import Revenue

DRAWS = 8192
CHANCE_OF_A_MISS = 1e-8  # for each bound


@lru_cache(maxsize=256)
def _shares(stream: int, alpha: float, beta: float) -> Floats:
    return Beta(alpha, beta).draw(np.random.default_rng([stream, 0]), DRAWS)


@lru_cache(maxsize=256)
def _scores(stream: int, df: float) -> Floats:
    return np.random.default_rng([stream, 1]).standard_t(df, DRAWS)


def _draws(stream: int, share: Beta, amount: StudentT) -> Floats:
    return _shares(stream, share.alpha, share.beta) * (amount.location + amount.scale * _scores(stream, amount.df))


def count_below(control: Revenue, arm: Revenue, is_lift: bool, x: float) -> int:
    """In how many of the draws the difference, or the lift, is at most `x`."""
    first, second = _draws(0, control.share, control.amount), _draws(1, arm.share, arm.amount)
    return int(np.count_nonzero((second / first - 1 if is_lift else second - first) <= x))


def chance_bounds(hits: Floats) -> tuple[Floats, Floats]:
    """Clopper and Pearson's, on the probability behind each such count."""
    misses = DRAWS - hits
    low = np.where(hits > 0, special.betaincinv(hits, misses + 1, CHANCE_OF_A_MISS), 0.0)
    return low, np.where(misses > 0, 1 - special.betaincinv(misses, hits + 1, CHANCE_OF_A_MISS), 1.0)
