"""The one shape of what a sampler is told and of what it hands back, and the checks that every run goes through."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.diagnostics.summaries import DrawSummaries, list_names, summarise_draws
from engine.distributions.base import Distribution
from engine.draws import Draws
from engine.errors import Caveat
from engine.language.expression import Expression
from engine.language.program import Program
from engine.limits import Limits
from engine.posterior import check_stored_values
from engine.summary import Summary, SummarySettings

# From Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
HIGHEST_R_HAT = 1.01
LOWEST_ESS = 400
FAR_APART = 1.3  # an R-hat that more draws will not mend

_ROUNDING = 1e-13  # a value that varies less than this, relative to its size, is a constant such as sum(weights)


class Sampling(NamedTuple):
    seed: int
    control: Control = Control()
    chains: int = 4
    draws: int = 1_000
    warmup: int | None = None  # by default, the method's own choice
    limits: Limits = Limits()

    def rngs(self, attempt: int = 0) -> list[np.random.Generator]:
        """One for each chain, independent of any other attempt's and of a posterior's own streams."""
        return [np.random.default_rng([self.seed, 0, attempt + 1, chain]) for chain in range(self.chains)]

    def room_for(self, program: Program, draws: int) -> Floats:
        """An array for the program's reported values, by (element, chain, draw)."""
        elements = sum(variable.size for variable in program.reported)
        check_stored_values(max(elements, 10) * self.chains * draws, self.limits)  # the statistics take room too
        return np.empty((elements, self.chains, draws))


class Interest(NamedTuple):
    """What will be asked of a fit, so that it is checked too, and summarised only once."""

    settings: SummarySettings = SummarySettings()
    quantities: Mapping[str, Expression] = {}


@dataclass
class Run:
    method: str
    draws: Draws
    diagnostics: dict[str, Any] = field(default_factory=dict)
    doubts: list[Caveat] = field(default_factory=list)  # the sampler's own reasons not to trust the draws
    warnings: list[Caveat] = field(default_factory=list)  # what is worth saying, but casts no doubt
    details: dict[str, Any] = field(default_factory=dict)  # further fields of the result, such as `map`
    closed_forms: Mapping[str, Distribution] = field(default_factory=dict)  # by element, to summarise in place of draws


class Verdict(NamedTuple):
    summaries: DrawSummaries  # of the run's own variables
    doubts: list[Caveat]
    diagnostics: dict[str, Any]
    r_hat: float  # the highest
    ess: float  # the lowest, bulk or tail

    def has_doubt(self, *codes: str) -> bool:
        return any(doubt["code"] in codes for doubt in self.doubts)


class Sampler(Protocol):
    """What `auto` drives."""

    def run(self) -> Run: ...

    def retry(self, verdict: Verdict) -> Run | None:
        """Run longer, or differently; None if there is nothing left to try."""


def judge(run: Run, interest: Interest, control: Control) -> Verdict:
    """The checks for draws from Markov chains."""
    found = summarise_draws(run.draws, interest.settings, control)
    summaries = dict(found.summaries)
    for name, expression in interest.quantities.items():
        variable = expression.variable(name)
        values = expression(run.draws.by_variable).reshape(variable.size, *run.draws.values.shape[1:])
        summaries |= summarise_draws(Draws((variable,), values), interest.settings, control).summaries
    varying = {name: summary for name, summary in summaries.items() if _varies(summary)}
    r_hats = {name: summary.get("r_hat") or np.inf for name, summary in varying.items()}
    bulk = {name: summary.get("ess_bulk") or 0.0 for name, summary in varying.items()}
    tail = {name: summary.get("ess_tail") or 0.0 for name, summary in varying.items()}
    r_hat = max(r_hats.values(), default=1.0)
    lowest_bulk, lowest_tail = min(bulk.values(), default=np.inf), min(tail.values(), default=np.inf)
    ess = min(lowest_bulk, lowest_tail)

    doubts = list(run.doubts)
    if found.stuck_chains:
        chains = ", ".join(map(str, found.stuck_chains))
        doubts.append({"code": "stuck-chain", "message": f"Chain {chains} never moved in some parameter."})
    if r_hat > HIGHEST_R_HAT:
        names = sorted((name for name in r_hats if r_hats[name] > HIGHEST_R_HAT), key=lambda name: -r_hats[name])
        message = f"The chains disagree about {list_names(names)}: R-hat is {r_hat:.3f}, above {HIGHEST_R_HAT}."
        doubts.append({"code": "high-r-hat", "message": message})
    if ess < LOWEST_ESS:
        names = sorted((name for name in bulk if min(bulk[name], tail[name]) < LOWEST_ESS), key=bulk.__getitem__)
        message = (
            f"The draws of {list_names(names)} are worth as few as {ess:.0f} independent ones, under {LOWEST_ESS}."
        )
        doubts.append({"code": "low-ess", "message": message})

    _, chain_count, length = run.draws.values.shape
    diagnostics = {
        "converged": not doubts,
        "chains": chain_count,
        "draws": length,
        "max_r_hat": r_hat if varying and r_hat < np.inf else None,
        "min_ess_bulk": lowest_bulk if varying else None,
        "min_ess_tail": lowest_tail if varying else None,
        "stuck_chains": found.stuck_chains,
        **run.diagnostics,
    }
    return Verdict(found, doubts, diagnostics, r_hat, ess)


def _varies(summary: Summary) -> bool:
    median, sd = summary["median"], summary["sd"]
    return median is not None and (sd is None or sd > _ROUNDING * abs(median))
