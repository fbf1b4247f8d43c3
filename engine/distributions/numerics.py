"""Root finding and quadrature for distributions of any location, width and tail."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from engine.arrays import Floats

LEGENDRE_NODES, LEGENDRE_WEIGHTS = np.polynomial.legendre.leggauss(16)
LARGEST = 1e300  # stands for infinity where a finite end is needed
SECTIONS = 64  # a call costs about the same for one point as for this many


def log_sum_exp(values: Floats) -> float:
    """As SciPy's `logsumexp`, which takes some fifteen times as long on a short vector."""
    peak = float(values.max(initial=-math.inf))
    return peak + math.log(np.exp(values - peak).sum()) if math.isfinite(peak) else peak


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


def falling_root(function: Callable[[float], float], lower: float, upper: float, tolerance: float) -> float:
    """Where a function that is positive at `lower` and negative at `upper` is zero, by bisection."""
    while upper - lower > tolerance and lower < (middle := (lower + upper) / 2) < upper:
        lower, upper = (middle, upper) if function(middle) > 0 else (lower, middle)
    return (lower + upper) / 2


def panel_nodes(edges: Floats) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights, of shape (panel, node), between consecutive edges."""
    half = np.diff(edges)[:, None] / 2
    return edges[:-1, None] + half * (1 + LEGENDRE_NODES), np.abs(half) * LEGENDRE_WEIGHTS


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
    nodes, weights = panel_nodes(np.unique(np.concatenate(edges)))
    with np.errstate(all="ignore"):
        terms = log_density(nodes) + np.log(weights)
    return log_sum_exp(terms[terms < math.inf])


def _normal_scores() -> tuple[Floats, Floats]:
    steps = np.arange(-56, 57) / 16
    scores = 2 * np.sinh(steps)  # out to ±33, a tail area of 1e-240
    weights = np.cosh(steps) * np.exp(-(scores**2) / 2)
    return special.ndtr(-np.abs(scores)), weights / weights.sum()


# A trapezoid rule for expectations under any distribution. Each node is a tail area: a lower one before the middle
# node, and an upper one after it. Every second node makes a coarser rule, to check the first against.
TAIL_AREAS, TAIL_WEIGHTS = _normal_scores()
