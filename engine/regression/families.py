"""The outcome distributions of a regression. A row gives its likelihood, and what the default prior is scaled to."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from engine.arrays import Floats

SIGMA = "sigma"


class Outcomes(NamedTuple):
    values: Floats
    offsets: Floats | float
    trials: Floats | float


class Level(NamedTuple):
    """Roughly where the linear predictor lies, and how far it varies."""

    centre: float
    spread: float


class Family(NamedTuple):
    likelihood: str  # its arguments are `predictor`, `trials` and the family's own parameters
    level: Callable[[Outcomes], Level]
    priors: Mapping[str, str] = {}  # of its own parameters, but for `sigma`, whose prior depends on the data
    on_predictor_scale: Callable[[Floats], Floats] | None = None  # where the outcome is the predictor plus noise

    @property
    def has_sigma(self) -> bool:
        return "{sigma}" in self.likelihood


def _of_measurements(outcomes: Outcomes) -> Level:
    values = outcomes.values - outcomes.offsets
    return Level(float(values.mean()), float(values.std()) or abs(float(values[0])) or 1.0)


def _logs(values: Floats) -> Floats:
    return np.log(np.where(values > 0, values, 1.0))  # other values are refused with the likelihood


def _of_logs(outcomes: Outcomes) -> Level:
    logs = _logs(outcomes.values) - outcomes.offsets
    return Level(float(logs.mean()), max(float(logs.std()), 1.0))  # censored times understate the spread


def _of_counts(outcomes: Outcomes) -> Level:
    counts = np.abs(outcomes.values)
    log_exposure = special.logsumexp(np.broadcast_to(outcomes.offsets, counts.shape))
    spread = float(np.std(np.log(counts + 0.5) - outcomes.offsets))
    return Level(math.log(counts.sum() + 0.5) - float(log_exposure), max(spread, 1.0))


def _of_shares(outcomes: Outcomes) -> Level:
    successes, failures = np.abs(outcomes.values).sum(), np.abs(outcomes.trials - outcomes.values).sum()
    return Level(math.log((successes + 0.5) / (failures + 0.5)) - float(np.mean(outcomes.offsets)), 1.0)


FAMILIES: dict[str, Family] = {
    "normal": Family("normal({predictor}, {sigma}", _of_measurements, {}, np.asarray),
    "student_t": Family(
        "student_t({df}, {predictor}, {sigma}", _of_measurements, {"df": "gamma(2, 0.1, lower=1)"}, np.asarray
    ),
    "bernoulli": Family("bernoulli(inv_logit({predictor})", _of_shares),
    "binomial": Family("binomial({trials}, inv_logit({predictor})", _of_shares),
    "poisson": Family("poisson(exp({predictor})", _of_counts),
    "negative_binomial": Family(
        "negative_binomial(exp({predictor}), {dispersion}", _of_counts, {"dispersion": "lognormal(1.5, 2)"}
    ),
    "lognormal": Family("lognormal({predictor}, {sigma}", _of_logs, {}, _logs),
    "weibull": Family("weibull({shape}, exp({predictor})", _of_logs, {"shape": "lognormal(0, 1.5)"}, _logs),
}
