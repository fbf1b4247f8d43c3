"""Values spread evenly from zero to an unknown end, with a Pareto prior on it."""

import math
from typing import NamedTuple

import numpy as np

from engine.distributions.base import Values
from engine.distributions.power_tails import Pareto, ParetoUniform
from engine.draws import Variable
from engine.families.base import Family
from engine.model import Likelihood, Observations


class Extent(NamedTuple):
    n: Values
    largest: Values


class Uniform(Family[Pareto, Extent]):
    variables = (Variable("upper"),)
    flat = Pareto(-1.0, 0.0)
    jeffreys = Pareto(0.0, 0.0)
    no_data = Extent(0.0, 0.0)
    needs = "a value above zero (and two values if flat)"

    def update(self, prior: Pareto, statistics: Extent) -> Pareto:
        return Pareto(prior.shape + statistics.n, np.maximum(prior.scale, statistics.largest))

    def log_likelihood(self, statistics: Extent, point: Values) -> Values:
        return np.where(point >= statistics.largest, -statistics.n * np.log(point), -math.inf)[()]

    def mle(self, statistics: Extent) -> Values:
        return statistics.largest if np.all(statistics.largest > 0) else None

    def without_each(self, statistics: Extent, observations: Observations) -> Extent:
        second = np.partition(observations.values, -2)[-2]
        return Extent(statistics.n - 1, np.where(observations.values > second, second, statistics.largest))

    def predictive(self, belief: Pareto, size: float) -> ParetoUniform:
        return ParetoUniform(belief)

    def expectation(self, size: float) -> str:
        return "upper / 2"

    def state_likelihood(self, statistics: Extent, observations: Observations) -> Likelihood:
        return Likelihood({"y": "uniform(0, upper)"}, {"y": observations.values})
