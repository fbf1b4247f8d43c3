"""Linear algebra, spelt out in gathers and sums so that it needs no kernels or derivatives of its own.

That suits the small matrices of correlated effects; a factorisation's cost and memory grow as the cube of its size.
"""

import numpy as np

from engine.draws import Axis
from engine.errors import InvalidInput
from engine.graph import build
from engine.graph.nodes import Node
from engine.language.values import (
    Value,
    combine,
    describe,
    merge_axis,
    pick_last,
    repeat_last,
    size_of,
    stack,
    transpose,
)

LARGEST_FACTORISATION = 200
_MOST_PRODUCTS = 20_000_000  # each is spelt out, with its positions


def product(left: Value, right: Value) -> Value:
    """left @ right."""
    if not left.axes or not right.axes:
        raise InvalidInput("`@` needs a vector or a matrix on each side; use `*` with a single number")
    inner = merge_axis(left.axes[-1], right.axes[0])
    axes = (*left.axes[:-1], *right.axes[1:])
    if len(left.axes) == 2 and len(right.axes) == 1 and left.numbers is not None:
        return Value(build.matrix_vector(right.node, build.matrix(left.numbers.T)), axes)
    rows, columns = size_of(left.axes[:-1]), size_of(right.axes[1:])
    size_of((*axes, inner), _MOST_PRODUCTS)
    row, column, term = np.indices((rows, columns, inner.size)).reshape(3, -1)
    terms = build.multiply(_at(left.node, row * inner.size + term), _at(right.node, term * columns + column))
    return Value(build.scatter(terms, build.positions(row * columns + column), rows * columns), axes)


def outer(left: Value, right: Value) -> Value:
    if len(left.axes) != 1 or len(right.axes) != 1:
        raise InvalidInput("`outer` takes two vectors")
    size_of((*left.axes, *right.axes), _MOST_PRODUCTS)
    return combine(build.multiply, repeat_last(left, right.axes[0]), transpose(repeat_last(right, left.axes[0])))


def diagonal(value: Value) -> Value:
    """A square matrix's diagonal, or the matrix with a vector on its diagonal."""
    if len(value.axes) != 1:
        _side(value)
        return value.rearranged(np.diagonal, value.axes[:1])
    size = value.node.size
    at = build.positions(np.arange(size) * (size + 1))
    return Value(build.scatter(value.node, at, size_of(value.axes * 2, _MOST_PRODUCTS)), value.axes * 2)


def cholesky(value: Value) -> Value:
    """The lower factor. NaN unless the matrix is positive definite."""
    size = _side(value)
    if value.numbers is not None:
        try:
            if np.allclose(value.numbers, value.numbers.T, rtol=1e-9, atol=0):
                return Value(build.constant(np.linalg.cholesky(value.numbers).astype(float)), value.axes)
        except np.linalg.LinAlgError:
            pass
        raise InvalidInput("the matrix must be symmetric and positive definite")
    rest, columns, places = value.node, [], []
    for step in range(size):
        side = size - step
        column = build.divide(_at(rest, np.arange(side) * side), build.sqrt(_at(rest, [0])))
        columns.append(column)
        places.append(np.arange(step, size) * size + step)
        if side > 1:
            row, other = np.indices((side - 1, side - 1)).reshape(2, -1) + 1
            rest = build.subtract(_at(rest, row * side + other), build.multiply(_at(column, row), _at(column, other)))
    at = build.positions(np.concatenate(places))
    return Value(build.scatter(build.concatenate(columns), at, size * size), value.axes)


def solve_lower(factor: Value, vectors: Value) -> list[Value]:
    """The elements of z in factor @ z = v, for a vector v or for each row of a matrix."""
    size = factor.axes[0].size
    axes = (*vectors.axes[:-1], Axis(size))
    rest, solved = Value(vectors.node, axes), []
    for step in range(size):
        column = Value(pick_last(factor, step).node, axes[-1:])
        solved.append(combine(build.divide, pick_last(rest, step), pick_last(column, step)))
        rest = combine(build.subtract, rest, combine(build.multiply, repeat_last(solved[-1], axes[-1]), column))
    return solved


def log_determinant(value: Value) -> Value:
    """Of a symmetric positive definite matrix."""
    return Value(build.multiply(2.0, build.total(build.log(diagonal(cholesky(value)).node))))


def inverse(value: Value) -> Value:
    """Of a symmetric positive definite matrix."""
    factor = cholesky(value)
    root = columns_to_matrix(solve_lower(factor, Value(build.constant(np.eye(value.shape[0])), value.axes)))
    return Value(product(root, transpose(root)).node, value.axes)


def columns_to_matrix(columns: list[Value]) -> Value:
    plain = [Value(column.node, tuple(Axis(axis.size) for axis in column.axes)) for column in columns]
    return Value(transpose(stack(plain)).node, (*columns[0].axes, Axis(len(columns))))


def _side(value: Value) -> int:
    if len(value.axes) != 2 or value.shape[0] != value.shape[1]:
        raise InvalidInput(f"a square matrix is needed, not {describe(value.axes)}")
    if value.shape[0] > LARGEST_FACTORISATION:
        raise InvalidInput(f"the matrix is past the limit of {LARGEST_FACTORISATION} rows and columns")
    return value.shape[0]


def _at(source: Node, at: np.ndarray | list[int]) -> Node:
    return build.gather(source, build.positions(at))
