"""Choices among actions, under a table of losses or a loss written as an expression."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.distributions.base import Values
from engine.distributions.categorical import Categorical
from engine.draws import Variable
from engine.errors import InvalidInput
from engine.language.expression import Expression
from engine.posterior import Posterior
from engine.questions.decide.estimates import Decision, estimate
from engine.questions.decide.family_losses import RelativeSquared
from engine.questions.decide.losses import EstimationLoss
from engine.questions.decide.outcomes import Assignment, Expected, Outcomes, expected_from_draws, outcomes_of
from engine.questions.decide.states import States, check_exclusive, expected_losses
from engine.questions.quantities import exact_distribution
from engine.table import number_label

ACTION = Variable("action")
CLOSE = 2  # standard errors
GRID = 65  # actions tried across a range before the best of them is refined
SECTIONS = 40  # golden sections, which narrow a bracket to 4e-9 of its width
GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass
class MatrixLoss:
    names: Sequence[str]  # of the actions
    values: Floats  # [state][action]
    states: States | None  # if None, the states are the target's values 0, 1, 2, ...


@dataclass
class ExpressionLoss:
    expression: Expression
    actions: Sequence[float] | None
    bounds: tuple[float, float] | None  # of the action, if none are listed

    @property
    def names(self) -> list[str]:
        return [number_label(action) for action in self.actions or ()]

    def __call__(self, values: Assignment, action: Values) -> Floats:
        return self.expression({**values, ACTION.name: np.atleast_1d(action)})

    @property
    def elements(self) -> list[str]:
        return [name for name in self.expression.elements if name != ACTION.name]


Loss = EstimationLoss | MatrixLoss | ExpressionLoss


def names_read(target: Expression, loss: Loss) -> set[str]:
    """The variables that a decision depends on."""
    expressions = [target]
    if isinstance(loss, ExpressionLoss):
        expressions.append(loss.expression)
    elif isinstance(loss, MatrixLoss) and loss.states:
        expressions += [hypothesis.condition for hypothesis in loss.states.hypotheses]
    names = {name for expression in expressions for name in expression.names}
    return names | {loss.parameter} if isinstance(loss, RelativeSquared) else names


def decide(posterior: Posterior, target: Expression, loss: Loss) -> Decision:
    with np.errstate(all="ignore"):
        if isinstance(loss, EstimationLoss):
            return estimate(posterior, target, loss)
        if isinstance(loss, MatrixLoss):
            if loss.states:
                check_exclusive(posterior, loss.states)
            return choose_from_matrix(posterior, target, loss)
        outcomes = outcomes_of(posterior, loss.elements)
        if loss.actions is None:
            return _choose_in_range(outcomes, loss, posterior.control)
        return _choose_listed(outcomes, loss, loss.actions, posterior.control)


def _least(each: Sequence[Expected]) -> int | None:
    if any(math.isnan(expected.value) for expected in each):
        raise InvalidInput("The loss is undefined for some values that the posterior allows.", "loss", "expression")
    best = int(np.argmin([expected.value for expected in each]))
    return best if each[best].value < math.inf else None


def choose_from_matrix(posterior: Posterior, target: Expression, loss: MatrixLoss) -> Decision:
    # The last column is the loss of someone who knows the state.
    columns = np.column_stack([loss.values, loss.values.min(axis=1)])
    if loss.states:
        *each, informed = expected_losses(posterior, loss.states, columns)
    elif isinstance(distribution := exact_distribution(posterior, target), Categorical):
        *each, informed = map(Expected, distribution.probabilities @ _rows(columns, distribution.values))
    else:
        rows = _rows(columns, target(posterior.draws.by_variable))
        *each, informed = (expected_from_draws(posterior, column) for column in rows.T)
    best = int(np.argmin([expected.value for expected in each]))
    is_close = any(
        other.value - each[best].value < CLOSE * ((other.error or 0) + (each[best].error or 0))
        for other in each[:best] + each[best + 1 :]
    )
    information = max(each[best].value - informed.value, 0.0)
    return Decision(each[best], information, action=best, each_action=tuple(each), is_close=is_close)


def _rows(table: Floats, states: Floats) -> Floats:
    if not np.isin(states, np.arange(len(table))).all():
        detail = (
            f"The rows stand for the target's values 0 to {len(table) - 1}, but it takes others. Give `hypotheses`."
        )
        raise InvalidInput(detail, "loss", "values")
    return table[states.astype(int)]


def _choose_listed(outcomes: Outcomes, loss: ExpressionLoss, actions: Sequence[float], control: Control) -> Decision:
    each = tuple(_expect_action(outcomes, loss, action, control) for action in actions)
    best = _least(each)
    if best is None:
        return Decision(Expected(math.inf), math.nan, each_action=each)

    def regret(values: Assignment) -> Floats:
        least = chosen = loss(values, actions[best])
        for action in actions:
            control.check()
            least = np.fmin(least, loss(values, action))
        return chosen - least

    is_close = False
    if each[best].error and len(actions) > 1:
        # The two are averaged over the same draws, so their difference is far better known than either.
        second = actions[int(np.argsort([expected.value for expected in each], kind="stable")[1])]
        lead = outcomes.expect(lambda values: loss(values, second) - loss(values, actions[best]))
        is_close = lead.value < CLOSE * (lead.error or 0)
    return Decision(each[best], outcomes.expect(regret).value, actions[best], None, best, each, is_close)


def _expect_action(outcomes: Outcomes, loss: ExpressionLoss, action: float, control: Control) -> Expected:
    control.check()
    return outcomes.expect(lambda values: loss(values, action))


def _choose_in_range(outcomes: Outcomes, loss: ExpressionLoss, control: Control) -> Decision:
    from scipy.optimize import minimize_scalar

    def average(action: float) -> float:
        control.check()
        return outcomes.average(lambda values: loss(values, action))

    points, weights = outcomes.sketch()
    assert loss.bounds is not None
    grid = np.linspace(*loss.bounds, GRID)
    sketched = np.array([loss(points, action) @ weights for action in grid])
    if np.isnan(sketched).all():
        _least([Expected(math.nan)])
    nearest = int(np.nanargmin(sketched))
    low, high = grid[max(nearest - 1, 0)], grid[min(nearest + 1, GRID - 1)]
    # Measured from the grid point, since the search's own tolerance is relative to the size of its argument.
    search = minimize_scalar(
        lambda shift: average(grid[nearest] + shift),
        bounds=(low - grid[nearest], high - grid[nearest]),
        options={"xatol": 1e-12 * (high - low), "maxiter": 100},
    )
    found = grid[nearest] + search.x
    # The least loss often lies at a corner that the search only nears: an end of the range, or a whole number.
    corners = [corner for corner in (low, high, round(found)) if abs(corner - found) < 1e-5 * (high - low)]
    best = float(min([*(corner for corner in corners if low <= corner <= high), found], key=average))
    expected = _expect_action(outcomes, loss, best, control)
    if _least([expected]) is None:
        return Decision(expected, math.nan)

    def regret(values: Assignment) -> Floats:
        return np.fmax(loss(values, best) - _least_in_range(loss, values, grid, control), 0)

    return Decision(expected, outcomes.expect(regret, rough=True).value, best)


def _least_in_range(loss: ExpressionLoss, values: Assignment, grid: Floats, control: Control) -> Floats:
    """The least loss for each of the values: golden sections, all at once, around the best point of the grid."""
    control.check()
    tried = np.nan_to_num([loss(values, action) for action in grid], nan=math.inf, posinf=math.inf)
    nearest, least = tried.argmin(axis=0), tried.min(axis=0)
    # `kept` lies between `near` and `far`, closer to `near`.
    near, far = grid[np.maximum(nearest - 1, 0)], grid[np.minimum(nearest + 1, len(grid) - 1)]
    kept = far + GOLDEN * (near - far)
    height = loss(values, kept)
    for _ in range(SECTIONS):
        trial = near + GOLDEN * (far - near)
        trial_height = loss(values, trial)
        is_better = trial_height < height
        near, far = np.where(is_better, kept, trial), np.where(is_better, far, near)
        kept, height = np.where(is_better, trial, kept), np.where(is_better, trial_height, height)
    return np.fmin(least, height)
