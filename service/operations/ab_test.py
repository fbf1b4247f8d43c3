"""`ab-test`: which arm is best."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from engine.control import Control
from engine.errors import InvalidInput, inside
from engine.families.base import ConjugateModel
from engine.questions.ab_test.arms import Arm, Belief, log_bayes_factor, prior_warnings, thompson_choices
from engine.questions.ab_test.comparison import compare_arms
from engine.summary import SummarySettings
from service.methods import Method, is_exact
from service.models.arms import MOST_ARMS, PARTS, ArmData, ArmPrior, Experiment, NamedArm, describe_parts
from service.models.base import INSTANT_VALUES
from service.operations.base import Answer, Context, Operation, OperationRequest, Work
from service.operations.requests import Quantiles
from service.operations.results import OperationResult, Summary, result_fields
from service.schema import Count, Probability, ResultSchema

INSTANT_ARMS = 5
INSTANT_DRAWS = 10_000
LIGHT_TAILED_SAMPLE = 5


class ObservedArm(NamedArm):
    """One arm of the experiment."""

    data: ArmData | None = None
    """If left out, the arm has only its prior."""


class AbTestRequest(Experiment, OperationRequest):
    """An experiment's arms, with what each has seen so far."""

    arms: Annotated[list[ObservedArm], Field(min_length=2, max_length=MOST_ARMS, fail_fast=True)]
    """The first is the control. Larger values are better."""
    method: Method | None = None
    """Only `auto` or `exact`, which are the same here."""
    level: Probability = 0.95
    """The probability that intervals hold."""
    quantiles: Quantiles | None = None
    """Probabilities at which to report quantiles."""
    choose: Annotated[Count, Field(ge=1, le=100_000)] | None = None
    """Return only `chosen`: this many arm names, each arm picked with its probability of being best."""


class ArmResult(ResultSchema):
    """How one arm stands. The comparisons with the control are null for the control itself."""

    name: str
    """As in the request."""
    prior: ArmPrior
    """The prior that was used, after any `prior_size`."""
    posterior: ArmPrior
    """The posterior, which can be sent back as this arm's next `prior`."""
    value: Summary
    """The arm's conversion rate, event rate, mean, or revenue per visitor."""
    probability_best: float
    """The probability that no arm has a larger value."""
    expected_loss: float | None
    """How far below the best arm's value this one's is expected to be. Null if that is infinite."""
    probability_beats_control: float | None
    """The probability that its value is larger than the control's."""
    difference: Summary | None
    """Its value minus the control's."""
    lift: Summary | None
    """Its value over the control's, minus one. For `mean` and `revenue` a ratio has no mean or sd: use the median."""


class AbTestResult(OperationResult):
    """How each arm stands, or which arms to show next."""

    arms: list[ArmResult] | None = None
    """In the order given. Left out with `choose`."""
    log_bayes_factor_10: float | None = None
    """Evidence for separate values against one shared value. Null if the arms' priors differ or are improper."""
    chosen: list[str] | None = None
    """With `choose`, the arms picked by Thompson sampling."""


def _arm(request: AbTestRequest, arm: ObservedArm, priors: list[Belief]) -> Arm:
    parts = PARTS[request.metric]
    with inside("data"):
        data: list[Any] = [None] * len(parts) if arm.data is None else arm.data.by_part(request.metric)
    models = [
        ConjugateModel(part.family, prior, seen.statistics(), seen.observations)
        if seen and seen.size()
        else ConjugateModel(part.family, prior, part.family.no_data)
        for part, prior, seen in zip(parts, priors, data, strict=True)
    ]
    for model in models:
        model.check_proper()
    return Arm(arm.name, models)


def prepare(request: AbTestRequest, context: Context) -> Work:
    if not is_exact(request.method):
        raise InvalidInput("An A/B test is always worked out exactly. Leave this out.", "method")
    arms = []
    for index, (arm, priors) in enumerate(zip(request.arms, request.priors(request.arms), strict=True)):
        with inside("arms", index):
            arms.append(_arm(request, arm, priors))

    def choose(control: Control) -> Answer:
        chosen = thompson_choices(arms, request.choose or 1, np.random.default_rng(request.chosen_seed()))
        return Answer(result_fields(request, "exact", []) | {"chosen": chosen})

    def compare(control: Control) -> Answer:
        settings = SummarySettings(request.level, request.quantiles or ())
        standings, warnings = compare_arms([arm.value for arm in arms], settings, control)
        results = [
            {
                "name": arm.name,
                "prior": describe_parts([part.describe_prior() for part in arm.parts]),
                "posterior": describe_parts([part.posterior.describe() for part in arm.parts]),
                **standing,
            }
            for arm, standing in zip(arms, standings, strict=True)
        ]
        shared = result_fields(request, "exact", prior_warnings(arms) + warnings)
        return Answer(shared | {"arms": results, "log_bayes_factor_10": log_bayes_factor(arms)})

    return choose if request.choose else compare


def _has_few_panels(request: AbTestRequest, arm: ObservedArm) -> bool:
    """Whether the arm's posterior is surely free of poles and heavy tails, which take milliseconds."""
    data = arm.data or ArmData()
    if request.metric == "conversion":
        has_default_prior = request.prior is None and arm.prior is None and request.prior_size is None
        return has_default_prior or 0 < (data.successes or 0) < (data.trials or 0)
    if request.metric == "count":
        return any(data.values or ())
    return request.metric == "mean" and (data.n or len(data.values or ())) >= LIGHT_TAILED_SAMPLE


def is_instant(request: AbTestRequest) -> bool:
    arms = request.arms
    if sum([len(arm.data.values or ()) for arm in arms if arm.data]) > INSTANT_VALUES:
        return False
    if request.choose:
        return request.choose * len(arms) <= INSTANT_DRAWS
    is_small = len(arms) <= INSTANT_ARMS and len(request.quantiles or ()) <= 20
    return is_small and all(_has_few_panels(request, arm) for arm in arms)


_CONVERSIONS = [
    {"name": "control", "data": {"successes": 120, "trials": 2400}},
    {"name": "new", "data": {"successes": 151, "trials": 2380}},
]

AB_TEST = Operation(
    name="ab-test",
    summary="Which arm?",
    description=(
        "Compares two to a hundred arms: the chance to be best and to beat the control, expected loss, difference "
        "and lift. All by quadrature, so the same request always gets the same answer."
    ),
    request=AbTestRequest,
    result=AbTestResult,
    prepare=prepare,
    examples={
        "Conversion rates": {"metric": "conversion", "arms": _CONVERSIONS},
        "Events per week": {
            "metric": "count",
            "arms": [
                {"name": "control", "data": {"values": [31, 26, 35]}},
                {"name": "new", "data": {"values": [160], "exposures": [4]}},
            ],
        },
        "Mean basket size": {
            "metric": "mean",
            "arms": [
                {"name": "control", "data": {"n": 410, "mean": 3.1, "sd": 1.9}},
                {"name": "new", "data": {"n": 395, "mean": 3.4, "sd": 2.2}},
            ],
        },
        "Revenue per visitor": {
            "metric": "revenue",
            "arms": [
                {"name": "control", "data": {"visitors": 5000, "orders": 210, "mean": 48.5, "sd": 21}},
                {"name": "new", "data": {"visitors": 5000, "orders": 198, "mean": 55.2, "sd": 26}},
            ],
        },
        "A prior from last year, capped": {
            "metric": "conversion",
            "arms": _CONVERSIONS,
            "prior": {"type": "beta", "alpha": 5000, "beta": 95000},
            "prior_size": 200,
        },
        "Choose arms for the next five visitors": {"metric": "conversion", "arms": _CONVERSIONS, "choose": 5},
    },
    is_instant=is_instant,
    has_batch_route=True,
)
