"""Takes chains from their random starts to the posterior, and gives them a first metric, in few gradients.

Each chain climbs on its own, so that separate peaks are still found. A hierarchy's density has no useful peak, only a
funnel, so its group effects and the other parameters take turns, with the effects left at a typical spread.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Floats, aligned_zeros
from engine.control import Control
from engine.graph.tape import Workspace
from engine.kernels import climb as kernel
from engine.kernels.lanes import padded
from engine.samplers.chains import CYCLES_PER_CALL, Chain, Chains
from engine.samplers.metric import Metric, fit_metric
from engine.samplers.refitting import refit_effects

_MOST_GRADIENTS = 400  # of one climb; NUTS finishes what is left
_FEWEST_PER_CALL = 50  # a call starts with no memory of the curvature
_TOLERANCE = 0.01
_TURNS = 2
_SCOUT_RADII = (2.0, 2.0, 8.0)  # each gives a start and its mirror image
_SCOUT_GRADIENTS = 100
_CYCLES_WORTH_SCOUTING = 300_000
_SAME_PEAK = 4.0  # sds apart
_LOWEST_PEAK = 15.0  # in log density below the highest; warm-up weighs the peaks properly
_PROBE_RADII = (1e-4, 0.05, 1.0)  # in the sds found by the round before
_LARGEST_DENSE_START = 32


class Summit(NamedTuple):
    point: Floats
    log_density: float
    gradients: int


def climb(workspace: Workspace, metric: Metric, most_gradients: int, tolerance: float, control: Control) -> Summit:
    """From the metric's centre, in its coordinates. A scale of 0 holds a coordinate still."""
    per_call = max(CYCLES_PER_CALL // workspace.tape.cycles, _FEWEST_PER_CALL)
    packed, point, spent = metric.packed.copy(), np.empty(len(metric.centre)), 0
    while True:
        control.check()
        state, allowed = aligned_zeros(kernel.STATE_ROWS, padded(len(point))), min(per_call, most_gradients - spent)
        log_density, used = kernel.climb(workspace.address, packed, state, allowed, tolerance, point)
        spent += used
        if used < allowed or spent >= most_gradients:
            return Summit(point, log_density, spent)
        packed[0, : len(point)] = point


def approach(chains: Chains, kind: str) -> Metric:
    """Move the chains to where the posterior is, and return a metric of this kind for them."""
    if chains.target.effects:
        _take_turns(chains)
        return _first_metric(chains, kind)
    highest = _climb_all(chains, np.ones(chains.target.size, dtype=bool)).max()
    metric = _first_metric(chains, kind)
    if chains.members[0].cycles_per_step < _CYCLES_WORTH_SCOUTING:
        _scout(chains, metric, highest)
    return metric


def _scout(chains: Chains, metric: Metric, highest: float) -> None:
    """Climb from more starts, and put a chain on any other peak that matters, for R-hat to see.

    Four chains alone would all find the same one of two equal peaks one time in eight.
    """
    first, *others = chains.members
    size = chains.target.size
    for radius in _SCOUT_RADII:
        start = first.rng.uniform(-radius, radius, size)
        for point in (start, -start):
            summit = climb(first.workspace, Metric(point, np.ones(size)), _SCOUT_GRADIENTS, _TOLERANCE, chains.control)
            chains.steps += summit.gradients
            if summit.log_density > highest - _LOWEST_PEAK and summit.gradients < _SCOUT_GRADIENTS:
                places = metric.whiten(np.vstack([chains.positions, summit.point]))
                is_near = np.square(places[:, None] - places[:-1]).sum(axis=-1) < _SAME_PEAK**2
                spare = [chain for number, chain in enumerate(others, 1) if is_near[number, :number].any()]
                if spare and not is_near[-1].any():
                    spare[-1].position = summit.point


def _take_turns(chains: Chains) -> None:
    target, first = chains.target, chains.members[0]
    is_effect = np.zeros(target.size, dtype=bool)
    for effect in target.effects:
        is_effect[effect.coordinates] = True
    for chain in chains.members:
        _set_effects(chain, is_effect, 0.0)
    _climb_all(chains, ~is_effect & ~target.sets_spread)
    for _ in range(_TURNS):
        _climb_all(chains, is_effect)
        moved = refit_effects(target, first.workspace, chains.positions, first.rng)
        for chain, position in zip(chains.members, moved, strict=True):
            chain.position = position
            _set_effects(chain, is_effect, 1.0)
        _climb_all(chains, ~is_effect)


def _set_effects(chain: Chain, is_effect: NDArray[np.bool_], spread: float) -> None:
    position = np.where(is_effect, spread * chain.rng.standard_normal(chain.size), chain.position)
    if chain.workspace.run(position[None])[0][0] > -math.inf:
        chain.position = position


def _climb_all(chains: Chains, is_free: NDArray[np.bool_]) -> Floats:
    def one(number: int) -> Summit:
        chain = chains.members[number]
        return climb(
            chain.workspace, Metric(chain.position, is_free.astype(float)), _MOST_GRADIENTS, _TOLERANCE, chains.control
        )

    summits = chains.map(one, _FEWEST_PER_CALL)
    for chain, summit in zip(chains.members, summits, strict=True):
        chain.position = summit.point
        chains.steps += summit.gradients
    return np.array([summit.log_density for summit in summits])


def _first_metric(chains: Chains, kind: str) -> Metric:
    """From probes ever further out, as nothing is known yet about the posterior's scale."""
    positions = chains.positions
    size = positions.shape[1]
    if size > _LARGEST_DENSE_START:
        metric, kind = Metric(positions[0], np.ones(size)), "diagonal"
    else:
        metric = Metric(positions[0], np.maximum(np.abs(positions).max(axis=0), 1e-2))
    for radius in _PROBE_RADII:
        found = probe_metric(chains, positions, metric, radius, kind)
        if found is None:
            return Metric(metric.centre, radius * metric.scale) if radius == _PROBE_RADII[0] else metric
        metric = found
    return metric


def probe_metric(chains: Chains, centres: Floats, metric: Metric, radius: float, kind: str) -> Metric | None:
    """Fit a metric to the gradients at random points around one centre, or one for each chain.

    None if some point has no gradient.
    """
    members, size = chains.members, chains.target.size
    needed = 0 if kind == "diagonal" else 4 * size if size <= _LARGEST_DENSE_START else 2 * size
    count = max(needed // len(members) + 1, 4)
    offsets = metric.times_root(members[0].rng.standard_normal((len(members), count, size)))
    points = centres[:, None] + radius * metric.scale * offsets
    gradients = np.array(chains.map(lambda number: members[number].workspace.run(points[number])[1], count))
    chains.steps += count * len(members)
    return fit_metric(points, gradients, metric.scale, kind) if np.isfinite(gradients).all() else None
