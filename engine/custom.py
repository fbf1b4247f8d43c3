"""A model that the caller wrote as statements."""

from collections.abc import Callable, Sequence

import numpy as np

from engine.draws import Variable
from engine.errors import InvalidInput
from engine.language.program import Program
from engine.model import Model, Observations
from engine.table import Table

_STAND_INS = (1.0, 0.5, 0.0)  # one of them is a value that any usual distribution can take


class CustomModel(Model):
    def __init__(self, program: Program) -> None:
        self._program = program

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(self._program.reported)

    @property
    def has_improper_prior(self) -> bool:
        return not all(parameter.law.proper for parameter in self._program.parameters)

    def program(self) -> Program:
        return self._program

    def observations(self) -> Observations:
        found = sorted(self._program.observations, key=lambda observation: observation.name)
        if not found:
            raise InvalidInput("A model with no observations cannot be compared with others.")
        values = np.column_stack([np.reshape(each.value.node.value, each.value.shape) for each in found])
        flags = [np.broadcast_to(each.censored.node.value, len(values)) for each in found if each.censored]
        return Observations(
            values[:, 0] if values.shape[1] == 1 else values,
            sum(each.log_likelihood.node.size for each in found),
            all(each.law.bounds.whole for each in found),
            censored=np.concatenate(flags) if np.any(flags) else None,
        )


def with_stand_ins(compile_on: Callable[[Table], Program], table: Table, observed: Sequence[str]) -> Program:
    """For observed columns that will only be simulated. Statements compile only with some values in their place."""
    absent, refusals = [name for name in observed if name not in table.columns], []
    for value in _STAND_INS if absent else _STAND_INS[:1]:
        try:
            return compile_on(Table({**table.columns, **{name: np.full(table.rows or 1, value) for name in absent}}))
        except InvalidInput as error:
            refusals.append(error)
    raise refusals[0]
