"""A model with its data: what operations hold before any inference is done."""

import ast
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from engine.arrays import Floats
from engine.draws import Variable
from engine.errors import InvalidInput
from engine.language.compiler import compile_program
from engine.language.expression import Expression, compile_expression
from engine.language.program import Program
from engine.language.scope import unknown
from engine.language.syntax import parse_expression
from engine.posterior import Posterior, Simulation
from engine.table import Column, Table

UNSTATED = "unstated"  # the form of observations of which only the likelihood was given


class Observations(NamedTuple):
    """What a model's evidence is the probability of. Two evidences can be compared only if these agree."""

    values: Floats  # of shape (rows,), or (rows, width) for vectors
    size: float  # the number of observations, as BIC counts them
    discrete: bool
    form: str = "values"  # or the name of the summary that `values` holds in their place, or UNSTATED
    censored: Floats | None = None  # 1 for each value that is only a lower bound
    exposures: Floats | None = None  # of counts


class MaximumLikelihood(NamedTuple):
    log_likelihood: float  # with every constant that the evidence has
    parameters: int  # how many are free

    @property
    def aic(self) -> float:
        return 2 * (self.parameters - self.log_likelihood)

    def bic(self, size: float) -> float:
        """NaN if it needs the number of observations, and that is not known."""
        return (self.parameters and self.parameters * math.log(size)) - 2 * self.log_likelihood


class Stated(NamedTuple):
    """A model in the model language, which every sampler can run. It may have parameters that the model has not."""

    statements: Sequence[str]
    table: Table | None = None
    observed: Sequence[str] = ()
    log_constant: float = 0.0  # the model's log likelihood less that of the statements


class Likelihood(NamedTuple):
    """The observations' part of a `Stated`: the distribution of each observed column, and all the columns."""

    laws: Mapping[str, str]
    columns: Mapping[str, Column]
    log_constant: float = 0.0

    def under(self, prior: Sequence[str]) -> Stated:
        statements = [*prior, *(f"{name} ~ {law}" for name, law in self.laws.items())]
        return Stated(statements, Table(self.columns), tuple(self.laws), self.log_constant)


class Model(ABC):
    @property
    @abstractmethod
    def variables(self) -> tuple[Variable, ...]:
        """What a posterior reports, and what expressions may name."""

    @property
    def states(self) -> Sequence[str]:
        """The names of a discrete parameter's values 0, 1, 2, ..."""
        return ()

    @property
    def is_exact(self) -> bool:
        """Whether `solve` can answer."""
        return False

    @property
    def has_improper_prior(self) -> bool:
        """Whether that is known before any inference."""
        return False

    def compile(self, text: str, added: Sequence[Variable] = ()) -> Expression:
        """Of the variables and any `added`. A state may be compared by name: `state == "ill"`."""
        syntax = parse_expression(text)
        indices = {name: ast.Constant(index) for index, name in enumerate(self.states)}

        def numbered(side: ast.expr) -> ast.expr:
            match side:
                case ast.Name(name) if name in indices and all(name != variable.name for variable in self.variables):
                    return indices[name]
                case ast.Constant(str(name)):
                    if name not in indices:
                        raise unknown("state", name, indices)
                    return indices[name]
            return side

        for node in ast.walk(syntax) if indices else ():
            if isinstance(node, ast.Compare):
                node.left, *node.comparators = map(numbered, [node.left, *node.comparators])
        return compile_expression(syntax, (*self.variables, *added))

    def solve(self, simulation: Simulation) -> Posterior:
        """The exact posterior."""
        raise InvalidInput("This model has no exact posterior. Leave `method` out to simulate it.", "method")

    def describe_prior(self) -> dict[str, Any] | None:
        """The prior that is used, as a request would state it."""
        return None

    def details(self, posterior: Posterior) -> dict[str, Any]:
        """What a result reports of the model itself, whichever method fitted it."""
        return {}

    @abstractmethod
    def program(self) -> Program:
        """The model as the samplers take it."""

    def log_constant(self) -> float:
        """The model's log likelihood less that of its program."""
        return 0.0

    def observations(self) -> Observations:
        raise InvalidInput("This model cannot be compared with others.")

    def maximum_likelihood(self) -> MaximumLikelihood | None:
        """The peak of the likelihood, if it has one and it is known in closed form."""
        return None


class BuiltInModel(Model):
    """Solved exactly, and stated in the model language when a sampler is asked for."""

    @property
    def is_exact(self) -> bool:
        return True

    @abstractmethod
    def stated(self) -> Stated: ...

    def program(self) -> Program:
        statements, table, observed, _ = self.stated()
        try:
            return compile_program(statements, observed, table)
        except InvalidInput as error:
            detail = f"This model cannot be simulated, so use the method `auto` or `exact`. {error.detail}"
            raise InvalidInput(detail, "method") from None

    def log_constant(self) -> float:
        return self.stated().log_constant
