"""What every study does, and how a stated truth is read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.distributions.base import Distribution, Values
from engine.distributions.continuous import Beta, Gamma, Normal
from engine.errors import InvalidInput
from engine.families.sampling import Rng, Truth
from engine.language.scope import unknown
from engine.model import Model
from engine.posterior import Posterior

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
    def example_statistics(self, size: int) -> Mapping[str, Values]:
        """Values with the names and shapes of those."""

    @abstractmethod
    def largest_size(self) -> int: ...

    @property
    def has_prior(self) -> bool:
        """Whether truths can be drawn from it."""
        return not self.model.has_improper_prior

    def check_sizes(self, sizes: Sequence[int]) -> None:
        if sizes[-1] > self.largest_size():
            detail = f"This model's data are simulated row by row, and the limit is {self.largest_size():,} rows."
            raise InvalidInput(detail, "size")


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


def select(truth: Truth, which: Any) -> Truth:
    return {name: values[..., which] for name, values in truth.items()}


def stand_in(bounds: tuple[float, float]) -> Distribution:
    """Any distribution on a parameter's whole range, to find where a hypothesis holds before there is a posterior."""
    return Beta(1.0, 1.0) if bounds[1] == 1 else Gamma(1.0, 1.0) if bounds[0] == 0 else Normal(0.0, 1.0)
