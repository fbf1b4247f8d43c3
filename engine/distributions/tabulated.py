"""A distribution on the whole line that is known only by its unnormalised log density."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from engine.arrays import Floats
from engine.distributions.base import Distribution, Values
from engine.distributions.numerics import LEGENDRE_NODES, log_sum_exp, panel_nodes, peak

NEGLIGIBLE = 45.0  # a panel this far below the highest, in log mass, is left out
TOLERANCE = 1e-12  # of one panel's polynomial, as a share of the whole mass
MOST_ROUNDS, MOST_PANELS = 60, 400
DOUBLINGS = np.exp2(np.arange(64))

_ORDER = len(LEGENDRE_NODES)
_POWERS = np.arange(_ORDER + 1)
# From a panel's values at its nodes to the coefficients of the polynomial through them.
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(LEGENDRE_NODES, _ORDER - 1)).T
_TO_POWERS = np.linalg.inv(np.vander(LEGENDRE_NODES, increasing=True)).T


def _powers(x: Values) -> Floats:
    return np.vander(np.ravel(x), _ORDER + 1, increasing=True).reshape(*np.shape(x), _ORDER + 1)


class Landmark(NamedTuple):
    """A place where the density has a feature, and how wide that is."""

    centre: float
    width: float


class Panels(NamedTuple):
    """Rising intervals, and at each one's Gauss-Legendre nodes, the weight and the log density."""

    ends: Floats  # (panel, 2)
    nodes: Floats
    weights: Floats
    heights: Floats

    @property
    def log_total(self) -> float:
        return log_sum_exp(self.heights + np.log(self.weights))


class Tabulated(Distribution):
    """The density is a polynomial on each of some panels, which are halved until that is true to twelve digits."""

    least_area = 1e-9

    def __init__(self, log_kernel: Callable[[Floats], Floats], landmarks: Sequence[Landmark]) -> None:
        self.log_kernel = log_kernel
        offsets = np.concatenate([-DOUBLINGS, [0], DOUBLINGS])
        self._edges = np.unique([centre + width * offsets for centre, width in landmarks])
        self._edge_heights = log_kernel(self._edges)
        self._panels = self._cover(self._edges, self._edge_heights)
        self.log_normaliser = self._panels.log_total

    def moments(self) -> tuple[float, float]:
        _, nodes, weights, heights = self._panels
        masses = weights * np.exp(heights - self.log_normaliser)
        mean = float((nodes * masses).sum() / masses.sum())
        return mean, math.sqrt((np.square(nodes - mean) * masses).sum())

    def mode(self) -> float:
        best = int(self._panels.heights.argmax())
        return peak(self.log_kernel, self._panels.nodes.ravel()[max(best - 2, 0) : best + 3])

    def log_density(self, x: Values) -> Values:
        return (self.log_kernel(np.asarray(x, float)) - self.log_normaliser)[()]

    def log_mass(self, lower: float, upper: float) -> float:
        lower, upper = max(lower, self._edges[0]), min(upper, self._edges[-1])
        if lower >= upper:
            return -math.inf
        if (mass := self.cdf(upper) - self.cdf(lower)) > 1e-3:
            return math.log(mass)
        # Panels of its own suit a tail however far out.
        is_inside = (self._edges > lower) & (self._edges < upper)
        first, last = self.log_kernel(np.array([lower, upper]))
        edges, heights = np.r_[lower, self._edges[is_inside], upper], np.r_[first, self._edge_heights[is_inside], last]
        return min(self._cover(edges, heights).log_total - self.log_normaliser, 0.0)

    def cdf(self, x: Values) -> Values:
        start, stop = self._panels.ends.T
        panel = np.maximum(start.searchsorted(x, "right") - 1, 0)
        position = np.clip(2 * (x - start[panel]) / (stop - start)[panel] - 1, -1, 1)
        return np.clip(np.vecdot(self._integrals[panel], _powers(position)), 0, 1)

    def sf(self, x: Values) -> Values:
        return 1 - self.cdf(x)

    def quantile(self, probability: Values) -> Values:
        probability = np.clip(probability, self.least_area / 100, 1 - self.least_area / 100)
        place = np.interp(probability, *self._rough_inverse)
        panel = np.minimum(place // 2, len(self._integrals) - 1).astype(int)
        position, integral = place - 2 * panel - 1, self._integrals[panel]
        derivative = integral[..., 1:] * _POWERS[1:]
        for _ in range(4):  # Newton's method, from a start that is good to three digits
            powers = _powers(position)
            step = (np.vecdot(integral, powers) - probability) / np.vecdot(derivative, powers[..., :-1])
            position = np.clip(position - step, -1, 1)
        start, stop = self._panels.ends.T
        return start[panel] + (position + 1) / 2 * (stop - start)[panel]

    def upper_quantile(self, tail: Values) -> Values:
        return self.quantile(1 - tail)

    @cached_property
    def _integrals(self) -> Floats:
        """The distribution function in each panel, as coefficients of the powers of a position from -1 to 1."""
        ends, _, _, heights = self._panels
        densities = np.exp(heights - self.log_normaliser) * np.diff(ends) / 2
        integrals = np.pad(densities @ _TO_POWERS / _POWERS[1:], ((0, 0), (1, 0)))
        integrals[:, 0] = -integrals @ (-1.0) ** _POWERS
        masses = integrals.sum(axis=1)
        integrals[:, 0] += np.cumsum(masses) - masses
        return integrals / masses.sum()

    @cached_property
    def _rough_inverse(self) -> tuple[Floats, Floats]:
        """The distribution function on a grid of places, where panel i runs from place 2i to 2i + 2."""
        positions = np.linspace(-1, 1, 33)
        areas = np.maximum.accumulate((self._integrals @ _powers(positions).T).ravel())
        return areas, (2 * np.arange(len(self._integrals))[:, None] + 1 + positions).ravel()

    def _cover(self, edges: Floats, heights: Floats) -> Panels:
        """Panels for the mass between the first and last edges, given the log kernel at each."""
        log_bounds = np.maximum(heights[:-1], heights[1:]) + np.log(np.diff(edges))
        panels = self._evaluate(np.column_stack([edges[:-1], edges[1:]])[log_bounds >= log_bounds.max() - NEGLIGIBLE])
        for _ in range(MOST_ROUNDS):
            log_total = panels.log_total
            densities = np.exp(panels.heights - log_total) * np.diff(panels.ends)
            errors = np.abs(densities @ _TO_LEGENDRE[:, -2:]).sum(axis=1)
            is_rough = errors > TOLERANCE + 1e-15 * abs(log_total)  # a large log carries that much rounding error
            if not is_rough.any() or len(errors) > MOST_PANELS:
                break
            start, stop = panels.ends[is_rough].T
            middle = (start + stop) / 2
            ends = np.column_stack([np.r_[start, middle], np.r_[middle, stop]])
            halves = self._evaluate(ends[ends[:, 0] < ends[:, 1]])
            parts = [np.concatenate([old[~is_rough], new]) for old, new in zip(panels, halves, strict=True)]
            order = parts[0][:, 0].argsort()
            panels = Panels(*(part[order] for part in parts))
        return panels

    def _evaluate(self, ends: Floats) -> Panels:
        nodes, weights = panel_nodes(*ends.T)
        return Panels(ends, nodes, weights, self.log_kernel(nodes))
