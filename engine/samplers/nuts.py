"""NUTS from start to finish: warm-up, draws, its own diagnostics, and what to change when a run is in doubt."""

import math
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.draws import Draws
from engine.errors import Caveat, InvalidInput
from engine.kernels import nuts as kernel
from engine.language.program import Program
from engine.samplers.chains import Chains
from engine.samplers.propriety import ProprietyCheck
from engine.samplers.run import FAR_APART, HIGHEST_R_HAT, LOWEST_ESS, Run, Sampling, Verdict
from engine.samplers.target import Target
from engine.samplers.transforms import free_size, has_heavy_prior
from engine.samplers.warmup import LONGEST_WINDOW, Warmup, WarmupSettings

DEFAULT_WARMUP = 120  # a chain, which is plenty as the chains pool what they see
# Times the square root of the draws: 4 in 4,000, a share far below the Monte Carlo error of any probability.
_TOLERATED_DIVERGENCES = 0.07
_LOWEST_E_BFMI = 0.3  # Betancourt (2016)
_WORTH_CONTINUING = 1.1  # an R-hat above this calls for a fresh start, not for more of the same
_MOST_GROWTH = 64  # in draws, over all rounds
_LARGEST_DENSE = 2_000
_RETRY_ACCEPTANCES = (0.9, 0.97, 0.995)


class NutsSettings(NamedTuple):
    target_acceptance: float = 0.8
    max_tree_depth: int = 10
    metric: str = "auto"


def check_continuous(program: Program) -> None:
    for parameter in program.parameters:
        if parameter.value.whole:
            raise InvalidInput(
                f"In statement {parameter.statement}, `{parameter.name}` is a discrete parameter, which this method "
                "cannot sample. Use `gibbs` or `auto`; or if it is data, list it in `observed`.",
                *("model", "statements", parameter.statement),
            )


def check_metric(program: Program, metric: str) -> None:
    if metric == "dense" and (size := sum(map(free_size, program.parameters))) > _LARGEST_DENSE:
        detail = f"A dense metric is limited to {_LARGEST_DENSE:,} parameters, and there are {size:,}. Use `low_rank`."
        raise InvalidInput(detail, "method", "metric")


class Nuts:
    def __init__(self, program: Program, sampling: Sampling, settings: NutsSettings) -> None:
        check_continuous(program)
        self._program = program
        self._sampling = sampling
        self._settings = settings
        self._restarts = 0
        self._tames_tails = not program.observations  # data mostly cut a prior's tails off
        self._reason: str | None = None
        self._done = self._planned = 0

    def run(self) -> Run:
        sampling = self._sampling
        sampling.room_for(self._program, min(sampling.warmup or DEFAULT_WARMUP, LONGEST_WINDOW))
        self._chains = Chains(
            Target(self._program, tames_tails=self._tames_tails), sampling.rngs(), sampling.control, self._advance
        )
        return self._tune_and_sample()

    def _tune_and_sample(self) -> Run:
        sampling, chains = self._sampling, self._chains
        self._values = sampling.room_for(self._program, sampling.draws)
        length = DEFAULT_WARMUP if sampling.warmup is None else sampling.warmup
        if self._restarts:
            length = max(length, DEFAULT_WARMUP) * 2**self._restarts
        self._plan(length + sampling.draws, "warm-up")
        is_fixed = sampling.warmup is not None and not self._restarts
        tuning = WarmupSettings(length, *self._settings, is_fixed=is_fixed, is_cautious=self._restarts > 0)
        self._warmup = Warmup(chains, tuning, ProprietyCheck(chains.target, chains.members[0].workspace))
        self._motion = self._warmup.run()
        self._phase = "sampling"
        self._reports = self._sample(self._values)
        return self._outcome()

    def retry(self, verdict: Verdict) -> Run | None:
        self._reason = verdict.doubts[0]["message"]
        has_heavy_priors = any(map(has_heavy_prior, self._program.parameters))
        is_poor = verdict.has_doubt("divergences") or verdict.ess < LOWEST_ESS / 2
        if has_heavy_priors and is_poor and verdict.r_hat < FAR_APART and not (self._tames_tails or self._restarts):
            self._tames_tails = True
            return self.run()
        is_rough = verdict.has_doubt("divergences", "stuck-chain")
        too_few_to_tell = self._values.shape[2] < LOWEST_ESS // 2
        # Retuning mends a bad fit once, but after that only more draws can help chains that mix slowly.
        if too_few_to_tell or (not is_rough and verdict.r_hat < (FAR_APART if self._restarts else _WORTH_CONTINUING)):
            return self._continue(verdict)
        if self._restarts >= (len(_RETRY_ACCEPTANCES) if is_rough else 2):
            return None
        acceptance = _RETRY_ACCEPTANCES[self._restarts if is_rough else 0]
        self._settings = self._settings._replace(target_acceptance=max(acceptance, self._settings.target_acceptance))
        self._restarts += 1
        del self._values
        return self._tune_and_sample()

    def _continue(self, verdict: Verdict) -> Run | None:
        elements, chains, have = self._values.shape
        # The effective size grows with the draws and R-hat's excess over 1 falls with them; aim a little past both.
        needed = 1.3 * max(LOWEST_ESS / max(verdict.ess, 1), (verdict.r_hat - 1) / (HIGHEST_R_HAT - 1))
        most = min(
            _MOST_GROWTH * max(self._sampling.draws, Sampling(0).draws),
            self._sampling.limits.stored_values // (max(elements, 10) * chains),
        )
        length = min(max(int(have * min(max(needed, 1.5), 6)), LOWEST_ESS // 2), most)
        if length <= have:
            return None
        values = self._sampling.room_for(self._program, length)
        values[:, :, :have] = self._values
        self._values = values
        self._plan(length - have, "sampling")
        # Quarter turns do little for a parameter that mixes slowly.
        self._motion = self._motion._replace(quarter_turn_share=min(self._motion.quarter_turn_share, 0.3))
        self._reports = np.hstack([self._reports, self._sample(values[:, :, have:])])
        return self._outcome()

    def _plan(self, transitions: int, phase: str) -> None:
        self._done, self._planned, self._phase = 0, transitions * self._sampling.chains, phase
        self._advance(0)

    def _advance(self, transitions: int) -> None:
        self._done += transitions
        self._sampling.control.report(0.95 * min(self._done / self._planned, 1), self._phase, self._reason)

    def _sample(self, values: Floats) -> Floats:
        reports = np.empty((*values.shape[1:], kernel.STATISTICS))
        self._chains.sample(self._motion, values, reports)
        return reports

    def _outcome(self) -> Run:
        reports = np.moveaxis(self._reports, -1, 0)
        # Turning back at a wall that the model itself has put up, such as a rate of 0, biases nothing.
        at_a_wall = reports[kernel.DIVERGED] == kernel.NO_DENSITY
        statistics: dict[str, Any] = {
            "lp": reports[kernel.LOG_DENSITY],
            "energy": reports[kernel.ENERGY],
            "acceptance_rate": reports[kernel.ACCEPTANCE],
            "step_size": reports[kernel.STEP_SIZE],
            "tree_depth": reports[kernel.DEPTH].astype(np.int64),
            "n_steps": reports[kernel.STEPS].astype(np.int64),
            "diverging": (reports[kernel.DIVERGED] > 0) & ~(at_a_wall & self._chains.target.has_walls),
        }
        divergences = int(statistics["diverging"].sum())
        depth_hits = int(reports[kernel.CUT_SHORT].sum())
        e_bfmi = _e_bfmi(statistics["energy"])
        first = self._chains.members[0]
        diagnostics = {
            "warmup": self._warmup.transitions,
            "divergences": divergences,
            "acceptance_rate": float(statistics["acceptance_rate"].mean()),
            "tree_depth_hits": depth_hits,
            "e_bfmi": e_bfmi,
            "step_size": first.step_size,
            "metric": first.metric.kind,
            "gradient_evaluations": self._chains.steps,
        }
        run = Run("nuts", Draws(tuple(self._program.reported), self._values, statistics), diagnostics)
        if divergences:
            could_bias = divergences > _TOLERATED_DIVERGENCES * math.sqrt(statistics["lp"].size)
            effect = "which could bias the answer" if could_bias else "too few to bias the answer"
            message = f"{divergences:,} of {statistics['lp'].size:,} transitions diverged, {effect}."
            (run.doubts if could_bias else run.warnings).append({"code": "divergences", "message": message})
        run.warnings += _efficiency_warnings(depth_hits, e_bfmi)
        return run


def _e_bfmi(energy: Floats) -> float | None:
    """The lowest of the chains': how much of the energy's spread one fresh momentum covers."""
    if energy.shape[1] < 2:
        return None
    with np.errstate(all="ignore"):
        lowest = float((np.square(np.diff(energy)).mean(axis=1) / energy.var(axis=1, ddof=1)).min())
    return lowest if math.isfinite(lowest) else None


def _efficiency_warnings(depth_hits: int, e_bfmi: float | None) -> list[Caveat]:
    warnings: list[Caveat] = []
    if depth_hits:
        message = f"{depth_hits:,} trajectories were cut short at the tree's greatest depth, which slows mixing."
        warnings.append({"code": "tree-depth", "message": message})
    if e_bfmi is not None and e_bfmi < _LOWEST_E_BFMI:
        message = f"E-BFMI is {e_bfmi:.2f}, under {_LOWEST_E_BFMI}: the far tails may be explored slowly."
        warnings.append({"code": "low-e-bfmi", "message": message})
    return warnings
