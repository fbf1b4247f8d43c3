"""`compare`: which of several models of the same observations the data favour."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from engine.control import Control
from engine.custom import CustomModel
from engine.errors import inside
from engine.model import Observations
from engine.posterior import Simulation
from engine.questions.assess import (
    Assessment,
    assess_by_bic,
    assess_by_draws,
    assess_by_laplace,
    assess_exactly,
    choose_way,
)
from engine.questions.compare import check_same_observations, log_posterior_probabilities, prior_probabilities
from service.methods import Method, is_exact, plan_fit
from service.models.numbers import check_distinct
from service.models.union import AnyModel
from service.operations.base import Answer, Context, Operation, OperationRequest, Work
from service.operations.requests import find_model
from service.operations.results import OperationResult, exp_or_none, finite_or_none
from service.schema import Positive, RequestSchema, ResultSchema

INSTANT_MODELS = 8

Assess = Callable[[Simulation], Assessment]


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
    """Rival models of the same observations."""

    models: Annotated[list[Candidate], Field(min_length=2, max_length=100)]
    """Models of the same observations."""
    evidence: Literal["auto", "exact", "bridge", "importance", "gelfand_dey", "laplace", "bic"] = "auto"
    """How to find each model's evidence. `auto` is `exact` where it can be, and otherwise `bridge`. `laplace` and `bic`
    are approximations of unknown error, and `bic` ignores the priors."""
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
    elpd_loo_error: float | None
    """Its standard error, from the sampling of the data."""


class CompareResult(OperationResult):
    """How far the data favour each model."""

    models: list[ComparedModel]
    """In the order of the request."""


def _plan(request: CompareRequest, candidate: Candidate, context: Context) -> tuple[Observations, Assess]:
    model, stored = find_model(candidate.model, candidate.job, context)
    observations = model.observations()
    stored = stored if stored and stored.result["method"] != "exact" else None
    way = choose_way(model, request.evidence, observations, is_solved=is_exact(request.method))
    if way == "exact":
        return observations, partial(assess_exactly, model)
    if way == "bic":
        return observations, partial(assess_by_bic, model, observations)
    if way == "laplace":
        return observations, partial(assess_by_laplace, model)
    # As a custom model, so that one with an exact posterior is sampled too.
    fit = plan_fit(CustomModel(model.program()), request.method, request.chosen_seed, context.limits, stored)
    is_auto = stored is None and (request.method is None or request.method.type == "auto")
    return observations, lambda run: assess_by_draws(model, way, partial(fit, run.control), run, is_auto)


def prepare(request: CompareRequest, context: Context) -> Work:
    names = [candidate.name or str(index) for index, candidate in enumerate(request.models)]
    check_distinct(names, "models")
    plans = []
    for index, candidate in enumerate(request.models):
        with inside("models", index):
            plans.append(_plan(request, candidate, context))
    with inside("models"):
        shared_warnings = check_same_observations([observations for observations, _ in plans])
        priors = prior_probabilities([candidate.prior_probability for candidate in request.models])

    def work(control: Control) -> Answer:
        found = []
        for index, (_, assess) in enumerate(plans):
            with inside("models", index):
                found.append(assess(Simulation(request.chosen_seed, _share(control, index, len(plans)))))
        log_evidences = np.array([each.evidence.log_value for each in found])
        log_probabilities = log_posterior_probabilities(log_evidences, priors)
        models = [
            {
                "name": names[index],
                "probability": np.exp(log_probabilities[index]),
                "log_probability": log_probabilities[index],
                "prior_probability": priors[index],
                "log_bayes_factor": log_evidences[index] - log_evidences[0],
                "bayes_factor": exp_or_none(log_evidences[index] - log_evidences[0]),
                **_own_fields(assessment, plans[index][0]),
            }
            for index, assessment in enumerate(found)
        ]
        warnings = [
            {"code": warning["code"], "message": f"Model `{name}`: {warning['message']}"}
            for name, assessment in zip(names, found, strict=True)
            for warning in assessment.warnings
        ]
        return Answer(
            {
                "method": next((each.method for each in found if each.method != "exact"), "exact"),
                "seed": request.seed,
                "warnings": [*shared_warnings, *warnings],
                "diagnostics": {"converged": all(each.is_trusted for each in found)},
                "models": models,
            }
        )

    return work


def _share(control: Control, index: int, count: int) -> Control:
    """Reports one model's progress as a part of the whole."""
    return replace(
        control, on_progress=lambda at: control.on_progress(at._replace(fraction=(index + at.fraction) / count))
    )


def _own_fields(assessment: Assessment, observations: Observations) -> dict[str, Any]:
    peak, cross_validation = assessment.peak, assessment.cross_validation
    return {
        "log_evidence": assessment.evidence.log_value,
        "log_evidence_error": assessment.evidence.error,
        "evidence": assessment.way,
        "bic": peak and finite_or_none(peak.bic(observations.size)),
        "aic": peak and peak.aic,
        "elpd_loo": cross_validation and cross_validation.elpd,
        "elpd_loo_error": cross_validation and cross_validation.standard_error,
    }


def is_instant(request: CompareRequest) -> bool:
    are_instant = all(each.job is None and each.model and each.model.is_instant() for each in request.models)
    is_closed_form = is_exact(request.method) and request.evidence in ("auto", "exact", "bic")
    return len(request.models) <= INSTANT_MODELS and is_closed_form and are_instant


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
        },
        "Normal or heavy-tailed errors, by bridge sampling": {
            "models": [
                {
                    "name": name,
                    "model": {
                        "type": "custom",
                        "statements": ["mu ~ normal(0, 10)", "sigma ~ half_normal(5)", f"y ~ {law}"],
                        "observed": ["y"],
                        "data": {"columns": {"y": [4.9, 5.6, 3.8, 6.1, 5.2, 4.4, 5.9, 5.3, 9.7]}},
                    },
                }
                for name, law in (("normal", "normal(mu, sigma)"), ("robust", "student_t(3, mu, sigma)"))
            ],
            "seed": 1,
        },
    },
    is_instant=is_instant,
)
