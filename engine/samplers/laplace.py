"""The normal approximation at the posterior's mode, the maximum-likelihood estimate, and the delta method."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.distributions.continuous import Normal
from engine.draws import Draws, Variable
from engine.errors import NotConverged
from engine.graph.derivatives import gradient
from engine.graph.nodes import Node, inputs_under
from engine.graph.rewrites import optimise
from engine.graph.tape import Tape
from engine.language.expression import Expression
from engine.language.program import Program
from engine.samplers.approximation import Checked, check
from engine.samplers.own_scale import own_scale_target
from engine.samplers.peaks import Ellipse, Peak, Survey, find_peak, survey
from engine.samplers.run import Run, Sampling
from engine.samplers.target import Target

_NUDGE = 1e-3  # in sds, for the delta method's derivatives
_MOST_OUTSIDE = 0.001  # of a normal's mass may lie past the parameters' bounds

Estimates = dict[str, tuple[float, float]]  # by element: the value at a peak, and its sd by the delta method


class Linearised(NamedTuple):
    """Functions of the position near a peak: value + slopes @ z, for z standard normal."""

    values: Floats
    slopes: Floats

    @staticmethod
    def points(normal: Ellipse) -> Floats:
        return np.vstack([normal.centre, normal.centre + _NUDGE * normal.root, normal.centre - _NUDGE * normal.root])

    @classmethod
    def from_values(cls, at_points: Floats) -> Linearised:
        above, below = np.split(at_points[:, 1:], 2, axis=1)
        with np.errstate(all="ignore"):
            return cls(at_points[:, 0], (above - below) / (2 * _NUDGE))


def own_scale_peak(target: Target, density: Node, start: Floats, control: Control) -> Peak | None:
    """The peak of a graph of the parameters, with no Jacobian, in the target's coordinates. None if on a bound."""
    value = optimise(target.at_position([density])[0])
    return find_peak(target.workspace(Tape(target.position, value, gradient(value, target.position))), start, control)


def maximum_likelihood(found: Survey, control: Control) -> Peak | None:
    """None if the likelihood alone does not pin every parameter down, as in a hierarchical model."""
    program = found.target.program
    likelihood = program.log_likelihood
    if len(inputs_under(likelihood)) < len(program.parameters):
        return None
    return own_scale_peak(found.target, likelihood, found.peak.normal.centre, control)


def laplace(program: Program, sampling: Sampling, scale: str, quantities: Mapping[str, Expression]) -> Run:
    """`scale` is `own`, `unconstrained`, or `auto`: the parameters' own, unless the approximation is poor there."""
    control = sampling.control
    control.report(0.0, "finding the mode")
    found = survey(program, sampling.rngs(1)[0], control)
    target = found.target
    mode = own_scale_peak(target, program.log_density, found.peak.normal.centre, control)
    likeliest = maximum_likelihood(found, control)
    at_mode, at_likeliest = (peak and _estimates(target, peak.normal, quantities) for peak in (mode, likeliest))

    run = None
    if mode and at_mode and scale != "unconstrained":
        run = _on_own_scale(target, mode, at_mode, sampling, quantities, is_required=scale == "own")
    elif scale == "own":
        raise NotConverged(
            "On the parameters' own scale the posterior has no peak inside their bounds. Leave `scale` out.",
            {"converged": False},
        )
    if run is None:
        checked = check(target, found.peak.normal.draw, sampling)
        run = _outcome(checked, "unconstrained", {}, quantities)
    run.doubts += found.doubts
    run.details |= {"map": _column(at_mode, 0), "mle": _column(at_likeliest, 0)}
    run.details["mle_standard_errors"] = _column(at_likeliest, 1)
    return run


def _column(estimates: Estimates | None, place: int) -> dict[str, Any] | None:
    return estimates and {name: pair[place] for name, pair in estimates.items()}


def _with_quantities(variables: tuple[Variable, ...], values: Floats, quantities: Mapping[str, Expression]) -> Draws:
    """One chain, from the reported values by (element, point)."""
    own = Draws(variables, values[:, None])
    added = [expression.variable(name) for name, expression in quantities.items()]
    more = [expression(own.by_variable).reshape(-1, 1, values.shape[1]) for expression in quantities.values()]
    return Draws((*variables, *added), np.concatenate([own.values, *more]) if more else own.values)


def _estimates(target: Target, normal: Ellipse, quantities: Mapping[str, Expression]) -> Estimates:
    """Of every continuous element that is reported or asked for."""
    points = Linearised.points(normal)
    reported = np.empty((sum(variable.size for variable in target.program.reported), len(points)))
    target.report(points, reported)
    near = _with_quantities(tuple(target.program.reported), reported, quantities)
    values, slopes = Linearised.from_values(near.values[:, 0])
    is_discrete = [variable.discrete for variable in near.variables for _ in range(variable.size)]
    rows = zip(near.element_names, values.tolist(), np.linalg.norm(slopes, axis=1).tolist(), is_discrete, strict=True)
    return {name: (value, sd) for name, value, sd, discrete in rows if not discrete}


def _on_own_scale(
    target: Target,
    mode: Peak,
    estimates: Estimates,
    sampling: Sampling,
    quantities: Mapping[str, Expression],
    is_required: bool,
) -> Run | None:
    """At a peak, curvature changes scale by the Jacobian alone, so this normal is the other one made linear."""
    program, size = target.program, target.size
    own = own_scale_target(program)
    by_name = {parameter.name: parameter.value.node for parameter in program.parameters}
    in_order = target.at_position([by_name[name] for name in own.coordinates])
    values, slopes = Linearised.from_values(np.concatenate(target.evaluate(in_order, Linearised.points(mode.normal))))
    standard = Ellipse(np.zeros(size), np.ones(size))

    def propose(rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        z, log_densities = standard.draw(rng, count)
        return values + z @ slopes.T, log_densities  # short of a constant, which the weights do not need

    checked = check(own, propose, sampling)
    # Where the slope is zero, as for a square at zero, the delta method says nothing and the draws are used.
    normals = {name: (value, sd) for name, (value, sd) in estimates.items() if 0 < sd < np.inf}
    is_outside = checked.share_outside > _MOST_OUTSIDE
    if not is_required and (is_outside or checked.doubts(checked.draws.element_names, checked.pool.values, normals)):
        return None
    run = _outcome(checked, "own", normals, quantities)
    if is_outside and not run.doubts:
        message = f"The approximation is poor: {checked.share_outside:.1%} of it lies past the parameters' bounds."
        run.doubts.append({"code": "poor-approximation", "message": message})
    return run


def _outcome(checked: Checked, scale: str, normals: Estimates, quantities: Mapping[str, Expression]) -> Run:
    run = Run("laplace", checked.draws, checked.diagnostics | {"scale": scale})
    run.closed_forms = {name: Normal(value, sd) for name, (value, sd) in normals.items()}
    everything = _with_quantities(checked.draws.variables, checked.pool.values, quantities)
    run.doubts = checked.doubts(everything.element_names, everything.values[:, 0], normals)
    return run
