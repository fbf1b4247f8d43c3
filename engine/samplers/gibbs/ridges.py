"""Metropolis moves along the directions in which several parameters rise and fall together.

Moved one at a time, an intercept and a slope that are correlated creep along their ridge. Warm-up finds the ridges.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from engine.arrays import Floats
from engine.graph import build
from engine.graph.nodes import Node
from engine.graph.rewrites import optimise
from engine.kernels.walks import BEST_STEP
from engine.language.program import Parameter
from engine.samplers.gibbs.moves import Tally, continuous_jump, tuned
from engine.samplers.gibbs.sweep import Chain, Sweep
from engine.samplers.transforms import constrain

_MOST_COORDINATES = 100
_MOST_RIDGES = 8


class Ridges:
    def __init__(self, sweep: Sweep, tally: Tally, walked: Sequence[tuple[Parameter, Node]], log_density: Node) -> None:
        """`walked` has parameters with the slots of their unconstrained coordinates. The smallest are taken first."""
        by_size = sorted(walked, key=lambda pair: pair[1].size)
        walked = by_size[: int(np.searchsorted(np.cumsum([slot.size for _, slot in by_size]), _MOST_COORDINATES + 1))]
        self.columns = [sweep.offsets[slot] + i for _, slot in walked for i in range(slot.size)]  # of a chain's state
        if len(self.columns) < 2:
            self.columns = []
            return
        count, size = min(len(self.columns) - 1, _MOST_RIDGES), len(self.columns)
        self._directions, self._log_steps = [sweep.slot(size) for _ in range(count)], sweep.slot(count)
        transformed = {parameter.value.node: constrain(parameter, slot) for parameter, slot in walked}
        values = {x: each.value for x, each in transformed.items()}
        [log_density] = build.substitute([log_density], values)
        density = optimise(build.add_all([log_density, *(each.log_jacobian for each in transformed.values())]))
        score = sweep.slot()
        sweep.step({score: density})

        def updates(turn: Node) -> Mapping[Node, Node]:
            chosen = build.equal(turn, build.constant(np.arange(count, dtype=float)))
            direction = build.add_all(
                build.multiply(build.equal(turn, number), each) for number, each in enumerate(self._directions)
            )
            step = build.exp(build.total(build.multiply(chosen, self._log_steps)))
            shift, start = build.multiply(continuous_jump(sweep, step, 1), build.expand(direction, size)), 0
            proposed = {}
            for _, slot in walked:
                proposed[slot] = build.add(slot, build.section(shift, start, slot.size))
                start += slot.size
            [proposed_score] = build.substitute([density], proposed)
            accepts, chance, _ = tally.decide(build.subtract(proposed_score, score))
            following = {slot: build.where(accepts, moved, slot) for slot, moved in proposed.items()}
            return {
                **following,
                **dict(zip(values, build.substitute(list(values.values()), following), strict=True)),
                score: build.where(accepts, proposed_score, score),
                self._log_steps: tuned(self._log_steps, build.multiply(tally.gain, chosen), chance),
            }

        sweep.repeated(count, updates)

    def fit(self, chains: Sequence[Chain], seen: Floats) -> None:
        """To the leading principal components of the `columns`, by (chain, draw, column), each in its own sds."""
        deviations = (seen - seen.mean(axis=1, keepdims=True)).reshape(-1, len(self.columns))
        with np.errstate(all="ignore"):
            sds = deviations.std(axis=0)
            standard = np.where(sds > 0, deviations / sds, 0.0)
        if not np.isfinite(sds).all():
            return
        variances, components = np.linalg.eigh(standard.T @ standard / len(standard))
        for chain in chains:
            chain[self._log_steps][:] = np.log(BEST_STEP)
            for rank, slot in enumerate(self._directions, 1):
                chain[slot][:] = np.sqrt(abs(variances[-rank])) * components[:, -rank] * sds
