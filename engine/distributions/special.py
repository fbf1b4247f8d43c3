"""The saddle-point kernels as functions of numbers or arrays. Counts need not be whole."""

from collections.abc import Callable
from typing import Any

import numpy as np

from engine.kernels import saddle_point
from engine.kernels.saddle_point import evaluate, evaluate_each

LOG_2PI = saddle_point.LOG_2PI


def _broadcasting(function: int) -> Callable[..., Any]:
    def apply(first: Any, second: Any, third: Any = 0.0) -> Any:
        if isinstance(first, float) and isinstance(second, float) and isinstance(third, float):
            return evaluate(function, first, second, third)
        arguments = np.empty((3, *np.broadcast(first, second, third).shape))
        arguments[0], arguments[1], arguments[2] = first, second, third
        return evaluate_each(function, arguments.reshape(3, -1)).reshape(arguments.shape[1:])[()]

    return apply


log_poisson = _broadcasting(saddle_point.LOG_POISSON)  # (count, mean)
log_binomial = _broadcasting(saddle_point.LOG_BINOMIAL)  # (successes, failures, p)
log_gamma_density = _broadcasting(saddle_point.LOG_GAMMA_DENSITY)  # (x, shape), at rate 1
log_beta_density = _broadcasting(saddle_point.LOG_BETA_DENSITY)  # (x, alpha, beta)
# The normal deviate with the same tail area, for large shapes.
gamma_score = _broadcasting(saddle_point.GAMMA_SCORE)  # (x, shape)
beta_score = _broadcasting(saddle_point.BETA_SCORE)  # (x, alpha, beta)
