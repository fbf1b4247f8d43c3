"""Rates that rise with dose, under a prior that is uniform on rising rates: exact, however rare ordered draws are.

Integrating out the lower doses leaves the density of one dose's rate as a mixture of betas: that of the rank of the
rate among all the trials' latent uniforms so far. The mixture's weights go from dose to dose by a cumulative sum, with
no subtraction anywhere, and draws come back down the same way. The cost is the sum of the trials up to each dose.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from engine.arrays import Floats, Integers
from engine.control import Control
from engine.custom import CustomModel
from engine.distributions.base import Distribution
from engine.distributions.categorical import Categorical
from engine.distributions.numerics import log_sum_exp
from engine.draws import Variable
from engine.language.compiler import compile_program
from engine.posterior import ExactPosterior, Posterior, Simulation
from engine.table import Table

# Past these a sampler takes over: the first bounds time and memory, and the second the rounding in a variance.
_MOST_WEIGHTS, _MOST_TRIALS = 20_000_000, 3_000_000
_WORTH_A_WARNING = 0.001  # the probability that no dose reaches one half


class DoseResponse(CustomModel):
    def __init__(self, doses: Floats, events: Floats, trials: Floats) -> None:
        self.doses, places = np.unique(doses, return_inverse=True)
        self.events, self.trials = np.bincount(places, events), np.bincount(places, trials)
        self.log_ways = -float(np.sum(np.log1p(trials) + special.betaln(events + 1, trials - events + 1)))
        statements = [
            "p[dose] ~ uniform(0, 1, ordered=True)",
            f"ld50 = min(where(p >= 0.5, {self.doses.tolist()}, inf))",
            "events ~ binomial(trials, p[dose])",
        ]
        program = compile_program(statements, ["events"], Table({"dose": doses, "events": events, "trials": trials}))
        program.derived["ld50"] = replace(program.derived["ld50"], whole=True)  # it takes only the doses' values
        super().__init__(program)

    @property
    def is_exact(self) -> bool:
        return bool(self.trials.sum() <= _MOST_TRIALS and np.cumsum(self.trials + 1).sum() <= _MOST_WEIGHTS)

    def solve(self, simulation: Simulation) -> Posterior:
        return _Rates(self, self.events.astype(np.int64), self.trials.astype(np.int64), simulation)

    def describe_prior(self) -> dict[str, Any]:
        return {"type": "flat"}


class _Ladder:
    """The integral over the ordered rates up to a dose, all below x, is Σ below[m] Binomial(m; degree, x)."""

    def __init__(self, events: Integers, trials: Integers, control: Control) -> None:
        self.events, self.trials, self.control = events.tolist(), trials.tolist(), control
        self._log_factorials = special.gammaln(np.arange(1.0, trials.sum() + len(trials) + 2))

    def log_choose(self, n: int) -> Floats:
        factorials = self._log_factorials[: n + 1]
        return factorials[n] - factorials - factorials[::-1]

    def log_weights(self, dose: int, log_below: Floats) -> Floats:
        """Of the betas in the dose's own density. The m-th has shapes m + events + 1 and degree − m + failures + 1."""
        degree, events, trials = len(log_below) - 1, self.events[dose], self.trials[dose]
        ranks = slice(events, events + degree + 1)
        return (
            log_below
            + self.log_choose(degree)
            - self.log_choose(degree + trials)[ranks]
            - math.log(degree + trials + 1)
        )

    def climb(self) -> Iterator[Floats]:
        """`log_below` before the first dose, and after each."""
        log_below = np.zeros(1)
        yield log_below
        for dose, (events, trials) in enumerate(zip(self.events, self.trials, strict=True)):
            self.control.check()
            sums = np.logaddexp.accumulate(self.log_weights(dose, log_below))
            log_below = np.concatenate([np.full(events + 1, -np.inf), sums, np.full(trials - events, sums[-1])])
            yield log_below

    def at_half(self, log_below: Floats) -> float:
        return log_sum_exp(log_below + self.log_choose(len(log_below) - 1)) - (len(log_below) - 1) * math.log(2)


class _Rates(ExactPosterior):
    def __init__(self, model: DoseResponse, events: Integers, trials: Integers, simulation: Simulation) -> None:
        super().__init__(model.variables, simulation)
        self.model, self.ladder = model, _Ladder(events, trials, simulation.control)
        self.log_below = list(self.ladder.climb())
        self.log_evidence = (
            float(self.log_below[-1][-1]) + math.lgamma(len(trials) + 1) + model.log_ways * bool(trials.any())
        )
        # The LD50 is a dose if the rates before it are below ½ and the others, climbed from the top, are above.
        mirrored = _Ladder((trials - events)[::-1], trials[::-1], simulation.control)
        log_above = list(map(mirrored.at_half, mirrored.climb()))[::-1]
        log_masses = np.array(list(map(self.ladder.at_half, self.log_below))) + log_above
        self.ld50 = Categorical(model.doses, log_masses[:-1] - log_sum_exp(log_masses[:-1]))
        self.probability_no_ld50 = math.exp(log_masses[-1] - log_sum_exp(log_masses))
        if self.probability_no_ld50 > _WORTH_A_WARNING:
            message = (
                f"With probability {self.probability_no_ld50:.3g}, no dose that was tried reaches a rate of one half. "
                "What is said of `ld50` supposes that one does."
            )
            self.warnings.append({"code": "ld50-out-of-range", "message": message})

    def marginal(self, variable: Variable, index: int = 0) -> Distribution | None:
        return self.ld50 if variable.name == "ld50" else None

    def moments(self, variable: Variable, index: int) -> tuple[float, float]:
        total, first, second = self._raw_moments[:, index].tolist()
        mean, square = first / total, second / total  # the total is 1, but for rounding that all three share
        return mean, math.sqrt(max(square - mean**2, 0))

    @cached_property
    def _raw_moments(self) -> Floats:
        """E[1], E[p] and E[p²], by dose. Each rate is the one above it times a beta, as in `draw`."""
        moments = np.empty((3, len(self.ladder.events)))
        carried = np.where(np.arange(len(self.log_below[-1])) < len(self.log_below[-1]) - 1, -np.inf, np.zeros((3, 1)))
        for dose in reversed(range(moments.shape[1])):
            self.control.check()
            above = self.log_below[dose + 1]
            ranks = np.arange(1.0, len(above) + 1)
            log_rising = np.log([np.ones(len(ranks)), ranks, ranks * (ranks + 1)])
            first, count = self.ladder.events[dose] + 1, len(self.log_below[dose])
            shares = np.full(carried.shape, -np.inf)
            np.subtract(carried, above + log_rising, out=shares, where=np.isfinite(above))
            later = np.logaddexp.accumulate(shares[:, ::-1], axis=1)[:, ::-1][:, first : first + count]
            own = log_rising[:, first - 1 : first - 1 + count]
            carried = self.ladder.log_weights(dose, self.log_below[dose]) + own + later
            moments[:, dose] = np.exp(carried).sum(axis=1)
        return moments

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        values = np.empty((len(self.log_below), size))
        under, rate = np.full(size, len(self.log_below[-1]) - 1), np.ones(size)
        for dose in reversed(range(len(values) - 1)):
            log_below = self.log_below[dose + 1]
            rank = np.minimum(log_below.searchsorted(log_below[under] - rng.standard_exponential(size)), under)
            values[dose] = rate = rate * rng.beta(rank, under - rank + 1)  # the rank-th of the uniforms under the last
            under = rank - 1 - self.ladder.events[dose]
        values[-1] = np.append(self.model.doses, np.inf)[(values[:-1] < 0.5).sum(axis=0)]
        return values

    def prior(self) -> Posterior:
        nothing = np.zeros(len(self.model.doses), np.int64)
        return _Rates(self.model, nothing, nothing, self.simulation.apart())

    def details(self) -> dict[str, Any]:
        return {"probability_no_ld50": self.probability_no_ld50}
