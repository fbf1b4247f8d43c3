"""The risks of a request's rules in a finite problem, with its Bayes, admissible and minimax rules."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from engine.arrays import Floats, Integers
from engine.control import Control
from engine.errors import Caveat, InvalidInput
from engine.families.base import ConjugateModel
from engine.families.finite import Finite
from engine.language.expression import Expression
from engine.questions.decide.actions import ExpressionLoss, Loss, MatrixLoss
from engine.questions.decide.losses import ZeroOne
from engine.questions.risk import finite
from engine.questions.risk.choices import state_of
from engine.questions.risk.rules import Rule, RuleRisk

MOST_CELLS = 2_000_000  # states × outcomes × actions, which the linear programme holds in full


def lists_its_actions(loss: Loss) -> bool:
    return isinstance(loss, MatrixLoss | ZeroOne) or (isinstance(loss, ExpressionLoss) and bool(loss.actions))


class FiniteProblem:
    def __init__(self, model: ConjugateModel, size: int, loss: Loss) -> None:
        assert isinstance(model.family, Finite)
        self.size, self.loss, self.prior = size, loss, model.prior.probabilities
        self.states = np.arange(len(self.prior), dtype=float)
        single = model.family.outcome_probabilities()
        self.counts, self.likelihood = finite.repeat_experiment(single, size)
        self.actions: Sequence[str]
        if isinstance(loss, MatrixLoss):
            self.actions, self.losses = loss.names, self._matrix(loss)
        elif isinstance(loss, ExpressionLoss):
            self.actions = loss.names
            self.losses = self._costs(np.array(loss.actions))
        else:
            self.actions = model.states
            self._check_cells()
            self.losses = self._costs(self.states)
        self._check_cells()
        if not np.isfinite(self.losses).all():
            raise InvalidInput("The loss must be finite for every state and action.", "loss")

    def _check_cells(self) -> None:
        if self.likelihood.size * len(self.actions) > MOST_CELLS:
            raise InvalidInput(f"States × outcomes × actions is over the limit of {MOST_CELLS:,}.", "model")

    def _matrix(self, loss: MatrixLoss) -> Floats:
        if loss.states is None:
            return loss.values
        rows = state_of(loss.states, {"state": self.states})
        if np.isnan(rows).any() or loss.states.prior is not None:
            detail = "In a finite model every state must meet a hypothesis, and the model's prior weighs them."
            raise InvalidInput(detail, "loss", "hypotheses")
        return loss.values[rows.astype(int)]

    def _costs(self, estimates: Floats) -> Floats:
        """Of shape (state, estimate)."""
        if isinstance(self.loss, ExpressionLoss):
            return np.array([self.loss({"state": np.array([state])}, estimates) for state in self.states])
        return ZeroOne()(self.states[:, None], estimates)

    @property
    def statistics(self) -> dict[str, Any]:
        """Of each way that the data can fall, which is the last axis."""
        named = {"n": np.full(len(self.counts), self.size), "counts": self.counts.T}
        return named | ({"outcome": np.arange(len(self.counts))} if self.size == 1 else {})

    @cached_property
    def minimax(self) -> finite.Minimax:
        return finite.minimax_rule(self.likelihood, self.losses)

    def _describe(self, actions: Integers) -> tuple[Floats, list[str]]:
        rule = finite.deterministic(actions, self.losses)
        return finite.rule_risks(rule, self.likelihood, self.losses), [self.actions[action] for action in actions]

    def _listing(self, actions: Integers) -> dict[str, Any]:
        risks, names = self._describe(actions)
        return {"actions": names, "risks": risks.tolist(), "max_risk": risks.max(), "bayes_risk": self.prior @ risks}

    def risk(self, rule: Rule, truths: Sequence[float]) -> RuleRisk:
        names = None
        if rule.estimator == "minimax":
            risks = finite.rule_risks(self.minimax.rule, self.likelihood, self.losses)
        elif rule.estimator == "bayes":
            risks, names = self._describe(finite.bayes_actions(self.prior, self.likelihood, self.losses))
        elif not isinstance(rule.estimator, Expression):  # act as if the likeliest state were known to hold
            risks, names = self._describe(self.losses.argmin(axis=1)[self.likelihood.argmax(axis=0)])
        elif isinstance(self.loss, MatrixLoss):
            risks, names = self._describe(rule.as_actions(rule.apply(self.statistics), len(self.actions)))
        else:
            risks = (self.likelihood * self._costs(rule.apply(self.statistics))).sum(axis=1)
        at_truths = risks[np.array(truths, dtype=int)].tolist()
        return RuleRisk(at_truths, float(risks.max()), float(self.prior @ risks), {"actions": names})

    def survey(self, control: Control) -> tuple[dict[str, Any], list[Caveat]]:
        """What holds of the problem itself, whichever rules were asked about."""
        rule, risk, prior = self.minimax
        minimax = {"risk": risk, "action_probabilities": rule.tolist(), "least_favourable_prior": prior.tolist()}
        found = {
            "outcomes": self.counts.tolist() if self.size > 1 else None,
            "bayes_rule": self._listing(finite.bayes_actions(self.prior, self.likelihood, self.losses)),
            "risk_without_data": float((self.prior @ self.losses).min()),
            "minimax": minimax,
        }
        every = finite.every_rule(self.likelihood, self.losses)
        if every is None:
            message = f"There are over {finite.MOST_LISTED_RULES:,} deterministic rules, so they are not compared."
            return found, [{"code": "too-many-rules", "message": message}]
        rules, risks = every
        minimax["deterministic_rule"] = self._listing(rules[risks.max(axis=1).argmin()])
        admissible = finite.admissible(rules, self.likelihood, self.losses, control)
        return found | {"admissible_rules": [self._listing(rules[index]) for index in admissible]}, []
