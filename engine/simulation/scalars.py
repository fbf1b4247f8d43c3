"""Laws of single numbers whose arguments are known: their draws, means, densities and quantiles, many at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.random import Generator

from engine.arrays import Floats
from engine.control import Control
from engine.draws import Axis
from engine.graph import build
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Node
from engine.language.laws import Categorical, Law, Mixture, Scalar, Truncated
from engine.language.values import Value, pick_last, size_of, stack, stretch
from engine.simulation.variates import FROM_LOG_SURVIVAL, VARIATES

Inputs = Mapping[Node, Floats]

# Inverting a tail costs as much as a hundred draws or so, so rejection goes on while it accepts more than this.
_WORST_ACCEPTANCE = 0.02
_SIGN = np.int64(-(2**63))
_MOST_TERMS = 400  # in the sum for a truncated count's mean; a wider one is smooth, so is summed in strides
_NEGLIGIBLE_TAIL = 1e-10
# The exp-sinh rule on (0, ∞), good to five digits or better for the area under a tail.
_STEP = 0.15
_ABSCISSAE = np.arange(-2.85, 3.5, _STEP)
_DISTANCES = np.exp(np.pi / 2 * np.sinh(_ABSCISSAE))
_WEIGHTS = _STEP * np.pi / 2 * np.cosh(_ABSCISSAE) * _DISTANCES


@dataclass(frozen=True)
class Scalars:
    """`count` distributions of one kind. The law has no axes, and each input has a column for each of them."""

    law: Law
    inputs: Inputs
    count: int
    control: Control

    @classmethod
    def of(cls, law: Law, axes: tuple[Axis, ...], inputs: Inputs, draws: int, control: Control) -> Scalars:
        """One for each element along `axes` and each draw of the inputs, the draws varying fastest."""
        size, sources = size_of(axes), {}

        def single(value: Value) -> Value:
            if not value.axes and build.is_constant(value.node):
                return value
            node = build.placeholder("argument", 1, value.node.domain)
            sources[node] = stretch(value, axes)
            return Value(node, (), value.whole)

        law = _rebuilt(law, single)
        arguments = zip(sources, evaluate(list(sources.values()), inputs), strict=True)
        flat = {node: _filled(values, (size, draws)).reshape(1, -1) for node, values in arguments}
        return cls(law, flat, size * draws, control)

    def draw(self, rng: Generator) -> Floats:
        """NaN where the arguments are out of range."""
        law = self.law
        with np.errstate(all="ignore"):
            if isinstance(law, Scalar):
                return self._where_valid(lambda count, *arguments: VARIATES[law.name].draw(rng, count, *arguments))
            if isinstance(law, Truncated):
                return self._draw_between(law, rng)
            cumulative = self._weights().cumsum(axis=0)
            chosen = (rng.random(self.count) >= cumulative[:-1]).sum(axis=0) + 0 * cumulative[-1]
        if not isinstance(law, Mixture):
            return chosen
        values = np.full(self.count, np.nan)
        for index, component in enumerate(law.components):
            if len(some := np.flatnonzero(chosen == index)):
                values[some] = self._part(component, some).draw(rng)
        return values

    def mean(self) -> Floats:
        """NaN where there is none."""
        law = self.law
        with np.errstate(all="ignore"):
            if isinstance(law, Scalar):
                return self._where_valid(lambda _, *arguments: VARIATES[law.name].mean(*arguments))
            if isinstance(law, Truncated):
                means = self._mean_by_sum() if law.bounds.whole else self._mean_by_areas()
                is_bounded = law.bounds.lower and law.bounds.upper
                return means if is_bounded else means + 0 * self._part(law.law).mean()
            weights = self._weights()
            if isinstance(law, Mixture):
                return (weights * [self._part(component).mean() for component in law.components]).sum(axis=0)
            return np.arange(len(weights)) @ weights

    def density(self) -> Callable[[float], Floats]:
        log_density, whole = self._function(self.law.log_density_anywhere), self.law.bounds.whole
        return lambda x: np.zeros(self.count) if whole and x % 1 else np.exp(log_density(x))

    def tail(self, above: bool) -> Callable[[Floats | float], Floats]:
        """P(X > x), or P(X ≤ x). Raises InvalidInput if the law has no formula for it."""
        log_tail = self._function(lambda x: self.law.log_tail_anywhere(x, above))
        return lambda x: np.exp(log_tail(np.floor(x) if self.law.bounds.whole else x))

    def upper_quantile(self, share: Floats | float) -> Floats:
        """The least value exceeded with at most this probability, by bisection over the doubles in their order."""
        if isinstance(law := self.law, Truncated) and _has_inverse(law):
            assert isinstance(law.law, Scalar)
            log_mass, *arguments = self._numbers(law.log_mass, *law.law.arguments.values())
            return np.maximum(FROM_LOG_SURVIVAL[law.name](log_mass + np.log(share), *arguments), self._ends()[0])
        above = self.tail(above=True)
        low, high = (np.full(self.count, _rank(np.array(end).view(np.int64))) for end in (-1e300, 1e300))
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            x = _rank(middle).view(float)
            left = above(x)
            is_past = np.where(np.isnan(left), x > 0, left <= share)  # formulas fail only far out in a tail
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        found = _rank(high).view(float)
        return np.where(np.abs(found) < 1e299, found, np.nan)

    def _part(self, law: Law, some: np.ndarray | None = None) -> Scalars:
        if some is None:
            return Scalars(law, self.inputs, self.count, self.control)
        return Scalars(law, {node: values[:, some] for node, values in self.inputs.items()}, len(some), self.control)

    def _numbers(self, *values: Value) -> list[Floats]:
        nodes = [value.node for value in values]
        found = [self.inputs[n] for n in nodes] if self.inputs.keys() >= set(nodes) else evaluate(nodes, self.inputs)
        return [each[0] for each in found]

    def _function(self, of: Callable[[Value], Value]) -> Callable[[Floats | float], Floats]:
        argument = build.placeholder("x", 1)
        result = of(Value(argument, (), self.law.bounds.whole)).node

        def function(x: Floats | float) -> Floats:
            self.control.check()
            return evaluate([result], {**self.inputs, argument: np.broadcast_to(x, (1, self.count))})[0][0]

        return function

    @cached_property
    def _arguments(self) -> tuple[list[Floats], np.ndarray]:
        """A table row's arguments, and whether they are in range."""
        assert isinstance(self.law, Scalar)
        found = self._numbers(*self.law.arguments.values(), *self.law.guards)
        return found[: len(self.law.arguments)], np.isfinite(reduce(np.add, found))

    def _where_valid(self, function: Callable[..., Floats | float]) -> Floats:
        arguments, is_valid = self._arguments
        values = np.full(self.count, np.nan)
        if is_valid.all():
            values[:] = function(self.count, *arguments)
        elif is_valid.any():
            values[is_valid] = function(int(is_valid.sum()), *(each[is_valid] for each in arguments))
        return values

    def _weights(self) -> Floats:
        law = self.law
        assert isinstance(law, Mixture | Categorical)
        [weights] = evaluate([(law.weights if isinstance(law, Mixture) else law.p).node], self.inputs)
        return np.broadcast_to(np.where(weights >= 0, weights, np.nan), (len(weights), self.count))

    def _ends(self) -> list[Floats]:
        ends = zip((self.law.bounds.lower, self.law.bounds.upper), (-np.inf, np.inf), strict=True)
        return [np.broadcast_to(self._numbers(end)[0] if end else open_end, self.count) for end, open_end in ends]

    def _draw_between(self, law: Truncated, rng: Generator) -> Floats:
        if _has_inverse(law):
            return self.upper_quantile(1 - rng.random(self.count))
        lower, upper = self._ends()
        values, waiting, acceptance = np.empty(self.count), np.arange(self.count), 1.0
        while len(waiting) and acceptance > _WORST_ACCEPTANCE:
            self.control.check()
            values[waiting] = tried = self._part(law.law, waiting).draw(rng)
            is_outside = (tried < lower[waiting]) | (tried > upper[waiting])
            waiting, acceptance = waiting[is_outside], 1 - is_outside.mean()
        if len(waiting):
            values[waiting] = self._part(law, waiting).upper_quantile(1 - rng.random(len(waiting)))
        return values

    def _mean_by_sum(self) -> Floats:
        first, last = self.upper_quantile(1 - _NEGLIGIBLE_TAIL), self.upper_quantile(_NEGLIGIBLE_TAIL)
        terms = int(np.clip(np.nan_to_num(last - first).max(), 1, _MOST_TERMS))
        stride, above = np.ceil((last - first) / terms) // 2 * 2 + 1, self.tail(above=True)
        return first + stride * sum(above(first + term * stride + stride // 2) for term in range(terms))

    def _mean_by_areas(self) -> Floats:
        """The median, plus the area under the tail above it, less that under the tail below."""
        median = self.upper_quantile(0.5)
        scale, mean = self.upper_quantile(0.1) - median, median.copy()
        for sign, end in zip((-1, 1), self._ends(), strict=True):
            tail, room = self.tail(above=sign > 0), np.abs(end - median)
            for distance, weight in zip(_DISTANCES, _WEIGHTS, strict=True):
                squeeze = 1 / (1 + scale * distance / room)  # so that the rule's infinity falls on the end
                mean += (
                    sign * weight * np.nan_to_num(scale * squeeze**2 * tail(median + sign * scale * distance * squeeze))
                )
        return mean


def _filled(values: Floats, shape: tuple[int, int]) -> Floats:
    return values if values.shape == shape else np.broadcast_to(values, shape)


def _has_inverse(law: Truncated) -> bool:
    return isinstance(law.law, Scalar) and law.name in FROM_LOG_SURVIVAL and law.upper is None


def _rank(bits: np.ndarray) -> np.ndarray:
    """Between a double's bits and an integer that sorts as it does, in either direction."""
    return np.where(bits < 0, _SIGN - bits, bits)


def _rebuilt(law: Law, single: Callable[[Value], Value]) -> Law:
    def listed(weights: Value) -> Value:
        return stack([single(pick_last(weights, index)) for index in range(weights.shape[-1])])

    if isinstance(law, Truncated):
        lower, upper = (end and single(end) for end in (law.lower, law.upper))
        if lower and upper and not law.law.proper:
            return Scalar("uniform", {"lower": lower, "upper": upper})
        return Truncated(_rebuilt(law.law, single), lower, upper)
    if isinstance(law, Mixture):
        return Mixture(listed(law.weights), [_rebuilt(component, single) for component in law.components])
    if isinstance(law, Categorical):
        return Categorical(listed(law.p))
    assert isinstance(law, Scalar)
    return Scalar(law.name, {name: single(value) for name, value in law.arguments.items()})
