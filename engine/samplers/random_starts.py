"""Where Metropolis and Gibbs chains start: with no gradient to climb, and with any discrete parameters whole."""

from collections.abc import Sequence

import numpy as np

from engine.arrays import Floats, Integers
from engine.errors import InvalidInput
from engine.graph.tape import Workspace
from engine.language.program import Parameter
from engine.language.values import Value, stretch
from engine.samplers.target import Target

_RADII = (2.0, 2.0, 1.0, 0.1, 5.0, 20.0)
# Data often force a latent indicator one way, as a sighting does presence; at random, some would always be wrong.
_PLACINGS = ("anywhere",) * 6 + ("upper", "lower")


def starts(target: Target, workspace: Workspace, rngs: Sequence[np.random.Generator]) -> Floats:
    """A random point with a density for each chain, in the coordinates of a target with no standardised effects.

    Chains start in mirrored pairs, so that peaks that differ only by a sign or by an order are both found.
    """
    points = np.array([_start(target, workspace, rng) for rng in rngs])
    mirrored = np.where(whole_coordinates(target), points[1::2], -points[:-1:2])
    points[1::2] = np.where(workspace.run(mirrored)[0][:, None] > -np.inf, mirrored, points[1::2])
    return points


def whole_coordinates(target: Target) -> Integers:
    """1 for each coordinate of a discrete parameter."""
    flags = np.zeros(target.size, dtype=np.int64)
    for parameter in target.program.parameters:
        flags[target.coordinates[parameter.name]] = parameter.value.whole
    return flags


def _start(target: Target, workspace: Workspace, rng: np.random.Generator) -> Floats:
    discrete = [parameter for parameter in target.program.parameters if parameter.value.whole]
    if not discrete:
        return target.start(workspace, rng)
    for radius in _RADII:
        for placing in _PLACINGS:
            point = rng.uniform(-radius, radius, target.size)
            for parameter in discrete:
                lower, upper = (_end_at(target, point, end, parameter) for end in parameter.bounds[1:3])
                part = target.coordinates[parameter.name]
                point[part] = _whole_numbers(point[part], lower, upper, placing, rng)
            if workspace.run(point[None])[0][0] > -np.inf:
                return point
    raise InvalidInput(
        "The model has no density at any starting point tried. Bound the parameters with `lower=` and `upper=`, so "
        "that every value of the discrete ones is possible.",
        *("model", "statements"),
    )


def _end_at(target: Target, point: Floats, end: Value | None, parameter: Parameter) -> Floats | None:
    if end is None:
        return None
    return target.evaluate(target.at_position([stretch(end, parameter.value.axes)]), point[None])[0][:, 0]


def _whole_numbers(
    free: Floats, lower: Floats | None, upper: Floats | None, placing: str, rng: np.random.Generator
) -> Floats:
    if lower is not None and upper is not None:
        lower, upper = np.ceil(lower), np.floor(upper)
        shares = {"upper": 1.0, "lower": 0.0}.get(placing, rng.random(len(free)))
        return np.minimum(lower + np.floor(shares * (upper - lower + 1)), upper)
    if lower is not None:
        return np.ceil(lower) + np.floor(np.exp(free))
    return np.rint(free) if upper is None else np.floor(upper) - np.floor(np.exp(free))


def own_values(target: Target, point: Floats) -> dict[str, Floats]:
    """Each parameter's values at a point."""
    parameters = target.program.parameters
    values = target.evaluate([target.values[parameter.value.node] for parameter in parameters], point[None])
    return {parameter.name: each[:, 0] for parameter, each in zip(parameters, values, strict=True)}
