"""One of finitely many states, each of which gives the data a known probability."""

from collections.abc import Sequence

import numpy as np

from engine.arrays import Floats
from engine.distributions.categorical import Categorical
from engine.draws import Variable
from engine.errors import InvalidInput
from engine.families.base import Family
from engine.model import Likelihood, Observations


class Finite(Family[Categorical, Floats]):
    """The statistics are the log likelihood of each state, and the parameter is the state's index."""

    variables = (Variable("state", discrete=True),)
    needs = "data that are possible"
    discrete = True

    def __init__(self, states: Sequence[str], likelihood: Floats | None = None) -> None:
        self.states = states
        self.likelihood = likelihood  # [state][outcome]
        self.no_data = np.zeros(len(states))
        self.flat = self.jeffreys = Categorical.weighted(self.no_data, states)

    @property
    def free_parameters(self) -> int:
        return min(len(self.states) - 1, 1)

    def outcome_probabilities(self) -> Floats:
        if self.likelihood is None:
            raise InvalidInput("This needs the probability of each outcome in each state.", "model", "likelihood")
        return self.likelihood

    def update(self, prior: Categorical, statistics: Floats) -> Categorical:
        # Shifted first, so that adding the prior to large log likelihoods rounds none of it away.
        with np.errstate(invalid="ignore"):
            log_weights = statistics - statistics.max() + prior.log_probabilities
        if not np.isfinite(log_weights.max()):
            raise InvalidInput("These data are impossible in every state that the prior allows.", "data")
        return Categorical.weighted(log_weights, self.states)

    def log_likelihood(self, statistics: Floats, point: float) -> float:
        return statistics[int(point)]

    def mle(self, statistics: Floats) -> float:
        return float(statistics.argmax())

    def predictive(self, belief: Categorical, size: float) -> Categorical:
        with np.errstate(divide="ignore"):
            return Categorical.weighted(np.log(belief.probabilities @ self.outcome_probabilities()))

    def expectation(self, size: float) -> str:
        raise InvalidInput("The outcomes of a `finite` model are categories, which have no mean.", "target")

    def state_prior(self, prior: Categorical) -> list[str]:
        return [f"state ~ categorical({prior.probabilities.tolist()})"]

    def state_likelihood(self, statistics: Floats, observations: Observations) -> Likelihood:
        """All the data, as one event whose chance in each state is in proportion to that state's likelihood."""
        highest = float(statistics.max())
        return Likelihood(
            {"y": f"bernoulli({np.exp(statistics - highest).tolist()}[state])"}, {"y": np.ones(1)}, highest
        )
