"""A regression: a custom model whose statements were written from a formula, and which may have an exact answer."""

from functools import cached_property
from typing import Any

import numpy as np

from engine.arrays import Floats
from engine.custom import CustomModel
from engine.distributions.continuous import InverseGamma
from engine.graph import build
from engine.graph.evaluate import evaluate
from engine.language.laws import Scalar
from engine.language.program import Parameter
from engine.limits import Limits
from engine.model import MaximumLikelihood
from engine.posterior import Posterior, Simulation
from engine.regression.linear import Belief, Linear, LinearPosterior
from engine.regression.mode import penalised_mode
from engine.regression.reading import Reading
from engine.regression.specification import Gaussian, Jeffreys, Penalised, Specification
from engine.regression.statements import Writer
from engine.table import Table

MOST_EXACT_COEFFICIENTS = 2_000  # the solution is a dense square of them


class Regression(CustomModel):
    def __init__(
        self, specification: Specification, table: Table | None, limits: Limits, drop_missing: bool = False
    ) -> None:
        self.specification = specification
        self.reading = reading = Reading(specification, table, drop_missing)
        writer = Writer(reading)
        self.statements = writer.write()
        program = self.statements.compile(reading.table, limits)
        program.dropped_rows, program.notes = reading.dropped_rows, reading.warnings
        program.closed_columns = tuple(reading.terms.factors)
        super().__init__(program)
        self._sigma = self.statements.reports[writer.sigma].name if writer.sigma in self.statements.reports else ""
        self._parameters = sorted(program.parameters, key=lambda parameter: parameter.statement)
        self._mode: dict[str, float] | None = None

    @property
    def is_exact(self) -> bool:
        return self._linear is not None

    @property
    def has_improper_prior(self) -> bool:
        return not isinstance(self.specification.prior, Gaussian) and super().has_improper_prior

    def solve(self, simulation: Simulation) -> Posterior:
        if self._linear is None:
            return super().solve(simulation)
        posterior = LinearPosterior(self._linear, simulation)
        posterior.warnings += self.program().warnings
        return posterior

    def maximum_likelihood(self) -> MaximumLikelihood | None:
        return self._linear.maximum_likelihood() if self._linear else super().maximum_likelihood()

    def describe_prior(self) -> dict[str, Any]:
        return dict(self.specification.described_prior)

    def details(self, posterior: Posterior) -> dict[str, Any]:
        found: dict[str, Any] = {"statements": self.statements.texts, "observed": [self.statements.observed]}
        if self.reading.dropped_rows:
            found["dropped_rows"] = self.reading.dropped_rows
        if isinstance(self.specification.prior, Penalised) and self.reading.table:
            found["map"] = self._penalised_mode(posterior)
        return found

    def _penalised_mode(self, posterior: Posterior) -> dict[str, float] | None:
        if isinstance(posterior, LinearPosterior):
            names = [name for variable in posterior.variables for name in variable.element_names]
            return dict(zip(names, posterior.mean.tolist(), strict=True))
        if self._mode is None and not self.reading.groups:
            self._mode = penalised_mode(self.program(), self.reading, posterior.control)
        if self._mode is None:
            reason = "The density has no top where a group's sd nears 0" if self.reading.groups else "No peak was found"
            posterior.warnings.append({"code": "no-mode", "message": f"{reason}, so there is no `map`."})
        return self._mode

    @cached_property
    def _linear(self) -> Linear | None:
        reading, design = self.reading, self.reading.design
        is_plain = self.specification.family == "normal" and not reading.groups and reading.censored is None
        prior = self._belief() if is_plain and design.size <= MOST_EXACT_COEFFICIENTS else None
        if prior is None:
            return None
        by_name = {variable.name: variable for variable in self.variables}
        coefficients = tuple(by_name.pop(parameter.name) for parameter in self._parameters[: len(design.blocks)])
        outcome = reading.outcomes.values - reading.outcomes.offsets
        return Linear(design, outcome, self.specification.sd, prior, (*coefficients, *by_name.values()), self._sigma)

    def _belief(self) -> Belief | None:
        prior, size, is_known = self.specification.prior, self.reading.design.size, self.specification.sd is not None
        if isinstance(prior, Jeffreys):
            return Belief(np.empty((0, size)), np.empty(0), None if is_known else InverseGamma(0.0, 0.0))
        if isinstance(prior, Gaussian) and (is_known or prior.variance):
            precision = prior.precision if np.ndim(prior.precision) else prior.precision * np.eye(size)
            rows = np.linalg.cholesky(precision).T.astype(float)
            return Belief(
                rows, rows @ np.broadcast_to(prior.mean, size), prior.variance and InverseGamma(*prior.variance)
            )
        if is_known and all(isinstance(p.law, Scalar) and p.law.name in ("normal", "flat") for p in self._parameters):
            return Belief(*_normal_equations(self._parameters, size), None)
        return None


def _normal_equations(parameters: list[Parameter], size: int) -> tuple[Floats, Floats]:
    """Priors that are flat, or normal about a linear function of other coefficients, as rows and their targets."""
    units = np.split(np.eye(size, size + 1, 1), np.cumsum([parameter.value.node.size for parameter in parameters]))
    inputs = {parameter.value.node: unit for parameter, unit in zip(parameters, units, strict=False)}
    scores = [
        build.divide(build.subtract(each.value.node, each.law.arguments["mean"].node), each.law.arguments["sd"].node)
        for each in parameters
        if isinstance(each.law, Scalar) and each.law.proper
    ]
    # Slopes are taken over a long step, since beside a large mean a step of 1 would be lost in rounding.
    step = 2.0**300
    values = np.vstack(
        [np.empty((0, size + 1)), *evaluate(scores, {node: step * unit for node, unit in inputs.items()})]
    )
    return (values[:, 1:] - values[:, :1]) / step, -values[:, 0]
