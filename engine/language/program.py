"""A compiled model: its parameters, derived values and density, as graphs on the parameters' own scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from engine.draws import Axis, Variable
from engine.errors import Caveat
from engine.graph import build
from engine.graph.nodes import Domain, Node
from engine.language.laws import Law
from engine.language.ranges import Bounds
from engine.language.scope import Scope
from engine.language.syntax import Statement
from engine.language.values import ROW, Value


@dataclass
class Parameter:
    name: str
    value: Value  # its node is the input that stands for it
    law: Law
    bounds: Bounds  # the prior's, narrowed to where the rest of the model has any density
    ordered: bool
    log_prior: Node
    statement: int


@dataclass(frozen=True)
class Observation:
    name: str
    value: Value
    law: Law
    censored: Value | None
    log_likelihood: Value  # of each observation
    statement: int


@dataclass
class Program:
    parameters: list[Parameter] = field(default_factory=list)  # each after those that its prior uses
    derived: dict[str, Value] = field(default_factory=dict)
    observations: list[Observation] = field(default_factory=list)
    targets: list[Node] = field(default_factory=list)
    # Whether the prior integrates to 1, as an evidence needs. Nothing is known about a `target` term.
    is_normalised: bool = True
    dropped_rows: int = 0
    statements: dict[int, Statement] = field(default_factory=dict)  # by their numbers
    scope: Scope = field(default_factory=Scope)  # what their names meant, with the rows that were used
    closed_columns: tuple[str, ...] = ()  # those in which new rows may have no label that the fit did not see
    notes: list[Caveat] = field(default_factory=list)  # from whatever wrote the statements

    @property
    def warnings(self) -> list[Caveat]:
        return [*self.notes, *dropped_rows_warning(self.dropped_rows)]

    @cached_property
    def reported(self) -> Mapping[Variable, Node]:
        """Every parameter, and every derived value that does not run along the rows."""
        variables = {
            _variable(p.name, p.value, bool(p.bounds.lower and p.bounds.upper)): p.value.node for p in self.parameters
        }
        for name, value in self.derived.items():
            if not value.along_rows:
                variables[_variable(name, value, value.node.domain is Domain.UNIT)] = value.node
        return variables

    @property
    def log_prior(self) -> Node:
        return build.add_all([*(parameter.log_prior for parameter in self.parameters), *self.targets])

    @property
    def log_likelihood(self) -> Node:
        return build.add_all(build.total(observation.log_likelihood.node) for observation in self.observations)

    @cached_property
    def log_density(self) -> Node:
        return build.add(self.log_prior, self.log_likelihood)

    def without_observations(self) -> Program:
        parameters = [replace(parameter, bounds=parameter.law.bounds) for parameter in self.parameters]
        return Program(parameters, self.derived, [], self.targets, self.is_normalised)

    @property
    def may_be_improper(self) -> bool:
        return bool(self.targets) or not all(parameter.law.proper for parameter in self.parameters)


def dropped_rows_warning(count: int, kind: str = "") -> list[Caveat]:
    message = f"{count:,} {kind}row(s) with missing values were left out."
    return [{"code": "dropped-rows", "message": message}] if count else []


def _variable(name: str, value: Value, bounded: bool) -> Variable:
    axes = tuple(Axis(axis.size) if axis.name == ROW else axis for axis in value.axes)
    return Variable(name, axes, value.whole, bounded)
