"""A fitted program's statements, read against other rows.

Whatever does not run along the rows keeps its fitted meaning, so `mean(x)` is still that of the fitted table. If the
rows name a group that the fit did not see, that axis is replaced by one of just their labels, and the parameters along
it are drawn from their priors and then overwritten wherever the fit has draws.
"""

import ast
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from engine.arrays import Floats, Integers
from engine.control import Control
from engine.diagnostics.summaries import list_names
from engine.draws import Axis, Draws
from engine.errors import Caveat, InvalidInput
from engine.graph import build
from engine.graph.nodes import Node
from engine.language.calls import read_call
from engine.language.columns import read_columns
from engine.language.functions import floor
from engine.language.laws import Law, Truncated
from engine.language.program import Observation, Program
from engine.language.scope import Scope
from engine.language.syntax import Statement
from engine.language.values import ROW, Value, combine, common_axes, size_of
from engine.simulation.laws import Conditional
from engine.table import Column, Labels, Table, is_missing, select_rows

_ALONG_LAST_AXIS = {"cumsum", "softmax"}  # each element of the result depends on the others
_WHOLE_TABLE_VALUES = 20_000_000

FreshEffects = dict[tuple[str, ...], Floats]  # by the parameter's name and the element's labels


class Outcome(NamedTuple):
    """An observed column on the new rows."""

    name: str
    law: Law
    value: Value  # stands for its simulated values, in the laws of later outcomes


class _Effect(NamedTuple):
    name: str
    fitted: Value
    law: Law
    value: Value


class NewRows:
    """With no table, the rows are the fitted ones. `above` names a column that each observation is known to exceed.

    A censored column is simulated as its true values. An observed column that another's law uses is simulated first,
    unless the table has it. Refusals have no path: they are about the table.
    """

    def __init__(self, program: Program, table: Table | None = None, above: str | None = None) -> None:
        if not program.observations:
            raise InvalidInput("The model has no observed data, so there is nothing to predict.")
        self.program = program
        self.is_fitted = table is None
        self.table = program.scope.table if table is None else table
        self.axis = Axis(max(self.table.rows, 1), ROW)
        self.unseen: dict[str, list[str]] = {}  # the labels that get fresh effects, by column
        self.unmatched: dict[str, list[str]] = {}  # those that the fit did not see, in columns that are only compared
        self.steps: list[Outcome | _Effect] = []
        self._above = above
        self._statements = {each.name: (number, each) for number, each in program.statements.items()}
        self._observations = {observation.name: observation for observation in program.observations}
        self._defined: dict[str, Value] = {}
        self._started: dict[str, Outcome | None] = {}
        self.scope = _Scope(table=self.table, rows=self)
        self._check_closed_columns()
        self._regrouped = {} if self.is_fitted else dict(self._regroup())
        wanted = [name for name in self._observations if not self.gives(name)] or self._observations
        self.outcomes = [self.outcome(name) for name in wanted]

    @property
    def warnings(self) -> list[Caveat]:
        notes = (
            (
                self.unseen,
                "unseen-group",
                "Each gets a fresh effect from the groups' distribution, so is less certain.",
            ),
            (self.unmatched, "unseen-label", "Each equals none of the labels that the statements compare it with."),
        )
        return [
            {"code": code, "message": f"The fit saw no {list_names(labels)} in `{column}`. {meaning}"}
            for found, code, meaning in notes
            for column, labels in found.items()
        ]

    def conditionals(
        self, draws: Draws, rng: Generator, control: Control, fresh: FreshEffects | None = None
    ) -> dict[str, Conditional]:
        """Each outcome's distribution at each draw. Calls that share `fresh` give an unseen group the same effects."""
        count = draws.values[0].size if len(draws.values) else 1
        inputs = {
            node: draws.by_variable[variable.name].reshape(node.size, count)
            for variable, node in self.program.reported.items()
            if variable.name in draws.by_variable and not build.is_constant(node)
        }
        found = {}
        for step in self.steps:
            control.check()
            conditional = Conditional(step.law, step.value.axes, inputs, count, control)
            if isinstance(step, _Effect):
                inputs[step.value.node] = _with_known(
                    step, conditional.draw(rng), inputs, {} if fresh is None else fresh
                )
            else:
                found[step.name] = conditional
                if step.name in self._defined:
                    inputs[step.value.node] = conditional.draw(rng)
        return found

    def values(self, outcome: Outcome, conditional: Conditional, rng: Generator) -> Floats:
        """Simulated values of shape (element, draw): those that later outcomes were given, if any were."""
        given = conditional.inputs.get(outcome.value.node)
        return conditional.draw(rng) if given is None else given

    def simulate(self, draws: Draws, rng: Generator, control: Control) -> dict[str, Floats]:
        """Each observed column, of shape (row, draw) or (row, width, draw). `draws` need hold only the parameters."""
        found = self.conditionals(draws, rng, control)
        return {
            outcome.name: self.values(outcome, found[outcome.name], rng).reshape(*outcome.value.shape, -1)
            for outcome in self.outcomes
        }

    def gives(self, name: str) -> bool:
        """Whether the rows come with this observed column's values."""
        column = None if self.is_fitted else self.table.columns.get(name)
        return isinstance(column, np.ndarray) and not np.isnan(column).any()

    def differs(self, axis: Axis) -> bool:
        return axis.name == ROW or (bool(self._regrouped) and axis in self._regrouped)

    def outcome(self, name: str) -> Outcome:
        if name not in self._started:
            self._started[name] = None
            self._started[name] = outcome = self._observe(self._observations[name])
            self.steps.append(outcome)
        if (found := self._started[name]) is None:
            raise InvalidInput(f"`{name}` cannot be simulated, since its distribution depends on its own values.")
        return found

    def meaning(self, name: str) -> Value | None:
        """Of a name that a statement defines; None if it is the table's to give."""
        if name not in self._defined:
            if name in self._observations and not self.gives(name):
                self._defined[name] = self.outcome(name).value
            elif name in self.program.scope.values:
                self._defined[name] = self._define(*self._statements[name])
        return self._defined.get(name)

    def _check_closed_columns(self) -> None:
        for name in () if self.is_fitted else self.program.closed_columns:
            known = self.program.scope.labels(name).names
            if unseen := sorted(set(self.scope.labels(name).names).difference(known)):
                raise InvalidInput(
                    f"The fit saw no {list_names(unseen)} in `{name}`, only {list_names(known)}, so it has no "
                    "coefficient for that. Only a group, as in `(1 | site)`, can take a new label."
                )

    def _regroup(self) -> Iterator[tuple[Axis, Axis]]:
        for axis, columns in self.program.scope.record.indexers.items():
            present = [self.scope.labels(name).names for name in sorted(columns) if self.scope.find(name) is not None]
            labels = tuple(dict.fromkeys(itertools.chain(*present)))
            if not axis.omitted and not all(label in axis.positions for label in labels):
                yield axis, Axis(len(labels), axis.name, labels)

    def _new_axes(self, value: Value) -> tuple[Axis, ...]:
        return tuple(self.axis if axis.name == ROW else self._regrouped.get(axis, axis) for axis in value.axes)

    def _observe(self, fitted: Observation) -> Outcome:
        call = self.program.statements[fitted.statement].right
        assert isinstance(call, ast.Call)
        uncensored = ast.Call(call.func, call.args, [each for each in call.keywords if each.arg != "censored"])
        law = read_call(uncensored, self.scope).law
        if self._above is not None:
            law = _exceeding(law, self.scope.numbers(self._above))
        axes = common_axes(self._new_axes(fitted.value), law.axes)
        value = Value(build.placeholder(fitted.name, size_of(axes)), axes, law.bounds.whole)
        return Outcome(fitted.name, law, value)

    def _define(self, number: int, statement: Statement) -> Value:
        fitted = self.program.scope.values[statement.name]
        axes, scope = self._new_axes(fitted), self.scope
        if statement.index and axes[0].labels and (columns := sorted(filter(scope.has_column, statement.names_used))):
            if not self.differs(fitted.axes[0]):
                raise InvalidInput(f"`{statement.name}` cannot be given values for labels that the fit did not see.")
            scope = _Scope(table=scope.by_group(columns, axes[0]), axis=axes[0], rows=self)
        if statement.kind == "=":
            filled = Value(build.constant(np.zeros(size_of(axes))), axes)
            return combine(lambda x, _: x, scope.lower(statement.right), filled, whole=fitted.whole)
        if self.is_fitted:
            return fitted
        parameter = next(each for each in self.program.parameters if each.statement == number)
        is_joint = parameter.ordered or (parameter.law.event_axes and self.differs(fitted.axes[-1]))
        if is_joint or not parameter.law.proper:
            raise InvalidInput(
                f"`{statement.name}` cannot be given values for rows or labels that the fit did not see, "
                f"since its prior {'ties its elements together' if is_joint else 'is flat'}."
            )
        law = read_call(statement.right, scope).law
        for old, new in zip(fitted.axes, axes, strict=True):
            if new.labels and new != old:
                self.unseen[str(old.name)] = [label for label in new.labels if label not in old.positions]
        value = Value(build.placeholder(statement.name, size_of(axes), fitted.node.domain), axes, fitted.whole)
        self.steps.append(_Effect(statement.name, fitted, law, value))
        return value


@dataclass
class _Scope(Scope):
    rows: NewRows = field(kw_only=True)
    _checked: dict[str, Column | None] = field(default_factory=dict)

    def lower(self, tree: ast.expr) -> Value:
        fitted = self.rows.program.scope.record.lowered.get(tree)
        if fitted and not any(map(self.rows.differs, fitted.axes)):
            return fitted
        return self._lower(tree)

    def has_column(self, name: str) -> bool:
        return self.rows.program.scope.has_column(name)

    def find(self, name: str) -> Column | None:
        if name not in self._checked:
            column = self.table.columns.get(name)
            if self.table.columns and (column is None or is_missing(column).any()):
                column = read_columns(self.table, {name}).columns.get(name)  # which also words the refusal
            self._checked[name] = column
        return self._checked[name]

    def column(self, name: str) -> Column:
        if (column := self.find(name)) is None:
            raise InvalidInput(f"The new rows need the column `{name}`.")
        return column

    def numbers(self, name: str) -> Value:
        column = self.column(name)
        if isinstance(column, Labels):
            raise InvalidInput(f'The column `{name}` must hold numbers, not labels such as "{column.names[-1]}".')
        return Value(build.constant(column), (self._rows(len(column)), *map(Axis, column.shape[1:])))

    def label_code(self, name: str, label: str) -> int:
        names, known = self.labels(name).names, set(self.rows.program.scope.labels(name).names)
        if unmatched := [each for each in names if each not in known]:
            self.rows.unmatched[name] = unmatched
        return names.index(label) if label in names else -1

    def _name(self, name: str) -> Value:
        if value := self.rows.meaning(name):
            return value
        value, fitted = self.numbers(name), self.rows.program.scope.column(name)
        if isinstance(fitted, np.ndarray) and value.shape[1:] != fitted.shape[1:]:
            each = f"a list of {fitted.shape[1]} numbers" if fitted.ndim > 1 else "a single number"
            raise InvalidInput(f"The column `{name}` must hold {each} in each row, as it did in the fit.")
        return value

    def _call(self, name: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Value:
        value = super()._call(name, arguments, keywords)
        if name in _ALONG_LAST_AXIS and value.axes[-1].name and not self.rows.is_fitted:
            raise InvalidInput(f"`{name}` runs across the fitted rows or labels, so has no meaning for others.")
        return value


def _exceeding(law: Law, bound: Value) -> Law:
    if law.event_axes or len(bound.axes) > 1:
        raise InvalidInput("`given_above` needs observations, and bounds, that are single numbers.")
    above = Truncated(law, combine(lambda x: build.add(floor(x), 1.0), bound) if law.bounds.whole else bound, None)
    if (log_mass := above.log_mass.numbers) is not None and not np.isfinite(log_mass).all():
        raise InvalidInput("The observation cannot be above that.")
    return above


def _with_known(effect: _Effect, values: Floats, inputs: Mapping[Node, Floats], fresh: FreshEffects) -> Floats:
    fitted = effect.fitted
    if fitted.along_rows:
        return values
    known = inputs[fitted.node].reshape(*fitted.shape, -1)
    for element, keys in enumerate(itertools.product(*(axis.keys for axis in effect.value.axes))):
        at = [axis.positions.get(key) for axis, key in zip(fitted.axes, keys, strict=True)]
        is_seen = None not in at
        values[element] = known[*at] if is_seen else fresh.setdefault((effect.name, *keys), values[element])
    return values


def replicate(program: Program, draws: Draws, rows: Integers, rng: Generator, control: Control) -> dict[str, Floats]:
    """Some of the fitted rows, simulated again, as `NewRows.simulate` gives them."""
    table = program.scope.table
    if table.rows * draws.values[0].size <= _WHOLE_TABLE_VALUES:
        return {name: values[rows] for name, values in NewRows(program).simulate(draws, rng, control).items()}
    observed = {observation.name for observation in program.observations}
    columns = {name: column for name, column in table.columns.items() if name not in observed}
    some = select_rows(Table(columns | {ROW: np.empty(table.rows)}), rows)  # which counts the rows, if no other does
    return NewRows(program, some).simulate(draws, rng, control)
