"""Studies of a model with a table. Its predictors are the design, and its observed columns are simulated."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.custom import CustomModel
from engine.distributions.base import Values
from engine.draws import Draws
from engine.errors import ImproperPrior, InvalidInput, inside
from engine.families.sampling import Rng, Truth
from engine.graph.evaluate import evaluate
from engine.language.compiler import compile_program
from engine.language.program import Observation, Program
from engine.limits import Limits
from engine.model import Model
from engine.questions.studies.base import Study
from engine.simulation.prior import draw_prior
from engine.simulation.rows import NewRows
from engine.table import Column, Table, select_rows


class ProgramStudy(Study):
    def __init__(self, model: Model, limits: Limits, has_rows: bool = True) -> None:
        self.program, self.limits = model.program(), limits
        if not self.program.observations:
            raise InvalidInput("Name the columns to simulate in `observed`.", "observed")
        self.model, self.table = CustomModel(self.program), self.program.scope.table
        self.size = self.table.rows if has_rows else None
        self._flags = {each.name: self._flag_column(each) for each in self.program.observations if each.censored}
        self._rows = {self.table.rows: NewRows(self.program)}

    def _flag_column(self, observation: Observation) -> str:
        call = self.program.statements[observation.statement].right
        assert isinstance(call, ast.Call)
        name = next(getattr(each.value, "id", "") for each in call.keywords if each.arg == "censored")
        if not isinstance(self.table.columns.get(name), np.ndarray):
            raise InvalidInput("To simulate censored data, `censored` must be the name of a 0/1 column.")
        return name

    @property
    def has_prior(self) -> bool:
        return not self.program.may_be_improper

    def _on(self, table: Table) -> Program:
        """The same statements on another table, reporting under the same names."""
        own = self.program
        texts, observed = [each.text for each in own.statements.values()], [each.name for each in own.observations]
        program = compile_program(texts, observed, table, self.limits)
        for parameter, original in zip(program.parameters, own.parameters, strict=True):
            if parameter.value.shape != original.value.shape:
                raise InvalidInput(f"The first {table.rows:,} rows give `{original.name}` another number of elements.")
            parameter.name, parameter.value = original.name, replace(parameter.value, axes=original.value.axes)
        program.derived = dict(zip(own.derived, program.derived.values(), strict=True))
        return program

    def _design(self, size: int) -> NewRows:
        if size not in self._rows:
            try:
                rows = NewRows(self._on(select_rows(self.table, np.arange(size) % self.table.rows)))
            except InvalidInput as error:
                raise InvalidInput(f"The model does not suit this size. {error.detail}", "size") from None
            self._rows = {size: rows}  # a search tries many sizes, and comes back to none
        return self._rows[size]

    def check_sizes(self, sizes: Sequence[int]) -> None:
        super().check_sizes(sizes)
        for size in dict.fromkeys([sizes[0], sizes[-1]]):
            self._design(size)

    def largest_size(self) -> int:
        return self.limits.rows

    def complete(self, stated: Truth) -> Truth:
        """What is left out is drawn from its prior, given the rest."""
        parameters = {parameter.name: parameter for parameter in self.program.parameters}
        given = {name: values.reshape(-1, 1) for name, values in stated.items() if not np.isnan(values).all()}
        for name, values in given.items():
            if name not in parameters:
                raise InvalidInput(f"`{name}` follows from the parameters, so state those.", name)
            if np.isnan(values).any() and (parameters[name].ordered or parameters[name].law.event_axes):
                raise InvalidInput(f"The elements of `{name}` depend on each other, so state all or none.")
        try:
            truth = self.truths(given, np.random.default_rng(0), 1, Control())
        except ImproperPrior:
            raise ImproperPrior("State every parameter whose prior is improper, since it cannot be drawn.") from None
        inputs = {each.value.node: truth[name].reshape(-1, 1) for name, each in parameters.items()}
        for name in given:
            parameter = parameters[name]
            if not _is_allowed(inputs[parameter.value.node], parameter.law.bounds[1:3], inputs):
                raise InvalidInput(f"The prior of `{name}` does not allow this value.")
        return given

    def truths(self, stated: Truth | None, rng: Rng, count: int, control: Control) -> Truth:
        return draw_prior(self.program, rng, count, control, stated or {}).by_variable

    def models(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Model]:
        design, variables = self._design(sizes[-1]), self.model.variables
        draws = Draws(variables, np.concatenate([truth[each.name].reshape(-1, 1, 1) for each in variables]))
        columns: dict[str, Column] = dict(design.table.columns)
        for name, values in design.simulate(draws, rng, Control()).items():
            if not np.isfinite(values).all():
                raise InvalidInput(
                    f"`{name}` cannot be simulated at some truths: it overflows or is undefined.", "truth"
                )
            columns |= self._recorded(name, values[..., 0], columns)
        for size in sizes:
            with inside("model"):
                program = self._on(select_rows(Table(columns), slice(size)))
            yield CustomModel(program)

    def _recorded(self, name: str, values: Floats, design: Mapping[str, Values]) -> dict[str, Column]:
        """A row that is censored in the design is watched no longer than it was there."""
        if name not in self._flags:
            return {name: values}
        limits = np.where(design[self._flags[name]], design[name], np.inf)
        return {name: np.minimum(values, limits), self._flags[name]: (values > limits).astype(float)}

    def statistics(self, model: Model) -> dict[str, Values]:
        table = model.program().scope.table
        return {"n": table.rows} | {name: each for name, each in table.columns.items() if isinstance(each, np.ndarray)}

    def example_statistics(self, size: int) -> Mapping[str, Values]:
        return self.statistics(CustomModel(self._design(size).program))


def _is_allowed(values: Floats, ends: Sequence[Values], inputs: Mapping[Values, Floats]) -> bool:
    lower, upper = (evaluate([end.node], inputs)[0] if end else None for end in ends)
    return bool((lower is None or (values >= lower).all()) and (upper is None or (values <= upper).all()))
