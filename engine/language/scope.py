"""Turns an expression's syntax into a value, given what its names mean."""

import ast
import difflib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from engine.arrays import Integers
from engine.draws import Axis
from engine.errors import InvalidInput
from engine.graph import build
from engine.graph.nodes import Node
from engine.language import functions, matrices
from engine.language.values import ROW, Value, choose_last, combine, common_axes, describe, number, size_of, stack
from engine.table import Column, Labels, Table, as_labels, number_label

_CONSTANTS = {"pi": math.pi, "inf": math.inf}
_UNKNOWN, _OMITTED = -1, -2  # in place of a label's position
_ARITHMETIC: dict[type[ast.operator], Callable[[Node, Node], Node]] = {
    ast.Add: build.add,
    ast.Sub: build.subtract,
    ast.Mult: build.multiply,
    ast.Div: build.divide,
    ast.Pow: build.power,
    ast.FloorDiv: lambda a, b: functions.floor(build.divide(a, b)),
    ast.Mod: lambda a, b: build.subtract(a, build.multiply(b, functions.floor(build.divide(a, b)))),
}
_COMPARISONS: dict[type[ast.cmpop], Callable[[Node, Node], Node]] = {
    ast.Lt: build.less,
    ast.LtE: build.less_equal,
    ast.Gt: lambda a, b: build.less(b, a),
    ast.GtE: lambda a, b: build.less_equal(b, a),
    ast.Eq: build.equal,
    ast.NotEq: lambda a, b: build.equal(build.equal(a, b), 0.0),
}


def unknown(kind: str, name: str, known: Iterable[str]) -> InvalidInput:
    options = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower()[:100], list(options)[:2000], n=1)
    return InvalidInput(f"unknown {kind} `{name}`" + (f"; did you mean `{options[close[0]]}`?" if close else ""))


@dataclass(frozen=True)
class _Pick:
    """What one index takes from one axis. Picks made by columns go together row by row; slices stand apart."""

    at: Node
    axes: tuple[Axis, ...] = ()
    is_slice: bool = False
    present: Node | None = None  # 0 for each row whose label the axis omits


@dataclass
class Record:
    """What a compilation leaves behind for the same statements to be read against new rows."""

    lowered: dict[ast.expr, Value] = field(default_factory=dict)  # each expression that does not run along the rows
    indexers: dict[Axis, set[str]] = field(default_factory=dict)  # the columns that pick from each labelled axis


@dataclass
class Scope:
    """Named values, and a table whose columns run along `axis`."""

    values: dict[str, Value] = field(default_factory=dict)
    table: Table = field(default_factory=lambda: Table({}))
    axis: Axis | None = None  # by default, the table's rows
    record: Record = field(default_factory=Record)
    _columns: dict[str, Value] = field(default_factory=dict)
    _labels: dict[str, Labels] = field(default_factory=dict)
    _picks: dict[tuple[str, Axis], _Pick] = field(default_factory=dict)

    def lower(self, tree: ast.expr) -> Value:
        value = self._lower(tree)
        if not value.along_rows:
            self.record.lowered[tree] = value
        return value

    def _lower(self, tree: ast.expr) -> Value:
        match tree:
            case ast.Constant(str(label)):
                raise InvalidInput(f'the label "{label}" can only be an index, or be compared with a column')
            case ast.Constant(int(value) | float(value)):
                return number(value)
            case ast.Name(name):
                return self._name(name)
            case ast.BinOp(left, ast.MatMult(), right):
                return matrices.product(self.lower(left), self.lower(right))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                a, b = self.lower(left), self.lower(right)
                whole = isinstance(op, ast.FloorDiv) or (a.whole and b.whole and not isinstance(op, ast.Div | ast.Pow))
                return combine(_ARITHMETIC[type(op)], a, b, whole=whole)
            case ast.UnaryOp(ast.Not(), operand):
                return combine(_is_false, self.lower(operand), whole=True)
            case ast.UnaryOp(op, operand):
                inner = self.lower(operand)
                return combine(build.negate, inner, whole=inner.whole) if isinstance(op, ast.USub) else inner
            case ast.BoolOp(op, operands):
                falses = [combine(_is_false, self.lower(operand)) for operand in operands]
                join = build.add if isinstance(op, ast.And) else build.multiply
                return combine(lambda *nodes: _is_false(reduce(join, nodes)), *falses, whole=True)
            case ast.Compare(left, ops, others):
                links = map(self._compare, [left, *others], ops, others, strict=False)
                return combine(lambda *nodes: reduce(build.multiply, nodes), *links, whole=True)
            case ast.IfExp(test, body, otherwise):
                return functions.where(self.lower(test), self.lower(body), self.lower(otherwise))
            case ast.List(items):
                return stack([self.lower(item) for item in items])
            case ast.Subscript(source, index):
                return self._subscript(self.lower(source), index.elts if isinstance(index, ast.Tuple) else [index])
            case ast.Call(ast.Name(name), arguments, keywords):
                return self._call(name, arguments, keywords)
            case ast.Call():
                raise InvalidInput("only a function's name can be followed by `(`; is a `*` missing?")
            case ast.BinOp():
                raise InvalidInput("write `or`, not `|`")
        raise InvalidInput("a comma or a colon is out of place; write a vector as `[1, 2]`")

    def column(self, name: str) -> Column:
        if name not in self.table.columns:
            raise unknown("column", name, self.table.columns)
        return self.table.columns[name]

    def labels(self, name: str) -> Labels:
        if name not in self._labels:
            column = self.column(name)
            if not isinstance(column, Labels) and column.ndim > 1:
                raise InvalidInput(f"column `{name}` holds lists, which cannot be labels")
            self._labels[name] = as_labels(column)
        return self._labels[name]

    def has_column(self, name: str) -> bool:
        return name in self.table.columns and name not in self.values

    def by_group(self, columns: Iterable[str], axis: Axis) -> Table:
        """The columns, with the one value that each has for each of the axis's labels."""
        groups = self.labels(str(axis.name))
        examples = np.unique(groups.codes, return_index=True)[1]
        collapsed: dict[str, Column] = {}
        for name in columns:
            if groups.names != axis.labels:
                raise InvalidInput(f"a vector over several columns' labels cannot use the column `{name}`")
            column = self.column(name)
            cells: np.ndarray = column.codes if isinstance(column, Labels) else column
            differs = (cells != cells[examples][groups.codes]).reshape(len(cells), -1).any(axis=1)
            if differs.any():
                row = int(differs.argmax())
                group = groups.names[groups.codes[row]]
                raise InvalidInput(
                    f'`{name}` needs one value for each `{axis.name}`; row {row} gives "{group}" another'
                )
            collapsed[name] = Labels(cells[examples], column.names) if isinstance(column, Labels) else cells[examples]
        return Table(collapsed)

    def _rows(self, count: int) -> Axis:
        return self.axis or Axis(count, ROW)

    def _name(self, name: str) -> Value:
        if name in self.values:
            return self.values[name]
        if name not in self.table.columns:
            if name in _CONSTANTS:
                return number(_CONSTANTS[name])
            raise unknown("name", name, [*self.values, *self.table.columns])
        if name not in self._columns:
            column = self.column(name)
            if isinstance(column, Labels):
                raise InvalidInput(
                    f'column `{name}` holds labels, such as "{column.names[-1]}", not numbers: '
                    f'use it as an index, `effect[{name}]`, or compare it, `{name} == "{column.names[-1]}"`'
                )
            axes = (self._rows(len(column)), *map(Axis, column.shape[1:]))
            self._columns[name] = Value(build.constant(column), axes)
        return self._columns[name]

    def _call(self, name: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Value:
        if name not in functions.FUNCTIONS:
            raise unknown("function", name, functions.FUNCTIONS)
        function = functions.FUNCTIONS[name]
        if keywords or not arguments or function.arguments not in (None, len(arguments)):
            raise InvalidInput(f"`{name}` takes {function.arguments or 'one or more'} unnamed argument(s)")
        return function.apply(*map(self.lower, arguments))

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Value:
        match left, op, right:
            case (ast.Name(name), ast.Eq() | ast.NotEq(), ast.Constant(str(label))) | (
                ast.Constant(str(label)),
                ast.Eq() | ast.NotEq(),
                ast.Name(name),
            ):
                labels = self.labels(name)
                matches = labels.codes == self.label_code(name, label)
                return Value(build.constant(1.0 * (matches == isinstance(op, ast.Eq))), (self._rows(len(labels)),))
        return combine(_COMPARISONS[type(op)], self.lower(left), self.lower(right))

    def label_code(self, name: str, label: str) -> int:
        names = self.labels(name).names
        if label not in names:
            raise unknown(f"label of `{name}`", label, names)
        return names.index(label)

    def _subscript(self, source: Value, indices: list[ast.expr]) -> Value:
        if not 0 < len(indices) <= len(source.axes):
            raise InvalidInput(f"{describe(source.axes)} cannot take {len(indices)} index(es)")
        picks: list[_Pick] = []
        for index, axis in zip([*indices, ast.Slice()], source.axes, strict=False):
            pick = self._pick(index, axis)
            if isinstance(pick, Value):
                if len(source.axes) > 1:
                    raise InvalidInput("a parameter can index a vector, but not a matrix")
                return choose_last(source, pick)
            picks.append(pick)
        if len(picks) == 1:
            picked = build.gather(source.node, picks[0].at)
            return Value(build.multiply(picks[0].present or 1.0, picked), picks[0].axes, source.whole)
        first, second = picks
        if first.present or second.present:
            raise InvalidInput("only a vector can leave labels out")
        if first.is_slice or second.is_slice:
            axes, rows = (*first.axes, *second.axes), first.at.value[:, None]
        else:
            axes, rows = common_axes(first.axes, second.axes), first.at.value
        size_of(axes)
        return source.rearranged(lambda at: at[rows, second.at.value], axes)

    def _pick(self, index: ast.expr, axis: Axis) -> _Pick | Value:
        """A value comes back if the position depends on a parameter."""
        if isinstance(index, ast.Slice):
            return self._slice(index, axis)
        if isinstance(index, ast.Name) and self.has_column(index.id):
            if (index.id, axis) not in self._picks:
                self._picks[index.id, axis] = self._by_column(index.id, axis)
            return self._picks[index.id, axis]
        if axis.labels:
            label = self.label(index)
            if label not in axis.labels:
                raise unknown("label or column", label, [*axis.labels, *self.table.columns])
            return _Pick(build.positions([axis.labels.index(label)]))
        position = self.lower(index)
        if len(position.axes) > 1 or (position.numbers is None and not position.whole):
            raise InvalidInput("an index must be a whole number, a column or a discrete parameter")
        if position.numbers is None:
            return position
        return _Pick(_positions(np.ravel(position.numbers), axis, position.along_rows), position.axes)

    def label(self, index: ast.expr) -> str:
        match index:
            case ast.Constant(str(label)):
                return label
            case ast.Name(label):
                return label
        numbers = self.lower(index).numbers
        if numbers is None or numbers.ndim:
            raise InvalidInput("a labelled vector is indexed by a label or by a column, never by position")
        return number_label(float(numbers))

    def _by_column(self, name: str, axis: Axis) -> _Pick:
        if not axis.labels:
            column = self.column(name)
            if isinstance(column, Labels) or column.ndim > 1:
                raise InvalidInput(f"column `{name}` does not hold positions; declare the vector as `name[{name}]`")
            return _Pick(_positions(column, axis, along_rows=True), (self._rows(len(column)),))
        labels = self.labels(name)
        self.record.indexers.setdefault(axis, set()).add(name)
        if labels.names == axis.labels:
            return _Pick(build.positions(labels.codes), (self._rows(len(labels)),))
        omitted = set(axis.omitted)
        codes = [_OMITTED if label in omitted else axis.positions.get(label, _UNKNOWN) for label in labels.names]
        at: Integers = np.array(codes)[labels.codes]
        if _UNKNOWN in codes:
            row = int(np.argmax(at == _UNKNOWN))
            raise InvalidInput(
                f'"{labels.names[labels.codes[row]]}" in row {row} of `{name}` is not a label of `{axis.name}`; '
                f"to cover both columns, declare the vector as `name[{axis.name} | {name}]`"
            )
        present = build.constant((at >= 0).astype(float)) if _OMITTED in codes else None
        return _Pick(build.positions(np.maximum(at, 0)), (self._rows(len(labels)),), present=present)

    def _slice(self, index: ast.Slice, axis: Axis) -> _Pick:
        parts = (index.lower, index.upper, index.step)
        if not any(parts):
            return _Pick(build.positions(np.arange(axis.size)), (axis,), is_slice=True)
        if axis.labels:
            raise InvalidInput("a labelled vector is indexed by label, so it cannot be sliced")
        start, stop, step = (part and self.whole_number(part, "a slice's bound") for part in parts)
        at = np.arange(axis.size)[start:stop:step] if step != 0 else np.arange(0)
        if not len(at) or max(abs(start or 0), abs(stop or 0)) > axis.size:
            raise InvalidInput(f"the slice is empty or out of range for {describe([axis])}")
        return _Pick(build.positions(at), (Axis(len(at)),), is_slice=True)

    def whole_number(self, tree: ast.expr, role: str) -> int:
        numbers = self.lower(tree).numbers
        if numbers is None or numbers.ndim or not float(numbers).is_integer() or abs(numbers) > 1e15:
            raise InvalidInput(f"{role} must be a fixed whole number")
        return int(numbers)


def _is_false(node: Node) -> Node:
    return build.equal(node, 0.0)


def _positions(numbers: np.ndarray, axis: Axis, along_rows: bool) -> Node:
    wrong = ~((numbers >= 0) & (numbers < axis.size) & (numbers == np.floor(numbers)))
    if wrong.any():
        row = int(wrong.argmax())
        raise InvalidInput(
            f"index {numbers[row]:g}{f' in row {row}' if along_rows else ''} is out of range: "
            f"positions are whole numbers from 0 to {axis.size - 1}"
        )
    return build.positions(numbers)
