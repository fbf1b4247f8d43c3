"""The probability of a region, or the density at a point, that a posterior's own draws seldom reach.

A factor that favours the region is added to the model, and the tilted model is sampled. The ratio of its evidence to
the original's is the factor's posterior mean, however small that is.
"""

import ast
import itertools
import math
from dataclasses import replace

import numpy as np

from engine.distributions.special import LOG_2PI
from engine.errors import ImproperPosterior, NotConverged
from engine.evidence.estimators import Evidence, bridge
from engine.graph import build
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Node
from engine.language.expression import Expression
from engine.posterior import Posterior
from engine.questions.regions import gap
from engine.sampled import SampledPosterior
from engine.samplers.nuts import Nuts, NutsSettings
from engine.samplers.run import Interest, Run, Sampling, judge

# Of the difference's spread. A normal factor this narrow stands for the point to within 0.05% of the density.
POINT_WIDTH = 0.01
# A wall must be steeper than the posterior that leans on it: z sds out, that falls by a nat in 1 / z sds.
WALL_WIDTH = 0.25
DEEPEST_TREE = 7  # a straight constraint needs less, once the metric has learnt it; a curved one is hopeless anyway
FLAT_POWER = 0.3  # over four standard errors from a flat density's, at the least effective size allowed
STREAM_OFFSET = 2**54  # from the seed, past any request's and any prior's


def log_density_at_zero(posterior: SampledPosterior, difference: Expression, gauge: Posterior) -> Evidence | None:
    """Of all the difference's elements together. None if the tilted model cannot be sampled.

    `gauge` sets how narrow the factor must be: a vague prior is measured on its posterior's scale.
    """
    spreads, distances = _placed(gauge, difference)
    widths = POINT_WIDTH * spreads / np.maximum(distances / 3, 1)
    if not (widths > 0).all():
        return None
    scores = build.divide(_node(posterior, difference), build.constant(widths))
    constant = float(np.log(widths).sum()) + len(widths) * LOG_2PI / 2
    tilted = _tilted(posterior, build.subtract(build.multiply(-0.5, build.total(build.square(scores))), constant))
    if tilted is None:
        return None
    # Where the density goes as distance^k, as it can at a bound, the mean square of the scores is 1 + k.
    power = float(np.square(evaluate([scores], tilted.parameter_values())[0]).mean()) - 1
    return Evidence(math.copysign(math.inf, -power), 0.0) if abs(power) > FLAT_POWER else _ratio(tilted, posterior)


def log_probability(posterior: SampledPosterior, condition: Expression, negated: bool) -> Evidence | None:
    """None unless the region is where some inequalities all hold, and the tilted model can be sampled."""
    margins = _margins(condition.syntax, negated, condition)
    log_walls = []
    for margin in margins:
        [spread], [distance] = _placed(posterior, margin)
        if not spread > 0:
            return None
        width = float(WALL_WIDTH * spread / max(distance, 1))
        log_walls.append(build.negate(build.softplus(build.divide(_node(posterior, margin), -width))))
    factor = build.add_all(log_walls)
    tilted = _tilted(posterior, factor) if margins else None
    ratio = _ratio(tilted, posterior) if tilted else None
    if tilted is None or ratio is None:
        return None
    # The walls are soft. Weighting the draws inside them by 1 / factor, which is at most 2 a wall, makes up for that.
    inside = (condition(tilted.draws.by_variable) != 0) != negated
    weights = np.where(inside, np.exp(-np.where(inside, evaluate([factor], tilted.parameter_values())[0][0], 0)), 0)
    if not weights.any():
        return None
    error = tilted.standard_error(weights / weights.mean())
    return Evidence(ratio.log_value + math.log(weights.mean()), math.hypot(ratio.error or 0, error))


def _margins(syntax: ast.expr, negated: bool, condition: Expression) -> list[Expression]:
    """Expressions that are all positive exactly in the region; none if it is not of that form."""
    match syntax:
        case ast.UnaryOp(ast.Not(), inner):
            return _margins(inner, not negated, condition)
        case ast.BoolOp(joint, parts) if isinstance(joint, ast.Or if negated else ast.And):
            each = [_margins(part, negated, condition) for part in parts]
            return [margin for margins in each for margin in margins] if all(each) else []
        case ast.Compare(left, signs, others) if len(signs) == 1 or not negated:
            pairs = zip(itertools.pairwise([left, *others]), signs, strict=True)
            if not any(isinstance(sign, ast.Eq | ast.NotEq) for sign in signs):
                rising = [pair[:: 1 if isinstance(sign, ast.Gt | ast.GtE) != negated else -1] for pair, sign in pairs]
                return [gap(larger, smaller, condition) for larger, smaller in rising]
    return []


def _placed(posterior: Posterior, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
    """Each element's spread, as a normal's sd, and how many of those its median is from zero."""
    values = expression(posterior.draws.by_variable)
    lower, median, upper = np.quantile(values.reshape(-1, values.shape[-1]), [0.16, 0.5, 0.84], axis=1)
    with np.errstate(all="ignore"):
        return (upper - lower) / 2, 2 * np.abs(median) / (upper - lower)


def _node(posterior: SampledPosterior, expression: Expression) -> Node:
    """The expression as a graph of the program's parameters."""
    reported = {variable.name: node for variable, node in posterior.program.reported.items()}
    return build.substitute([expression.value.node], {leaf: reported[v.name] for leaf, v in expression.inputs.items()})[
        0
    ]


def _tilted(posterior: SampledPosterior, log_factor: Node) -> SampledPosterior | None:
    """The draws already in hand can stand in, so a tilted model that is hard to sample gets only two tries."""
    program = replace(posterior.program, targets=[*posterior.program.targets, log_factor])
    if any(parameter.value.whole for parameter in program.parameters):
        return None
    sampling = Sampling(posterior.sampling.seed + STREAM_OFFSET, posterior.control, limits=posterior.limits)
    sampler = Nuts(program, sampling, NutsSettings(max_tree_depth=DEEPEST_TREE))
    try:
        run: Run | None = sampler.run()
        for is_last in (False, True):
            if run is None:
                break
            verdict = judge(run, Interest(), posterior.control)
            if not verdict.doubts:
                return SampledPosterior(program, sampling, run, verdict.diagnostics)
            run = None if is_last else sampler.retry(verdict)
    except NotConverged, ImproperPosterior:
        posterior.control.check()  # a time limit must end the work, not change the answer
    return None


def _ratio(tilted: SampledPosterior, posterior: SampledPosterior) -> Evidence | None:
    is_normalised = posterior.program.is_normalised and not posterior.program.observations
    part, whole = bridge(tilted), Evidence(0.0, 0.0) if is_normalised else bridge(posterior)
    if part.doubt or whole.doubt:
        return None
    return Evidence(part.log_value - whole.log_value, math.hypot(part.error or 0, whole.error or 0))
