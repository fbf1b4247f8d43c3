"""`compare`: which of several models of the same observations the data favour."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from engine.control import Control
from engine.errors import Caveat, ImproperPrior, InvalidInput, inside
from engine.model import Model
from engine.questions.compare import (
    Criteria,
    check_same_observations,
    information_criteria,
    log_posterior_probabilities,
    prior_probabilities,
)
from service.methods import Fit, Method, is_exact, plan_fit
from service.models.numbers import check_distinct
from service.models.union import AnyModel
from service.operations.base import Answer, Context, Operation, OperationRequest, Work
from service.operations.requests import find_model
from service.operations.results import OperationResult, exp_or_none
from service.schema import Positive, RequestSchema, ResultSchema

INSTANT_MODELS = 8


class Candidate(RequestSchema):
    """One of the models to compare."""

    name: Annotated[str, Field(min_length=1, max_length=1_000)] | None = None
    """What to call it in the result. By default its position."""
    model: AnyModel | None = None
    """The model, with its prior and data. Give this or `job`."""
    job: str | None = None
    """The id or name of a `sample` job that succeeded, whose fit is reused. Give this or `model`."""
    prior_probability: Annotated[Positive, Field(le=1)] | None = None
    """Before the data. Models without one share what is left; if all have one, they are scaled to sum to 1."""


class CompareRequest(OperationRequest):
    models: Annotated[list[Candidate], Field(min_length=2, max_length=100)]
    """Models of the same observations."""
    evidence: Literal["auto", "exact", "bic"] = "auto"
    """How to find each model's evidence. `bic` takes −BIC/2, which ignores the priors and is only a rough guide."""
    method: Method | None = None
    """How to compute each posterior. By default `auto`."""


class ComparedModel(ResultSchema):
    """How one model fared."""

    name: str
    """As in the request."""
    probability: float
    """After the data, given that one of the models is right."""
    log_probability: float
    """Its natural log, which stays finite when it rounds to zero."""
    prior_probability: float
    """The one that was used."""
    log_evidence: float
    """The log probability of the data as given, under this model."""
    log_evidence_error: float | None
    """Its Monte Carlo standard error: zero if exact, and null for an approximation of unknown error."""
    evidence: str
    """How it was found."""
    log_bayes_factor: float
    """The natural log of `bayes_factor`."""
    bayes_factor: float | None
    """This model's evidence over the first model's. Null if too large for a double."""
    bic: float | None
    """−2 log likelihood + k log n, at the likelihood's peak. Lower is better."""
    aic: float | None
    """−2 log likelihood + 2k, at the likelihood's peak. Lower is better."""
    elpd_loo: float | None
    """The sum of each observation's log predictive density given the others. Higher is better."""


class CompareResult(OperationResult):
    models: list[ComparedModel]
    """In the order of the request."""


def _check_evidence(evidence: str, model: Model, criteria: Criteria) -> None:
    if evidence == "bic" and criteria.bic is None:
        raise InvalidInput("This model has no BIC: its likelihood has no peak, or its size is not known.", "model")
    if evidence != "bic" and model.has_improper_prior:
        advice = "Give a proper prior, or set `evidence` to `bic` for a rough comparison."
        raise ImproperPrior(f"Under an improper prior there is no evidence. {advice}", "model", "prior")


def prepare(request: CompareRequest, context: Context) -> Work:
    names = [candidate.name or str(index) for index, candidate in enumerate(request.models)]
    check_distinct(names, "models")
    fits: list[Fit] = []
    observations, criteria = [], []
    for index, candidate in enumerate(request.models):
        with inside("models", index):
            model, stored = find_model(candidate.model, candidate.job, context)
            observations.append(model.observations())
            criteria.append(information_criteria(model, observations[-1]))
            _check_evidence(request.evidence, model, criteria[-1])
        fits.append(plan_fit(model, request.method, request.chosen_seed, context.limits, stored))
    with inside("models"):
        warnings: list[Caveat] = check_same_observations(observations)
        priors = prior_probabilities([candidate.prior_probability for candidate in request.models])

    def work(control: Control) -> Answer:
        by_bic = request.evidence == "bic"
        posteriors = [fit(control) for fit in fits]
        log_evidences = np.array(
            [-(each.bic or 0) / 2 for each in criteria] if by_bic else [each.log_evidence for each in posteriors]
        )
        log_probabilities = log_posterior_probabilities(log_evidences, priors)
        models = [
            {
                "name": name,
                "probability": np.exp(log_probabilities[index]),
                "log_probability": log_probabilities[index],
                "prior_probability": priors[index],
                "log_evidence": log_evidences[index],
                "log_evidence_error": None if by_bic else 0.0,
                "evidence": "bic" if by_bic else "exact",
                "log_bayes_factor": log_evidences[index] - log_evidences[0],
                "bayes_factor": exp_or_none(log_evidences[index] - log_evidences[0]),
                **criteria[index]._asdict(),
                "elpd_loo": posteriors[index].elpd_loo(),
            }
            for index, name in enumerate(names)
        ]
        shared = {"method": "exact", "seed": request.seed, "warnings": warnings, "diagnostics": {"converged": True}}
        return Answer(shared | {"models": models})

    return work


def is_instant(request: CompareRequest) -> bool:
    are_instant = all(each.job is None and each.model and each.model.is_instant() for each in request.models)
    return len(request.models) <= INSTANT_MODELS and is_exact(request.method) and are_instant


_COUNTS = {"values": [2, 0, 3, 1, 4, 2, 5, 1]}

COMPARE = Operation(
    name="compare",
    summary="Which model?",
    description="The evidence for each of several models of the same observations, their probabilities, BIC and AIC.",
    request=CompareRequest,
    result=CompareResult,
    prepare=prepare,
    examples={
        "Poisson or geometric counts?": {
            "models": [
                {
                    "name": "steady",
                    "model": {"type": "poisson", "prior": {"type": "gamma", "shape": 3, "rate": 2}, "data": _COUNTS},
                },
                {
                    "name": "bursty",
                    "model": {"type": "geometric", "prior": {"type": "beta", "alpha": 2, "beta": 3}, "data": _COUNTS},
                },
            ]
        }
    },
    is_instant=is_instant,
)
