"""Steps for parameters with no conjugate conditional: enumeration if they are discrete, else Metropolis."""

import math
from functools import partial, reduce

import numpy as np

from engine.graph import build
from engine.graph.build import ONE, add, less, multiply, subtract, where
from engine.graph.nodes import Node, in_order
from engine.kernels.opcodes import Op
from engine.kernels.walks import BEST_ACCEPTANCE, HUMP, HUMP_WIDTH
from engine.language.functions import floor
from engine.language.program import Parameter
from engine.language.values import stretch
from engine.samplers.gibbs.conditionals import Conditional
from engine.samplers.gibbs.sweep import Sweep
from engine.samplers.transforms import constrain, free_size

_TRIES = 3  # Metropolis moves in a row, which come close to an exact draw
_MOST_TRIED = 200_000  # operations for one move of every element; past this there is only one try
_FEW_VALUES = 32  # so many are always enumerated; more, only if that takes at most this many operations
_MOST_ENUMERATED = 1_000_000
_LOG_STEP_RANGE = 300.0


class Tally:
    """What Metropolis steps share: how hard they are being tuned, and the count of their moves."""

    def __init__(self, sweep: Sweep) -> None:
        self.gain, self.accepted, self.tried = sweep.slot(), sweep.slot(), sweep.slot()
        self._sweep = sweep

    def decide(self, log_ratio: Node) -> tuple[Node, Node, dict[Node, Node]]:
        """For each move: whether it is accepted and its chance of that. Then the updates that count them."""
        log_ratio = where(less(build.absolute(log_ratio), math.inf), log_ratio, -math.inf)
        chance = build.exp(build.minimum(log_ratio, 0.0))
        counts = {self.accepted: add(self.accepted, build.total(chance)), self.tried: add(self.tried, chance.size)}
        return less(self._sweep.uniform(chance.size), chance), chance, counts


class _Sites:
    """A vector's elements move all at once if they are independent given the rest, and otherwise in turn."""

    def __init__(self, log_density: Node, x: Node) -> None:
        conditional = Conditional(log_density, x)
        if not conditional.is_separable and (by_cases := Conditional(log_density, x, by_cases=True)).is_separable:
            conditional = by_cases
        self._x = x
        self.turns = 1 if conditional.is_separable else x.size
        self.score = conditional.by_element() if conditional.is_separable else conditional.in_all()

    def chosen(self, turn: Node, per_site: int) -> Node:
        """1 for the elements whose turn it is, when each has so many in a row."""
        if self.turns == 1:
            return ONE
        first = subtract(turn, build.constant(per_site * np.arange(self.turns, dtype=float)))
        return multiply(build.less_equal(0.0, first), less(first, per_site))

    def score_at(self, values: Node) -> Node:
        return build.expand(build.substitute([self.score], {self._x: values})[0], self.score.size)


def has_fixed_bounds(parameter: Parameter) -> bool:
    return all(end is None or end.numbers is not None for end in (parameter.bounds.lower, parameter.bounds.upper))


def add_enumeration(sweep: Sweep, parameter: Parameter, log_density: Node) -> Node | None:
    """Draw exactly, by scoring every value with Gumbel noise and keeping the best. None if there are too many.

    Returns what to add to the log density to sum the parameter out, where that is cheap.
    """
    x, (lower, upper) = parameter.value.node, parameter.bounds[1:3]
    if not (parameter.value.whole and lower and upper and has_fixed_bounds(parameter)):
        return None
    lowest = math.ceil(np.min(stretch(lower, parameter.value.axes).value))
    count = math.floor(np.max(stretch(upper, parameter.value.axes).value)) - lowest + 1
    sites = _Sites(log_density, x)
    if count > _FEW_VALUES and count * sites.turns * _operations(sites.score) > _MOST_ENUMERATED:
        return None
    best = sweep.slot(sites.score.size)

    def updates(turn: Node) -> dict[Node, Node]:
        level = subtract(turn, multiply(count, floor(build.divide(turn, count)))) if sites.turns > 1 else turn
        candidate = where(sites.chosen(turn, count), build.expand(add(level, lowest), x.size), x)
        score = subtract(sites.score_at(candidate), build.log(build.negate(build.log(sweep.uniform(best.size)))))
        so_far = where(level, best, -math.inf)
        wins = less(so_far, score)
        return {x: where(wins, candidate, x), best: where(wins, score, so_far)}

    sweep.repeated(count * sites.turns, updates)
    if sites.turns > 1 or count > _FEW_VALUES:
        return build.ZERO
    scores = [sites.score_at(build.constant(np.full(x.size, lowest + level))) for level in range(count)]
    return build.total(subtract(reduce(partial(build.elementwise, Op.LOG_ADD_EXP), scores), sites.score))


def _operations(node: Node) -> int:
    return sum(max(each.size, 8) for each in in_order([node]) if each.inputs)


def add_metropolis(sweep: Sweep, tally: Tally, parameter: Parameter, log_density: Node) -> Node | None:
    """A tuned random walk. Returns the slot of the parameter's unconstrained coordinates, if it moves on those.

    It does not if its bounds depend on other parameters, since their moves would then change its value.
    """
    x = moved = value = parameter.value.node
    if not parameter.value.whole and has_fixed_bounds(parameter):
        moved = sweep.slot(free_size(parameter))
        value, log_jacobian = constrain(parameter, moved)
        log_density = add(build.substitute([log_density], {x: value})[0], log_jacobian)
    sites = _Sites(log_density, moved)
    score, log_steps = sweep.slot(sites.score.size), sweep.slot(moved.size)
    tries = _TRIES if sites.turns * _operations(sites.score) <= _MOST_TRIED else 1
    jump, least = (_whole_jump, 0.0) if parameter.value.whole else (continuous_jump, -_LOG_STEP_RANGE)
    sweep.step({score: sites.score})

    def updates(turn: Node) -> dict[Node, Node]:
        chosen = sites.chosen(turn, tries)
        proposed = where(chosen, add(moved, jump(sweep, build.exp(log_steps), score.size)), moved)
        proposed_score = sites.score_at(proposed)
        accepts, chance, counts = tally.decide(subtract(proposed_score, score))
        following = where(accepts, proposed, moved)
        return counts | {
            moved: following,
            x: build.substitute([value], {moved: following})[0],
            score: where(accepts, proposed_score, score),
            log_steps: tuned(log_steps, multiply(tally.gain, chosen), chance, least),
        }

    sweep.repeated(tries * sites.turns, updates)
    return None if moved is x else moved


def tuned(log_steps: Node, gain: Node, chance: Node, least: float = -_LOG_STEP_RANGE) -> Node:
    """One Robbins–Monro update."""
    moved = add(log_steps, multiply(gain, subtract(chance, BEST_ACCEPTANCE)))
    return build.minimum(build.maximum(moved, least), _LOG_STEP_RANGE)


def continuous_jump(sweep: Sweep, steps: Node, size: int) -> Node:
    return multiply(steps, add(multiply(HUMP, _sign(sweep, size)), multiply(HUMP_WIDTH, sweep.normal(size))))


def _whole_jump(sweep: Sweep, steps: Node, size: int) -> Node:
    """Heavy-tailed, since a discrete parameter's peaks are often far apart."""
    length = multiply(steps, subtract(build.divide(1.0, sweep.uniform(size)), 1.0))
    return multiply(_sign(sweep, size), add(floor(length), 1.0))


def _sign(sweep: Sweep, size: int) -> Node:
    return where(less(sweep.uniform(size), 0.5), -1.0, 1.0)
