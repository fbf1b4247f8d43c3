"""The beta and gamma kernels as functions of numbers or arrays. Counts need not be whole."""

import math
from typing import Any

import numpy as np

from engine.kernels import beta_gamma
from engine.kernels.beta_gamma import evaluate, evaluate_each

LOG_2PI = math.log(2 * math.pi)


def broadcast(function: int, x: Any, power: float, a: Any, b: Any) -> Any:
    if isinstance(x, float) and isinstance(a, float) and isinstance(b, float):
        return evaluate(function, x, power, a, b)
    arguments = np.empty((3, *np.broadcast(x, a, b).shape))
    arguments[0], arguments[1], arguments[2] = x, a, b
    return evaluate_each(function, power, arguments.reshape(3, -1)).reshape(arguments.shape[1:])[()]


def log_poisson(count: Any, mean: Any) -> Any:
    return broadcast(beta_gamma.LOG_POISSON, mean, 0.0, count, 0.0)


def log_binomial(successes: Any, failures: Any, p: Any) -> Any:
    return broadcast(beta_gamma.LOG_BINOMIAL, p, 0.0, successes, failures)


def log_gamma_density(x: Any, shape: Any) -> Any:
    """At rate 1."""
    return broadcast(beta_gamma.LOG_DENSITY, x, 1.0, shape, 1.0)
