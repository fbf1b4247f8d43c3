"""Centres and scales a linear predictor's awkward columns, such as a timestamp, by a linear change of parameters.

An intercept far from the data is all but determined by the slope, and a slope on a column in large units overflows at
any ordinary starting point. A dense metric copes with a mild case, but a hierarchy has too many coordinates for one.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.graph import build
from engine.graph.nodes import Node, inputs_under
from engine.graph.rewrites.linear import Term, terms_of
from engine.kernels.opcodes import Op
from engine.language.laws import Scalar
from engine.language.program import Program
from engine.language.values import Value

# For a column's mean in its sds; the second is also for its sd in units of 1, or the reverse.
_FAR_IN_A_HIERARCHY, _FAR = 3.0, 100.0


class Change(NamedTuple):
    """The new parameter is `unit × old + shift`, where the shift is made of other old ones."""

    unit: float
    shift: Node


class Centred(NamedTuple):
    """A parameter that was replaced."""

    old: Node  # from the new parameters
    new: Node  # from the old ones


def centre_columns(program: Program) -> tuple[Program, dict[Node, Centred]]:
    """The same density, Jacobian included, in other parameters; and what became of each that was replaced."""
    parameters = {each.value.node: each for each in program.parameters}
    uses = {node: set(inputs_under(each.log_prior, *each.bounds.nodes)) - {node} for node, each in parameters.items()}
    is_hierarchy = any(each.value.axes and uses[node] for node, each in parameters.items())
    free = {node for node, each in parameters.items() if not (each.value.axes or each.value.whole or each.bounds.nodes)}
    for terms in _predictors(program, free):
        changes = _changes(terms, _FAR_IN_A_HIERARCHY if is_hierarchy else _FAR)
        if changes and not any(used & changes.keys() for node, used in uses.items() if node not in changes):
            return _changed(program, changes)
    return program, {}


def _predictors(program: Program, free: set[Node]) -> Iterator[list[Term]]:
    """Of each argument of a likelihood, the terms that are known numbers times one of these parameters."""
    for observation in program.observations:
        for argument in observation.law.arguments.values() if isinstance(observation.law, Scalar) else ():
            predictor = argument.node.inputs[0] if argument.node.op in (Op.EXP, Op.INV_LOGIT) else argument.node
            if argument.along_rows:
                yield [term for term in terms_of(predictor) if term.vector is build.ONE and term.scale in free]


@np.errstate(all="ignore")
def _changes(terms: list[Term], far: float) -> dict[Node, Change]:
    """The slopes come before the intercept."""
    columns = [(t.scale, float(np.mean(t.data)), float(np.std(t.data))) for t in terms if np.ndim(t.data)]
    columns = [(node, mean, sd) for node, mean, sd in columns if 0 < sd < math.inf]
    changes = {node: Change(sd, build.ZERO) for node, _, sd in columns if not 1 / _FAR < sd < _FAR}
    shift = build.add_all(build.multiply(mean, node) for node, mean, sd in columns if abs(mean) > far * sd)
    intercept = next((term.scale for term in terms if not np.ndim(term.data) and term.data == 1), None)
    if intercept and (changes or shift is not build.ZERO):
        changes[intercept] = Change(1.0, shift)
    return changes


def _changed(program: Program, changes: Mapping[Node, Change]) -> tuple[Program, dict[Node, Centred]]:
    parameters = {each.value.node: each for each in program.parameters}
    targets, flat = list(program.targets), Scalar("flat", {})
    olds: dict[Node, Node] = {}
    for node, (unit, shift) in changes.items():
        parameter, new = parameters[node], build.placeholder(parameters[node].name, 1)
        olds[node] = build.multiply(1 / unit, build.subtract(new, *build.substitute([shift], olds)))
        parameters[node] = replace(parameter, value=Value(new), law=flat, bounds=flat.bounds, log_prior=build.ZERO)
        targets.append(build.subtract(parameter.log_prior, math.log(unit)))
    moved = build.substitute([each.log_likelihood.node for each in program.observations], olds)
    observations = [
        replace(each, log_likelihood=replace(each.log_likelihood, node=node))
        for each, node in zip(program.observations, moved, strict=True)
    ]
    centred = {
        node: Centred(olds[node], build.add(build.multiply(unit, node), shift))
        for node, (unit, shift) in changes.items()
    }
    return Program(list(parameters.values()), {}, observations, build.substitute(targets, olds)), centred
