"""Reverse-mode differentiation. The gradient is more graph, so a tape only ever runs forwards."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from engine.graph import build
from engine.graph.build import MINUS_ONE, ONE, Operand, add, divide, elementwise, multiply, negate, subtract
from engine.graph.nodes import Node, in_order
from engine.kernels.opcodes import Op

Factors = Sequence[Operand] | None  # a partial derivative as a product; None where it is zero

_SHAPE_STEP = 1e-5  # relative; about the cube root of the precision, as suits a central difference


def _by_difference(node: Node, place: int) -> Factors:
    """Incomplete gamma and beta functions have no usable derivative in their shapes."""
    shape = node.inputs[place]
    above, below = (
        elementwise(node.op, *node.inputs[:place], multiply(1 + step, shape), *node.inputs[place + 1 :])
        for step in (_SHAPE_STEP, -_SHAPE_STEP)
    )
    return [subtract(above, below), divide(0.5 / _SHAPE_STEP, shape)]


def _gamma_tail(node: Node, place: int, shape: Node, x: Node) -> Factors:
    if place == 0:
        return _by_difference(node, place)
    log_density = subtract(subtract(multiply(subtract(shape, 1.0), build.log(x)), x), build.log_gamma(shape))
    return [1.0 if node.op is Op.LOG_GAMMA_CDF else -1.0, build.exp(subtract(log_density, node))]


def _beta_tail(node: Node, place: int, alpha: Node, beta: Node, x: Node) -> Factors:
    if place < 2:
        return _by_difference(node, place)
    kernel = add(multiply(subtract(alpha, 1.0), build.log(x)), multiply(subtract(beta, 1.0), build.log1p(negate(x))))
    return [build.exp(subtract(subtract(kernel, build.log_beta(alpha, beta)), node))]


def _share(place: int, share: Node) -> Factors:
    return [subtract(ONE, share) if place else share]


# Each takes the node, which input to differentiate by, and the inputs. A sum counts as its summand, repeated.
_PARTIALS: dict[Op, Callable[..., Factors]] = {
    Op.ADD: lambda node, place, a, b: [],
    Op.SUBTRACT: lambda node, place, a, b: [MINUS_ONE] if place else [],
    **dict.fromkeys(
        (Op.MULTIPLY, Op.MULTIPLY_OR_ZERO),
        lambda node, place, a, b: (None if place else [2.0, a]) if a is b else [a if place else b],
    ),
    Op.DIVIDE: lambda node, place, a, b: [divide(ONE, b), node, MINUS_ONE] if place else [divide(ONE, b)],
    Op.POWER: lambda node, place, a, b: [node, build.log(a)] if place else [b, build.power(a, subtract(b, 1.0))],
    Op.MAXIMUM: lambda node, place, a, b: [build.less(a, b) if place else build.less_equal(b, a)],
    Op.WHERE: lambda node, place, test, a, b: [build.where(test, 2.0 - place, place - 1.0)] if place else None,
    Op.ABS: lambda node, place, a: [build.where(build.less(a, 0.0), -1.0, 1.0)],
    Op.SQRT: lambda node, place, a: [0.5, divide(ONE, node)],
    Op.EXP: lambda node, place, a: [node],
    Op.EXPM1: lambda node, place, a: [build.exp(a)],
    Op.LOG: lambda node, place, a: [divide(ONE, a)],
    Op.LOG1P: lambda node, place, a: [divide(ONE, add(ONE, a))],
    Op.INV_LOGIT: lambda node, place, a: [node, subtract(ONE, node)],
    Op.LOG_ADD_EXP: lambda node, place, a, b: _share(place, build.inv_logit(subtract(a, b))),
    Op.LOG_GAMMA: lambda node, place, a: [elementwise(Op.DIGAMMA, a)],
    Op.SIN: lambda node, place, a: [elementwise(Op.COS, a)],
    Op.COS: lambda node, place, a: [MINUS_ONE, elementwise(Op.SIN, a)],
    Op.ATAN: lambda node, place, a: [divide(ONE, add(ONE, build.square(a)))],
    Op.LOG_NORMAL_CDF: lambda node, place, a: [
        1 / math.sqrt(2 * math.pi),
        build.exp(subtract(multiply(-0.5, build.square(a)), node)),
    ],
    Op.LOG_GAMMA_CDF: _gamma_tail,
    Op.LOG_GAMMA_SURVIVAL: _gamma_tail,
    Op.LOG_BETA_CDF: _beta_tail,
    **dict.fromkeys((Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.FLOOR), lambda *_: None),
    Op.SUM: lambda node, place, a: [],
    Op.SUM_LOG: lambda node, place, a: [divide(ONE, a)],
    Op.SUM_LOG_ADD_EXP: lambda node, place, a, b, share: None if place == 2 else _share(place, share),
}

# Under these, an adjoint of zero can meet an infinite or undefined derivative: the branch not taken, a power of 0.
_NEEDS_CARE = (Op.WHERE, Op.POWER, Op.MULTIPLY_OR_ZERO)


class _Adjoint(NamedTuple):
    """scale × vector. Kept apart, the scale is applied after the vector has been summed, not to each element."""

    scale: Node
    vector: Node = ONE


def gradient(value: Node, position: Node) -> Node:
    """The gradient of a scalar by one input."""
    nodes = in_order([value])
    varying = {position}
    for node in nodes:
        if not varying.isdisjoint(node.inputs):
            varying.add(node)
    adjoints: dict[Node, list[_Adjoint]] = defaultdict(list, {value: [_Adjoint(ONE)]})
    picked: dict[Node, list[tuple[Node, _Adjoint]]] = defaultdict(list)  # what gathers hand back to their source
    delicate: set[Node] = set()

    for node in reversed(nodes):
        if node is position or not (node in adjoints or node in picked):
            continue
        adjoint = _add_up([*adjoints[node], *_put_back(picked[node], node.size)])
        if node.op in _NEEDS_CARE or node in delicate:
            delicate.update((node, *node.inputs))
        times = build.multiply_or_zero if node in delicate else multiply
        offset = 0
        for place, child in enumerate(node.inputs):
            if child not in varying:
                pass
            elif node.op is Op.GATHER:
                picked[child].append((node.inputs[1], adjoint))
            elif node.op not in _PARTIALS:
                adjoints[child].append(_transposed(node, child, offset, adjoint))
            elif (factors := _PARTIALS[node.op](node, place, *node.inputs)) is not None:
                adjoints[child].append(_chain(node, child, adjoint, factors, times))
            offset += child.size
    result = _add_up([*adjoints[position], *_put_back(picked[position], position.size)])
    return build.expand(multiply(*result), position.size)


def _add_up(parts: list[_Adjoint]) -> _Adjoint:
    if len(parts) == 1:
        return parts[0]
    scales: dict[Node, Node] = {}
    for scale, vector in parts:
        scales[vector] = add(scales.get(vector, 0.0), scale)
    if len(scales) == 1:
        return _Adjoint(*scales.popitem()[::-1])
    return _split(ONE, build.add_all(multiply(scale, vector) for vector, scale in scales.items()))


def _split(scale: Node, vector: Node) -> _Adjoint:
    return _Adjoint(multiply(scale, vector)) if vector.size == 1 else _Adjoint(scale, vector)


def _chain(
    node: Node, child: Node, adjoint: _Adjoint, factors: Sequence[Operand], times: Callable[..., Node]
) -> _Adjoint:
    scale, vector = adjoint
    for factor in map(build.constant, factors):
        if factor.size == 1:
            scale = times(scale, factor)
        else:
            vector = times(vector, factor)
    count = max(each.size for each in node.inputs)
    if child.size == count:
        return _Adjoint(scale, vector)
    return _Adjoint(times(scale, count if vector is ONE else build.total(vector)))


def _transposed(node: Node, child: Node, offset: int, adjoint: _Adjoint) -> _Adjoint:
    """Through an operation that is linear in the child."""
    scale, vector = adjoint
    if node.op in (Op.SCATTER, Op.CONCATENATE):
        if vector is ONE:
            return adjoint
        if node.op is Op.SCATTER:
            return _split(scale, build.gather(vector, node.inputs[1]))
        return _split(scale, build.section(vector, offset, child.size))
    vector = build.expand(vector, node.size)
    if node.op is Op.MATRIX_VECTOR:
        return _Adjoint(scale, build.make(Op.VECTOR_MATRIX, (vector, node.inputs[1]), child.size))
    backwards = build.positions(np.arange(node.size)[::-1].copy())
    return _Adjoint(scale, build.gather(build.cumulative_sum(build.gather(vector, backwards)), backwards))


def _put_back(picked: list[tuple[Node, _Adjoint]], size: int) -> list[_Adjoint]:
    """Undo gathers from one source. Sections that do not overlap are laid end to end, which takes no adding."""
    parts: list[_Adjoint] = []
    layers: list[list[Node]] = []
    ends: list[int] = []
    for at, (scale, vector) in sorted(picked, key=lambda pick: pick[0].value[0]):
        start = int(at.value[0])
        is_section = at.size == 1 or (at.value[-1] - start == at.size - 1 and (np.diff(at.value) == 1).all())
        if not is_section or size == 1:
            parts.append(_split(scale, build.scatter(build.expand(vector, at.size), at, size)))
            continue
        layer = next((number for number, end in enumerate(ends) if end <= start), len(ends))
        if layer == len(ends):
            layers.append([])
            ends.append(0)
        layers[layer] += [*_zeros(start - ends[layer]), build.expand(multiply(scale, vector), at.size)]
        ends[layer] = start + at.size
    whole = (build.concatenate([*pieces, *_zeros(size - end)]) for pieces, end in zip(layers, ends, strict=True))
    return [*parts, *(_Adjoint(ONE, vector) for vector in whole)]


def _zeros(count: int) -> list[Node]:
    return [build.constant(np.zeros(count))] if count else []
