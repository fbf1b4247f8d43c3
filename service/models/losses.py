"""The losses that `decide` and `risk` take."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from engine.draws import Variable
from engine.errors import InvalidInput, inside
from engine.families.base import ConjugateModel
from engine.language.expression import Expression
from engine.model import Model
from engine.questions.decide import actions, family_losses, losses
from engine.questions.decide.states import States
from engine.questions.support import read_hypothesis
from engine.table import number_label
from service.models.categories import Label
from service.models.numbers import Many, Real, Share, check_distinct, check_length, matrix, shares
from service.models.priors import TAGGED
from service.schema import Probability, RequestSchema

MOST_ACTIONS = 1_000
MOST_HYPOTHESES = 100

BuiltLoss = actions.Loss


class Subject(NamedTuple):
    """What a loss is about: a model, and any further variables that its expressions may name."""

    model: Model
    added: tuple[Variable, ...] = ()

    def compile(self, text: str, *more: Variable) -> Expression:
        expression = self.model.compile(text, (*self.added, *more))
        if expression.variable("").axes:
            example = expression.variable(text).element_names[0] if text.isidentifier() else f"sum({text})"
            raise InvalidInput(f"This must be one number, such as `{example}`.")
        return expression

    def target(self, text: str | None) -> Expression:
        """By default the first element of the first of `added`, or else of the model's variables."""
        variable = (*self.added, *self.model.variables)[0]
        with inside("target"):
            return self.compile(text or element_expression(variable))


def element_expression(variable: Variable) -> str:
    """Its first element, in a form that parses whatever its name and labels are."""
    name = variable.name if variable.name.isidentifier() else f"`{variable.name}`"
    keys = [repr(axis.labels[0]) if axis.labels else "0" for axis in variable.axes]
    return f"{name}[{', '.join(keys)}]" if keys else name


class PlainLoss(RequestSchema):
    """A loss for estimating the target, with nothing to set.

    `squared` gives the mean, `absolute` the median, and `zero_one` the mode. `relative_squared` divides the squared
    error by the variance of one observation. `kl` is the Kullback-Leibler divergence from the true distribution of
    one observation to the estimated one. The last two are for conjugate models.
    """

    type: Literal["squared", "absolute", "zero_one", "relative_squared", "kl"]

    def build(self, subject: Subject) -> BuiltLoss:
        family = subject.model.family if isinstance(subject.model, ConjugateModel) else None
        makers: dict[str, Callable[[], losses.EstimationLoss]] = {
            "squared": losses.Squared,
            "absolute": lambda: losses.Linear(1.0, 1.0),
            "zero_one": losses.ZeroOne,
            "relative_squared": lambda: family_losses.RelativeSquared(family),
            "kl": lambda: family_losses.KullbackLeibler(family),
        }
        return makers[self.type]()


class QuantileLoss(RequestSchema):
    """Each unit too low costs `probability`, and each unit too high costs the rest. It gives that quantile."""

    type: Literal["quantile"]
    probability: Probability
    """The cost of a unit too low, as a share of the two costs together."""

    def build(self, subject: Subject) -> BuiltLoss:
        return losses.Linear(self.probability, 1 - self.probability)


class LinexLoss(RequestSchema):
    """exp(c e) − c e − 1, where e is the estimate less the truth: exponential on one side, linear on the other."""

    type: Literal["linex"]
    c: Real
    """Positive if too high is the costly side, negative if too low is."""

    def build(self, subject: Subject) -> BuiltLoss:
        if not self.c:
            raise InvalidInput("This must not be zero. The limit there is the `squared` loss.", "c")
        return losses.Linex(self.c)


class MatrixLoss(RequestSchema):
    """The loss of each action in each state."""

    type: Literal["matrix"]
    values: Annotated[Many[Annotated[Many[Real], Field(min_length=1, max_length=MOST_ACTIONS)]], Field(min_length=1)]
    """As [state][action]."""
    actions: Many[Label] | None = None
    """The name of each action. By default its position."""
    hypotheses: Annotated[Many[str], Field(min_length=2, max_length=MOST_HYPOTHESES)] | None = None
    """The states, such as `p <= 0.5` and `p > 0.5`. By default a finite model's own, or the target's values 0, 1, …"""
    prior_probabilities: Many[Share] | None = None
    """Of the hypotheses. By default equal if any is a point, and otherwise what the model's prior gives them."""

    def build(self, subject: Subject) -> BuiltLoss:
        count = len(self.actions or self.values[0])
        check_distinct(self.actions, "actions")
        if stated := self.hypotheses or (not subject.added and subject.model.states):
            check_length(self.values, len(stated), "values")
        names = self.actions or [str(position) for position in range(count)]
        return actions.MatrixLoss(names, matrix(self.values, count, "values"), self._states(subject))

    def _states(self, subject: Subject) -> States | None:
        if self.hypotheses is None:
            if self.prior_probabilities is not None:
                raise InvalidInput("These are the probabilities of `hypotheses`, so give those.", "prior_probabilities")
            return None
        check_distinct(self.hypotheses, "hypotheses")
        hypotheses = []
        for index, text in enumerate(self.hypotheses):
            try:
                hypotheses.append(read_hypothesis(subject.compile(text), "loss"))
            except InvalidInput as error:
                raise InvalidInput(error.detail, "hypotheses", index) from None
        if self.prior_probabilities is None:
            return States(hypotheses)
        check_length(self.prior_probabilities, len(hypotheses), "prior_probabilities")
        return States(hypotheses, shares(np.array(self.prior_probabilities), "prior_probabilities"))


class ActionRange(RequestSchema):
    """Every number from `lower` to `upper`."""

    lower: Real
    """The least action."""
    upper: Real
    """The greatest action."""


class ExpressionLoss(RequestSchema):
    """Any loss, over the listed `actions` or over a `range`."""

    type: Literal["expression"]
    expression: str
    """Of `action` and the parameters, and with `new`, of the future observation."""
    actions: Annotated[Many[Real], Field(min_length=1, max_length=MOST_ACTIONS)] | None = None
    """The values that `action` may take."""
    range: ActionRange | None = None
    """The range in which `action` may lie."""

    def build(self, subject: Subject) -> BuiltLoss:
        if self.actions and self.range:
            raise InvalidInput("Give `actions` or `range`, not both.", "range")
        if self.range and not self.range.lower < self.range.upper:
            raise InvalidInput("This must be above `lower`.", "range", "upper")
        check_distinct([number_label(action) for action in self.actions or ()], "actions")
        with inside("expression"):
            if any(variable.name == actions.ACTION.name for variable in (*subject.model.variables, *subject.added)):
                raise InvalidInput("The model has a variable called `action`, a name that the loss needs.")
            expression = subject.compile(self.expression, actions.ACTION)
            if actions.ACTION.name not in expression.names:
                raise InvalidInput("The loss must depend on `action`.")
        return actions.ExpressionLoss(
            expression, self.actions, (self.range.lower, self.range.upper) if self.range else None
        )


Loss = Annotated[PlainLoss | QuantileLoss | LinexLoss | MatrixLoss | ExpressionLoss, TAGGED]


def build_loss(loss: Loss | None, subject: Subject, target: Expression) -> BuiltLoss:
    if loss is None:
        return losses.ZeroOne() if subject.model.states and target.variable("").discrete else losses.Squared()
    with inside("loss"):
        built = loss.build(subject)
        if isinstance(built, actions.MatrixLoss) and not (built.states or target.variable("").discrete):
            raise InvalidInput("The target is continuous, so say which hypothesis each row stands for.", "hypotheses")
    return built


def check_can_choose(loss: BuiltLoss) -> None:
    if isinstance(loss, actions.ExpressionLoss) and not (loss.actions or loss.bounds):
        raise InvalidInput("Give the `actions` to choose from, or their `range`.", "loss", "actions")
