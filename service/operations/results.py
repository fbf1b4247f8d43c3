"""The parts that results share."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from engine.errors import Caveat
from engine.posterior import Posterior
from service.operations.base import OperationRequest
from service.schema import ResultSchema


class Interval(ResultSchema):
    """A range of values. An end too large for a double is null."""

    lower: float | None
    """The lower end."""
    upper: float | None
    """The upper end."""


class Quantile(ResultSchema):
    """A value, and the probability of lying at or below it."""

    probability: float
    """As it was asked for."""
    value: float | None
    """The quantile."""


class DensityPoint(ResultSchema):
    """One point of a curve for plotting."""

    value: float | None
    """A value of the quantity."""
    density: float | None
    """The density there, or the mass if the quantity is discrete. Null where it is unbounded."""


class Summary(ResultSchema):
    """The distribution of one number. What does not exist is null."""

    mean: float | None
    """The expected value."""
    sd: float | None
    """The standard deviation."""
    median: float | None
    """The value that it is as likely to exceed as not."""
    mode: float | None
    """The most likely value."""
    interval: Interval | None
    """The central interval, which leaves out the same probability on each side."""
    hdi: Interval | None
    """The shortest single interval of the same probability."""
    quantiles: list[Quantile]
    """The quantiles asked for."""
    mcse: float | None = None
    """If simulated, the Monte Carlo standard error of the mean."""
    ess_bulk: float | None = None
    """If simulated, how many independent draws the centre is worth."""
    ess_tail: float | None = None
    """If simulated, how many independent draws the 5% and 95% quantiles are worth."""
    r_hat: float | None = None
    """If simulated, how far the chains disagree. It should be at most 1.01."""
    probabilities: dict[str, float] | None = None
    """If discrete, the probability of each value or label."""
    density: list[DensityPoint] | None = None
    """If asked for, a curve for plotting."""


class ResultWarning(ResultSchema):
    """Something to know before acting on a result."""

    code: str
    """A stable name for the kind of warning."""
    message: str
    """What it means, and what to do."""


class Diagnostics(ResultSchema):
    """Whether a result can be trusted."""

    converged: bool
    """False if there is reason to doubt it. Exact results are always true."""
    divergences: int | None = None
    """How many of the sampler's trajectories diverged after warm-up."""
    acceptance_rate: float | None = None
    """The sampler's mean probability of accepting a move."""
    chains: int | None = None
    """How many chains ran."""
    warmup: int | None = None
    """The transitions that each chain spent on tuning."""
    draws: int | None = None
    """The draws in each chain. `auto` takes more than were asked for if it needs them."""
    rounds: int | None = None
    """How many times `auto` ran, or ran on, before it had no doubt."""
    max_r_hat: float | None = None
    """The highest R-hat of any parameter or quantity. It should be at most 1.01."""
    min_ess_bulk: float | None = None
    """The lowest bulk effective sample size. It should be at least 400."""
    min_ess_tail: float | None = None
    """The lowest tail effective sample size. It should be at least 400."""
    stuck_chains: list[int] | None = None
    """The chains, counted from 0, that never moved in some parameter."""
    tree_depth_hits: int | None = None
    """How many NUTS trajectories were cut short at `max_tree_depth`."""
    e_bfmi: float | None = None
    """The lowest of the chains' energy fractions of missing information. It should be at least 0.3."""
    step_size: float | None = None
    """The tuned step size of NUTS."""
    metric: str | None = None
    """The form of the fitted covariance: `diagonal`, `dense` or `low_rank`."""
    gradient_evaluations: int | None = None
    """Over all chains, warm-up included."""
    thin: int | None = None
    """The sweeps that `metropolis` or `gibbs` made for each draw."""
    steps: dict[str, str] | None = None
    """How `gibbs` updates each parameter: the family of its conditional, `enumeration`, `metropolis` or `proposal`."""
    ess: float | None = None
    """The effective sample size of the importance weights."""
    pareto_k: float | None = None
    """The tail shape of the importance weights. Above 0.7, the proposal or approximation misses posterior mass,
    unless `ess` shows the weights to be nearly equal."""
    scale: str | None = None
    """Where `laplace` took the posterior as normal: on the parameters' `own` scale, or an `unconstrained` one."""
    family: str | None = None
    """The normal that `vi` fitted: `mean_field` or `full_rank`."""
    elbo: float | None = None
    """The evidence lower bound that `vi` reached."""


class OperationResult(ResultSchema):
    method: str
    """The method that ran."""
    seed: int | None
    """The seed that was used. Null if none was given and nothing was simulated."""
    warnings: list[ResultWarning]
    """Things to know before acting on the result."""
    diagnostics: Diagnostics
    """Whether the result can be trusted."""


def result_fields(
    request: OperationRequest, method: str, warnings: Sequence[Caveat], diagnostics: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The fields of `OperationResult`. Call it last: answering may choose the seed, and add warnings."""
    return {
        "method": method,
        "seed": request.seed,
        "warnings": warnings,
        "diagnostics": diagnostics or {"converged": True},
    }


def shared_fields(request: OperationRequest, posterior: Posterior) -> dict[str, Any]:
    """`result_fields`, for an answer that rests on one posterior."""
    return result_fields(request, posterior.method, posterior.warnings, posterior.diagnostics)


def finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def exp_or_none(log_value: float) -> float | None:
    """None if it is unknown, or too large for a double."""
    return math.exp(log_value) if log_value < math.log(sys.float_info.max) else None
