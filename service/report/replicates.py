"""The observed data beside data simulated from the fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats, Integers
from engine.families.base import ConjugatePosterior
from engine.model import Model
from engine.posterior import Posterior
from engine.questions.predict import NEW_DATA_STREAM

MOST_ROWS = 1_000
REPLICATES = 200


class Replicated(NamedTuple):
    name: str
    observed: Floats  # (row,)
    simulated: Floats  # (replicate, row)


def replicate(model: Model, posterior: Posterior) -> Iterator[Replicated]:
    """For each observed column that has one to compare; of many rows, a random sample."""
    if isinstance(posterior, ConjugatePosterior):
        yield from _from_predictive(posterior)


def _some_rows(count: int, rng: np.random.Generator) -> Integers:
    return np.sort(rng.choice(count, min(count, MOST_ROWS), replace=False))


def _from_predictive(posterior: ConjugatePosterior) -> Iterator[Replicated]:
    data, family = posterior.model.observations(), posterior.family
    is_censored = data.censored is not None and data.censored.any()
    if data.form != "values" or not len(data.values) or is_censored or family.variables[0].discrete:
        return
    rng = posterior.rng(NEW_DATA_STREAM)
    rows = _some_rows(len(data.values), rng)
    # One count stands for all the trials; otherwise each value is one observation.
    sizes = np.full(len(rows), data.size / len(data.values)) if data.exposures is None else data.exposures[rows]
    observed = data.values[rows].reshape(len(rows), -1).T
    count = REPLICATES if len(rows) > 1 else MOST_ROWS * 4
    simulated = np.empty((len(observed), count, len(rows)))
    for size in np.unique(sizes):
        posterior.control.check()
        alike = sizes == size
        drawn = family.predictive(posterior.belief, size).draw(rng, count * int(alike.sum()))
        simulated[:, :, alike] = drawn.reshape(len(observed), count, -1)
    for index in range(len(observed)):
        yield Replicated(f"column {index}" if len(observed) > 1 else "value", observed[index], simulated[index])
