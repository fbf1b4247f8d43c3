"""The table of scalar distributions. A row drives checking, constraints, truncation, censoring and the tests.

Densities are graphs and keep every constant: folding and the rewrites make those free, and evidences need them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from engine.graph import build
from engine.graph.build import (
    Operand,
    add,
    add_all,
    divide,
    elementwise,
    exp,
    log,
    log1p,
    log_beta,
    log_gamma,
    multiply,
    negate,
    square,
    subtract,
    where,
)
from engine.graph.nodes import Domain, Node
from engine.kernels.opcodes import Op


class Range(NamedTuple):
    """The values that an argument or a variable may take. A bound that is a name is that argument's value."""

    description: str
    lower: float | str | None = None
    upper: float | str | None = None
    is_open: bool = False
    whole: bool = False


REAL = Range("a finite number")
POSITIVE = Range("above 0", 0.0, is_open=True)
NON_NEGATIVE = Range("0 or more", 0.0)
PROBABILITY = Range("from 0 to 1", 0.0, 1.0)
COUNT = Range("a whole number, 0 or more", 0.0, whole=True)
INTEGER = Range("a whole number", whole=True)


@dataclass(frozen=True)
class Distribution:
    arguments: Mapping[str, Range]
    support: Range
    log_density: Callable[..., Node]  # of (x, *arguments), for x in the support
    log_tail: Callable[..., Node] | None = None  # of (x, above, *arguments): log P(X > x) if above, else log P(X ≤ x)
    # A normal that is roughly this distribution on its unconstrained scale, for reparameterising group effects.
    location_scale: Callable[..., tuple[Operand, Operand]] | None = None
    proper: bool = True


def log_one_minus_exp(x: Operand) -> Node:
    return log1p(negate(exp(x)))


def _x_log(x: Operand, y: Node) -> Node:
    """x log y, with 0 log 0 = 0."""
    return multiply(x, log(y)) if y.domain >= Domain.POSITIVE else build.multiply_or_zero(x, log(y))


def _x_log_complement(x: Operand, p: Node) -> Node:
    return (multiply if p.domain is Domain.UNIT else build.multiply_or_zero)(x, log1p(negate(p)))


def _log_choose(n: Operand, k: Operand) -> Node:
    return subtract(log_gamma(add(n, 1.0)), add(log_gamma(add(k, 1.0)), log_gamma(add(subtract(n, k), 1.0))))


def _symmetric(
    log_density: Callable[..., Node], log_cdf: Callable[..., Node], *names: str, shapes: tuple[str, ...] = ()
) -> Distribution:
    """A location-scale family, from functions of (z, *shapes). Its arguments are the shapes, then the two names."""

    def density(x: Node, *arguments: Node) -> Node:
        *shape, location, scale = arguments
        return subtract(log_density(divide(subtract(x, location), scale), *shape), log(scale))

    def tail(x: Node, above: bool, *arguments: Node) -> Node:
        *shape, location, scale = arguments
        return log_cdf(divide(subtract(location, x) if above else subtract(x, location), scale), *shape)

    ranges = {**dict.fromkeys(shapes, POSITIVE), names[0]: REAL, names[1]: POSITIVE}
    return Distribution(ranges, REAL, density, tail, lambda *arguments: (arguments[-2], arguments[-1]))


def _half(whole: Distribution, name: str) -> Distribution:
    def tail(x: Node, above: bool, scale: Node) -> Node:
        assert whole.log_tail
        survival = add(math.log(2), whole.log_tail(x, True, build.ZERO, scale))
        return survival if above else log_one_minus_exp(survival)

    return Distribution(
        {name: POSITIVE},
        NON_NEGATIVE,
        lambda x, scale: add(math.log(2), whole.log_density(x, build.ZERO, scale)),
        tail,
        lambda scale: (log(scale), 1.0),
    )


def _from_survival(log_survival: Callable[..., Node]) -> Callable[..., Node]:
    def tail(x: Node, above: bool, *arguments: Node) -> Node:
        survival = log_survival(x, *arguments)
        return survival if above else log_one_minus_exp(survival)

    return tail


def _gamma_tail(shape: Operand, x: Operand, above: bool) -> Node:
    return elementwise(Op.LOG_GAMMA_SURVIVAL if above else Op.LOG_GAMMA_CDF, shape, x)


def _beta_tail(x: Operand, above: bool, alpha: Operand, beta: Operand) -> Node:
    if above:
        return elementwise(Op.LOG_BETA_CDF, beta, alpha, subtract(1.0, x))
    return elementwise(Op.LOG_BETA_CDF, alpha, beta, x)


def _either_side(z: Node, log_near_tail: Node) -> Node:
    """A symmetric log CDF, from the log of the smaller tail."""
    return where(build.less(z, 0.0), log_near_tail, log_one_minus_exp(log_near_tail))


def _student_t(z: Node, df: Node) -> Node:
    power = multiply(0.5, add(df, 1.0))
    constant = subtract(log_gamma(power), add(log_gamma(multiply(0.5, df)), multiply(0.5, log(multiply(math.pi, df)))))
    return subtract(constant, multiply(power, log1p(divide(square(z), df))))


def _student_t_cdf(z: Node, df: Node) -> Node:
    both_tails = _beta_tail(divide(df, add(df, square(z))), False, multiply(0.5, df), 0.5)
    # At the centre the beta function's derivative is infinite and z²'s is zero; the line through it is exact enough.
    central = log(add(0.5, multiply(z, exp(_student_t(build.ZERO, df)))))
    return where(build.less(build.absolute(z), 1e-4), central, _either_side(z, subtract(both_tails, math.log(2))))


def _cauchy_cdf(z: Node) -> Node:
    return _either_side(z, log(divide(elementwise(Op.ATAN, divide(1.0, build.absolute(z))), math.pi)))


def _weibull(x: Node, shape: Node, scale: Node) -> Node:
    front = add(subtract(log(shape), multiply(shape, log(scale))), _x_log(subtract(shape, 1.0), x))
    return add(front, _weibull_survival(x, shape, scale))


def _weibull_survival(x: Node, shape: Node, scale: Node) -> Node:
    if x.domain >= Domain.POSITIVE:  # a regression's scale is an exponential, which this cancels
        return negate(exp(multiply(shape, subtract(log(x), log(scale)))))
    return negate(build.power(divide(x, scale), shape))


def _binomial_tail(x: Node, above: bool, n: Node, p: Node) -> Node:
    inside = _beta_tail(p, not above, add(x, 1.0), subtract(n, x))
    return where(build.less(x, n), inside, -math.inf if above else 0.0)


def _negative_binomial(x: Node, mean: Node, dispersion: Node) -> Node:
    ways = subtract(log_gamma(add(x, dispersion)), add(log_gamma(dispersion), log_gamma(add(x, 1.0))))
    shared = multiply(add(x, dispersion), log(add(mean, dispersion)))
    return subtract(add_all([ways, multiply(dispersion, log(dispersion)), _x_log(x, mean)]), shared)


def _uniform_tail(x: Node, above: bool, lower: Node, upper: Node) -> Node:
    share = divide(subtract(upper, x) if above else subtract(x, lower), subtract(upper, lower))
    return log(build.maximum(share, 0.0))


def _log_gamma_spread(shape: Node) -> Node:
    """About the sd of the log of a gamma variable, for small shapes as for large."""
    return build.sqrt(divide(add(shape, 1.0), square(shape)))


_NORMAL = _symmetric(
    lambda z: subtract(multiply(-0.5, square(z)), 0.5 * math.log(2 * math.pi)),
    lambda z: elementwise(Op.LOG_NORMAL_CDF, z),
    *("mean", "sd"),
)
_CAUCHY = _symmetric(lambda z: subtract(-math.log(math.pi), log1p(square(z))), _cauchy_cdf, "location", "scale")
_UP_TO_N = Range("a whole number from 0 to `n`", 0.0, "n", whole=True)

DISTRIBUTIONS: dict[str, Distribution] = {
    "flat": Distribution({}, REAL, lambda x: build.ZERO, proper=False),
    "normal": _NORMAL,
    "half_normal": _half(_NORMAL, "sd"),
    "student_t": _symmetric(_student_t, _student_t_cdf, "location", "scale", shapes=("df",)),
    "cauchy": _CAUCHY,
    "half_cauchy": _half(_CAUCHY, "scale"),
    "laplace": _symmetric(
        lambda z: subtract(-math.log(2), build.absolute(z)),
        lambda z: where(build.less(z, 0.0), subtract(z, math.log(2)), log1p(multiply(-0.5, exp(negate(z))))),
        *("location", "scale"),
    ),
    "logistic": _symmetric(
        lambda z: subtract(z, multiply(2.0, build.softplus(z))),
        lambda z: negate(build.softplus(negate(z))),
        *("location", "scale"),
    ),
    "lognormal": Distribution(
        {"location": REAL, "scale": POSITIVE},
        POSITIVE,
        lambda x, location, scale: subtract(_NORMAL.log_density(log(x), location, scale), log(x)),
        lambda x, above, location, scale: elementwise(
            Op.LOG_NORMAL_CDF, multiply(-1.0 if above else 1.0, divide(subtract(log(x), location), scale))
        ),
        lambda location, scale: (location, scale),
    ),
    "exponential": Distribution(
        {"rate": POSITIVE},
        NON_NEGATIVE,
        lambda x, rate: subtract(log(rate), multiply(x, rate)),
        _from_survival(lambda x, rate: negate(multiply(x, rate))),
        lambda rate: (negate(log(rate)), 1.0),
    ),
    "gamma": Distribution(
        {"shape": POSITIVE, "rate": POSITIVE},
        POSITIVE,
        lambda x, shape, rate: subtract(
            add(multiply(shape, log(rate)), multiply(subtract(shape, 1.0), log(x))),
            add(multiply(x, rate), log_gamma(shape)),
        ),
        lambda x, above, shape, rate: _gamma_tail(shape, multiply(x, rate), above),
        lambda shape, rate: (subtract(log(shape), log(rate)), _log_gamma_spread(shape)),
    ),
    "inverse_gamma": Distribution(
        {"shape": POSITIVE, "scale": POSITIVE},
        POSITIVE,
        lambda x, shape, scale: subtract(
            subtract(multiply(shape, log(scale)), multiply(add(shape, 1.0), log(x))),
            add(divide(scale, x), log_gamma(shape)),
        ),
        lambda x, above, shape, scale: _gamma_tail(shape, divide(scale, x), not above),
        lambda shape, scale: (subtract(log(scale), log(shape)), _log_gamma_spread(shape)),
    ),
    "weibull": Distribution(
        {"shape": POSITIVE, "scale": POSITIVE},
        POSITIVE,
        _weibull,
        _from_survival(_weibull_survival),
        lambda shape, scale: (log(scale), divide(1.0, shape)),
    ),
    "pareto": Distribution(
        {"shape": POSITIVE, "scale": POSITIVE},
        Range("at least `scale`", "scale"),
        lambda x, shape, scale: subtract(
            add(log(shape), multiply(shape, log(scale))), multiply(add(shape, 1.0), log(x))
        ),
        _from_survival(lambda x, shape, scale: multiply(shape, subtract(log(scale), log(x)))),
    ),
    "beta": Distribution(
        {"alpha": POSITIVE, "beta": POSITIVE},
        Range("strictly between 0 and 1", 0.0, 1.0, is_open=True),
        lambda x, alpha, beta: subtract(
            add(multiply(subtract(alpha, 1.0), log(x)), multiply(subtract(beta, 1.0), log1p(negate(x)))),
            log_beta(alpha, beta),
        ),
        _beta_tail,
        lambda alpha, beta: (
            subtract(log(alpha), log(beta)),
            build.sqrt(add(square(_log_gamma_spread(alpha)), square(_log_gamma_spread(beta)))),
        ),
    ),
    "uniform": Distribution(
        {"lower": REAL, "upper": Range("above `lower`", "lower", is_open=True)},
        Range("from `lower` to `upper`", "lower", "upper"),
        lambda x, lower, upper: negate(log(subtract(upper, lower))),
        _uniform_tail,
    ),
    "bernoulli": Distribution(
        {"p": PROBABILITY},
        Range("0 or 1", 0.0, 1.0, whole=True),
        lambda x, p: add(_x_log(x, p), _x_log_complement(subtract(1.0, x), p)),
        lambda x, above, p: _binomial_tail(x, above, build.ONE, p),
    ),
    "binomial": Distribution(
        {"n": COUNT, "p": PROBABILITY},
        _UP_TO_N,
        lambda x, n, p: add_all([_log_choose(n, x), _x_log(x, p), _x_log_complement(subtract(n, x), p)]),
        _binomial_tail,
    ),
    "beta_binomial": Distribution(
        {"n": COUNT, "alpha": POSITIVE, "beta": POSITIVE},
        _UP_TO_N,
        lambda x, n, alpha, beta: subtract(
            add_all([_log_choose(n, x), log_gamma(add(x, alpha)), log_gamma(add(subtract(n, x), beta))]),
            add(log_gamma(add(n, add(alpha, beta))), log_beta(alpha, beta)),
        ),
    ),
    "poisson": Distribution(
        {"rate": NON_NEGATIVE},
        COUNT,
        lambda x, rate: subtract(subtract(_x_log(x, rate), rate), log_gamma(add(x, 1.0))),
        lambda x, above, rate: _gamma_tail(add(x, 1.0), rate, not above),
    ),
    "negative_binomial": Distribution(
        {"mean": NON_NEGATIVE, "dispersion": POSITIVE},
        COUNT,
        _negative_binomial,
        lambda x, above, mean, dispersion: _beta_tail(
            divide(dispersion, add(mean, dispersion)), above, dispersion, add(x, 1.0)
        ),
    ),
    "geometric": Distribution(
        {"p": PROBABILITY},
        COUNT,
        lambda x, p: add(log(p), _x_log_complement(x, p)),
        _from_survival(lambda x, p: multiply(add(x, 1.0), log1p(negate(p)))),
    ),
    "discrete_uniform": Distribution(
        {"lower": INTEGER, "upper": Range("a whole number, at least `lower`", "lower", whole=True)},
        Range("a whole number from `lower` to `upper`", "lower", "upper", whole=True),
        lambda x, lower, upper: negate(log(add(subtract(upper, lower), 1.0))),
        lambda x, above, lower, upper: _uniform_tail(x, above, subtract(lower, 1.0), upper),
    ),
}
