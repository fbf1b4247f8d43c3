"""Turns an arm's value into the table of panels that the kernels integrate."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.distributions.continuous import Beta, Gamma, StudentT
from engine.errors import InvalidInput
from engine.kernels import panel_fit
from engine.kernels.panel_fit import Curve, fit_panels
from engine.kernels.panels import COLUMNS, FAR
from engine.questions.ab_test.arms import Revenue, Value, product_sd

NEGLIGIBLE = 1e-16  # the tail mass that tables leave out, which keeps six digits in probabilities down to 1e-9
DEEPEST = 1e-300
# Student's t has a mean above one degree of freedom, but below this its tails count beyond the range of doubles.
LEAST_DF_FOR_LOSS = 1.12
LEAST_SHAPE_FOR_RATIO = 0.05  # below this, so does the mass at zero
FINEST_SCALE = 1e-13  # of a value's distance from the origin
CLEAR_OF_ZERO = 4  # scales; a ratio can have a second peak if its denominator is closer

NO_TABLE = np.empty((0, COLUMNS))


class Tabulated(NamedTuple):
    value: Value
    curve: Curve
    table: Floats


def shared_origin(values: Sequence[Value]) -> float:
    """Where to measure from, so that means with a large offset and chances close to one keep their digits."""
    if isinstance(values[0], StudentT):
        return float(values[0].location)
    return float(all(isinstance(value, Beta) and value.alpha > max(value.beta, 2) for value in values))


def least_shape(value: Value) -> float:
    """Below one, the density is unbounded at an end."""
    if isinstance(value, Beta):
        return float(min(value.alpha, value.beta))
    if isinstance(value, Revenue):
        return least_shape(value.share)
    return float(value.shape) if isinstance(value, Gamma) else math.inf


def degrees_of_freedom(value: Value) -> float:
    value = value.amount if isinstance(value, Revenue) else value
    return float(value.df) if isinstance(value, StudentT) else math.inf


def is_clear_of_zero(value: Value) -> bool:
    value = value.amount if isinstance(value, Revenue) else value
    return not isinstance(value, StudentT) or abs(value.location) > CLEAR_OF_ZERO * value.scale


def _curve(value: Value, origin: float) -> Curve:
    if isinstance(value, Beta):
        mean, sd = value.moments()
        centre = -value.beta / (value.alpha + value.beta) if origin else min(mean, 1 - 1e-15)
        return Curve(panel_fit.BETA, value.alpha, value.beta, centre, sd, 0 - origin, 1 - origin, 0 - origin, 0.0)
    if isinstance(value, Gamma):
        return Curve(panel_fit.GAMMA, value.shape, value.rate, *value.moments(), 0.0, FAR, 0.0, 0.0)
    tail_power = float(degrees_of_freedom(value) >= LEAST_DF_FOR_LOSS)
    if isinstance(value, StudentT):
        centre = value.location - origin
        return Curve(panel_fit.STUDENT_T, value.df, 0.0, centre, value.scale, -FAR, FAR, -origin, tail_power)
    share, share_sd = value.share.moments()
    scale = product_sd(share, share_sd, value.amount.location, value.amount.scale)
    return Curve(panel_fit.PRODUCT, 1.0, 0.0, share * value.amount.location, scale, -FAR, FAR, 0.0, tail_power)


def tabulate(value: Value, origin: float) -> Tabulated:
    curve = _curve(value, origin)
    if isinstance(value, Revenue):
        if least_shape(value) < 2 * LEAST_SHAPE_FOR_RATIO:
            raise InvalidInput("The conversion prior is too vague for these data. Give it shapes of 0.1 or more.")
        table = fit_panels(curve, NEGLIGIBLE, tabulate(value.share, 0.0).table, tabulate(value.amount, 0.0).table)
    elif isinstance(value, StudentT) and curve.scale < FINEST_SCALE * abs(curve.centre):
        raise InvalidInput("The mean is known to more digits than a double holds. Check its `sd` and its units.")
    else:
        table = fit_panels(curve, NEGLIGIBLE, NO_TABLE, NO_TABLE)
    if not len(table):
        raise InvalidInput("The posterior is spread beyond the range of a double. Give more data, or a firmer prior.")
    return Tabulated(value, curve, table)


def deep_table(arm: Tabulated) -> Floats:
    """A table that follows the tails as far as doubles can, for a probability that lies in them."""
    if isinstance(arm.value, Revenue) or least_shape(arm.value) < 1:
        return arm.table
    table = fit_panels(arm.curve._replace(tail_power=0.0), DEEPEST, NO_TABLE, NO_TABLE)
    return table if len(table) else arm.table


def unbounded_table(value: Value, negligible: float) -> Floats:
    """The table of a chance's log odds, or a rate's log. Order is kept, and the mass in a pole is spread out."""
    if isinstance(value, Beta):
        kind, first, second = panel_fit.LOGIT_BETA, value.alpha, value.beta
    else:
        assert isinstance(value, Gamma)
        kind, first, second = panel_fit.LOG_GAMMA, value.shape, value.rate
    centre, scale = math.log(first / second), min(least_shape(value) ** -0.5, 1.0)
    return fit_panels(Curve(kind, first, second, centre, scale, -FAR, FAR, FAR, 0.0), negligible, NO_TABLE, NO_TABLE)
