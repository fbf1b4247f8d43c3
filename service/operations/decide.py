"""`decide`: the action that minimises posterior expected loss."""

import ast
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from engine.control import Control
from engine.draws import Variable
from engine.errors import Caveat, InvalidInput, inside
from engine.families.base import ConjugateModel
from engine.families.standardised import StandardisedModel
from engine.model import Model
from engine.posterior import Posterior
from engine.questions.decide import actions
from engine.questions.decide.estimates import Decision
from engine.questions.decide.future import observation_of, row_variables, with_each_row, with_observation
from engine.questions.decide.losses import EstimationLoss, ZeroOne
from engine.samplers.run import Interest
from engine.simulation.rows import NewRows
from engine.table import Table
from service.models.examples import MODEL_EXAMPLES
from service.models.losses import Loss, Subject, build_loss, check_can_choose
from service.operations.base import Answer, Context, Operation, Work
from service.operations.predict import NewData
from service.operations.requests import FitRequest
from service.operations.results import OperationResult, shared_fields
from service.schema import ResultSchema

MOST_ROWS = 100_000
INSTANT_CELLS = 200


class DecideRequest(FitRequest):
    """A model, and what a wrong action costs."""

    loss: Loss | None = None
    """What a wrong action costs. By default `squared`, or `zero_one` for a finite model."""
    target: str | None = None
    """An expression for the number to estimate. By default the first parameter, or with `new` the observation."""
    new: NewData | None = None
    """Data to come. The observed column's name, or `y` in a conjugate model, then means a future observation."""


class ActionResult(ResultSchema):
    """One of the listed actions."""

    name: str
    """As listed; a number is written out."""
    expected_loss: float | None
    """Its posterior expected loss. Null if that is infinite."""
    expected_loss_error: float | None
    """If simulated, the Monte Carlo standard error."""


class Choice(ResultSchema):
    """The best action, and what it is expected to cost."""

    estimate: float | None
    """The best action, if actions are numbers. Null if every one has an infinite expected loss."""
    estimate_error: float | None
    """If an estimate was simulated, its Monte Carlo standard error."""
    action: str | None
    """The name of the best action, if they are listed; under `zero_one`, of a finite model's likeliest state."""
    expected_loss: float | None
    """Its posterior expected loss. Null, with a warning, if that is infinite."""
    expected_loss_error: float | None
    """If simulated, the Monte Carlo standard error."""
    expected_value_of_perfect_information: float | None
    """How much of that loss would be saved by knowing the truth first: the most that more data could be worth."""
    actions: list[ActionResult] | None
    """Every listed action, in the order given."""


class DecideResult(Choice, OperationResult):
    """With several rows in `new`, the choices are in `rows` alone."""

    rows: list[Choice] | None
    """With `new`, the choice for each of its rows."""


class Future(NamedTuple):
    variables: tuple[Variable, ...]
    posteriors: Callable[[Posterior, set[str]], Iterable[Posterior]]  # one for each row, with the variables named


def _future(new: NewData | None, model: Model, context: Context) -> Future:
    if new is None:
        return Future((), lambda posterior, names: [posterior])
    if isinstance(model, ConjugateModel):
        size = new.size(model.family)
        model.family.predictive(model.posterior, size)  # refuses a model that cannot predict
        return Future((observation_of(model),), lambda fit, names: [with_observation(fit, model, size, names)])
    if isinstance(model, StandardisedModel):
        raise InvalidInput("This model says nothing of the data's location and scale, so cannot predict them.", "new")
    table = new.table(context) or Table({})
    with inside("new"):
        if new.missing == "drop":
            raise InvalidInput("Choices come in the order of the rows, so leave out incomplete ones.", "missing")
        rows = NewRows(model.program(), table)
        if rows.axis.size > MOST_ROWS:
            raise InvalidInput(f"There are {rows.axis.size:,} rows to decide for, and the limit is {MOST_ROWS:,}.")
    return Future(row_variables(rows, model.variables), lambda fit, names: with_each_row(fit, rows, names))


def _choice(decision: Decision, loss: actions.Loss, states: Sequence[str]) -> dict[str, Any]:
    names = None if isinstance(loss, EstimationLoss) else loss.names
    listed = [
        {"name": name, "expected_loss": value, "expected_loss_error": error}
        for name, (value, error) in zip(names or (), decision.each_action, strict=True)
    ]
    chosen = None if names is None or decision.action is None else names[decision.action]
    if states and isinstance(loss, ZeroOne):
        chosen = states[int(decision.estimate)]
    return {
        "estimate": decision.estimate,
        "estimate_error": decision.estimate_error,
        "action": chosen,
        "expected_loss": decision.expected_loss.value,
        "expected_loss_error": decision.expected_loss.error,
        "expected_value_of_perfect_information": decision.information,
        "actions": listed or None,
    }


def _warnings(decisions: list[Decision]) -> list[Caveat]:
    warnings: list[Caveat] = []
    losses = [loss.value for each in decisions for loss in (each.expected_loss, *each.each_action)]
    if any(map(math.isinf, [*losses, *(each.information for each in decisions)])):
        message = (
            "An expected loss that is null is infinite, or has tails too heavy to compute. "
            "A bounded loss, a firmer prior or more data would make it finite."
        )
        warnings.append({"code": "infinite-expected-loss", "message": message})
    if any(decision.is_close for decision in decisions):
        message = "Another action's expected loss is within Monte Carlo error of the best. Ask for more `draws`."
        warnings.append({"code": "close-call", "message": message})
    return warnings


def prepare(request: DecideRequest, context: Context) -> Work:
    model, fit = request.plan(context)
    future = _future(request.new, model, context)
    subject = Subject(model, future.variables)
    target = subject.target(request.target)
    loss = build_loss(request.loss, subject, target)
    check_can_choose(loss)
    states = model.states if ast.unparse(target.syntax) == "state" else ()

    names = actions.names_read(target, loss) | {variable.name for variable in future.variables[:1]}
    # So that `auto` checks the draws of the target too.
    interest = Interest(quantities={"target": target} if request.target and not request.new else {})

    def work(control: Control) -> Answer:
        posterior = fit(control, interest)
        decisions = [actions.decide(each, target, loss) for each in future.posteriors(posterior, names)]
        choices = [_choice(decision, loss, states) for decision in decisions]
        warnings = {warning["message"]: warning for warning in [*posterior.warnings, *_warnings(decisions)]}
        only = choices[0] if len(choices) == 1 else dict.fromkeys(Choice.model_fields)
        own = {"warnings": list(warnings.values()), **only, "rows": choices if request.new else None}
        return Answer(shared_fields(request, posterior) | own)

    return work


def is_instant(request: DecideRequest) -> bool:
    if request.target or request.new or not request.has_instant_fit() or request.model is None:
        return False
    loss = request.loss
    if loss and loss.type == "matrix":
        return request.model.type == "finite" and not loss.hypotheses and sum(map(len, loss.values)) <= INSTANT_CELLS
    return loss is None or loss.type in ("squared", "zero_one")


_RATE = MODEL_EXAMPLES["A conversion rate"]

DECIDE = Operation(
    name="decide",
    summary="What should I do?",
    description="The estimate or action with the least posterior expected loss, and what more information is worth.",
    request=DecideRequest,
    result=DecideResult,
    prepare=prepare,
    examples={
        "An estimate, when too low costs three times as much as too high": {
            "model": _RATE,
            "loss": {"type": "quantile", "probability": 0.75},
        },
        "An estimate of the log odds": {"model": _RATE, "target": "logit(p)", "loss": {"type": "kl"}},
        "Launch or wait": {
            "model": _RATE,
            "loss": {
                "type": "matrix",
                "hypotheses": ["p <= 0.4", "p > 0.4"],
                "actions": ["wait", "launch"],
                "values": [[0, 50], [20, 0]],
            },
        },
        "How much stock to order for a week": {
            "model": {"type": "poisson", "data": {"values": [3, 5, 2, 6, 4]}},
            "new": {"exposure": 7},
            "loss": {
                "type": "expression",
                "expression": "2 * action - 5 * min(action, y)",
                "range": {"lower": 0, "upper": 100},
            },
        },
    },
    is_instant=is_instant,
)
