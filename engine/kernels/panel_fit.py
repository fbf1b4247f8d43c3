"""Fits polynomial panels to a density, marching outwards from its centre with steps as long as accuracy allows."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from engine.arrays import Floats
from engine.kernels.jit import entry_point, floats, kernel
from engine.kernels.panels import (
    ABOVE,
    BELOW,
    COLUMNS,
    CUMULATIVE,
    DENSITY,
    END,
    FAR,
    MASS,
    NODES,
    ORDER,
    START,
    WEIGHTS,
    density_at,
    find_row,
    locate,
)

BETA, GAMMA, STUDENT_T, LOGIT_BETA, LOG_GAMMA, PRODUCT = range(6)

MOST_PANELS = 4096
EPSILON = float(np.finfo(np.float64).eps)
# Of a panel's mass, for its last two Legendre coefficients. Integrals come out a hundred times better or more.
TOLERANCE = 1e-8
# Closer to a pole than this share of the centre's distance, the mass that is left is lumped into one panel.
CLOSEST = 1e-200
FARTHEST = 1e150

_TO_LEGENDRE = np.ascontiguousarray(
    np.polynomial.legendre.legvander(NODES, ORDER - 1) * WEIGHTS[:, None] * (np.arange(ORDER) + 0.5)
)
_TO_POWERS = np.array(
    [np.pad(np.polynomial.legendre.leg2poly([0] * n + [1]), (0, ORDER - 1 - n)) for n in range(ORDER)]
)


class Curve(NamedTuple):
    """A density to fit, known up to a constant. Positions are measured from an origin that all the arms share."""

    kind: int
    first: float  # alpha, the gamma's shape, or the degrees of freedom
    second: float  # beta, or the gamma's rate
    centre: float
    scale: float
    lower: float
    upper: float
    zero: float  # where the quantity changes sign; no panel straddles it
    tail_power: float  # 1 to follow the tails until they add nothing to the mean, 0 until they add no mass


@kernel
def _log_ratio(value: float, reference: float, gap: float) -> float:
    """log(value / reference), where `gap` is their difference without the rounding."""
    return math.log1p(gap / reference) if abs(gap) < 0.5 * reference else math.log(value / reference)


@kernel
def _product_density(share: Floats, amount: Floats, value: float) -> float:
    """The density of share × amount, for a positive share."""
    total = 0.0
    for row in range(1, len(share) - 1):
        start, end = share[row, START], share[row, END]
        position = max(start, 1e-14 * end)
        other = find_row(amount, value / position)
        while position < end:
            low, high = amount[other, START], amount[other, END]
            edge = low if value > 0 else high  # value / share moves towards 0 as the share grows
            leaves = value / edge if edge * value > 0 else FAR
            stop = min(end, leaves, 3 * position)  # 1 / share is no polynomial, but is close to one up to here
            if stop > position and share[row, MASS] * amount[other, MASS] > 1e-22:
                piece = 0.0
                for node in range(ORDER):
                    here = position + (stop - position) * (NODES[node] + 1) / 2
                    density = density_at(share, row, locate(here, start, end))
                    piece += WEIGHTS[node] * density * density_at(amount, other, locate(value / here, low, high)) / here
                total += piece * 2 * (stop - position) / (end - start) / (high - low)
            if leaves <= stop:
                other += -1 if value > 0 else 1
            position = max(position, stop)
    return total


@kernel
def _relative_density(curve: Curve, position: float, offset: float) -> float:
    """The density at position + offset over that at the centre. The sum is never formed, as it would round."""
    gap = (position - curve.centre) + offset
    if curve.kind == STUDENT_T:
        return math.exp(-(curve.first + 1) / 2 * math.log1p((gap / curve.scale) ** 2 / curve.first))
    if curve.kind == LOG_GAMMA:
        return math.exp(curve.first * (gap - math.expm1(gap)))
    if curve.kind == LOGIT_BETA:
        count = curve.first + curve.second
        # From the rarer outcome's side nothing cancels.
        rarer, gap = (curve.first, gap) if curve.first < curve.second else (curve.second, -gap)
        spread = math.log1p(rarer / count * math.expm1(gap)) if gap < 700 else gap + math.log(rarer / count)
        return math.exp(rarer * gap - count * spread)
    rise = (curve.first - 1) * _log_ratio((position - curve.lower) + offset, curve.centre - curve.lower, gap)
    if curve.kind == GAMMA:
        return math.exp(rise - curve.second * gap)
    fall = (curve.second - 1) * _log_ratio((curve.upper - position) - offset, curve.upper - curve.centre, -gap)
    return math.exp(rise + fall)


@entry_point(types.NamedTuple([types.int64] + [types.float64] * 8, Curve), types.float64, floats(2), floats(2))
def fit_panels(curve: Curve, negligible: float, share: Floats, amount: Floats) -> Floats:
    """The table of `curve`, leaving out tails with a `negligible` mass; empty if floating point cannot hold it.

    `share` and `amount` are the tables of a PRODUCT's factors, and are not read otherwise.
    """
    # Panels fill the buffer outwards from its middle. Pages that are never touched cost nothing.
    table = np.empty((MOST_PANELS, COLUMNS))
    legendre = np.empty(ORDER)
    first = last = MOST_PANELS // 2
    total = 0.0
    # With billions of trials, the two halves of a log density cancel and leave this much noise.
    tolerance = max(TOLERANCE, 200 * EPSILON * math.sqrt(curve.first))
    for direction in (1.0, -1.0):
        bound = curve.upper if direction > 0 else curve.lower
        closest = max(CLOSEST * abs(bound - curve.centre), 4 * EPSILON * abs(bound)) if abs(bound) < FAR else 0.0
        position, step = curve.centre, 2.5 * curve.scale
        while position != bound:
            if first == 1 or last == MOST_PANELS - 1 or not abs(position) < FARTHEST:
                return np.empty((0, COLUMNS))
            goal = curve.zero if (curve.zero - position) * direction > 0 else bound
            room = abs(goal - position)
            shortest = 2 * EPSILON * abs(position)
            step = max(step, shortest)
            reach = goal if step >= room or room <= closest else position + direction * step
            half = abs(reach - position) / 2

            legendre[:] = 0.0
            if reach == bound and room <= closest:
                power = curve.second if direction > 0 else curve.first
                legendre[0] = _relative_density(curve, position, 0.0) * half / power
            else:
                for node in range(ORDER):
                    offset = half * (NODES[node] + direction)
                    if curve.kind == PRODUCT:
                        density = _product_density(share, amount, position + offset)
                    else:
                        density = _relative_density(curve, position, offset)
                    for degree in range(ORDER):
                        legendre[degree] += density * half * _TO_LEGENDRE[node, degree]
            mass = 2 * legendre[0]
            error = abs(legendre[ORDER - 1]) + abs(legendre[ORDER - 2])
            allowed = max(tolerance * mass, 1e3 * negligible * total)
            if not (error <= allowed and total + mass > 0) and step > shortest:
                step = 1.4 * half
                continue

            if direction > 0:
                row, last = last, last + 1
            else:
                row = first = first - 1
            table[row] = 0.0
            table[row, START], table[row, END], table[row, MASS] = min(position, reach), max(position, reach), mass
            for degree in range(ORDER):
                for power in range(degree + 1):
                    table[row, DENSITY + power] += legendre[degree] * _TO_POWERS[degree, power]
            total += mass
            position = reach
            if reach != goal:
                step *= 2.0 if error < 1e-3 * allowed else 1.3
            distance = abs(position - curve.centre)
            if curve.kind == PRODUCT:
                beyond = mass / half * distance
            else:
                beyond = _relative_density(curve, position, 0.0) * distance
            if beyond * (1 + curve.tail_power * distance / curve.scale) < negligible * total:
                break
    return _finish(table[first - 1 : last + 1].copy(), total)


@kernel
def _finish(table: Floats, total: float) -> Floats:
    """Add the empty end panels, normalise, and integrate."""
    table[0] = 0.0
    table[-1] = 0.0
    table[0, START], table[0, END] = -FAR, table[1, START]
    table[-1, START], table[-1, END] = table[-2, END], FAR
    for row in range(1, len(table)):
        table[row, MASS] /= total
        table[row, BELOW] = table[row - 1, BELOW] + table[row - 1, MASS]
        for power in range(ORDER):
            table[row, DENSITY + power] /= total
            term = table[row, DENSITY + power] / (power + 1)
            table[row, CUMULATIVE + power + 1] = term
            table[row, CUMULATIVE] += -term if power % 2 else term
    for row in range(len(table) - 2, -1, -1):
        table[row, ABOVE] = table[row + 1, ABOVE] + table[row + 1, MASS]
    return table
