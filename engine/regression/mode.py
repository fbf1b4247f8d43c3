"""The posterior mode under a ridge or lasso prior, on the parameters' own scale.

A lasso coefficient is split into a positive and a negative part. The objective is then smooth, and a coefficient whose
parts both rest on their bounds is exactly zero.
"""

import math
from collections.abc import Sequence

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.graph import build
from engine.graph.derivatives import gradient
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Node
from engine.graph.rewrites import PASSES, optimise
from engine.graph.tape import Tape
from engine.kernels.lanes import padded
from engine.language.laws import Scalar
from engine.language.program import Parameter, Program
from engine.regression.reading import Reading
from engine.regression.scales import own_spreads

_MOST_STEPS = 20_000
_RESTARTS = 3  # a line search that has met an overflow gives up, and does better from a clean memory


def penalised_mode(program: Program, reading: Reading, control: Control) -> dict[str, float] | None:
    """Of every reported element; None if the search does not settle. The coefficients must be the first statements."""
    from scipy.optimize import Bounds, minimize

    parameters = sorted(program.parameters, key=lambda parameter: parameter.statement)
    is_signless = [each.law.name == "laplace" for each in parameters]
    lower = np.concatenate(
        [
            np.full(p.value.node.size * (1 + s), 0 if s else -np.inf)
            for p, s in zip(parameters, is_signless, strict=True)
        ]
    )
    position = build.placeholder("position", padded(len(lower)))
    values, log_prior = _on_coordinates(parameters, reading, position)
    log_density = optimise(build.substitute([build.add(log_prior, program.log_likelihood)], values)[0], PASSES)
    workspace = Tape(position, log_density, gradient(log_density, position)).workspace()

    def objective(point: Floats) -> tuple[float, Floats]:
        control.check()
        heights, slopes = workspace.run(point[None])
        return (-heights[0], -slopes[0]) if heights[0] > -math.inf else (1e300, np.zeros(len(point)))

    point, options = np.zeros(len(lower)), {"ftol": 0, "gtol": 1e-10, "maxiter": _MOST_STEPS, "maxcor": 30}
    for _ in range(_RESTARTS):
        found = minimize(objective, point, jac=True, method="L-BFGS-B", bounds=Bounds(lower, np.inf), options=options)
        point = found.x
    if found.status == 1 or np.abs(np.maximum(point - found.jac, lower) - point).max() > 0.01:
        return None
    modes = evaluate(build.substitute(list(program.reported.values()), values), {position: point[:, None]})
    names = [name for variable in program.reported for name in variable.element_names]
    return dict(zip(names, (np.concatenate(modes).ravel() + 0.0).tolist(), strict=True))


def _on_coordinates(parameters: Sequence[Parameter], reading: Reading, position: Node) -> tuple[dict[Node, Node], Node]:
    """Each parameter from coordinates that start at 0 and have much the same curvature, and the log prior."""
    design, (centre, spread) = reading.design, reading.level
    step = 1 / math.sqrt(design.rows)
    units = design.split(step * spread / own_spreads(design))
    values: dict[Node, Node] = {}
    terms, start = [], 0
    for index, parameter in enumerate(parameters):
        node, law, log_prior = parameter.value.node, parameter.law, parameter.log_prior
        first, start = build.section(position, start, node.size), start + node.size
        if index >= len(units):
            size = build.multiply(spread if law.name == "half_normal" else 1.0, build.exp(build.multiply(step, first)))
            values[node] = build.add(law.bounds.lower.node if law.bounds.lower else 0.0, size)
        elif isinstance(law, Scalar) and law.name == "laplace":
            second, start = build.section(position, start, node.size), start + node.size
            unit, scale = build.constant(units[index]), law.arguments["scale"].node
            values[node] = build.multiply(unit, build.subtract(first, second))
            length = build.total(build.multiply(unit, build.add(first, second)))
            log_prior = build.negate(
                build.add(build.divide(length, scale), build.multiply(node.size, build.log(scale)))
            )
        else:
            values[node] = build.multiply(build.constant(units[index]), first)
        terms.append(log_prior)
    if design.has_intercept and parameters[0].law.name != "laplace":
        intercept, *slopes = (parameter.value.node for parameter in parameters[: len(units)])
        shifts = (
            build.multiply(build.constant(b.means), values[n]) for b, n in zip(design.blocks[1:], slopes, strict=True)
        )
        values[intercept] = build.subtract(
            build.add(centre, values[intercept]), build.add_all(map(build.total, shifts))
        )
    return values, build.add_all(terms)
