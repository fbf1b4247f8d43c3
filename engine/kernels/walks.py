"""Metropolis chains on a tape's value: random walks, and the independence sampler's accepting and rejecting."""

import math

import numpy as np
from numba import types

from engine.arrays import Floats, Integers
from engine.kernels.jit import GENERATOR, entry_point, floats, inlined, integers
from engine.kernels.tapes import position_of, run

# Steps are drawn from two humps, either side of zero, since a tiny step is a wasted one. On a normal that makes half
# as many effective draws again as normal steps do, at this acceptance rate (Yang and Rodríguez, 2013).
HUMP, HUMP_WIDTH, BEST_ACCEPTANCE = 0.95, 0.312, 0.3
BEST_STEP = 2.3  # in sds

LOG_DENSITY, ACCEPTANCE = range(2)  # what each draw reports


@inlined
def _chance(log_ratio: float) -> float:
    return 1.0 if log_ratio >= 0 else math.exp(log_ratio) if log_ratio > -700 else 0.0


@inlined
def _whole(step: float) -> float:
    """Never zero, and as likely as its negative."""
    return math.copysign(np.floor(abs(step)) + 1, step)


@entry_point(
    types.int64, floats(), floats(), floats(2), integers(), types.float64, types.int64, GENERATOR, floats(2), floats(2)
)
def walk(
    tape: int,
    point: Floats,
    steps: Floats,
    directions: Floats,
    is_whole: Integers,
    gain: float,
    sweeps: int,
    rng: np.random.Generator,
    points: Floats,
    reports: Floats,
) -> None:
    """Fill `points` and `reports`, with `sweeps` to a draw. Updates `point`, and tunes `steps` if there is a `gain`.

    A sweep moves along each of `directions` in turn, or each coordinate if there are none. With a negative `gain` it
    is instead the textbook walk: one move of all coordinates together, with normal steps.
    """
    size, position = len(point), position_of(tape)
    is_joint = gain < 0
    moves = 1 if is_joint else size
    for i in range(size):
        position[i] = point[i]
    log_density = run(tape)
    for draw in range(len(points)):
        accepted = 0.0
        for _ in range(sweeps):
            for move in range(moves):
                is_dense = len(directions) > 0 and not is_whole[move]
                first, last = (0, size) if is_joint or is_dense else (move, move + 1)
                step = 0.0
                for i in range(first, last):
                    if is_joint:
                        step = steps[i] * rng.standard_normal()
                    elif i == first:
                        step = steps[move] * (
                            math.copysign(HUMP, rng.random() - 0.5) + HUMP_WIDTH * rng.standard_normal()
                        )
                    if is_dense:
                        position[i] += step * directions[move, i]
                    elif is_whole[i]:  # moved together, it must be free to stay; alone, to take short steps as well
                        position[i] += np.rint(step) if is_joint else _whole(step * rng.random())
                    else:
                        position[i] += step
                proposed = run(tape)
                chance = _chance(proposed - log_density)
                accepted += chance
                if rng.random() < chance:
                    log_density = proposed
                    for i in range(first, last):
                        point[i] = position[i]
                else:
                    for i in range(first, last):
                        position[i] = point[i]
                if gain > 0:
                    tuned = steps[move] * math.exp(gain * (chance - BEST_ACCEPTANCE))
                    steps[move] = min(max(tuned, 0.5 if is_whole[move] else 1e-150), 1e150)
        for i in range(size):
            points[draw, i] = point[i]
        reports[draw, LOG_DENSITY], reports[draw, ACCEPTANCE] = log_density, accepted / (sweeps * moves)


@entry_point(floats(), types.int64, types.int64, floats(), integers(), floats())
def accept_in_turn(
    log_ratios: Floats, state: int, first: int, thresholds: Floats, states: Integers, chances: Floats
) -> None:
    """From the proposal numbered `state`, offer each from `first` on. `thresholds` are standard exponentials."""
    for turn in range(len(states)):
        log_ratio = log_ratios[first + turn] - log_ratios[state]
        if log_ratio > -thresholds[turn]:
            state = first + turn
        states[turn], chances[turn] = state, _chance(log_ratio)
