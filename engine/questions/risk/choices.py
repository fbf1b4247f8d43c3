"""Exact risks of rules that choose among listed actions, tests above all, in a family with one parameter.

Such a rule cuts the sufficient statistic's range at a few thresholds, so its risks follow from that statistic's CDF.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.distributions.expectation import Expectations
from engine.language.expression import Expression
from engine.questions.decide.actions import ExpressionLoss, MatrixLoss, choose_from_matrix, decide
from engine.questions.decide.states import States, check_exclusive
from engine.questions.regions import OneElement, crossings
from engine.questions.risk.rules import Rule, RuleRisk
from engine.questions.risk.scalar import ScalarProblem
from engine.questions.studies.base import stand_in

# Thresholds are looked for between these quantiles of the statistic, under each truth that matters.
AREAS = np.array([1e-12, 1e-7, 1e-4, 0.003, 0.03, 0.1, 0.25, 0.5])
PRIOR_SHARES = np.array([1e-6, 0.02, 0.25, 0.5, 0.75, 0.98, 1 - 1e-6])
HALVINGS = 36


class Cuts(NamedTuple):
    """`actions[i]` is taken when the statistic is above `thresholds[i - 1]` and at most `thresholds[i]`."""

    thresholds: list[float]
    actions: list[int]

    def chances(self, problem: ScalarProblem, truths: Floats, count: int) -> Floats:
        """Of each action, of shape (action, truth)."""
        below: list[Any] = [0.0, *(problem.sampling.cdf(cut, truths, problem.n) for cut in self.thresholds), 1.0]
        chances = np.zeros((count, len(truths)))
        for action, (start, stop) in zip(self.actions, itertools.pairwise(below), strict=True):
            chances[action] += stop - start
        return chances

    def describe(self, problem: ScalarProblem, names: Sequence[str]) -> dict[str, Any]:
        statistic = problem.sampling.reported
        stated = problem.sampling.named(problem.statistics(np.array(self.thresholds)))[statistic].tolist()
        return {
            "statistic": statistic,
            "threshold": stated[0] if len(stated) == 1 else None,
            "thresholds": stated,
            "actions": [names[action] for action in self.actions],
        }


def _find_cuts(problem: ScalarProblem, choose: Callable[[float], int], truths: Sequence[float]) -> Cuts:
    lower, upper = problem.sampling.bounds
    anchors = [*truths, *(problem.prior.quantile(PRIOR_SHARES) if problem.prior else ())]
    laws = [problem.sampling.law(value, problem.n) for value in set(anchors) if lower < value < upper]
    laws = laws or [problem.sampling.law(0.5, problem.n)]
    discrete = problem.study.model.family.discrete
    grid = np.unique([side(AREAS) for law in laws for side in (law.quantile, law.upper_quantile)]).tolist()
    if discrete:
        grid = sorted({0.0, *grid, *([problem.n] if problem.sampling.reported == "successes" else [])})
    cuts = Cuts([], [choose(grid[0])])
    for start, stop in itertools.pairwise(grid):
        last = choose(stop)
        while cuts.actions[-1] != last:
            end, action = stop, last
            for _ in range(60 if discrete else HALVINGS):
                middle = (start + end) // 2 if discrete else (start + end) / 2
                if middle == start:
                    break
                if (found := choose(middle)) == cuts.actions[-1]:
                    start = middle
                else:
                    end, action = middle, found
            cuts.thresholds.append(start)
            cuts.actions.append(action)
            start = end
    return cuts


def listed_action_risk(problem: ScalarProblem, loss: ExpressionLoss, truths: Sequence[float]) -> RuleRisk:
    """Of the Bayes rule."""
    actions = loss.actions or ()
    cuts = _find_cuts(problem, lambda value: decide(problem.posterior(value), problem.target, loss).action or 0, truths)

    def risk(values: Floats) -> Floats:
        chances = cuts.chances(problem, values, len(actions))
        losses = np.array([loss(problem.truth(values), action) for action in actions]) if len(values) else chances
        return np.where(chances > 0, chances * losses, 0.0).sum(axis=0)

    found = problem.assess(risk, truths)
    found.details = cuts.describe(problem, loss.names)
    return found


def state_of(states: States, truth: Any) -> Floats:
    """The position of the hypothesis that each truth meets, a point before a region around it; NaN for none."""
    found = np.full(len(states.hypotheses[0].condition(truth)), math.nan)
    for index, hypothesis in sorted(enumerate(states.hypotheses), key=lambda pair: pair[1].is_point):
        found[hypothesis.condition(truth) != 0] = index
    return found


def hypothesis_risk(problem: ScalarProblem, rule: Rule, loss: MatrixLoss, truths: Sequence[float]) -> RuleRisk:
    states, count = loss.states, len(loss.names)
    assert states is not None
    single = OneElement(problem.study.model.variables[0], stand_in(problem.sampling.bounds))
    marks = [sorted(set(crossings(single, hypothesis.condition) or ())) for hypothesis in states.hypotheses]
    every_mark = [mark for own in marks for mark in own]

    def choose(value: float) -> int:
        problem.control.check()
        if isinstance(rule.estimator, Expression):
            return int(rule.as_actions(rule.apply(problem.sampling.named(problem.statistics(value))), count)[0])
        return choose_from_matrix(problem.posterior(value), problem.target, loss).action or 0

    typical = problem.sampling.law(float(problem.grid()[len(problem.grid()) // 2]), problem.n).quantile(np.float64(0.5))
    check_exclusive(problem.posterior(typical), states)
    cuts = _find_cuts(problem, choose, [*truths, *every_mark])

    def risk(values: Floats) -> Floats:
        state = state_of(states, problem.truth(values))
        risks = (cuts.chances(problem, values, count).T * loss.values[np.nan_to_num(state).astype(int)]).sum(axis=1)
        return np.where(np.isnan(state), math.nan, risks)

    # The worst cases lie at the hypotheses' edges, on one side or the other.
    edges = [np.nextafter(mark, towards) for mark in every_mark for towards in (-math.inf, mark, math.inf)]
    tried = np.array([*problem.grid(), *edges]).clip(*problem.sampling.bounds)
    found = RuleRisk(risk(np.array(truths)).tolist() if truths else [], float(np.fmax.reduce(risk(tried))))

    chances, masses = _chances_by_state(problem, states, marks, cuts, count)
    shares = states.weights if states.has_own_prior else masses / masses.sum()
    found.bayes_risk = float(shares @ (chances * loss.values).sum(axis=1))
    found.details = cuts.describe(problem, loss.names) | {"action_probabilities": chances.tolist()}
    if loss.values.shape == (2, 2) and loss.values[0].argmax() != loss.values[1].argmax():
        type_1, type_2 = chances[[0, 1], loss.values.argmax(axis=1)].tolist()
        costs = shares * np.ptp(loss.values, axis=1)
        found.details |= {"type_1_error": type_1, "type_2_error": type_2}
        if rule.estimator == "bayes":
            found.details["bayes_factor_threshold"] = float(costs[0] / costs[1])
    return found


def _chances_by_state(
    problem: ScalarProblem, states: States, marks: Sequence[Sequence[float]], cuts: Cuts, count: int
) -> tuple[Floats, Floats]:
    """The chance of each action under each hypothesis, averaged over the prior within it, and that prior's mass."""
    chances, masses = np.full((len(marks), count), math.nan), np.full(len(marks), math.nan)
    expect = Expectations(problem.prior) if problem.prior else None
    for index, (hypothesis, points) in enumerate(zip(states.hypotheses, marks, strict=True)):
        if hypothesis.is_point and points:
            chances[index] = cuts.chances(problem, np.array(points), count).mean(axis=1)
        elif expect:

            def joint(values: Floats, action: int, holds: Expression = hypothesis.condition) -> Floats:
                return holds(problem.truth(values)) * cuts.chances(problem, values, count)[action]

            joints = np.array([expect(lambda values, a=action: joint(values, a)) for action in range(count)])  # type: ignore[misc]
            chances[index], masses[index] = joints / joints.sum(), joints.sum()
    return chances, masses
