"""Bayes factors between hypotheses, each of which gets the model's prior restricted to it.

The evidence for such a hypothesis, relative to the whole model's, is its posterior probability over its prior
probability. For a point, that is a ratio of densities (Savage and Dickey).
"""

import ast
import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.distributions.numerics import log_sum_exp
from engine.draws import Draws, Variable
from engine.errors import ImproperPrior, InvalidInput, inside
from engine.language.expression import Expression
from engine.posterior import Posterior
from engine.questions.regions import (
    OneElement,
    crossings,
    gap,
    is_condition,
    linear_contrast,
    linear_form,
    log_probability,
    one_element,
)
from engine.summary import SummarySettings

FEWEST_HITS = 25  # with fewer draws in a region, the error of its log probability is itself unsure


class Hypothesis(NamedTuple):
    field: str  # of the request, for refusals
    condition: Expression
    difference: Expression | None = None  # of a point hypothesis: zero exactly where it holds
    negated: bool = False

    @property
    def is_point(self) -> bool:
        return self.difference is not None and not self.negated

    def complement(self) -> "Hypothesis":
        return self._replace(negated=not self.negated)


class Weight(NamedTuple):
    """The log probability of a region, or the log density at a point."""

    log_value: float
    influence: Floats | None = None  # if simulated, each draw's term of the estimate, over the estimate

    @property
    def hits(self) -> float:
        """How many draws the estimate rests on."""
        if self.influence is None:
            return math.inf
        return len(self.influence) / float(np.mean(self.influence**2)) if self.influence.any() else 0


class Verdict(NamedTuple):
    """What is not known is NaN."""

    log_bayes_factor: float  # of the alternative against the null
    prior_log_odds: float  # likewise
    posterior_log_odds: float
    log_bayes_factor_error: float = 0.0
    probability_error: float = 0.0


def read_hypothesis(condition: Expression, field: str) -> Hypothesis:
    if not condition.names:
        raise InvalidInput("A hypothesis must name a parameter.", field)
    match condition.syntax:
        case ast.Compare(left, [ast.NotEq()], [right]):
            pairs, negated = [(left, right)], True
        case syntax:
            pairs, negated = _equated(syntax), False
    if pairs and not all(variable.discrete for variable in condition.inputs.values()):
        sides = pairs[0] if len(pairs) == 1 else [ast.List(list(side)) for side in zip(*pairs, strict=True)]
        with inside(field):
            difference = gap(sides[0], sides[1], condition)
        if difference.names and not difference.variable("").discrete:
            return Hypothesis(field, condition, difference, negated)
    if not is_condition(condition) or condition.variable("").axes:
        raise InvalidInput("A hypothesis is one comparison, or several joined by `and` and `or`: `p > 0.5`.", field)
    return Hypothesis(field, condition)


def _equated(syntax: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """The two sides of each equality, if the condition is nothing but equalities that must all hold."""
    match syntax:
        case ast.Compare(left, signs, others) if all(isinstance(sign, ast.Eq) for sign in signs):
            return list(itertools.pairwise([left, *others]))
        case ast.BoolOp(ast.And(), parts) if all(each := [_equated(part) for part in parts]):
            return [pair for pairs in each for pair in pairs]
    return []


def check_without_prior(null: Hypothesis, alternative: Hypothesis, prior_null: float | None) -> None:
    """Refuse what cannot be answered from the posterior alone."""
    if null.is_point or alternative.is_point or prior_null is not None:
        need = "A point hypothesis" if prior_null is None else "`prior_probability_null`"
        detail = f"{need} needs a Bayes factor, and a Bayes factor needs a proper prior on the tested parameter."
        raise ImproperPrior(detail, "model", "prior")


def weigh(posterior: Posterior, null: Hypothesis, alternative: Hypothesis, prior_null: float | None) -> Verdict:
    """`prior_null` is by default ½ if either hypothesis is a point, and otherwise the prior's own share."""
    pair, prior = (null, alternative), posterior.prior()
    has_point = null.is_point or alternative.is_point
    if prior is None:
        check_without_prior(null, alternative, prior_null)

    before = None if prior is None else _weights(prior, pair)
    for hypothesis, weight in zip(pair, before or (), strict=False):
        if weight.log_value == -math.inf and _likelihood_ratio(posterior, hypothesis) is None:
            raise InvalidInput(_unsupported(hypothesis, weight), hypothesis.field)
    after = _weights(posterior, pair)
    log_odds, error = after[1].log_value - after[0].log_value, _error(posterior, after)
    if prior is None or before is None:
        verdict = Verdict(math.nan, math.nan, log_odds, math.nan)
        message = "The prior is improper, so there is no Bayes factor. The probability is the posterior's own."
        posterior.warnings.append({"code": "improper-prior", "message": message})
    else:
        supports = [_support(posterior, *each) for each in zip(pair, before, after, strict=True)]
        log_bayes_factor, total_error = supports[1] - supports[0], math.hypot(error, _error(prior, before))
        if prior_null is None and not has_point:
            verdict = Verdict(log_bayes_factor, before[1].log_value - before[0].log_value, log_odds, total_error)
        else:
            prior_log_odds, error = -special.logit(0.5 if prior_null is None else prior_null), total_error
            verdict = Verdict(log_bayes_factor, prior_log_odds, prior_log_odds + log_bayes_factor, total_error)
    if math.isnan(verdict.posterior_log_odds) and after[0].influence is after[1].influence is None:
        raise InvalidInput("The data rule out both hypotheses.", alternative.field)
    if math.isinf(verdict.log_bayes_factor) and after[0].influence is after[1].influence is None:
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
    ratio = _likelihood_ratio(posterior, hypothesis)
    if ratio is None:
        raise InvalidInput("The prior's density is unbounded at this point.", hypothesis.field)
    return ratio


def _likelihood_ratio(posterior: Posterior, hypothesis: Hypothesis) -> float | None:
    """The support for a point at which the prior's density is zero or infinite, as it often is at a bound."""
    single = one_element(posterior, hypothesis.condition) if hypothesis.is_point else None
    if single is None or hypothesis.difference is None or hypothesis.difference.variable("").axes:
        return None
    points = _solutions(single, hypothesis)
    if points is None or len(points) != 1 or points[0] not in single.distribution.support:
        return None
    return posterior.log_likelihood_ratio(single.variable, float(points[0]))


def _weights(posterior: Posterior, pair: tuple[Hypothesis, Hypothesis]) -> list[Weight]:
    null, alternative = pair
    if null.difference is None and alternative.condition is null.condition:
        sides = _region(posterior, null.condition)
        return [sides[hypothesis.negated] for hypothesis in pair]
    return [_weight(posterior, hypothesis) for hypothesis in pair]


def _weight(posterior: Posterior, hypothesis: Hypothesis) -> Weight:
    if hypothesis.difference is None:
        return _region(posterior, hypothesis.condition)[hypothesis.negated]
    if hypothesis.negated:
        return Weight(0.0)
    difference = hypothesis.difference
    if difference.variable("").axes:
        form = linear_form(difference)
        log_density = None if form is None else posterior.log_density_where(*form)
        if log_density is None:
            raise InvalidInput(
                "Several equalities can be tested together only if they are linear in the means of a multivariate "
                "normal, or fix every share of a multinomial. Otherwise state the smaller model, and use `compare`.",
                hypothesis.field,
            )
        return Weight(log_density)
    single = one_element(posterior, difference)
    if single and (points := _solutions(single, hypothesis)) is not None:
        return Weight(_log_density_at_zero(single, difference, points))
    if contrast := linear_contrast(posterior, difference):
        return Weight(float(contrast.distribution.log_density(contrast.threshold)))
    return _average(_smoothed_hits(difference(posterior.draws.by_variable)))


def _region(posterior: Posterior, condition: Expression) -> list[Weight]:
    """Of the condition's holding, and of its failing."""
    if sides := log_probability(posterior, condition):
        return [Weight(side) for side in sides]
    holds = condition(posterior.draws.by_variable) != 0
    return [_average(1.0 * holds), _average(1.0 * ~holds)]


def _solutions(single: OneElement, point: Hypothesis) -> Floats | None:
    """The values of the element at which a point hypothesis holds."""
    assert point.difference is not None
    found = crossings(single, point.condition)
    if found is None:
        return None
    x, function = np.unique(found), single.function(point.difference)
    if not len(x):
        return x
    # Turns and poles are crossings too, but there the difference is no smaller than close by.
    step = 1e-9 * np.abs(x) + 1e-300
    is_zero = np.abs(function(x)) <= 1e-3 * np.fmax(np.abs(function(x - step)), np.abs(function(x + step)))
    x = x[is_zero]
    return x[np.diff(x, prepend=-math.inf) > 1e-12 * np.abs(x)]


def _log_density_at_zero(single: OneElement, difference: Expression, points: Floats) -> float:
    """Up to a constant that prior and posterior share: with a single solution, the Jacobian cancels."""
    heights = single.distribution.log_density(points) if len(points) else points
    if len(points) > 1:
        function, step = single.function(difference), 1e-5 * np.diff(points).min()
        heights = heights - np.log(np.abs(function(points + step) - function(points - step)) / (2 * step))
    return log_sum_exp(heights)


def _smoothed_hits(differences: Floats) -> Floats:
    """Terms whose mean is the density at zero. The kernel is narrow, so that its bias is small beside its noise."""
    lower, upper = np.quantile(np.nan_to_num(differences), [0.25, 0.75])
    width = (upper - lower) * len(differences) ** (-1 / 3)
    with np.errstate(all="ignore"):
        return np.nan_to_num(0.75 * np.maximum(1 - (differences / width) ** 2, 0) / width)


def _average(terms: Floats) -> Weight:
    mean = terms.mean()
    return Weight(math.log(mean), terms / mean) if mean > 0 else Weight(-math.inf, terms)


def _error(posterior: Posterior, weights: list[Weight]) -> float:
    """The Monte Carlo error of the difference between two log weights, by the delta method."""
    first, second = (0.0 if weight.influence is None else weight.influence for weight in weights)
    terms = np.subtract(second, first)
    if not np.ndim(terms):
        return 0.0
    if posterior.independent:
        return float(terms.std() / math.sqrt(len(terms)))
    draws = Draws((Variable("terms", bounded=True),), terms.reshape(1, *posterior.draws.values.shape[1:]))
    error = posterior.summarise_draws(draws, SummarySettings())["terms"].get("mcse")
    return math.nan if error is None else error
