"""`posterior` and `sample`: what the data say about the parameters, without and with the draws."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from engine.control import Control
from engine.draws import Draws
from engine.errors import InvalidInput, inside
from engine.language.expression import Expression
from engine.model import Model
from engine.posterior import Posterior
from engine.questions.quantities import quantity_draws, summarise_quantities
from engine.samplers.run import Interest
from engine.summary import SummarySettings
from service.models.examples import MODEL_EXAMPLES
from service.models.priors import AnyPrior
from service.operations.base import Answer, Context, Operation, Work
from service.operations.requests import FitRequest, Quantiles, check_points
from service.operations.results import OperationResult, Summary, shared_fields
from service.schema import Count

INSTANT_POINTS = 200  # quantiles and density points together


class PosteriorRequest(FitRequest):
    """A model with its data, and what to summarise."""

    quantities: Annotated[dict[str, str], Field(max_length=1_000)] | None = None
    """Functions of the parameters to summarise too, by name, such as `{"odds": "p / (1 - p)"}`."""
    quantiles: Quantiles | None = None
    """Probabilities at which to report quantiles."""
    density_points: Annotated[Count, Field(le=10_000)] = 0
    """How many points of each density to report, for plotting."""


class PosteriorResult(OperationResult):
    """What the data say about each parameter and quantity."""

    parameters: dict[str, Summary]
    """A summary of each parameter, or of each element of one, such as `p[0]`."""
    quantities: dict[str, Summary]
    """A summary of each quantity asked for."""
    prior: AnyPrior | None = None
    """The prior that was used."""
    posterior: AnyPrior | None = None
    """The posterior of a conjugate model, which can be sent back as the next `prior`."""
    map: dict[str, float | None] | None = None
    """Where computed, each value at the posterior's joint mode, on the parameters' own scale."""
    mle: dict[str, float | None] | None = None
    """From `laplace`, each value at the likelihood's peak. Null if it has none inside the parameters' bounds."""
    mle_standard_errors: dict[str, float | None] | None = None
    """The standard errors of `mle`, from the observed Fisher information and the delta method."""
    statements: list[str] | None = None
    """What a regression's formula and prior became. With `observed` and the same table, they are a `custom` model."""
    observed: list[str] | None = None
    """The column that those statements observe."""
    probability_no_ld50: float | None = None
    """For `dose_response`, the probability that no dose reaches a rate of ½. `ld50` supposes that one does."""
    dropped_rows: int | None = None
    """How many rows were left out for having missing values."""
    log_evidence: float | None
    """The log probability of the data as given, under the model. Null if the prior is improper or it is not known."""


class SampleResult(PosteriorResult):
    """The summaries of a posterior, and draws from it."""

    draws: dict[str, list[list[float | None]]] | None = None
    """The draws of each parameter and quantity, by chain. A job stores them instead."""


def prepare(request: PosteriorRequest, context: Context, keeps_draws: bool = False) -> Work:
    model, fit = request.plan(context, keeps_draws)
    quantities = _compile_quantities(request.quantities, model) if request.quantities else {}
    if request.density_points or request.quantiles:
        _check_points(request, model, quantities)
    settings = SummarySettings(request.level, request.quantiles or (), request.density_points)

    def work(control: Control) -> Answer:
        posterior = fit(control, Interest(settings, quantities))
        draws = _all_draws(posterior, quantities) if keeps_draws else None
        result = {
            "parameters": posterior.summarise(settings),
            "quantities": summarise_quantities(posterior, quantities, settings) if quantities else {},
            "prior": model.describe_prior(),
            **posterior.details(),
            **model.details(posterior),
            "log_evidence": posterior.log_evidence,
        }
        return Answer(shared_fields(request, posterior) | result, draws)

    return work


def _compile_quantities(texts: dict[str, str], model: Model) -> dict[str, Expression]:
    taken = {variable.name for variable in model.variables}
    expressions = {}
    for name, text in texts.items():
        with inside("quantities", name):
            if not name or "[" in name or name in taken:
                raise InvalidInput("A quantity needs a name of its own: not a parameter's, and without `[`.")
            expressions[name] = model.compile(text)
    return expressions


def _check_points(request: PosteriorRequest, model: Model, quantities: dict[str, Expression]) -> None:
    variables = [*model.variables, *(expression.variable(name) for name, expression in quantities.items())]
    points = sum(variable.size for variable in variables) * (request.density_points + len(request.quantiles or ()))
    check_points(points, "density_points" if request.density_points else "quantiles")


def _all_draws(posterior: Posterior, quantities: dict[str, Expression]) -> Draws:
    if not quantities:
        return posterior.draws
    own, more = posterior.draws, quantity_draws(posterior, quantities)
    return replace(own, variables=own.variables + more.variables, values=np.concatenate([own.values, more.values]))


def is_instant(request: PosteriorRequest) -> bool:
    points = request.density_points + len(request.quantiles or ())
    return not request.quantities and points <= INSTANT_POINTS and request.has_instant_fit()


POSTERIOR = Operation(
    name="posterior",
    summary="What do the data say about the parameters?",
    description="Summarises each parameter, and any functions of them. Exact where the model allows, else simulated.",
    request=PosteriorRequest,
    result=PosteriorResult,
    prepare=prepare,
    examples={
        **{title: {"model": model} for title, model in MODEL_EXAMPLES.items()},
        "A function of the parameters, with quantiles and a curve": {
            "model": MODEL_EXAMPLES["A conversion rate"],
            "quantities": {"log_odds": "logit(p)"},
            "quantiles": [0.1, 0.9],
            "density_points": 20,
        },
        "The mode, the MLE and the delta method": {
            "model": MODEL_EXAMPLES["A conversion rate"],
            "quantities": {"log_odds": "logit(p)"},
            "method": {"type": "laplace"},
        },
        "Metropolis–Hastings with a proposal of one's own": {
            "model": MODEL_EXAMPLES["A conversion rate"],
            "method": {"type": "metropolis", "proposal": ["p ~ beta(10 * p, 10 * (1 - p))"], "thin": 5},
        },
    },
    is_instant=is_instant,
    has_batch_route=True,
)

SAMPLE = Operation(
    name="sample",
    summary="Give me the draws too.",
    description="As `posterior`, with the draws. A job stores them, and later questions can reuse its fit.",
    request=PosteriorRequest,
    result=SampleResult,
    prepare=partial(prepare, keeps_draws=True),
    examples={
        "Independent draws from an exact posterior": {
            "model": MODEL_EXAMPLES["A conversion rate"],
            "method": {"type": "exact", "chains": 2, "draws": 10},
            "seed": 1,
        },
    },
)
