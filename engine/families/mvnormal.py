"""Rows of jointly normal measurements, with the mean, the covariance or both unknown."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution
from engine.distributions.multivariate import (
    InverseWishart,
    MultivariateNormal,
    MultivariateT,
    cholesky,
    entries,
    independent_equations,
    is_positive_definite,
    log_determinant,
    solved,
    symmetrised,
    whitened,
)
from engine.distributions.special import LOG_2PI
from engine.draws import Axis, Variable
from engine.families.base import Family
from engine.families.normal import weighted_mean
from engine.model import Likelihood, Observations
from engine.posterior import Contrast


class Rows(NamedTuple):
    n: float
    mean: Floats
    scatter: Floats  # Σ (row - mean)(row - mean)ᵀ

    def scatter_about(self, centre: Floats) -> Floats:
        return self.scatter + self.n * np.outer(self.mean - centre, self.mean - centre)

    def log_likelihood(self, mean: Floats, covariance: Floats) -> float:
        root = cholesky(covariance)
        squares = whitened(root, whitened(root, self.scatter_about(mean)).T).trace()
        return -(self.n * (len(mean) * LOG_2PI + log_determinant(root)) + float(squares)) / 2


def summarise_rows(rows: Floats) -> Rows:
    shifted = rows - rows[0]  # as for one column: a large offset then costs no digits
    mean = shifted.mean(axis=0)
    shifted -= mean
    return Rows(float(len(rows)), rows[0] + mean, symmetrised(shifted.T @ shifted))


def _no_rows(size: int) -> Rows:
    return Rows(0.0, np.zeros(size), np.zeros((size, size)))


def _mean(size: int) -> Variable:
    return Variable("mean", (Axis(size),))


def _covariance(size: int) -> Variable:
    return Variable("covariance", (Axis(size), Axis(size)))


def _log_density_where(means: MultivariateNormal | MultivariateT, weights: Floats, bounds: Floats) -> float:
    equations = independent_equations(weights, bounds)
    return -math.inf if equations is None else means.projected(equations[0]).log_density(equations[1])


class VectorMean(Family[MultivariateNormal, Rows]):
    needs = "at least one row"

    def __init__(self, covariance: Floats) -> None:
        size = len(covariance)
        self.covariance = covariance
        self.variables = (_mean(size),)
        self.flat = self.jeffreys = MultivariateNormal(np.zeros(size), np.full((size, size), math.inf))
        self.no_data = _no_rows(size)

    @property
    def free_parameters(self) -> int:
        return len(self.covariance)

    def update(self, prior: MultivariateNormal, statistics: Rows) -> MultivariateNormal:
        noise = self.covariance / statistics.n
        if not prior.is_proper:
            return MultivariateNormal(statistics.mean, noise)
        # Each weight is solved for, not taken from 1, so that the smaller of them keeps its digits.
        root = cholesky(prior.covariance + noise)
        on_data, on_prior = solved(root, prior.covariance).T, solved(root, noise).T
        covariance = on_data @ noise @ on_data.T + on_prior @ prior.covariance @ on_prior.T
        return MultivariateNormal(statistics.mean + on_prior @ (prior.mean - statistics.mean), symmetrised(covariance))

    def log_likelihood(self, statistics: Rows, point: Floats) -> float:
        return statistics.log_likelihood(point, self.covariance)

    def mle(self, statistics: Rows) -> Floats:
        return statistics.mean

    def predictive(self, belief: MultivariateNormal, size: float) -> MultivariateNormal:
        return MultivariateNormal(belief.mean, belief.covariance + self.covariance)

    def state_prior(self, prior: MultivariateNormal) -> list[str]:
        size = len(prior.mean)
        if not prior.is_proper:
            return [f"mean[{size}] ~ flat()"]
        if size == 1:
            return [f"mean[1] ~ normal({prior.mean[0]}, {prior.root[0, 0]})"]
        return [f"mean[{size}] ~ mvnormal({prior.mean.tolist()}, {prior.covariance.tolist()})"]

    def state_likelihood(self, statistics: Rows, observations: Observations) -> Likelihood:
        return Likelihood({"y": f"mvnormal(mean, {self.covariance.tolist()})"}, {"y": observations.values})

    def expectation(self, size: float) -> str:
        return "mean"

    def marginal(self, belief: MultivariateNormal, variable: Variable, index: int) -> Distribution:
        return belief.marginal(index)

    def contrast(self, belief: MultivariateNormal, variable: Variable, weights: Floats, bound: float) -> Contrast:
        return Contrast(belief.combination(weights), bound)

    def log_density_where(
        self, belief: MultivariateNormal, variable: Variable, weights: Floats, bounds: Floats
    ) -> float:
        return _log_density_where(belief, weights, bounds)


def _state_covariance(prior: InverseWishart) -> list[str]:
    """The model language has no inverse Wishart, so its density is written out, with the Jacobian from sds."""
    size = len(prior.scale)
    matrix = [f"correlation[{size}, {size}] ~ lkj(1)", "covariance = outer(sd, sd) * correlation"]
    return [
        f"sd[{size}] ~ flat(lower=0)",
        *(matrix if size > 1 else ["covariance = outer(sd, sd)"]),
        f"target += {size} * sum(log(sd)) - {(prior.df + size + 1) / 2} * log_det(covariance)",
        f"target += -sum({prior.scale.tolist()} * inverse(covariance)) / 2",
    ]


class Covariance(Family[InverseWishart, Rows]):
    needs = "as many independent rows as columns (and over twice as many if flat)"

    def __init__(self, mean: Floats) -> None:
        size = len(mean)
        self.mean = mean
        self.variables = (_covariance(size),)
        self.no_data = _no_rows(size)
        self.flat = InverseWishart(-(size + 1.0), self.no_data.scatter)
        self.jeffreys = InverseWishart(0.0, self.no_data.scatter)

    @property
    def free_parameters(self) -> int:
        return math.comb(len(self.mean) + 1, 2)

    def update(self, prior: InverseWishart, statistics: Rows) -> InverseWishart:
        return type(prior)(prior.df + statistics.n, prior.scale + statistics.scatter_about(self.mean))

    def log_likelihood(self, statistics: Rows, point: Floats) -> float:
        return statistics.log_likelihood(self.mean, point)

    def mle(self, statistics: Rows) -> Floats | None:
        covariance = statistics.scatter_about(self.mean) / statistics.n
        return covariance if is_positive_definite(covariance) else None

    def predictive(self, belief: InverseWishart, size: float) -> MultivariateT:
        return belief.spread(self.mean, 1)

    def state_prior(self, prior: InverseWishart) -> list[str]:
        return _state_covariance(prior)

    def state_likelihood(self, statistics: Rows, observations: Observations) -> Likelihood:
        return Likelihood({"y": f"mvnormal({self.mean.tolist()}, covariance)"}, {"y": observations.values})

    def expectation(self, size: float) -> str:
        return repr(self.mean.tolist())

    def marginal(self, belief: InverseWishart, variable: Variable, index: int) -> Distribution | None:
        return belief.marginal(index)

    def moments(self, belief: InverseWishart, variable: Variable, index: int) -> tuple[float | None, float | None]:
        return belief.moments(index)


@dataclass
class NormalInverseWishart:
    """Σ ~ `covariance`, and given it, the mean ~ MultivariateNormal(`mean`, Σ / kappa)."""

    mean: Floats
    kappa: float
    covariance: InverseWishart

    @property
    def is_proper(self) -> bool:
        return self.kappa > 0 and self.covariance.is_proper

    @property
    def centre(self) -> tuple[Floats, Floats]:
        return self.mean, self.covariance.centre

    @property
    def of_mean(self) -> MultivariateT:
        return self.covariance.spread(self.mean, 1 / self.kappa)

    def log_density(self, point: tuple[Floats, Floats]) -> float:
        mean, covariance = point
        given_covariance = MultivariateNormal(self.mean, covariance / self.kappa)
        return given_covariance.log_density(mean) + self.covariance.log_density(covariance)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        roots = self.covariance.draw_roots(rng, size)
        noise = np.einsum("iks,ks->is", roots, rng.standard_normal((len(self.mean), size))) / math.sqrt(self.kappa)
        return np.concatenate([self.mean[:, None] + noise, entries(roots)])

    def describe(self) -> dict[str, Any]:
        own = {"type": "normal_inverse_wishart", "mean": self.mean.tolist(), "kappa": self.kappa}
        return self.covariance.describe() | own


class VectorMeanAndCovariance(Family[NormalInverseWishart, Rows]):
    needs = "more independent rows than columns (and over twice as many, plus one, if flat)"

    def __init__(self, size: int) -> None:
        self.size = size
        self.variables = (_mean(size), _covariance(size))
        self.no_data = _, origin, nothing = _no_rows(size)
        # With kappa = 0 the density is |Σ|^-(df + d + 2)/2.
        self.flat = NormalInverseWishart(origin, 0.0, InverseWishart(-(size + 2.0), nothing))
        self.jeffreys = NormalInverseWishart(origin, 0.0, InverseWishart(-1.0, nothing))

    @property
    def free_parameters(self) -> int:
        return self.size + math.comb(self.size + 1, 2)

    def update(self, prior: NormalInverseWishart, statistics: Rows) -> NormalInverseWishart:
        n, mean, scatter = statistics
        kappa = prior.kappa + n
        disagreement = prior.kappa * n / kappa * np.outer(mean - prior.mean, mean - prior.mean)
        covariance = InverseWishart(prior.covariance.df + n, prior.covariance.scale + scatter + disagreement)
        return NormalInverseWishart(weighted_mean(prior.mean, prior.kappa, mean, n), kappa, covariance)

    def log_likelihood(self, statistics: Rows, point: tuple[Floats, Floats]) -> float:
        return statistics.log_likelihood(*point)

    def mle(self, statistics: Rows) -> tuple[Floats, Floats] | None:
        return (
            (statistics.mean, statistics.scatter / statistics.n) if is_positive_definite(statistics.scatter) else None
        )

    def predictive(self, belief: NormalInverseWishart, size: float) -> MultivariateT:
        return belief.covariance.spread(belief.mean, 1 + 1 / belief.kappa)

    def state_prior(self, prior: NormalInverseWishart) -> list[str]:
        gap = f"(mean - {prior.mean.tolist()})"
        of_mean = f"target += -(log_det(covariance) + {prior.kappa} * ({gap} @ inverse(covariance) @ {gap})) / 2"
        return [f"mean[{self.size}] ~ flat()", *_state_covariance(prior.covariance), of_mean]

    def state_likelihood(self, statistics: Rows, observations: Observations) -> Likelihood:
        return Likelihood({"y": "mvnormal(mean, covariance)"}, {"y": observations.values})

    def expectation(self, size: float) -> str:
        return "mean"

    def marginal(self, belief: NormalInverseWishart, variable: Variable, index: int) -> Distribution | None:
        return (belief.of_mean if variable.name == "mean" else belief.covariance).marginal(index)

    def moments(
        self, belief: NormalInverseWishart, variable: Variable, index: int
    ) -> tuple[float | None, float | None]:
        return belief.covariance.moments(index)

    def contrast(
        self, belief: NormalInverseWishart, variable: Variable, weights: Floats, bound: float
    ) -> Contrast | None:
        return Contrast(belief.of_mean.combination(weights), bound) if variable.name == "mean" else None

    def log_density_where(
        self, belief: NormalInverseWishart, variable: Variable, weights: Floats, bounds: Floats
    ) -> float | None:
        return _log_density_where(belief.of_mean, weights, bounds) if variable.name == "mean" else None
