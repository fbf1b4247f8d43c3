"""Compares arms with each other and with the control, by quadrature."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.distributions.continuous import Beta, Gamma, InverseGamma
from engine.errors import Caveat, inside
from engine.kernels.arm_contrasts import DIFFERENCE, LIFT, VALUE, ArmContrast, summarise_contrast
from engine.kernels.arm_ranks import rank_arms
from engine.kernels.panels import FAR
from engine.questions.ab_test import tables
from engine.questions.ab_test.arms import Revenue, Value, product_sd
from engine.questions.ab_test.tables import Tabulated, degrees_of_freedom, is_clear_of_zero, least_shape
from engine.summary import Summary, SummarySettings

SMALL_CHANCE = 1e-8  # below this, a chance of one arm beating another is worked out again from deeper tables
# Arms this many scales apart, with at least this many events each, have a chance too small for a double.
HOPELESS_GAP, NEARLY_NORMAL = 45, 1e4
MILD_POLE = 0.5  # from this shape up, quantiles lie within a few orders of magnitude of the mean
# Within this share of a contrast's scale from a pole, a figure has few digits left, and is sought on a log scale.
POORLY_RESOLVED = 1e-6
VANISHING = 1e-150  # of that scale; the logarithmic search ends here, and reports anything smaller as zero
AT_A_BOUND = 1e-12  # that search resolves no closer than this to a bound of -1 or 1

Moments = tuple[float | None, float | None]


class Standing(TypedDict):
    value: Summary
    probability_best: float
    expected_loss: float | None
    probability_beats_control: float | None
    difference: Summary | None
    lift: Summary | None


class Ranks(NamedTuple):
    best: list[float]
    shortfall: list[float]


def compare_arms(
    values: Sequence[Value], settings: SummarySettings, control: Control
) -> tuple[list[Standing], list[Caveat]]:
    """How each arm stands. The first is the control."""
    origin = tables.shared_origin(values)
    arms = []
    for index, value in enumerate(values):
        control.check()
        with inside("arms", index):
            arms.append(tables.tabulate(value, origin))
    first = arms[0]
    ranks = rank_pair(*arms) if len(arms) == 2 else _rank(arms)
    has_loss = min(map(degrees_of_freedom, values)) >= tables.LEAST_DF_FOR_LOSS
    has_lift = lift_is_computable(first.value)

    standings = []
    for arm, best, shortfall in zip(arms, *ranks, strict=True):
        control.check()
        standing: Standing = {
            "value": _value_summary(arm, settings),
            "probability_best": best,
            "expected_loss": shortfall if has_loss else None,
            "probability_beats_control": None,
            "difference": None,
            "lift": None,
        }
        if arm is not first:
            standing["probability_beats_control"] = best if len(arms) == 2 else rank_pair(first, arm).best[1]
            standing["difference"] = summarise(difference(first, arm), first, arm, settings)
            if has_lift:
                standing["lift"] = summarise(lift(first, arm), first, arm, settings)
        standings.append(standing)

    warnings: list[Caveat] = []
    if not has_loss:
        message = "An arm has so few values that expected losses are infinite, or too large to compute."
        warnings.append({"code": "infinite-expected-loss", "message": message})
    if not has_lift:
        message = "The control may be too close to zero for a double to hold the lift. Use `difference`."
        warnings.append({"code": "lift-undefined", "message": message})
    elif not is_clear_of_zero(first.value) or first.curve.centre < first.curve.zero:
        message = (
            "The control's value may be zero or negative, so a positive lift need not be a gain. Use `difference`."
        )
        warnings.append({"code": "lift-misleading", "message": message})
    return standings, warnings


def lift_is_computable(control: Value) -> bool:
    shape_at_zero = control.alpha if isinstance(control, Beta) else least_shape(control)
    return bool(shape_at_zero >= tables.LEAST_SHAPE_FOR_RATIO)


def _rank_tables(each: Sequence[Floats]) -> Ranks:
    first_rows = np.array([0, *itertools.accumulate(map(len, each[:-1]))])
    best, shortfall = rank_arms(np.concatenate(each), first_rows)
    return Ranks(best.tolist(), shortfall.tolist())


def _rank(arms: Sequence[Tabulated], deep: bool = False) -> Ranks:
    ranks = _rank_tables([tables.deep_table(arm) if deep else arm.table for arm in arms])
    if isinstance(arms[0].value, Beta | Gamma) and min([least_shape(arm.value) for arm in arms]) < 1:
        negligible = tables.DEEPEST if deep else tables.NEGLIGIBLE
        return ranks._replace(best=_rank_tables([tables.unbounded_table(arm.value, negligible) for arm in arms]).best)
    return ranks


def rank_pair(first: Tabulated, second: Tabulated) -> Ranks:
    """With all its digits however small a chance is."""
    ranks = _rank([first, second])
    if min(ranks.best) >= SMALL_CHANCE:
        return ranks
    gap = abs(first.curve.centre - second.curve.centre) / math.hypot(first.curve.scale, second.curve.scale)
    events = min(min(least_shape(arm.value), degrees_of_freedom(arm.value)) for arm in (first, second))
    return ranks if gap > HOPELESS_GAP and events > NEARLY_NORMAL else _rank([first, second], deep=True)


def difference(control: Tabulated, arm: Tabulated) -> ArmContrast:
    centre, scale = arm.curve.centre - control.curve.centre, math.hypot(arm.curve.scale, control.curve.scale)
    reach = 1.0 if isinstance(arm.value, Beta) else FAR
    single_peak = min(least_shape(control.value), least_shape(arm.value)) >= 1
    return ArmContrast(DIFFERENCE, 0.0, centre, scale, -reach, reach, single_peak)


def lift(control: Tabulated, arm: Tabulated) -> ArmContrast:
    origin = -control.curve.zero
    # The plain ratio of centres, but finite even when the control's is zero.
    base, gain = control.curve.centre + origin, arm.curve.centre - control.curve.centre
    size = math.hypot(base, control.curve.scale)
    centre = base / size * gain / size - (control.curve.scale / size) ** 2
    scale = math.hypot(arm.curve.scale, (base + gain) / size * control.curve.scale) / size
    lower = -1.0 if isinstance(arm.value, Beta | Gamma) else -FAR
    single_peak = min(least_shape(control.value), least_shape(arm.value)) >= 1 and is_clear_of_zero(control.value)
    return ArmContrast(LIFT, origin, centre, scale, lower, FAR, bool(single_peak))


def _difference_moments(control: Tabulated, arm: Tabulated) -> Moments:
    (control_mean, control_sd), (mean, sd) = control.value.moments(), arm.value.moments()
    if control_mean is None or mean is None:
        return None, None
    gain = arm.curve.centre - control.curve.centre
    return gain, None if control_sd is None or sd is None else math.hypot(control_sd, sd)


def _lift_moments(control: Tabulated, arm: Tabulated) -> Moments:
    """A mean that might be zero has a reciprocal with no moments, however unlikely that is."""
    base = control.value
    if isinstance(base, Gamma) and base.shape > 1:
        reciprocal, reciprocal_sd = InverseGamma(base.shape, base.rate).moments()
        assert reciprocal is not None
        excess = 1 / (base.shape - 1)
    elif isinstance(base, Beta) and base.alpha > 1:
        reciprocal = 1 + base.beta / (base.alpha - 1)
        variance = reciprocal * base.beta / (base.alpha - 1)
        reciprocal_sd = math.sqrt(variance / (base.alpha - 2)) if base.alpha > 2 else None
        excess = base.beta / (base.alpha + base.beta) / (base.alpha - 1)
    else:
        return None, None
    # `excess` is E[control] E[1 / control] − 1, so nothing cancels when the lift is tiny.
    mean = (arm.curve.centre - control.curve.centre) * reciprocal + excess
    arm_mean, arm_sd = arm.value.moments()
    return mean, None if reciprocal_sd is None else product_sd(arm_mean, arm_sd, reciprocal, reciprocal_sd)


def _value_summary(arm: Tabulated, settings: SummarySettings) -> Summary:
    if not isinstance(arm.value, Revenue):
        return arm.value.summary(settings)
    single_peak = bool(least_shape(arm.value) >= 1 and is_clear_of_zero(arm.value))
    itself = ArmContrast(VALUE, 0.0, arm.curve.centre, arm.curve.scale, -FAR, FAR, single_peak)
    return summarise(itself, arm, arm, settings)


_MOMENTS = {DIFFERENCE: _difference_moments, LIFT: _lift_moments, VALUE: lambda control, arm: arm.value.moments()}


def _search(contrast: ArmContrast, control: Tabulated, arm: Tabulated, level: float, probabilities: Floats) -> Floats:
    """As `summarise_contrast`, even if a pole holds nearly all of an arm's mass far inside its mean and sd."""
    found = summarise_contrast(contrast, control.table, arm.table, level, probabilities)
    if min(least_shape(control.value), least_shape(arm.value)) >= MILD_POLE:
        return found
    least = VANISHING * contrast.scale
    poles = np.array([[contrast.lower], [0.0], [contrast.upper]])
    # Two rates that are piled against one differ only by its rounding.
    meet_at_one = all(each.curve.upper == 1 and each.curve.second < MILD_POLE for each in (control, arm))
    reach = np.array([[AT_A_BOUND], [AT_A_BOUND if meet_at_one else least], [AT_A_BOUND]])
    is_blurred = (np.abs(found - poles) <= np.maximum(POORLY_RESOLVED * contrast.scale, reach)).any(axis=0)
    if not is_blurred.any():
        return found
    logarithmic = contrast._replace(centre=0.0, scale=least)
    again = summarise_contrast(logarithmic, control.table, arm.table, level, probabilities)
    if not is_blurred[0]:
        # On a log scale a smooth density is flat around zero, which can mislead the search for a mode.
        again[0] = found[0]
    for pole, within in zip(poles, reach, strict=True):
        again[np.abs(again - pole) < within] = pole
    return again


def summarise(contrast: ArmContrast, control: Tabulated, arm: Tabulated, settings: SummarySettings) -> Summary:
    tail = (1 - settings.level) / 2
    probabilities = np.array([0.5, tail, 1 - tail, *settings.quantiles])
    moments = _MOMENTS[contrast.kind](control, arm)
    found = _search(contrast, control, arm, settings.level, probabilities)
    mode, start, stop, median, lower, upper, *others = found.tolist()
    # A lift within a few doubles of -1 can round out of order.
    (lower, median, upper), (start, stop) = sorted((lower, median, upper)), sorted((start, stop))
    return {
        "mean": moments[0],
        "sd": moments[1],
        "median": median,
        "mode": mode,
        "interval": {"lower": lower, "upper": upper},
        "hdi": {"lower": start, "upper": stop},
        "quantiles": [{"probability": p, "value": value} for p, value in zip(settings.quantiles, others, strict=True)],
    }
