"""What `laplace` and `vi` share: draws from an approximation, and the check of it against the true density."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.diagnostics.summaries import list_names
from engine.diagnostics.weights import HIGHEST_K, Weights, smooth
from engine.draws import Draws
from engine.errors import Caveat, NotConverged
from engine.graph.tape import Tape
from engine.samplers.peaks import run_in_pieces
from engine.samplers.run import Sampling
from engine.samplers.target import Target

Propose = Callable[[np.random.Generator, int], tuple[Floats, Floats]]  # points (point, size), and their log densities

_FEWEST_TO_CHECK = 4_000
_VALUES_AT_ONCE = 1 << 20
# How far reweighting may move a mean, in sds, and stretch an sd, before the approximation is called poor.
_WORST_SHIFT, _WORST_STRETCH = 0.3, 1.2


class Pool(NamedTuple):
    """Independent draws from a proposal."""

    values: Floats  # what the program reports, by (element, draw)
    log_densities: Floats  # the posterior's, unnormalised
    log_ratios: Floats  # of the posterior's density to the proposal's


def draw_pool(target: Target, propose: Propose, count: int, sampling: Sampling, stream: int = 0) -> Pool:
    """Raises NotConverged if no draw has any posterior density."""
    values = sampling._replace(chains=1).room_for(target.program, count)[:, 0]
    pool = Pool(values, np.empty(count), np.empty(count))
    workspace, rng = target.workspace(Tape(target.position, target.log_density)), sampling.rngs(stream)[0]
    step = 1 + _VALUES_AT_ONCE // target.size
    for start in range(0, count, step):
        sampling.control.report(0.5 + 0.45 * start / count, "sampling")
        part = slice(start, min(start + step, count))
        with np.errstate(all="ignore"):
            points, log_proposal = propose(rng, part.stop - start)
            pool.log_densities[part] = run_in_pieces(workspace, points, sampling.control)[0]
            pool.log_ratios[part] = pool.log_densities[part] - log_proposal
        target.report(points, values[:, part])
    pool.log_ratios[~np.isfinite(pool.log_ratios)] = -np.inf
    if pool.log_ratios.max() == -np.inf:
        raise NotConverged("No draw fell where the posterior has any density. Use `auto`.", {"converged": False})
    return pool


class Checked(NamedTuple):
    pool: Pool
    weights: Weights
    draws: Draws  # those of the pool that were asked for; none is outside the posterior's support

    @property
    def share_outside(self) -> float:
        return float(np.isinf(self.pool.log_ratios).mean())

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {"pareto_k": self.weights.pareto_k, "ess": self.weights.ess}

    def doubts(self, names: list[str], values: Floats, claimed: Mapping[str, tuple[float, float]]) -> list[Caveat]:
        """`values` (element, draw) are the pool's; `claimed` has the mean and sd of any not summarised from them."""
        advice = "Use `auto` for an answer that can be trusted."
        if not self.weights.are_reliable:
            reason = (
                f"Pareto k is {self.weights.pareto_k:.2f}, above {HIGHEST_K}: the posterior has mass that it misses"
            )
        elif wrong := self._misplaced(names, values, claimed):
            reason = f"weighting its draws by the true density changes the mean or the sd of {list_names(wrong)}"
        else:
            return []
        return [{"code": "poor-approximation", "message": f"The approximation is poor: {reason}. {advice}"}]

    def _misplaced(self, names: list[str], values: Floats, claimed: Mapping[str, tuple[float, float]]) -> list[str]:
        """A low k says that the weights can mend the approximation, not that it needs no mending."""
        inside = np.isfinite(self.pool.log_ratios)
        weights, wrong = np.exp(self.weights.log_weights[inside]), []
        with np.errstate(all="ignore"):
            for name, row in zip(names, values, strict=True):
                row = row[inside]
                mean, sd = claimed.get(name) or (row.mean(), row.std())
                shift = weights @ (row - mean)
                true_sd = np.sqrt(weights @ np.square(row - mean - shift))
                is_off = abs(shift) > _WORST_SHIFT * true_sd or max(sd / true_sd, true_sd / sd) > _WORST_STRETCH
                if is_off and true_sd > 1e-12 * abs(mean) and np.ptp(row) > 0:
                    wrong.append(name)
        return wrong


def check(target: Target, propose: Propose, sampling: Sampling) -> Checked:
    wanted = sampling.chains * sampling.draws
    pool = draw_pool(target, propose, max(wanted, _FEWEST_TO_CHECK), sampling)
    inside = np.flatnonzero(np.isfinite(pool.log_ratios))
    values = (
        pool.values[:, :wanted] if len(inside) == len(pool.log_ratios) else pool.values[:, np.resize(inside, wanted)]
    )
    draws = Draws(tuple(target.program.reported), values.reshape(-1, sampling.chains, sampling.draws))
    return Checked(pool, smooth(pool.log_ratios), draws)
