"""Independent draws from a program's prior, each parameter given those before it."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from engine.arrays import Floats
from engine.control import Control
from engine.draws import Draws
from engine.errors import ImproperPrior, InvalidInput
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Node
from engine.language.laws import Law, Truncated
from engine.language.program import Parameter, Program
from engine.simulation.laws import Conditional

_MOST_ROUNDS = 200


def draw_prior(
    program: Program, rng: Generator, count: int, control: Control, given: Mapping[str, Floats] | None = None
) -> Draws:
    """Of all that the program reports, as one chain. Group effects are drawn for the groups in its table.

    `given` fixes parameters by name, at values of shape (element, 1). An element that is NaN there is still drawn.
    """
    given = given or {}
    fixed = {name for name, values in given.items() if not np.isnan(values).any()}
    if any(each.name not in fixed and (program.targets or not each.law.proper) for each in program.parameters):
        raise ImproperPrior("Values cannot be drawn from a prior that is flat or has a `target` term.", "model")
    laws = [prior_law(parameter, program) for parameter in program.parameters]
    kept: list[Floats] = []
    for _ in range(_MOST_ROUNDS):
        inputs: dict[Node, Floats] = {}
        is_possible = np.ones(count, dtype=bool)
        for parameter, law in zip(program.parameters, laws, strict=True):
            control.check()
            if parameter.name in fixed:
                inputs[parameter.value.node] = given[parameter.name].repeat(count, axis=1)
                continue
            values = Conditional(law, parameter.value.axes, inputs, count, control).draw(rng)
            if parameter.name in given:
                values = np.where(np.isnan(given[parameter.name]), values, given[parameter.name])
            if parameter.ordered and law.axes:  # sorting is right only if the elements are alike
                is_possible &= (np.diff(values, axis=0) >= 0).all(axis=0)
            elif parameter.ordered:
                values.sort(axis=0)
            is_possible &= ~np.isnan(values).any(axis=0)
            inputs[parameter.value.node] = values
        kept.append(np.concatenate(evaluate(list(program.reported.values()), inputs))[:, is_possible])
        if sum(part.shape[1] for part in kept) >= count:
            return Draws(tuple(program.reported), np.concatenate(kept, axis=1)[:, None, :count])
    raise InvalidInput("Hardly any draw from the prior is in order and in range, so it cannot be simulated.", "model")


def prior_law(parameter: Parameter, program: Program) -> Law:
    """Within the bounds that its use as an sd or the like sets, but not those that the observed values set."""
    law, node = parameter.law, parameter.value.node
    of_data = [observation.law.bounds for observation in program.observations]
    lower, upper = (
        None if end is own or any(each and each.node is node for each in opposite) else end
        for end, own, opposite in (
            (parameter.bounds.lower, law.bounds.lower, [bounds.upper for bounds in of_data]),
            (parameter.bounds.upper, law.bounds.upper, [bounds.lower for bounds in of_data]),
        )
    )
    return Truncated(law, lower, upper) if lower or upper else law
