"""`predict`: what new data will look like."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from engine.control import Control
from engine.custom import CustomModel, with_stand_ins
from engine.errors import InvalidInput, inside
from engine.families.base import ConjugateModel, ConjugatePosterior, Family
from engine.language.compiler import compile_program
from engine.language.program import Program
from engine.language.values import ROW
from engine.model import Model
from engine.posterior import Posterior
from engine.questions.forecast import Forecast, Question
from engine.questions.predict import PredictionSettings, predict_mean, predict_observation
from engine.samplers.run import Interest
from engine.summary import SummarySettings
from engine.table import Table
from service.methods import ANYTHING, Fit, is_exact, plan_fit
from service.models.custom import CustomModel as CustomSchema
from service.models.examples import MODEL_EXAMPLES
from service.models.numbers import Real, Scale, check_length
from service.models.regression import RegressionModel
from service.models.table import TableSchema
from service.operations.base import Answer, Context, Operation, Work
from service.operations.requests import FitRequest, Quantiles, check_points
from service.operations.results import OperationResult, Summary, shared_fields
from service.schema import Count, ResultSchema

INSTANT_POINTS = 20
INSTANT_TRIALS = 500

Values = Annotated[list[Real], Field(max_length=100_000, fail_fast=True)]
Predictor = Callable[[Posterior], Sequence[object]]


class NewData(TableSchema):
    """What is known about the data to come: for `regression` and `custom`, a table of the new rows."""

    trials: Count | None = None
    """For `binomial` and `multinomial`, how many trials. By default 1."""
    exposure: Scale | None = None
    """For `poisson`, the length of the period. By default 1."""

    def size(self, family: Family) -> float:
        """The value of the one field that this family takes."""
        for field, value in self:
            if value is not None and field in self.model_fields_set and field != family.size_field:
                takes = f"only `{family.size_field}`" if family.size_field else "nothing"
                raise InvalidInput(f"This model takes {takes} in `new`.", "new", field)
        stated = getattr(self, family.size_field) if family.size_field else None
        return 1.0 if stated is None else float(stated)

    def table(self, context: Context) -> Table | None:
        """None if no rows are given."""
        with inside("new"):
            if self.trials is not None or self.exposure is not None:
                raise InvalidInput("This model takes a table in `new`: give `columns`, `rows` or `dataset`.")
            if self.rows and not any(self.rows):  # rows with nothing to say, but for how many they are
                return Table({ROW: np.zeros(len(self.rows))})
            return None if self.columns is self.rows is self.dataset is None else self.build(context)


class PredictRequest(FitRequest):
    """A model, and the new observations to predict."""

    new: NewData | None = None
    """What is known about the data to come."""
    at: Values | None = None
    """Values at which to report the density, or the mass, and the distribution function."""
    at_rows: Annotated[list[Values], Field(max_length=10_000, fail_fast=True)] | None = None
    """If an observation is a vector, whole vectors at which to report the joint density or mass."""
    quantiles: Quantiles | None = None
    """Probabilities at which to report quantiles."""
    target: Literal["observation", "mean"] = "observation"
    """A new observation, or its expected value, which leaves out the observation's own noise."""
    sum_by: str | None = None
    """A column of `new`. There is then one prediction for each of its labels: the total over that label's rows."""
    given_above: str | None = None
    """A column of `new` that each observation is known to exceed, such as the time that it has lasted so far."""
    include_draws: bool = False
    """Whether to return simulated values too."""


class Point(ResultSchema):
    """The predictive distribution at one value."""

    value: float
    """As asked for; of a row, this prediction's element."""
    density: float | None
    """The density, or the mass if discrete. Of a row, the joint one."""
    cdf: float | None
    """The probability of this value or less. Null for a row."""
    row: list[float] | None = None
    """The vector from `at_rows`, if the point is one."""


class Prediction(Summary):
    """The distribution of one new value."""

    name: str | None = None
    """Which element of a vector this is; otherwise, of a total, its label."""
    column: str | None = None
    """If the model has a table, the observed column that is predicted."""
    row: int | None = None
    """Which row of `new` this is for, counted from 0."""
    group: str | None = None
    """With `sum_by`, the label whose total this is."""
    remaining: Summary | None = None
    """With `given_above`, the value less that column's: of a lifetime, the time that is left."""
    points: list[Point]
    """One for each of `at`, then one for each of `at_rows`."""
    draws: list[float | None] | None = None
    """If asked for, simulated values. Those at one position in different predictions belong together."""


class PredictResult(OperationResult):
    """The distribution of each new observation."""

    predictions: list[Prediction]
    """One for each new value: each row or total, and each element of a vector, column by observed column."""


def prepare(request: PredictRequest, context: Context) -> Work:
    model, program = _before_any_data(request, context) or (None, None)
    if model is None:
        model, fit = request.plan(context, keeps_draws=request.include_draws)
    else:
        fit = plan_fit(model, request.method, request.chosen_seed, context.limits, keeps_draws=request.include_draws)
    summary = SummarySettings(request.level, request.quantiles or ())
    settings = PredictionSettings(summary, request.at or (), request.include_draws)
    if isinstance(model, ConjugateModel):
        predict = _of_family(request, model, settings)
        if request.target == "observation" and (request.job or not is_exact(request.method)):
            fit = _solved_anyway(request, model, context)
    elif isinstance(model, CustomModel):
        predict = _of_table(request, program or model.program(), settings, context)
    else:
        raise InvalidInput("This model says nothing of the data's location and scale, so cannot predict them.", "model")

    def work(control: Control) -> Answer:
        posterior = fit(control)
        predictions = predict(posterior)
        return Answer(shared_fields(request, posterior) | {"predictions": predictions})

    return work


def _before_any_data(request: PredictRequest, context: Context) -> tuple[Model, Program] | None:
    """If a model with a table has no data: its prior, and its statements compiled on the new rows."""
    schema = request.model
    if request.job or not isinstance(schema, CustomSchema | RegressionModel) or schema.data is not None:
        return None
    table = (request.new.table(context) if request.new else None) or Table({})
    with inside("model"):
        if isinstance(schema, RegressionModel):
            model = schema.build(context)
            compile_on = partial(model.statements.compile, limits=context.limits)
            return model, with_stand_ins(compile_on, table, [model.statements.observed])
        compile_on = partial(compile_program, schema.statements, schema.observed, limits=context.limits)
        program = with_stand_ins(compile_on, table, schema.observed)
        for number, statement in program.statements.items():
            if statement.name not in schema.observed and statement.names_used.intersection(schema.observed):
                raise InvalidInput("This statement reads observed values, and there are no data.", "statements", number)
    return CustomModel(program.without_observations()), program


def _solved_anyway(request: PredictRequest, model: ConjugateModel, context: Context) -> Fit:
    """A family's predictive has a closed form, which no sampler's draws could improve on."""
    is_overruled = not is_exact(request.method)
    method = None if is_overruled else request.method
    fit = plan_fit(model, method, request.chosen_seed, context.limits, keeps_draws=request.include_draws)

    def solve(control: Control, interest: Interest = ANYTHING) -> Posterior:
        posterior = fit(control)
        if is_overruled:
            message = "This model's predictive is known exactly, so it was not simulated."
            posterior.warnings.append({"code": "solved-exactly", "message": message})
        return posterior

    return solve


def _of_table(request: PredictRequest, program: Program, settings: PredictionSettings, context: Context) -> Predictor:
    new, vectors = request.new, [np.array(row, float) for row in request.at_rows or ()]
    question = Question(
        new.table(context) if new else None,
        new is not None and new.missing == "drop",
        request.target == "mean",
        request.sum_by,
        request.given_above,
        vectors,
    )
    forecast = Forecast(program, question)
    each = 1 + len(settings.at) + len(settings.summary.quantiles) + sum(map(len, vectors))
    check_points(forecast.size * each, "at" if settings.at else "new")
    return lambda posterior: forecast.predict(posterior, settings)


def _of_family(request: PredictRequest, model: ConjugateModel, settings: PredictionSettings) -> Predictor:
    for field in ("sum_by", "given_above"):
        if getattr(request, field) is not None:
            raise InvalidInput("This names a column of `new`, so needs a `regression` or `custom` model.", field)
    family, size = model.family, (request.new or NewData()).size(model.family)
    rows = _rows(request, family)
    if rows and family.size_field and request.new is None:
        size = _implied_trials(rows)
    expectation = family.expectation(size) if request.target == "mean" else None
    family.predictive(model.posterior, size)  # so that a model that cannot predict is refused before a job is made

    def predict(posterior: Posterior) -> Sequence[object]:
        if expectation is not None:
            return predict_mean(posterior, expectation, settings)
        assert isinstance(posterior, ConjugatePosterior)
        return predict_observation(posterior, size, settings, rows)

    return predict


def _rows(request: PredictRequest, family: Family) -> list[np.ndarray]:
    axes, rows = family.variables[0].axes, request.at_rows or []
    width = axes[0].size if axes else 1
    if rows and (not axes or request.target == "mean"):
        raise InvalidInput("`at_rows` is for observations that are vectors. Use `at`.", "at_rows")
    check_points(width * (len(request.at or ()) + len(request.quantiles or ()) + len(rows) * width), "at")
    for index, row in enumerate(rows):
        check_length(row, width, "at_rows", index)
    return [np.array(row, float) for row in rows]


def _implied_trials(rows: list[np.ndarray]) -> float:
    total = float(rows[0].sum())
    if not (0 <= total < 2**53 and total.is_integer() and all(row.sum() == total for row in rows)):
        raise InvalidInput("Without `new.trials`, the rows must be counts with the same total.", "at_rows")
    return total


def is_instant(request: PredictRequest) -> bool:
    if request.include_draws or request.target == "mean" or not request.has_instant_fit():
        return False
    points = len(request.at or ()) + len(request.at_rows or ()) + len(request.quantiles or ())
    trials = (request.new and request.new.trials) or 1
    return points <= INSTANT_POINTS and trials <= INSTANT_TRIALS


PREDICT = Operation(
    name="predict",
    summary="What will new data look like?",
    description="The posterior predictive distribution, or the prior predictive if the model has no data.",
    request=PredictRequest,
    result=PredictResult,
    prepare=prepare,
    examples={
        "Conversions among the next ten visitors": {
            "model": MODEL_EXAMPLES["A conversion rate"],
            "new": {"trials": 10},
            "at": [4],
        },
        "The mean time to failure": {
            "model": MODEL_EXAMPLES["Times to failure, with two still running"],
            "target": "mean",
            "quantiles": [0.1],
        },
        "The joint density of a new row": {"model": MODEL_EXAMPLES["Means and a covariance"], "at_rows": [[1, 1]]},
        "A regression's new rows, one at a site never seen": {
            "model": MODEL_EXAMPLES["A regression with an effect for each site"],
            "new": {"rows": [{"spend": 3, "site": "north"}, {"spend": 3, "site": "harbour"}]},
            "at": [12],
        },
    },
    is_instant=is_instant,
)
