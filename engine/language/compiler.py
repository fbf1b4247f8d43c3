"""Compiles statements and a table into a program."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.draws import Axis
from engine.errors import InvalidInput, inside
from engine.graph import build
from engine.graph.nodes import Node
from engine.graph.subsets import Subset
from engine.language import ranges
from engine.language.calls import Call, read_call
from engine.language.columns import read_columns
from engine.language.laws import Law, Lkj, Scalar, Truncated, add_values, take_rows
from engine.language.program import Observation, Parameter, Program
from engine.language.ranges import Bounds
from engine.language.scope import Scope, unknown
from engine.language.statements import blamed_on, column_names, read_statements, without_data
from engine.language.syntax import Statement
from engine.language.values import ROW, Value, combine, common_axes, describe, number, size_of
from engine.limits import Limits
from engine.table import Table


def compile_program(
    texts: Sequence[str],
    observed: Sequence[str] = (),
    table: Table | None = None,
    limits: Limits | None = None,
    drop_missing: bool = False,
) -> Program:
    """With no table, the observations are left out and the program is the prior."""
    limits = limits or Limits()
    statements = read_statements(texts, observed, limits)
    program = Program()
    if table is None:
        statements, used = without_data(statements, observed), Table({})
    else:
        for position, statement in statements.items():
            if statement.kind == "~" and statement.name in table.columns and statement.name not in observed:
                with blamed_on(position, statement.text):
                    raise InvalidInput(
                        f"`{statement.name}` is a column; list it in `observed`, or rename the parameter"
                    )
        with inside("data"):
            used = read_columns(table, *column_names(list(statements.values()), observed), set(observed), drop_missing)
        program.dropped_rows = table.rows - used.rows
    program.statements, program.scope = statements, Scope(table=used)
    compiler = _Compiler(program, program.scope, limits)
    for position, statement in statements.items():
        with blamed_on(position, statement.text):
            compiler.add(position, statement, statement.name in observed)
    if not program.parameters and not program.observations:
        raise InvalidInput("The model has no parameter. Declare one, as in `mu ~ normal(0, 1)`.", "statements")
    return program


@dataclass
class _Compiler:
    program: Program
    scope: Scope
    limits: Limits
    elements: int = 0

    def add(self, position: int, statement: Statement, is_observed: bool) -> None:
        if statement.kind == "+=":
            self.program.targets.append(build.total(self.scope.lower(statement.right).node))
            self.program.is_normalised = False
        elif is_observed:
            self._observe(position, statement)
        else:
            axes = tuple(map(self._axis, statement.index))
            scope = self._scope_for(statement, axes)
            value = (
                self._derive(statement, axes, scope)
                if statement.kind == "="
                else self._declare(position, statement, axes, scope)
            )
            self.scope.values[statement.name] = value
            self.elements += value.node.size if statement.kind == "~" or not value.along_rows else 0
            self._check_size(self.elements)

    def _check_size(self, elements: int) -> None:
        if elements > self.limits.parameters:
            raise InvalidInput(
                f"this brings the parameters to {elements:,}, past the limit of {self.limits.parameters:,}"
            )

    def _axis(self, index: ast.expr) -> Axis:
        match index:
            case ast.Name(name) if name not in self.scope.values:
                labels = self.scope.labels(name).names
                return Axis(len(labels), name, labels)
            case ast.BinOp(left, ast.BitOr(), right):
                first, second = self._axis(left), self._axis(right)
                if first.labels and second.labels:
                    labels = tuple(dict.fromkeys(first.labels + second.labels))
                    return Axis(len(labels), first.name, labels)
            case ast.BinOp(left, ast.Sub(), ast.Constant(str()) | ast.List() as right):
                if (whole := self._axis(left)).labels:
                    return self._without(whole, right.elts if isinstance(right, ast.List) else [right])
        size = self.scope.whole_number(index, "a size")
        if size < 1:
            raise InvalidInput("a size must be at least 1")
        self._check_size(size)
        return Axis(size)

    def _without(self, whole: Axis, items: Sequence[ast.expr]) -> Axis:
        """`b[plan - "free"]` has no element for the baseline, where `b[plan]` is 0."""
        omitted = dict.fromkeys(map(self.scope.label, items))
        for label in omitted:
            if label not in whole.positions:
                raise unknown(f"label of `{whole.name}`", label, whole.keys)
        labels = tuple(label for label in whole.keys if label not in omitted)
        if not labels:
            raise InvalidInput(f"this leaves no label of `{whole.name}`")
        return Axis(len(labels), whole.name, labels, (*whole.omitted, *omitted))

    def _scope_for(self, statement: Statement, axes: tuple[Axis, ...]) -> Scope:
        """For `a[county] ~ normal(b * soil + c[state], tau)`, a column means its one value in each county."""
        columns = sorted(name for name in statement.names_used if self.scope.has_column(name))
        if not (columns and axes and axes[0].name):
            return self.scope
        return Scope(self.scope.values, self.scope.by_group(columns, axes[0]), axes[0], self.scope.record)

    def _derive(self, statement: Statement, axes: tuple[Axis, ...], scope: Scope) -> Value:
        value = scope.lower(statement.right)
        if axes:
            value = combine(
                lambda x, _: x, value, Value(build.constant(np.zeros(size_of(axes))), axes), whole=value.whole
            )
        self.program.derived[statement.name] = value
        return value

    def _declare(self, position: int, statement: Statement, axes: tuple[Axis, ...], scope: Scope) -> Value:
        call = read_call(statement.right, scope)
        law, axes = call.law, _parameter_axes(call, axes)
        self._check_size(size_of(axes))
        value = Value(build.placeholder(statement.name, size_of(axes), law.bounds.domain), axes, law.bounds.whole)
        log_prior = build.total(law.log_density(value).node)
        if call.ordered:  # one ordering in size! of values that are alike; otherwise the share is unknown
            log_prior = build.add(log_prior, math.lgamma(value.node.size + 1))
        self.program.is_normalised &= law.proper and not (call.ordered and law.axes)
        self._narrow_arguments(law)
        self.program.parameters.append(
            Parameter(statement.name, value, law, law.bounds, call.ordered, log_prior, position)
        )
        return value

    def _observe(self, position: int, statement: Statement) -> None:
        call = read_call(statement.right, self.scope)
        law, name = call.law, statement.name
        if statement.index or call.ordered or not law.proper:
            raise InvalidInput(f"`{name}` is observed, so it takes no index, no `ordered` and no flat distribution")
        self.scope.column(name)
        value = self.scope.lower(ast.Name(name))
        if len(value.axes) <= law.event_axes and not isinstance(law, Lkj):
            raise InvalidInput(f"`{law.name}` needs a list in each row of `{name}`")
        if len(common_axes(value.axes, law.axes)) > len(value.axes):
            raise InvalidInput(f"`{name}` is {describe(value.axes)}, but its distribution has {describe(law.axes)}")
        guards = law.check_observed(value, name)
        each = _censored(law, value, call.censored) if call.censored else law.log_density(value)
        self.program.observations.append(
            Observation(name, value, law, call.censored, add_values(each, *guards), position)
        )
        self._narrow_arguments(law)
        if law.bounds.lower:
            self._narrow(law.bounds.lower.node, upper=number(np.min(value.node.value)))
        if law.bounds.upper:
            self._narrow(law.bounds.upper.node, lower=number(np.max(value.node.value)))

    def _narrow_arguments(self, law: Law) -> None:
        if isinstance(law, Scalar):
            for name, bounds in law.argument_bounds.items():
                lower, upper = (
                    end if end and end.numbers is not None and not end.axes else None for end in bounds[1:3]
                )
                self._narrow(law.arguments[name].node, lower, upper)
        elif isinstance(law, Truncated):
            self._narrow_arguments(law.law)

    def _narrow(self, node: Node, lower: Value | None = None, upper: Value | None = None) -> None:
        """A parameter used as an sd, or as a bound on data, has no density past a wall; a sampler must not meet it."""
        for parameter in self.program.parameters:
            if parameter.value.node is node and not parameter.law.event_axes:
                parameter.bounds = parameter.bounds.within(lower, upper)


def _parameter_axes(call: Call, declared: tuple[Axis, ...]) -> tuple[Axis, ...]:
    law = call.law
    if call.censored:
        raise InvalidInput("only an observation can be censored; is this name missing from `observed`?")
    if isinstance(law, Lkj):
        declared = declared * 2 if len(declared) == 1 else declared
        if len(declared) != 2 or declared[0].size != declared[1].size or declared[0].size < 2:
            raise InvalidInput("`lkj` needs a square matrix of at least two rows, as in `R[3, 3] ~ lkj(2)`")
    axes = common_axes(declared, law.axes)
    if len(axes) > 2 or len(axes) < law.event_axes or (declared and len(axes) > len(declared)):
        raise InvalidInput(f"it is declared as {describe(declared)}, which does not suit this `{law.name}`")
    if law.event_axes and axes[-1].size < 2:
        raise InvalidInput(f"`{law.name}` needs at least two elements")
    if call.ordered:
        has_vector_bounds = any(end and end.axes for end in (law.bounds.lower, law.bounds.upper))
        if len(axes) != 1 or law.event_axes or law.bounds.whole or has_vector_bounds:
            raise InvalidInput("`ordered` needs a vector of continuous values with the same bounds")
    return axes


def _censored(law: Law, value: Value, censored: Value) -> Value:
    if censored.numbers is None or len(value.axes) != 1:
        raise InvalidInput("`censored` must be a column of 0 and 1, beside a column of single numbers")
    ranges.check(censored, Bounds("0 or 1", number(0), number(1), whole=True), "`censored`")
    flags = np.ravel(combine(lambda flags, _: flags, censored, value).node.value)
    parts = []
    for is_censored in (False, True):
        rows = np.flatnonzero(flags == is_censored)
        if not len(rows):
            continue
        # Each kind of row gets its own part of the graph, so neither pays for, nor is undefined in, the other's.
        subset, axis = Subset(rows), Axis(len(rows), ROW)
        narrow = law.at_rows(subset, axis)
        source, x = (narrow, take_rows(value, subset, axis)) if narrow else (law, value)
        each = (source.log_tail_anywhere(x, above=True) if is_censored else source.log_density(x)).node
        parts.append(build.scatter(build.expand(each if narrow else subset(each), len(rows)), subset.at, len(flags)))
    return Value(build.add_all(parts), value.axes)
