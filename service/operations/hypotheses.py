"""`test`: which of two hypotheses the data favour."""

import re
from typing import Annotated

from pydantic import Field
from scipy import special

from engine.control import Control
from engine.errors import inside
from engine.evidence.prior import drawn_forwards, prior_of
from engine.model import BuiltInModel, Model
from engine.posterior import ExactPosterior
from engine.questions.hypotheses import check_without_prior, tested_names, weigh
from engine.questions.support import Hypothesis, read_hypothesis
from engine.samplers.run import Sampling
from service.models.examples import MODEL_EXAMPLES
from service.models.priors import AnyPrior
from service.operations.base import Answer, Context, Operation, Work
from service.operations.requests import FitRequest
from service.operations.results import OperationResult, exp_or_none, finite_or_none, shared_fields
from service.schema import Probability

Condition = Annotated[str, Field(max_length=2_000)]

_AGAINST_A_NUMBER = re.compile(r"\w+ ?(==|[<>]=?) ?-?[\d.]+")  # never simulated, and needs no search


class HypothesisRequest(FitRequest):
    """A model, and two hypotheses about its parameters."""

    null_hypothesis: Condition
    """A condition on the parameters, such as `p == 0.5`, `effect > 0` or `abs(effect) < 0.2`."""
    alternative: Condition | None = None
    """Another condition. By default, that the null hypothesis is false."""
    prior_probability_null: Probability | None = None
    """Before the data, and given that one of the two holds. By default ½ for a point, else the prior's own share."""


class HypothesisResult(OperationResult):
    """How far the data favour the alternative over the null."""

    log_bayes_factor_10: float | None
    """The natural log of `bayes_factor_10`. Null if the prior is improper, or the data rule out one hypothesis."""
    bayes_factor_10: float | None
    """How many times as likely the data are under the alternative as under the null. Null if too large for a double."""
    probability_null: float | None
    """After the data, and given that one of the two hypotheses holds."""
    prior_probability_null: float | None
    """The one that was used. Null if the prior is improper."""
    log_bayes_factor_10_error: float | None
    """The Monte Carlo standard error of `log_bayes_factor_10`; zero if exact."""
    probability_null_error: float | None
    """The Monte Carlo standard error of `probability_null`; zero if exact."""
    prior: AnyPrior | None = None
    """The model's prior, which each hypothesis gets restricted to it."""


def _read(text: str, field: str, model: Model) -> Hypothesis:
    with inside(field):
        condition = model.compile(text)
    return read_hypothesis(condition, field)


def prepare(request: HypothesisRequest, context: Context) -> Work:
    model, fit = request.plan(context)
    null = _read(request.null_hypothesis, "null_hypothesis", model)
    alternative = null.complement() if request.alternative is None else _read(request.alternative, "alternative", model)
    proper_part = None
    if model.has_improper_prior:
        if not isinstance(model, BuiltInModel):  # whose improper priors are improper in every parameter
            proper_part = prior_of(model.program(), tested_names(null, alternative))
        if proper_part is None:
            check_without_prior(null, alternative, request.prior_probability_null)

    def work(control: Control) -> Answer:
        posterior, prior = fit(control), None
        if proper_part and isinstance(posterior, ExactPosterior):
            prior = drawn_forwards(proper_part, Sampling(request.chosen_seed(), control, limits=context.limits))
        verdict = weigh(posterior, null, alternative, request.prior_probability_null, request.job is not None, prior)
        result = {
            "log_bayes_factor_10": finite_or_none(verdict.log_bayes_factor),
            "bayes_factor_10": exp_or_none(verdict.log_bayes_factor),
            "probability_null": finite_or_none(special.expit(-verdict.posterior_log_odds)),
            "prior_probability_null": request.prior_probability_null
            or finite_or_none(special.expit(-verdict.prior_log_odds)),
            "log_bayes_factor_10_error": finite_or_none(verdict.log_bayes_factor_error),
            "probability_null_error": finite_or_none(verdict.probability_error),
            "prior": model.describe_prior(),
        }
        return Answer(shared_fields(request, posterior) | result)

    return work


def is_instant(request: HypothesisRequest) -> bool:
    texts = request.null_hypothesis, request.alternative
    return all(text is None or _AGAINST_A_NUMBER.fullmatch(text) for text in texts) and request.has_instant_fit()


TEST = Operation(
    name="test",
    summary="Which hypothesis?",
    description="The Bayes factor between two hypotheses about the parameters, and the probability of the null.",
    request=HypothesisRequest,
    result=HypothesisResult,
    prepare=prepare,
    examples={
        "Is the coin fair?": {"model": MODEL_EXAMPLES["A conversion rate"], "null_hypothesis": "p == 0.5"},
        "A one-sided t-test": {
            "model": MODEL_EXAMPLES["An effect size from a t statistic"],
            "null_hypothesis": "effect == 0",
            "alternative": "effect > 0",
        },
        "Is the correlation too small to matter?": {
            "model": MODEL_EXAMPLES["A correlation"],
            "null_hypothesis": "abs(rho) < 0.1",
        },
        "Are the shares in order?": {
            "model": MODEL_EXAMPLES["Shares of three plans"],
            "null_hypothesis": "p[free] < p[team] < p[pro]",
            "seed": 1,
        },
    },
    is_instant=is_instant,
)
