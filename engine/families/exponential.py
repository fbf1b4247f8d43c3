"""Waiting times, some perhaps still running, with a gamma prior on their rate."""

from typing import NamedTuple

import numpy as np
from scipy import special

from engine.distributions.base import Values
from engine.distributions.continuous import Gamma
from engine.distributions.numerics import sums_of_others
from engine.distributions.power_tails import Lomax
from engine.draws import Variable
from engine.families.base import Family
from engine.model import Likelihood, Observations


class Waits(NamedTuple):
    ended: Values  # how many were not censored
    time: Values  # in all


class Exponential(Family[Gamma, Waits]):
    variables = (Variable("rate"),)
    flat = Gamma(1.0, 0.0)
    jeffreys = Gamma(0.0, 0.0)
    no_data = Waits(0.0, 0.0)
    needs = "a value above zero (and one that is not censored, unless flat)"

    def update(self, prior: Gamma, statistics: Waits) -> Gamma:
        return Gamma(prior.shape + statistics.ended, prior.rate + statistics.time)

    def log_likelihood(self, statistics: Waits, point: Values) -> Values:
        return special.xlogy(statistics.ended, point) - point * statistics.time

    def mle(self, statistics: Waits) -> Values:
        return statistics.ended / statistics.time if np.all(statistics.time > 0) else None

    def without_each(self, statistics: Waits, observations: Observations) -> Waits:
        ended = 1 if observations.censored is None else 1 - observations.censored
        return Waits(statistics.ended - ended, sums_of_others(observations.values))

    def predictive(self, belief: Gamma, size: float) -> Lomax:
        return Lomax(belief.shape, belief.rate)

    def expectation(self, size: float) -> str:
        return "1 / rate"

    def state_likelihood(self, statistics: Waits, observations: Observations) -> Likelihood:
        if observations.censored is None:
            return Likelihood({"y": "exponential(rate)"}, {"y": observations.values})
        columns = {"y": observations.values, "running": observations.censored}
        return Likelihood({"y": "exponential(rate, censored=running)"}, columns)
