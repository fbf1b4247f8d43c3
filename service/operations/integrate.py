"""`integrate`: an expectation by simulation, with its standard error."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from engine.control import Control
from engine.custom import CustomModel
from engine.errors import InvalidInput, inside
from engine.language.compiler import compile_program
from engine.language.expression import Expression
from engine.model import Model
from engine.posterior import check_stored_values
from engine.questions.integrate import Integral, by_weighting, over_posterior
from engine.samplers.proposals import StatedProposal
from engine.samplers.run import Interest
from service.methods import AUTO, Method, plan_fit
from service.models.examples import MODEL_EXAMPLES
from service.models.numbers import Many
from service.models.union import AnyModel
from service.operations.base import Answer, Context, Operation, OperationRequest, Work
from service.operations.requests import find_model
from service.operations.results import OperationResult, finite_or_none, result_fields, shared_fields
from service.schema import Count

ARRAYS_OF_DRAWS = 8  # values, weights, terms and their temporaries


class IntegrateRequest(OperationRequest):
    """An expression, and the distribution to average it over."""

    expression: str
    """What to take the expectation of, such as `x > 3`. It must be a single number."""
    statements: Annotated[Many[str], Field(min_length=1)] | None = None
    """The distribution, in the model language, such as `x ~ normal(0, 1)`. Give this, `model` or `job`."""
    model: AnyModel | None = None
    """A model, for an expectation under its posterior."""
    job: str | None = None
    """The id or name of a `sample` job that succeeded, for an expectation under its posterior."""
    method: Method | None = None
    """How to draw from the posterior of a `model`. By default `auto`. Its own `draws`, if given, set their number."""
    proposal: Annotated[Many[str], Field(max_length=1_000)] | None = None
    """Statements to draw from, for importance sampling. A variable that they leave out is drawn as it is stated."""
    draws: Annotated[Count, Field(ge=2)] = 10_000
    """How many draws, in all."""
    self_normalised: bool = False
    """If false, weights are plain and unsmoothed, and a density with `target` terms or `flat()` is integrated as it
    stands. If true, they are Pareto-smoothed and divided by their sum, so the density need not integrate to 1."""


class IntegrateResult(OperationResult):
    """An expectation, with its Monte Carlo error."""

    estimate: float | None
    """The expectation. Null if too large for a double."""
    standard_error: float | None
    """Its Monte Carlo standard error. It is never zero merely because no draw met a condition."""
    ess: float | None
    """How many independent, equally weighted draws the draws are worth. Null if they are too few to tell."""
    pareto_k: float | None
    """How heavy the tail of the weights is: above 0.7, a few dominate. Null if the draws are not weighted."""


def _integrand(request: IntegrateRequest, model: Model) -> Expression:
    with inside("expression"):
        integrand = model.compile(request.expression)
        if integrand.variable("").axes:
            raise InvalidInput("The expression must be a single number. Index it, or use `sum`.")
    return integrand


def _result(integral: Integral, shared: dict[str, Any]) -> Answer:
    if integral.doubts:
        shared["warnings"] = [*shared["warnings"], *integral.doubts]
        shared["diagnostics"] = {**shared["diagnostics"], "converged": False}
    own = {
        "estimate": finite_or_none(integral.estimate),
        "standard_error": finite_or_none(integral.standard_error),
        "ess": finite_or_none(integral.ess),
        "pareto_k": None if integral.pareto_k is None else finite_or_none(integral.pareto_k),
    }
    return Answer(shared | own)


def prepare(request: IntegrateRequest, context: Context) -> Work:
    if [request.statements, request.model, request.job].count(None) != 2:
        raise InvalidInput("Give one of `statements`, `model` and `job`.", "statements")
    model: Model
    if request.statements is None:
        model, stored = find_model(request.model, request.job, context)
    else:
        model, stored = CustomModel(compile_program(request.statements, limits=context.limits)), None
    integrand = _integrand(request, model)
    check_stored_values(ARRAYS_OF_DRAWS * request.draws, context.limits, "draws")
    is_posterior = request.statements is None
    is_unreachable = request.self_normalised and model.has_improper_prior  # there is nothing to draw from directly
    method = request.method or AUTO
    if not request.proposal and (is_posterior or is_unreachable):
        method = method.model_copy(update={"draws": method.draws or -(-request.draws // method.chains)})
        fit = plan_fit(model, method, request.chosen_seed, context.limits, stored)

        def from_posterior(control: Control) -> Answer:
            posterior = fit(control, Interest(quantities={"expression": integrand}))
            integral = over_posterior(posterior, integrand)
            return _result(integral, shared_fields(request, posterior))

        return from_posterior

    if method != AUTO:
        raise InvalidInput("`statements` and a `proposal` are drawn from directly. Leave `method` out.", "method")
    program, texts = model.program(), request.proposal or []
    StatedProposal(program, texts, Control())  # refuses a bad one before a job is made

    def from_proposal(control: Control) -> Answer:
        proposal, rng = StatedProposal(program, texts, control), np.random.default_rng(request.chosen_seed())
        normalised = request.self_normalised or is_posterior
        integral = by_weighting(program, proposal, integrand, request.draws, normalised, rng, control)
        method = "monte_carlo" if integral.pareto_k is None else "importance"
        return _result(integral, result_fields(request, method, []))

    return from_proposal


INTEGRATE = Operation(
    name="integrate",
    summary="What is this expectation?",
    description="A Monte Carlo or importance-sampling estimate of an expectation, with its standard error.",
    request=IntegrateRequest,
    result=IntegrateResult,
    prepare=prepare,
    examples={
        "Plain Monte Carlo": {"expression": "u ** 3", "statements": ["u ~ uniform(0, 1)"], "seed": 1},
        "A tail probability, from a proposal that goes there": {
            "expression": "z > 3",
            "statements": ["z ~ normal(0, 1)"],
            "proposal": ["z ~ normal(3, 1)"],
            "seed": 1,
        },
        "Under a posterior": {"expression": "p * (1 - p)", "model": MODEL_EXAMPLES["A conversion rate"], "seed": 1},
    },
)
