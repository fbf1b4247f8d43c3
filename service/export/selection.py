"""Some of a job's draws, chosen by the names of variables or of their elements."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.draws import Axis, Variable
from engine.errors import InvalidInput

_between_names = re.compile(r",(?![^\[\]]*\])")  # the comma in `covariance[0,1]` is part of the name


class Selection(NamedTuple):
    variables: tuple[Variable, ...]
    elements: list[int]  # their places among all the elements, rising

    def values(self, read: Callable[[int, int], Floats]) -> Floats:
        """Their draws, given a way to read the elements from one place up to another."""
        runs = np.split(self.elements, np.flatnonzero(np.diff(self.elements) > 1) + 1)
        parts = [read(int(run[0]), int(run[-1]) + 1) for run in runs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def select(variables: Sequence[Variable], wanted: Sequence[str]) -> Selection:
    """Each of `wanted` is a name, or several with commas between. Naming none keeps all; the order is kept too."""
    known = {name for variable in variables for name in (variable.name, *variable.element_names)}
    names = {name for text in wanted for name in ([text] if text in known else _split(text))} or known
    if unknown := names - known:
        listed = ", ".join(variable.name for variable in variables[:50])
        raise InvalidInput(f"The job has no parameter `{min(unknown)}`. It has {listed}.", "parameters")

    kept: list[Variable] = []
    places: list[int] = []
    start = 0
    for variable in variables:
        elements = variable.element_names
        chosen = [index for index, name in enumerate(elements) if name in names or variable.name in names]
        if len(chosen) == variable.size:
            kept.append(variable)
        elif chosen and len(variable.axes) == 1:
            (axis,) = variable.axes
            keys = axis.keys
            kept.append(replace(variable, axes=(Axis(len(chosen), axis.name, tuple(keys[i] for i in chosen)),)))
        else:  # part of a matrix has no axes
            kept.extend(replace(variable, name=elements[index], axes=()) for index in chosen)
        places.extend(start + index for index in chosen)
        start += variable.size
    return Selection(tuple(kept), places)


def _split(text: str) -> list[str]:
    return [name.strip() for name in _between_names.split(text) if name.strip()]
