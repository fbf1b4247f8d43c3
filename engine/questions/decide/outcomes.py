"""What a loss is averaged over: the exact distribution of the one number that it reads, or else the draws."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.diagnostics.summaries import summarise_draws
from engine.distributions.base import Distribution
from engine.distributions.categorical import Categorical
from engine.distributions.expectation import Expectations
from engine.distributions.numerics import normal_score_rule
from engine.draws import Draws, Variable
from engine.posterior import Posterior, find_element
from engine.summary import Summary, SummarySettings

Assignment = Mapping[str, Floats]  # values of variables, batch last
Function = Callable[[Assignment], Floats]

MOST_ATOMS = 4_000
FEWEST_FOR_A_TAIL = 1_000  # different values, before a tail is judged too heavy for a mean
TOLERANCE = 1e-12  # a minimum is located to the square root of this
_SKETCH_RULE = normal_score_rule(4)


class Expected(NamedTuple):
    value: float
    error: float | None = None  # Monte Carlo; None if exact


class Outcomes(Protocol):
    def average(self, function: Function) -> float:
        """As quick as can be, for comparing actions."""

    def expect(self, function: Function, rough: bool = False) -> Expected:
        """Infinite if the tails make it so. `rough` is for a costly function, and may use fewer draws."""

    def sketch(self) -> tuple[Assignment, Floats]:
        """A few thousand weighted points at most, for a first look."""


def summary_of(posterior: Posterior, values: Floats, discrete: bool = False) -> Summary:
    """Of values at the posterior's draws, or at an even share of them."""
    return _summary(values.reshape(len(posterior.draws.values[0]), -1), posterior.control, discrete)


def _summary(chains: Floats, control: Control, discrete: bool = False) -> Summary:
    draws = Draws((Variable("", discrete=discrete),), chains[None])
    return summarise_draws(draws, SummarySettings(), control).summaries[""]


def expected_from_draws(posterior: Posterior, values: Floats) -> Expected:
    mean = float(values.mean())
    if not math.isfinite(mean):
        return Expected(mean)
    summary = summary_of(posterior, values)
    if summary["mean"] is None:
        # A loss that is nearly always the same has a few values far from the rest, and that is no heavy tail.
        distinct = np.unique(values)
        if len(distinct) >= FEWEST_FOR_A_TAIL and _summary(distinct[None], posterior.control)["mean"] is None:
            return Expected(math.copysign(math.inf, distinct[0] + distinct[-1] - 2 * np.median(values)))
    # A tail too heavy for an sd leaves the error unknown, and the draws' own spread is then the best guide to it.
    error = summary.get("mcse") or float(values.std()) / math.sqrt(summary.get("ess_bulk") or len(values))
    return Expected(mean, error)


class Simulated:
    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior

    @cached_property
    def _thinned(self) -> Draws:
        draws = self.posterior.draws
        return Draws(draws.variables, draws.values[:, :, :: math.ceil(draws.values[0].size / MOST_ATOMS)])

    def average(self, function: Function) -> float:
        return float(function(self.posterior.draws.by_variable).mean())

    def expect(self, function: Function, rough: bool = False) -> Expected:
        draws = self._thinned if rough else self.posterior.draws
        return expected_from_draws(self.posterior, function(draws.by_variable))

    def sketch(self) -> tuple[Assignment, Floats]:
        count = self._thinned.values[0].size
        return self._thinned.by_variable, np.full(count, 1 / count)


class Exact:
    def __init__(self, variable: Variable, distribution: Distribution) -> None:
        self.variable, self.distribution = variable, distribution
        self.expectations = Expectations(distribution, TOLERANCE)

    def _assign(self, x: Floats) -> Assignment:
        return {self.variable.name: np.broadcast_to(x, (*self.variable.shape, len(x)))}

    def average(self, function: Function) -> float:
        return self.expectations(lambda x: function(self._assign(x)))

    def expect(self, function: Function, rough: bool = False) -> Expected:
        return Expected(self.average(function))

    def sketch(self) -> tuple[Assignment, Floats]:
        distribution = self.distribution
        if isinstance(distribution, Categorical) and len(distribution.values) <= MOST_ATOMS:
            points, weights = distribution.values, distribution.probabilities
        else:
            points, weights = distribution.nodes(_SKETCH_RULE), _SKETCH_RULE.weights
        matters = weights > 1e-12
        return self._assign(points[matters]), weights[matters]


def outcomes_of(posterior: Posterior, elements: Sequence[str]) -> Outcomes:
    """For functions that read only these elements of the posterior's variables."""
    if len(set(elements)) == 1:
        variable, index = find_element(posterior.variables, elements[0])
        if distribution := posterior.marginal(variable, index):
            return Exact(variable, distribution)
    return Simulated(posterior)
