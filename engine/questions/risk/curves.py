"""The highest point of a risk function, over every value that a parameter can take."""

import math
from collections.abc import Callable

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution
from engine.distributions.numerics import peak

RiskFunction = Callable[[Floats], Floats]

DECADES = np.arange(1, 7)  # beyond the range where anything happens, to see where the risk is heading
PEAKS_REFINED = 3
NOISE = 1e-6


def search_grid(bounds: tuple[float, float], prior: Distribution | None, n: float, error: float) -> Floats:
    """Rising truths, ending in steps of a decade. `error` is the standard error of an unbounded parameter."""
    centre = float(prior.quantile(np.float64(0.5))) if prior else float(bounds[0] == 0)
    if bounds[1] == 1:
        # Even in the arcsine, as a proportion's error is, and fine enough to see a ripple for each count.
        inner = np.sin(np.linspace(0, np.pi / 2, int(min(16 * n, 400)) + 33)[1:-1]) ** 2
        edge = np.concatenate([np.geomspace(0.1, 30, 12) / max(n, 60), min(inner[0], 0.1 / max(n, 60)) * 0.1**DECADES])
        return np.unique([*edge, *inner, *(1 - edge[edge > 1e-13])])
    if bounds[0] == 0:
        low, high = np.log10([min(centre, 1 / n) / 100, max(centre, 1 / n) * 100])
        return 10 ** np.concatenate([low - DECADES[::-1], np.linspace(low, high, 33), high + DECADES])
    spread = max(error, prior.moments()[1] or 0 if prior else 0)
    reach = np.arcsinh(8 * spread / error)
    outer = 8 * spread * 10.0 ** DECADES[:-1]
    return centre + np.concatenate([-outer[::-1], error * np.sinh(np.linspace(-reach, reach, 33)), outer])


def highest(risk: RiskFunction, grid: Floats, reachable: tuple[float, ...]) -> float:
    """Infinite if the risk is still climbing, and no more slowly, at an end of the grid."""
    heights = risk(grid)
    at_bounds = risk(np.array(reachable))
    top = float(np.max([heights.max(), *at_bounds[~np.isnan(at_bounds)]]))
    if not math.isfinite(top):
        return top
    for outer, middle, inner in (heights[:3], heights[:-4:-1]):
        if outer - middle > max(NOISE * abs(outer), 0.95 * (middle - inner)):
            return math.inf
    rises = np.diff(heights)
    is_peak = (rises[:-1] >= 0) & (rises[1:] <= 0) & (rises[:-1] - rises[1:] > NOISE * abs(top) / 100)
    peaks = sorted(is_peak.nonzero()[0] + 1, key=lambda index: -heights[index])[:PEAKS_REFINED]
    return float(np.max([top, *(risk(np.array([peak(risk, grid[i - 1 : i + 2])]))[0] for i in peaks)]))
