"""Gibbs sampling: chooses each parameter's step, tunes the Metropolis ones, and runs on when `auto` asks."""

import math
from collections.abc import Sequence
from itertools import count

import numpy as np

from engine.arrays import Floats
from engine.draws import Draws
from engine.graph import build
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Node
from engine.graph.tape import Tape
from engine.language.program import Parameter, Program
from engine.samplers.gibbs.conditionals import is_quadratic
from engine.samplers.gibbs.conjugate import add_conjugate_step
from engine.samplers.gibbs.hastings import add_hastings_step
from engine.samplers.gibbs.moves import Tally, add_enumeration, add_metropolis, has_fixed_bounds
from engine.samplers.gibbs.ridges import Ridges
from engine.samplers.gibbs.sweep import Chain, Sweep
from engine.samplers.gibbs.traps import Visit, choose
from engine.samplers.own_scale import within_support
from engine.samplers.pacing import Pacer, windows
from engine.samplers.proposals import Proposed
from engine.samplers.random_starts import own_values, starts
from engine.samplers.run import HIGHEST_R_HAT, LOWEST_ESS, Run, Sampling, Verdict
from engine.samplers.target import Target

DEFAULT_WARMUP = 500

# Warm-up windows: each one's share, and the gain that steps are tuned with.
_TUNING = ((0.15, 1.0), (0.05, 0.5), (0.1, 0.5), (0.1, 0.3), (0.15, 0.2), (0.25, 0.1), (0.2, 0.05))
_HELD_LENGTH, _TRIAL_LENGTH, _DRAWS_TO_COMPARE = 60, 100, 20
_MOST_TRIALS = 5  # sets of fresh chains
_LARGEST_BLOCK = 64  # of normal parameters drawn together; the cost grows with the cube
_MOST_THINNING = 256
_FAR_APART, _TRIES_TO_MEET = 1.3, 3  # chains with an R-hat this high after so many more runs will never meet


class Gibbs:
    """With a `proposal`, the parameters that it names move by that, and any others by tuned random walks."""

    def __init__(
        self, program: Program, sampling: Sampling, thin: int | None = None, proposal: Sequence[Proposed] = ()
    ) -> None:
        self._program, self._sampling, self._thin = program, sampling, thin or 1
        self._method = "metropolis" if proposal else "gibbs"
        self._nodes = [parameter.value.node for parameter in program.parameters]
        self._target = Target(program, standardise=False)
        self._density = Tape(self._target.position, self._target.log_density).workspace()
        self._sweep = Sweep(self._nodes)
        self._tally = Tally(self._sweep)
        self._steps = dict.fromkeys((each.parameter.name for each in proposal), "proposal")
        self._walked: list[tuple[Parameter, Node]] = []  # with the slots of their unconstrained coordinates
        self._warmup = self._retries = self._continuous_steps = 0
        self._attempts = count()
        self._has_discrete = any(parameter.value.whole for parameter in program.parameters)

        # The other steps keep a continuous parameter within fixed bounds by construction.
        guarded = [p for p in program.parameters if p.value.whole or p.name in self._steps or not has_fixed_bounds(p)]
        log_density = build.add_all([program.log_density, *map(within_support, guarded)])
        self._summed_out = log_density  # and then with the labels summed out
        if proposal:
            add_hastings_step(self._sweep, self._tally, proposal, log_density)
        for parameter in sorted(program.parameters, key=lambda each: each.value.whole):
            sampling.control.check()
            if parameter.name not in self._steps:
                self._add_step(parameter, log_density, is_exact=not proposal)
            if not parameter.value.whole:
                self._continuous_steps = len(self._sweep.steps)
        self._ridges = Ridges(self._sweep, self._tally, self._walked, log_density)

    def _add_step(self, parameter: Parameter, log_density: Node, is_exact: bool) -> None:
        block = self._normal_block(parameter, log_density) if is_exact else []
        if is_exact and len(block) < 2 and (family := add_conjugate_step(self._sweep, parameter, log_density)):
            self._steps[parameter.name] = family
        elif block:
            self._sweep.joint_normal([each.value.node for each in block], log_density)
            self._steps |= dict.fromkeys((each.name for each in block), "mvnormal")
        elif is_exact and (summing := add_enumeration(self._sweep, parameter, log_density)):
            self._summed_out = build.add(self._summed_out, summing)
            self._steps[parameter.name] = "enumeration"
        else:
            self._steps[parameter.name] = "metropolis"
            if slot := add_metropolis(self._sweep, self._tally, parameter, log_density):
                self._walked.append((parameter, slot))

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
        warmup = DEFAULT_WARMUP if sampling.warmup is None else sampling.warmup
        self._pacer = Pacer(sampling, self._sweep.cycles, self._sweep.size)
        self._chains = self._start()
        if self._has_discrete and warmup >= _TRIAL_LENGTH:
            self._replace_trapped(self._tried(self._chains))
        return self._run(warmup, sampling.draws)

    def retry(self, verdict: Verdict) -> Run | None:
        """Carry on, with more sweeps between draws. What came before serves as warm-up."""
        self._retries += 1
        are_apart = verdict.r_hat > _FAR_APART
        if (are_apart and self._retries > _TRIES_TO_MEET) or self._thin >= _MOST_THINNING:
            return None
        needed = 1.5 * max(LOWEST_ESS / max(verdict.ess, 1), (verdict.r_hat - 1) / (HIGHEST_R_HAT - 1))
        self._thin = min(round(self._thin * (2 if are_apart else min(max(needed, 2), 6))), _MOST_THINNING)
        if are_apart and self._has_discrete:
            self._replace_trapped(self._chains)
        draws = max(self._sampling.draws, 4 * LOWEST_ESS // self._sampling.chains)
        return self._run(DEFAULT_WARMUP // 2, draws, verdict.doubts[0]["message"])

    def _start(self) -> list[Chain]:
        rngs = self._sampling.rngs(next(self._attempts))
        chains = [Chain(self._sweep, rng) for rng in rngs]
        for chain, point in zip(chains, starts(self._target, self._density, rngs), strict=True):
            for node, values in zip(self._nodes, own_values(self._target, point).values(), strict=True):
                chain[node][:] = values
            for parameter, slot in self._walked:
                chain[slot][:] = point[self._target.coordinates[parameter.name]]
        return chains

    def _tried(self, chains: list[Chain]) -> list[Chain]:
        """Run new chains a little. At first the labels stay random, so that every class starts out near the data."""
        for length, steps in ((_HELD_LENGTH, self._continuous_steps), (_TRIAL_LENGTH, None)):
            for chain in chains:
                chain[self._tally.gain][:] = _TUNING[0][1]
                chain.keep_to(steps)
            self._advance(chains, length, [])
        return chains

    def _replace_trapped(self, chains: list[Chain]) -> None:
        """Try fresh chains too, and go on with those in place of any that are caught far below the best."""
        self._pacer.plan(math.inf)
        visits = {chain: self._visit(chain) for chain in chains}
        for _ in range(_MOST_TRIALS):
            visits |= {chain: self._visit(chain) for chain in self._tried(self._start())}
            self._chains, are_sound = choose(visits, len(chains))
            if are_sound:
                break

    def _visit(self, chain: Chain) -> Visit:
        [states] = self._advance([chain], _DRAWS_TO_COMPARE, range(self._sweep.recorded_size))
        inputs = self._inputs(states)
        continuous = [inputs[each.value.node] for each in self._program.parameters if not each.value.whole]
        return Visit.of(evaluate([self._summed_out], inputs)[0], np.vstack([np.empty((0, len(states))), *continuous]))

    def _run(self, warmup: int, draws: int, reason: str | None = None) -> Run:
        chains, tally, thin = self._chains, self._tally, self._thin
        values = self._sampling.room_for(self._program, draws)
        self._pacer.plan((warmup + draws) * thin, reason)
        self._warm_up(warmup)

        def advance(number: int, part: slice, sweeps: int) -> None:
            inputs = self._inputs(chains[number].run(part.stop - part.start, sweeps, self._sweep.recorded_size))
            np.concatenate(evaluate(list(self._program.reported.values()), inputs), out=values[:, number, part])

        self._pacer.run(advance, draws, thin, "sampling")
        accepted, tried = (sum(float(chain[slot][0]) for chain in chains) for slot in (tally.accepted, tally.tried))
        diagnostics = {"warmup": self._warmup, "thin": thin, "acceptance_rate": accepted / tried if tried else 1.0}
        return Run(self._method, Draws(tuple(self._program.reported), values), diagnostics | {"steps": self._steps})

    def _warm_up(self, warmup: int) -> None:
        chains, tally, columns = self._chains, self._tally, self._ridges.columns
        for number, (length, gain) in enumerate(windows(warmup, _TUNING), 1):
            for chain in chains:
                chain[tally.gain][:] = gain
            seen = self._advance(chains, length, columns)
            if columns and length > 1 and number < len(_TUNING):
                self._ridges.fit(chains, seen)
        self._warmup += warmup
        for chain in chains:
            chain[tally.gain][:] = chain[tally.accepted][:] = chain[tally.tried][:] = 0.0

    def _advance(self, chains: list[Chain], length: int, columns: Sequence[int]) -> Floats:
        """Some columns of the state, by (chain, draw, column)."""
        seen, width = np.empty((len(chains), length, len(columns))), max(columns, default=0) + 1

        def advance(number: int, part: slice, sweeps: int) -> None:
            seen[number, part] = chains[number].run(part.stop - part.start, sweeps, width)[:, columns]

        self._pacer.run(advance, length, self._thin, "warm-up", len(chains))
        return seen

    def _inputs(self, states: Floats) -> dict[Node, Floats]:
        return {node: states.T[self._sweep.offsets[node] :][: node.size] for node in self._nodes}
