"""Holds values to their ranges: known numbers by refusing them, unknown ones by giving them no density."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from engine.errors import InvalidInput
from engine.graph import build
from engine.graph.nodes import Domain, Node
from engine.language.distributions import Range
from engine.language.values import Value, combine, number


class Bounds(NamedTuple):
    """A range whose ends are values."""

    description: str
    lower: Value | None = None
    upper: Value | None = None
    is_open: bool = False
    whole: bool = False

    def within(self, lower: Value | None, upper: Value | None) -> Bounds:
        """Narrowed to these ends too."""
        if lower and self.lower:
            lower = combine(build.maximum, self.lower, lower)
        if upper and self.upper:
            upper = combine(build.minimum, self.upper, upper)
        return self._replace(lower=lower or self.lower, upper=upper or self.upper)

    @property
    def nodes(self) -> list[Node]:
        """Of the ends that it has."""
        return [end.node for end in (self.lower, self.upper) if end]

    @property
    def domain(self) -> Domain:
        """Of a parameter, which if continuous never quite reaches a bound."""
        if not self.lower or not self.lower.node.domain:
            return Domain.REAL
        if self.whole:
            return min(self.lower.node.domain, Domain.POSITIVE)
        below_one = self.upper and self.upper.numbers is not None and (self.upper.numbers <= 1).all()
        return Domain.UNIT if below_one else Domain.POSITIVE


def resolve(allowed: Range, arguments: Mapping[str, Value]) -> Bounds:
    lower, upper = (
        None if end is None else arguments[end] if isinstance(end, str) else number(end)
        for end in (allowed.lower, allowed.upper)
    )
    return Bounds(allowed.description, lower, upper, allowed.is_open, allowed.whole)


def conditions(value: Value, bounds: Bounds) -> list[Value]:
    """What must be true for the value to be in range, leaving out what is certain."""
    before = build.less if bounds.is_open else build.less_equal
    domain, found = value.node.domain, []
    if bounds.lower and not (bounds.lower.node is build.ZERO and domain > bounds.is_open):
        found.append(combine(before, bounds.lower, value))
    if bounds.upper and not (bounds.upper.node is build.ONE and domain is Domain.UNIT):
        found.append(combine(before, value, bounds.upper))
    if (numbers := value.numbers) is not None:
        is_valid = np.isfinite(numbers) & (numbers == np.floor(numbers) if bounds.whole else True)
        found.append(Value(build.constant(np.asarray(1.0 * is_valid)), value.axes))
    return found


def check(value: Value, bounds: Bounds, what: str) -> list[Value]:
    """Refuse known numbers that are out of range. Returns log density terms that rule out unknown ones."""
    guards = []
    for condition in conditions(value, bounds):
        holds = condition.numbers
        if holds is None:
            guards.append(combine(build.require, condition))
        elif not holds.all():
            at = int(holds.argmin())
            shown = combine(lambda x, _: x, value, condition).numbers
            assert shown is not None
            raise InvalidInput(f"{what} must be {bounds.description}, but is {shown.flat[at]:g}{_place(condition, at)}")
    return guards


def _place(value: Value, element: int) -> str:
    if not value.axes:
        return ""
    first = element * value.shape[0] // value.node.size
    return f" in row {first}" if value.along_rows else f" at [{value.axes[0].keys[first]}]"


def all_hold(found: list[Value]) -> Value:
    def product(*nodes: Node) -> Node:
        return nodes[0] if len(nodes) == 1 else build.multiply(nodes[0], product(*nodes[1:]))

    return combine(product, number(1), *found)
