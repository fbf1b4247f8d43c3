"""How to simulate each proper row of the table of distributions, and its mean. Arguments are arrays of valid values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from engine.arrays import Floats

_LARGEST_EXACT_COUNT = 1e15  # NumPy refuses counts near 2^63, and by here a normal is as good


class Variate(NamedTuple):
    draw: Callable[..., Floats]  # of (rng, count, *arguments)
    mean: Callable[..., Floats | float]  # of the arguments; NaN where there is none


def _located(standard: Callable[[Generator, int], Floats]) -> Variate:
    return Variate(lambda rng, n, location, scale: location + scale * standard(rng, n), lambda location, _: location)


def _poisson(rng: Generator, n: int, rate: Floats) -> Floats:
    is_small = rate < _LARGEST_EXACT_COUNT
    counts = rng.poisson(np.where(is_small, rate, 0), n).astype(float)
    return counts if is_small.all() else np.where(is_small, counts, np.round(rng.normal(rate, np.sqrt(rate), n)))


def _binomial(rng: Generator, n: int, trials: Floats, p: Floats) -> Floats:
    is_small = trials < _LARGEST_EXACT_COUNT
    counts = rng.binomial(np.where(is_small, trials, 0).astype(np.int64), p, n).astype(float)
    if is_small.all():
        return counts
    return np.where(is_small, counts, np.round(rng.normal(trials * p, np.sqrt(trials * p * (1 - p)), n)))


def _if_above_one(shape: Floats, mean: Floats) -> Floats:
    return np.where(shape > 1, mean, np.nan)


VARIATES: dict[str, Variate] = {
    "normal": _located(Generator.standard_normal),
    "half_normal": Variate(lambda rng, n, sd: sd * np.abs(rng.standard_normal(n)), lambda sd: sd * np.sqrt(2 / np.pi)),
    "student_t": Variate(
        lambda rng, n, df, location, scale: location + scale * rng.standard_t(df, n),
        lambda df, location, _: _if_above_one(df, location),
    ),
    "cauchy": Variate(_located(Generator.standard_cauchy).draw, lambda *_: np.nan),
    "half_cauchy": Variate(lambda rng, n, scale: scale * np.abs(rng.standard_cauchy(n)), lambda _: np.nan),
    "laplace": _located(lambda rng, n: rng.laplace(size=n)),
    "logistic": _located(lambda rng, n: rng.logistic(size=n)),
    "lognormal": Variate(
        lambda rng, n, location, scale: np.exp(location + scale * rng.standard_normal(n)),
        lambda location, scale: np.exp(location + scale**2 / 2),
    ),
    "exponential": Variate(lambda rng, n, rate: rng.standard_exponential(n) / rate, lambda rate: 1 / rate),
    "gamma": Variate(lambda rng, n, shape, rate: rng.standard_gamma(shape, n) / rate, lambda shape, rate: shape / rate),
    "inverse_gamma": Variate(
        lambda rng, n, shape, scale: scale / rng.standard_gamma(shape, n),
        lambda shape, scale: _if_above_one(shape, scale / (shape - 1)),
    ),
    "weibull": Variate(
        lambda rng, n, shape, scale: scale * rng.standard_exponential(n) ** (1 / shape),
        lambda shape, scale: scale * special.gamma(1 + 1 / shape),
    ),
    "pareto": Variate(
        lambda rng, n, shape, scale: scale * np.exp(rng.standard_exponential(n) / shape),
        lambda shape, scale: _if_above_one(shape, scale * shape / (shape - 1)),
    ),
    "beta": Variate(lambda rng, n, alpha, beta: rng.beta(alpha, beta, n), lambda alpha, beta: alpha / (alpha + beta)),
    "uniform": Variate(
        lambda rng, n, lower, upper: lower + (upper - lower) * rng.random(n), lambda lower, upper: (lower + upper) / 2
    ),
    "bernoulli": Variate(lambda rng, n, p: 1.0 * (rng.random(n) < p), lambda p: p),
    "binomial": Variate(_binomial, lambda trials, p: trials * p),
    "beta_binomial": Variate(
        lambda rng, n, trials, alpha, beta: _binomial(rng, n, trials, rng.beta(alpha, beta, n)),
        lambda trials, alpha, beta: trials * alpha / (alpha + beta),
    ),
    "poisson": Variate(_poisson, lambda rate: rate),
    "negative_binomial": Variate(
        lambda rng, n, mean, dispersion: _poisson(rng, n, rng.standard_gamma(dispersion, n) * (mean / dispersion)),
        lambda mean, _: mean,
    ),
    "geometric": Variate(lambda rng, n, p: np.floor(rng.standard_exponential(n) / -np.log1p(-p)), lambda p: 1 / p - 1),
    "discrete_uniform": Variate(
        lambda rng, n, lower, upper: lower + np.floor((upper - lower + 1) * rng.random(n)),
        lambda lower, upper: (lower + upper) / 2,
    ),
}

# The value whose log survival is given, for the usual lifetimes: one that has lasted long needs no search.
FROM_LOG_SURVIVAL: dict[str, Callable[..., Floats]] = {
    "normal": lambda log_share, mean, sd: mean - sd * special.ndtri_exp(log_share),
    "lognormal": lambda log_share, location, scale: np.exp(location - scale * special.ndtri_exp(log_share)),
    "exponential": lambda log_share, rate: -log_share / rate,
    "weibull": lambda log_share, shape, scale: scale * (-log_share) ** (1 / shape),
}
