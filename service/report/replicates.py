"""The observed data beside data simulated from the fit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats, Integers
from engine.control import Control
from engine.custom import CustomModel
from engine.errors import InvalidInput
from engine.families.base import ConjugateModel
from engine.language.program import Program
from engine.model import Model
from engine.posterior import Posterior
from engine.questions.predict import NEW_DATA_STREAM
from engine.simulation.rows import replicate

MOST_ROWS = 1_000
REPLICATES = 200
REPLICATES_OF_ONE_VALUE = 4_000


class Replicated(NamedTuple):
    name: str
    observed: Floats  # (row,)
    simulated: Floats  # (row, replicate)


def replicates_of(model: Model, posterior: Posterior) -> Iterator[Replicated]:
    """Of each observed column; if there are many rows, of a random sample of them."""
    rng = posterior.rng(NEW_DATA_STREAM)
    if isinstance(model, ConjugateModel):
        yield from _from_predictive(model, rng, posterior.control)
    elif isinstance(model, CustomModel) and model.program().observations:
        yield from _from_draws(posterior, model.program(), rng)


def _some_rows(count: int, rng: np.random.Generator) -> tuple[Integers, int]:
    """The rows to show, and how often to simulate them."""
    rows = np.sort(rng.choice(count, min(count, MOST_ROWS), replace=False))
    return rows, REPLICATES if count > 1 else REPLICATES_OF_ONE_VALUE


def _columns(name: str, observed: Floats, simulated: Floats) -> Iterator[Replicated]:
    """`observed` has shape (row,) or (row, width), and `simulated` has the replicates after that."""
    observed = observed.reshape(len(observed), -1)
    simulated = simulated.reshape(*observed.shape, -1)
    for index in range(observed.shape[1]):
        yield Replicated(f"{name}[{index}]" if observed.shape[1] > 1 else name, observed[:, index], simulated[:, index])


def _refuse_censored(flags: Floats | None) -> None:
    if flags is not None and np.any(flags):
        raise InvalidInput("Some values are censored, so the data cannot be set beside simulated values.")


def _from_predictive(model: ConjugateModel, rng: np.random.Generator, control: Control) -> Iterator[Replicated]:
    data, family = model.observations(), model.family
    if data.form != "values" or not len(data.values) or model.states:
        return
    _refuse_censored(data.censored)
    rows, count = _some_rows(len(data.values), rng)
    # One count stands for all the trials; otherwise each value is one observation.
    sizes = np.full(len(rows), data.size / len(data.values)) if data.exposures is None else data.exposures[rows]
    width = data.values[0].size
    simulated = np.empty((len(rows), width, count))
    for size in np.unique(sizes):
        control.check()
        alike = sizes == size
        drawn = family.predictive(model.posterior, size).draw(rng, count * int(alike.sum()))
        simulated[alike] = drawn.reshape(width, -1, count).swapaxes(0, 1)
    yield from _columns("value", data.values[rows], simulated)


def _from_draws(posterior: Posterior, program: Program, rng: np.random.Generator) -> Iterator[Replicated]:
    rows, count = _some_rows(program.scope.table.rows, rng)
    values = posterior.draws.values.reshape(len(posterior.draws.values), 1, -1)
    thinned = replace(posterior.draws, values=values[:, :, rng.integers(values.shape[2], size=count)])
    simulated = replicate(program, thinned, rows, rng, posterior.control)
    for observation in program.observations:
        _refuse_censored(observation.censored.node.value if observation.censored else None)
        observed = np.reshape(observation.value.node.value, observation.value.shape)
        yield from _columns(observation.name, observed[rows], simulated[observation.name])
