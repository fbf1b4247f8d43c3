"""The request fields that every question about a fitted model shares."""

from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter

from engine.errors import InvalidInput, inside
from engine.model import Model
from service.methods import Fit, Method, is_exact, plan_fit
from service.models.base import ModelSchema
from service.models.union import AnyModel
from service.operations.base import Context, OperationRequest, StoredFit
from service.schema import Probability

MOST_POINTS = 2_000_000  # quantiles and points of curves, in all of a result's summaries

Quantiles = Annotated[list[Probability], Field(max_length=1_000, fail_fast=True)]

_MODEL: TypeAdapter[ModelSchema] = TypeAdapter(AnyModel)


class Planned(NamedTuple):
    model: Model
    fit: Fit


class FitRequest(OperationRequest):
    model: AnyModel | None = None
    """The model, with its prior and data. Give this or `job`."""
    job: str | None = None
    """The id or name of a `sample` job that succeeded, whose fit is reused. Give this or `model`."""
    method: Method | None = None
    """How to compute the posterior. By default `auto`. A `job` that was simulated keeps its own method."""
    level: Probability = 0.95
    """The probability that intervals hold."""

    def plan(self, context: Context, keeps_draws: bool = False) -> Planned:
        """The model that the question is about, checked, and the work that gives its posterior."""
        model, stored = find_model(self.model, self.job, context)
        return Planned(model, plan_fit(model, self.method, self.chosen_seed, context.limits, stored, keeps_draws))

    def has_instant_fit(self) -> bool:
        return self.job is None and self.model is not None and is_exact(self.method) and self.model.is_instant()


def check_points(points: int, field: str) -> None:
    if points > MOST_POINTS:
        raise InvalidInput(f"The summaries would hold {points:,} points, and the limit is {MOST_POINTS:,}.", field)


def find_model(schema: ModelSchema | None, job: str | None, context: Context) -> tuple[Model, StoredFit | None]:
    """The model that a request states, or the one behind a finished job, with that job's fit."""
    source = _source(schema, job, context)
    stored = source if isinstance(source, StoredFit) else None
    if stored is not None and stored.model is not None:
        return stored.model, stored
    schema = _schema_of(source)
    with inside("model"):
        model = schema.build(context)
    if stored is not None:
        stored.model = model
    return model, stored


def find_schema(schema: ModelSchema | None, job: str | None, context: Context) -> ModelSchema:
    """The model as this request states it, or as a finished job's request did."""
    return _schema_of(_source(schema, job, context))


def _source(schema: ModelSchema | None, job: str | None, context: Context) -> ModelSchema | StoredFit:
    if schema is not None and job is None:
        return schema
    if job is not None and schema is None:
        return context.fit(job)
    raise InvalidInput("Give either `model` or `job`.", "model")


def _schema_of(source: ModelSchema | StoredFit) -> ModelSchema:
    if not isinstance(source, StoredFit):
        return source
    if not source.request.get("model"):
        raise InvalidInput("That job only reused the fit of another. Name the job that was given the model.", "job")
    return _MODEL.validate_python(source.request["model"])
