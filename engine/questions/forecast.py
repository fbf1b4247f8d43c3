"""What new rows of a table will look like, under a model that is a program."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.random import Generator

from engine.arrays import Floats, Integers
from engine.control import Control
from engine.draws import Axis, Draws, Variable
from engine.errors import Caveat, InvalidInput, inside
from engine.graph import build
from engine.graph.evaluate import evaluate
from engine.language.laws import Scalar
from engine.language.program import Program, dropped_rows_warning
from engine.language.values import ROW, Value
from engine.posterior import Posterior, check_stored_values
from engine.questions.predict import (
    NEW_DATA_STREAM,
    Point,
    Prediction,
    PredictionSettings,
    describe_exact,
    points_of_draws,
)
from engine.regression.linear import LinearPosterior
from engine.simulation.laws import Conditional
from engine.simulation.rows import FreshEffects, NewRows, Outcome
from engine.summary import Interval, Summary
from engine.table import Labels, Table, select_columns, select_rows

_VALUES_AT_ONCE = 1 << 19  # rows are taken in blocks, so that memory does not grow as rows × draws


class Question(NamedTuple):
    table: Table | None = None  # by default one row if all rows are alike, and otherwise the fitted ones
    drop_missing: bool = False
    of_mean: bool = False
    sum_by: str | None = None
    given_above: str | None = None
    at_rows: Sequence[Floats] = ()


class _Block(NamedTuple):
    """An outcome's values, of shape (element, draw), for some rows or for all the totals."""

    outcome: Outcome
    start: int
    values: Floats
    conditional: Conditional | None  # what the values were drawn from, if one law describes them


class Forecast:
    """Making one runs every check, with paths that start in the request."""

    def __init__(self, program: Program, question: Question) -> None:
        self.program, self.question = program, question
        self.warnings: list[Caveat] = []
        with inside("new"):
            self.table, self.row_numbers = self._usable_rows()
            self.rows = NewRows(program, self.table)
        self.groups: Labels | None = None
        if question.sum_by is not None:
            with inside("sum_by"):
                self.groups = self.rows.scope.labels(question.sum_by)
        self.bounds: Floats | None = None
        if question.given_above is not None:
            with inside("given_above"):
                self.bounds = self.rows.scope.numbers(question.given_above).numbers
                self.rows = NewRows(program, self.table, question.given_above)
        self.warnings += self.rows.warnings
        self.length = len(self.groups.names) if self.groups else self.rows.axis.size
        self._width = sum(outcome.value.node.size for outcome in self.rows.outcomes) // self.rows.axis.size
        self._check_vectors()

    @property
    def size(self) -> int:
        """How many predictions there will be."""
        return self.length * self._width

    def predict(self, posterior: Posterior, settings: PredictionSettings) -> list[Prediction]:
        posterior.warnings += self.warnings
        is_exact = isinstance(posterior, LinearPosterior) and self.bounds is None
        exact = self._exactly(cast(LinearPosterior, posterior), settings) if is_exact else []
        if exact and not settings.include_draws:
            return exact
        draws = posterior.draws
        if settings.include_draws or self.groups or self.table is None:
            held = self.size if self.table else self.rows.axis.size * self._width
            check_stored_values(held * draws.values[0].size, posterior.limits)
        found: dict[str, list[Prediction]] = {outcome.name: [] for outcome in self.rows.outcomes}
        for block in self._blocks(draws, posterior.rng(NEW_DATA_STREAM), self.question.of_mean, posterior):
            so_far = found[block.outcome.name]
            more = exact[len(so_far) :][: len(block.values)] or self._describe(block, posterior, settings)
            for prediction, values in zip(more, block.values if settings.include_draws else (), strict=False):
                prediction["draws"] = np.ascontiguousarray(values)
            so_far += more
        return list(itertools.chain(*found.values()))

    def _usable_rows(self) -> tuple[Table | None, Integers]:
        """Without any observed column that is only partly known, and with each row's number in the request."""
        question, observations = self.question, self.program.observations
        if question.table is None:
            are_alike = all(len(each.law.axes) <= each.law.event_axes for each in observations)
            is_single = are_alike and question.sum_by is None and question.given_above is None
            return (Table({}), np.arange(1)) if is_single else (None, np.arange(self.program.scope.table.rows))
        columns, observed = dict(question.table.columns), {each.name for each in observations}
        for name in observed & columns.keys() - {question.sum_by, question.given_above}:
            if isinstance(column := columns[name], Labels) or np.isnan(column).any():
                del columns[name]
        table = Table(columns | {ROW: np.arange(float(question.table.rows))})
        if question.drop_missing:
            used = {name for statement in self.program.statements.values() for name in statement.names_used}
            used |= {part for name in used for part in name.split(":")} | {
                question.sum_by or "",
                question.given_above or "",
            }
            table = select_columns(table, set(), used - self.program.scope.values.keys(), drop_missing=True)
            self.warnings += dropped_rows_warning(question.table.rows - table.rows, "new ")
        return table, np.asarray(table.columns[ROW]).astype(np.int64)

    def _check_vectors(self) -> None:
        question, outcomes = self.question, self.rows.outcomes
        if not question.at_rows:
            return
        if question.of_mean or self.groups or len(outcomes) > 1 or outcomes[0].law.event_axes != 1:
            raise InvalidInput("`at_rows` is for single observations that are vectors. Use `at`.", "at_rows")
        for index, row in enumerate(question.at_rows):
            if len(row) != self._width:
                raise InvalidInput(f"This has {len(row)} entries, and must have {self._width}.", "at_rows", index)
            with inside("at_rows", index):
                outcomes[0].law.check_observed(Value(build.constant(row), (Axis(len(row)),)), "at_rows")

    def _parts(self, count: int) -> Iterator[tuple[int, NewRows]]:
        step = max(_VALUES_AT_ONCE // (count * self._width), 1)
        if self.table is None or self.table.rows <= step:
            yield 0, self.rows
            return
        for start in range(0, self.table.rows, step):
            some = select_rows(self.table, slice(start, start + step))
            yield start, NewRows(self.program, some, self.question.given_above)

    def _blocks(self, draws: Draws, rng: Generator, of_mean: bool, posterior: Posterior) -> Iterator[_Block]:
        control, count = posterior.control, draws.values[0].size
        fresh: FreshEffects = {}
        totals = {
            outcome.name: np.zeros((self.length, *outcome.value.shape[1:], count))
            for outcome in (self.rows.outcomes if self.groups else ())
        }
        for start, rows in self._parts(count):
            control.report(start / self.rows.axis.size, "predicting")
            conditionals = rows.conditionals(draws, rng, control, fresh)
            for outcome in rows.outcomes:
                conditional = conditionals[outcome.name]
                values = conditional.mean() if of_mean else rows.values(outcome, conditional, rng)
                if self.groups is None:
                    yield _Block(outcome, start, values, None if of_mean else conditional)
                    continue
                by_row = values.reshape(*outcome.value.shape, count)
                for code, row in zip(self.groups.codes[start : start + len(by_row)].tolist(), by_row, strict=True):
                    totals[outcome.name][code] += row
        for outcome in self.rows.outcomes if self.groups else ():
            yield _Block(outcome, 0, totals[outcome.name].reshape(-1, count), None)

    def _exactly(self, posterior: LinearPosterior, settings: PredictionSettings) -> list[Prediction]:
        predictions = []
        counts = np.bincount(self.groups.codes).astype(float) if self.groups else np.ones(self.length)
        # No random number is used, since a mean is asked for and the model has no groups; so no seed is chosen.
        for block in self._blocks(posterior.unit_draws, np.random.default_rng(0), True, posterior):
            offsets, noise = (
                block.values[:, 0],
                counts[block.start :][: len(block.values)] * (not self.question.of_mean),
            )
            distributions = posterior.predictive(block.values[:, 1:] - offsets[:, None], offsets, noise)
            predictions += self._labelled(
                block, [describe_exact(d, settings, posterior.control) for d in distributions]
            )
        posterior.warn_of_missing_moments({"the prediction": predictions[0]})
        return predictions

    def _describe(self, block: _Block, posterior: Posterior, settings: PredictionSettings) -> list[Prediction]:
        outcome, start, values, conditional = block
        bounds = outcome.law.bounds
        is_discrete = bounds.whole and not self.question.of_mean
        first = start * outcome.value.node.size // outcome.value.shape[0]
        axis = Axis(len(values), ROW, tuple(map(str, range(first, first + len(values)))))
        variable = Variable(outcome.name, (axis,), is_discrete, bool(bounds.lower and bounds.upper))
        known = len(posterior.warnings)
        by_chain = values.reshape(len(values), *posterior.draws.values.shape[1:])
        summaries = list(posterior.summarise_draws(Draws((variable,), by_chain), settings.summary).values())
        if start:  # one warning of each kind will do for all the blocks
            codes = {warning["code"] for warning in posterior.warnings[:known]}
            posterior.warnings[known:] = [each for each in posterior.warnings[known:] if each["code"] not in codes]
        if conditional and isinstance(outcome.law, Scalar):
            _sharpen_means(summaries, conditional)
        points = _points(block, settings.at, is_discrete, posterior.control)
        for row in self.question.at_rows if conditional else ():
            assert conditional
            for index, density in enumerate(np.repeat(_joint_densities(conditional, row), len(row)).tolist()):
                points[index].append(
                    {"value": row[index % len(row)], "density": density, "cdf": None, "row": row.tolist()}
                )
        described = [
            cast(Prediction, {**summary, "points": each}) for summary, each in zip(summaries, points, strict=True)
        ]
        return self._labelled(block, described)

    def _labelled(self, block: _Block, predictions: list[Prediction]) -> list[Prediction]:
        axes = block.outcome.value.axes[1:]
        elements = axes[0].keys if axes else [None]
        bounds = self.bounds
        if self.groups and bounds is not None:
            bounds = np.bincount(self.groups.codes, bounds).astype(float)
        for index, prediction in enumerate(predictions):
            place, element = divmod(index, len(elements))
            place += block.start
            prediction["column"] = block.outcome.name
            if self.groups:
                prediction["group"] = prediction["name"] = self.groups.names[place]
            else:
                prediction["row"] = int(self.row_numbers[place])
            if (key := elements[element]) is not None:
                prediction["name"] = key
            if bounds is not None:
                prediction["remaining"] = _less(prediction, float(bounds[place]))
        return predictions


def _sharpen_means(summaries: list[Summary], conditional: Conditional) -> None:
    """The average of each draw's own mean has none of the observation's noise: a rare event's chance is not 0."""
    for summary, mean in zip(summaries, conditional.mean().mean(axis=1).tolist(), strict=True):
        if summary["mean"] is None or not np.isfinite(mean):
            summary["mean"] = summary["sd"] = summary["mcse"] = None
            continue
        summary["mean"] = mean
        if conditional.law.name == "bernoulli":
            summary["sd"] = sd = (mean * (1 - mean)) ** 0.5
            summary["mcse"] = summary.get("mcse") or sd / conditional.count**0.5
            summary["mode"] = summary["median"] = float(mean > 0.5)
            summary["probabilities"] = {"0": 1 - mean, "1": mean}


def _points(block: _Block, at: Sequence[float], is_discrete: bool, control: Control) -> list[list[Point]]:
    """Where each draw has a density of its own, their average, which is right far into the tails."""
    values, conditional = block.values, block.conditional
    if not at:
        return [[] for _ in values]
    if conditional is None or conditional.law.event_axes:
        return [points_of_draws(each, at, is_discrete, control) for each in values]
    density = conditional.scalars.density()
    densities = [density(x).reshape(values.shape).mean(axis=1) for x in at]
    try:
        below = conditional.scalars.tail(above=False)
        shares = [below(x).reshape(values.shape).mean(axis=1) for x in at]
    except InvalidInput:  # the law has no formula for it
        shares = [(values <= x).mean(axis=1) for x in at]
    return [
        [{"value": x, "density": height, "cdf": share} for x, height, share in zip(at, heights, cdfs, strict=True)]
        for heights, cdfs in zip(np.transpose(densities).tolist(), np.transpose(shares).tolist(), strict=True)
    ]


def _joint_densities(conditional: Conditional, row: Floats) -> Floats:
    conditional.control.check()
    rows = Value(build.constant(np.tile(row, conditional.axes[0].size)), conditional.axes)
    return np.exp(evaluate([conditional.law.log_density(rows).node], conditional.inputs)[0]).mean(axis=1)


def _less(summary: Summary, amount: float) -> Summary:
    def lowered(value: float | None) -> float | None:
        return None if value is None else value - amount

    def both(ends: Interval | None) -> Interval | None:
        return ends and {"lower": ends["lower"] - amount, "upper": ends["upper"] - amount}

    return {
        "mean": lowered(summary["mean"]),
        "sd": summary["sd"],
        "median": lowered(summary["median"]),
        "mode": lowered(summary["mode"]),
        "interval": both(summary["interval"]),
        "hdi": both(summary["hdi"]),
        "quantiles": [{"probability": q["probability"], "value": q["value"] - amount} for q in summary["quantiles"]],
    }
