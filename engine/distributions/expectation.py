"""The expectation of any function of one number: kinks and steps are found, and so is a divergent tail."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.distributions.base import Distribution
from engine.distributions.categorical import Categorical
from engine.distributions.numerics import RULE
from engine.distributions.transformed import NEGLIGIBLE_AREA, RESOLUTION

SPLIT = 8  # a round costs much the same for few panels as for many, so an unsettled panel is cut into several
MOST_PANELS = 256  # in a round; past this, what is left unsettled is rounding noise
MOST_ROUNDS = 12
DIVERGENT_POWER = 1 - 1e-3


def _clenshaw_curtis(intervals: int) -> tuple[Floats, Floats]:
    """On [0, 1]. The ends are nodes, so a step cannot hide between two panels."""
    nodes = -np.cos(np.pi * np.arange(intervals + 1) / intervals)
    weights = np.linalg.solve(np.polynomial.legendre.legvander(nodes, intervals).T, np.eye(intervals + 1)[0])
    return (nodes + 1) / 2, weights


_NODES, _WEIGHTS = _clenshaw_curtis(16)
_COARSE_WEIGHTS = _clenshaw_curtis(8)[1]
_MIDDLE = len(RULE.areas) // 2
_SCORES = special.ndtri(RULE.areas) * np.where(np.arange(len(RULE.areas)) < _MIDDLE, 1, -1)


class Expectations:
    """Expectations under one distribution, by adaptive quadrature over its normal scores."""

    def __init__(self, distribution: Distribution, tolerance: float = 1e-9) -> None:
        self.distribution, self.tolerance = distribution, tolerance
        if isinstance(distribution, Categorical):
            possible = distribution.probabilities > 0
            self._points, self._weights = distribution.values[possible], distribution.probabilities[possible]
            return
        self._points = distribution.nodes()
        self._is_resolved = np.isfinite(self._points) & (RULE.areas >= distribution.least_area)
        for bound in filter(math.isfinite, distribution.support):
            self._is_resolved &= np.abs(self._points - bound) > max(RESOLUTION * abs(bound), 1e-290)

    def __call__(self, function: Callable[[Floats], Floats]) -> float:
        """Infinite if a tail makes it so, or if it overflows; NaN if the function is undefined where there is mass."""
        with np.errstate(all="ignore"):
            heights = function(self._points)
            if isinstance(self.distribution, Categorical):
                return float(heights @ self._weights)
            is_unusable = self._is_resolved & ~np.isfinite(heights)
            if (is_unusable & (RULE.areas > NEGLIGIBLE_AREA)).any():
                return float(heights[is_unusable].sum())
            usable = np.flatnonzero(self._is_resolved & ~is_unusable)
            if len(usable) < 4 or RULE.areas[usable].max() <= 1e-16:  # nearly all the mass rounds to a bound
                return float(np.nan_to_num(heights) @ RULE.weights)
            tails = _tail(heights, usable[0], usable[1], lower=True) + _tail(heights, usable[-1], usable[-2], False)
            if not math.isfinite(tails):
                return tails
            shares = np.abs(heights[usable]) * RULE.areas[usable]
            matters = usable[(shares > 1e-16 * shares.max()) | (RULE.areas[usable] > 1e-16)]
            start, stop = _SCORES[max(matters[0] - 1, usable[0])], _SCORES[min(matters[-1] + 1, usable[-1])]
            return tails + self._integrate(function, start, stop)

    def _integrate(self, function: Callable[[Floats], Floats], start: float, stop: float) -> float:
        count = math.ceil(stop - start)
        width = (stop - start) / count
        starts, settled, allowed = start + width * np.arange(count), 0.0, 0.0
        for _ in range(MOST_ROUNDS):
            scores = starts[:, None] + width * _NODES
            terms = function(self._at(scores.ravel())).reshape(scores.shape) * np.exp(-(scores**2) / 2)
            terms *= width / math.sqrt(2 * math.pi)
            parts = terms @ _WEIGHTS
            allowed = allowed or self.tolerance * float(np.abs(parts).sum())
            is_open = np.abs(parts - terms[:, ::2] @ _COARSE_WEIGHTS) > allowed
            total = settled + float(parts.sum())
            if not 0 < is_open.sum() <= MOST_PANELS // SPLIT:
                break
            settled += float(parts[~is_open].sum())
            width /= SPLIT
            starts = (starts[is_open, None] + width * np.arange(SPLIT)).ravel()
        return total

    def _at(self, scores: Floats) -> Floats:
        """The values at rising normal scores."""
        areas, middle = special.ndtr(-np.abs(scores)), int(scores.searchsorted(0))
        halves = (self.distribution.quantile, areas[:middle]), (self.distribution.upper_quantile, areas[middle:])
        return np.concatenate([quantile(part) for quantile, part in halves if len(part)])


def _tail(heights: Floats, outer: int, inner: int, lower: bool) -> float:
    """What lies beyond the last usable node, where the function is taken to be a power of the tail's area."""
    if (outer < _MIDDLE) != lower:
        return float(heights[outer] * (1 - RULE.areas[outer]))
    growth = heights[outer] / heights[inner]
    power = math.log(growth) / math.log(RULE.areas[inner] / RULE.areas[outer]) if 0 < growth < math.inf else 0.0
    if power > DIVERGENT_POWER:
        return math.copysign(math.inf, heights[outer])
    return float(heights[outer] * RULE.areas[outer] / (1 - power))
