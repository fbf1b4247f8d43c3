"""Exact risks in a family with one parameter, by summation or quadrature over its sufficient statistic."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.control import Control
from engine.distributions.base import Values
from engine.distributions.continuous import BELOW_ONE, TINY, Beta
from engine.distributions.expectation import Expectations
from engine.families.binomial import Binomial
from engine.families.normal import NormalMean
from engine.families.sampling import ScalarSampling, Truth
from engine.language.expression import Expression
from engine.posterior import Posterior, Simulation
from engine.questions.decide.actions import ExpressionLoss, Loss, decide
from engine.questions.decide.family_losses import RelativeSquared
from engine.questions.decide.losses import EstimationLoss, Linear, Linex, Squared
from engine.questions.risk.curves import RiskFunction, highest, search_grid
from engine.questions.risk.rules import Rule, RuleRisk
from engine.questions.studies.exact import ConjugateStudy

Estimator = Callable[[Floats], Floats]  # of the statistic

KNOT_SPACING = 0.05  # in log odds, which keeps eight digits
LARGEST_COUNT = 1e15  # of failures before a geometric's successes
BAYES_RISK_TOLERANCE = 1e-7


@dataclass
class ScalarProblem:
    study: ConjugateStudy
    sampling: ScalarSampling
    size: int
    target: Expression  # the parameter
    control: Control

    @property
    def n(self) -> float:
        return np.float64(self.size)

    @property
    def prior(self) -> Any:
        return None if self.study.model.has_improper_prior else self.study.model.prior

    def truth(self, values: Floats) -> Truth:
        name = self.target.names[0]
        return {name: values} | ({"sd": np.sqrt(values)} if name == "variance" else {})

    def statistics(self, values: Values) -> Any:
        return self.sampling.statistics(np.asarray(values)[None], self.n)

    def posterior(self, value: float) -> Posterior:
        return self.study.given(self.statistics(value)).solve(Simulation(lambda: 0, self.control))

    def grid(self) -> Floats:
        error = getattr(self.study.model.family, "sd", 1.0) / math.sqrt(self.n)
        return search_grid(self.sampling.bounds, self.prior, self.n, error)

    def assess(self, risk: RiskFunction, truths: Sequence[float]) -> RuleRisk:
        found = RuleRisk(risk(np.array(truths)).tolist(), highest(risk, self.grid(), self.sampling.reachable))
        if self.prior:
            found.bayes_risk = Expectations(self.prior, BAYES_RISK_TOLERANCE)(risk)
        return found


def least_favourable_prior(family: Any, loss: Loss, n: float) -> Any:
    """The prior whose Bayes rule has constant risk, and so is minimax; None if none is known."""
    if type(family) is Binomial and isinstance(loss, Squared | RelativeSquared):
        shape = math.sqrt(n) / 2 if isinstance(loss, Squared) else 1.0
        return Beta(shape, shape)
    return family.flat if isinstance(family, NormalMean) and isinstance(loss, EstimationLoss) else None


def describe_minimax(problem: ScalarProblem, loss: Loss) -> dict[str, Any] | None:
    family = problem.study.model.family
    prior = least_favourable_prior(family, loss, problem.n)
    if prior is None:
        return None
    estimator = _estimator(problem, Rule("", "minimax", 0), loss)
    # It is linear in the statistic, so two values of it fix the formula.
    start, stop = estimator(np.array([0, problem.n])).tolist()
    formula = "mean" if math.isclose(stop - start, 1) else f"{stop - start!r} * mean"
    return {
        "estimator": formula + (f" {'+' if start > 0 else '-'} {abs(start)!r}" if start else ""),
        "risk": float(_risk_function(problem, estimator, loss)(np.array([0.5 * prior.is_proper]))[0]),
        "prior": prior.describe() if prior.is_proper else {"type": "flat"},
    }


def estimator_risk(problem: ScalarProblem, rule: Rule, loss: Loss, truths: Sequence[float]) -> RuleRisk:
    return problem.assess(_risk_function(problem, _estimator(problem, rule, loss), loss), truths)


def _estimator(problem: ScalarProblem, rule: Rule, loss: Loss) -> Estimator:
    model, family = problem.study.model, problem.study.model.family
    if isinstance(rule.estimator, Expression):
        return lambda values: np.broadcast_to(
            rule.apply(problem.sampling.named(problem.statistics(values))), len(values)
        )
    if rule.estimator == "mle":
        # Quadrature nodes of a positive statistic can underflow to zero, where the likelihood has no peak.
        least = -math.inf if family.discrete or isinstance(family, NormalMean) else TINY
        return lambda values: np.asarray(family.mle(problem.statistics(np.maximum(values, least))), dtype=float)
    prior = model.prior if rule.estimator == "bayes" else least_favourable_prior(family, loss, problem.n)

    def bayes(values: Floats) -> Floats:
        if not isinstance(loss, EstimationLoss):
            return np.array([decide(problem.posterior(value), problem.target, loss).estimate for value in values])
        belief = family.update(prior, problem.statistics(values))
        return np.where(belief.is_proper, loss.best(belief), math.nan) + np.zeros(len(values))

    if not isinstance(loss, EstimationLoss):  # a binomial with few enough outcomes to search for each
        table = bayes(np.arange(problem.n + 1))
        return lambda counts: table[counts.astype(int)]
    if isinstance(prior, Beta) and isinstance(loss, Linear | Linex):
        return _interpolated(bayes, problem.n if type(family) is Binomial else LARGEST_COUNT, problem.control)
    return bayes


def _interpolated(estimator: Estimator, largest: float, control: Control) -> Estimator:
    """An estimator of a chance from a count, worked out at some counts only: beta quantiles are slow.

    On the log odds scale it is nearly a line. Counts near either end are all knots, so small samples are exact.
    """
    from scipy.interpolate import CubicSpline

    def position(counts: Floats) -> Floats:
        return np.log(counts + 1) - np.log(np.maximum(largest - counts, 0) + 1)

    steps = np.round(np.geomspace(1, largest + 1, math.ceil(math.log(largest + 1) / KNOT_SPACING))) - 1
    knots = np.unique([0, largest, *steps, *(largest - steps)]).clip(0, largest)
    estimates = []
    for part in np.array_split(knots, math.ceil(len(knots) / 32)):
        control.check()
        estimates.append(estimator(part).clip(TINY, BELOW_ONE))
    spline = CubicSpline(position(knots), special.logit(np.concatenate(estimates)))
    return lambda counts: special.expit(spline(position(np.minimum(counts, largest))))


def _risk_function(problem: ScalarProblem, estimator: Estimator, loss: Loss) -> RiskFunction:
    @functools.cache
    def at(value: float) -> float:
        problem.control.check()
        if not math.isfinite(value * problem.n):
            return math.nan
        truth: Any = problem.truth(np.array([value])) if isinstance(loss, ExpressionLoss) else np.float64(value)
        assert callable(loss)
        return Expectations(problem.sampling.law(value, problem.n))(lambda values: loss(truth, estimator(values)))

    return lambda values: np.array([at(value) for value in values])
