"""A posterior joined by future observations, so that a loss may read them as it reads a parameter."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution, VectorDistribution
from engine.distributions.categorical import Categorical
from engine.draws import Draws, Variable
from engine.families.base import ConjugateModel, ConjugatePosterior
from engine.families.sampling import sampling_of
from engine.posterior import Posterior
from engine.questions.predict import NEW_DATA_STREAM
from engine.summary import Summary, SummarySettings

OBSERVATION = "y"  # a conjugate model has no column to name it after
UNLISTED_TAIL = 1e-14
MOST_COUNTS = 200_000  # a predictive spread over more is simulated


class WithFuture(Posterior):
    """`simulate` gives the values of `added`, of shape (element, chain * draw), in step with the posterior's draws."""

    def __init__(
        self,
        posterior: Posterior,
        added: Sequence[Variable],
        simulate: Callable[[], Floats],
        predictives: Mapping[Variable, Distribution | VectorDistribution] | None = None,
    ) -> None:
        self.posterior, self.simulate, self.predictives = posterior, simulate, predictives or {}
        self.added, self.variables = added, (*posterior.variables, *added)
        self.method, self.control, self.limits = posterior.method, posterior.control, posterior.limits
        self.warnings, self.independent = posterior.warnings, posterior.independent

    @cached_property
    def draws(self) -> Draws:
        own = self.posterior.draws
        return Draws(self.variables, np.concatenate([own.values, self.simulate().reshape(-1, *own.values.shape[1:])]))

    def rng(self, stream: int) -> np.random.Generator:
        return self.posterior.rng(stream)

    def summarise(self, settings: SummarySettings) -> dict[str, Summary]:
        return self.summarise_draws(self.draws, settings)

    def marginal(self, variable: Variable, index: int = 0) -> Distribution | None:
        if variable not in self.added:
            return self.posterior.marginal(variable, index)
        predictive = self.predictives.get(variable)
        if isinstance(predictive, VectorDistribution):
            predictive = predictive.marginal(index)
        return _listed(predictive) if predictive and predictive.discrete else predictive


def _listed(counts: Distribution) -> Categorical | None:
    if isinstance(counts, Categorical):
        return counts
    start, stop = float(counts.quantile(UNLISTED_TAIL)), float(counts.upper_quantile(UNLISTED_TAIL))
    if counts.moments()[1] is None or not stop - start < MOST_COUNTS:
        return None
    values = np.arange(start, stop + 1)
    return Categorical(values, counts.log_density(values))


def observation_of(model: ConjugateModel) -> Variable:
    return Variable(OBSERVATION, model.variables[0].axes[:1], model.family.discrete)


def with_observation(posterior: Posterior, model: ConjugateModel, size: float) -> WithFuture:
    """With one new observation from a conjugate model; `size` is the value of its family's `size_field`."""
    variable, family = observation_of(model), model.family

    def simulate() -> Floats:
        return sampling_of(family).observe(posterior.rng(NEW_DATA_STREAM), posterior.draws.by_variable, size)

    is_exact = isinstance(posterior, ConjugatePosterior)
    predictives = {variable: family.predictive(model.posterior, size)} if is_exact else None
    return WithFuture(posterior, [variable], simulate, predictives)
