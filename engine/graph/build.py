"""Makes nodes. Constants are folded, equal nodes are shared, and inverse functions cancel.

The cancelling is for accuracy as much as for speed: `log(inv_logit(x))` must not be -inf at x = -800.
"""

import math
import operator
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from engine.arrays import Floats, Integers, aligned_zeros
from engine.graph.nodes import ELEMENTWISE, STRUCTURAL, Domain, Node, in_order, leaf_value
from engine.kernels.lanes import padded
from engine.kernels.opcodes import Op

Operand = Node | float

_shared: WeakValueDictionary[object, Node] = WeakValueDictionary()
_sharing = threading.RLock()
_MOST_SHARED_POSITIONS = 2_000  # longer ones are shared by whoever makes them
_CONSTANT = Op.CONSTANT
_FIXED = {Op.CONSTANT, Op.POSITIONS, Op.MATRIX}
_ON_FLOATS = {Op.ADD: operator.add, Op.SUBTRACT: operator.sub, Op.MULTIPLY: operator.mul}


def constant(value: Operand | Floats) -> Node:
    if isinstance(value, Node):
        return value
    if isinstance(value, np.ndarray):
        if value.size > 1:
            return Node(_CONSTANT, (), value.size, np.asarray(value, dtype=float).reshape(-1))
        value = value.item()
    number = float(value) + 0.0  # -0.0 would otherwise share a key with 0.0
    return _shared.get(number) or _share(number, Node(_CONSTANT, (), 1, number))


def _share(key: object, leaf: Node) -> Node:
    # Simultaneous requests make the same leaves. Two copies in one graph would change its rounding, and so its draws.
    with _sharing:
        return _shared.setdefault(key, leaf)


ZERO, ONE, MINUS_ONE = constant(0.0), constant(1.0), constant(-1.0)


def positions(values: Integers | Sequence[int]) -> Node:
    array = np.asarray(values, dtype=np.int64)
    leaf = Node(Op.POSITIONS, (), len(array), array, Domain.REAL)
    return _share(array.tobytes(), leaf) if len(array) <= _MOST_SHARED_POSITIONS else leaf


def matrix(columns: Sequence[Floats] | Floats) -> Node:
    """Laid out as the kernels read it, so that a tape needs no second copy."""
    rows = len(columns[0])
    value = aligned_zeros(len(columns), padded(rows))
    for row, column in zip(value, columns, strict=True):
        row[:rows] = column
    return Node(Op.MATRIX, (), rows, value, Domain.REAL)


def placeholder(name: str, size: int, domain: Domain = Domain.REAL) -> Node:
    return Node(Op.INPUT, (), size, name, domain)


def is_constant(node: Node) -> bool:
    return node.op is _CONSTANT


def make(op: Op, inputs: tuple[Node, ...], size: int, domain: Domain = Domain.REAL) -> Node:
    """The node as stated, or its value if its inputs are constant."""
    for child in inputs:
        if child.op not in _FIXED:
            key = (op, size, *inputs)
            node = _shared.get(key)
            if node is None:
                node = _shared[key] = Node(op, inputs, size, None, domain)
            return node
    if size == 1 and op in _ON_FLOATS:
        return constant(_ON_FLOATS[op](inputs[0].value, inputs[1].value))
    with np.errstate(all="ignore"):
        if op in ELEMENTWISE:
            return constant(ELEMENTWISE[op](*(child.value for child in inputs)))
        return constant(STRUCTURAL[op](size, *map(leaf_value, inputs)))


def elementwise(op: Op, *operands: Operand, domain: Domain = Domain.REAL) -> Node:
    inputs = tuple(map(constant, operands))
    return make(op, inputs, max([child.size for child in inputs]), domain)


def _weakest(a: Node, b: Node, at_most: Domain) -> Domain:
    """`b` is asked first: it is the one that is not a long constant."""
    return Domain.REAL if b.domain is Domain.REAL else min(a.domain, b.domain, at_most)


def _constant_first(a: Operand, b: Operand) -> tuple[Node, Node]:
    a, b = constant(a), constant(b)
    return (b, a) if b.op is _CONSTANT and (a.op is not _CONSTANT or b.size == 1) else (a, b)


def _negated(node: Node) -> Node | None:
    return node.inputs[1] if node.op is Op.MULTIPLY and node.inputs[0] is MINUS_ONE else None


def add(a: Operand, b: Operand) -> Node:
    a, b = _constant_first(a, b)
    if a is ZERO:
        return b
    if negated := _negated(b):
        return subtract(a, negated)
    if negated := _negated(a):
        return subtract(b, negated)
    domain = Domain.REAL
    if b.op is not _CONSTANT and _weakest(a, b, Domain.NON_NEGATIVE):
        domain = min(max(a.domain, b.domain), Domain.POSITIVE)
    return make(Op.ADD, (a, b), max(a.size, b.size), domain)


def add_all(terms: Iterable[Operand]) -> Node:
    return reduce(add, terms, ZERO)


def subtract(a: Operand, b: Operand) -> Node:
    a, b = constant(a), constant(b)
    if b is ZERO:
        return a
    if a is ZERO:
        return negate(b)
    if negated := _negated(b):
        return add(a, negated)
    if a.op is Op.ADD and b in a.inputs:  # (m + d) - m keeps d's digits however small it is
        return expand(a.inputs[a.inputs[0] is b], a.size)
    return make(
        Op.SUBTRACT, (a, b), max(a.size, b.size), Domain.UNIT if a is ONE and b.domain is Domain.UNIT else Domain.REAL
    )


def multiply(a: Operand, b: Operand) -> Node:
    a, b = _constant_first(a, b)
    if a is ONE:
        return b
    if a is ZERO and b.size == 1:
        return a
    if a.op is _CONSTANT and a.size == 1 and b.op is Op.MULTIPLY:
        first, second = b.inputs
        if first.op is _CONSTANT and first.size == 1:
            return multiply(a.value * first.value, second)
    if b.op is Op.DIVIDE and b.inputs[0] is ONE and b.size >= a.size:
        return divide(a, b.inputs[1])
    domain = Domain.REAL if b.op is _CONSTANT else _weakest(a, b, Domain.UNIT)
    return make(Op.MULTIPLY, (a, b), max(a.size, b.size), max(domain, Domain.NON_NEGATIVE) if a is b else domain)


def negate(a: Operand) -> Node:
    return multiply(MINUS_ONE, a)


def square(a: Operand) -> Node:
    return multiply(a, a)


def multiply_or_zero(a: Operand, b: Operand) -> Node:
    a, b = constant(a), constant(b)
    if any(factor.op is _CONSTANT and factor.size == 1 and 0 < abs(factor.value) < math.inf for factor in (a, b)):
        return multiply(a, b)
    return elementwise(Op.MULTIPLY_OR_ZERO, a, b)


def divide(a: Operand, b: Operand) -> Node:
    a, b = constant(a), constant(b)
    if b is ONE:
        return a
    return make(Op.DIVIDE, (a, b), max(a.size, b.size), _weakest(b, a, Domain.POSITIVE))


def power(base: Operand, exponent: Operand) -> Node:
    base, exponent = constant(base), constant(exponent)
    if exponent.op is _CONSTANT and exponent.size == 1 and base.op is not _CONSTANT:
        if exponent.value == 0.5:
            return sqrt(base)
        if exponent.value in (-0.5, -1, -2):
            return divide(1.0, power(base, -exponent.value))
        if exponent.value in (1, 2, 3, 4):
            return square(square(base)) if exponent.value == 4 else reduce(multiply, [base] * int(exponent.value))
    if base.domain >= Domain.POSITIVE and not (base.op is exponent.op is _CONSTANT):
        return exp(multiply(exponent, log(base)))
    return elementwise(Op.POWER, base, exponent, domain=min(base.domain, Domain.NON_NEGATIVE))


def sqrt(a: Operand) -> Node:
    a = constant(a)
    return make(Op.SQRT, (a,), a.size, max(a.domain, Domain.NON_NEGATIVE))


def exp(a: Operand) -> Node:
    a = constant(a)
    if a.op is Op.LOG and a.inputs[0].domain:
        return a.inputs[0]
    return make(Op.EXP, (a,), a.size, Domain.POSITIVE)


def _has_simple_log(node: Node) -> bool:
    return node.op in (_CONSTANT, Op.EXP, Op.INV_LOGIT, Op.SQRT) or node.size == 1


def log(a: Operand) -> Node:
    a = constant(a)
    if a.op is Op.EXP:
        return a.inputs[0]
    if a.op is Op.INV_LOGIT:
        return subtract(a.inputs[0], softplus(a.inputs[0]))
    if a.op is Op.SUBTRACT and a.inputs[0] is ONE:
        return log1p(negate(a.inputs[1]))
    if a.op is Op.SQRT:
        return multiply(0.5, log(a.inputs[0]))
    if a.op is Op.GATHER and (source := a.inputs[0]).domain >= Domain.POSITIVE and source.size <= a.size:
        return gather(log(source), a.inputs[1])
    if a.op in (Op.MULTIPLY, Op.DIVIDE) and all(c.domain >= Domain.POSITIVE and _has_simple_log(c) for c in a.inputs):
        first, second = (make(Op.LOG, (c,), c.size) if c.op is a.op else log(c) for c in a.inputs)
        return add(first, second) if a.op is Op.MULTIPLY else subtract(first, second)
    return make(Op.LOG, (a,), a.size)


def log1p(a: Operand) -> Node:
    a = constant(a)
    if a.op is Op.EXP:
        return softplus(a.inputs[0])
    if negated := _negated(a):
        if negated.op is Op.INV_LOGIT:
            return negate(softplus(negated.inputs[0]))
        if negated.op is Op.EXP:
            return log(negate(elementwise(Op.EXPM1, negated.inputs[0])))
        if negated.op is Op.SUBTRACT and negated.inputs[0] is ONE:
            return log(negated.inputs[1])
    return make(Op.LOG1P, (a,), a.size)


def inv_logit(a: Operand) -> Node:
    return elementwise(Op.INV_LOGIT, a, domain=Domain.UNIT)


def softplus(a: Operand) -> Node:
    return elementwise(Op.LOG_ADD_EXP, a, ZERO, domain=Domain.POSITIVE)


def log_gamma(a: Operand) -> Node:
    return elementwise(Op.LOG_GAMMA, a)


def log_beta(a: Operand, b: Operand) -> Node:
    return subtract(add(log_gamma(a), log_gamma(b)), log_gamma(add(a, b)))


def absolute(a: Operand) -> Node:
    return elementwise(Op.ABS, a, domain=Domain.NON_NEGATIVE)


def maximum(a: Operand, b: Operand) -> Node:
    a, b = constant(a), constant(b)
    return elementwise(Op.MAXIMUM, a, b, domain=min(max(a.domain, b.domain), Domain.POSITIVE))


def minimum(a: Operand, b: Operand) -> Node:
    return negate(maximum(negate(a), negate(b)))


def less(a: Operand, b: Operand) -> Node:
    return elementwise(Op.LESS, a, b, domain=Domain.NON_NEGATIVE)


def less_equal(a: Operand, b: Operand) -> Node:
    return elementwise(Op.LESS_EQUAL, a, b, domain=Domain.NON_NEGATIVE)


def equal(a: Operand, b: Operand) -> Node:
    return elementwise(Op.EQUAL, a, b, domain=Domain.NON_NEGATIVE)


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Node:
    condition, if_true, if_false = constant(condition), constant(if_true), constant(if_false)
    size = max(condition.size, if_true.size, if_false.size)
    if condition.op is _CONSTANT and (np.all(condition.value) or not np.any(condition.value)):
        return expand(if_true if np.all(condition.value) else if_false, size)
    return make(Op.WHERE, (condition, if_true, if_false), size, min(if_true.domain, if_false.domain))


def require(condition: Operand) -> Node:
    """A term of a log density: 0 where the condition holds, else -inf."""
    return where(condition, 0.0, -math.inf)


def gather(source: Node, at: Node) -> Node:
    """source[at]. Whoever makes the positions has checked that they are in range."""
    if at.size == source.size and (at.size == 1 or np.array_equal(at.value, np.arange(at.size))):
        return source
    if source.op is Op.GATHER:
        return gather(source.inputs[0], positions(source.inputs[1].value[at.value]))
    if source.op is Op.CONCATENATE and at.size == 1 and len(source.inputs) == source.size:
        return source.inputs[at.value[0]]
    return make(Op.GATHER, (source, at), at.size, Domain.REAL if source.op is _CONSTANT else source.domain)


def section(source: Node, start: int, size: int) -> Node:
    return gather(source, positions(np.arange(start, start + size)))


def expand(node: Node, size: int) -> Node:
    """A scalar as a vector; a vector as it is."""
    return node if node.size == size else gather(node, positions(np.zeros(size, dtype=np.int64)))


def scatter(values: Node, at: Node, size: int) -> Node:
    """A vector of `size` in which each of the values is added at its position."""
    if size == 1:
        return total(values)
    if size == at.size and np.array_equal(at.value, np.arange(size)):
        return values
    return make(Op.SCATTER, (values, at), size, min(values.domain, Domain.NON_NEGATIVE))


def total(values: Node) -> Node:
    return values if values.size == 1 else make(Op.SUM, (values,), 1, min(values.domain, Domain.POSITIVE))


def cumulative_sum(values: Node) -> Node:
    domain = min(values.domain, Domain.POSITIVE)
    return values if values.size == 1 else make(Op.CUMULATIVE_SUM, (values,), values.size, domain)


def concatenate(pieces: Sequence[Node]) -> Node:
    if len(pieces) == 1:
        return pieces[0]
    return make(Op.CONCATENATE, tuple(pieces), sum(p.size for p in pieces), min(p.domain for p in pieces))


def matrix_vector(vector: Node, columns: Node) -> Node:
    if vector.size == 1 or columns.size == 1:  # the kernels do not store a scalar as eight copies
        terms = multiply(constant(columns.value[:, : columns.size]), vector)
        return terms if vector.size == 1 else total(terms)
    return make(Op.MATRIX_VECTOR, (vector, columns), columns.size)


_SIMPLIFYING: dict[Op, Callable[..., Node]] = {
    Op.ADD: add,
    Op.SUBTRACT: subtract,
    Op.MULTIPLY: multiply,
    Op.DIVIDE: divide,
    Op.POWER: power,
    Op.SQRT: sqrt,
    Op.EXP: exp,
    Op.LOG: log,
    Op.LOG1P: log1p,
    Op.WHERE: where,
    Op.GATHER: gather,
    Op.MATRIX_VECTOR: matrix_vector,
    Op.SUM: total,
}


def remake(node: Node, inputs: Sequence[Node]) -> Node:
    """The same operation on other inputs."""
    if node.op in _SIMPLIFYING:
        return _SIMPLIFYING[node.op](*inputs)
    size = max([child.size for child in inputs]) if node.op in ELEMENTWISE else node.size
    return make(node.op, tuple(inputs), size, node.domain)


def substitute(
    roots: Sequence[Node], replacements: Mapping[Node, Node], rewrite: Callable[[Node], Node] | None = None
) -> list[Node]:
    """Rebuild the graph from its leaves up, with some nodes replaced and each other one passed through `rewrite`."""
    made: dict[Node, Any] = dict(replacements)
    for node in in_order(roots):
        if node not in made:
            inputs = tuple([made[child] for child in node.inputs])
            rebuilt = node if inputs == node.inputs else remake(node, inputs)
            made[node] = rewrite(rebuilt) if rewrite and rebuilt.inputs else rebuilt
    return [made[root] for root in roots]
