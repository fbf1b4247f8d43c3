"""The probability of each of several hypotheses that exclude one another."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.errors import ImproperPrior, InvalidInput
from engine.families.base import ConjugatePosterior
from engine.posterior import Posterior
from engine.questions.decide.outcomes import Assignment, Expected, expected_from_draws, outcomes_of
from engine.questions.hypotheses import weigh
from engine.questions.regions import crossings, log_probability, one_element
from engine.questions.support import Hypothesis

ROUNDING = 1e-6


class States(NamedTuple):
    hypotheses: Sequence[Hypothesis]
    prior: Floats | None = None  # by default equal if any is a point, and otherwise the model's own shares

    @property
    def has_own_prior(self) -> bool:
        return self.prior is not None or any(hypothesis.is_point for hypothesis in self.hypotheses)

    @property
    def weights(self) -> Floats:
        return np.full(len(self.hypotheses), 1 / len(self.hypotheses)) if self.prior is None else self.prior


def check_exclusive(posterior: Posterior, states: States) -> None:
    """Refuse regions that overlap, and warn if they leave something out."""
    regions = [hypothesis.condition for hypothesis in states.hypotheses if not hypothesis.is_point]
    if not regions:
        return
    outcomes = outcomes_of(posterior, [element for region in regions for element in region.elements])

    def met(values: Assignment) -> Floats:
        return np.sum([region(values) for region in regions], axis=0)

    if outcomes.average(lambda values: np.maximum(met(values) - 1, 0)) > ROUNDING:
        raise InvalidInput("These hypotheses overlap. Each value must belong to one at most.", "loss", "hypotheses")
    covered = outcomes.average(met)
    if covered < 1 - ROUNDING and not states.has_own_prior:
        message = f"The hypotheses hold {covered:.3g} of the posterior. The decision assumes that one of them is true."
        posterior.warnings.append({"code": "hypotheses-not-exhaustive", "message": message})


def expected_losses(posterior: Posterior, states: States, losses: Floats) -> list[Expected]:
    """The expectation of each column of `losses`, which has a row for each hypothesis."""
    if states.has_own_prior:
        log_evidences, errors = _log_evidences(posterior, states.hypotheses)
        with np.errstate(divide="ignore"):
            chances = _normalised(log_evidences + np.log(states.weights))
        means = chances @ losses
        spreads = np.linalg.norm((chances * errors)[:, None] * (losses - means), axis=0)
        return [Expected(mean, spread if errors.any() else None) for mean, spread in zip(means, spreads, strict=True)]
    exact = [sides.holds for each in states.hypotheses if (sides := log_probability(posterior, each.condition))]
    if len(exact) == len(losses):
        return [Expected(mean) for mean in _normalised(np.array(exact)) @ losses]
    holds = np.array([each.condition(posterior.draws.by_variable) != 0 for each in states.hypotheses], dtype=float)
    covered = holds.sum(axis=0)
    if not covered.any():
        raise InvalidInput("No draw from the posterior meets any of these hypotheses.", "loss", "hypotheses")
    expected = []
    for column in losses.T:
        mean = float((column @ holds).sum() / covered.sum())
        error = expected_from_draws(posterior, (column - mean) @ holds / covered.mean()).error
        # If every draw falls in one state, the error is what one draw elsewhere would have changed.
        expected.append(Expected(mean, error or float(np.ptp(column) / covered.sum())))
    return expected


def _normalised(log_weights: Floats) -> Floats:
    if not log_weights.max() > -math.inf:
        raise InvalidInput("The data rule out every one of these hypotheses.", "loss", "hypotheses")
    return special.softmax(log_weights)


def _stated_point(posterior: Posterior, hypothesis: Hypothesis) -> float | None:
    """The one value of the model's first variable at which a point hypothesis holds."""
    single = one_element(posterior, hypothesis.condition) if hypothesis.is_point else None
    if single is None or single.variable != posterior.variables[0] or single.variable.axes:
        return None
    points = set(crossings(single, hypothesis.condition) or ())
    return points.pop() if len(points) == 1 else None


def _log_evidences(posterior: Posterior, hypotheses: Sequence[Hypothesis]) -> tuple[Floats, Floats]:
    """Up to a constant, with their errors."""
    if isinstance(posterior, ConjugatePosterior) and posterior.family.free_parameters == 1:
        points = [_stated_point(posterior, hypothesis) for hypothesis in hypotheses]
        if None not in points:  # simple hypotheses need no prior, so it may be improper
            model = posterior.model
            logs = [model.family.log_likelihood(model.statistics, point) if model.observe else 0 for point in points]
            return np.nan_to_num(np.array(logs, dtype=float), nan=-math.inf, neginf=-math.inf), np.zeros(len(points))
    try:
        verdicts = [weigh(posterior, hypotheses[0], other, 0.5) for other in hypotheses[1:]]
    except ImproperPrior:
        detail = "A point among the hypotheses, or `prior_probabilities`, needs a proper prior on the parameter."
        raise ImproperPrior(detail, "model", "prior") from None
    except InvalidInput as error:
        raise InvalidInput(error.detail, "loss", "hypotheses") from None
    logs = [0.0, *(verdict.log_bayes_factor for verdict in verdicts)]
    if np.isnan(logs).any():
        raise InvalidInput("Too few draws fall in one of these hypotheses to weigh it.", "loss", "hypotheses")
    # An infinite factor rules out the first hypothesis alone.
    return np.clip(logs, -math.inf, 1e300), np.array([0.0, *(verdict.log_bayes_factor_error for verdict in verdicts)])
