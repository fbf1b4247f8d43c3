"""A graph's nodes, and what each operation means in NumPy."""

from collections.abc import Callable, Container, Iterable
from enum import IntEnum
from typing import Any

import numpy as np
from scipy import sparse, special

from engine.kernels.opcodes import Op
from engine.kernels.tails import log_tail


class Domain(IntEnum):
    """What is certain about a node's values. Each implies those before it."""

    REAL = 0
    NON_NEGATIVE = 1
    POSITIVE = 2
    UNIT = 3  # strictly between 0 and 1


class Node:
    """A flat vector of `size` numbers; never changed once made. Build nodes with `engine.graph.build`."""

    __slots__ = ("__weakref__", "_domain", "inputs", "op", "size", "value")

    def __init__(
        self, op: Op, inputs: tuple[Node, ...], size: int, value: Any = None, domain: Domain | None = None
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.size = size
        self.value = value  # a leaf's: a float if scalar, else an array; or an input's name
        self._domain = domain

    @property
    def domain(self) -> Domain:
        if self._domain is None:  # put off for constants, which may be long
            low, high = (self.value, self.value) if self.size == 1 else (self.value.min(), self.value.max())
            self._domain = Domain(int(low >= 0) + int(low > 0) + int(low > 0 and high < 1))
        return self._domain

    def __repr__(self) -> str:
        return f"<{self.op.name} of size {self.size}>"


def in_order(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """Every node under the roots, each after its inputs. What is under a `known` node is not looked at."""
    ordered: dict[Node, None] = {}
    stack = list(roots)[::-1]
    while stack:
        waiting = [child for child in stack[-1].inputs if child not in ordered]
        if waiting:
            stack += waiting[::-1]
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def inputs_under(*roots: Node) -> list[Node]:
    return [node for node in in_order(roots) if node.op is Op.INPUT]


def _tail(op: Op) -> Callable[..., Any]:
    # Our own kernels: SciPy's incomplete gamma and beta functions underflow where their logs are ordinary numbers.
    def function(*arguments: Any) -> Any:
        arrays = np.broadcast_arrays(*arguments, *[0.0] * (3 - len(arguments)))
        return log_tail(int(op), *(np.array(array, dtype=float).ravel() for array in arrays)).reshape(arrays[0].shape)

    return function


ELEMENTWISE: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.MULTIPLY_OR_ZERO: lambda a, b: np.where((a == 0) | (b == 0), 0.0, np.multiply(a, b)),
    Op.DIVIDE: np.divide,
    Op.POWER: np.power,
    Op.MAXIMUM: np.maximum,
    Op.LESS: lambda a, b: np.less(a, b) * 1.0,
    Op.LESS_EQUAL: lambda a, b: np.less_equal(a, b) * 1.0,
    Op.EQUAL: lambda a, b: np.equal(a, b) * 1.0,
    Op.WHERE: np.where,
    Op.ABS: np.abs,
    Op.SQRT: np.sqrt,
    Op.EXP: np.exp,
    Op.EXPM1: np.expm1,
    Op.LOG: np.log,
    Op.LOG1P: np.log1p,
    Op.INV_LOGIT: special.expit,
    Op.LOG_ADD_EXP: np.logaddexp,
    Op.LOG_GAMMA: lambda x: np.where(np.less(x, 0), np.nan, special.gammaln(x)),
    Op.DIGAMMA: special.digamma,
    Op.FLOOR: np.floor,
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.ATAN: np.arctan,
    Op.LOG_NORMAL_CDF: special.log_ndtr,
    **{op: _tail(op) for op in (Op.LOG_GAMMA_CDF, Op.LOG_GAMMA_SURVIVAL, Op.LOG_BETA_CDF)},
}


def _scatter(size: int, values: Any, positions: Any) -> Any:
    count = len(positions)
    return sparse.csc_array((np.ones(count), positions, np.arange(count + 1)), shape=(size, count)) @ values


def _concatenate(size: int, *pieces: Any) -> Any:
    batch = max(piece.shape[1] for piece in pieces)
    return np.concatenate([np.broadcast_to(piece, (len(piece), batch)) for piece in pieces])


# Each takes the result's size, then arrays of shape (size, batch), positions or a matrix.
STRUCTURAL: dict[Op, Callable[..., Any]] = {
    Op.GATHER: lambda size, source, positions: source[positions],
    Op.MATRIX_VECTOR: lambda size, vector, matrix: matrix[:, :size].T @ vector,
    Op.SUM: lambda size, values: values.sum(axis=0, keepdims=True),
    Op.DOT: lambda size, a, b: (a * b).sum(axis=0, keepdims=True),
    Op.SUM_LOG: lambda size, values: np.log(values).sum(axis=0, keepdims=True),
    Op.SUM_LOG_ADD_EXP: lambda size, a, b, share: np.logaddexp(a, b).sum(axis=0, keepdims=True),
    Op.SCATTER: _scatter,
    Op.VECTOR_MATRIX: lambda size, values, matrix: matrix[:, : len(values)] @ values,
    Op.CUMULATIVE_SUM: lambda size, values: values.cumsum(axis=0),
    Op.CONCATENATE: _concatenate,
}


def leaf_value(node: Node) -> Any:
    """A constant leaf as the functions above take it."""
    return np.array(node.value, copy=None, ndmin=1)[:, None] if node.op is Op.CONSTANT else node.value
