"""A posterior made of draws, fresh from a sampler or stored by a job."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from engine.arrays import Floats
from engine.diagnostics.summaries import DrawSummaries
from engine.draws import Draws
from engine.graph.nodes import Node
from engine.language.program import Program
from engine.posterior import Posterior
from engine.samplers.auto import until_converged
from engine.samplers.gibbs.sampler import Gibbs
from engine.samplers.nuts import Nuts, NutsSettings
from engine.samplers.run import Interest, Run, Sampling, judge
from engine.summary import Summary, SummarySettings


class SampledPosterior(Posterior):
    states: Sequence[str] = ()  # the names of the values of a model's one discrete parameter

    def __init__(self, program: Program, sampling: Sampling, run: Run, diagnostics: Mapping[str, Any]) -> None:
        self.program = program
        self.sampling = sampling
        self.method, self.variables = run.method, run.draws.variables
        self.control, self.limits = sampling.control, sampling.limits
        self.diagnostics = diagnostics
        self.warnings = list(run.warnings)
        self.known_summaries: dict[SummarySettings, DrawSummaries] = {}
        self._run = run

    @property
    def draws(self) -> Draws:
        return self._run.draws

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.sampling.seed, stream])

    def parameter_values(self) -> dict[Node, Floats]:
        """Each parameter's draws, as graphs are evaluated on them: by its node, and of shape (element, draw)."""
        by_name = self.draws.by_variable
        return {p.value.node: by_name[p.name].reshape(p.value.node.size, -1) for p in self.program.parameters}

    def summarise(self, settings: SummarySettings) -> dict[str, Summary]:
        known = self.known_summaries.get(_key(settings))
        if known is None:
            summaries = self.summarise_draws(self.draws, settings)
        else:
            self.warnings.extend(known.warnings)
            summaries = self._with_closed_forms(known.summaries, settings)
        return {name: self._by_state(summary) for name, summary in summaries.items()} if self.states else summaries

    def _by_state(self, summary: Summary) -> Summary:
        seen = summary.get("probabilities", {})
        return {**summary, "probabilities": {state: seen.get(str(at), 0.0) for at, state in enumerate(self.states)}}

    def summarise_draws(self, draws: Draws, settings: SummarySettings) -> dict[str, Summary]:
        return self._with_closed_forms(super().summarise_draws(draws, settings), settings)

    def _with_closed_forms(self, summaries: dict[str, Summary], settings: SummarySettings) -> dict[str, Summary]:
        known = self._run.closed_forms
        return summaries | {name: known[name].summary(settings) for name in summaries if name in known}

    def details(self) -> dict[str, Any]:
        return self._run.details


def _key(settings: SummarySettings) -> SummarySettings:
    return settings._replace(quantiles=tuple(settings.quantiles))


def sample_automatically(program: Program, sampling: Sampling, interest: Interest) -> SampledPosterior:
    """A posterior that gives no reason for doubt, or NotConverged."""
    has_discrete = any(parameter.value.whole for parameter in program.parameters)
    sampler = Gibbs(program, sampling) if has_discrete else Nuts(program, sampling, NutsSettings())
    run, verdict = until_converged(sampler, program, interest, sampling.control)
    posterior = _posterior(program, sampling, run, verdict.diagnostics)
    posterior.known_summaries[_key(interest.settings)] = verdict.summaries
    return posterior


def as_it_ran(run: Run, program: Program, sampling: Sampling, interest: Interest) -> SampledPosterior:
    """The posterior of a method that was asked for by name. Its doubts become warnings."""
    verdict = judge(run, interest, sampling.control)
    posterior = _posterior(program, sampling, replace(run, warnings=verdict.doubts + run.warnings), verdict.diagnostics)
    posterior.known_summaries[_key(interest.settings)] = verdict.summaries
    return posterior


def _posterior(program: Program, sampling: Sampling, run: Run, diagnostics: Mapping[str, Any]) -> SampledPosterior:
    posterior = SampledPosterior(program, sampling, run, diagnostics)
    posterior.warnings += program.warnings
    if program.dropped_rows:
        run.details["dropped_rows"] = program.dropped_rows
    return posterior


def restore(program: Program, sampling: Sampling, draws: Draws, result: Mapping[str, Any]) -> SampledPosterior:
    """From a job's draws and result, whose doubts still hold. Quantities stored after the parameters are left out."""
    variables = tuple(program.reported)
    own = replace(draws, variables=variables, values=draws.values[: sum(variable.size for variable in variables)])
    warnings = [
        warning for warning in result["warnings"] if warning["code"] not in ("missing-moment", "undefined-value")
    ]
    return SampledPosterior(program, sampling, Run(result["method"], own, warnings=warnings), result["diagnostics"])
