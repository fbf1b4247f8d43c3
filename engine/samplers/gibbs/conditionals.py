"""Reads a parameter's full conditional off the graph of the log density."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from engine.arrays import Integers
from engine.graph import build
from engine.graph.build import ONE, ZERO
from engine.graph.nodes import ELEMENTWISE, Domain, Node, in_order
from engine.graph.rewrites import optimise
from engine.graph.subsets import row_nodes
from engine.kernels.opcodes import Op

LOG, LOG_COMPLEMENT = "log x", "log (1 - x)"
Form = dict[float | str, Node]  # a sum of coefficient × function of x; a number stands for that power of x

_NONE, _SEVERAL = -1, -2  # in place of the one element of x that a value depends on
_MOST_STEPS = 5_000  # spelling out shared sums could otherwise take exponential time
_MOST_CASES = 256
_PRODUCTS = (Op.MULTIPLY, Op.MULTIPLY_OR_ZERO)
_LINEAR = (Op.GATHER, Op.SCATTER, Op.SUM, Op.CONCATENATE, Op.MATRIX_VECTOR, Op.CUMULATIVE_SUM)


class _Piece(NamedTuple):
    """The sum of weight × values, of which only the values depend on x."""

    weight: Node
    values: Node

    def weighted(self, values: Node) -> Node:
        # A row that a case leaves out has a weight of 0, and may have no defined value in that case.
        times = build.multiply if self.weight.size == 1 else build.multiply_or_zero
        return build.expand(times(self.weight, values), self.values.size)


class Conditional:
    """The terms of a log density that depend on x. With `by_cases`, `where` and `mu[z]` are split into their cases."""

    def __init__(self, log_density: Node, x: Node, *, by_cases: bool = False) -> None:
        self._x = x
        self._owners: dict[Node, Integers | None] = {x: np.arange(x.size)}
        self._forms: dict[Node, Form | None] = {x: {1.0: ONE}}
        self._pieces = list(self._split(log_density, _MOST_CASES if by_cases else 0))
        # Whether the elements of x are independent given everything else.
        self.is_separable = all((self._owner(piece.values) != _SEVERAL).all() for piece in self._pieces)

    def in_all(self) -> Node:
        return optimise(build.add_all(build.total(piece.weighted(piece.values)) for piece in self._pieces))

    def by_element(self) -> Node:
        """Each element's own log density, if they are separable."""
        return self._collect([(piece, piece.values) for piece in self._pieces])

    def form(self) -> Form | None:
        """`by_element` as a form with no constant term, if it is one."""
        known = []
        for piece in self._pieces:
            if not self.is_separable or (form := self._form(piece.values)) is None:
                return None
            known.append((piece, form))
        functions = dict.fromkeys(function for _, form in known for function in form if function != 0)
        return {f: self._collect([(piece, form[f]) for piece, form in known if f in form]) for f in functions}

    def _collect(self, parts: list[tuple[_Piece, Node]]) -> Node:
        size, sums = self._x.size, []
        for piece, values in parts:
            owner, weighted = self._owner(piece.values), piece.weighted(values)
            rows = np.flatnonzero(owner != _NONE)
            if len(rows) < len(owner):
                weighted = build.gather(weighted, build.positions(rows))
            if len(rows) > 1 and (owner[rows] == owner[rows[0]]).all():  # a plain sum reduces to sufficient statistics
                weighted, rows = build.total(weighted), rows[:1]
            if len(rows):
                sums.append(build.scatter(weighted, build.positions(owner[rows]), size))
        return build.expand(optimise(build.add_all(sums)), size)

    def _split(self, root: Node, cases: int) -> Iterator[_Piece]:
        stack, steps = [_Piece(ONE, root)], 0
        while stack:
            weight, node = stack.pop()
            if not self._varies(node):
                continue
            piece = _Piece(build.total(weight) if node.size == 1 else weight, node)
            steps += 1
            parts = self._parts(piece) if steps < _MOST_STEPS else None
            if parts is None and cases > 0 and (parts := self._cases(piece)):
                cases -= len(parts)
            if parts is None:
                yield piece
            else:
                stack += [_stretched(part, node.size) if node.op in ELEMENTWISE else part for part in parts]

    def _parts(self, piece: _Piece) -> list[_Piece] | None:
        weight, node = piece
        first, second = (*node.inputs, None, None)[:2]
        if first and node.op is Op.SUM:
            return [_Piece(weight, first)]
        if not (first and second):
            return None
        if node.op is Op.SCATTER:
            return [_Piece(weight if weight.size == 1 else build.gather(weight, second), first)]
        if node.op is Op.ADD or node.op is Op.SUBTRACT:
            return [_Piece(weight, first), _Piece(weight if node.op is Op.ADD else build.negate(weight), second)]
        for factor, other in ((first, second), (second, first)):
            if node.op is Op.MULTIPLY and factor.size == 1 and not self._varies(factor):
                return [_Piece(build.multiply(factor, weight), other)]
        return None

    def _cases(self, piece: _Piece) -> list[_Piece] | None:
        """One piece for each outcome of some choice between rows that x has no part in."""
        nodes = row_nodes(piece.values)
        choices = [node for node in nodes if node.op is Op.WHERE and node.inputs[0].size > 1]
        test = next((c.inputs[0] for c in choices if self._varies(c) and not self._varies(c.inputs[0])), None)
        if test is None:
            return None
        tests = list(dict.fromkeys(c.inputs[0] for c in choices if _exclude_each_other(c.inputs[0], test)))
        otherwise = build.equal(build.add_all(tests), 0.0)
        parts = []
        for holds in (*tests, otherwise):
            made = {each: ONE if each is holds else ZERO for each in tests}
            for node in nodes:
                if node not in made and node.op in ELEMENTWISE:
                    made[node] = build.remake(node, [made.get(child, child) for child in node.inputs])
            parts.append(_Piece(build.where(holds, piece.weight, 0.0), made[piece.values]))
        return parts

    def _varies(self, node: Node) -> bool:
        for each in in_order([node], self._owners) if node not in self._owners else ():
            if each not in self._owners:
                self._owners[each] = _owners_of(each, [self._owners[child] for child in each.inputs])
        return self._owners[node] is not None

    def _owner(self, node: Node) -> Integers:
        owner = self._owners[node]
        assert owner is not None
        return owner

    def _form(self, root: Node) -> Form | None:
        for node in in_order([root], self._forms):
            if node not in self._forms and self._varies(node):
                forms = [self._forms[child] if self._varies(child) else Form({0.0: child}) for child in node.inputs]
                known = [form for form in forms if form is not None]
                self._forms[node] = _certain(node) or (_form_of(node, known) if len(known) == len(forms) else None)
        return self._forms[root]


def _stretched(piece: _Piece, size: int) -> _Piece:
    """A scalar that stood for `size` copies of itself counts that many times."""
    is_repeated = piece.weight.size == piece.values.size == 1 < size
    return _Piece(build.multiply(size, piece.weight), piece.values) if is_repeated else piece


def _exclude_each_other(a: Node, b: Node) -> bool:
    """Or are the same. `z == 0`, `z == 1`, … is how a discrete parameter picks from a vector."""
    picks = all(
        each.op is Op.EQUAL and build.is_constant(each.inputs[1]) and each.inputs[1].size == 1 for each in (a, b)
    )
    return a is b or (picks and a.inputs[0] is b.inputs[0])


def _owners_of(node: Node, inputs: list[Integers | None]) -> Integers | None:
    """For each element of the node, the element of x that it depends on. None if the node does not depend on x."""
    owners = [owner for owner in inputs if owner is not None]
    if not owners:
        return None
    if node.op is Op.GATHER:
        return owners[0][node.inputs[1].value]
    if node.op is Op.CONCATENATE:
        pairs = zip(node.inputs, inputs, strict=True)
        return np.concatenate([np.full(child.size, _NONE) if owner is None else owner for child, owner in pairs])
    if node.op in ELEMENTWISE:
        merged = owners[0]
        for owner in owners[1:]:
            if owner is not merged:
                merged = np.where(
                    (merged == owner) | (owner == _NONE), merged, np.where(merged == _NONE, owner, _SEVERAL)
                )
        return merged if len(merged) == node.size else np.broadcast_to(merged, node.size)
    rows = np.flatnonzero(owners[0] != _NONE)
    places = node.inputs[1].value[rows] if node.op is Op.SCATTER else np.zeros(len(rows), dtype=np.int64)
    merged = np.full(node.size, _NONE)
    merged[places] = owners[0][rows]
    merged[places[merged[places] != owners[0][rows]]] = _SEVERAL
    return merged if node.op is Op.SCATTER else np.broadcast_to(merged[0], node.size)


def _certain(node: Node) -> Form | None:
    """Range checks that a parameter within its bounds always passes, once a choice between parameters is settled."""
    if node.op is Op.LESS or node.op is Op.LESS_EQUAL:
        low, high = node.inputs
        if (low is ZERO and high.domain >= Domain.POSITIVE) or (high is ONE and low.domain is Domain.UNIT):
            return {0.0: ONE}
    return None


def _form_of(node: Node, forms: list[Form]) -> Form | None:
    op, first = node.op, forms[0]
    if all(form.keys() <= {0.0} for form in forms):
        return {0.0: build.remake(node, [form.get(0.0, ZERO) for form in forms])} if op in ELEMENTWISE else None
    if op in _PRODUCTS:
        return _product(first, forms[1], op)
    if op in (Op.ADD, Op.SUBTRACT, Op.WHERE) or op in _LINEAR:
        return _linear(node, forms)
    if op is Op.LOG1P and first.keys() == {1.0} and first[1.0] is build.MINUS_ONE:
        return {LOG_COMPLEMENT: ONE}
    (power, coefficient), *others = forms[-1].items()
    if others or isinstance(power, str):
        return None
    if op is Op.DIVIDE:
        return _product(first, {-power: build.divide(1.0, coefficient)}, Op.MULTIPLY)
    if op is Op.SQRT:
        return {power / 2: build.sqrt(coefficient)}
    return {0.0: build.log(coefficient), LOG: build.constant(power)} if op is Op.LOG else None


def _product(a: Form, b: Form, op: Op) -> Form | None:
    times, form = build.multiply if op is Op.MULTIPLY else build.multiply_or_zero, Form()
    for f, first in a.items():
        for g, second in b.items():
            if not (isinstance(f, str) or isinstance(g, str)):
                function: float | str = f + g
            elif f == 0 or g == 0:
                function = f or g
            else:
                return None
            form[function] = build.add(form.get(function, ZERO), times(first, second))
    return form


def _linear(node: Node, forms: list[Form]) -> Form | None:
    """Through an operation that is linear in its inputs, save for a test, positions or a matrix."""
    is_fixed = [child.op in (Op.POSITIONS, Op.MATRIX) for child in node.inputs]
    is_fixed[0] = node.op is Op.WHERE
    if is_fixed[0] and forms[0].keys() != {0.0}:
        return None
    result = Form()
    for function in dict.fromkeys(f for form, fixed in zip(forms, is_fixed, strict=True) if not fixed for f in form):
        inputs = [form.get(0.0 if fixed else function, ZERO) for form, fixed in zip(forms, is_fixed, strict=True)]
        if node.op is Op.GATHER and inputs[0].size == 1:
            result[function] = inputs[0]
            continue
        if node.op not in ELEMENTWISE:
            inputs = [build.expand(each, child.size) for each, child in zip(inputs, node.inputs, strict=True)]
        result[function] = build.remake(node, inputs)
    return result


def is_quadratic(log_density: Node, xs: Collection[Node]) -> bool:
    """Whether the conditional of all of `xs` together is normal."""
    degrees: dict[Node, float] = {}
    for node in in_order([log_density]):
        inputs = [degrees[child] for child in node.inputs]
        if not any(inputs):
            degrees[node] = node in xs
        elif node.op in _PRODUCTS:
            degrees[node] = sum(inputs)
        elif (
            node.op in (Op.ADD, Op.SUBTRACT, *_LINEAR) or {Op.DIVIDE: inputs[-1], Op.WHERE: inputs[0]}.get(node.op) == 0
        ):
            degrees[node] = max(inputs)
        else:
            degrees[node] = math.inf
    return degrees[log_density] == 2
