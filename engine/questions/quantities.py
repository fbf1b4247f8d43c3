"""The posterior of a function of the parameters: exact where one element decides it, else from the draws."""

import ast
from collections.abc import Mapping

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution
from engine.distributions.categorical import Categorical
from engine.distributions.transformed import Transformed
from engine.draws import Draws
from engine.graph.nodes import ELEMENTWISE, in_order
from engine.language.expression import Expression
from engine.posterior import Posterior, check_stored_values
from engine.questions.regions import STEPS, OneElement, is_condition, log_probability_within, one_element, uses
from engine.summary import Summary, SummarySettings

JUMPS: set[type | str] = {*STEPS, ast.Compare, ast.IfExp, ast.BoolOp, ast.Not, "where", "sign"}
MOST_EXACT_ELEMENTS = 100  # of a vector quantity; each costs a millisecond or so


def exact_distribution(posterior: Posterior, expression: Expression, index: int = 0) -> Distribution | None:
    """Of the element at `index` of the expression's value, or None if it has to be simulated."""
    if not expression.names:
        constant = expression({}).reshape(-1, 1)[index]
        return Categorical(constant, np.zeros(1)) if np.isfinite(constant).all() else None
    variable = expression.variable("")
    if isinstance(expression.syntax, ast.Name):
        return posterior.marginal(next(iter(expression.inputs.values())), index)
    single = _matching_element(posterior, expression, index) if variable.axes else one_element(posterior, expression)
    if single is None:
        return None
    distribution, function = single.distribution, single.function(expression, index)
    if isinstance(distribution, Categorical):
        images = function(distribution.values)
        return distribution.mapped(images) if np.isfinite(images).all() else None
    if isinstance(expression.syntax, ast.Subscript) and isinstance(expression.syntax.value, ast.Name):
        return distribution
    if is_condition(expression) and not variable.axes:
        sides = log_probability_within(single, expression)
        return None if sides is None else Categorical.weighted(np.array(sides[::-1]))
    return None if uses(expression, JUMPS) else Transformed.if_monotone(distribution, function)


def _matching_element(posterior: Posterior, expression: Expression, index: int) -> OneElement | None:
    """The element behind one of a vector quantity's, if the expression works element by element on one vector."""
    variable, *others = expression.inputs.values()
    is_elementwise = all(node.op in ELEMENTWISE or not node.inputs for node in in_order([expression.value.node]))
    if others or not is_elementwise or variable.size > MOST_EXACT_ELEMENTS:
        return None
    distribution = posterior.marginal(variable, index if variable.size > 1 else 0)
    return OneElement(variable, distribution) if distribution else None


def quantity_draws(posterior: Posterior, expressions: Mapping[str, Expression]) -> Draws:
    """The value of each expression at each of the posterior's draws."""
    draws = posterior.draws
    variables = tuple(expression.variable(name) for name, expression in expressions.items())
    check_stored_values(sum(variable.size for variable in variables) * draws.values[0].size, posterior.limits)
    parts: list[Floats] = []
    for expression in expressions.values():
        posterior.control.check()
        parts.append(expression(draws.by_variable).reshape(-1, *draws.values.shape[1:]))
    return Draws(variables, np.concatenate(parts))


def summarise_quantities(
    posterior: Posterior, expressions: Mapping[str, Expression], settings: SummarySettings
) -> dict[str, Summary]:
    """A summary of each element of each expression, by name."""
    exact: dict[str, Summary] = {}
    simulated: dict[str, Expression] = {}
    for name, expression in expressions.items():
        for index, element in enumerate(expression.variable(name).element_names):
            posterior.control.check()
            if distribution := exact_distribution(posterior, expression, index):
                exact[element] = distribution.summary(settings)
            else:
                simulated[name] = expression
    posterior.warn_of_missing_moments(exact)
    if not simulated:
        return exact
    summaries = posterior.summarise_draws(quantity_draws(posterior, simulated), settings) | exact
    return {element: summaries[element] for n, e in expressions.items() for element in e.variable(n).element_names}
