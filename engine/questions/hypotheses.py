"""Bayes factors between hypotheses, each of which gets the model's prior restricted to it.

The evidence for such a hypothesis, relative to the whole model's, is its posterior probability over its prior
probability. For a point, that is a ratio of densities (Savage and Dickey).
"""

import ast
import math
from typing import NamedTuple

from scipy import special

from engine.errors import ImproperPrior, InvalidInput
from engine.evidence.prior import drawn_forwards, prior_of
from engine.posterior import Posterior
from engine.questions.support import FEWEST_HITS, Hypothesis, Weight, error_of_difference, likelihood_ratio, weights
from engine.sampled import SampledPosterior


class Verdict(NamedTuple):
    """What is not known is NaN."""

    log_bayes_factor: float  # of the alternative against the null
    prior_log_odds: float  # likewise
    posterior_log_odds: float
    log_bayes_factor_error: float = 0.0
    probability_error: float = 0.0


def tested_names(null: Hypothesis, alternative: Hypothesis) -> set[str]:
    return {*null.condition.names, *alternative.condition.names}


def check_without_prior(null: Hypothesis, alternative: Hypothesis, prior_null: float | None) -> None:
    """Refuse what cannot be answered from the posterior alone."""
    if null.is_point or alternative.is_point or prior_null is not None:
        need = "A point hypothesis" if prior_null is None else "`prior_probability_null`"
        detail = f"{need} needs a Bayes factor, and a Bayes factor needs a proper prior on the tested parameter."
        raise ImproperPrior(detail, "model", "prior")


def weigh(
    posterior: Posterior,
    null: Hypothesis,
    alternative: Hypothesis,
    prior_null: float | None,
    is_reused: bool = False,
    prior: Posterior | None = None,
) -> Verdict:
    """`prior_null` is by default ½ if either hypothesis is a point, and otherwise the prior's own share.

    A fit that `is_reused` from a job is not added to unless its draws cannot answer at all. `prior` is for an
    exact posterior whose prior is improper, but not in the tested parameters.
    """
    pair = null, alternative
    if isinstance(posterior, SampledPosterior):
        program = prior_of(posterior.program, tested_names(*pair))
        prior = None if program is None else drawn_forwards(program, posterior.sampling)
    else:
        prior = prior or posterior.prior()
    has_point = null.is_point or alternative.is_point
    if prior is None:
        check_without_prior(null, alternative, prior_null)

    before = None if prior is None else weights(prior, pair, is_reused, posterior)
    for hypothesis, weight in zip(pair, before or (), strict=False):
        if weight.log_value == -math.inf and likelihood_ratio(posterior, hypothesis) is None:
            raise InvalidInput(_unsupported(hypothesis, weight), hypothesis.field)
    after = weights(posterior, pair, is_reused, posterior)
    log_odds, error = after[1].log_value - after[0].log_value, error_of_difference(posterior, after)
    if prior is None or before is None:
        verdict = Verdict(math.nan, math.nan, log_odds, math.nan)
        message = "The prior is not known to be proper, so there is no Bayes factor, only the posterior probability."
        posterior.warnings.append({"code": "improper-prior", "message": message})
    else:
        supports = [_support(posterior, *each) for each in zip(pair, before, after, strict=True)]
        log_bayes_factor, total_error = supports[1] - supports[0], math.hypot(error, error_of_difference(prior, before))
        if prior_null is None and not has_point:
            verdict = Verdict(log_bayes_factor, before[1].log_value - before[0].log_value, log_odds, total_error)
        else:
            prior_log_odds, error = -special.logit(0.5 if prior_null is None else prior_null), total_error
            verdict = Verdict(log_bayes_factor, prior_log_odds, prior_log_odds + log_bayes_factor, total_error)
    if math.isnan(verdict.posterior_log_odds) and all(weight.influence is None for weight in after):
        raise InvalidInput("The data rule out both hypotheses.", alternative.field)
    if math.isinf(verdict.log_bayes_factor) and all(weight.influence is None for weight in after):
        loser = "null hypothesis" if verdict.log_bayes_factor > 0 else "alternative"
        message = f"The data are impossible under the {loser}, so the log Bayes factor is infinite."
        posterior.warnings.append({"code": "ruled-out", "message": message})
    return _with_errors(verdict, error, posterior, after, before or [])


def _with_errors(
    verdict: Verdict, error: float, posterior: Posterior, after: list[Weight], before: list[Weight]
) -> Verdict:
    """Add the probability's error, given that of its log odds, and say if too few draws stand behind them."""
    hits = min(weight.hits for weight in [*after, *before])
    if hits < FEWEST_HITS:
        message = f"One hypothesis rests on {hits:.0f} draws, so the Bayes factor is {'rough' if hits else 'unknown'}."
        posterior.warnings.append({"code": "too-few-draws", "message": f"{message} Ask for more `draws`."})
    if hits:
        probability = float(special.expit(verdict.posterior_log_odds))
        return verdict._replace(probability_error=probability * (1 - probability) * error)
    # No draw fell in it: one might have, so the error is what that one would have changed.
    one_hit = -math.log(posterior.draws.values[0].size)
    logs = [max(weight.log_value, one_hit) if weight.hits == 0 else weight.log_value for weight in after]
    shift = verdict.prior_log_odds - (before[1].log_value - before[0].log_value) if before else 0
    change = special.expit(logs[1] - logs[0] + shift) - special.expit(verdict.posterior_log_odds)
    return verdict._replace(log_bayes_factor=math.nan, log_bayes_factor_error=math.nan, probability_error=abs(change))


def _unsupported(hypothesis: Hypothesis, weight: Weight) -> str:
    subject = "what lies outside this hypothesis" if hypothesis.negated else "this hypothesis"
    equalities = not hypothesis.is_point and any(isinstance(n, ast.Eq) for n in ast.walk(hypothesis.condition.syntax))
    detail = f"The prior gives {subject} no probability" + ("." if weight.influence is None else ", in any draw.")
    return detail + (" An equality cannot be joined with an inequality." if equalities else "")


def _support(posterior: Posterior, hypothesis: Hypothesis, before: Weight, after: Weight) -> float:
    """The log evidence of a hypothesis, less that of the whole model."""
    support = after.log_value - before.log_value
    if math.isfinite(before.log_value):
        return support
    ratio = likelihood_ratio(posterior, hypothesis)
    if ratio is None:
        raise InvalidInput("The prior's density is unbounded at this point. Use `compare` instead.", hypothesis.field)
    return ratio
