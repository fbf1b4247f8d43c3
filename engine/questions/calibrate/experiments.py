"""Batches of replications of a two-arm experiment.

Quadrature at every look of every replication would take minutes. A normal approximation, corrected for skewness and
with a generous bound on its error, settles all but the cases close to a threshold, and quadrature settles those.
For revenue, where quadrature is slowest, bounds from simulation come in between.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from engine.arrays import Floats, Integers
from engine.control import Control
from engine.distributions.base import Values
from engine.distributions.continuous import Beta, Gamma, StudentT
from engine.draws import Variable
from engine.errors import ImproperPosterior, InvalidInput
from engine.families.sampling import BatchSampling, Rng, Truth
from engine.kernels.arm_contrasts import ArmContrast, contrast_cdf
from engine.questions.ab_test import comparison, tables
from engine.questions.ab_test.arms import Revenue, Value, product_sd, value_of
from engine.questions.ab_test.tables import Tabulated
from engine.questions.calibrate import screening
from engine.questions.calibrate.batches import BatchTrial, Region, distinct
from engine.questions.calibrate.plan import Findings, Plan
from engine.questions.studies.exact import ConjugateStudy
from engine.summary import SummarySettings

DIFFERENCE, LIFT = Variable("difference"), Variable("lift")

# The terms after skewness in the Cornish-Fisher series come to about z³ / 4 over the number of events, or less.
MARGIN = 0.6
FEWEST_EVENTS = 4
SURELY_POSITIVE = 8  # sds above zero, for a control that a lift divides by
SUMMARISED = 250  # replications in a batch whose interval is worked out, for the mean width
WORTH_SCREENING = 0.1  # a gap between the bounds that simulation would narrow
MOST_REMEMBERED = 200_000


@dataclass
class SimulatedArm:
    """A study for each part, and its truth unless that is drawn from the prior. Orders are counted by the first."""

    parts: Sequence[ConjugateStudy]
    truths: Sequence[Truth | None]

    @property
    def samplings(self) -> list[BatchSampling]:
        return [part.sampling for part in self.parts if isinstance(part.sampling, BatchSampling)]

    def grow(self, rng: Rng, truth: Truth, state: Floats | None, n: int, more_n: int) -> Floats:
        if len(self.parts) == 1:
            return self.samplings[0].grow(rng, truth, state, n, more_n)
        visits, orders = self.samplings
        counts, values = (0, None) if state is None else (state[0], state[1:])
        more = visits.draw(rng, truth, more_n)
        return np.concatenate([counts + more, orders.grow(rng, truth, values, counts, more[0])])

    def value(self, state: Floats, n: Floats) -> tuple[Value, Values]:
        """The posterior of the arm's value in each replication, and whether it is proper."""
        data = [(state, n)] if len(self.parts) == 1 else [(state[:1], n), (state[1:], state[0])]
        beliefs = [
            part.model.family.update(part.model.prior, sampling.statistics(*seen))
            for part, sampling, seen in zip(self.parts, self.samplings, data, strict=True)
        ]
        return value_of(beliefs), beliefs[0].is_proper & beliefs[-1].is_proper


class Cumulants(NamedTuple):
    mean: Values
    variance: Values
    third: Values
    events: Values  # the fewer, the further from normal


def _cumulants(value: Value) -> Cumulants:
    if isinstance(value, StudentT):
        return Cumulants(value.location, value.scale**2 * value.df / (value.df - 2), 0.0, value.df - 4)
    if isinstance(value, Revenue):
        share, amount = _cumulants(value.share), _cumulants(value.amount)
        variance = product_sd(share.mean, share.variance**0.5, amount.mean, amount.variance**0.5) ** 2
        mixed = 3 * amount.variance * (2 * share.mean * share.variance + share.third)
        third = amount.mean * (amount.mean**2 * share.third + mixed)
        return Cumulants(share.mean * amount.mean, variance, third, np.minimum(share.events, amount.events) / 3)
    mean, sd = value.moments()
    if isinstance(value, Gamma):
        return Cumulants(mean, sd * sd, 2 * sd * sd / value.rate, value.shape)
    third = 2 * (1 - 2 * mean) * sd * sd / (value.alpha + value.beta + 2)
    return Cumulants(mean, sd * sd, third, np.minimum(value.alpha, value.beta))


def cdf_bounds(control: Value, arm: Value, variable: Variable, x: Values, reach: float) -> tuple[Floats, Floats]:
    """Bounds on P(difference ≤ x) or P(lift ≤ x). The series is trusted only within `reach` sds of the centre."""
    first, second = _cumulants(control), _cumulants(arm)
    slope, shift = (1 + x, 0.0) if variable == LIFT else (1.0, x)
    own = slope * slope * first.variance
    variance = own + second.variance
    sd = np.sqrt(variance)
    score = (shift + slope * first.mean - second.mean) / sd
    near = score.clip(-reach, reach)
    corrected = near - (second.third - slope**3 * first.third) / (6 * variance * sd) * (near * near - 1)
    margin = (
        MARGIN * (1 + np.abs(near) * near * near) * (own / first.events + second.variance / second.events) / variance
    )
    is_bounded = np.minimum(first.events, second.events) >= FEWEST_EVENTS
    if variable == LIFT and not isinstance(control, Beta | Gamma):
        is_bounded = is_bounded & (first.mean > SURELY_POSITIVE * np.sqrt(first.variance))
    low = np.where(is_bounded & (score > -reach), special.ndtr(corrected - margin), 0.0)
    return low, np.where(is_bounded & (score < reach), special.ndtr(corrected + margin), 1.0)


def _one(value: Value, index: int) -> Value:
    """One replication's, of a distribution with array parameters."""
    if isinstance(value, Revenue):
        return Revenue(_one(value.share, index), _one(value.amount, index))  # type: ignore[arg-type]
    return type(value)(*[float(each[index] if np.ndim(each) else each) for each in vars(value).values()])


def _tabulate(control: Value, arm: Value, index: int, variable: Variable) -> tuple[ArmContrast, Tabulated, Tabulated]:
    values = _one(control, index), _one(arm, index)
    if variable == LIFT and not comparison.lift_is_computable(values[0]):
        raise InvalidInput("The prior is too vague for a lift when the control has no events. Use `difference`.")
    origin = tables.shared_origin(values)
    first, second = tables.tabulate(values[0], origin), tables.tabulate(values[1], origin)
    return (comparison.lift if variable == LIFT else comparison.difference)(first, second), first, second


def exact_cdf(control: Value, arm: Value, index: int, variable: Variable, x: float) -> float:
    contrast, first, second = _tabulate(control, arm, index, variable)
    if x == 0 and isinstance(control, Beta | Gamma) and not contrast.single_peak:
        return comparison.rank_pair(first, second).best[0]
    # Centred on x, which would otherwise be rounded to the scale of the means.
    return contrast_cdf(contrast._replace(centre=float(x)), first.table, second.table, x)


class ExperimentTrial(BatchTrial):
    """Truths are named `0.p`, `1.p` and so on by arm, with `difference` and `lift` besides."""

    def __init__(self, arms: Sequence[SimulatedArm], plan: Plan, region: Region | None, control: Control) -> None:
        self.arms, self.plan, self.region, self.control = arms, plan, region, control
        self.are_counts = arms[0].parts[-1].model.family.discrete
        self.remembered: dict[tuple[float, ...], float] = {}

    def truths(self, rng: Rng, count: int) -> Truth:
        truth: dict[str, Floats] = {}
        values = []
        for number, arm in enumerate(self.arms):
            value = np.ones(count)
            for part, stated in zip(arm.parts, arm.truths, strict=True):
                drawn = part.truths(stated, rng, count, self.control)
                truth |= {f"{number}.{name}": each for name, each in drawn.items()}
                value = value * drawn[part.model.variables[0].name]
            values.append(value)
        return truth | {DIFFERENCE.name: values[1] - values[0], LIFT.name: (values[1] - values[0]) / values[0]}

    def grow(self, rng: Rng, truth: Truth, state: Floats | None, n: int, more_n: int) -> Floats:
        grown = []
        for number, (arm, own) in enumerate(
            zip(self.arms, [None] * 2 if state is None else np.split(state, 2), strict=True)
        ):
            named = {name[2:]: each for name, each in truth.items() if name.startswith(f"{number}.")}
            grown.append(arm.grow(rng, named, own, n, more_n))
        return np.concatenate(grown)

    def _values(self, state: Floats, n: Values, are_final: bool = False) -> tuple[Value, Value, Values]:
        (control, is_proper), (arm, is_too) = (
            each.value(own, n) for each, own in zip(self.arms, np.split(state, 2), strict=True)
        )
        if are_final and not np.all(is_proper & is_too):
            raise ImproperPosterior("An arm can end with too few data for its prior. Give a proper prior.", "size")
        return control, arm, np.broadcast_to(is_proper & is_too, state.shape[1])

    def _cdf_bounds(
        self, control: Value, arm: Value, variable: Variable, x: Values, reach: float, is_proper: Values
    ) -> tuple[Floats, Floats]:
        low, high = cdf_bounds(control, arm, variable, x, reach)
        if not isinstance(control, Revenue):
            return low, high
        loose = ((high - low > WORTH_SCREENING) & is_proper).nonzero()[0]
        counts = np.empty(len(loose))
        for place, (index, at) in enumerate(zip(loose.tolist(), np.broadcast_to(x, low.shape)[loose], strict=True)):
            self.control.check()
            first, second = _one(control, index), _one(arm, index)
            assert isinstance(first, Revenue) and isinstance(second, Revenue)
            counts[place] = screening.count_below(first, second, variable == LIFT, at)
        low[loose], high[loose] = screening.chance_bounds(counts)
        return low, high

    def verdicts(self, look: int, state: Floats) -> Integers:
        stop, region = self.plan.stop, self.region
        assert stop and region
        n = np.float64(self.plan.sizes[look])
        control, arm, is_proper = self._values(state, n, are_final=look == len(self.plan.sizes) - 1)
        reach = abs(special.ndtri(stop.probability)) + 1
        low = high = np.float64(region.base)
        for end, sign in zip(region.ends, region.signs, strict=True):
            bounds = self._cdf_bounds(control, arm, region.variable, end, reach, is_proper)
            low, high = low + sign * bounds[int(sign < 0)], high + sign * bounds[int(sign > 0)]
        verdicts = stop.verdicts(low)
        unsure = ((verdicts != stop.verdicts(high)) & is_proper).nonzero()[0]
        if len(unsure):
            cases, places = distinct(state[:, unsure]) if self.are_counts else (state[:, unsure], slice(None))
            verdicts[unsure] = stop.verdicts(self._probabilities(cases, n, region))[places]
        return verdicts * is_proper

    def _probabilities(self, cases: Floats, n: float, region: Region) -> Floats:
        control, arm, _ = self._values(cases, n)
        found = np.empty(cases.shape[1])
        for index, case in enumerate(cases.T.tolist()):
            chance = self.remembered.get(key := (n, *case))
            if chance is None:
                self.control.check()
                cdfs = [exact_cdf(control, arm, index, region.variable, end) for end in region.ends]
                chance = region.base + float(region.signs @ cdfs)
                if self.are_counts and len(self.remembered) < MOST_REMEMBERED:
                    self.remembered[key] = chance
            found[index] = chance
        return found

    def judge(self, looks: Integers, state: Floats, truth: Truth) -> Findings:
        (variable,), (below, above) = self.plan.target.inputs.values(), self.plan.tails
        control, arm, is_proper = self._values(state, np.array(self.plan.sizes, dtype=float)[looks], are_final=True)
        true = truth[variable.name]
        if not np.isfinite(true).all():
            raise InvalidInput("The control's true value is zero, so there is no true lift.", "target")

        # The interval covers the truth just when the truth's own CDF lies between its tails.
        reach = abs(special.ndtri(max(below, above))) + 1
        low, high = self._cdf_bounds(control, arm, variable, true, reach, is_proper)
        covered = (below <= low) & (high <= 1 - above)
        known: dict[tuple[float, ...], bool] = {}
        for index in (~covered & (high >= below) & (low <= 1 - above)).nonzero()[0].tolist():
            key = (looks[index], true[index], *state[:, index])
            if key not in known:
                self.control.check()
                known[key] = below <= exact_cdf(control, arm, index, variable, true[index]) <= 1 - above
            covered[index] = known[key]

        means, widths = np.empty((2, min(SUMMARISED, len(looks))))
        for index in range(len(means)):
            self.control.check()
            summary = comparison.summarise(*_tabulate(control, arm, index, variable), SummarySettings(self.plan.level))
            assert summary["interval"] is not None
            means[index] = math.nan if summary["mean"] is None else summary["mean"]
            widths[index] = summary["interval"]["upper"] - summary["interval"]["lower"]
        if variable == DIFFERENCE and not np.isnan(means).any():
            means = _cumulants(arm).mean - _cumulants(control).mean
        return Findings(covered, means - true[: len(means)], widths)
