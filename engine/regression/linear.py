"""Normal noise and normal or flat coefficients, solved exactly: by QR, with the prior as further rows of data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from engine.arrays import Floats
from engine.control import Control
from engine.distributions.base import Distribution
from engine.distributions.continuous import InverseGamma, Normal, StandardDeviation, StudentT
from engine.distributions.multivariate import MultivariateNormal, MultivariateT, independent_equations, symmetrised
from engine.distributions.special import LOG_2PI
from engine.draws import Draws, Variable
from engine.errors import ImproperPosterior
from engine.model import MaximumLikelihood
from engine.posterior import Contrast, ExactPosterior, Simulation
from engine.regression.design import LARGEST_VALUE, Design, dense

MOST_DESCRIBED = 50  # coefficients in a posterior that is given as a matrix, to be sent back as a prior
_VALUES_AT_ONCE = 200_000
_ROUNDING = 1e-12  # of a column's length: what is left of it, beside the others, if they determine it


class Belief(NamedTuple):
    """`rows @ coefficients` is about `targets`, each with sd 1; or with the noise's sd, if that is unknown."""

    rows: Floats
    targets: Floats
    variance: InverseGamma | None  # None if the noise is known

    @property
    def is_proper(self) -> bool:
        return len(self.rows) == self.rows.shape[1] and (self.variance is None or bool(self.variance.is_proper))


class Solution(NamedTuple):
    """For the design's shifted columns, and the outcome less `origin`."""

    root: Floats  # upper triangular; its square is the precision
    mean: Floats
    squares: float  # of the residuals, the prior's rows included


@dataclass
class Linear:
    design: Design
    outcome: Floats  # less any offset
    sd: float | None
    prior: Belief
    variables: tuple[Variable, ...]  # the coefficients in the design's order, then any noise
    sigma: str
    _solution: Solution | None = None

    @cached_property
    def origin(self) -> float:
        return float(self.outcome.mean()) if self.design.has_intercept and len(self.outcome) else 0.0

    def shifted(self, rows: Floats) -> Floats:
        """Weights on the coefficients, as weights on those of the shifted columns."""
        return rows - rows[:, :1] * self.design.shifts

    def chunks(self, control: Control) -> Iterator[Floats]:
        """The shifted design with the outcome as a last column, in units of any known noise."""
        step = max(_VALUES_AT_ONCE // self.design.size, 2 * self.design.size)
        for start in range(0, len(self.outcome), step):
            control.check()
            rows = slice(start, start + step)
            yield np.column_stack([dense(self.design.matrix(rows)), self.outcome[rows] - self.origin]) / (self.sd or 1)

    def solve(self, control: Control) -> Solution:
        if self._solution is None:
            rows, targets, _ = self.prior
            start = np.column_stack([self.shifted(rows), targets - rows[:, 0] * self.origin])
            self._solution = self._least_squares(start, control, must_check=not self.prior.is_proper)
        return self._solution

    def _least_squares(self, start: Floats, control: Control, must_check: bool) -> Solution:
        size = self.design.size
        triangle = _triangle(start, np.zeros((size + 1, size + 1)))
        for chunk in self.chunks(control):
            triangle = _triangle(chunk, triangle)
        is_determined = np.abs(triangle.diagonal()) <= _ROUNDING * np.linalg.norm(triangle, axis=0)
        if must_check and is_determined[:-1].any():
            raise ImproperPosterior(
                f"The posterior is improper: `{self.design.column_name(int(is_determined.argmax()))}` is constant or a "
                "combination of other terms, or there are too few rows. Leave it out, or give a proper prior.",
                *("model", "formula"),
            )
        if must_check and is_determined[-1] and self.sd is None:
            raise ImproperPosterior(
                "The posterior is improper: the terms fit the outcome exactly, so nothing is known of the noise. "
                "Give more rows, `sd` or a proper prior.",
                *("model", "formula"),
            )
        root = triangle[:-1, :-1]
        return Solution(root, linalg.solve_triangular(root, triangle[:-1, -1]), float(triangle[-1, -1] ** 2))

    def maximum_likelihood(self) -> MaximumLikelihood | None:
        count, size = len(self.outcome), self.design.size
        try:
            squares = self._least_squares(np.empty((0, size + 1)), Control(), must_check=True).squares
        except ImproperPosterior:
            return None
        if self.sd is None:
            return MaximumLikelihood(-count / 2 * (LOG_2PI + math.log(squares / count) + 1), size + 1)
        return MaximumLikelihood(-count * (LOG_2PI / 2 + math.log(self.sd)) - squares / 2, size)


def _triangle(*parts: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack(parts), "r"))


class LinearPosterior(ExactPosterior):
    def __init__(self, model: Linear, simulation: Simulation) -> None:
        super().__init__(model.variables, simulation)
        self.model = model
        self.solution = root, mean, squares = model.solve(simulation.control)
        prior, count, size = model.prior, len(model.outcome), model.design.size
        self.variance = prior.variance and InverseGamma(
            prior.variance.shape + (count + len(prior.rows) - size) / 2, prior.variance.scale + squares / 2
        )
        self.unit = math.sqrt(self.variance.scale / self.variance.shape) if self.variance else 1.0
        self.factor = linalg.solve_triangular(root, np.eye(size))  # its square is the shifted covariance, in units²
        unshifting = model.shifted(np.eye(size))
        self.mean, self._unshifted_factor = unshifting @ mean, unshifting @ self.factor
        self.mean[0] += model.origin
        sizes = np.cumsum([0, *(variable.size for variable in self.variables)]).tolist()
        self._starts = {variable.name: start for variable, start in zip(self.variables, sizes, strict=False)}
        if prior.is_proper:
            self.log_evidence = self._log_evidence() if count else 0.0

    def _log_evidence(self) -> float:
        prior, after, count = self.model.prior, self.variance, len(self.model.outcome)
        narrowing = np.linalg.slogdet(prior.rows)[1] - np.log(np.abs(self.solution.root.diagonal())).sum()
        total = float(narrowing) - count * (LOG_2PI / 2 + math.log(self.model.sd or 1))
        if not (prior.variance and after):
            return total - self.solution.squares / 2
        before = prior.variance
        scales = before.shape * math.log1p(self.solution.squares / 2 / before.scale) + count / 2 * math.log(after.scale)
        return total + math.lgamma(after.shape) - math.lgamma(before.shape) - scales

    def _distribution(self, location: float, length: float) -> Distribution:
        return (
            StudentT(2 * self.variance.shape, location, self.unit * length)
            if self.variance
            else Normal(location, length)
        )

    def predictive(self, rows: Floats, offsets: Floats, observations: Floats) -> list[Distribution]:
        """Of `offsets + rows @ coefficients`, plus the noise of so many observations."""
        shifted = self.model.shifted(rows)
        locations = offsets + rows[:, 0] * self.model.origin + shifted @ self.solution.mean
        lengths = np.hypot(np.linalg.norm(shifted @ self.factor, axis=1), np.sqrt(observations) * (self.model.sd or 1))
        return list(map(self._distribution, locations.tolist(), lengths.tolist(), strict=True))

    @property
    def unit_draws(self) -> Draws:
        """No coefficient, and then each alone at 1: the predictor at these is the offset, and the design plus it."""
        size, elements = self.model.design.size, sum(variable.size for variable in self.variables)
        values = np.eye(elements, size + 1, 1)
        values[size:] = 1
        return Draws(self.variables, values[:, None])

    def marginal(self, variable: Variable, index: int = 0) -> Distribution | None:
        element = self._starts[variable.name] + index
        if element < len(self.mean):
            return self._distribution(float(self.mean[element]), float(np.linalg.norm(self._unshifted_factor[element])))
        assert self.variance
        return StandardDeviation(self.variance) if variable.name == self.model.sigma else self.variance

    def _rows_of(self, variable: Variable) -> slice | None:
        start = self._starts[variable.name]
        return slice(start, start + variable.size) if start < len(self.mean) else None

    def contrast(self, variable: Variable, weights: Floats, bound: float) -> Contrast | None:
        if (rows := self._rows_of(variable)) is None:
            return None
        length = float(np.linalg.norm(weights @ self._unshifted_factor[rows]))
        return Contrast(self._distribution(float(weights @ self.mean[rows]), length), bound)

    def log_density_where(self, variable: Variable, weights: Floats, bounds: Floats) -> float | None:
        if (rows := self._rows_of(variable)) is None:
            return None
        if (equations := independent_equations(weights, bounds)) is None:
            return -math.inf
        factor = self.unit * equations[0] @ self._unshifted_factor[rows]
        normal = MultivariateNormal(equations[0] @ self.mean[rows], factor @ factor.T)
        return (MultivariateT(2 * self.variance.shape, normal) if self.variance else normal).log_density(equations[1])

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        noise = self._unshifted_factor @ rng.standard_normal((len(self.mean), size))
        if self.variance is None:
            return self.mean[:, None] + noise
        variance = self.variance.draw(rng, size)
        sd = np.sqrt(variance)
        rest = [sd if v.name == self.model.sigma else variance for v in self.variables if self._rows_of(v) is None]
        return np.vstack([self.mean[:, None] + noise * sd, *rest])

    def prior(self) -> LinearPosterior | None:
        model = self.model
        if not model.prior.is_proper:
            return None
        before = Linear(model.design, np.empty(0), model.sd, model.prior, model.variables, model.sigma)
        return LinearPosterior(before, self.simulation.apart())

    @np.errstate(all="ignore")
    def leave_one_out(self) -> Floats | None:
        parts, variance = [np.empty(0)], self.variance
        for chunk in self.model.chunks(self.control):
            left = 1 - np.square(chunk[:, :-1] @ self.factor).sum(axis=1)  # one less each row's leverage
            errors = (chunk[:, -1] - chunk[:, :-1] @ self.solution.mean) / left
            if left.min() < 1e-10:
                return None
            if variance:
                shape, scales = variance.shape - 0.5, variance.scale - errors**2 * left / 2
                parts.append(StudentT(2 * shape, 0.0, np.sqrt(scales / shape / left)).log_density(errors))
            else:
                parts.append(Normal(0.0, 1 / np.sqrt(left)).log_density(errors) - math.log(self.model.sd or 1))
        terms = np.concatenate(parts)
        return terms if np.isfinite(terms).all() else None

    def details(self) -> dict[str, Any]:
        lengths = np.linalg.norm(self._unshifted_factor, axis=1)
        is_extreme = np.abs([self.mean, lengths, 1 / lengths]).max() > LARGEST_VALUE
        if len(self.mean) > MOST_DESCRIBED or is_extreme:  # it would not be accepted back as a prior
            return {}
        if self.variance is None:
            covariance = symmetrised(self._unshifted_factor @ self._unshifted_factor.T)
            return {"posterior": MultivariateNormal(self.mean, covariance).describe()}
        root = self.solution.root + self.solution.root[:, :1] * self.model.design.shifts
        described = {"means": self.mean.tolist(), "precision": symmetrised(root.T @ root).tolist()}
        noise = {"shape": self.variance.shape, "scale": self.variance.scale}
        return {"posterior": {"type": "normal_inverse_gamma", **described, **noise}}
