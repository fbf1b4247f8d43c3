"""A posterior joined by future observations, so that a loss may read them as it reads a parameter."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution, VectorDistribution
from engine.distributions.categorical import Categorical
from engine.draws import Draws, Variable
from engine.families.base import ConjugateModel, ConjugatePosterior
from engine.families.sampling import sampling_of
from engine.posterior import Posterior, check_stored_values
from engine.questions.predict import NEW_DATA_STREAM
from engine.simulation.rows import NewRows
from engine.summary import Summary, SummarySettings

OBSERVATION = "y"  # a conjugate model has no column to name it after
UNLISTED_TAIL = 1e-14
MOST_COUNTS = 200_000  # a predictive spread over more is simulated


class WithFuture(Posterior):
    """`simulate` gives the values of `added` by name, in step with the posterior's draws.

    Its own draws hold only the variables that `names` lists, since a copy is made for each new row.
    """

    def __init__(
        self,
        posterior: Posterior,
        added: Sequence[Variable],
        simulate: Callable[[], Mapping[str, Floats]],
        names: Collection[str],
        predictives: Mapping[Variable, Distribution | VectorDistribution] | None = None,
    ) -> None:
        self.posterior, self.simulate, self.predictives = posterior, simulate, predictives or {}
        self.added = added
        self.variables = tuple(each for each in (*posterior.variables, *added) if each.name in names)
        self.method, self.control, self.limits = posterior.method, posterior.control, posterior.limits
        self.warnings, self.independent = posterior.warnings, posterior.independent

    @cached_property
    def draws(self) -> Draws:
        own = self.posterior.draws
        values = {**own.by_variable, **self.simulate()}
        parts = [values[each.name].reshape(-1, *own.values.shape[1:]) for each in self.variables]
        return Draws(self.variables, np.concatenate(parts))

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


def with_observation(posterior: Posterior, model: ConjugateModel, size: float, names: Collection[str]) -> WithFuture:
    """With one new observation from a conjugate model; `size` is the value of its family's `size_field`."""
    variable, family = observation_of(model), model.family

    def simulate() -> dict[str, Floats]:
        rng = posterior.rng(NEW_DATA_STREAM)
        return {OBSERVATION: sampling_of(family).observe(rng, posterior.draws.by_variable, size)}

    is_exact = isinstance(posterior, ConjugatePosterior)
    predictives = {variable: family.predictive(model.posterior, size)} if is_exact else None
    return WithFuture(posterior, [variable], simulate, names, predictives)


def row_variables(rows: NewRows, taken: Sequence[Variable]) -> tuple[Variable, ...]:
    """What a loss may read of one new row: the future observations, and then the row's own numbers."""
    observations = [Variable(each.name, each.value.axes[1:], each.value.whole) for each in rows.outcomes]
    names = {variable.name for variable in (*taken, *observations)}
    columns = rows.table.columns.items()
    numbers = [Variable(name) for name, each in columns if name not in names and getattr(each, "ndim", 0) == 1]
    return (*observations, *numbers)


def with_each_row(posterior: Posterior, rows: NewRows, names: Collection[str]) -> Iterator[WithFuture]:
    """The posterior joined by each row in turn. Only the variables with these `names` are kept."""
    count = posterior.draws.values[0].size
    check_stored_values(count * sum(each.value.node.size for each in rows.outcomes), posterior.limits)
    simulated = rows.simulate(posterior.draws, posterior.rng(NEW_DATA_STREAM), posterior.control)
    posterior.warnings.extend(rows.warnings)
    added = [variable for variable in row_variables(rows, posterior.variables) if variable.name in names]
    columns: dict[str, Any] = {**rows.table.columns, **simulated}
    for row in range(rows.axis.size):
        posterior.control.report(row / rows.axis.size, "deciding")
        values = {each.name: np.broadcast_to(columns[each.name][row], (*each.shape, count)) for each in added}
        yield WithFuture(posterior, added, values.copy, names)
