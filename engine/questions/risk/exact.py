"""Which exact method assesses a rule in a family with one parameter, if any does."""

from collections.abc import Sequence

from engine.families.binomial import Binomial
from engine.families.sampling import ScalarSampling
from engine.questions.decide.actions import ExpressionLoss, Loss, MatrixLoss
from engine.questions.risk.choices import hypothesis_risk, listed_action_risk
from engine.questions.risk.rules import Rule, RuleRisk
from engine.questions.risk.scalar import ScalarProblem, estimator_risk
from engine.questions.studies.exact import ConjugateStudy

MOST_SEARCHES = 500  # outcomes for each of which a range of actions is searched


def is_summable(study: ConjugateStudy, size: int, rules: Sequence[Rule], loss: Loss) -> bool:
    if not isinstance(study.sampling, ScalarSampling):
        return False
    if isinstance(loss, MatrixLoss):
        parameter = [study.model.variables[0].name]
        return loss.states is not None and all(each.condition.names == parameter for each in loss.states.hypotheses)
    if isinstance(loss, ExpressionLoss) and any(rule.estimator == "bayes" for rule in rules):
        has_few_outcomes = type(study.model.family) is Binomial and size <= MOST_SEARCHES
        return len(loss.elements) == 1 and (bool(loss.actions) or has_few_outcomes)
    return True


def rule_risk(problem: ScalarProblem, rule: Rule, loss: Loss, truths: Sequence[float]) -> RuleRisk:
    if isinstance(loss, MatrixLoss):
        return hypothesis_risk(problem, rule, loss, truths)
    if isinstance(loss, ExpressionLoss) and loss.actions and rule.estimator == "bayes":
        return listed_action_risk(problem, loss, truths)
    return estimator_risk(problem, rule, loss, truths)
