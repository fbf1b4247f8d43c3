"""Root finding and quadrature for distributions of any location, width and tail."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from engine.arrays import Floats

LEGENDRE_NODES, LEGENDRE_WEIGHTS = np.polynomial.legendre.leggauss(16)
LARGEST = 1e300  # stands for infinity where a finite end is needed
SUBDIVISIONS = 8
ZOOMS = 3
SECTIONS = 64  # a call costs about the same for one point as for this many


def log_sum_exp(values: Floats) -> float:
    """As SciPy's `logsumexp`, which takes some fifteen times as long on a short vector."""
    peak = float(values.max(initial=-math.inf))
    return peak + math.log(np.exp(values - peak).sum()) if math.isfinite(peak) else peak


def sums_of_others(values: Floats) -> Floats:
    """The sum of all but each value. Subtracting from the total would lose small values beside a huge one."""
    padded = np.concatenate([[0], values, [0]])
    return np.cumsum(padded)[:-2] + np.cumsum(padded[::-1])[::-1][2:]


def _reflect_negative(ranks: np.ndarray) -> np.ndarray:
    """Turns doubles' bit patterns into integers in the same order, and back."""
    return np.where(ranks < 0, np.iinfo(np.int64).min - ranks, ranks)


def first_true(holds: Callable[[Floats], np.ndarray], lower: float, upper: float) -> float:
    """The first double in (lower, upper] at which `holds`, given that it does at `upper` and does not at `lower`.

    It divides the doubles between the two by their count, so takes at most eleven rounds, whatever the scale.
    """
    below, above = _reflect_negative(np.array([lower, upper], dtype=float).view(np.int64)).tolist()
    while above - below > 1:
        stride = max((above - below) // SECTIONS, 1)
        ranks = np.array(range(below + stride, above, stride))
        hits = np.flatnonzero(holds(_reflect_negative(ranks).view(float)))
        first = hits[0] if len(hits) else len(ranks)
        below = int(ranks[first - 1]) if first else below
        above = int(ranks[first]) if len(hits) else above
    return float(_reflect_negative(np.array([above])).view(float)[0])


def peak(function: Callable[[Floats], Floats], grid: Floats) -> float:
    """Where `function` is highest: at an end of the rising `grid`, or found by zooming in on its best point."""
    for zoom in range(ZOOMS + 1):
        with np.errstate(all="ignore"):
            heights = np.nan_to_num(function(grid), nan=-math.inf, posinf=-math.inf, neginf=-math.inf)
        best = int(heights.argmax())
        if best in (0, len(grid) - 1):
            return float(grid[best])
        if zoom < ZOOMS:
            grid = np.linspace(grid[best - 1], grid[best + 1], 17)
    # A parabola gives more digits than zooming further would, since a peak is flat to rounding error.
    before, top, after = heights[best - 1 : best + 2].tolist()
    curvature = 2 * top - before - after
    shift = (after - before) / (2 * curvature) if 0 < curvature < math.inf else 0
    return float(grid[best] + shift * (grid[1] - grid[0]))


def subdivided(nodes: Floats) -> Floats:
    """With more points between each two, so that a small turn of a function is seen."""
    return np.interp(np.arange(SUBDIVISIONS * (len(nodes) - 1) + 1) / SUBDIVISIONS, np.arange(len(nodes)), nodes)


def panel_nodes(starts: Floats, stops: Floats) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights, of shape (panel, node), between each start and stop."""
    half = (stops - starts)[:, None] / 2
    return starts[:, None] + half * (1 + LEGENDRE_NODES), half * LEGENDRE_WEIGHTS


def log_integral(log_density: Callable[[Floats], Floats], lower: float, upper: float) -> float:
    """The log of an integral whose mass lies against its ends, as that of a far tail or a narrow interval does.

    Panels grow geometrically from each finite end, so some of them suit whatever scale the density falls on.
    """
    start, stop = max(lower, -LARGEST), min(upper, LARGEST)
    edges = [np.array([start, stop])]
    for end, direction in ((lower, 1), (upper, -1)):
        if math.isfinite(end):
            finest = max(math.ulp(end), 1 / LARGEST)
            edges.append(end + direction * np.exp2(np.arange(math.log2(finest), math.log2(stop - start), 2)))
    rising = np.unique(np.concatenate(edges))
    nodes, weights = panel_nodes(rising[:-1], rising[1:])
    with np.errstate(all="ignore"):
        terms = log_density(nodes) + np.log(weights)
    return log_sum_exp(terms[terms < math.inf])


class Rule(NamedTuple):
    """A rule for expectations under any distribution.

    Each node is a tail area: a lower one before the middle node, and an upper one from there on. Every second node
    makes a coarser rule, to check this one against.
    """

    areas: Floats
    weights: Floats


def normal_score_rule(fineness: int) -> Rule:
    """The trapezoid rule on normal scores out to ±33, a tail area of 1e-240, with nodes that spread as they go."""
    steps = np.arange(-56 * fineness, 56 * fineness + 1) / (16 * fineness)
    scores = 2 * np.sinh(steps)
    weights = np.cosh(steps) * np.exp(-(scores**2) / 2)
    return Rule(special.ndtr(-np.abs(scores)), weights / weights.sum())


RULE = normal_score_rule(1)
