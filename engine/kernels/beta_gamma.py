"""Tail areas, quantiles and highest-density intervals of the beta distribution and of powers of a gamma.

SciPy's compiled functions do the work where they are right. Its gamma tails go wrong from a shape of about 1e6, its
beta tails take time that grows with the root of the shapes, and its beta quantile is now and then far out (at shapes
1,000 and 1e9, by 30 sd). So large shapes use normal scores, and every beta quantile is tried before it is returned.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from engine.arrays import Floats
from engine.kernels.jit import entry_point, floats, kernel
from engine.kernels.saddle_point import (
    beta_score,
    gamma_score,
    log_beta_density,
    log_binomial,
    log_gamma_density,
    log_poisson,
)

LOG_DENSITY, CDF, SF, QUANTILE, UPPER_QUANTILE, LOG_POISSON, LOG_BINOMIAL = range(7)
BETA = 0.0  # in place of a power

LARGE_SHAPE = 1e5  # normal scores are then good to ten digits
HDI_NEWTON_STEPS = 20
HDI_LAST_STEP = 1e-5  # of the interval's width; Newton's method leaves about its square


def _from_scipy(name: str, arguments: int) -> Any:
    """Called through a named symbol, since a raw address would keep the caller out of Numba's cache."""
    symbol = f"bayesd_{name}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.special.cython_special", name))
    return types.ExternalFunction(symbol, types.float64(*[types.float64] * arguments, types.intc))


# Each takes a last argument that only Cython uses. The prefix picks the version for doubles.
_betainc, _betaincc = _from_scipy("__pyx_fuse_0betainc", 3), _from_scipy("__pyx_fuse_0betaincc", 3)
_betaincinv, _betainccinv = _from_scipy("__pyx_fuse_0betaincinv", 3), _from_scipy("__pyx_fuse_0betainccinv", 3)
_gammainc, _gammaincc = _from_scipy("gammainc", 2), _from_scipy("gammaincc", 2)
_gammaincinv, _gammainccinv = _from_scipy("gammaincinv", 2), _from_scipy("gammainccinv", 2)
_ndtri = _from_scipy("ndtri", 1)


class Law(NamedTuple):
    """Beta(a, b) if `power` is BETA, and otherwise G^power, where G is gamma with shape a and rate b."""

    power: float
    a: float
    b: float


@kernel
def _is_large(law: Law) -> bool:
    return law.a > LARGE_SHAPE and (law.power != BETA or law.b > LARGE_SHAPE)


@kernel
def _score(law: Law, x: float) -> float:
    return beta_score(x, law.a, law.b) if law.power == BETA else gamma_score(x, law.a)


@kernel
def _unit_gamma(law: Law, x: float) -> float:
    """The gamma variate, at rate 1, behind a value."""
    x = x if x > 0 else 0.0
    return law.b * x if law.power == 1 else law.b / x if law.power == -1 else law.b * x ** (1 / law.power)


@kernel
def _log_density(law: Law, x: float) -> float:
    if law.power == BETA:
        return log_beta_density(x, law.a, law.b)
    gamma = _unit_gamma(law, x)
    if x < 0 or (law.power < 0 and not 0 < gamma < math.inf):
        return -math.inf
    log_jacobian = math.log(law.b) if law.power == 1 else math.log(gamma) - math.log(abs(law.power) * x)
    return log_gamma_density(gamma, law.a) + log_jacobian


@kernel
def _slope(law: Law, x: float) -> float:
    """Of the log density."""
    if law.power == BETA:
        return (law.a - 1) / x - (law.b - 1) / (1 - x)
    return ((law.a - _unit_gamma(law, x)) / law.power - 1) / x


@kernel
def _area(law: Law, x: float, above: bool) -> float:
    if math.isnan(x):
        return x
    x = min(max(x, 0.0), 1.0) if law.power == BETA else _unit_gamma(law, x)
    above = above != (law.power < 0)
    if _is_large(law):
        return math.erfc(_score(law, x) * (1 if above else -1) / math.sqrt(2)) / 2
    if law.power != BETA:
        return _gammaincc(law.a, x, 0) if above else _gammainc(law.a, x, 0)
    if not above:
        return _betainc(law.a, law.b, x, 0)
    # SciPy's complement is five times slower, and is needed only where 1 - x would lose digits.
    return _betainc(law.b, law.a, 1 - x, 0) if x > 1e-3 else _betaincc(law.a, law.b, x, 0)


@kernel
def _at_score(law: Law, wanted: float) -> float:
    """Inverts the normal score of a large shape. It is so nearly linear that each pass gains a digit or more."""
    total = law.a + law.b
    mean = law.a / total if law.power == BETA else law.a
    sd = math.sqrt(mean * (law.b / total) / total if law.power == BETA else law.a)
    wanted = min(max(wanted, -40.0), 40.0)
    x = mean + sd * wanted
    for _ in range(16):
        gap = wanted - _score(law, x)
        if not math.isfinite(gap):  # so near 1 that doubles cannot tell the quantiles apart
            break
        x += sd * gap
        if abs(gap) < 1e-8:
            break
    return x


@kernel
def _beta_quantile(law: Law, area: float, above: bool) -> float:
    x = _betainccinv(law.a, law.b, area, 0) if above else _betaincinv(law.a, law.b, area, 0)
    if abs(_area(law, x, above) - area) <= 1e-8 * area:
        return x
    # Where doubles are too sparse to meet the area, it is enough that it lies between close neighbours.
    if (_area(law, x * (1 - 1e-15) - 1e-300, above) <= area) != (_area(law, x * (1 + 1e-15) + 1e-300, above) <= area):
        return x
    low, high = 1e-308, 1.0
    for _ in range(64):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if (_area(law, middle, above) < area) != above else (low, middle)
    return high


@kernel
def _quantile(law: Law, area: float, above: bool) -> float:
    above = above != (law.power < 0)
    if _is_large(law):
        x = _at_score(law, _ndtri(area, 0) * (-1 if above else 1))
    elif law.power == BETA:
        x = _beta_quantile(law, area, above)
    else:
        x = _gammainccinv(law.a, area, 0) if above else _gammaincinv(law.a, area, 0)
    if law.power == BETA:
        return x
    return x / law.b if law.power == 1 else (law.b / x) ** -law.power


@kernel
def _moved(x: float, step: float, bound: float) -> float:
    """x + step, bent as it nears `bound` so as to stay short of it."""
    share = step / (x - bound)
    return x + (x - bound) * math.expm1(share) if share < 0 else x + step


@entry_point(*[types.float64] * 5, brief=True)
def intervals(power: float, a: float, b: float, level: float, mode: float) -> tuple[float, float, float, float, float]:
    """The central interval with the median between its ends, and then the HDI, or NaNs if that was not found."""
    law, ceiling = Law(power, a, b), 1.0 if power == BETA else math.inf
    tail = (1 - level) / 2
    first, median, last = _quantile(law, tail, False), _quantile(law, 0.5, False), _quantile(law, 1 - tail, False)
    if mode == 0:
        return first, median, last, 0.0, _quantile(law, level, False)
    if mode == ceiling:
        return first, median, last, _quantile(law, level, True), ceiling
    # Newton's method for two points of equal density with `level` between them: two or three steps, as a rule.
    lower, upper = first, last
    left = right = mode - median  # skewness moves both ends about this far from the central interval's
    for _ in range(HDI_NEWTON_STEPS):
        lower, upper = _moved(lower, left, 0.0), _moved(upper, right, ceiling)
        if not 0 < lower < mode < upper < ceiling:
            break
        excess = _area(law, upper, False) - _area(law, lower, False) - level
        log_left, log_right = _log_density(law, lower), _log_density(law, upper)
        at_left, at_right, imbalance = math.exp(log_left), math.exp(log_right), log_right - log_left
        rise, fall = _slope(law, lower), _slope(law, upper)
        determinant = at_right * rise - at_left * fall
        if not 0 < determinant < math.inf:
            break
        left = (imbalance * at_right - excess * fall) / determinant
        right = (imbalance * at_left - excess * rise) / determinant
        room_left, room_right = min(upper - lower, lower), min(upper - lower, ceiling - upper)
        if abs(left) < HDI_LAST_STEP * room_left and abs(right) < HDI_LAST_STEP * room_right:
            return first, median, last, lower + left, upper + right
    return first, median, last, math.nan, math.nan


@entry_point(types.int64, *[types.float64] * 4, brief=True)
def evaluate(function: int, x: float, power: float, a: float, b: float) -> float:
    """A function of Law(power, a, b) at x; or the log mass of `a` events at mean x, or of `a` and `b` at chance x."""
    law = Law(power, a, b)
    if function == LOG_DENSITY:
        return _log_density(law, x)
    if function <= SF:
        return _area(law, x, function == SF)
    if function <= UPPER_QUANTILE:
        return _quantile(law, x, function == UPPER_QUANTILE)
    return log_poisson(a, x) if function == LOG_POISSON else log_binomial(a, b, x)


@entry_point(types.int64, types.float64, floats(2))
def evaluate_each(function: int, power: float, arguments: Floats) -> Floats:
    """For each column of x, a and b."""
    results = np.empty(arguments.shape[1])
    for index in range(len(results)):
        results[index] = evaluate(function, arguments[0, index], power, arguments[1, index], arguments[2, index])
    return results
