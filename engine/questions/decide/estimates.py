"""Point estimates of a target, under each kind of estimation loss."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.distributions.categorical import Categorical
from engine.errors import InvalidInput
from engine.families.base import ConjugatePosterior
from engine.language.expression import Expression
from engine.posterior import Posterior
from engine.questions.decide.family_losses import KullbackLeibler, RelativeSquared
from engine.questions.decide.losses import EstimationLoss, Linex, Squared, ZeroOne
from engine.questions.decide.outcomes import Assignment, Expected, expected_from_draws, outcomes_of, summary_of
from engine.questions.quantities import exact_distribution
from engine.summary import Summary

BATCHES = 20  # of consecutive draws; the spread of their estimates gives the whole estimate's error


class Decision(NamedTuple):
    """A number that does not exist is NaN."""

    expected_loss: Expected
    information: float  # the expected value of perfect information
    estimate: float = math.nan
    estimate_error: float | None = None
    action: int | None = None  # among listed ones
    each_action: tuple[Expected, ...] = ()
    is_close: bool = False  # whether simulation leaves it in doubt which listed action is best


@dataclass
class _Empirical(Categorical):
    """Equally weighted draws, whose moments and mode are judged as a summary judges them."""

    described: Summary | None = None

    @classmethod
    def of(cls, draws: Floats, described: Summary | None = None) -> _Empirical:
        return cls(np.sort(draws), np.full(len(draws), -math.log(len(draws))), described=described)

    def moments(self) -> tuple[float, float]:
        if self.described is None:
            return super().moments()
        return self.described["mean"], self.described["sd"]  # type: ignore[return-value]

    def mode(self) -> float:
        mode = self.described and self.described["mode"]
        return mode if isinstance(mode, float) else math.nan


def _estimated(estimate: float, loss: Expected, error: float | None = None) -> Decision:
    """Knowing the truth would make the loss zero, so all of it is the value of information."""
    if not math.isfinite(estimate):
        return Decision(Expected(math.inf), math.inf)
    return Decision(loss, loss.value, float(estimate), error)


def estimate(posterior: Posterior, target: Expression, loss: EstimationLoss) -> Decision:
    if isinstance(loss, KullbackLeibler):
        return _closest(posterior, target, loss)
    if isinstance(loss, RelativeSquared) and not (_is_name(target, loss.parameter) and posterior.method == "exact"):
        return _weighted_mean(posterior, target, loss)
    distribution = exact_distribution(posterior, target)
    if distribution is None:
        return _from_draws(posterior, target, loss)
    best = float(loss.best(distribution))
    if math.isnan(best) and isinstance(loss, ZeroOne):
        raise InvalidInput("The posterior has no single mode, so no estimate is best under this loss.", "loss")
    return _estimated(best, Expected(math.inf if math.isnan(best) else float(loss.least(distribution, best))))


def _is_name(target: Expression, name: str) -> bool:
    return getattr(target.syntax, "id", None) == name


def _from_draws(posterior: Posterior, target: Expression, loss: EstimationLoss) -> Decision:
    values, discrete = target(posterior.draws.by_variable), target.variable("").discrete
    if np.isnan(values).any():
        raise InvalidInput("The target is undefined for some values of the parameters.", "target")
    described = summary_of(posterior, values, discrete)
    best = float(loss.best(_Empirical.of(values, described)))
    if isinstance(loss, ZeroOne):
        return _estimated(best, expected_from_draws(posterior, loss(values, best)) if discrete else Expected(1.0))
    expected = expected_from_draws(posterior, loss(values, best)) if math.isfinite(best) else Expected(math.inf)
    parts = [loss.best(_Empirical.of(batch)) for batch in np.array_split(values, min(BATCHES, len(values)))]
    if isinstance(loss, Squared) and described["sd"] is None:
        expected = Expected(math.inf)
    if isinstance(loss, Linex) and math.isinf(expected.value):  # the estimate is an average of the same heavy tail
        best = math.nan
    return _estimated(best, expected, float(np.std(parts, ddof=1) / math.sqrt(len(parts))))


def _closest(posterior: Posterior, target: Expression, loss: KullbackLeibler) -> Decision:
    """The loss compares distributions, not numbers, so any target is read off the one best distribution."""
    if not isinstance(posterior, ConjugatePosterior):
        raise InvalidInput(
            "This loss needs the exact posterior of the parameters. Leave out `method` and `new`.", "loss"
        )
    point, divergence = loss.closest(posterior.belief)
    values: Mapping[str, Floats] = {name: np.asarray(value)[..., None] for name, value in point.items()}
    return _estimated(math.nan if math.isnan(divergence) else float(target(values)[0]), Expected(divergence))


def _weighted_mean(posterior: Posterior, target: Expression, loss: RelativeSquared) -> Decision:
    outcomes = outcomes_of(posterior, [*target.elements, loss.parameter])

    def weight(values: Assignment) -> Floats:
        return loss.scaled(np.ones(values[loss.parameter].shape), values[loss.parameter])

    total = outcomes.expect(weight).value
    best = outcomes.average(lambda values: weight(values) * target(values)) / total if total < math.inf else math.nan
    if not math.isfinite(best):
        return _estimated(math.nan, Expected(math.inf))
    expected = outcomes.expect(lambda values: loss.scaled(target(values) - best, values[loss.parameter]))
    error = outcomes.expect(lambda values: weight(values) * (target(values) - best) / total).error
    return _estimated(best, expected, error)
