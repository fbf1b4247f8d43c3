"""Reduces a sum of squared linear residuals to a few rows with the same sum, by QR so that offsets lose nothing.

A normal linear model then costs the same whatever its rows, and a hierarchical one a row or two for each group.
"""

import numpy as np
from scipy.linalg import lapack

from engine.arrays import Floats, Integers
from engine.graph import build
from engine.graph.build import ONE
from engine.graph.nodes import Node
from engine.graph.rewrites.linear import terms_of
from engine.graph.rewrites.rows import distinct_rows
from engine.kernels.opcodes import Op

_LEAST_SHRINKING = 1.5
_VALUES_AT_ONCE = 1 << 16  # rows are factorised in blocks that fit the cache


def reduce_squares(weights: Floats | float, residuals: Node) -> Node | None:
    """The sum of weights × residuals², or None if the residuals are not linear or would not get fewer."""
    size, sign = residuals.size, -1.0 if np.all(weights <= 0) else 1.0
    residuals, divisor = _peel_group_scale(residuals)
    terms = terms_of(residuals)
    if any(t.vector is not ONE and t.vector.op not in (Op.GATHER, Op.MATRIX_VECTOR) for t in terms):
        return None
    if not all(np.isfinite(term.data).all() for term in terms) or not np.all(sign * weights >= 0):
        return None

    roots = np.sqrt(sign * weights) if isinstance(weights, np.ndarray) else 1.0
    grouped = [term for term in terms if term.vector.op is Op.GATHER]
    columns = [np.broadcast_to(_times(term.data, roots), size) for term in grouped]
    coefficients = []
    for data, scale, vector in terms:
        if vector is ONE:
            columns.append(np.broadcast_to(_times(data, roots), size))
            coefficients.append(scale)
        elif vector.op is Op.MATRIX_VECTOR:  # a factor that is one number goes with the coefficients: no copy
            factor, data = (data, 1.0) if isinstance(data, float) else (1.0, data)
            columns += [_times(_times(column[:size], data), roots) for column in vector.inputs[1].value]
            coefficients.append(build.multiply(build.multiply(factor, scale), vector.inputs[0]))
    shared = build.concatenate(coefficients) if coefficients else None

    # Rows in one cell share every group. A scale that differs by group keeps all of a cell's rows to itself.
    gathers = [term.vector for term in grouped] + ([divisor] if divisor else [])
    per_cell = len(columns) if divisor else len(grouped)
    most_cells = int((size / _LEAST_SHRINKING - len(columns)) / max(per_cell, 1))
    if most_cells < 1:
        return None
    sums = []
    if gathers:
        cells = distinct_rows([at.value for at in dict.fromkeys(g.inputs[1] for g in gathers)], most_cells)
        if cells is None:
            return None
        examples = build.positions(cells[0])
        effects = [build.multiply(term.scale, build.gather(term.vector, examples)) for term in grouped]
        for step in range(per_cell):
            row = _eliminate(columns, step, cells[1])
            node = build.add_all(build.multiply(build.constant(r), e) for r, e in zip(row, effects, strict=False))
            if shared:
                node = build.add(node, build.matrix_vector(shared, build.matrix(row[len(grouped) :])))
            sums.append(build.divide(node, build.gather(divisor, examples)) if divisor else node)
    if shared and not divisor:
        sums.append(build.matrix_vector(shared, build.matrix(_triangle(columns[len(grouped) :]).T)))
    return build.multiply(weights if isinstance(weights, float) else sign, build.add_all(map(_sum_of_squares, sums)))


def _sum_of_squares(node: Node) -> Node:
    return build.total(build.square(node))


def _times(a: Floats | float, b: Floats | float) -> Floats:
    return np.asarray(a if isinstance(b, float) and b == 1 else a * b)


def _peel_group_scale(residuals: Node) -> tuple[Node, Node | None]:
    if residuals.op is Op.DIVIDE and residuals.inputs[1].op is Op.GATHER and residuals.inputs[0].size > 1:
        return residuals.inputs[0], residuals.inputs[1]
    return residuals, None


def _eliminate(columns: list[Floats], step: int, cells: Integers) -> Floats:
    """One step of modified Gram–Schmidt in every cell at once: R's row, as (column, cell). Updates `columns`."""
    lengths = np.sqrt(np.bincount(cells, columns[step] ** 2))
    direction = columns[step] / np.where(lengths > 0, lengths, 1.0)[cells]
    row = np.zeros((len(columns), len(lengths)))
    row[step] = lengths
    for later in range(step + 1, len(columns)):
        row[later] = np.bincount(cells, direction * columns[later])
        columns[later] = columns[later] - direction * row[later][cells]
    return row


def _triangle(columns: list[Floats]) -> Floats:
    width = len(columns)
    rows = max(_VALUES_AT_ONCE // width, 4 * width)
    triangle = np.zeros((width, width))
    for start in range(0, len(columns[0]), rows):
        block = np.array([column[start : start + rows] for column in columns]).T
        triangle = lapack.dtpqrt(0, min(width, 8), triangle, block, overwrite_a=True, overwrite_b=True)[0]
    return triangle
