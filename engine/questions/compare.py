"""Which of several models of the same observations the data favour."""

import math
from collections.abc import Sequence

import numpy as np

from engine.arrays import Floats
from engine.distributions.categorical import Categorical
from engine.errors import Caveat, InvalidInput
from engine.model import UNSTATED, Observations


def check_same_observations(observations: Sequence[Observations]) -> list[Caveat]:
    """Refuse models of different data, in any order of rows. Paths start in the list of models."""
    stated = [(index, each) for index, each in enumerate(observations) if each.form != UNSTATED]
    contents = [_content(each) for _, each in stated]
    for (index, each), content in zip(stated, contents, strict=True):
        first, reference = stated[0]
        if (each.form, each.size) != (reference.form, reference.size) or not np.array_equal(content, contents[0]):
            raise InvalidInput(
                f"This model's observations differ from those of model {first}, or are given in another form "
                "(a list, a count or a summary). Evidences can only be compared on the very same data.",
                index,
            )
    warnings: list[Caveat] = []
    if stated and len(stated) < len(observations):
        message = "Some models give only log likelihoods, so it could not be checked that all describe the same data."
        warnings.append({"code": "unchecked-observations", "message": message})
    if len({each.discrete for _, each in stated}) > 1:
        message = (
            "Some models give the data a probability and others a density. They are comparable only if the values "
            "are whole numbers, and the continuous models' densities change little over a step of 1."
        )
        warnings.append({"code": "mass-against-density", "message": message})
    return warnings


def _content(observations: Observations) -> Floats:
    """Each value beside whether it is censored, in sorted order."""
    values, censored = observations.values, observations.censored
    rows = np.column_stack([values, np.zeros(len(values)) if censored is None else censored])
    return rows[np.lexsort(rows.T)] if len(rows) else np.empty(0)


def prior_probabilities(stated: Sequence[float | None]) -> Floats:
    """Models without one share what is left. If all have one, they are scaled to sum to 1."""
    total, unstated = math.fsum(p for p in stated if p is not None), stated.count(None)
    if unstated and total >= 1:
        raise InvalidInput("The prior probabilities given leave nothing for the models without one.")
    probabilities = np.array([(1 - total) / unstated if p is None else p for p in stated])
    return probabilities / probabilities.sum()


def log_posterior_probabilities(log_evidences: Floats, priors: Floats) -> Floats:
    return Categorical.weighted(log_evidences - log_evidences.max() + np.log(priors)).log_probabilities
