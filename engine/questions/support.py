"""How much probability, or density, a posterior or a prior gives to a hypothesis."""

import ast
import itertools
import math
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.distributions.numerics import log_sum_exp
from engine.errors import InvalidInput, inside
from engine.evidence import tilting
from engine.evidence.estimators import APPROXIMATE_METHODS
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
from engine.sampled import SampledPosterior

FEWEST_HITS = 25  # with fewer draws in a region, the error of its log probability is itself unsure
# With fewer than these, a tilted model is sampled. Kernels are less precise for their hits than counts are.
ENOUGH_IN_REGION, ENOUGH_AT_POINT = 200, 5_000


class Hypothesis(NamedTuple):
    field: str  # of the request, for refusals
    condition: Expression
    difference: Expression | None = None  # of a point hypothesis: zero exactly where it holds
    negated: bool = False

    @property
    def is_point(self) -> bool:
        return self.difference is not None and not self.negated

    def complement(self) -> Hypothesis:
        return self._replace(negated=not self.negated)


class Weight(NamedTuple):
    """The log probability of a region, or the log density at a point."""

    log_value: float
    influence: Floats | None = None  # if simulated, each draw's term of the estimate, over the estimate
    error: float = 0.0  # if simulated from other draws than the posterior's own

    @property
    def hits(self) -> float:
        """How many draws the estimate rests on."""
        if self.influence is None:
            return math.inf
        return len(self.influence) / float(np.mean(self.influence**2)) if self.influence.any() else 0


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


def weights(posterior: Posterior, pair: tuple[Hypothesis, Hypothesis], is_reused: bool, fit: Posterior) -> list[Weight]:
    """Under `posterior`, which is `fit` or its prior."""
    null, alternative = pair
    if null.difference is None and alternative.condition is null.condition:
        sides = _region(posterior, null.condition)
        found = [sides[hypothesis.negated] for hypothesis in pair]
    else:
        found = [_weight(posterior, hypothesis) for hypothesis in pair]
    if not isinstance(posterior, SampledPosterior) or posterior.method in APPROXIMATE_METHODS:
        return found
    return [
        _sharpened(posterior, hypothesis, weight, is_reused, fit)
        for hypothesis, weight in zip(pair, found, strict=True)
    ]


def _sharpened(
    posterior: SampledPosterior, hypothesis: Hypothesis, weight: Weight, is_reused: bool, fit: Posterior
) -> Weight:
    """By a ratio of evidences, where too few of the draws bear on the hypothesis."""
    enough: float = ENOUGH_AT_POINT if hypothesis.is_point else ENOUGH_IN_REGION
    if posterior is not fit and hypothesis.is_point:
        enough = math.inf  # a kernel as wide as a vague prior would blur its shape
    elif posterior is fit and is_reused:
        enough = 2 * FEWEST_HITS
    if weight.hits >= enough:
        return weight
    if hypothesis.difference is None:
        tilted = tilting.log_probability(posterior, hypothesis.condition, hypothesis.negated)
    else:
        tilted = tilting.log_density_at_zero(posterior, hypothesis.difference, fit)
    is_better = tilted and (enough == math.inf or (tilted.error or 0) ** 2 * weight.hits < 1)
    return Weight(tilted.log_value, error=tilted.error or 0) if tilted and is_better else weight


def _weight(posterior: Posterior, hypothesis: Hypothesis) -> Weight:
    if hypothesis.difference is None:
        return _region(posterior, hypothesis.condition)[hypothesis.negated]
    if hypothesis.negated:
        return Weight(0.0)
    difference = hypothesis.difference
    if difference.variable("").axes and not isinstance(posterior, SampledPosterior):
        form = linear_form(difference)
        log_density = None if form is None else posterior.log_density_where(*form)
        if log_density is None:
            raise InvalidInput(
                "Several equalities can be tested together only if they are linear in the means of a multivariate "
                "normal, or fix every share of a multinomial. Otherwise state the smaller model, and use `compare`.",
                hypothesis.field,
            )
        return Weight(log_density)
    if isinstance(posterior, SampledPosterior):
        return _average(_smoothed_hits(difference(posterior.draws.by_variable)))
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


@np.errstate(all="ignore")
def _log_density_at_zero(single: OneElement, difference: Expression, points: Floats) -> float:
    """Up to a constant that prior and posterior share: with a single solution, the Jacobian cancels."""
    heights = single.distribution.log_density(points) if len(points) else points
    if len(points) > 1:
        function, step = single.function(difference), 1e-5 * np.diff(points).min()
        heights = heights - np.log(np.abs(function(points + step) - function(points - step)) / (2 * step))
    return log_sum_exp(heights)


def _smoothed_hits(differences: Floats) -> Floats:
    """Terms whose mean is the density at zero. The kernel is narrow, so that its bias is small beside its noise."""
    differences = np.nan_to_num(differences.reshape(-1, differences.shape[-1]), nan=math.inf)
    elements, count = differences.shape
    with np.errstate(all="ignore"):
        lower, upper = np.quantile(differences, [0.25, 0.75], axis=1, keepdims=True)
        width = (upper - lower) * count ** (-1 / (elements + 2))
        return np.nan_to_num(0.75 * np.maximum(1 - (differences / width) ** 2, 0) / width).prod(axis=0)


def _average(terms: Floats) -> Weight:
    mean = terms.mean()
    return Weight(math.log(mean), terms / mean) if mean > 0 else Weight(-math.inf, terms)


def error_of_difference(posterior: Posterior, pair: list[Weight]) -> float:
    """The Monte Carlo error of the difference between two log weights, by the delta method."""
    first, second = (0.0 if weight.influence is None else weight.influence for weight in pair)
    terms = np.subtract(second, first)
    return math.hypot(posterior.standard_error(terms) if np.ndim(terms) else 0, *(weight.error for weight in pair))


def likelihood_ratio(posterior: Posterior, hypothesis: Hypothesis) -> float | None:
    """The support for a point at which the prior's density is zero or infinite, as it often is at a bound."""
    single = one_element(posterior, hypothesis.condition) if hypothesis.is_point else None
    if single is None or hypothesis.difference is None or hypothesis.difference.variable("").axes:
        return None
    points = _solutions(single, hypothesis)
    if points is None or len(points) != 1 or points[0] not in single.distribution.support:
        return None
    return posterior.log_likelihood_ratio(single.variable, float(points[0]))
