"""Named quantities, and simulated values of them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from engine.arrays import Floats


@dataclass(frozen=True)
class Axis:
    """One dimension of a variable. With `labels` it is indexed by label and `name` is the column they came from."""

    size: int
    name: str | None = None
    labels: tuple[str, ...] | None = None
    omitted: tuple[str, ...] = field(default=(), compare=False)  # the column's other labels, whose element is 0

    @cached_property
    def positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.keys)}

    @property
    def keys(self) -> Sequence[str]:
        return self.labels or [str(position) for position in range(self.size)]


@dataclass(frozen=True)
class Variable:
    """A scalar, vector or matrix that a result reports."""

    name: str
    axes: tuple[Axis, ...] = ()
    discrete: bool = False
    bounded: bool = False  # on both sides, so every moment exists whatever the draws' tails look like

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def element_names(self) -> list[str]:
        """`mu`, `theta[A]` or `covariance[0,1]`, in row-major order."""
        if not self.axes:
            return [self.name]
        return [f"{self.name}[{','.join(keys)}]" for keys in itertools.product(*(axis.keys for axis in self.axes))]


@dataclass(frozen=True)
class Draws:
    """Equally weighted draws. `values` has shape (element, chain, draw), with the variables' elements in order."""

    variables: tuple[Variable, ...]
    values: Floats
    # What the sampler saw, each of shape (chain, draw) and under ArviZ's names: diverging, energy, lp, ...
    statistics: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @cached_property
    def element_names(self) -> list[str]:
        return [name for variable in self.variables for name in variable.element_names]

    @cached_property
    def by_variable(self) -> dict[str, Floats]:
        """Views of shape (*variable.shape, chain * draw): the layout that expressions are evaluated on."""
        starts = itertools.accumulate((variable.size for variable in self.variables), initial=0)
        return {
            v.name: self.values[start : start + v.size].reshape(*v.shape, -1)
            for v, start in zip(self.variables, starts, strict=False)
        }
