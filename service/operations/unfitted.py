"""What `risk` and `calibrate` share: a model taken as a source of data, and not fitted to any."""

from functools import partial
from typing import Annotated, Any

from pydantic import Field

from engine import custom
from engine.control import Control
from engine.errors import Caveat, InvalidInput, inside
from engine.families.base import ConjugateModel
from engine.families.finite import Finite
from engine.families.standardised import StandardisedModel
from engine.language.compiler import compile_program
from engine.limits import Limits
from engine.model import Model
from engine.posterior import Posterior
from engine.questions.studies.base import Refit, Study
from engine.questions.studies.exact import ConjugateStudy, StandardisedStudy
from engine.questions.studies.programs import ProgramStudy
from engine.table import Table
from service.methods import Method, is_exact, plan_fit
from service.models.base import ConjugateSchema, ModelSchema, resolve_prior
from service.models.custom import CustomModel
from service.operations.base import Context
from service.operations.requests import find_schema
from service.schema import Count

MOST_REPLICATIONS = 100_000_000
# By default, as many as take about a second.
BATCHED_REPLICATIONS, EXACT_REPLICATIONS, SAMPLED_REPLICATIONS = 10_000, 1_000, 200

Size = Annotated[Count, Field(ge=1, le=10**15)]
Replications = Annotated[Count, Field(ge=2, le=MOST_REPLICATIONS)]
StatedTruth = Annotated[dict[str, Any], Field(min_length=1, max_length=100_000)]


def _with_observed_columns(schema: CustomModel, context: Context) -> Model:
    """Observed columns are simulated, so may be left out."""
    with inside("data"):
        table = schema.data.build(context) if schema.data else Table({})
    drops = schema.data is not None and schema.data.missing == "drop"
    compile_on = partial(compile_program, schema.statements, schema.observed, limits=context.limits, drop_missing=drops)
    return custom.CustomModel(custom.with_stand_ins(compile_on, table, schema.observed))


def build_study(stated: ModelSchema | None, job: str | None, context: Context) -> tuple[Study, list[Caveat]]:
    """The model as a source of data. With no data, an improper prior is no fault here."""
    schema = find_schema(stated, job, context)
    with inside("model"):
        if isinstance(schema, CustomModel):
            filled = _with_observed_columns(schema, context)
            return ProgramStudy(filled, context.limits, has_rows=schema.data is not None), []
        if not isinstance(schema, ConjugateSchema):
            built = schema.build(context)
            if isinstance(built, StandardisedModel):
                return StandardisedStudy(built, context.limits), []
            return ProgramStudy(built, context.limits), []
        has_data = schema.data is not None and schema.data.checked_size(context) > 0
        family = schema.family()
        with inside("prior"):
            model = ConjugateModel(family, resolve_prior(schema.prior, family), family.no_data)
    if isinstance(family, Finite):
        family.outcome_probabilities()
    message = "The model's data play no part in this. To plan from what they show, give their posterior as the prior."
    return ConjugateStudy(model, context.limits), [{"code": "data-ignored", "message": message}] if has_data else []


def plan_refit(study: Study, method: Method | None, limits: Limits) -> Refit:
    """Check that `method` suits the model, and return how each simulated data set is fitted."""
    if isinstance(study.model, ConjugateModel) and not is_exact(method):
        raise InvalidInput("A conjugate model is tried exactly. To try this method, write it as `custom`.", "method")
    plan_fit(study.model, method, lambda: 0, limits)

    def refit(model: Model, seed: int, control: Control) -> Posterior:
        return plan_fit(model, method, lambda: seed, limits, keeps_draws=True)(control)

    return refit


def default_replications(study: Study) -> int:
    return EXACT_REPLICATIONS if study.model.is_exact else SAMPLED_REPLICATIONS
