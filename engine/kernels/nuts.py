"""The No-U-Turn sampler (Hoffman and Gelman, 2014), with multinomial sampling (Betancourt, 2017).

It departs from the papers in three ways. It works in whitened coordinates, where the metric is the identity. The tree
is built by a loop, keeping only the states that later U-turn checks need. And where the posterior is nearly normal, a
share of the transitions are quarter turns: a tree of one leaf, reached by steps whose drift is the rotation that is
exact for a standard normal (Shahbaba, Lan, Johnson and Neal, 2014). A quarter turn makes the next draw independent
in a gradient or two whatever the size, where a full tree runs on to the half turn, which only mirrors the last draw.
The kind is chosen at random, whatever the state, so the posterior stays invariant.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from engine.arrays import Floats
from engine.kernels.jit import GENERATOR, entry_point, floats, inlined, kernel
from engine.kernels.lanes import LANES, Pointer, load, multiply_add, pointer_to, shifted, spread, store, sum_lanes
from engine.kernels.tapes import position_of
from engine.kernels.vectors import copy, dot
from engine.kernels.whitened import SCRATCH_ROWS, System, evaluate, place, row, system_of

DEEPEST = 15
_DIVERGENCE = 1000.0  # the energy error that counts as one, as in Stan

# A chain's state is rows of one array. A point takes two: its position, then its momentum or its gradient.
SAMPLE, _PROPOSAL, _BACK_EDGE, _FRONT_EDGE, _GRADIENTS, _EVEN_LEAVES = range(SCRATCH_ROWS, SCRATCH_ROWS + 12, 2)
_ODD_LEAVES = _EVEN_LEAVES + 2 * DEEPEST
STATE_ROWS = _ODD_LEAVES + 2 * (DEEPEST + 1)

# What a chain carries between calls, and what each transition reports. A NaN density asks for a fresh evaluation.
LOG_DENSITY, STEP_SIZE, TUNING_STEPS = range(3)
ENERGY, ACCEPTANCE, DEPTH, STEPS, DIVERGED, CUT_SHORT = range(2, 8)
STATISTICS = 8
NO_DENSITY = 2  # in place of 1 as DIVERGED, when the step landed where there is no density at all


class Motion(NamedTuple):
    """How transitions are made."""

    max_depth: int
    target_acceptance: float = 0.0  # of full trees; 0 leaves the step size alone
    quarter_turn_share: float = 0.0
    quarter_turn_steps: int = 1


@inlined
def _integrate(
    system: System, start: Pointer, end: Pointer, gradient: Pointer, flow: tuple[float, float, float, float]
) -> tuple[float, float]:
    """Kick, drift, kick. Updates `gradient`, and returns the log density and the energy at the end."""
    half_step, spring, cosine, sine = flow
    width = system.width
    for i in range(0, width, LANES):
        position = load(start, i)
        momentum = multiply_add(multiply_add(position, spring, load(gradient, i)), half_step, load(start, width + i))
        store(end, i, multiply_add(momentum, sine, position * cosine))
        store(end, width + i, multiply_add(position, -spring * sine, momentum * cosine))
    log_density = evaluate(system, end, gradient)
    squares = spread(0.0)
    for i in range(0, width, LANES):
        momentum = multiply_add(multiply_add(load(end, i), spring, load(gradient, i)), half_step, load(end, width + i))
        store(end, width + i, momentum)
        squares = multiply_add(momentum, momentum, squares)
    return log_density, 0.5 * sum_lanes(squares) - log_density


@kernel
def _turns(older: Pointer, newer: Pointer, width: int, direction: float) -> bool:
    at_older = at_newer = spread(0.0)
    for i in range(0, width, LANES):
        span = load(newer, i) - load(older, i)
        at_older = multiply_add(span, load(older, width + i), at_older)
        at_newer = multiply_add(span, load(newer, width + i), at_newer)
    return direction * sum_lanes(at_older) < 0 or direction * sum_lanes(at_newer) < 0


@inlined
def _join_turns(ends: tuple[Pointer, Pointer, Pointer, Pointer], width: int, direction: float, level: int) -> bool:
    """For two trees in a row. The checks across the seam catch a turn that falls between them."""
    first, before_seam, after_seam, last = ends
    if _turns(first, last, width, direction):
        return True
    return level > 0 and (_turns(first, after_seam, width, direction) or _turns(before_seam, last, width, direction))


@inlined
def _leaf(system: System, number: int) -> Pointer:
    """Where a subtree's leaf is kept. A later leaf takes its place only once no check can need it."""
    if number & 1:
        return row(system, _ODD_LEAVES + 2 * trailing_zeros(~number))
    ones = 0
    while number:
        number, ones = number & (number - 1), ones + 1
    return row(system, _EVEN_LEAVES + 2 * ones)


@inlined
def _transition(
    system: System, step: float, max_depth: int, turn_steps: int, rng: np.random.Generator, report: Pointer
) -> None:
    """Move the sample, whose log density is in the report, and fill in the rest of the report.

    With `turn_steps`, each leaf is that many rotating steps from the last.
    """
    width, sample, proposal = system.width, row(system, SAMPLE), row(system, _PROPOSAL)
    back, front = row(system, _BACK_EDGE), row(system, _FRONT_EDGE)
    copy(back, sample, width)
    for i in range(system.size):
        back[width + i] = rng.standard_normal()
    for i in range(width + system.size, 2 * width):
        back[i] = 0.0
    copy(front, back, 2 * width)
    copy(row(system, _GRADIENTS), shifted(sample, width), width)
    copy(row(system, _GRADIENTS + 1), shifted(sample, width), width)
    first_energy = 0.5 * dot(shifted(back, width), shifted(back, width), width) - report[LOG_DENSITY]
    spring, cosine, sine = (1.0, math.cos(step), math.sin(step)) if turn_steps else (0.0, 1.0, step)
    stride = max(turn_steps, 1)

    report[ENERGY], report[DIVERGED] = first_energy, 0.0
    weight, accepted, steps, depth, diverged, turned = 1.0, 0.0, 0, 0, False, False
    while depth < max_depth and not turned:
        forwards = rng.random() < 0.5
        direction, near, far = (1.0, front, back) if forwards else (-1.0, back, front)
        gradient = row(system, _GRADIENTS + forwards)
        flow = (0.5 * direction * step, spring, cosine, direction * sine)
        last, new_weight, new_density, new_energy = near, 0.0, 0.0, 0.0
        for number in range(1 << depth):
            previous, last = last, _leaf(system, number)
            log_density = energy = 0.0
            for _ in range(stride):
                log_density, energy = _integrate(system, previous, last, gradient, flow)
                previous = last
            steps += 1
            diverged = not energy - first_energy < _DIVERGENCE
            if diverged:
                report[DIVERGED] = NO_DENSITY if log_density == -np.inf else 1
                break
            leaf_weight = math.exp(min(first_energy - energy, 600.0))  # the cap is only met far from the posterior
            accepted += min(leaf_weight, 1.0)
            new_weight += leaf_weight
            if number == 0 or rng.random() * new_weight < leaf_weight:
                copy(proposal, last, width)
                copy(shifted(proposal, width), gradient, width)
                new_density, new_energy = log_density, energy
            for level in range(trailing_zeros(~number)):
                seam = number + 1 - (1 << level)
                ends = (_leaf(system, seam - (1 << level)), _leaf(system, seam - 1), _leaf(system, seam), last)
                turned = turned or _join_turns(ends, width, direction, level)
            if turned:
                break
        if diverged or turned:
            break
        if rng.random() * weight < new_weight:
            copy(sample, proposal, 2 * width)
            report[LOG_DENSITY], report[ENERGY] = new_density, new_energy
        weight += new_weight
        turned = _join_turns((far, near, row(system, _EVEN_LEAVES), last), width, direction, depth)
        copy(near, last, 2 * width)
        depth += 1
    report[ACCEPTANCE], report[DEPTH], report[STEPS] = accepted / steps, depth, steps * stride
    report[CUT_SHORT] = not (turned or diverged or turn_steps)


@inlined
def _tuned(step: float, acceptance: float, target: float, count: float) -> float:
    """Robbins–Monro on the log step size. While `count` is negative it is bolder, to cross orders of magnitude."""
    if count < 0:
        return (
            step * min(max(((1 - target) / (1.001 - acceptance)) ** 0.6, 0.3), 2.0) * (1 if acceptance > 0.01 else 0.5)
        )
    return step * math.exp((acceptance - target) * 2.0 / (count + 4) ** 0.6)


_MOTION = types.NamedTuple([types.int64, types.float64, types.float64, types.int64], Motion)


@entry_point(types.int64, floats(2), floats(2), floats(), GENERATOR, _MOTION, types.int64, floats(3), floats(2))
def run_chain(
    tape: int,
    metric: Floats,
    state: Floats,
    carried: Floats,
    rng: np.random.Generator,
    motion: Motion,
    most_steps: int,
    points: Floats,
    reports: Floats,
) -> int:
    """Make transitions until `reports` is full or `most_steps` are spent, and return how many.

    `points` (transition, 1 or 2, size) takes each position and, if it has room, each whitened gradient.
    """
    system = system_of(tape, metric, state, points.shape[2])
    sample, position = row(system, SAMPLE), position_of(tape)
    if math.isnan(carried[LOG_DENSITY]):
        carried[LOG_DENSITY] = evaluate(system, sample, shifted(sample, system.width))
    for done in range(len(reports)):
        if most_steps <= 0:
            return done
        turn_steps = motion.quarter_turn_steps if rng.random() < motion.quarter_turn_share else 0
        step, max_depth = (math.pi / 2 / turn_steps, 1) if turn_steps else (carried[STEP_SIZE], motion.max_depth)
        report = shifted(pointer_to(reports), done * STATISTICS)
        report[LOG_DENSITY], report[STEP_SIZE] = carried[LOG_DENSITY], step
        # A fixed step can resonate with the posterior's period, and bring every trajectory back to where it began.
        _transition(system, step * (0.9 + 0.2 * rng.random()), max_depth, turn_steps, rng, report)
        carried[LOG_DENSITY] = report[LOG_DENSITY]
        most_steps -= int(report[STEPS])
        if motion.target_acceptance and not turn_steps:
            carried[STEP_SIZE] = _tuned(step, report[ACCEPTANCE], motion.target_acceptance, carried[TUNING_STEPS])
            carried[TUNING_STEPS] += 1
        place(system, sample)
        for i in range(system.size):
            points[done, 0, i] = position[i]
        for i in range(system.size if points.shape[1] > 1 else 0):
            points[done, 1, i] = sample[system.width + i]
    return len(reports)
