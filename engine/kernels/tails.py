"""Logs of distribution functions, accurate far into the tails: for truncation and censoring."""

import math

import numpy as np
from numba import types

from engine.arrays import Floats
from engine.kernels.jit import entry_point, floats, inlined, kernel
from engine.kernels.opcodes import Op

_PRECISION = 1e-16
_TINY = 1e-300
_MOST_TERMS = 100_000  # convergence takes about √shape terms


@kernel
def _log_normal_cdf(x: float) -> float:
    if x > 0:
        return math.log1p(-0.5 * math.erfc(x / math.sqrt(2)))
    if x > -35:
        return math.log(0.5 * math.erfc(-x / math.sqrt(2)))
    inverse = 1 / (x * x)  # erfc is about to underflow: Mills' series
    series = inverse * (-1 + inverse * (3 + inverse * (-15 + inverse * 105)))
    return -0.5 * x * x - math.log(-x * math.sqrt(2 * math.pi)) + math.log1p(series)


@inlined
def _lentz(numerator: float, denominator: float, c: float, d: float) -> tuple[float, float]:
    """One more level of a continued fraction, whose value is then multiplied by c × d."""
    c, d = denominator + numerator / c, denominator + numerator * d
    return c if abs(c) > _TINY else _TINY, 1 / (d if abs(d) > _TINY else _TINY)


@kernel
def _log_gamma_tail(shape: float, x: float, upper: bool) -> float:
    if not (shape > 0 and x == x):
        return np.nan
    if x <= 0 or x == np.inf:
        return 0.0 if upper == (x <= 0) else -np.inf
    front = shape * math.log(x) - x - math.lgamma(shape)
    below = x < shape + 1
    if below:  # DLMF 8.7.1
        term = series = 1 / shape
        for n in range(1, _MOST_TERMS):
            term *= x / (shape + n)
            series += term
            if term < series * _PRECISION:
                break
        near_tail = front + math.log(series)
    else:  # Legendre's continued fraction, DLMF 8.9.2 contracted
        fraction = c = x + 1 - shape
        d = 0.0
        for n in range(1, _MOST_TERMS):
            c, d = _lentz(n * (shape - n), x + 2 * n + 1 - shape, c, d)
            fraction *= c * d
            if abs(c * d - 1) < 4 * _PRECISION:
                break
        near_tail = front - math.log(fraction)
    return near_tail if below != upper else math.log1p(-math.exp(near_tail))


@kernel
def _log_beta_cdf(alpha: float, beta: float, x: float) -> float:
    if not (alpha > 0 and beta > 0 and x == x):
        return np.nan
    if x <= 0 or x >= 1:
        return -np.inf if x <= 0 else 0.0
    front = alpha * math.log(x) + beta * math.log1p(-x)
    front += math.lgamma(alpha + beta) - math.lgamma(alpha) - math.lgamma(beta)
    mirrored = x > (alpha + 1) / (alpha + beta + 2)
    if mirrored:
        alpha, beta, x = beta, alpha, 1 - x
    fraction, c, d = 1.0, 1.0, 0.0
    for n in range(1, _MOST_TERMS):  # DLMF 8.17.22
        m = n // 2
        factor = -(alpha + m) * (alpha + beta + m) if n % 2 else m * (beta - m)
        c, d = _lentz(factor * x / ((alpha + n - 1) * (alpha + n)), 1.0, c, d)
        fraction *= c * d
        if n % 2 and abs(c * d - 1) < 4 * _PRECISION:
            break
    near_tail = front - math.log(alpha * fraction)
    return math.log1p(-math.exp(near_tail)) if mirrored else near_tail


@kernel
def scalar_function(op: int, a: float, b: float, c: float) -> float:
    """The operations that have no vector form."""
    if op == Op.FLOOR:
        return np.floor(a)
    if op == Op.SIN:
        return math.sin(a)
    if op == Op.COS:
        return math.cos(a)
    if op == Op.ATAN:
        return math.atan(a)
    if op == Op.LOG_NORMAL_CDF:
        return _log_normal_cdf(a)
    if op == Op.LOG_BETA_CDF:
        return _log_beta_cdf(a, b, c)
    return _log_gamma_tail(a, b, op == Op.LOG_GAMMA_SURVIVAL)


@entry_point(types.int64, floats(), floats(), floats())
def log_tail(op: int, a: Floats, b: Floats, c: Floats) -> Floats:
    values = np.empty(len(a))
    for i in range(len(a)):
        values[i] = scalar_function(op, a[i], b[i], c[i])
    return values
