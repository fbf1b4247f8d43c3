"""Sees a vector as a sum of terms, and computes linear predictors as one matrix product."""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.graph import build
from engine.graph.build import ONE
from engine.graph.nodes import Node, in_order
from engine.kernels.opcodes import Op

_MOST_STEPS = 5_000  # spelling out shared sums could otherwise take exponential time
_FEWEST_COLUMNS = 3  # below this, multiply-adds are as quick as a matrix product


class Term(NamedTuple):
    """data × scale × vector: known numbers, an unknown scalar, and an unknown vector."""

    data: Floats | float
    scale: Node = ONE
    vector: Node = ONE


def terms_of(root: Node, opaque: Container[Node] = ()) -> list[Term]:
    """Terms that add up to the node, with like terms merged. Nodes in `opaque` are not looked into."""
    merged: dict[tuple[Node, Node], Floats | float] = {}
    stack, steps = [Term(1.0, ONE, root)], 0
    with np.errstate(all="ignore"):
        while stack:
            term = data, scale, node = stack.pop()
            steps += 1
            parts = _parts(term) if steps < _MOST_STEPS and (node is root or node not in opaque) else None
            if parts is None:
                merged[scale, node] = merged[scale, node] + data if (scale, node) in merged else data
            else:
                stack += parts
    return [Term(data, scale, vector) for (scale, vector), data in merged.items()]


def _parts(term: Term) -> list[Term] | None:
    data, scale, node = term
    if node is ONE:
        return None
    if node.op is Op.CONSTANT:
        return [Term(_times(data, node.value), scale)]
    if node.op is Op.ADD or node.op is Op.SUBTRACT:
        return [Term(data if node.op is Op.ADD else -data, scale, node.inputs[1]), Term(data, scale, node.inputs[0])]
    if node.op is Op.MULTIPLY:
        for factor, other in (node.inputs, node.inputs[::-1]):
            if factor.op is Op.CONSTANT:
                return [Term(_times(data, factor.value), scale, other)]
            if factor.size == 1 < other.size:
                return [Term(data, build.multiply(scale, factor), other)]
    if node.op is Op.DIVIDE and node.inputs[1].op is Op.CONSTANT:
        return [Term(np.divide(data, node.inputs[1].value), scale, node.inputs[0])]
    if node.op is Op.GATHER and node.inputs[0].size == 1:
        return [Term(data, scale, node.inputs[0])]
    return [Term(data, build.multiply(scale, node))] if node.size == 1 else None


def _times(a: Floats | float, b: Floats | float) -> Floats | float:
    return b if isinstance(a, float) and a == 1 else a * b  # a long column is not copied for nothing


def peel_scale(node: Node) -> tuple[Node, Node]:
    """A scalar and a vector whose product is the node."""
    scale = ONE
    while node.op is Op.MULTIPLY and node.inputs[0].size != node.inputs[1].size:
        factor, node = sorted(node.inputs, key=lambda each: each.size)
        scale = build.multiply(scale, factor)
    return scale, node


def add_terms(terms: list[Term], size: int) -> Node:
    columns: list[Term] = []
    offset, others = build.ZERO, []
    for term in terms:
        data, scale, vector = term
        if isinstance(data, float):
            coefficient = build.multiply(data, scale)
            if vector is ONE:
                offset = build.add(offset, coefficient)
            elif vector.op is Op.MATRIX_VECTOR:  # scale the short side
                others.append(build.matrix_vector(build.multiply(coefficient, vector.inputs[0]), vector.inputs[1]))
            else:
                others.append(build.multiply(coefficient, vector))
        elif vector is ONE and scale is not ONE:
            columns.append(term)
        else:
            others.append(build.multiply(scale, build.multiply(build.constant(data), vector)))
    for place, other in enumerate(others):
        if other.op is Op.GATHER and other.inputs[0].size < size:  # add an intercept to the groups, not the rows
            others[place], offset = build.gather(build.add(other.inputs[0], offset), other.inputs[1]), build.ZERO
            break
    if len(columns) >= _FEWEST_COLUMNS:
        weights = build.concatenate([term.scale for term in columns])
        others.append(build.matrix_vector(weights, build.matrix([np.asarray(term.data) for term in columns])))
    else:
        others += [build.multiply(build.constant(term.data), term.scale) for term in columns]
    return build.expand(build.add_all([offset, *others]), size)


def fuse_linear(value: Node) -> Node:
    """Rebuild each whole sum from its terms, which also gathers a log density's constants into one."""
    nodes = in_order([value])
    users = Counter(child for node in nodes for child in node.inputs)
    in_a_sum = {child for node in nodes if _is_sum(node) for child in node.inputs if child.size == node.size}
    made: dict[Node, Node] = {}
    shared: set[Node] = set()
    for node in nodes:
        inputs = tuple([made[child] for child in node.inputs])
        result = node if inputs == node.inputs else build.remake(node, inputs)
        if _is_sum(node) and (users[node] > 1 or node not in in_a_sum):
            result = add_terms(terms_of(result, shared), node.size)
        if users[node] > 1 and result.inputs and result.size > 1:
            shared.add(result)
        made[node] = result
    return made[value]


def _is_sum(node: Node) -> bool:
    return node.op is Op.ADD or node.op is Op.SUBTRACT
