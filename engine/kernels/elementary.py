"""Elementary functions of eight lanes at once, within a few units in the last place. Subnormals count as zero."""

import math

import numpy as np

from engine.kernels.jit import inlined, kernel
from engine.kernels.lanes import Lanes, bits_left, bits_or, bits_right, magnitude, multiply_add, select, spread

SMALLEST_NORMAL = 2.0**-1022
LOG_2 = math.log(2)
# log 2 in two parts; the first has so few bits that its product with any exponent is exact.
_LOG_2_HIGH = 0.693145751953125
_LOG_2_LOW = 1.42860682030941723212e-6
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it rounds to a whole number, and leaves that in the low bits as an exponent

# Coefficients run from the highest power down.
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, 1, -1))
_LOG_SERIES = tuple(2 / n for n in range(19, 1, -2))
_BERNOULLI = (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)
_LOG_GAMMA_SERIES = tuple(b / (n * (n - 1)) for b, n in zip(_BERNOULLI, range(14, 0, -2), strict=True))
_DIGAMMA_SERIES = tuple(b / n for b, n in zip(_BERNOULLI, range(14, 0, -2), strict=True))
_STIRLING_FROM = 8  # from here up, those series are good to 1e-15


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    value = spread(coefficients[0])
    for coefficient in coefficients[1:]:
        value = multiply_add(value, x, coefficient)
    return value


@inlined
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """NaN if `a` is."""
    return select(a < b, b, a)


@inlined
def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """A power of two and a small q such that exp(x) = power × (1 + q)."""
    x = maximum(x, -709.0)  # the exponent is then all zeros, and at 710 all ones: 0 and infinity come for free
    x = select(x > 710.0, 710.0, x)
    rounded = multiply_add(x, 1 / LOG_2, _ROUNDER)
    twos = rounded - _ROUNDER
    rest = multiply_add(twos, -_LOG_2_LOW, multiply_add(twos, -_LOG_2_HIGH, x))
    return bits_left(rounded, 52), multiply_add(_polynomial(_EXP_SERIES, rest), rest * rest, rest)


@inlined
def exp(x: Lanes) -> Lanes:
    power, small = _exp_parts(x)
    return power * (1.0 + small)


@inlined
def expm1(x: Lanes) -> Lanes:
    power, small = _exp_parts(x)
    return select(power == 1.0, small, power * (1.0 + small) - 1.0)


@inlined
def split(x: Lanes) -> tuple[Lanes, Lanes]:
    """The mantissa, from 1 to 2, and the exponent of a positive normal number."""
    return bits_or(bits_right(bits_left(x, 12), 12), 1.0), bits_or(bits_right(x, 52), 2.0**52) - (2.0**52 + 1023)


@inlined
def log(x: Lanes) -> Lanes:
    mantissa, exponent = split(x)
    high = mantissa > math.sqrt(2)
    mantissa, exponent = select(high, 0.5 * mantissa, mantissa), select(high, exponent + 1.0, exponent)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    squared = ratio * ratio
    value = multiply_add(exponent, LOG_2, ratio * multiply_add(_polynomial(_LOG_SERIES, squared), squared, 2.0))
    return select(x < SMALLEST_NORMAL, select(x < 0.0, np.nan, -np.inf), select(x < np.inf, value, x))


@inlined
def log1p(x: Lanes) -> Lanes:
    rounded = 1.0 + x
    return log(rounded) + select(magnitude(x) < 0.5, (x - (rounded - 1.0)) / rounded, 0.0)


@inlined
def inv_logit(x: Lanes) -> Lanes:
    return 1.0 / (1.0 + exp(0.0 - x))


@inlined
def log_add_exp(a: Lanes, b: Lanes) -> Lanes:
    return maximum(a, b) + select(a == b, LOG_2, log1p(exp(0.0 - magnitude(a - b))))


@kernel
def power(base: Lanes, exponent: Lanes) -> Lanes:
    whole = (exponent + _ROUNDER) - _ROUNDER == exponent
    even = (0.5 * exponent + _ROUNDER) - _ROUNDER == 0.5 * exponent
    sign = select(base < 0.0, select(even, 1.0, select(whole, -1.0, np.nan)), 1.0)
    return select(exponent == 0.0, 1.0, sign * exp(exponent * log(magnitude(base))))


@inlined
def _raised(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Move x up to where Stirling's series holds; also x (x + 1) … over the numbers passed, and its derivative."""
    product, slope = x, spread(1.0)
    for step in range(1, _STIRLING_FROM):
        slope = multiply_add(slope, x + step, product)
        product = product * (x + step)
    low = x < _STIRLING_FROM
    return select(low, x + _STIRLING_FROM, x), select(low, product, 1.0), select(low, slope, 0.0)


@kernel
def log_gamma(x: Lanes) -> Lanes:
    z, product, _ = _raised(x)
    inverse = 1.0 / z
    series = multiply_add(inverse, _polynomial(_LOG_GAMMA_SERIES, inverse * inverse), 0.5 * math.log(2 * math.pi))
    return select(x < 0.0, np.nan, (z - 0.5) * log(z) - z + series - log(product))


@kernel
def digamma(x: Lanes) -> Lanes:
    z, product, slope = _raised(x)
    inverse = 1.0 / z
    squared = inverse * inverse
    return log(z) - 0.5 * inverse - squared * _polynomial(_DIGAMMA_SERIES, squared) - slope / product
