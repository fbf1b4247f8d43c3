"""Rules that turn data into an action, and what is reported about each."""

import ast
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from engine.arrays import Floats, Integers
from engine.distributions.base import Values
from engine.draws import Axis, Variable
from engine.errors import InvalidInput
from engine.language.expression import Expression, compile_expression

Named = Literal["bayes", "mle", "minimax"]
NAMED: tuple[Named, ...] = ("bayes", "mle", "minimax")


class Rule(NamedTuple):
    name: str
    estimator: Named | Expression
    position: int  # in the request, for refusals

    def refusal(self, detail: str) -> InvalidInput:
        return InvalidInput(detail, "rules", self.position, "estimator")

    def apply(self, statistics: Mapping[str, Values]) -> Floats:
        """The expression's value at statistics whose batch, if they have one, is last."""
        assert isinstance(self.estimator, Expression)
        return self.estimator({name: np.atleast_1d(value) for name, value in statistics.items()})

    def as_actions(self, values: Floats, count: int) -> Integers:
        if not np.isin(values, np.arange(count)).all():
            raise self.refusal(f"With listed actions, this must give an action's position, from 0 to {count - 1}.")
        return values.astype(int)


def compile_estimator(text: str | ast.expr, statistics: Mapping[str, Values]) -> Expression:
    """`statistics` are those of any one data set."""
    variables = [Variable(name, tuple(map(Axis, np.shape(value)))) for name, value in statistics.items()]
    estimator = compile_expression(text, variables)
    if estimator.variable("").axes:
        raise InvalidInput("An estimator must give one number.")
    return estimator


@dataclass
class RuleRisk:
    """A risk that is infinite or undefined is inf or NaN."""

    risks: list[float]
    max_risk: float = math.nan
    bayes_risk: float = math.nan
    details: dict[str, Any] = field(default_factory=dict)  # further fields of the result
