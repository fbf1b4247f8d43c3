"""A model as a source of data: truths, stated or drawn from its prior, and the data that they would give."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.distributions.base import Distribution, Values
from engine.distributions.continuous import Beta, Gamma, Normal
from engine.draws import Draws, Variable
from engine.errors import InvalidInput
from engine.families.base import ConjugateModel
from engine.families.sampling import Rng, Truth, sampling_of
from engine.families.standardised import Correlation, Pearson, StandardisedModel, TStatistic, pearson, t_statistic
from engine.language.scope import unknown
from engine.limits import Limits
from engine.model import Model
from engine.posterior import Posterior, Simulation

# Fits a model to one simulated data set, with a seed of its own.
Refit = Callable[[Model, int, Control], Posterior]

NEEDS_TRUTH = "Truths cannot be drawn from an improper prior. State the `truth`, or give a proper prior."


class Study(ABC):
    """`model` holds the prior, and the design of the data if they have one."""

    model: Model
    size: int | None = None  # of the model's own data, if they are the design

    @abstractmethod
    def complete(self, stated: Truth) -> Truth:
        """Check a truth that has a batch of one, with NaN where nothing was stated, and fill in what follows."""

    @abstractmethod
    def truths(self, stated: Truth | None, rng: Rng, count: int, control: Control) -> Truth:
        """The stated truth repeated, or draws from the prior."""

    @abstractmethod
    def models(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Model]:
        """The model with one growing sample of simulated data, at each of the rising `sizes`."""

    @abstractmethod
    def statistics(self, model: Any) -> dict[str, Values]:
        """What an estimator may read of the data of one of `models`."""

    @abstractmethod
    def example_statistics(self) -> Mapping[str, Values]:
        """Values with the names and shapes of those."""

    def largest_size(self, limits: Limits) -> int:
        return limits.rows


def read_truth(stated: Mapping[str, Any], model: Model) -> Truth:
    """A name is a variable's, with one number for all its elements or a list of them, or else one element's."""
    truth = {variable.name: np.full((*variable.shape, 1), math.nan) for variable in model.variables}
    places: dict[str, Floats] = {}
    for variable in model.variables:
        flat = truth[variable.name].reshape(-1, 1)
        places |= dict(zip(variable.element_names, flat, strict=True)) | {variable.name: truth[variable.name][..., 0]}
    for name, value in stated.items():
        if name not in places:
            raise InvalidInput(unknown("parameter", name, places).detail, name)
        if isinstance(value, str) and value in model.states:
            value = model.states.index(value)
        places[name][...] = numbers(value, places[name].shape, name)
    return truth


def numbers(value: Any, shape: tuple[int, ...], name: str) -> Floats:
    """One finite number, or an array of them of this shape."""
    found = np.array(value, dtype=object)
    is_numeric = all(type(each) in (int, float) and abs(each) < 1e150 for each in found.ravel())
    if not is_numeric or found.shape not in ((), shape):
        wanted = f", or a list of {' × '.join(map(str, shape))} numbers" if math.prod(shape) > 1 else ""
        raise InvalidInput(f"This must be a number{wanted}.", name)
    return found.astype(float)


def repeated(truth: Truth, count: int) -> Truth:
    return {name: values.repeat(count, axis=-1) for name, values in truth.items()}


def select(truth: Truth, which: Any) -> Truth:
    return {name: values[..., which] for name, values in truth.items()}


def by_variable(variables: tuple[Variable, ...], values: Floats) -> Truth:
    """Of values of shape (element, batch)."""
    return Draws(variables, values[:, None]).by_variable


def stand_in(bounds: tuple[float, float]) -> Distribution:
    """Any distribution on a parameter's whole range, to find where a hypothesis holds before there is a posterior."""
    return Beta(1.0, 1.0) if bounds[1] == 1 else Gamma(1.0, 1.0) if bounds[0] == 0 else Normal(0.0, 1.0)


def _require_all(truth: Truth) -> None:
    if missing := [name for name, values in truth.items() if np.isnan(values).any()]:
        raise InvalidInput(f"State every parameter, or none. `{missing[0]}` is missing, in whole or in part.")


class ConjugateStudy(Study):
    model: ConjugateModel

    def __init__(self, model: ConjugateModel) -> None:
        self.model, self.sampling = model, sampling_of(model.family)

    def complete(self, stated: Truth) -> Truth:
        truth = dict(stated)
        if "sd" in truth:
            sd, variance = truth["sd"], truth["variance"]
            if not math.isclose(sd[0] ** 2, variance[0]) and not np.isnan(sd + variance):
                raise InvalidInput("Give `sd` or `variance`, not both.", "sd")
            if np.isnan(sd):
                truth["sd"] = np.sign(variance) * np.sqrt(np.abs(variance))
            else:
                truth["variance"] = np.sign(sd) * sd**2
        _require_all(truth)
        if not self.sampling.allows(truth):
            raise InvalidInput("The model's parameters cannot take these values.")
        return truth

    def truths(self, stated: Truth | None, rng: Rng, count: int, control: Control) -> Truth:
        if stated is not None:
            return repeated(stated, count)
        return by_variable(self.model.variables, self.model.family.draw(self.model.prior, rng, count))

    def models(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Model]:
        return map(self.given, self.sampling.looks(rng, truth, sizes))

    def given(self, statistics: Any) -> ConjugateModel:
        return ConjugateModel(self.model.family, self.model.prior, statistics, self.model.observations)

    def statistics(self, model: ConjugateModel) -> dict[str, Values]:
        return self.sampling.named(model.statistics)

    def example_statistics(self) -> Mapping[str, Values]:
        with np.errstate(all="ignore"):
            empty = self.model.statistics
            return self.sampling.named(empty._make(map(np.asarray, empty)) if isinstance(empty, tuple) else empty)  # type: ignore[attr-defined]

    def largest_size(self, limits: Limits) -> int:
        return limits.rows // self.model.variables[0].shape[0] if self.sampling.draws_every_row else 2**53


@dataclass
class StandardisedStudy(Study):
    """For an effect size, two samples of the same size if the model's own data have two, and else one."""

    model: StandardisedModel

    def complete(self, stated: Truth) -> Truth:
        _require_all(stated)
        if "rho" in stated and abs(stated["rho"][0]) >= 1:
            raise InvalidInput("A correlation lies strictly between −1 and 1.", "rho")
        return stated

    def truths(self, stated: Truth | None, rng: Rng, count: int, control: Control) -> Truth:
        if stated is not None:
            return repeated(stated, count)
        prior = replace(self.model, statistic=None).solve(Simulation(lambda: 0, control))
        return by_variable(self.model.variables, prior.draw(rng, count))

    def models(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Model]:
        (value,) = truth[self.model.variables[0].name]
        x, y = rng.standard_normal((2, sizes[-1]))
        has_two = isinstance(self.model.statistic, TStatistic) and self.model.statistic.n2 > 0
        for n in sizes:
            statistic: TStatistic | Pearson
            if isinstance(self.model, Correlation):
                statistic = pearson(x[:n], value * x[:n] + math.sqrt(1 - value**2) * y[:n])
            else:
                statistic = t_statistic(x[:n] + value, y[:n] if has_two else None)
            yield replace(self.model, statistic=statistic)

    def statistics(self, model: StandardisedModel) -> dict[str, Values]:
        assert model.statistic is not None
        return model.statistic._asdict()

    def example_statistics(self) -> Mapping[str, Values]:
        return dict.fromkeys((Pearson if isinstance(self.model, Correlation) else TStatistic)._fields, 0.0)


def study_of(model: Model) -> Study:
    if isinstance(model, ConjugateModel):
        return ConjugateStudy(model)
    if isinstance(model, StandardisedModel):
        return StandardisedStudy(model)
    raise InvalidInput("Data cannot be simulated from this model.", "model")
