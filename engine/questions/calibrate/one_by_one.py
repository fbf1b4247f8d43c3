"""Replications of any model, each fitted as a request would fit it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from engine.control import Control
from engine.errors import ImproperPosterior, InvalidInput, NotConverged
from engine.families.sampling import Rng, Truth
from engine.posterior import Posterior
from engine.questions.calibrate.plan import Findings, Plan, Tally
from engine.questions.decide.losses import mean_of
from engine.questions.quantities import exact_distribution
from engine.questions.regions import log_probability
from engine.questions.studies.base import Refit, Study, select

BLOCK = 500  # truths drawn at a time
MOST_FAILED = 0.1  # of the fits; leaving out more would bias every figure


def replicate[Outcome](
    study: Study,
    stated: Truth | None,
    once: Callable[[Rng, Truth, Control], Outcome],
    replications: int,
    rng: Rng,
    control: Control,
) -> Iterator[tuple[Truth, Outcome]]:
    """Each truth with its outcome, leaving out the few replications whose fit does not converge."""
    quiet, failed = replace(control, on_progress=lambda progress: None), 0
    for start in range(0, replications, BLOCK):
        count = min(BLOCK, replications - start)
        truths = study.truths(stated, rng, count, quiet)
        for index in range(count):
            control.report((start + index) / replications, "simulating")
            truth = select(truths, slice(index, index + 1))
            try:
                with np.errstate(all="ignore"):
                    outcome = once(rng, truth, quiet)
            except NotConverged as error:
                failed += 1
                if failed > MOST_FAILED * replications:
                    detail = f"Over {MOST_FAILED:.0%} of the simulated data sets could not be fitted. {error.detail}"
                    raise NotConverged(detail, error.diagnostics) from None
            else:
                yield truth, outcome


def run_one_by_one(
    study: Study, stated: Truth | None, plan: Plan, refit: Refit, replications: int, seed: int, control: Control
) -> Tally:
    last = len(plan.sizes) - 1

    def once(rng: Rng, truth: Truth, control: Control) -> tuple[int, int, Findings]:
        first = 0 if plan.stop else last
        for look, model in enumerate(study.models(rng, truth, plan.sizes[first:]), first):
            try:
                posterior = refit(model, int(rng.integers(2**53)), control)
            except ImproperPosterior:
                if look < last:
                    continue
                raise
            verdict = int(plan.stop.verdicts(_probability(posterior, plan))) if plan.stop else 0
            if verdict:
                break
        return look, verdict, _judge(posterior, plan, truth)

    tally = Tally.empty(plan)
    for truth, (look, verdict, findings) in replicate(
        study, stated, once, replications, np.random.default_rng(seed), control
    ):
        tally.add(plan, truth, np.array([look]), np.array([verdict]), findings)
    return tally


def _probability(posterior: Posterior, plan: Plan) -> float:
    assert plan.stop
    sides = log_probability(posterior, plan.stop.condition)
    return math.exp(sides.holds) if sides else float(plan.stop.condition(posterior.draws.by_variable).mean())


def _judge(posterior: Posterior, plan: Plan, truth: Truth) -> Findings:
    (below, above), true = plan.tails, plan.target(truth)
    if np.isnan(true).any():
        raise InvalidInput("The target is undefined at the truth.", "target")
    if distribution := exact_distribution(posterior, plan.target):
        mean = mean_of(distribution)
        lower, upper = distribution.quantile(np.array([below or 0.5, 1 - (above or 0.5)]))
    else:
        values = plan.target(posterior.draws.by_variable)
        mean = values.mean()
        lower, upper = np.quantile(values, [below, 1 - above], method="inverted_cdf")
    covered = ((lower <= true) | (not below)) & ((true <= upper) | (not above))
    return Findings(covered, mean - true, np.array([upper - lower]))
