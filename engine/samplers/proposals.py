"""Proposals: the caller's statements, read against a program, or a Student t fitted to the posterior."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.diagnostics.summaries import list_names
from engine.diagnostics.weights import smooth
from engine.draws import Draws
from engine.errors import Caveat, InvalidInput, NotConverged
from engine.graph import build
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Node
from engine.language.calls import read_call
from engine.language.laws import Dirichlet, Law, Lkj
from engine.language.program import Parameter, Program
from engine.language.scope import Scope, unknown
from engine.language.statements import blamed_on
from engine.language.syntax import parse_statement
from engine.language.values import common_axes, describe, stretch
from engine.limits import Limits
from engine.samplers.own_scale import own_scale_target
from engine.samplers.peaks import Ellipse, run_in_pieces, survey
from engine.samplers.target import Target
from engine.samplers.variational import Fitted, fit_normal, suits_full_rank
from engine.simulation.laws import Conditional

_REFITS = 3
_DRAWS_TO_REFIT = 2_000
_GOOD_SHARE = 0.3  # effective draws over draws
_NEAR_A_WALL, _MOST_NEAR_A_WALL = 0.25, 0.002  # in sds, and as a share of the draws


class Proposal(Protocol):
    """Independent draws in the coordinates of `target`."""

    target: Target

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Points of shape (point, size), and their normalised log densities."""

    def doubts(self, draws: Draws) -> list[Caveat]:
        """Reasons to think that it misses part of the posterior, given the draws that came of it."""


class Proposed(NamedTuple):
    parameter: Parameter
    law: Law
    ordered: bool
    statement: int


def read_proposal(program: Program, texts: Sequence[str], *, from_current: bool) -> list[Proposed]:
    """A name on the right is the parameter's current value, or else the one that an earlier statement proposed."""
    parameters = {parameter.name: parameter for parameter in program.parameters}
    scope = Scope(dict(program.scope.values) if from_current else {}, program.scope.table)
    found: dict[str, Proposed] = {}
    try:
        for number, text in enumerate(texts):
            with blamed_on(number, text):
                statement = parse_statement(text, Limits().expression_depth)
                name = statement.name
                if early := sorted((statement.names_used & parameters.keys()) - scope.values.keys()):
                    raise InvalidInput(
                        f"`{early[0]}` has not been proposed yet. Only `metropolis` can use the current values"
                    )
                if statement.kind == "=" and name not in program.scope.values:
                    scope.values[name] = scope.lower(statement.right)
                    continue
                if statement.kind != "~" or name in found:
                    raise InvalidInput("a proposal gives each parameter one distribution, as in `mu ~ normal(0, 2)`")
                if name not in parameters:
                    raise unknown("parameter", name, parameters)
                law, ordered, censored = read_call(statement.right, scope)
                if censored or not law.proper or (ordered and (from_current or law.axes)):
                    raise InvalidInput(
                        "a proposal cannot be flat or censored, nor ordered unless its elements are alike"
                    )
                _check_suits(law, parameters[name])
                found[name] = Proposed(parameters[name], law, ordered, number)
                scope.values[name] = parameters[name].value
    except InvalidInput as error:
        raise InvalidInput(error.detail, "proposal", *error.path[1:]) from None
    return list(found.values())


def _check_suits(law: Law, parameter: Parameter) -> None:
    name, axes = parameter.name, parameter.value.axes
    if law.bounds.whole != parameter.value.whole:
        kind = "discrete" if parameter.value.whole else "continuous"
        raise InvalidInput(f"`{name}` is {kind}, so its proposal must be too")
    for constrained in (Dirichlet, Lkj):
        if isinstance(law, constrained) != isinstance(parameter.law, constrained):
            raise InvalidInput(
                f"`{constrained.name}` is the proposal for a `{constrained.name}` parameter, and no other"
            )
    if len(common_axes(axes, law.axes)) > len(axes):
        raise InvalidInput(f"`{name}` is {describe(axes)}, but its proposal has {describe(law.axes)}")


class StatedProposal:
    """On the parameters' own scale. A parameter that no statement names is drawn from its prior."""

    def __init__(self, program: Program, texts: Sequence[str], control: Control) -> None:
        self._stated = read_proposal(program, texts, from_current=False)
        named = {each.parameter.name for each in self._stated}
        rest = [Proposed(p, p.law, p.ordered and not p.law.axes, -1) for p in program.parameters if p.name not in named]
        if flat := [each.parameter.name for each in rest if not each.law.proper]:
            raise InvalidInput(
                f"The proposal needs a statement for {list_names(flat)}, whose prior is flat.", "proposal"
            )
        self._all, self._control = [*self._stated, *rest], control
        self._log_density = build.add_all(map(_log_density, self._all))
        self.target = own_scale_target(program)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        inputs: dict[Node, Floats] = {}
        points = np.empty((count, self.target.size))
        for parameter, law, ordered, _ in self._all:
            values = Conditional(law, parameter.value.axes, inputs, count, self._control).draw(rng)
            inputs[parameter.value.node] = np.sort(values, axis=0) if ordered else values
            points[:, self.target.coordinates[parameter.name]] = inputs[parameter.value.node].T
        return points, evaluate([self._log_density], inputs)[0][0]

    def doubts(self, draws: Draws) -> list[Caveat]:
        """No weight can show mass where nothing was drawn, but draws crowding at the proposal's own bound do."""
        cut = [each.parameter.name for each in self._stated if _is_cut_off(each, draws)]
        message = f"The proposal never draws some values of {list_names(cut)} that the posterior allows. Widen it."
        return [{"code": "narrow-proposal", "message": message}] if cut else []


def _log_density(proposed: Proposed) -> Node:
    value = proposed.parameter.value
    orderings = math.lgamma(value.node.size + 1) if proposed.ordered else 0.0
    return build.add(build.total(proposed.law.log_density(value).node), orderings)


def _is_cut_off(proposed: Proposed, draws: Draws) -> bool:
    parameter, law = proposed.parameter, proposed.law
    values = draws.by_variable[parameter.name].reshape(parameter.value.node.size, -1)
    for sign, wall, own in (
        (1, law.bounds.lower, parameter.bounds.lower),
        (-1, law.bounds.upper, parameter.bounds.upper),
    ):
        if wall is None or wall.numbers is None or (own and own.numbers is None):
            continue
        at, limit = (np.reshape(stretch(end, parameter.value.axes).value, (-1, 1)) for end in (wall, own or wall))
        is_inside = sign * (at - limit) > 0 if own else True
        is_near = sign * (values - at) <= _NEAR_A_WALL * values.std(axis=1, keepdims=True)
        if (is_near & is_inside).mean(axis=1).max() > _MOST_NEAR_A_WALL:
            return True
    return False


class FittedProposal:
    """A Student t on unconstrained coordinates, at the posterior's peak or, if that serves badly, a variational fit."""

    def __init__(self, program: Program, rng: np.random.Generator, control: Control) -> None:
        self._ess = -1.0
        with suppress(NotConverged):  # a proper posterior with no peak
            target, peak, doubts = survey(program, rng, control)
            self._consider(Fitted(target, peak.normal, doubts), rng, control)
        if self._ess < _GOOD_SHARE * _DRAWS_TO_REFIT:
            self._consider(fit_normal(program, suits_full_rank(program), rng, control), rng, control)

    def _consider(self, fitted: Fitted, rng: np.random.Generator, control: Control) -> None:
        """Try it, and then move it to the moments of its weighted draws while that helps."""
        target, normal, doubts = fitted
        # Heavy tails bound the weights, but in many dimensions they also waste most draws.
        candidate, workspace = Ellipse(normal.centre, normal.root, df=4 + target.size), target.workspace()
        for _ in range(_REFITS):
            points, log_densities = candidate.draw(rng, _DRAWS_TO_REFIT)
            log_ratios = run_in_pieces(workspace, points, control)[0] - log_densities
            weights = smooth(log_ratios) if log_ratios.max() > -np.inf else None
            ess = weights.ess if weights else 0.0
            if ess <= self._ess:
                break
            self.target, self._ellipse, self._doubts, self._ess = target, candidate, doubts, ess
            if weights is None or candidate.root.ndim == 1:
                break
            candidate = _refitted(candidate, points, np.exp(weights.log_weights), ess)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        return self._ellipse.draw(rng, count)

    def doubts(self, draws: Draws) -> list[Caveat]:
        return self._doubts


def _refitted(ellipse: Ellipse, points: Floats, weights: Floats, ess: float) -> Ellipse:
    """Moved towards the weighted moments, as far as there are effective draws to estimate them."""
    size = points.shape[1]
    z = ellipse.whiten(points)
    mean, trust = weights @ z, ess / (ess + 2 * size + size**2 / 2)
    covariance = trust * ((z - mean).T * weights) @ (z - mean) + (1 - trust) * np.eye(size)
    root = np.linalg.cholesky(covariance).T @ ellipse.root
    return Ellipse(ellipse.place(mean * ess / (ess + size)), root, ellipse.df)
