"""Some of the draws, chosen by the names of variables or of their elements."""

import re
from collections.abc import Sequence
from dataclasses import replace

from engine.draws import Axis, Draws, Variable
from engine.errors import InvalidInput

_between_names = re.compile(r",(?![^\[\]]*\])")  # the comma in `covariance[0,1]` is part of the name


def select(draws: Draws, wanted: Sequence[str]) -> Draws:
    """Each of `wanted` is a name, or several with commas between. Naming none keeps all; the order is kept too."""
    known = {*draws.element_names, *(variable.name for variable in draws.variables)}
    names = {name for text in wanted for name in ([text] if text in known else _split(text))}
    if unknown := names - known:
        listed = ", ".join(variable.name for variable in draws.variables[:50])
        raise InvalidInput(f"The job has no parameter `{min(unknown)}`. It has {listed}.", "parameters")
    if not names:
        return draws

    variables: list[Variable] = []
    rows: list[int] = []
    start = 0
    for variable in draws.variables:
        elements = draws.element_names[start : start + variable.size]
        chosen = [index for index, name in enumerate(elements) if name in names or variable.name in names]
        if len(chosen) == variable.size:
            variables.append(variable)
        elif chosen and len(variable.axes) == 1:
            (axis,) = variable.axes
            keys = axis.keys
            variables.append(replace(variable, axes=(Axis(len(chosen), axis.name, tuple(keys[i] for i in chosen)),)))
        else:  # part of a matrix has no axes
            variables.extend(replace(variable, name=elements[index], axes=()) for index in chosen)
        rows.extend(start + index for index in chosen)
        start += variable.size
    return Draws(tuple(variables), draws.values[rows], draws.statistics)


def _split(text: str) -> list[str]:
    return [name.strip() for name in _between_names.split(text) if name.strip()]
