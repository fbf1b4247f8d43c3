"""Successes in independent trials, with a beta prior on their chance."""

from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from engine.distributions.base import Values
from engine.distributions.continuous import Beta
from engine.distributions.counts import BetaBinomial, Counts
from engine.distributions.special import log_binomial
from engine.draws import Variable
from engine.families.base import Family
from engine.model import Likelihood, Observations


class Trials(NamedTuple):
    successes: Values
    failures: Values
    ordered: bool = False  # a list of outcomes, whose probability has no binomial coefficient


class Binomial(Family[Beta, Trials]):
    variables = (Variable("p"),)
    flat = Beta(1.0, 1.0)
    jeffreys = Beta(0.5, 0.5)
    no_data = Trials(0.0, 0.0)
    needs = "a success and a failure"
    discrete = True
    size_field: ClassVar[str | None] = "trials"

    @property
    def default(self) -> Beta:
        return self.flat

    def update(self, prior: Beta, statistics: Trials) -> Beta:
        return Beta(prior.alpha + statistics.successes, prior.beta + statistics.failures)

    def log_likelihood(self, statistics: Trials, point: Values) -> Values:
        successes, failures, ordered = statistics
        if ordered:
            return special.xlogy(successes, point) + special.xlog1py(failures, -point)
        return log_binomial(successes, failures, point)

    def mle(self, statistics: Trials) -> Values:
        return statistics.successes / (statistics.successes + statistics.failures)

    def without_each(self, statistics: Trials, observations: Observations) -> Trials:
        return Trials(statistics.successes - observations.values, statistics.failures - (1 - observations.values))

    def predictive(self, belief: Beta, size: float) -> Counts:
        return BetaBinomial(size, belief)

    def expectation(self, size: float) -> str:
        return f"{size!r} * p"

    def state_likelihood(self, statistics: Trials, observations: Observations) -> Likelihood:
        if statistics.ordered:
            return Likelihood({"y": "bernoulli(p)"}, {"y": observations.values})
        trials = np.array([statistics.successes + statistics.failures])
        return Likelihood({"y": "binomial(trials, p)"}, {"y": observations.values, "trials": trials})
