"""Batches of replications of a conjugate model with scalar parameters."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from engine.arrays import Floats, Integers
from engine.control import Control
from engine.errors import ImproperPosterior
from engine.families.sampling import BatchSampling, Rng, ScalarSampling, Truth
from engine.questions.calibrate.batches import BatchTrial, Region, distinct, groups
from engine.questions.calibrate.plan import Findings, Flags, Plan
from engine.questions.decide.losses import mean_of
from engine.questions.studies.exact import ConjugateStudy

PROBES = 128  # statistics whose posterior is worked out at a time, while a boundary is being located


class Boundary:
    """Where a test of one statistic turns from false to true, learnt from the values that it is asked about.

    Only values between the highest known to fail and the lowest known to pass need the test, and after a few hundred
    nearly none do. The answers are the test's own whatever is known, so threads may share a boundary without a lock.
    """

    def __init__(self, test: Callable[[Floats], Flags]) -> None:
        self.test, self.fails, self.passes = test, -math.inf, math.inf

    def __call__(self, values: Floats) -> Flags:
        fails, passes = self.fails, self.passes
        unknown = values[(values > fails) & (values < passes)]
        while len(unknown):
            probes = np.unique(unknown[:PROBES])
            first = len(probes) - int(self.test(probes).sum())
            fails, passes = probes[first - 1] if first else fails, probes[first] if first < len(probes) else passes
            unknown = unknown[(unknown > fails) & (unknown < passes)]
        self.fails, self.passes = fails, passes
        return values >= passes


class ConjugateTrial(BatchTrial):
    def __init__(self, study: ConjugateStudy, truth: Truth | None, plan: Plan, region: Region | None) -> None:
        assert isinstance(study.sampling, BatchSampling)
        self.study, self.truth, self.plan, self.region = study, truth, plan, region
        self.sampling, self.family = study.sampling, study.model.family
        self.boundaries: dict[tuple[int, int], Boundary] = {}

    @classmethod
    def if_possible(cls, study: ConjugateStudy, truth: Truth | None, plan: Plan) -> ConjugateTrial | None:
        """None unless the target is a parameter, and any hypothesis is about one."""
        if not isinstance(study.sampling, BatchSampling) or not hasattr(plan.target.syntax, "id"):
            return None
        if plan.stop is None:
            return cls(study, truth, plan, None)
        signed = plan.stop.condition.names == ["mean"]
        bounds = getattr(study.sampling, "bounds", (-math.inf if signed else 0.0, math.inf))
        region = Region.of(plan.stop.condition, bounds)
        return region and cls(study, truth, plan, region)

    def under(self, plan: Plan) -> ConjugateTrial:
        """With other sizes or another threshold."""
        return ConjugateTrial(self.study, self.truth, plan, self.region)

    def truths(self, rng: Rng, count: int) -> Truth:
        return self.study.truths(self.truth, rng, count, Control())

    def grow(self, rng: Rng, truth: Truth, state: Floats | None, n: int, more_n: int) -> Floats:
        return self.sampling.grow(rng, truth, state, n, more_n)

    def _belief(self, look: int, state: Floats) -> Any:
        statistics = self.sampling.statistics(state, np.float64(self.plan.sizes[look]))
        return self.family.update(self.study.model.prior, statistics)

    def _worked_out(self, look: int, state: Floats) -> Integers:
        assert self.plan.stop and self.region
        belief = self._belief(look, state)
        marginal = self.family.marginal(belief, self.region.variable, 0)
        assert marginal is not None
        return self.plan.stop.verdicts(self.region.probability(marginal)) * belief.is_proper

    def verdicts(self, look: int, state: Floats) -> Integers:
        assert self.plan.stop and self.region
        if not isinstance(self.sampling, ScalarSampling) or len(self.region.ends) > 1:
            if not self.family.discrete:
                return self._worked_out(look, state)
            values, places = distinct(state)
            return self._worked_out(look, values)[places]
        # The probability of a one-sided hypothesis is monotone in the statistic.
        direction = 1 if self.sampling.rising == (self.region.base == 1) else -1
        found = self._reaches(look, 1, direction, state[0])
        return found - self._reaches(look, -1, -direction, state[0]) if self.plan.stop.two_sided else found

    def _reaches(self, look: int, verdict: int, direction: int, statistics: Floats) -> Any:
        boundary = self.boundaries.setdefault(
            (look, verdict), Boundary(lambda values: self._worked_out(look, direction * values[None]) == verdict)
        )
        return boundary(statistics if direction > 0 else -statistics).view(np.int8)

    def judge(self, looks: Integers, state: Floats, truth: Truth) -> Findings:
        (variable,), (below, above) = self.plan.target.inputs.values(), self.plan.tails
        lower, upper, means = np.full(len(looks), -math.inf), np.full(len(looks), math.inf), np.empty(len(looks))
        for look, members in groups(looks):
            values, places = distinct(state[:, members]) if self.family.discrete else (state[:, members], slice(None))
            belief = self._belief(look, values)
            if not np.all(belief.is_proper):
                detail = f"The posterior can be improper at this size: the prior needs {self.family.needs}."
                raise ImproperPosterior(detail, "size")
            marginal = self.family.marginal(belief, variable, 0)
            assert marginal is not None
            means[members] = np.broadcast_to(mean_of(marginal), values.shape[1])[places]
            if below:
                lower[members] = marginal.quantile(np.float64(below))[places]
            if above:
                upper[members] = marginal.upper_quantile(np.float64(above))[places]
        true = truth[variable.name]
        return Findings((lower <= true) & (true <= upper), means - true, upper - lower)
