"""Runs a sweep: a list of instructions that copy values, draw random numbers and run tapes.

All the mathematics of a Gibbs or Metropolis–Hastings step is in its tape, so this kernel knows no model.
"""

import math
from enum import IntEnum

import numpy as np
from numba import types

from engine.arrays import Floats, Integers
from engine.kernels.jit import GENERATOR, entry_point, floats, inlined, integers, kernel
from engine.kernels.lanes import Pointer, floats_at, shifted, store
from engine.kernels.tapes import gradient_of, position_of, run


class Do(IntEnum):
    """An instruction is a row of (what to do, destination's address, source, count)."""

    COPY = 0
    SPREAD = 1  # one number to all eight lanes, as a tape stores a scalar
    NORMAL = 2
    UNIFORM = 3  # strictly between 0 and 1
    LOG_GAMMA = 4  # the log of a standard gamma variate, for each shape at the source
    POISSON = 5  # for each rate at the source
    RUN = 6  # the tape at the source
    REPEAT = 7  # the last `count` instructions, if the number at the source is not zero
    JOINT_NORMAL = 8  # see `_draw_joint_normal`; the source is the tape


@inlined
def _open_uniform(rng: np.random.Generator) -> float:
    return max(rng.random(), 1e-17)


@inlined
def _log_gamma(shape: float, rng: np.random.Generator) -> float:
    """Marsaglia and Tsang (2000), in logs, since a variate of small shape underflows. NaN if there is no such gamma."""
    if not 0 < shape < np.inf:
        return np.nan
    boost = math.log(_open_uniform(rng)) / shape if shape < 1 else 0.0
    d = shape + (2 / 3 if shape < 1 else -1 / 3)
    c = 1 / math.sqrt(9 * d)
    while True:
        z = rng.standard_normal()
        if c * z > -1:
            log_cube = 3 * math.log1p(c * z)
            if math.log(_open_uniform(rng)) < z * z / 2 + d * (log_cube - math.expm1(log_cube)):
                return math.log(d) + log_cube + boost


@kernel
def _draw_joint_normal(tape: int, room: Pointer, size: int) -> None:
    """Replace the tape's position by a draw from its quadratic log density, or leave it if that is not a normal's.

    `room` holds `size` standard normals, and then space for `size` + 1 more rows.
    """
    position, gradient = position_of(tape), gradient_of(tape)
    slope, factor = shifted(room, size), shifted(room, 2 * size)
    run(tape)
    for i in range(size):
        slope[i] = gradient[i]
    for i in range(
        size
    ):  # row i of the precision by a difference, which is exact here, and then of its Cholesky factor
        here, nudge = position[i], 1 + abs(position[i])
        position[i] = here + nudge
        run(tape)
        position[i] = here
        for j in range(i + 1):
            rest = (slope[j] - gradient[j]) / nudge
            for k in range(j):
                rest -= factor[i * size + k] * factor[j * size + k]
            if j == i and not 0 < rest < np.inf:
                return
            factor[i * size + j] = math.sqrt(rest) if j == i else rest / factor[j * size + j]
    for i in range(size):
        for k in range(i):
            slope[i] -= factor[i * size + k] * slope[k]
        slope[i] /= factor[i * size + i]
        room[i] += slope[i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            room[i] -= factor[k * size + i] * room[k]
        room[i] /= factor[i * size + i]
        position[i] += room[i]


@entry_point(integers(2), floats(), types.int64, GENERATOR, floats(2))
def run_sweeps(instructions: Integers, state: Floats, sweeps: int, rng: np.random.Generator, draws: Floats) -> None:
    """Fill each row of `draws` with the start of `state`, after that many more sweeps."""
    for draw in range(len(draws)):
        for _ in range(sweeps):
            at = 0
            while at < len(instructions):
                action, count = instructions[at, 0], instructions[at, 3]
                out, source = floats_at(instructions[at, 1]), floats_at(instructions[at, 2])
                if action == Do.COPY:
                    for i in range(count):
                        out[i] = source[i]
                elif action == Do.SPREAD:
                    store(out, 0, source[0])
                elif action == Do.RUN:
                    run(instructions[at, 2])
                elif action == Do.REPEAT:
                    at -= count + 1 if source[0] else 0
                elif action == Do.JOINT_NORMAL:
                    _draw_joint_normal(instructions[at, 2], out, count)
                elif action == Do.NORMAL:
                    for i in range(count):
                        out[i] = rng.standard_normal()
                elif action == Do.UNIFORM:
                    for i in range(count):
                        out[i] = _open_uniform(rng)
                elif action == Do.POISSON:
                    for i in range(count):
                        out[i] = rng.poisson(source[i]) if 0 <= source[i] < 1e15 else np.nan
                else:
                    for i in range(count):
                        out[i] = _log_gamma(source[i], rng)
                at += 1
        for i in range(draws.shape[1]):
            draws[draw, i] = state[i]
