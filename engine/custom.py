"""A model that the caller wrote as statements."""

import numpy as np

from engine.draws import Variable
from engine.errors import InvalidInput
from engine.language.program import Program
from engine.model import Model, Observations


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
