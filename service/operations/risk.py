"""`risk`: how good a rule is before any data are seen."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from engine.control import Control
from engine.errors import Caveat, ImproperPrior, InvalidInput, inside
from engine.families.base import ConjugateModel
from engine.families.finite import Finite
from engine.families.sampling import ScalarSampling, Truth
from engine.language.expression import Expression
from engine.questions.decide import actions
from engine.questions.decide.family_losses import KullbackLeibler
from engine.questions.risk import scalar
from engine.questions.risk.exact import is_summable, rule_risk
from engine.questions.risk.finite_rules import FiniteProblem, lists_its_actions
from engine.questions.risk.rules import NAMED, Rule, RuleRisk, compile_estimator
from engine.questions.risk.simulated import SimulatedProblem, simulated_risks
from engine.questions.studies.base import Study, read_truth
from engine.questions.studies.exact import ConjugateStudy
from service.methods import Method
from service.models.categories import Label
from service.models.losses import Loss, Subject, build_loss, check_can_choose
from service.models.numbers import Many, Real, check_distinct
from service.models.union import AnyModel
from service.operations import unfitted
from service.operations.base import Answer, Context, Operation, OperationRequest, Work
from service.operations.results import result_fields
from service.operations.risk_results import RiskResult
from service.operations.unfitted import Replications, Size, StatedTruth
from service.schema import RequestSchema


class StatedRule(RequestSchema):
    """A way of acting on data."""

    name: Label | None = None
    """What the result calls it. By default the estimator's text."""
    estimator: str
    """`bayes`, `mle`, `minimax`, or an expression of the data's statistics, such as `(successes + 2) / (n + 4)`."""


class RiskRequest(OperationRequest):
    """A model before any data, a loss, and the rules to judge."""

    model: AnyModel | None = None
    """The model and prior. A table's rows serve as the design of simulated data. Give this or `job`."""
    job: str | None = None
    """The id or name of a `sample` job that succeeded, whose model and prior are used. Its fit is not."""
    size: Size | None = None
    """How many observations will be taken. By default 1 for a finite model, and the rows of a table."""
    loss: Loss | None = None
    """What a wrong action costs. By default `squared`, or `zero_one` for a finite model."""
    rules: Annotated[Many[StatedRule], Field(min_length=1, max_length=100)] | None = None
    """The rules to assess. By default the Bayes rule."""
    truths: Annotated[Many[Real], Field(max_length=10_000)] | None = None
    """Values of `parameter` at which to give each risk. By default every state of a finite model."""
    parameter: str | None = None
    """The parameter, or element of one, that `truths` are values of. By default the first."""
    given: StatedTruth | None = None
    """The true values of the model's other parameters, by name."""
    target: str | None = None
    """An expression for the number to estimate. By default `parameter`."""
    method: Method | None = None
    """If risks are simulated, how each data set is fitted. By default `auto`."""
    replications: Replications | None = None
    """If risks are simulated, how many data sets at each truth. By default 1,000, or 200 for a sampled model."""


class Assessment(NamedTuple):
    risks: list[RuleRisk]
    method: str = "exact"
    problem: Mapping[str, Any] = {}  # result fields that do not depend on the rules
    warnings: tuple[Caveat, ...] = ()


Assess = Callable[[Control], Assessment]


def _rules(request: RiskRequest, statistics: Mapping[str, Any], loss: actions.Loss) -> list[Rule]:
    stated = request.rules or [StatedRule(estimator="bayes")]
    names = [rule.name or rule.estimator for rule in stated]
    check_distinct(names, "rules")
    rules = []
    for index, (name, rule) in enumerate(zip(names, stated, strict=True)):
        named = next((word for word in NAMED if word == rule.estimator), None)
        with inside("rules", index, "estimator"):
            rules.append(Rule(name, named or compile_estimator(rule.estimator, statistics), index))
    if any(rule.estimator == "bayes" for rule in rules):
        check_can_choose(loss)
    return rules


def _check_named_rules(rules: list[Rule], study: Study, loss: actions.Loss, has_minimax: bool) -> None:
    for rule in rules:
        if rule.estimator == "minimax" and not has_minimax:
            raise rule.refusal(
                "The minimax rule is known for finite problems, for `normal_mean`, and for `binomial` under the "
                "`squared` and `relative_squared` losses, with the parameter itself as the target."
            )
        if rule.estimator == "mle" and (isinstance(loss, actions.MatrixLoss) or not isinstance(study, ConjugateStudy)):
            raise rule.refusal("`mle` is an estimate in a conjugate model. Write this rule as an expression.")


def _truths(request: RiskRequest, study: Study, parameter: str, values: list[float]) -> list[Truth]:
    with inside("given"):
        read_truth(request.given or {}, study.model)
    truths = []
    for index, value in enumerate(values):
        try:
            truths.append(study.complete(read_truth({**(request.given or {}), parameter: value}, study.model)))
        except (InvalidInput, ImproperPrior) as error:
            advice = " The others go in `given`." if len(study.model.variables) > 1 else ""
            raise type(error)(error.detail + advice, "truths", index) from None
    return truths


def _finite(problem: FiniteProblem, rules: list[Rule], values: list[float]) -> Assess:
    def assess(control: Control) -> Assessment:
        survey, warnings = problem.survey(control)
        return Assessment([problem.risk(rule, values) for rule in rules], "exact", survey, tuple(warnings))

    return assess


def _scalar(
    study: ConjugateStudy, size: int, target: Expression, loss: actions.Loss, rules: list[Rule], values: list[float]
) -> Assess:
    def assess(control: Control) -> Assessment:
        assert isinstance(study.sampling, ScalarSampling)
        problem, risks = scalar.ScalarProblem(study, study.sampling, size, target, control), []
        for rule in rules:
            control.report(rule.position / len(rules), "summing")
            risks.append(rule_risk(problem, rule, loss, values))
        return Assessment(risks, "exact", {"minimax": scalar.describe_minimax(problem, loss)})

    return assess


def _simulated(request: RiskRequest, problem: SimulatedProblem, truths: list[Truth]) -> Assess:
    if isinstance(problem.loss, KullbackLeibler):
        raise InvalidInput("The risk under this loss is for one-parameter models, with no `target`.", "loss", "type")
    count = request.replications or unfitted.default_replications(problem.study)
    message = "These risks are simulated, and the highest risk over every truth cannot be, so `max_risk` is null."
    warning: Caveat = {"code": "max-risk-unknown", "message": message}
    return lambda control: Assessment(
        simulated_risks(problem, truths, count, request.chosen_seed(), control), "simulation", {}, (warning,)
    )


def _plan(request: RiskRequest, study: Study, context: Context) -> tuple[list[Rule], list[float], Assess]:
    """The rules, the truths, and the work, by the most exact way that suits the request."""
    model, subject = study.model, Subject(study.model)
    is_finite = isinstance(model, ConjugateModel) and isinstance(model.family, Finite)
    size = request.size or study.size or (1 if is_finite else None)
    if size is None:
        raise InvalidInput("Give the sample `size`.", "size")
    study.check_sizes([size])
    parameter = request.parameter or model.variables[0].element_names[0]
    with inside("parameter"):
        read_truth({parameter: 0}, model)
    target = subject.target(request.target or request.parameter)
    loss = build_loss(request.loss, subject, target)
    is_own_target = target.elements == [model.variables[0].name] and hasattr(target.syntax, "id")
    values = [float(state) for state in range(len(model.states))] if request.truths is None else request.truths
    truths = _truths(request, study, parameter, values)

    if isinstance(model, ConjugateModel) and is_finite and is_own_target and lists_its_actions(loss):
        finite = FiniteProblem(model, size, loss)
        rules = _rules(request, {name: each[..., 0] for name, each in finite.statistics.items()}, loss)
        return rules, values, _finite(finite, rules, values)

    rules = _rules(request, study.example_statistics(size), loss)
    if (
        isinstance(study, ConjugateStudy)
        and is_own_target
        and parameter == target.names[0]
        and is_summable(study, size, rules, loss)
    ):
        _check_named_rules(
            rules, study, loss, scalar.least_favourable_prior(study.model.family, loss, size) is not None
        )
        return rules, values, _scalar(study, size, target, loss, rules, values)

    _check_named_rules(rules, study, loss, has_minimax=False)
    refit = unfitted.plan_refit(study, request.method, context.limits)
    return rules, values, _simulated(request, SimulatedProblem(study, size, target, loss, rules, refit), truths)


def _warnings(risks: list[RuleRisk], model_has_prior: bool, is_exact: bool) -> list[Caveat]:
    figures = [value for each in risks for value in (*each.risks, *[each.max_risk] * is_exact)]
    warnings: list[Caveat] = []
    if any(math.isinf(value) for value in [*figures, *(each.bayes_risk for each in risks)]):
        warnings.append(
            {"code": "infinite-risk", "message": "A risk that is null is infinite, or grows without bound."}
        )
    if any(math.isnan(value) for value in figures):
        message = "A risk is null because the rule has no value for some data, or the loss has none at that truth."
        warnings.append({"code": "undefined-risk", "message": message})
    if not model_has_prior and any(math.isnan(each.bayes_risk) for each in risks):
        warnings.append({"code": "improper-prior", "message": "The prior is improper, so there is no Bayes risk."})
    return warnings


def prepare(request: RiskRequest, context: Context) -> Work:
    study, ignored = unfitted.build_study(request.model, request.job, context)
    rules, values, assess = _plan(request, study, context)

    def work(control: Control) -> Answer:
        with np.errstate(all="ignore"):
            risks, method, problem, own = assess(control)
        results = [
            {"name": rule.name, "risks": each.risks, "max_risk": each.max_risk, "bayes_risk": each.bayes_risk}
            | each.details
            for rule, each in zip(rules, risks, strict=True)
        ]
        warnings = [*ignored, *own, *_warnings(risks, study.has_prior, method == "exact")]
        shared = result_fields(request, method, warnings)
        return Answer(shared | {"truths": values, "rules": results, "minimax": None, **problem})

    return work


RISK = Operation(
    name="risk",
    summary="How good is a rule before I see data?",
    description=(
        "Each rule's expected loss at given truths, at worst, and over the prior: exact for models with one parameter "
        "and for finite problems, and otherwise simulated. Also the minimax rule, and a test's error rates."
    ),
    request=RiskRequest,
    result=RiskResult,
    prepare=prepare,
    examples={
        "Three estimators of a proportion": {
            "model": {"type": "binomial", "prior": {"type": "beta", "alpha": 4, "beta": 6}},
            "size": 10,
            "rules": [{"estimator": "mle"}, {"estimator": "bayes"}, {"estimator": "minimax"}],
            "truths": [0, 0.1, 0.3, 0.5, 0.9, 1],
        },
        "A finite problem": {
            "model": {"type": "finite", "states": ["dry", "wet"], "likelihood": [[0.8, 0.2], [0.3, 0.7]]},
            "loss": {"type": "matrix", "actions": ["walk", "drive"], "values": [[0, 3], [10, 3]]},
        },
        "The error rates of a test": {
            "model": {"type": "normal_mean", "sd": 2},
            "size": 9,
            "loss": {
                "type": "matrix",
                "hypotheses": ["mean == 0", "mean == 1"],
                "prior_probabilities": [0.7, 0.3],
                "actions": ["keep", "switch"],
                "values": [[0, 1], [2, 0]],
            },
        },
    },
)
