"""Risks in any model, by simulating data and applying each rule to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.arrays import Floats
from engine.control import Control, Progress
from engine.families.base import ConjugateModel
from engine.families.sampling import Rng, Truth
from engine.language.expression import Expression
from engine.model import Model
from engine.questions.calibrate.one_by_one import replicate
from engine.questions.calibrate.plan import Average, Measured
from engine.questions.decide.actions import ExpressionLoss, Loss, MatrixLoss, decide
from engine.questions.decide.family_losses import RelativeSquared
from engine.questions.risk.choices import state_of
from engine.questions.risk.rules import Rule, RuleRisk
from engine.questions.studies.base import Refit, Study


@dataclass
class SimulatedProblem:
    study: Study
    size: int
    target: Expression
    loss: Loss
    rules: Sequence[Rule]
    refit: Refit

    def _act(self, rule: Rule, model: Model, rng: Rng, control: Control) -> float:
        """An estimate, or under a matrix the position of an action."""
        if isinstance(rule.estimator, Expression):
            action = rule.apply({name: np.asarray(v)[..., None] for name, v in self.study.statistics(model).items()})
            if isinstance(self.loss, MatrixLoss):
                rule.as_actions(action, len(self.loss.names))
            return float(action[0])
        if rule.estimator == "mle":
            assert isinstance(model, ConjugateModel)
            return float(self.target(_likeliest(model))[0])
        decision = decide(self.refit(model, int(rng.integers(2**53)), control), self.target, self.loss)
        return float(decision.action or 0) if isinstance(self.loss, MatrixLoss) else decision.estimate

    def _losses(self, truth: Truth, actions: Floats) -> Floats:
        loss = self.loss
        if isinstance(loss, MatrixLoss):
            (state,) = state_of(loss.states, truth) if loss.states else self.target(truth)
            is_known = state in range(len(loss.values))
            return loss.values[int(state), actions.astype(int)] if is_known else np.full(len(actions), math.nan)
        if isinstance(loss, ExpressionLoss):
            return loss(truth, actions)
        if isinstance(loss, RelativeSquared):
            return loss.scaled(self.target(truth) - actions, truth[loss.parameter])
        return loss(self.target(truth), actions)

    def average_losses(self, stated: Truth | None, replications: int, rng: Rng, control: Control) -> list[Measured]:
        """Of each rule on the same data sets, under one truth or under truths from the prior."""

        def once(rng: Rng, truth: Truth, control: Control) -> Floats:
            (model,) = self.study.models(rng, truth, [self.size])
            return self._losses(truth, np.array([self._act(rule, model, rng, control) for rule in self.rules]))

        averages = [Average() for _ in self.rules]
        for _, losses in replicate(self.study, stated, once, replications, rng, control):
            for average, loss in zip(averages, losses.tolist(), strict=True):
                average.merge(Average(1, loss))
        return [average.measured() for average in averages]


def _likeliest(model: ConjugateModel) -> Truth:
    point = model.family.mle(model.statistics)
    if point is None:
        return {variable.name: np.full((*variable.shape, 1), math.nan) for variable in model.variables}
    parts = point if isinstance(point, tuple) else (point,)
    values = {v.name: np.asarray(part)[..., None] for v, part in zip(model.variables, parts, strict=False)}
    return values | ({"sd": np.sqrt(values["variance"])} if "variance" in values else {})


def simulated_risks(
    problem: SimulatedProblem, truths: Sequence[Truth], replications: int, seed: int, control: Control
) -> list[RuleRisk]:
    """The maximum over all truths cannot be simulated, and is left unknown."""
    has_prior = problem.study.has_prior and not _has_own_prior(problem.loss)
    cases: list[Truth | None] = [*truths, *[None] * has_prior]
    found = []
    for index, stated in enumerate(cases):

        def report(progress: Progress, done: int = index) -> None:
            control.on_progress(progress._replace(fraction=(done + progress.fraction) / len(cases)))

        rng = np.random.default_rng([seed, index])
        found.append(problem.average_losses(stated, replications, rng, replace(control, on_progress=report)))

    results = []
    for rule in range(len(problem.rules)):
        at_truths = [each[rule] for each in found[: len(truths)]]
        bayes_risk, error = found[-1][rule] if has_prior else (math.nan, math.nan)
        details = {"risk_errors": [each.error for each in at_truths], "bayes_risk_error": error}
        results.append(RuleRisk([each.value for each in at_truths], math.nan, bayes_risk, details))
    return results


def _has_own_prior(loss: Loss) -> bool:
    """Whether the hypotheses' probabilities are not those with which the model's prior would draw them."""
    return isinstance(loss, MatrixLoss) and loss.states is not None and loss.states.has_own_prior
