"""What all conjugate families share: statistics update a prior, and the evidence is a ratio of normalisers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, cast

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution, VectorDistribution
from engine.distributions.multivariate import TOO_NEAR_SINGULAR
from engine.draws import Variable
from engine.errors import ImproperPosterior, InvalidInput
from engine.families.priors_stated import state_prior
from engine.model import BuiltInModel, Likelihood, MaximumLikelihood, Observations, Stated
from engine.posterior import Contrast, ExactPosterior, Simulation
from engine.table import Table

Point = Any  # a value of a family's parameters: a number, an array, or a pair of them


class Conjugate(Protocol):
    """A distribution over a family's parameters. Priors and posteriors are of the same kind."""

    @property
    def is_proper(self) -> bool: ...

    @property
    def centre(self) -> Point:
        """Any point at which the density is finite and far from negligible."""

    def log_density(self, point: Point, /) -> Any: ...

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Draws of every element of the family's variables, of shape (element, size), or (size,) if there is one."""

    def describe(self) -> dict[str, Any]:
        """The type and hyperparameters, as a request would state them."""


class Family[Belief: Conjugate, Statistics](ABC):
    """A likelihood and its conjugate prior. An instance holds the values that the model takes as known."""

    variables: tuple[Variable, ...]
    flat: Belief
    jeffreys: Belief
    no_data: Statistics
    states: Sequence[str] = ()  # the names of a discrete parameter's values
    needs: ClassVar[str]  # the data that make an improper prior's posterior proper
    discrete: ClassVar[bool] = False  # whether the observations are
    size_field: ClassVar[str | None] = None  # what says how large a new observation is: "trials" or "exposure"

    @property
    def default(self) -> Belief:
        """The prior when none is given. It must not depend on the data's units."""
        return self.jeffreys

    @property
    def free_parameters(self) -> int:
        return 1

    @abstractmethod
    def update(self, prior: Belief, statistics: Statistics) -> Belief:
        """The posterior. In scalar families the statistics may be arrays, which gives a posterior for each."""

    @abstractmethod
    def log_likelihood(self, statistics: Statistics, point: Point) -> float:
        """Of the data as given, with every constant."""

    @abstractmethod
    def mle(self, statistics: Statistics) -> Point | None:
        """Where the likelihood peaks, or None if it has no peak."""

    @abstractmethod
    def predictive(self, belief: Belief, size: float) -> Distribution | VectorDistribution:
        """The distribution of one new observation; `size` is the value of `size_field`."""

    @abstractmethod
    def expectation(self, size: float) -> str:
        """The mean of a new observation, as an expression of the parameters."""

    def state_prior(self, prior: Belief) -> list[str]:
        """In the model language, with any derived variables."""
        return state_prior(self.variables[0].name, cast(Any, prior))

    def labels(self) -> Table | None:
        """The columns that the prior's statements name."""
        return None

    @abstractmethod
    def state_likelihood(self, statistics: Statistics, observations: Observations) -> Likelihood: ...

    def contrast(self, belief: Belief, variable: Variable, weights: Floats, bound: float) -> Contrast | None:
        """As `Posterior.contrast`."""
        return None

    def log_density_where(self, belief: Belief, variable: Variable, weights: Floats, bounds: Floats) -> float | None:
        """As `Posterior.log_density_where`."""
        return None

    def moments(self, belief: Belief, variable: Variable, index: int) -> tuple[float | None, float | None]:
        """As `ExactPosterior.moments`. Needed only where `marginal` gives None."""
        raise NotImplementedError

    def marginal(self, belief: Belief, variable: Variable, index: int) -> Distribution | None:
        assert isinstance(belief, Distribution)
        return belief

    def draw(self, belief: Belief, rng: np.random.Generator, size: int) -> Floats:
        return belief.draw(rng, size).reshape(-1, size)

    def without_each(self, statistics: Statistics, observations: Observations) -> Statistics | None:
        """The statistics as arrays, each entry of which leaves out one observation."""
        return None

    def log_evidence(self, prior: Belief, statistics: Statistics, posterior: Belief) -> float:
        """The ratio of the posterior's normaliser to the prior's, times the likelihood's constant.

        That is likelihood × prior / posterior at any point. Taken at the posterior's centre, no term is larger than
        the answer needs, whereas the normalisers themselves cancel to nothing at large counts.
        """
        point = posterior.centre
        return float(self.log_likelihood(statistics, point) + prior.log_density(point) - posterior.log_density(point))


@dataclass
class ConjugateModel[Belief: Conjugate, Statistics](BuiltInModel):
    family: Family[Belief, Statistics]
    prior: Belief
    statistics: Statistics
    observe: Callable[[], Observations] | None = None  # None without data; deferred, since few questions need it

    def __post_init__(self) -> None:
        self.posterior = self.family.update(self.prior, self.statistics) if self.observe else self.prior

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.family.variables

    @property
    def states(self) -> Sequence[str]:
        return self.family.states

    @property
    def has_improper_prior(self) -> bool:
        return not self.prior.is_proper

    def solve(self, simulation: Simulation) -> ConjugatePosterior:
        self.check_proper()
        return ConjugatePosterior(self, simulation)

    def stated(self) -> Stated:
        prior = self.family.state_prior(self.prior)
        if self.observe is None:
            return Stated(prior, self.family.labels())
        return self.family.state_likelihood(self.statistics, self.observe()).under(prior)

    def check_proper(self) -> None:
        if self.posterior.is_proper:
            return
        if self.prior.is_proper:  # then so is the posterior, but for rounding
            raise InvalidInput(TOO_NEAR_SINGULAR)
        raise ImproperPosterior(
            f"The posterior is improper: the {self.describe_prior()['type']} prior needs {self.family.needs}. "
            "Give more data, or a proper prior."
        )

    def describe_prior(self) -> dict[str, Any]:
        if self.prior.is_proper:
            return self.prior.describe()
        return {"type": "jeffreys" if self.prior is self.family.jeffreys else "flat"}

    def observations(self) -> Observations:
        return self.observe() if self.observe else Observations(np.empty(0), 0, self.family.discrete)

    def maximum_likelihood(self) -> MaximumLikelihood | None:
        point = self.family.mle(self.statistics) if self.observe else None
        if point is None:
            return None
        return MaximumLikelihood(float(self.family.log_likelihood(self.statistics, point)), self.family.free_parameters)


class ConjugatePosterior(ExactPosterior):
    def __init__(self, model: ConjugateModel, simulation: Simulation) -> None:
        super().__init__(model.family.variables, simulation)
        self.model, self.family, self.belief = model, model.family, model.posterior
        if model.prior.is_proper:
            self.log_evidence = (
                self.family.log_evidence(model.prior, model.statistics, self.belief) if model.observe else 0.0
            )

    def marginal(self, variable: Variable, index: int = 0) -> Distribution | None:
        return self.family.marginal(self.belief, variable, index)

    def contrast(self, variable: Variable, weights: Floats, bound: float) -> Contrast | None:
        return self.family.contrast(self.belief, variable, weights, bound)

    def log_density_where(self, variable: Variable, weights: Floats, bounds: Floats) -> float | None:
        return self.family.log_density_where(self.belief, variable, weights, bounds)

    def moments(self, variable: Variable, index: int) -> tuple[float | None, float | None]:
        return self.family.moments(self.belief, variable, index)

    def log_likelihood_ratio(self, variable: Variable, value: float) -> float | None:
        if self.variables != (variable,) or variable.axes or self.log_evidence is None:
            return None
        log_likelihood = self.family.log_likelihood(self.model.statistics, value) if self.model.observe else 0.0
        return float(log_likelihood) - self.log_evidence

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return self.family.draw(self.belief, rng, size)

    def prior(self) -> ConjugatePosterior | None:
        if not self.model.prior.is_proper:
            return None
        before = ConjugateModel(self.family, self.model.prior, self.family.no_data)
        return ConjugatePosterior(before, self.simulation.apart())

    def leave_one_out(self) -> Floats | None:
        observations = self.model.observations()
        if observations.form != "values" or not 1 < observations.size == len(observations.values):
            return None
        others = self.family.without_each(self.model.statistics, observations)
        if others is None:
            return None
        beliefs = self.family.update(self.model.prior, others)
        if not np.all(beliefs.is_proper):
            return None
        size: Any = 1.0 if observations.exposures is None else observations.exposures
        predictive: Any = self.family.predictive(beliefs, size)
        terms = predictive.log_density(observations.values)
        if observations.censored is not None:
            terms = np.where(observations.censored, predictive.log_sf(observations.values), terms)
        return terms

    def details(self) -> dict[str, Any]:
        return {"posterior": self.belief.describe()}
