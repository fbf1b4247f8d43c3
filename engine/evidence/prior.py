"""A program's prior as a program of its own, whole or in part."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.graph.nodes import Node, inputs_under
from engine.language.laws import Truncated
from engine.language.program import Program
from engine.posterior import PRIOR_SEED_OFFSET
from engine.sampled import SampledPosterior
from engine.samplers.run import Run, Sampling
from engine.simulation.prior import draw_prior, prior_law

MOST_PRIOR_DRAWS, AFFORDABLE_VALUES = 25_000, 500_000  # a chain
CHAINS = 4


class Prior(NamedTuple):
    program: Program
    log_mass: float | None  # of its density as written; None if that has to be estimated


def whole_prior(program: Program) -> Prior:
    """A parameter used as an sd or the like has its prior cut off where that use requires, as `lower=0` would."""
    parameters, log_mass = [], 0.0 if program.is_normalised else None
    for parameter in program.parameters:
        law = prior_law(parameter, program)
        parameters.append(replace(parameter, bounds=law.bounds))
        if isinstance(law, Truncated) and law is not parameter.law and law.proper and log_mass is not None:
            masses = law.log_mass.numbers
            is_known = masses is not None and not (parameter.ordered and np.any(masses) and law.axes)
            log_mass = log_mass + float(np.mean(masses)) * parameter.value.node.size if is_known else None  # type: ignore[arg-type]
    return Prior(replace(program, parameters=parameters, observations=[], is_normalised=log_mass == 0), log_mass)


def prior_of(program: Program, names: Collection[str]) -> Program | None:
    """The part that these variables depend on, which can be proper when the whole is not.

    None if it is improper, or if a `target` term bears on it: that might be prior or likelihood.
    """
    by_node = {parameter.value.node: parameter for parameter in program.parameters}

    def ancestors(*nodes: Node) -> set[Node]:
        found = set(inputs_under(*nodes))
        for node, parameter in reversed(by_node.items()):
            if node in found:
                found.update(inputs_under(parameter.log_prior, *parameter.bounds.nodes))
        return found

    needed = ancestors(*(node for variable, node in program.reported.items() if variable.name in names))
    parameters = [parameter for node, parameter in by_node.items() if node in needed]
    if not all(parameter.law.proper for parameter in parameters) or needed & ancestors(*program.targets):
        return None
    derived = {name: value for name, value in program.derived.items() if name in names}
    is_normalised = not any(parameter.ordered and parameter.law.axes for parameter in parameters)
    part = replace(program, parameters=parameters, derived=derived, targets=[], is_normalised=is_normalised)
    return whole_prior(part).program


def drawn_forwards(prior: Program, sampling: Sampling) -> SampledPosterior:
    """Independent draws, as many as are cheap, from random numbers apart from those of `sampling`."""
    sampling = apart(sampling)
    elements = sum(variable.size for variable in prior.reported)
    length = min(max(AFFORDABLE_VALUES // (CHAINS * elements), Sampling(0).draws), MOST_PRIOR_DRAWS)
    draws = draw_prior(prior, np.random.default_rng(sampling.seed), CHAINS * length, sampling.control)
    run = Run("exact", replace(draws, values=draws.values.reshape(elements, CHAINS, length)))
    posterior = SampledPosterior(prior, sampling, run, {"converged": True})
    posterior.independent = True
    return posterior


def apart(sampling: Sampling) -> Sampling:
    return sampling._replace(seed=sampling.seed + PRIOR_SEED_OFFSET)
