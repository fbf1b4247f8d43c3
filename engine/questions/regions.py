"""The exact probability of a condition on the parameters, where it comes down to intervals of one number."""

import ast
import itertools
import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution
from engine.distributions.categorical import Categorical
from engine.distributions.numerics import LARGEST, first_true, log_sum_exp, subdivided
from engine.distributions.transformed import Function
from engine.draws import Variable
from engine.language.expression import Expression, compile_expression
from engine.language.syntax import names_in
from engine.posterior import Contrast, Posterior, find_element

STEPS: set[type | str] = {ast.Mod, ast.FloorDiv, "floor", "ceil", "round"}
PERIODIC = STEPS | {"sin", "cos", "tan"}  # these can change sign more often than any grid shows
MOST_CROSSINGS = 64
MOST_WEIGHTS = 1_000_000  # of a linear form

_MAGNITUDES = 10.0 ** np.concatenate([np.arange(-300, -12, 12), np.arange(-12, 12, 0.125), np.arange(12, 301, 12)])
EVERY_SCALE = np.concatenate([-_MAGNITUDES, [0], _MAGNITUDES])


class Sides(NamedTuple):
    """The log probabilities that a condition holds and that it fails. Each keeps its digits however small."""

    holds: float
    fails: float


class LinearForm(NamedTuple):
    """An expression as `weights @ variable - bounds`, with a row for each of its elements."""

    variable: Variable
    weights: Floats
    bounds: Floats


class OneElement(NamedTuple):
    """The only element that an expression reads, and its exact distribution."""

    variable: Variable
    distribution: Distribution

    def function(self, expression: Expression, index: int = 0) -> Function:
        """The element at `index` of the expression's value, as a function of this element alone."""
        name, shape = self.variable.name, self.variable.shape
        return lambda x: expression({name: np.broadcast_to(x, (*shape, len(x))) if shape else x}).reshape(-1, len(x))[
            index
        ]


def one_element(posterior: Posterior, expression: Expression) -> OneElement | None:
    if len(expression.elements) != 1:
        return None
    variable, index = find_element(list(expression.inputs.values()), expression.elements[0])
    distribution = posterior.marginal(variable, index)
    return OneElement(variable, distribution) if distribution else None


def is_condition(expression: Expression) -> bool:
    match expression.syntax:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return True
    return False


def uses(expression: Expression, features: Collection[type | str]) -> bool:
    """Whether it has any of these kinds of syntax, or calls any of these functions."""
    return any(
        type(node) in features or (isinstance(node, ast.Call) and getattr(node.func, "id", "") in features)
        for node in ast.walk(expression.syntax)
    )


def gap(left: ast.expr, right: ast.expr, within: Expression) -> Expression:
    """`left - right`, for two parts of an expression."""
    return compile_expression(ast.BinOp(left, ast.Sub(), right), list(within.inputs.values()))


def log_probability(posterior: Posterior, condition: Expression) -> Sides | None:
    """None if it has to be simulated."""
    if single := one_element(posterior, condition):
        return log_probability_within(single, condition)
    match condition.syntax:
        case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() as sign], [right]):
            if contrast := linear_contrast(posterior, gap(left, right, condition)):
                distribution, threshold = contrast
                below, above = distribution.log_mass(-math.inf, threshold), distribution.log_mass(threshold, math.inf)
                return Sides(below, above) if isinstance(sign, ast.Lt | ast.LtE) else Sides(above, below)
    return None


def log_probability_within(single: OneElement, condition: Expression) -> Sides | None:
    distribution = single.distribution
    if isinstance(distribution, Categorical):
        holds, masses = single.function(condition)(distribution.values) != 0, distribution.log_probabilities
    else:
        pieces = intervals(single, condition)
        if pieces is None:
            return None
        ends, holds = pieces
        masses = np.array([distribution.log_mass(*pair) for pair in itertools.pairwise(ends.tolist())])
    return Sides(log_sum_exp(masses[holds]), log_sum_exp(masses[~holds]))


def intervals(single: OneElement, condition: Expression) -> tuple[Floats, np.ndarray] | None:
    """Rising ends that divide the support, and whether the condition holds between each two."""
    found = None if uses(condition, PERIODIC) else crossings(single, condition)
    if found is None:
        return None
    floor, ceiling = single.distribution.support
    ends = np.unique([floor, ceiling, *(x for x in found if floor < x < ceiling)])
    reach = 2 * max(map(abs, [1.0, *filter(math.isfinite, ends.tolist())]))
    near = np.clip(ends, -reach, reach)
    holds = single.function(condition)(near[:-1] / 2 + near[1:] / 2) != 0
    changes = np.concatenate([[True], holds[1:] != holds[:-1]])
    return np.append(ends[:-1][changes], ceiling), holds[changes]


def crossings(single: OneElement, condition: Expression) -> list[float] | None:
    """Every value at which a comparison in the condition may change its answer; None if there are too many.

    The zeros of what is squared or made absolute are found first. They mark turns too narrow for the grid to show,
    as in `abs(x - 3) < 1e-9`.
    """
    turns, comparisons, numbers = [], [], []
    for node in reversed(list(ast.walk(condition.syntax))):  # inner parts first
        match node:
            case ast.Compare(left, _, others):
                comparisons += list(itertools.pairwise([left, *others]))
            case ast.BinOp(inner, ast.Pow()) | ast.Call(ast.Name("abs" | "square" | "pow" | "sign"), [inner, *_]):
                turns.append((inner, ast.Constant(0)))
            case ast.Constant(int(number) | float(number)):
                numbers += [-float(number), float(number)]  # often crossings themselves, which saves a search
    found: list[float] = []
    grid = None
    for left, right in turns + comparisons:
        if (stated := _stated_value(left, right, single.variable)) is not None:
            found.append(stated)
            continue
        grid = _grid(single.distribution, numbers) if grid is None else grid
        found += _sign_changes(single.function(gap(left, right, condition)), np.union1d(grid, found))
        if len(found) > MOST_CROSSINGS:
            return None
    return found


def _stated_value(left: ast.expr, right: ast.expr, variable: Variable) -> float | None:
    """The number, if one side is a plain number and the other the element itself."""
    for element, number in (left, right), (right, left):
        match element.value if isinstance(element, ast.Subscript) else element, number:
            case ast.Name(variable.name), ast.Constant(int(value) | float(value)):
                return float(value)
            case ast.Name(variable.name), ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))):
                return -float(value)
    return None


def _grid(distribution: Distribution, extra: list[float]) -> Floats:
    """Fine where the mass is, and reaching every scale, so that a boundary in a far tail is found too."""
    nodes = np.clip(np.nan_to_num(distribution.nodes()), -LARGEST, LARGEST)
    return np.clip(np.concatenate([subdivided(nodes), EVERY_SCALE, extra]), *distribution.support)


def _sign_changes(function: Function, grid: Floats) -> list[float]:
    def state(x: Floats) -> Floats:
        return np.nan_to_num(np.sign(function(x)), nan=2)

    def first_change(cell: int) -> float:
        start, stop = grid[cell : cell + 2].tolist()
        just_after, just_before = state(np.array([math.nextafter(start, stop), math.nextafter(stop, start)]))
        if just_after != states[cell]:
            return start
        return stop if just_before == states[cell] else first_true(lambda x: state(x) != states[cell], start, stop)

    states = state(grid)
    return [first_change(cell) for cell in np.flatnonzero(np.diff(states))[: MOST_CROSSINGS + 1]]


def linear_contrast(posterior: Posterior, difference: Expression) -> Contrast | None:
    """The exact counterpart of comparing the scalar `difference` with zero, if it is linear in one vector."""
    form = linear_form(difference)
    return None if form is None else posterior.contrast(form.variable, form.weights[0], float(form.bounds[0]))


def linear_form(difference: Expression) -> LinearForm | None:
    variable, *others = difference.inputs.values()
    if others or _degree(difference.syntax, variable.name) != 1:
        return None
    names = set(difference.elements)
    read = [index for index, name in enumerate(variable.element_names) if name in names]
    if variable.size * len(read) > MOST_WEIGHTS:
        return None
    # A step in each element, far larger than any constant term so that the weights keep their digits; then the origin.
    step, points = 2.0**400, np.zeros((variable.size, len(read) + 1))
    points[read, range(len(read))] = step
    images = difference({variable.name: points.reshape(*variable.shape, -1)}).reshape(-1, len(read) + 1)
    if not np.isfinite(images).all() or len(images) * variable.size > MOST_WEIGHTS:
        return None
    weights = np.zeros((len(images), variable.size))
    weights[:, read] = (images[:, :-1] - images[:, -1:]) / step
    return LinearForm(variable, weights, -images[:, -1]) if weights.any() else None


def _degree(node: ast.expr, name: str) -> float:
    """As a polynomial in the variable; infinite if it may be anything else."""
    match node:
        case ast.Name(identifier):
            return float(identifier == name)
        case ast.Subscript(inner) | ast.UnaryOp(ast.USub() | ast.UAdd(), inner):
            return _degree(inner, name)
        case ast.Call(ast.Name("sum" | "mean"), [inner]):
            return _degree(inner, name)
        case ast.List(items):
            return max(_degree(item, name) for item in items)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return max(_degree(left, name), _degree(right, name))
        case ast.BinOp(left, ast.Mult() | ast.MatMult(), right):
            return _degree(left, name) + _degree(right, name)
        case ast.BinOp(left, ast.Div(), right) if name not in names_in(right):
            return _degree(left, name)
    return math.inf if name in names_in(node) else 0
