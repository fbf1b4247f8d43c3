"""The result of `risk`."""

from service.models.priors import AnyPrior
from service.operations.results import OperationResult
from service.schema import ResultSchema


class RuleResult(ResultSchema):
    """How one rule fares. A risk that is infinite, undefined or unknown is null."""

    name: str
    """As in the request."""
    risks: list[float | None]
    """Its expected loss at each of `truths`."""
    max_risk: float | None
    """Its highest risk over every possible truth. Null if simulated."""
    bayes_risk: float | None
    """Its risk averaged over the prior. Null if that is improper."""
    risk_errors: list[float | None] | None = None
    """If simulated, the Monte Carlo standard error of each of `risks`."""
    bayes_risk_error: float | None = None
    """If simulated, the Monte Carlo standard error of `bayes_risk`."""
    actions: list[str] | None = None
    """The action on each outcome of a finite model, or else in each stretch that `thresholds` mark off."""
    statistic: str | None = None
    """The statistic of the data that the thresholds apply to."""
    thresholds: list[float] | None = None
    """The next action is taken once the statistic is above each of these."""
    threshold: float | None = None
    """The threshold, if there is just one."""
    bayes_factor_threshold: float | None = None
    """Of two hypotheses, the Bayes rule acts on the second when the Bayes factor for it is above this."""
    action_probabilities: list[list[float | None]] | None = None
    """The chance of each action under each hypothesis, as [hypothesis][action], averaged over the prior within it."""
    type_1_error: float | None = None
    """With two hypotheses and two actions, the chance of the costlier action under the first."""
    type_2_error: float | None = None
    """The same under the second."""


class ListedRule(ResultSchema):
    """A deterministic rule for a finite problem."""

    actions: list[str]
    """Its action on each outcome."""
    risks: list[float]
    """Its risk in each state."""
    max_risk: float
    """The highest of them."""
    bayes_risk: float
    """Their average over the prior."""


class MinimaxResult(ResultSchema):
    """The rule, among all that there are, whose highest risk is least."""

    risk: float
    """That highest risk."""
    estimator: str | None = None
    """For `binomial` and `normal_mean`, the rule as an expression of the data's statistics."""
    prior: AnyPrior | None = None
    """For those models, the least favourable prior: the one for which it is the Bayes rule."""
    action_probabilities: list[list[float]] | None = None
    """For a finite problem, the chance of each action, as [outcome][action]. It is randomised where that is better."""
    least_favourable_prior: list[float] | None = None
    """For a finite problem, the probabilities of the states under which the Bayes risk is highest."""
    deterministic_rule: ListedRule | None = None
    """For a finite problem, the best that can be done without randomising."""


class RiskResult(OperationResult):
    """What each rule loses on average over the data that could come."""

    truths: list[float]
    """The values at which `risks` are given."""
    rules: list[RuleResult]
    """In the order given."""
    minimax: MinimaxResult | None = None
    """Where it is known: in finite problems, and for `binomial` and `normal_mean` under some losses."""
    outcomes: list[list[int]] | None = None
    """If a finite model is observed more than once, its outcomes are these: how often each single one came up."""
    bayes_rule: ListedRule | None = None
    """For a finite problem, the rule with the least Bayes risk."""
    admissible_rules: list[ListedRule] | None = None
    """For a finite problem, the deterministic rules that no rule, even a randomised one, does better than."""
    risk_without_data: float | None = None
    """For a finite problem, the least Bayes risk of acting without looking."""
