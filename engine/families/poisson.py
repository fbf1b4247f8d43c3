"""Counts of events over exposures, with a gamma prior on their rate."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Values
from engine.distributions.continuous import Gamma
from engine.distributions.counts import GammaPoisson
from engine.distributions.numerics import sums_of_others
from engine.distributions.special import log_poisson
from engine.draws import Variable
from engine.families.base import Family
from engine.model import Likelihood, Observations


class Events(NamedTuple):
    total: Values
    exposure: Values
    log_split: float = 0.0  # the log probability of the separate counts, given their total


def count_events(counts: Floats, exposures: Floats) -> Events:
    count, exposure = float(counts.sum()), float(exposures.sum())
    log_split = log_poisson(counts, exposures * (count / exposure)).sum() - log_poisson(count, count)
    return Events(count, exposure, float(log_split))


class Poisson(Family[Gamma, Events]):
    variables = (Variable("rate"),)
    flat = Gamma(1.0, 0.0)
    jeffreys = Gamma(0.5, 0.0)
    no_data = Events(0.0, 0.0)
    needs = "at least one count"
    discrete = True
    size_field = "exposure"

    def update(self, prior: Gamma, statistics: Events) -> Gamma:
        return Gamma(prior.shape + statistics.total, prior.rate + statistics.exposure)

    def log_likelihood(self, statistics: Events, point: Values) -> Values:
        return log_poisson(statistics.total, point * statistics.exposure) + statistics.log_split

    def mle(self, statistics: Events) -> Values:
        return statistics.total / statistics.exposure

    def without_each(self, statistics: Events, observations: Observations) -> Events:
        exposure = statistics.exposure - 1 if observations.exposures is None else sums_of_others(observations.exposures)
        return Events(sums_of_others(observations.values), exposure)

    def predictive(self, belief: Gamma, size: float) -> GammaPoisson:
        return GammaPoisson(size, belief)

    def expectation(self, size: float) -> str:
        return f"{size!r} * rate"

    def state_likelihood(self, statistics: Events, observations: Observations) -> Likelihood:
        exposures = np.ones(len(observations.values)) if observations.exposures is None else observations.exposures
        return Likelihood({"y": "poisson(rate * exposure)"}, {"y": observations.values, "exposure": exposures})
