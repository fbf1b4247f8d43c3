"""The distribution of an arm's difference from the control, or of its lift over it: quantiles, HDI and mode."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from engine.arrays import Floats
from engine.kernels.jit import entry_point, floats, kernel
from engine.kernels.panels import (
    ABOVE,
    BELOW,
    END,
    FAR,
    MASS,
    NODES,
    ORDER,
    START,
    WEIGHTS,
    cumulative_at,
    density_at,
    find_row,
    locate,
)

DIFFERENCE, LIFT, VALUE = range(3)  # VALUE is the arm by itself

NEGLIGIBLE = 1e-15  # a product of two panels' masses that is not worth integrating
EDGE = 1e-9  # the least share of an HDI's tails that is tried on one side; and of its width, what counts as at a bound
SCAN = 16  # points tried before refining, where there may be several peaks
MOST_STEPS = 200
GOLDEN = (3 - math.sqrt(5)) / 2


class ArmContrast(NamedTuple):
    """Searches run over asinh((x − centre) / scale), in which power-law tails are short."""

    kind: int
    origin: float  # of the tables
    centre: float
    scale: float
    lower: float
    upper: float
    single_peak: bool


_CONTRAST = types.NamedTuple([types.int64, *[types.float64] * 5, types.boolean], ArmContrast)


@kernel
def _evaluate(
    contrast: ArmContrast, control: Floats, arm: Floats, sums: Floats, position: float
) -> tuple[float, float]:
    """The CDF and the density at a position of the search. `sums` is scratch, of shape (2, ORDER)."""
    value = contrast.centre + contrast.scale * math.sinh(position)
    if contrast.kind == VALUE:
        row = find_row(arm, value)
        local = locate(value, arm[row, START], arm[row, END])
        width = arm[row, END] - arm[row, START]
        return arm[row, BELOW] + cumulative_at(arm, row, local), density_at(arm, row, local) * 2 / width

    # Either contrast equals `value` along a line: arm = slope × control + shift.
    is_lift = contrast.kind == LIFT
    slope, shift = (1 + value, value * contrast.origin) if is_lift else (1.0, value)
    sums[:] = 0.0
    cdf = 0.0
    for row in range(1, len(control) - 1):
        start, end = control[row, START], control[row, END]
        half = (end - start) / 2
        middle = start + half + contrast.origin
        # Dividing by a negative control turns the inequality round.
        sign = -1.0 if is_lift and middle < 0 else 1.0
        stretch, stretch_slope = (sign * middle, sign * half) if is_lift else (1.0, 0.0)
        low = min(max(slope * (start if slope >= 0 else end) + shift, -FAR / 2), FAR / 2)
        high = min(max(slope * (end if slope >= 0 else start) + shift, -FAR / 2), FAR / 2)
        turn = 1.0 if slope >= 0 else -1.0

        other = find_row(arm, low)
        while True:
            arm_start, arm_end = arm[other, START], arm[other, END]
            # The piece in both panels' local coordinates. Whichever panel ends it does so exactly, so that a panel
            # far narrower than the other's rounding keeps its mass.
            near, arm_near = -1.0, -1.0
            if arm_start > low:
                near = locate(arm_start, low, high)
            else:
                arm_near = locate(low, arm_start, arm_end)
            far, arm_far = 1.0, 1.0
            if arm_end < high:
                far = locate(arm_end, low, high)
            else:
                arm_far = locate(high, arm_start, arm_end)
            span, arm_span = (far - near) / 2, (arm_far - arm_near) / 2

            mass = turn * (cumulative_at(control, row, turn * far) - cumulative_at(control, row, turn * near))
            cdf += mass * (arm[other, BELOW] if sign > 0 else arm[other, ABOVE] + arm[other, MASS])
            if control[row, MASS] * arm[other, MASS] > NEGLIGIBLE:
                weight = span * 2 / (arm_end - arm_start) if span >= arm_span else arm_span / (half * abs(slope))
                for node in range(ORDER):
                    local = turn * (near + span * (NODES[node] + 1))
                    arm_local = arm_near + arm_span * (NODES[node] + 1)
                    density = density_at(control, row, local)
                    inside, arm_density = cumulative_at(arm, other, arm_local), density_at(arm, other, arm_local)
                    sums[0, node] += sign * span * density * inside
                    sums[1, node] += weight * density * arm_density * (stretch + stretch_slope * local)
            if arm_end >= high:
                break
            other += 1
    density = 0.0
    for node in range(ORDER):
        cdf += WEIGHTS[node] * sums[0, node]
        density += WEIGHTS[node] * sums[1, node]
    return cdf, max(density, 0.0)


@kernel
def _position(contrast: ArmContrast, value: float) -> float:
    return math.asinh(min(max((value - contrast.centre) / contrast.scale, -FAR), FAR))


@entry_point(_CONTRAST, floats(2), floats(2), types.float64)
def contrast_cdf(contrast: ArmContrast, control: Floats, arm: Floats, value: float) -> float:
    return _evaluate(contrast, control, arm, np.empty((2, ORDER)), _position(contrast, value))[0]


@kernel
def _quantile(
    contrast: ArmContrast, control: Floats, arm: Floats, sums: Floats, probability: float, guess: float
) -> tuple[float, float]:
    """A quantile's position and the density there, by Newton's method on the log odds, kept within a bracket."""
    low, high = _position(contrast, contrast.lower), _position(contrast, contrast.upper)
    position = guess if low < guess < high else (max(low, -1.0) + min(high, 1.0)) / 2
    density, last_step = 0.0, high - low
    for _ in range(MOST_STEPS):
        cdf, density = _evaluate(contrast, control, arm, sums, position)
        if cdf < probability:
            low = position
        else:
            high = position
        miss = math.log(probability / (1 - probability) * (1 - cdf) / cdf) if 0 < cdf < 1 else math.inf
        step = miss * cdf * (1 - cdf) / (density * contrast.scale * math.cosh(position))
        if abs(miss) < 1e-7 and abs(step) < 1e-5:
            return position + step, density
        if high - low < 4e-16 * max(1.0, abs(position)):
            break
        if not (low < position + step < high and abs(step) < 0.7 * last_step):
            reach = 1 + abs(position)
            step = min(max((low + high) / 2 - position, -reach), reach)
        position, last_step = position + step, abs(step)
    return position, density


@kernel
def _shortest_interval(
    contrast: ArmContrast, control: Floats, arm: Floats, sums: Floats, level: float, start: Floats
) -> tuple[float, float]:
    """Slides an interval until its ends are equally dense, or one reaches the end of the support.

    `start` holds the mass below the first interval, bounds on that mass, and guesses at the interval's ends.
    """
    below, least, most, lower, upper = start[0], start[1], start[2], start[3], start[4]
    tails = 1 - level
    last_odds = last_gap = math.nan
    best, best_below, shortest = (lower, upper), below, math.inf
    for _ in range(MOST_STEPS):
        lower, lower_density = _quantile(contrast, control, arm, sums, below, lower)
        upper, upper_density = _quantile(contrast, control, arm, sums, below + level, upper)
        gap = math.log(lower_density / upper_density) if lower_density > 0 else -math.inf
        width = math.sinh(upper) - math.sinh(lower)
        if contrast.single_peak or width <= shortest * (1 + 1e-7):
            best, best_below, shortest = (lower, upper), below, min(width, shortest)
        else:
            # An end has crossed a trough to another peak, whose density would lead it further astray.
            gap = math.copysign(math.inf, below - best_below)
        if (below if gap > 0 else tails - below) < 2 * EDGE * tails:
            break
        if abs(gap) < 3e-7 or most - least < EDGE * tails:
            break
        if gap > 0:
            most = below
        else:
            least = below
        # Against the log odds of the two tails, the gap is nearly a line, with a slope of about one.
        odds = math.log(below / (tails - below))
        slope = (gap - last_gap) / (odds - last_odds) if math.isfinite(last_gap) else 0.85
        last_odds, last_gap = odds, gap
        proposal = tails / (1 + math.exp(gap / max(slope, 1e-9) - odds))
        proposal = min(max(proposal, EDGE * tails), (1 - EDGE) * tails)
        if not least < proposal < most:
            proposal = (least + most) / 2
        lower += (proposal - below) / (lower_density * contrast.scale * math.cosh(lower))
        upper += (proposal - below) / (upper_density * contrast.scale * math.cosh(upper))
        below = proposal
    return best


@kernel
def _peak(
    contrast: ArmContrast, control: Floats, arm: Floats, sums: Floats, low: float, best: float, high: float
) -> float:
    """The densest position within a bracket: parabolas through the three best points, else golden sections."""
    tolerance = 5e-7 * min(1.0, high - low)
    height = _evaluate(contrast, control, arm, sums, best)[1]
    second = third = best
    second_height = third_height = -math.inf
    last_step = step = high - low
    for _ in range(MOST_STEPS):
        if max(best - low, high - best) < 2 * tolerance:
            break
        roomier = low - best if best - low > high - best else high - best
        left, right = (best - second) * (height - third_height), (best - third) * (height - second_height)
        vertex = ((best - third) * right - (best - second) * left) / (2 * (left - right))
        if low < best + vertex < high and abs(vertex) < abs(last_step) / 2:
            last_step, step = step, vertex if abs(vertex) > tolerance else math.copysign(tolerance, roomier)
        else:
            last_step, step = roomier, GOLDEN * roomier
        trial = best + step
        trial_height = _evaluate(contrast, control, arm, sums, trial)[1]
        if trial_height > height:
            best, height, trial, trial_height = trial, trial_height, best, height
        if trial < best:
            low = trial
        else:
            high = trial
        if trial_height > second_height:
            second, second_height, third, third_height = trial, trial_height, second, second_height
        elif trial_height > third_height:
            third, third_height = trial, trial_height
    # Corners and poles lie at the ends of the support, or where the two arms' supports end together.
    for corner in (contrast.lower, contrast.upper, 0.0):
        if abs(_position(contrast, corner) - best) < 4 * tolerance:
            return corner
    return contrast.centre + contrast.scale * math.sinh(best)


@entry_point(_CONTRAST, floats(2), floats(2), types.float64, floats())
def summarise_contrast(
    contrast: ArmContrast, control: Floats, arm: Floats, level: float, probabilities: Floats
) -> Floats:
    """The mode, the HDI's ends, and the quantiles at `probabilities`, which begin with the median and the interval."""
    sums = np.empty((2, ORDER))
    found = np.empty(3 + len(probabilities))
    for index in range(len(probabilities)):
        probability = probabilities[index]
        normal_score = 4.91 * (probability**0.14 - (1 - probability) ** 0.14)  # Tukey's approximation
        found[3 + index] = _quantile(contrast, control, arm, sums, probability, math.asinh(normal_score))[0]

    tails = 1 - level
    start = np.array([tails / 2, 0.0, tails, found[4], found[5]])
    if not contrast.single_peak:
        lower, upper, shortest = found[4], found[5], math.inf
        for point in range(SCAN + 1):
            below = tails * min(max(point / SCAN, EDGE), 1 - EDGE)
            lower = _quantile(contrast, control, arm, sums, below, lower)[0]
            upper = _quantile(contrast, control, arm, sums, below + level, upper)[0]
            if math.sinh(upper) - math.sinh(lower) < shortest:
                shortest = math.sinh(upper) - math.sinh(lower)
                start[0], start[1], start[2] = below, max(below - tails / SCAN, 0.0), min(below + tails / SCAN, tails)
                start[3], start[4] = lower, upper
    low, high = _shortest_interval(contrast, control, arm, sums, level, start)
    found[1], found[2] = low, high

    best = found[3] if low < found[3] < high else (low + high) / 2
    if not contrast.single_peak:
        positions = np.empty(SCAN + 2)
        positions[0] = max(_position(contrast, contrast.lower), found[4] - 20)
        positions[-1] = min(_position(contrast, contrast.upper), found[5] + 20)
        highest, densest = -1.0, 1
        for point in range(1, SCAN + 1):
            positions[point], density = _quantile(
                contrast, control, arm, sums, (point - 0.5) / SCAN, positions[point - 1] if point > 1 else found[4]
            )
            if density > highest:
                highest, densest = density, point
        low, best, high = positions[densest - 1], positions[densest], positions[densest + 1]
    found[0] = _peak(contrast, control, arm, sums, low, best, high)

    for index in range(1, len(found)):
        value = contrast.centre + contrast.scale * math.sinh(found[index])
        found[index] = min(max(value, contrast.lower), contrast.upper)
    if found[1] - contrast.lower < EDGE * min(found[2] - found[1], 10.0):
        found[1] = contrast.lower
    if contrast.upper - found[2] < EDGE * (found[2] - found[1]):
        found[2] = contrast.upper
    return found
