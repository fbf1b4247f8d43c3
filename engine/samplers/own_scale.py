"""A program's posterior as a density over the parameters' own values, for methods that are told where to move."""

from collections.abc import Container
from dataclasses import replace

from engine.graph import build
from engine.graph.nodes import Node
from engine.language.laws import Scalar
from engine.language.program import Parameter, Program
from engine.language.values import stretch
from engine.samplers.target import Target

_FLAT = Scalar("flat", {})


def within_support(parameter: Parameter) -> Node:
    """A term of the log density: 0 if the parameter keeps to its bounds and its order, else -inf."""
    node, bounds = parameter.value.node, parameter.bounds
    lower, upper = (end and stretch(end, parameter.value.axes) for end in (bounds.lower, bounds.upper))
    # Densities take it that a continuous parameter never reaches a bound; a correlation's diagonal does.
    before = build.less_equal if bounds.whole or parameter.law.event_axes == 2 else build.less
    pairs = [(lower, node), (node, upper)]
    if parameter.ordered and node.size > 1:
        pairs.append((build.section(node, 0, node.size - 1), build.section(node, 1, node.size - 1)))
    return build.add_all(build.total(build.require(before(low, high))) for low, high in pairs if low and high)


def own_scale_target(program: Program, transformed: Container[str] = ()) -> Target:
    """Each parameter's values are its coordinates, unless it is named in `transformed`.

    Nothing here keeps a simplex's sum or a matrix's symmetry: whoever proposes the values must.
    """

    def unconstrained(parameter: Parameter) -> Parameter:
        log_prior = build.add(parameter.log_prior, within_support(parameter))
        return replace(parameter, law=_FLAT, bounds=_FLAT.bounds, ordered=False, log_prior=log_prior)

    parameters = [each if each.name in transformed else unconstrained(each) for each in program.parameters]
    target = Target(replace(program, parameters=parameters), standardise=False)
    target.program = program  # which knows the bounds of what is reported
    return target
