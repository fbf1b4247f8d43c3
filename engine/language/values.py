"""Nodes with shapes: how scalars, vectors and matrices combine, and how they are indexed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from engine.arrays import Floats, Integers
from engine.draws import Axis
from engine.errors import InvalidInput
from engine.graph import build
from engine.graph.nodes import Node

ROW = "(row)"  # the name of the axis that runs along a table's rows
MOST_ELEMENTS = 200_000_000  # in any one value of a model
_MOST_OPTIONS = 2_000


@dataclass(frozen=True)
class Value:
    """The node holds the elements in row-major order."""

    node: Node
    axes: tuple[Axis, ...] = ()
    whole: bool = False  # takes whole numbers only

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def along_rows(self) -> bool:
        return any(axis.name == ROW for axis in self.axes)

    @property
    def numbers(self) -> Floats | None:
        """The value, if it depends on no parameter."""
        return np.reshape(self.node.value, self.shape) if build.is_constant(self.node) else None

    def rearranged(self, choose: Callable[[Integers], Integers], axes: tuple[Axis, ...]) -> Value:
        """The elements that `choose` picks from an array of their positions."""
        chosen = choose(np.arange(self.node.size).reshape(self.shape))
        return Value(build.gather(self.node, build.positions(chosen.ravel())), axes, self.whole)


def number(value: float) -> Value:
    return Value(build.constant(float(value)), whole=float(value).is_integer())


def size_of(axes: Sequence[Axis], most: int = MOST_ELEMENTS) -> int:
    size = math.prod(axis.size for axis in axes)
    if size > most:
        raise InvalidInput(f"this makes {size:,} values, past the limit of {most:,}")
    return size


def describe(axes: Sequence[Axis]) -> str:
    if not axes:
        return "a single number"
    return " by ".join(
        f"{axis.size} rows" if axis.name == ROW else f"{axis.size} labels of `{axis.name}`" if axis.labels else
        f"{axis.size} elements" for axis in axes
    )  # fmt: skip


def merge_axis(a: Axis, b: Axis) -> Axis:
    """The axis along which `a` and `b` line up. One with a meaning (rows or labels) wins over a plain size."""
    if a.name and b.name and a.labels != b.labels:
        labelled = a if a.labels else b
        hint = f"; pick each row's element by writing `name[{labelled.name}]`" if ROW in (a.name, b.name) else ""
        raise InvalidInput(f"{describe([a])} do not line up with {describe([b])}{hint}")
    if a.size != b.size:
        raise InvalidInput(f"lengths differ: {describe([a])} against {describe([b])}")
    return a if a.name else b


def _runs_down(vector: Axis, matrix: Sequence[Axis]) -> bool:
    """A vector along a matrix's own rows or labels goes with them; any other goes with its last axis."""
    return vector.name is not None and vector == matrix[0] and vector != matrix[1]


def common_axes(*shapes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    axes = [*max(shapes, key=len)]
    for other in shapes:
        first = 0 if len(other) == 1 and len(axes) == 2 and _runs_down(other[0], axes) else len(axes) - len(other)
        for place, axis in enumerate(other, first):
            axes[place] = merge_axis(axes[place], axis)
    size_of(axes)
    return tuple(axes)


def stretch(value: Value, axes: tuple[Axis, ...]) -> Node:
    """The value's node, repeated to fill `axes`. A scalar stays one: every operation takes those."""
    if len(value.axes) in (0, len(axes)):
        return value.node
    shape = tuple(axis.size for axis in axes)
    down = len(axes) == 2 and _runs_down(value.axes[0], axes)
    return value.rearranged(lambda at: np.broadcast_to(at[:, None] if down else at, shape), axes).node


def combine(function: Callable[..., Node], *values: Value, whole: bool = False) -> Value:
    """Apply an element-by-element function of nodes."""
    axes = common_axes(*(value.axes for value in values))
    return Value(build.expand(function(*(stretch(value, axes) for value in values)), size_of(axes)), axes, whole)


def stack(values: Sequence[Value]) -> Value:
    """A list. Its items are a matrix's rows, unless they run along rows or labels: then they are its columns."""
    if not values:
        raise InvalidInput("a list cannot be empty")
    inner = common_axes(*(value.axes for value in values))
    if len(inner) > 1:
        raise InvalidInput("a list holds numbers or vectors, not matrices")
    axes = (Axis(len(values)), *inner)
    pieces = [build.expand(value.node, size_of(axes) // len(values)) for value in values]
    stacked = Value(build.concatenate(pieces), axes, all(value.whole for value in values))
    return transpose(stacked) if inner and inner[0].name else stacked


def transpose(value: Value) -> Value:
    return value.rearranged(np.transpose, value.axes[::-1])


def sum_last(value: Value) -> Value:
    """Sum along the last axis."""
    size = size_of(value.axes[:-1])
    at = build.positions(np.arange(value.node.size) // value.axes[-1].size)
    return Value(build.scatter(value.node, at, size), value.axes[:-1], value.whole)


def pick_last(value: Value, position: int) -> Value:
    return value.rearranged(lambda at: at[..., position], value.axes[:-1])


def fold_last(function: Callable[[Node, Node], Node], value: Value) -> Value:
    """Reduce the last axis with a function, like max, that does not mind seeing an element twice."""
    while (size := value.axes[-1].size) > 1:
        half = (size + 1) // 2
        value = combine(function, slice_last(value, 0, half), slice_last(value, size - half, size), whole=value.whole)
    return Value(value.node, value.axes[:-1], value.whole)


def slice_last(value: Value, start: int, stop: int) -> Value:
    return value.rearranged(lambda at: at[..., start:stop], (*value.axes[:-1], Axis(stop - start)))


def repeat_last(value: Value, axis: Axis) -> Value:
    """Give the value a new last axis, along which it is the same."""
    return value.rearranged(lambda at: np.repeat(at, axis.size), (*value.axes, axis))


def choose_last(value: Value, position: Value) -> Value:
    """value[..., position] for a position that is itself unknown, or that differs from row to row."""
    if position.numbers is not None and len(value.axes) == 1:
        return Value(build.gather(value.node, build.positions(np.ravel(position.numbers))), position.axes, value.whole)
    if value.axes[-1].size > _MOST_OPTIONS:
        raise InvalidInput(f"an index that varies can choose among at most {_MOST_OPTIONS:,} elements")
    options = [
        combine(lambda at, option, k=k: build.where(build.equal(at, k), option, 0.0), position, pick_last(value, k))
        for k in range(value.axes[-1].size)
    ]
    return combine(lambda *nodes: build.add_all(nodes), *options, whole=value.whole)
