"""Log densities and tail areas that keep their digits at counts of any size.

Written with log-gamma functions, the log density of a count near 1e15 is a difference of terms near 1e16, and has no
correct digit. The forms here follow Loader (2000), "Fast and accurate computation of binomial probabilities": the large
terms are cancelled on paper, which leaves a deviance and the small error of Stirling's formula.
"""

import math

from engine.kernels.jit import kernel

LOG_2PI = math.log(2 * math.pi)
STIRLING_SERIES_FROM = 15.0  # five terms of the series are then good to 2e-16
PLAIN_FORMULA_BELOW = 2.0  # a shape this small cancels nothing


@kernel
def _stirling_error(n: float) -> float:
    if n < STIRLING_SERIES_FROM:
        return math.lgamma(n + 1) - (n + 0.5) * math.log(n) + n - LOG_2PI / 2
    square = 1 / (n * n)
    return (1 / 12 - (1 / 360 - (1 / 1260 - (1 / 1680 - square / 1188) * square) * square) * square) / n


@kernel
def _deviance(count: float, mean: float, excess: float) -> float:
    """count log(count / mean) + mean - count, given `excess`, count - mean, as precisely as it is known."""
    if mean <= 0:
        return math.inf
    ratio = excess / (count + mean)
    if abs(ratio) > 0.1:
        return count * (math.log(count) - math.log(mean)) - excess
    total, term = excess * ratio, 2 * count * ratio
    for power in range(3, 19, 2):
        term *= ratio * ratio
        total += term / power
    return total


@kernel
def _split_deviance(a: float, b: float, p: float) -> tuple[float, float]:
    """The deviance of counts `a` and `b` from shares `p` and 1 - `p`, and by how much `a` exceeds its share."""
    n = a + b
    excess = a - n * p if p <= 0.5 else n * (1 - p) - b
    return _deviance(a, n * p, excess) + _deviance(b, n * (1 - p), -excess), excess


@kernel
def _times_log(factor: float, x: float) -> float:
    if factor == 0:
        return 0.0
    return factor * (math.log(x) if x > 0 else -math.inf)


@kernel
def _times_log_complement(factor: float, x: float) -> float:
    return factor * math.log1p(-x) if x < 1 else _times_log(factor, 0.0)


@kernel
def log_poisson(count: float, mean: float) -> float:
    if count < PLAIN_FORMULA_BELOW:
        return _times_log(count, mean) - mean - math.lgamma(count + 1)
    return -_stirling_error(count) - _deviance(count, mean, count - mean) - (LOG_2PI + math.log(count)) / 2


@kernel
def log_binomial(successes: float, failures: float, p: float) -> float:
    if successes == 0 or failures == 0:
        return _times_log(successes, p) + _times_log_complement(failures, p)
    n = successes + failures
    errors = _stirling_error(n) - _stirling_error(successes) - _stirling_error(failures)
    spread = LOG_2PI + math.log(successes) + math.log(failures) - math.log(n)
    return errors - _split_deviance(successes, failures, p)[0] - spread / 2


@kernel
def log_gamma_density(x: float, shape: float) -> float:
    if x < 0 or x == math.inf:
        return -math.inf
    if shape < PLAIN_FORMULA_BELOW:
        return _times_log(shape - 1, x) - x - math.lgamma(shape)
    return log_poisson(shape - 1, x)


@kernel
def log_beta_density(x: float, a: float, b: float) -> float:
    if 0 < x < 1:
        return log_binomial(a, b, x) + math.log(a) + math.log(b) - math.log(a + b) - math.log(x) - math.log1p(-x)
    if x != 0 and x != 1:
        return -math.inf
    near, far = (a, b) if x == 0 else (b, a)
    return _times_log(near - 1, 0.0) + math.log(far)


@kernel
def _normal_score(deviance: float, wald: float, skewness: float) -> float:
    """Barndorff-Nielsen's r*: Φ(r*) is the tail area, with a relative error of order shape^-3/2 however far out."""
    root = math.copysign(math.sqrt(2 * deviance), wald)
    if not math.isfinite(root):
        return root
    return root + (math.log(wald / root) / root if abs(root) > 1e-4 else skewness / 6)


@kernel
def gamma_score(x: float, shape: float) -> float:
    """The normal deviate with the same tail area, for a large shape and rate 1."""
    if x == math.inf:
        return x
    sd = math.sqrt(shape)
    return _normal_score(_deviance(shape, x, shape - x), (x - shape) / sd, 2 / sd)


@kernel
def beta_score(x: float, a: float, b: float) -> float:
    deviance, excess = _split_deviance(a, b, x)
    sd = math.sqrt(a * b / (a + b))
    return _normal_score(deviance, -excess / sd, 2 * (b - a) / (a + b) / sd)
