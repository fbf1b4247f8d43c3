"""Failures before each success, with a beta prior on the chance of success."""

from engine.distributions.continuous import Beta
from engine.distributions.counts import BetaGeometric
from engine.distributions.numerics import sums_of_others
from engine.families.binomial import Binomial, Trials
from engine.model import Likelihood, Observations


class Geometric(Binomial):
    """The trials of a binomial, in order, stopped at a success: only the prior and the prediction differ."""

    jeffreys = Beta(0.0, 0.5)
    needs = "at least one value"
    size_field = None

    def without_each(self, statistics: Trials, observations: Observations) -> Trials:
        return Trials(statistics.successes - 1, sums_of_others(observations.values))

    def predictive(self, belief: Beta, size: float) -> BetaGeometric:
        return BetaGeometric(belief)

    def expectation(self, size: float) -> str:
        return "(1 - p) / p"

    def state_likelihood(self, statistics: Trials, observations: Observations) -> Likelihood:
        return Likelihood({"y": "geometric(p)"}, {"y": observations.values})
