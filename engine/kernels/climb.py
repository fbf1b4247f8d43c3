"""Climbs a tape's density by L-BFGS. SciPy's gives up where a step lands on -inf, which densities are full of."""

import math

import numpy as np
from numba import types

from engine.arrays import Floats
from engine.kernels.jit import entry_point, floats, inlined, kernel
from engine.kernels.lanes import LANES, Pointer, load, multiply_add, select, shifted, square_root, store
from engine.kernels.tapes import position_of
from engine.kernels.vectors import copy, dot, fill
from engine.kernels.whitened import SCRATCH_ROWS, System, evaluate, place, row, system_of

_MEMORY = 12
_TRIALS = 60  # of one line search: enough to cross a double's range of scales
_ENOUGH_RISE, _ENOUGH_FLATTENING = 1e-4, 0.9  # the weak Wolfe conditions, which also suit a kink

# A place takes two rows, the point and its gradient; so does a remembered step, the move and the gradient's drop.
_HERE, _TRIAL, _BEST, _SQUARES, _DIRECTION, _STEPS = range(SCRATCH_ROWS, SCRATCH_ROWS + 12, 2)
_DIAGONAL = _DIRECTION + 1
STATE_ROWS = _STEPS + 2 * _MEMORY


@kernel
def _combine(out: Pointer, start: Pointer, factor: float, change: Pointer, count: int) -> None:
    for i in range(0, count, LANES):
        store(out, i, multiply_add(load(change, i), factor, load(start, i)))


@kernel
def _dot(a: Pointer, b: Pointer, count: int) -> float:
    return dot(a, b, count)


@inlined
def _aim(system: System, steps: int, shares: Floats) -> None:
    """The two-loop recursion."""
    width, direction, diagonal = system.width, row(system, _DIRECTION), row(system, _DIAGONAL)
    copy(direction, row(system, _HERE + 1), width)
    oldest = max(steps - _MEMORY, 0)
    for step in range(steps - 1, oldest - 1, -1):
        move = row(system, _STEPS + 2 * (step % _MEMORY))
        shares[step - oldest] = _dot(move, direction, width)
        _combine(direction, direction, -shares[step - oldest], shifted(move, width), width)
    for i in range(0, width, LANES):
        store(direction, i, load(direction, i) * load(diagonal, i))
    for step in range(oldest, steps):
        move = row(system, _STEPS + 2 * (step % _MEMORY))
        _combine(
            direction, direction, shares[step - oldest] - _dot(shifted(move, width), direction, width), move, width
        )


@inlined
def _remember(system: System, steps: int) -> bool:
    """The step from here to the best trial, scaled so that the move times the drop is 1; False if it bends upwards."""
    width, here, best, trial = system.width, row(system, _HERE), row(system, _BEST), row(system, _TRIAL)
    _combine(trial, best, -1.0, here, 2 * width)
    curvature = -_dot(trial, shifted(trial, width), width)
    if not 0 < curvature < np.inf:
        return False
    move, squares, diagonal = row(system, _STEPS + 2 * (steps % _MEMORY)), row(system, _SQUARES), row(system, _DIAGONAL)
    factor = 1 / math.sqrt(curvature)
    # The first guess at the inverse Hessian is diagonal, from the recent moves and drops, since coordinates can
    # differ in scale by many orders of magnitude.
    for i in range(0, width, LANES):
        moved, dropped = load(trial, i) * factor, load(trial, width + i) * -factor
        store(move, i, moved)
        store(move, width + i, dropped)
        store(squares, i, multiply_add(moved, moved, load(squares, i) * 0.8))
        store(squares, width + i, multiply_add(dropped, dropped, load(squares, width + i) * 0.8))
        ratio = square_root(load(squares, i) / load(squares, width + i))
        store(diagonal, i, select((ratio > 0.0) & (ratio < np.inf), ratio, load(diagonal, i)))
    return True


@entry_point(types.int64, floats(2), floats(2), types.int64, types.float64, floats())
def climb(
    tape: int, metric: Floats, state: Floats, most_gradients: int, tolerance: float, point: Floats
) -> tuple[float, int]:
    """From the metric's centre, until a step promises less than `tolerance`. A scale of 0 holds a coordinate still.

    `state` starts as zeros. Writes the end to `point`, and returns the density there and the gradients spent.
    """
    width, shares = state.shape[1], np.empty(_MEMORY)
    system = system_of(tape, metric, state, len(point))
    here, trial, best, direction = row(system, _HERE), row(system, _TRIAL), row(system, _BEST), row(system, _DIRECTION)
    value, spent, steps, calm = evaluate(system, here, shifted(here, width)), 1, np.int64(0), 0
    fill(
        row(system, _DIAGONAL), 1 / max(1.0, math.sqrt(_dot(shifted(here, width), shifted(here, width), width))), width
    )
    while spent < most_gradients and calm < 2:
        _aim(system, steps, shares)
        slope = _dot(direction, shifted(here, width), width)
        if not 0 < slope < np.inf:
            break
        short, long, length, reached = 0.0, np.inf, 1.0, value
        for _ in range(_TRIALS):
            _combine(trial, here, length, direction, width)
            there = evaluate(system, trial, shifted(trial, width))
            new_slope = _dot(direction, shifted(trial, width), width)
            spent += 1
            if there > value + _ENOUGH_RISE * length * slope and math.isfinite(new_slope):
                copy(best, trial, 2 * width)
                short, reached = length, there
                if new_slope <= _ENOUGH_FLATTENING * slope:
                    break
            else:
                long = length
            if (long - short) * slope < 1e-15 * abs(value):  # any further gain would be lost in rounding
                break
            length = 4 * length if long == np.inf else (short + long) / 2 if short else length / 4
        if not short:
            break
        steps += _remember(system, steps)
        copy(here, best, 2 * width)
        calm = calm + 1 if max(slope, reached - value) < tolerance else 0
        value = reached
    place(system, here)
    for i in range(len(point)):
        point[i] = position_of(tape)[i]
    return value, spent
