"""From parameters' values back to a target's coordinates: the inverse of `transforms` and `effects`."""

from collections.abc import Mapping

import numpy as np

from engine.arrays import Floats
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Node
from engine.language.laws import Dirichlet, Lkj
from engine.language.program import Parameter
from engine.language.values import stretch
from engine.samplers.target import Target


@np.errstate(all="ignore")
def coordinates_of(target: Target, values: Mapping[Node, Floats]) -> Floats:
    """Of shape (point, size), from each parameter's values, of shape (element, point). Infinite on a bound."""
    parameters = {parameter.name: parameter for parameter in target.program.parameters}
    points = np.zeros((next(iter(values.values())).shape[1], target.size))
    for name, place in target.coordinates.items():
        parameter = parameters[name]
        free = _unconstrained(parameter, values[parameter.value.node], values)
        if centred := target.centred.get(parameter.value.node):
            [free] = evaluate([centred.new], values)
        effects = [effect for effect in target.effects if place.start <= effect.start < place.stop]
        if not effects:
            points[:, place] = free.T
        # Given the coordinates before it, an effect is linear in its own, so two trial values give the line.
        for column, effect in enumerate(effects):
            trials = []
            for trial in (0.0, 1.0):
                points[:, effect.coordinates] = trial
                [tried] = target.evaluate([target.values[parameter.value.node]], points)
                trials.append(_unconstrained(parameter, tried, values))
            own = slice(column, None, len(effects))
            points[:, effect.coordinates] = ((free - trials[0]) / (trials[1] - trials[0]))[own].T
    return points


def _unconstrained(parameter: Parameter, x: Floats, values: Mapping[Node, Floats]) -> Floats:
    axes, bounds = parameter.value.axes, parameter.bounds
    if isinstance(parameter.law, Lkj):
        return _partial_correlation_logits(x, axes[0].size)
    if isinstance(parameter.law, Dirichlet):
        return _stick_logits(x.reshape(-1, axes[-1].size, x.shape[1]))
    if bounds.whole:
        return x
    lower, upper = (evaluate([stretch(end, axes)], values)[0] if end else None for end in (bounds.lower, bounds.upper))
    if lower is not None and upper is not None:
        if parameter.ordered:
            return _stick_logits(np.diff(x, axis=0, prepend=lower, append=upper)[None])
        return np.log(x - lower) - np.log(upper - x)
    if lower is not None:
        return np.log(np.diff(x, axis=0, prepend=lower) if parameter.ordered else x - lower)
    if upper is not None:
        return np.log(np.diff(x, axis=0, append=upper)[::-1] if parameter.ordered else upper - x)
    return np.concatenate([x[:1], np.log(np.diff(x, axis=0))]) if parameter.ordered else x


def _stick_logits(lengths: Floats) -> Floats:
    """From pieces of shape (stick, piece, point)."""
    after = np.cumsum(lengths[:, :0:-1], axis=1)[:, ::-1]
    pieces_after = np.arange(after.shape[1], 0, -1)[:, None]
    return np.log(lengths[:, :-1] * pieces_after / after).reshape(-1, lengths.shape[2])


def _partial_correlation_logits(entries: Floats, size: int) -> Floats:
    left, partial = entries.reshape(size, size, -1), np.zeros((size, size, entries.shape[1]))
    for column in range(size - 1):  # each step takes what one variable explains out of the later ones
        variances = np.einsum("iip->ip", left)
        partial[column:, column] = left[0] / np.sqrt(variances * variances[0])
        left = left[1:, 1:] - left[1:, :1] * left[:1, 1:] / variances[0]
    return 2 * np.arctanh(partial[np.tril_indices(size, -1)])
