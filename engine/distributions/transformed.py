"""The distribution of a monotone function of one number.

Quantiles pass through the function. Nothing else does: moments come from quadrature, and the mode and the HDI from
the density with its Jacobian.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution, Values
from engine.distributions.numerics import RULE, SUBDIVISIONS, Rule, normal_score_rule, peak, subdivided

Function = Callable[[Floats], Floats]

NEGLIGIBLE_AREA = 1e-13  # the function may turn back, or be undefined, in a tail this small
STRICT_AREA = 1e-3  # and may be flat in one this small
RESOLUTION = 1e-10  # nearer a bound than this share of it, a node's distance from the bound has few digits left
TAIL_RATIO = 4.0  # between the three tail areas that a tail's power is judged from
FINE_RULE = normal_score_rule(32)  # for a function with a kink, which the usual rule integrates to three digits
STENCIL = np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12


class Tail(NamedTuple):
    """A generalised Pareto tail: as the area falls below `area`, the function grows like area^-power."""

    area: float
    value: float
    scale: float
    power: float

    def at(self, areas: Values) -> Values:
        depth = np.log(self.area / areas)
        return self.value + self.scale * (np.expm1(self.power * depth) / self.power if self.power else depth)


class Transformed(Distribution):
    """`function` of `base`, where it is strictly monotone from node `first` to node `last` of `base.nodes()`."""

    def __init__(self, base: Distribution, function: Function, nodes: Floats, first: int, last: int) -> None:
        self.base, self.function = base, function
        self._nodes, self._areas = nodes[first : last + 1], RULE.areas[[first, last]]
        self._images = self._at(self._nodes)
        self.rising = bool(self._images[-1] > self._images[0])

    @classmethod
    def if_monotone(cls, base: Distribution, function: Function) -> Transformed | None:
        """None unless `function`, which must be continuous where it is finite, only rises or only falls."""
        nodes, middle = base.nodes(), len(RULE.areas) // 2
        with np.errstate(all="ignore"):
            images = function(subdivided(nodes))
            at_nodes = images[::SUBDIVISIONS]
            rises = np.diff(images).reshape(-1, SUBDIVISIONS) * np.sign(at_nodes[middle + 1] - at_nodes[middle])
            is_resolved = np.isfinite(nodes) & (RULE.areas >= base.least_area)
            for bound in filter(math.isfinite, base.support):
                is_resolved &= np.abs(nodes - bound) > max(RESOLUTION * abs(bound), 1e-290)
            turns = ~(rises >= -1e-14 * np.abs(at_nodes[:-1, None])).all(axis=1)
            is_sound = ~turns & (rises.sum(axis=1) > 0) & np.isfinite(rises).all(axis=1)
        is_sound &= is_resolved[:-1] & is_resolved[1:]
        areas = np.maximum(RULE.areas[:-1], RULE.areas[1:])
        is_overflow = np.isinf(at_nodes[:-1]) | np.isinf(at_nodes[1:])
        if np.any(turns & ~is_overflow & (areas > max(NEGLIGIBLE_AREA, base.least_area))):
            return None
        breaks = np.flatnonzero(~is_sound)
        first, last = breaks[breaks < middle].max(initial=-1) + 1, breaks[breaks >= middle].min(initial=len(nodes) - 1)
        if max(RULE.areas[first], RULE.areas[last]) > STRICT_AREA:
            return None
        return cls(base, function, nodes, int(first), int(last))

    @cached_property
    def support(self) -> tuple[float, float]:
        lower, upper = self._at(np.array(self.base.support)[:: 1 if self.rising else -1]).tolist()
        return lower if lower <= self._images.min() else -math.inf, upper if upper >= self._images.max() else math.inf

    def moments(self) -> tuple[float | None, float | None]:
        mean, sd, is_settled = self._moments(RULE)
        return (mean, sd) if is_settled else self._moments(FINE_RULE)[:2]

    @np.errstate(all="ignore")
    def mode(self) -> float | None:
        x = self._inner_nodes()
        heights = self._log_density_at(x)
        if np.ptp(heights) < 1e-7 or min(heights[0] - heights[1], heights[-1] - heights[-2]) > 1e-7:
            return None  # flat, or with a peak at each end
        for end, bound in zip((0, -1), self.support[:: 1 if self.rising else -1], strict=True):
            if heights[end] > heights.max() - 1e-7 and math.isfinite(bound):
                return bound
        return float(self._at(peak(self._log_density_at, x)))

    def log_density(self, y: Values) -> Values:
        is_inside = (y >= self.support[0]) & (y <= self.support[1])
        return np.where(is_inside, self._log_density_at(self.inverse(y)), -math.inf)[()]

    def log_mass(self, lower: float, upper: float) -> float:
        return self.base.log_mass(*sorted(self.inverse(np.array([lower, upper])).tolist()))

    def cdf(self, y: Values) -> Values:
        return (self.base.cdf if self.rising else self.base.sf)(self.inverse(y))

    def sf(self, y: Values) -> Values:
        return (self.base.sf if self.rising else self.base.cdf)(self.inverse(y))

    def quantile(self, probability: Values) -> Values:
        return self._in_order((self.base.quantile if self.rising else self.base.upper_quantile)(probability))

    def upper_quantile(self, tail: Values) -> Values:
        return self._in_order((self.base.upper_quantile if self.rising else self.base.quantile)(tail))

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return self._at(self.base.draw(rng, size))

    def inverse(self, y: Values) -> Values:
        """By bisection between the nodes on either side, or between the last node and the end of the support."""
        sign = 1 if self.rising else -1
        ends = np.nan_to_num(self.base.support, posinf=self._nodes[-1], neginf=self._nodes[0])
        brackets = np.concatenate([ends[:1], self._nodes, ends[1:]])
        place = (sign * self._images).searchsorted(sign * y)
        below, above = brackets[place], brackets[place + 1]
        for _ in range(54):
            middle = (below + above) / 2
            is_past = sign * self._at(middle) >= sign * y
            below, above = np.where(is_past, below, middle), np.where(is_past, middle, above)
        first, last = self.support[::sign]
        x = np.where(sign * y <= sign * first, self.base.support[0], above)
        return np.where(sign * y >= sign * last, self.base.support[1], x)[()]

    def log_slope(self, x: Values) -> Values:
        """Of the function's absolute derivative, from differences over a step that doubles hold exactly."""
        floor, ceiling = self.base.support
        lower, upper = self.base.quantile(np.array([0.25, 0.75]))
        room = np.minimum(upper - lower + np.abs(x - lower), np.minimum(x - floor, ceiling - x))
        step = np.exp2(np.floor(np.log2(np.maximum(room / 500, np.abs(np.spacing(x))))))
        offsets, weights = STENCIL
        return np.log(np.abs(self._at(x[..., None] + step[..., None] * offsets) @ weights) / step)

    def _inner_nodes(self) -> Floats:
        """Those at which differences of the function keep enough digits to compare densities."""
        is_inner = np.minimum(self.base.cdf(self._nodes), self.base.sf(self._nodes)) > 1e-9
        is_precise = is_inner & (np.abs(np.gradient(self._images)) > 1e-5 * np.abs(self._images))
        return self._nodes[is_precise if is_precise.sum() > len(self._nodes) // 4 else is_inner]

    def _at(self, x: Values) -> Values:
        with np.errstate(all="ignore"):
            return self.function(np.ravel(x)).reshape(np.shape(x))[()]

    def _in_order(self, x: Values) -> Values:
        """The function, kept from turning back in the negligible tails beyond the nodes."""
        further, nearer = (np.fmax, np.fmin) if self.rising else (np.fmin, np.fmax)
        images = self._at(x)
        images = np.where(x > self._nodes[-1], further(images, self._images[-1]), images)
        return np.where(x < self._nodes[0], nearer(images, self._images[0]), images)[()]

    def _log_density_at(self, x: Values) -> Values:
        """The log density of the function's value at x."""
        with np.errstate(all="ignore"):
            return self.base.log_density(x) - self.log_slope(np.asarray(x))

    @cached_property
    def _tails(self) -> list[Tail]:
        tails = []
        for area, quantile in zip(self._areas, (self.base.quantile, self.base.upper_quantile), strict=True):
            outer, middle, inner = self._at(quantile(area * TAIL_RATIO ** np.arange(3))).tolist()
            # Steps that are lost in rounding belong to a function that has levelled off.
            growth = (outer - middle) / (middle - inner) if abs(middle - inner) > 1e-12 * abs(middle) else 0
            if growth <= 0:
                tails.append(Tail(area, outer, 0, 0))
                continue
            power = math.log(growth, TAIL_RATIO)
            scale = (outer - middle) * (power / (1 - 1 / growth) if power else 1 / math.log(TAIL_RATIO))
            tails.append(Tail(area, outer, scale, power))
        return tails

    def _moments(self, rule: Rule) -> tuple[float | None, float | None, bool]:
        """The mean and sd, and whether every second node gives the same."""
        power = max(tail.power for tail in self._tails)
        if power > 1 - 1e-4:
            return None, None, True
        images, middle = self._at(self.base.nodes(rule)).copy(), len(rule.areas) // 2
        with np.errstate(all="ignore"):
            for tail, side in zip(self._tails, (slice(middle), slice(middle, None)), strict=True):
                images[side] = np.where(rule.areas[side] < tail.area, tail.at(rule.areas[side]), images[side])
            offsets = images - images[middle]
            # What lies beyond the last nodes matters only to a moment that barely exists.
            beyond = [(offsets[end], tail.power) for end, tail in zip((0, -1), self._tails, strict=True)]
            shift = offsets @ rule.weights + sum(rule.areas[0] * offset / (1 - k) for offset, k in beyond)
            error = abs(2 * offsets[::2] @ rule.weights[::2] - shift) / (np.abs(offsets) @ rule.weights)
            sd = None
            if power < 0.5 - 1e-4:
                scaled = ((offsets - shift) * np.sqrt(rule.weights)).tolist()
                sd = math.hypot(*scaled, *(offset * math.sqrt(rule.areas[0] / (1 - 2 * k)) for offset, k in beyond))
                error += abs(np.sqrt(2) * math.hypot(*scaled[::2]) / sd - 1)
        return float(images[middle] + shift), sd, error < 1e-6
