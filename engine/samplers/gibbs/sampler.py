"""Gibbs sampling: chooses each parameter's step, tunes the Metropolis ones, and runs on when `auto` asks."""

from collections.abc import Sequence

import numpy as np

from engine.draws import Draws
from engine.graph import build
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Node
from engine.graph.tape import Tape
from engine.language.program import Parameter, Program
from engine.samplers.discrete_starts import own_values, start
from engine.samplers.gibbs.conditionals import is_quadratic
from engine.samplers.gibbs.conjugate import add_conjugate_step
from engine.samplers.gibbs.hastings import add_hastings_step
from engine.samplers.gibbs.moves import Tally, add_enumeration, add_metropolis, has_fixed_bounds
from engine.samplers.gibbs.sweep import Chain, Sweep
from engine.samplers.own_scale import within_support
from engine.samplers.pacing import Pacer
from engine.samplers.proposals import Proposed
from engine.samplers.run import HIGHEST_R_HAT, LOWEST_ESS, Run, Sampling, Verdict
from engine.samplers.target import Target

DEFAULT_WARMUP = 500

_TUNING = ((0.2, 1.0), (0.2, 0.3), (0.3, 0.1), (0.3, 0.02))  # shares of the warm-up, and the gain in each
_LARGEST_BLOCK = 64  # of normal parameters drawn together; the cost grows with the cube
_MOST_THINNING = 256
_WORTH_CONTINUING = 1.3  # an R-hat above this, after a longer run too, means that the chains will never meet


class Gibbs:
    """With a `proposal`, the parameters that it names move by that, and any others by tuned random walks."""

    def __init__(
        self, program: Program, sampling: Sampling, thin: int | None = None, proposal: Sequence[Proposed] = ()
    ) -> None:
        self._program, self._sampling, self._thin = program, sampling, thin or 1
        self._method = "metropolis" if proposal else "gibbs"
        self._sweep = Sweep([parameter.value.node for parameter in program.parameters])
        self._tally = Tally(self._sweep)
        self._steps = dict.fromkeys((each.parameter.name for each in proposal), "proposal")
        self._unconstrained: dict[str, Node] = {}
        self._warmup = self._retries = 0

        # The other steps keep a continuous parameter within fixed bounds by construction.
        guarded = [p for p in program.parameters if p.value.whole or p.name in self._steps or not has_fixed_bounds(p)]
        log_density = build.add_all([program.log_density, *map(within_support, guarded)])
        if proposal:
            add_hastings_step(self._sweep, self._tally, proposal, log_density)
        # Continuous parameters go first: fitted to random labels, a mixture's components all start near the data.
        for parameter in sorted(program.parameters, key=lambda each: each.value.whole):
            sampling.control.check()
            if parameter.name not in self._steps:
                self._add_step(parameter, log_density, is_exact=not proposal)

    def _add_step(self, parameter: Parameter, log_density: Node, is_exact: bool) -> None:
        block = self._normal_block(parameter, log_density) if is_exact else []
        if is_exact and len(block) < 2 and (family := add_conjugate_step(self._sweep, parameter, log_density)):
            self._steps[parameter.name] = family
        elif block:
            self._sweep.joint_normal([each.value.node for each in block], log_density)
            self._steps |= dict.fromkeys((each.name for each in block), "mvnormal")
        elif is_exact and add_enumeration(self._sweep, parameter, log_density):
            self._steps[parameter.name] = "enumeration"
        else:
            self._steps[parameter.name] = "metropolis"
            if slot := add_metropolis(self._sweep, self._tally, parameter, log_density):
                self._unconstrained[parameter.name] = slot

    def _normal_block(self, first: Parameter, log_density: Node) -> list[Parameter]:
        """Those that are jointly normal with it. One at a time, correlated coefficients would hardly move."""
        block: list[Parameter] = []
        for parameter in (first, *(each for each in self._program.parameters if each is not first)):
            nodes = {each.value.node for each in (*block, parameter)}
            is_free = not (parameter.name in self._steps or parameter.ordered or any(parameter.bounds[1:3]))
            if is_free and sum(node.size for node in nodes) <= _LARGEST_BLOCK and is_quadratic(log_density, nodes):
                block.append(parameter)
            if not block:
                break
        return block

    def run(self) -> Run:
        sampling = self._sampling
        target = Target(self._program, standardise=False)
        judge = Tape(target.position, target.log_density).workspace()
        self._chains = []
        for rng in sampling.rngs():
            chain, point = Chain(self._sweep, rng), start(target, judge, rng)
            for parameter, values in zip(self._program.parameters, own_values(target, point).values(), strict=True):
                chain[parameter.value.node][:] = values
            for name, slot in self._unconstrained.items():
                chain[slot][:] = point[target.coordinates[name]]
            self._chains.append(chain)
        self._pacer = Pacer(sampling, self._sweep.cycles, self._sweep.recorded_size)
        return self._run(DEFAULT_WARMUP if sampling.warmup is None else sampling.warmup, sampling.draws)

    def retry(self, verdict: Verdict) -> Run | None:
        """Carry on, with more sweeps between draws. What came before serves as warm-up."""
        self._retries += 1
        is_hopeless = verdict.r_hat > _WORTH_CONTINUING and self._retries > 2
        if is_hopeless or self._thin >= _MOST_THINNING:
            return None
        draws = max(self._sampling.draws, 4 * LOWEST_ESS // self._sampling.chains)
        needed = 1.5 * max(LOWEST_ESS / max(verdict.ess, 1), (verdict.r_hat - 1) / (HIGHEST_R_HAT - 1))
        self._thin = min(round(self._thin * min(max(needed, 2), 6)), _MOST_THINNING)
        return self._run(DEFAULT_WARMUP // 2, draws, verdict.doubts[0]["message"])

    def _run(self, warmup: int, draws: int, reason: str | None = None) -> Run:
        chains, tally, thin = self._chains, self._tally, self._thin
        values = self._sampling.room_for(self._program, draws)
        self._pacer.plan((warmup + draws) * thin, reason)
        ends = np.rint(warmup * np.cumsum([0, *(share for share, _ in _TUNING)])).astype(int)
        for length, (_, gain) in zip(np.diff(ends).tolist(), _TUNING, strict=True):
            for chain in chains:
                chain[tally.gain][:] = gain
            self._pacer.run(
                lambda number, part: chains[number].run(1, (part.stop - part.start) * thin), length, thin, "warm-up"
            )
        self._warmup += warmup
        for chain in chains:
            chain[tally.gain][:] = chain[tally.accepted][:] = chain[tally.tried][:] = 0.0

        nodes, offsets = [parameter.value.node for parameter in self._program.parameters], self._sweep.offsets

        def advance(number: int, part: slice) -> None:
            recorded = chains[number].run(part.stop - part.start, thin).T
            inputs = {node: recorded[offsets[node] :][: node.size] for node in nodes}
            np.concatenate(evaluate(list(self._program.reported.values()), inputs), out=values[:, number, part])

        self._pacer.run(advance, draws, thin, "sampling")
        accepted, tried = (sum(float(chain[slot][0]) for chain in chains) for slot in (tally.accepted, tally.tried))
        diagnostics = {"warmup": self._warmup, "thin": thin, "acceptance_rate": accepted / tried if tried else 1.0}
        return Run(self._method, Draws(tuple(self._program.reported), values), diagnostics | {"steps": self._steps})
