"""A model with its data: what operations hold before any inference is done."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from engine.arrays import Floats
from engine.draws import Variable
from engine.errors import InvalidInput
from engine.posterior import Posterior, Simulation

UNSTATED = "unstated"  # the form of observations of which only the likelihood was given


class Observations(NamedTuple):
    """What a model's evidence is the probability of. Two evidences can be compared only if these agree."""

    values: Floats  # of shape (rows,), or (rows, width) for vectors
    size: float  # the number of observations, as BIC counts them
    discrete: bool
    form: str = "values"  # or the name of the summary that `values` holds in their place, or UNSTATED
    censored: Floats | None = None  # 1 for each value that is only a lower bound


class MaximumLikelihood(NamedTuple):
    log_likelihood: float  # with every constant that the evidence has
    parameters: int  # how many are free


class Model(ABC):
    @property
    @abstractmethod
    def variables(self) -> tuple[Variable, ...]:
        """What a posterior reports, and what expressions may name."""

    @property
    def is_exact(self) -> bool:
        """Whether `solve` can answer."""
        return False

    def solve(self, simulation: Simulation) -> Posterior:
        """The exact posterior."""
        raise InvalidInput("This model has no exact posterior. Leave `method` out to simulate it.", "method")

    def observations(self) -> Observations:
        raise InvalidInput("This model cannot be compared with others.")

    def maximum_likelihood(self) -> MaximumLikelihood | None:
        """The peak of the likelihood, if it has one and it is known in closed form."""
        return None
