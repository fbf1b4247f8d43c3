"""Studies of the models that have exact posteriors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.distributions.base import Values
from engine.draws import Draws, Variable
from engine.errors import InvalidInput
from engine.families.base import ConjugateModel
from engine.families.sampling import Rng, Truth, sampling_of
from engine.families.standardised import Correlation, Pearson, StandardisedModel, TStatistic, pearson, t_statistic
from engine.limits import Limits
from engine.model import Model
from engine.posterior import Simulation
from engine.questions.studies.base import Study


def _repeated(truth: Truth, count: int) -> Truth:
    return {name: values.repeat(count, axis=-1) for name, values in truth.items()}


def _by_variable(variables: tuple[Variable, ...], values: Floats) -> Truth:
    """Of values of shape (element, batch)."""
    return Draws(variables, values[:, None]).by_variable


def _require_all(truth: Truth) -> None:
    if missing := [name for name, values in truth.items() if np.isnan(values).any()]:
        raise InvalidInput(f"State every parameter, or none. `{missing[0]}` is missing, in whole or in part.")


class ConjugateStudy(Study):
    model: ConjugateModel

    def __init__(self, model: ConjugateModel, limits: Limits) -> None:
        self.model, self.limits, self.sampling = model, limits, sampling_of(model.family)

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
            return _repeated(stated, count)
        return _by_variable(self.model.variables, self.model.family.draw(self.model.prior, rng, count))

    def models(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Model]:
        return map(self.given, self.sampling.looks(rng, truth, sizes))

    def given(self, statistics: Any) -> ConjugateModel:
        return ConjugateModel(self.model.family, self.model.prior, statistics, self.model.observations)

    def statistics(self, model: ConjugateModel) -> dict[str, Values]:
        return self.sampling.named(model.statistics)

    def example_statistics(self, size: int) -> Mapping[str, Values]:
        with np.errstate(all="ignore"):
            empty = self.model.statistics
            return self.sampling.named(empty._make(map(np.asarray, empty)) if isinstance(empty, tuple) else empty)  # type: ignore[attr-defined]

    def largest_size(self) -> int:
        return self.limits.rows // self.model.variables[0].shape[0] if self.sampling.draws_every_row else 2**53


@dataclass
class StandardisedStudy(Study):
    """For an effect size, two samples of the same size if the model's own data have two, and else one."""

    model: StandardisedModel
    limits: Limits

    def largest_size(self) -> int:
        return self.limits.rows

    def complete(self, stated: Truth) -> Truth:
        _require_all(stated)
        if "rho" in stated and abs(stated["rho"][0]) >= 1:
            raise InvalidInput("A correlation lies strictly between −1 and 1.", "rho")
        return stated

    def truths(self, stated: Truth | None, rng: Rng, count: int, control: Control) -> Truth:
        if stated is not None:
            return _repeated(stated, count)
        prior = replace(self.model, statistic=None).solve(Simulation(lambda: 0, control))
        return _by_variable(self.model.variables, prior.draw(rng, count))

    def models(self, rng: Rng, truth: Truth, sizes: Sequence[int]) -> Iterator[Model]:
        (value,) = truth[self.model.variables[0].name]
        x, y = rng.standard_normal((2, sizes[-1]))
        has_two = isinstance(self.model.statistic, TStatistic) and self.model.statistic.n2 > 0
        if sizes[0] < (fewest := 3 if isinstance(self.model, Correlation) else 2):
            raise InvalidInput(f"This model needs at least {fewest} observations at every look.", "size")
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

    def example_statistics(self, size: int) -> Mapping[str, Values]:
        return dict.fromkeys((Pearson if isinstance(self.model, Correlation) else TStatistic)._fields, 0.0)
