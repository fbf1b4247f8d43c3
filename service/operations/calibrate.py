"""`calibrate`: how often an analysis would be right."""

import itertools
import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from engine.control import Control
from engine.errors import Caveat, ImproperPrior, InvalidInput, inside
from engine.language.expression import Expression, compile_expression
from engine.questions.calibrate.batches import Region, run_batches
from engine.questions.calibrate.conjugate import ConjugateTrial
from engine.questions.calibrate.experiments import DIFFERENCE, LIFT, ExperimentTrial
from engine.questions.calibrate.one_by_one import run_one_by_one
from engine.questions.calibrate.plan import Plan, Side, StopRule, Tally, proportion
from engine.questions.calibrate.search import Goal, Run, solve
from engine.questions.studies.base import NEEDS_TRUTH, read_truth
from engine.questions.studies.exact import ConjugateStudy
from engine.questions.support import read_hypothesis
from service.methods import Method, is_exact
from service.models.designs import Design
from service.models.losses import Subject
from service.models.numbers import Many
from service.models.union import AnyModel
from service.operations import unfitted
from service.operations.base import Answer, Context, Operation, OperationRequest, Work
from service.operations.results import OperationResult, result_fields
from service.operations.unfitted import Replications, Size, StatedTruth
from service.schema import Positive, Probability, RequestSchema, ResultSchema

MOST_LOOKS = 10_000
# Where a search for the size starts. Small designs are the slow ones, and may have too few orders to analyse.
FIRST_SIZE_TRIED, FIRST_SIZE_OF_A_DESIGN = 100, 1_000_000
LARGEST_SIZE_TRIED = 10**12


class StopWhen(RequestSchema):
    """A rule for ending the study at a look."""

    hypothesis: str
    """A condition on the parameters, such as `p > 0.5`; in a design, on `difference` or `lift`."""
    probability: Probability
    """Stop, and conclude the hypothesis, once its posterior probability is at least this."""
    two_sided: bool = False
    """Also stop, and conclude the opposite, once that has this probability."""


class SolveFor(RequestSchema):
    """What to search for, and the one goal that it must meet."""

    quantity: Literal["size", "probability"]
    """The least `size`, with each look keeping its share of it; or the `probability` of `stop_when`."""
    stop_probability: Probability | None = None
    """Stop at least this often: the power, if the hypothesis is true."""
    wrong_stop_probability: Probability | None = None
    """Stop wrongly at most this often."""
    width: Positive | None = None
    """Have intervals no wider than this on average."""

    def goal(self, plan: Plan) -> Goal:
        goals = [(name, value) for name, value in self if name != "quantity" and value is not None]
        if len(goals) != 1:
            raise InvalidInput("Give one of `stop_probability`, `wrong_stop_probability` and `width`.", "solve_for")
        ((measure, value),) = goals
        if measure == "width" and (self.quantity != "size" or plan.side != "both"):
            raise InvalidInput("A width is a goal for the `size`, with two-sided intervals.", "solve_for", "width")
        if measure != "width" and plan.stop is None:
            raise InvalidInput("This goal is about stopping, so say when to stop.", "stop_when")
        return Goal(self.quantity, measure, value)


class CalibrateRequest(OperationRequest):
    """An analysis, and the studies to try it on."""

    model: AnyModel | None = None
    """The model and prior to try. A table's rows serve as the design of the simulated data."""
    job: str | None = None
    """The id or name of a `sample` job that succeeded, whose model and prior are tried. Its fit is not used."""
    design: Design | None = None
    """An A/B test to try. Give one of `model`, `job` and this."""
    method: Method | None = None
    """How each simulated data set is fitted. By default `auto`."""
    size: Size | None = None
    """The most observations taken, in each arm of a design. By default the last look, or the rows of the table."""
    truth: StatedTruth | None = None
    """The true value of each parameter or element, or of each arm. If left out, truths are drawn from the prior."""
    target: str | None = None
    """An expression for the number whose interval is judged. By default the first parameter, or `difference`."""
    level: Probability = 0.95
    """The probability that intervals hold."""
    side: Side = "both"
    """A central interval, or a `lower` or an `upper` bound alone."""
    looks: Annotated[Many[Size], Field(min_length=1, max_length=MOST_LOOKS)] | None = None
    """The rising sample sizes at which the data are looked at. There is always a look at `size`."""
    stop_when: StopWhen | None = None
    """When to stop at a look. The interval is judged where the study ends."""
    replications: Replications | None = None
    """How many studies to simulate. By default 10,000, or fewer if each must be fitted by itself."""
    solve_for: SolveFor | None = None
    """Search for the size or the threshold that meets a goal, and report the results there."""


class Look(ResultSchema):
    """One look at the data."""

    size: int
    """The sample size."""
    stop_probability: float
    """The probability of having stopped by now."""
    stop_probability_error: float
    """Its Monte Carlo standard error."""


class CalibrateResult(OperationResult):
    """Each `…_error` is the Monte Carlo standard error of the figure that it is named for."""

    replications: int
    """How many simulated studies the figures rest on."""
    size: int
    """The most observations taken: as given, or as solved for."""
    probability: float | None
    """The threshold of `stop_when`: as given, or as solved for."""
    coverage: float
    """How often the interval held the truth."""
    coverage_error: float
    """The error of `coverage`."""
    bias: float | None
    """The average of the posterior mean less the truth. Null if the posterior may have no mean."""
    bias_error: float | None
    """The error of `bias`."""
    width: float | None
    """The interval's average width. Null for a one-sided bound."""
    width_error: float | None
    """The error of `width`."""
    stop_probability: float
    """How often `stop_when` was met at some look, the last included."""
    stop_probability_error: float
    """The error of `stop_probability`."""
    wrong_stop_probability: float
    """How often, among all the studies, it was met by a conclusion that was false."""
    wrong_stop_probability_error: float
    """The error of `wrong_stop_probability`."""
    mean_size: float
    """The average sample size at which the study ended."""
    mean_size_error: float | None
    """The error of `mean_size`."""
    looks: list[Look] | None
    """With `stop_when`, how soon the studies stopped."""


class Trial(NamedTuple):
    plan: Plan
    run: Run
    replications: int
    warnings: list[Caveat]
    largest_size: int = LARGEST_SIZE_TRIED


def _sizes(request: CalibrateRequest, own_size: int | None) -> tuple[int, ...]:
    looks = request.looks or []
    for index, (before, look) in enumerate(itertools.pairwise(looks), 1):
        if look <= before:
            raise InvalidInput("Each look must be at a larger sample size than the one before.", "looks", index)
    searches = request.solve_for is not None and request.solve_for.quantity == "size"
    first = FIRST_SIZE_OF_A_DESIGN if request.design else FIRST_SIZE_TRIED
    size = request.size or max(looks, default=0) or own_size or (first if searches else None)
    if size is None:
        raise InvalidInput("Give the sample `size`, or the `looks`.", "size")
    if looks and looks[-1] > size:
        raise InvalidInput("A look cannot come after `size`.", "looks", len(looks) - 1)
    return tuple(sorted({*looks, size}))


def _plan(
    request: CalibrateRequest, target: Expression, compile: Callable[[str], Expression], size: int | None
) -> Plan:
    stop, when = None, request.stop_when
    if when:
        with inside("stop_when"):
            with inside("hypothesis"):
                condition = compile(when.hypothesis)
            if read_hypothesis(condition, "hypothesis").difference is not None:
                detail = "One value of a continuous parameter has no probability. State a range, or use `two_sided`."
                raise InvalidInput(detail, "hypothesis")
            if when.two_sided and when.probability <= 0.5:
                raise InvalidInput("With `two_sided`, this must be above a half.", "probability")
        stop = StopRule(condition, when.probability, when.two_sided)
    return Plan(_sizes(request, size), target, request.level, request.side, stop)


def _design_trial(request: CalibrateRequest, design: Design, context: Context) -> Trial:
    def compile(text: str) -> Expression:
        try:
            return compile_expression(text, (DIFFERENCE, LIFT))
        except InvalidInput as fault:
            hint = "A design has `difference` and `lift`: the second arm wins if `difference > 0`."
            raise InvalidInput(f"{fault.detail} {hint}", *fault.path) from None

    if request.target not in (None, DIFFERENCE.name, LIFT.name):
        raise InvalidInput("The target of a design is `difference` or `lift`.", "target")
    if not is_exact(request.method):
        raise InvalidInput("A design is analysed exactly, as `ab-test` does it. Leave this out.", "method")
    arms = design.simulated_arms(request.truth, context.limits)
    plan = _plan(request, compile(request.target or DIFFERENCE.name), compile, None)
    region = plan.stop and Region.of(plan.stop.condition, (-math.inf, math.inf))
    if plan.stop and not region:
        raise InvalidInput("State this as ranges of `difference` alone, or of `lift`.", "stop_when", "hypothesis")
    count = request.replications or unfitted.BATCHED_REPLICATIONS

    def run(plan: Plan, control: Control) -> Tally:
        return run_batches(ExperimentTrial(arms, plan, region, control), count, request.chosen_seed(), control)

    return Trial(plan, run, count, [])


def _model_trial(request: CalibrateRequest, context: Context) -> Trial:
    study, warnings = unfitted.build_study(request.model, request.job, context)
    refit, subject = unfitted.plan_refit(study, request.method, context.limits), Subject(study.model)
    plan = _plan(request, subject.target(request.target), subject.compile, study.size)
    study.check_sizes(plan.sizes)
    if request.truth is None and not study.has_prior:
        raise ImproperPrior(NEEDS_TRUTH, "model", "prior")
    with inside("truth"):
        truth = None if request.truth is None else study.complete(read_truth(request.truth, study.model))
    batched = ConjugateTrial.if_possible(study, truth, plan) if isinstance(study, ConjugateStudy) else None
    count = request.replications or (unfitted.BATCHED_REPLICATIONS if batched else unfitted.default_replications(study))

    def run(plan: Plan, control: Control) -> Tally:
        if batched:
            return run_batches(batched.under(plan), count, request.chosen_seed(), control)
        return run_one_by_one(study, truth, plan, refit, count, request.chosen_seed(), control)

    return Trial(plan, run, count, warnings, min(study.largest_size(), LARGEST_SIZE_TRIED))


def _describe(plan: Plan, tally: Tally) -> dict[str, Any]:
    count = tally.size.count
    result: dict[str, Any] = {"replications": count, "size": plan.sizes[-1], "probability": None, "looks": None}
    for name, (value, error) in tally.measures(plan).items():
        result |= {name: value, f"{name}_error": error}
    if plan.stop:
        shares = [proportion(stopped, count) for stopped in tally.stops.cumsum().tolist()]
        result["probability"] = plan.stop.probability
        result["looks"] = [
            {"size": size, "stop_probability": value, "stop_probability_error": error}
            for size, (value, error) in zip(plan.sizes, shares, strict=True)
        ]
    return result


def _warnings(trial: Trial, tally: Tally) -> list[Caveat]:
    warnings = list(trial.warnings)
    if left_out := trial.replications - tally.size.count:
        message = f"The fit did not converge for {left_out} simulated data sets, which are left out of every figure."
        warnings.append({"code": "fits-failed", "message": message})
    if not math.isfinite(tally.bias.mean):
        message = "The target's posterior has no mean for some data, so the bias does not exist."
        warnings.append({"code": "missing-moment", "message": message})
    return warnings


def prepare(request: CalibrateRequest, context: Context) -> Work:
    if sum(each is not None for each in (request.model, request.job, request.design)) != 1:
        raise InvalidInput("Give one of `model`, `job` and `design`.", "model")
    trial = _design_trial(request, request.design, context) if request.design else _model_trial(request, context)
    goal = request.solve_for and request.solve_for.goal(trial.plan)

    def work(control: Control) -> Answer:
        if goal:
            plan, tally = solve(trial.plan, goal, trial.run, trial.largest_size, control)
        else:
            plan, tally = trial.plan, trial.run(trial.plan, control)
        return Answer(result_fields(request, "simulation", _warnings(trial, tally)) | _describe(plan, tally))

    return work


_WINNER = {"hypothesis": "difference > 0", "probability": 0.95}

CALIBRATE = Operation(
    name="calibrate",
    summary="How often would this analysis be right?",
    description=(
        "Simulates data from a stated truth or from the prior, runs the analysis on them, and reports coverage, bias "
        "and how a stopping rule behaves. It can search for the size or the threshold that meets a goal."
    ),
    request=CalibrateRequest,
    result=CalibrateResult,
    prepare=prepare,
    examples={
        "The coverage of an interval for a rare event": {
            "model": {"type": "binomial"},
            "truth": {"p": 0.02},
            "size": 50,
            "seed": 1,
        },
        "How many users an A/B test needs": {
            "design": {"metric": "conversion"},
            "truth": {"control": 0.05, "variant": 0.06},
            "stop_when": _WINNER,
            "solve_for": {"quantity": "size", "stop_probability": 0.8},
            "replications": 2000,
            "seed": 1,
        },
        "What peeking costs": {
            "design": {"metric": "conversion"},
            "truth": {"control": 0.05, "variant": 0.05},
            "looks": [1000, 2000, 3000, 4000, 5000],
            "stop_when": _WINNER,
            "seed": 1,
        },
    },
)
