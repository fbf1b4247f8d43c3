"""Pushes each sum over rows as far down as it goes, which leaves sufficient statistics wherever there are any."""

import numpy as np

from engine.arrays import Floats
from engine.graph import build
from engine.graph.build import ONE
from engine.graph.nodes import Node
from engine.graph.rewrites.linear import peel_scale, terms_of
from engine.graph.rewrites.rows import RowMerger
from engine.graph.rewrites.squares import reduce_squares
from engine.kernels.opcodes import Op

_DEEPEST = 8  # gathers and scatters to look through


class SumRewriter:
    def __init__(self, *, squares: bool, rows: bool) -> None:
        self._squares = squares
        self._merger = RowMerger() if rows else None

    def __call__(self, node: Node) -> Node:
        return self._sum(1.0, node.inputs[0], _DEEPEST) if node.op is Op.SUM else node

    def _sum(self, weights: Floats | float, values: Node, depth: int) -> Node:
        with np.errstate(all="ignore"):
            return build.add_all(
                build.multiply(scale, self._term(weights * data, vector, values.size, depth))
                for data, scale, vector in terms_of(values)
            )

    def _term(self, weights: Floats | float, vector: Node, size: int, depth: int) -> Node:
        """The sum of weights × vector, where the vector is not itself a sum or a multiple."""
        if vector is ONE:
            return build.constant(weights * size if isinstance(weights, float) else weights.sum())
        if not isinstance(weights, float) and (weights == weights[0]).all():
            weights = float(weights[0])
        first, *rest = vector.inputs or (vector,)
        if vector.op is Op.MATRIX_VECTOR:
            return _plain_sum(rest[0].value[:, :size] @ np.broadcast_to(weights, size), first)
        if depth and vector.op is Op.SCATTER:
            return self._sum(weights if isinstance(weights, float) else weights[rest[0].value], first, depth - 1)
        if (
            depth
            and vector.op is Op.GATHER
            and first.size <= size
            and np.bincount(rest[0].value, None, first.size).all()
        ):
            return self._sum(np.bincount(rest[0].value, np.broadcast_to(weights, size)).astype(float), first, depth - 1)
        scale = ONE
        if vector.op is Op.MULTIPLY and first is rest[0]:
            scale, residuals = peel_scale(first)
            scale, vector = build.square(scale), build.square(residuals)
            if self._squares and (reduced := reduce_squares(weights, residuals)):
                return build.multiply(scale, reduced)
        if self._merger:
            weights, vector = self._merger.merge(weights, vector)
        return build.multiply(scale, _plain_sum(weights, vector))


def _plain_sum(weights: Floats | float, vector: Node) -> Node:
    if not isinstance(weights, float):
        return build.total(build.multiply(build.constant(weights), vector))
    if vector.size > 1 and (vector.op is Op.LOG or vector.op is Op.LOG1P):
        factors = vector.inputs[0] if vector.op is Op.LOG else build.add(ONE, vector.inputs[0])
        return build.multiply(weights, build.make(Op.SUM_LOG, (factors,), 1))
    if vector.size > 1 and vector.op is Op.LOG_ADD_EXP:
        share = build.inv_logit(build.subtract(*vector.inputs))
        return build.multiply(weights, build.make(Op.SUM_LOG_ADD_EXP, (*vector.inputs, share), 1))
    return build.multiply(weights, build.total(vector))
