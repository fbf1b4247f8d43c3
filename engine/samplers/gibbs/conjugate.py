"""Steps that draw a parameter exactly from its full conditional, where that is a normal, gamma, beta or Dirichlet."""

import math

from engine.draws import Axis
from engine.graph import build
from engine.graph.build import ONE, ZERO
from engine.graph.nodes import Node
from engine.language.laws import Dirichlet
from engine.language.program import Parameter
from engine.language.values import Value, fold_last, repeat_last, size_of, sum_last
from engine.samplers.gibbs.conditionals import LOG, LOG_COMPLEMENT, Conditional, Form
from engine.samplers.gibbs.sweep import Sweep

# Densities take it that a draw never lands on a bound, as one of a small shape would by rounding.
_LEAST, _NEARLY_ONE = 1e-300, 1 - 2**-53


def add_conjugate_step(sweep: Sweep, parameter: Parameter, log_density: Node) -> str | None:
    """Returns the family of the conditional, or None if it has none and no step was added."""
    x, bounds = parameter.value.node, parameter.bounds
    is_simplex = isinstance(parameter.law, Dirichlet)
    if parameter.ordered or bounds.whole:
        return None
    if is_simplex and len(parameter.value.axes) == 1:  # `categorical` rescales its probabilities, needlessly here
        [log_density] = build.substitute([log_density], {build.total(x): ONE})
    form = Conditional(log_density, x, by_cases=True).form()
    if form is None:
        return None
    support = tuple(end and end.node for end in (bounds.lower, bounds.upper))
    powers = [function for function in form if not isinstance(function, str)]
    if is_simplex:
        if form.keys() - {LOG}:
            return None
        family, drawn = "dirichlet", draw_dirichlet(sweep, _shape(form, LOG), parameter.value.axes)
    elif support == (None, None) and 2 in form and form.keys() <= {1, 2}:
        family, drawn = "normal", _normal(sweep, form, x.size)
    elif support == (ZERO, None) and len(powers) == 1 and LOG_COMPLEMENT not in form:
        family, drawn = "gamma" if powers[0] > 0 else "inverse_gamma", _gamma(sweep, form, powers[0], x.size)
    elif support == (ZERO, ONE) and not powers:
        family, drawn = "beta", _beta(sweep, form, x.size)
    else:
        return None
    # An improper conditional has no draw. The chain then stays where it is, and is reported as stuck.
    sweep.step({x: build.where(build.less(build.absolute(drawn), math.inf), drawn, x)})
    return family


def _normal(sweep: Sweep, form: Form, size: int) -> Node:
    variance = build.divide(-0.5, form[2])
    return build.add(
        build.multiply(form.get(1, ZERO), variance), build.multiply(build.sqrt(variance), sweep.normal(size))
    )


def _shape(form: Form, function: str) -> Node:
    return build.add(form.get(function, ZERO), 1.0)


def _gamma(sweep: Sweep, form: Form, power: float, size: int) -> Node:
    """The parameter to this power is gamma: 1 for a rate or a precision, -1 for a variance, -2 for an sd."""
    log_variate = sweep.log_gamma(build.divide(_shape(form, LOG), power), size)
    log_value = build.divide(build.subtract(log_variate, build.log(build.negate(form[power]))), power)
    return _above_zero(build.exp(log_value))


def _beta(sweep: Sweep, form: Form, size: int) -> Node:
    first, second = (sweep.log_gamma(_shape(form, function), size) for function in (LOG, LOG_COMPLEMENT))
    return build.minimum(_above_zero(build.inv_logit(build.subtract(first, second))), _NEARLY_ONE)


def draw_dirichlet(sweep: Sweep, shapes: Node, axes: tuple[Axis, ...]) -> Node:
    logs, last = Value(sweep.log_gamma(shapes, size_of(axes)), axes), axes[-1]
    largest = repeat_last(fold_last(build.maximum, logs), last)
    weights = Value(build.exp(build.subtract(logs.node, largest.node)), axes)
    return _above_zero(build.divide(weights.node, repeat_last(sum_last(weights), last).node))


def _above_zero(values: Node) -> Node:
    return build.add(values, _LEAST)  # unlike a maximum, this keeps a NaN
