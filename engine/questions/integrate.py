"""Monte Carlo and importance-sampling estimates of an expectation, with an honest standard error."""

import math
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.diagnostics.weights import smooth
from engine.draws import Draws
from engine.errors import Caveat, InvalidInput
from engine.language.expression import Expression
from engine.language.program import Program
from engine.posterior import Posterior
from engine.samplers.peaks import run_in_pieces
from engine.samplers.proposals import StatedProposal

VALUES_AT_ONCE = 500_000
FEWEST_HITS = 10  # with fewer terms that differ from the rest, the standard error is itself unsure
FEWEST_EFFECTIVE = 10
WALL_NUDGE, WALL_SHARE, PROBES = 0.1, 0.002, 50  # a wall has this share of the draws within this many sds of it
HEAVY_TAIL = 0.7  # the Pareto k beyond which no practical number of draws is enough (Vehtari et al., 2024)
FEWEST_FOR_TAIL = 1_000  # with fewer draws, k is too noisy to judge by


class Integral(NamedTuple):
    estimate: float
    standard_error: float
    ess: float
    pareto_k: float | None  # of the weights; None if there are none
    doubts: list[Caveat]


def by_weighting(
    program: Program,
    proposal: StatedProposal,
    integrand: Expression,
    count: int,
    self_normalised: bool,
    rng: np.random.Generator,
    control: Control,
) -> Integral:
    """Against the program's density. Plain weights take it as it stands, and self-normalised ones scale it to 1."""
    target, variables = proposal.target, tuple(program.reported)
    workspace, elements = target.workspace(), sum(variable.size for variable in variables)

    def at(points: Floats) -> tuple[Draws, Floats, Floats]:
        """What the program reports, the integrand, and the log density."""
        reported = np.empty((elements, len(points)))
        target.report(points, reported)
        draws = Draws(variables, reported[:, None])
        return draws, integrand(draws.by_variable), run_in_pieces(workspace, points, control)[0]

    values, log_ratios, step = np.empty(count), np.empty(count), max(VALUES_AT_ONCE // elements, 1)
    doubts: list[Caveat] = []
    for start in range(0, count, step):
        control.report(start / count, "drawing")
        part = slice(start, min(start + step, count))
        points, log_proposed = proposal.draw(rng, part.stop - start)
        draws, values[part], log_densities = at(points)
        log_ratios[part] = log_densities - log_proposed
        if not start and (cut_off := proposal.doubts(draws)):
            # A plain estimate needs no draws where the integrand is zero, so its proposal may stop where that begins.
            _, beyond, log_densities = at(_past_walls(points))
            doubts = cut_off if self_normalised or np.any((beyond != 0) & (log_densities > -math.inf)) else []
    is_possible = log_ratios > -math.inf
    if not is_possible.any():
        raise InvalidInput("No draw from the proposal has any density under the statements.", "proposal")
    values[~is_possible], log_ratios[~is_possible] = 0, -math.inf
    _check_defined(values)

    smoothed = smooth(log_ratios)
    is_weighted = np.ptp(log_ratios) > 1e-9
    with np.errstate(over="ignore", invalid="ignore"):
        if self_normalised:
            weights = np.exp(smoothed.log_weights) * count
            estimate = float(np.mean(weights * values))
            terms = weights * (values - estimate)
        else:
            weights = np.exp(log_ratios)
            terms = np.where(values == 0, 0, weights * values)
            estimate = float(terms.mean())
        ratios = np.exp(log_ratios - log_ratios.max())
        ess = smoothed.ess if self_normalised else float(ratios.sum() ** 2 / np.square(ratios).sum())
        error = _spread(terms) / math.sqrt(count - 1)
    if self_normalised and is_weighted and not smoothed.are_reliable:
        doubts.append(_dominated("weights", smoothed.pareto_k))
    integral = Integral(estimate, error, ess, smoothed.pareto_k if is_weighted else None, doubts)
    return _judged(integral, values[is_possible] if self_normalised else values, terms, float(np.mean(weights)))


def over_posterior(posterior: Posterior, integrand: Expression) -> Integral:
    values = integrand(posterior.draws.by_variable)
    _check_defined(values)
    error = posterior.standard_error(values)
    ess = (_spread(values) / error) ** 2 if error else len(values)
    return _judged(Integral(float(values.mean()), error, ess, None, []), values, values - values.mean(), 1.0)


def _past_walls(points: Floats) -> Floats:
    """Some of the points, each moved in one coordinate to a little past an end that the points crowd against."""
    nudges = WALL_NUDGE * points.std(axis=0)
    lowest, low, high, highest = np.quantile(points, [0, WALL_SHARE, 1 - WALL_SHARE, 1], axis=0)
    moved = []
    for end, near, direction in (lowest, low, -1), (highest, high, 1):
        for coordinate in np.flatnonzero(np.abs(end - near) < nudges):
            moved.append(points[:PROBES].copy())
            moved[-1][:, coordinate] = end[coordinate] + direction * nudges[coordinate]
    return np.concatenate(moved or [points[:1]])


def _check_defined(values: Floats) -> None:
    if not np.isfinite(values).all():
        share = np.mean(~np.isfinite(values))
        raise InvalidInput(f"The expression is not a finite number at {share:.2%} of the draws.", "expression")


def _spread(terms: Floats) -> float:
    """The sd, of terms whose squares may underflow."""
    largest = float(np.abs(terms).max())
    return largest * float(np.std(terms / largest)) if largest else 0.0


def _judged(integral: Integral, values: Floats, terms: Floats, mean_weight: float) -> Integral:
    """`values` are the integrand's, and `terms` what each draw adds to the estimate."""
    count, commonest = len(terms), float(np.median(values))
    hits = int(np.count_nonzero(values != commonest))
    # Values that never vary may be a constant, or an event that never (or always) came up and so went unmeasured.
    is_unseen = not hits and commonest in (0, 1) and not _spread(terms) > 1e-9 * mean_weight
    is_rare = 0 < hits < FEWEST_HITS
    if is_rare or is_unseen:
        message = (
            f"Only {hits} of {count:,} draws gave anything but {commonest:g}, so the estimate and its error are rough. "
            "Use more `draws`, or a `proposal` that goes where the expression differs."
        )
        # With no hit, the error is what one hit, of size 1, would have changed.
        error = integral.standard_error if hits else (mean_weight or 1) / count
        return integral._replace(
            standard_error=error, doubts=[*integral.doubts, {"code": "few-hits", "message": message}]
        )
    sizes = np.abs(terms[terms != 0])
    if not len(sizes) or not np.isfinite(sizes).all():
        return integral
    spread = smooth(np.log(sizes))
    is_heavy = (
        len(sizes) >= FEWEST_FOR_TAIL and HEAVY_TAIL < spread.pareto_k < math.inf and spread.ess < len(sizes) / 10
    )
    if is_heavy or spread.ess < min(FEWEST_EFFECTIVE, len(sizes) / 20):
        return integral._replace(doubts=[*integral.doubts, _dominated("terms", spread.pareto_k)])
    return integral


def _dominated(what: str, pareto_k: float) -> Caveat:
    message = (
        f"A few of the {what} dominate (Pareto k is {pareto_k:.2f}), so the error may be far larger than it seems, or "
        "the expectation may not exist. Use a `proposal` with heavier tails, nearer to where the mass is."
    )
    return {"code": f"heavy-{what}", "message": message}
