"""Distributions of vectors and of covariance matrices."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from engine.arrays import Floats
from engine.distributions.base import VectorDistribution
from engine.distributions.continuous import Beta, InverseGamma, Normal, StudentT
from engine.distributions.counts import BetaBinomial
from engine.distributions.numerics import sums_of_others
from engine.distributions.special import LOG_2PI, log_gamma_density, log_poisson
from engine.errors import InvalidInput

# A column whose variance the others explain to within this share is taken for a combination of them: rounding alone
# leaves collinear data about 1e-16.
LEAST_UNEXPLAINED = 1e-13
LEAST_VARIANCE = 1e-250  # so that dividing it by any count does not underflow
TOO_NEAR_SINGULAR = (
    "A covariance is too near singular to compute with. Check that the prior and the data have the same units and "
    "origin, and that no column is a combination of the others."
)


def cholesky(matrix: Floats) -> Floats:
    root, failure = lapack.dpotrf(matrix, lower=True)
    if failure:
        raise InvalidInput(TOO_NEAR_SINGULAR)
    return root


def whitened(root: Floats, columns: Floats) -> Floats:
    """root⁻¹ columns, by substitution: a general solver's pivoting would make the digits depend on the units."""
    return lapack.dtrtrs(root, columns, lower=True)[0]


def solved(root: Floats, columns: Floats) -> Floats:
    """M⁻¹ columns, where `root` is the Cholesky factor of M."""
    return lapack.dpotrs(root, columns, lower=True)[0]


def is_positive_definite(matrix: Floats) -> bool:
    root, failure = lapack.dpotrf(matrix, lower=True)
    return not failure and bool(np.all(root.diagonal() ** 2 > LEAST_UNEXPLAINED * matrix.diagonal() + LEAST_VARIANCE))


def symmetrised(matrix: Floats) -> Floats:
    return (matrix + matrix.T) / 2


def inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix, for the rare case that the inverse itself is wanted."""
    return symmetrised(solved(cholesky(matrix), np.eye(len(matrix))))


def log_determinant(root: Floats) -> float:
    """Of the matrix with this Cholesky factor."""
    return 2 * float(np.log(root.diagonal()).sum())


def squared_distance(root: Floats, offsets: Floats) -> float:
    """Σ xᵀ M⁻¹ x over the columns x of `offsets`, where `root` is the Cholesky factor of M."""
    return float(np.square(whitened(root, offsets)).sum())


def independent_equations(weights: Floats, bounds: Floats) -> tuple[Floats, Floats] | None:
    """`weights @ x == bounds` with orthonormal rows, of which none repeats others; None if they contradict."""
    solution, _, rank, _ = np.linalg.lstsq(weights, bounds)
    if np.abs(weights @ solution - bounds).max() > 1e-6 * np.abs(bounds).max():  # as if typed to seven places
        return None
    rows = np.linalg.svd(weights, full_matrices=False)[2][:rank]
    return rows, rows @ solution


def log_multinomial(counts: Floats, shares: Floats) -> float:
    """Independent Poisson counts, given their total, are multinomial."""
    total = float(counts.sum())
    return float(log_poisson(counts, total * shares).sum() - log_poisson(total, total))


@dataclass
class Dirichlet(VectorDistribution):
    alpha: Floats

    is_proper = True

    @property
    def centre(self) -> Floats:
        return self.alpha / self.alpha.sum()

    @cached_property
    def _others(self) -> list[float]:
        return sums_of_others(self.alpha).tolist()

    def describe(self) -> dict[str, Any]:
        return {"type": "dirichlet", "alpha": self.alpha.tolist()}

    def marginal(self, index: int) -> Beta:
        return Beta(float(self.alpha[index]), self._others[index])

    def log_density(self, point: Floats) -> float:
        # Independent gammas, given their total, are Dirichlet.
        total = float(self.alpha.sum())
        log_jacobian = (len(self.alpha) - 1) * math.log(total)
        return float(
            log_gamma_density(total * point, self.alpha).sum() - log_gamma_density(total, total) + log_jacobian
        )

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.dirichlet(self.alpha, size).T


@dataclass
class DirichletMultinomial(VectorDistribution):
    trials: float
    shares: Dirichlet

    def marginal(self, index: int) -> BetaBinomial:
        return BetaBinomial(self.trials, self.shares.marginal(index))

    def log_density(self, point: Floats) -> float:
        if point.sum() != self.trials or np.any(point < 0) or np.any(point % 1):
            return -math.inf
        after = Dirichlet(self.shares.alpha + point)
        centre = after.centre
        return log_multinomial(point, centre) + self.shares.log_density(centre) - after.log_density(centre)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.multinomial(int(self.trials), self.shares.draw(rng, size).T).T.astype(float)


@dataclass
class MultivariateNormal(VectorDistribution):
    mean: Floats
    covariance: Floats  # infinite if flat

    @property
    def is_proper(self) -> bool:
        return math.isfinite(self.covariance[0, 0])

    @property
    def centre(self) -> Floats:
        return self.mean

    @cached_property
    def root(self) -> Floats:
        return cholesky(self.covariance)

    def describe(self) -> dict[str, Any]:
        return {"type": "mvnormal", "mean": self.mean.tolist(), "covariance": self.covariance.tolist()}

    def marginal(self, index: int) -> Normal:
        return Normal(float(self.mean[index]), math.sqrt(self.covariance[index, index]))

    def combination(self, weights: Floats) -> Normal:
        return Normal(float(weights @ self.mean), float(np.linalg.norm(weights @ self.root)))

    def projected(self, rows: Floats) -> MultivariateNormal:
        return MultivariateNormal(rows @ self.mean, rows @ self.covariance @ rows.T)

    def log_density(self, point: Floats) -> float:
        return -(len(point) * LOG_2PI + log_determinant(self.root) + squared_distance(self.root, point - self.mean)) / 2

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return self.mean[:, None] + self.root @ rng.standard_normal((len(self.mean), size))


@dataclass
class MultivariateT(VectorDistribution):
    """A normal vector, with its distance from the mean divided by the root of a χ²(df) / df."""

    df: float
    normal: MultivariateNormal

    def marginal(self, index: int) -> StudentT:
        return StudentT(self.df, *self.normal.marginal(index).moments())

    def combination(self, weights: Floats) -> StudentT:
        return StudentT(self.df, *self.normal.combination(weights).moments())

    def projected(self, rows: Floats) -> MultivariateT:
        return MultivariateT(self.df, self.normal.projected(rows))

    def log_density(self, point: Floats) -> float:
        df, half_size, root = self.df, len(point) / 2, self.normal.root
        log_gamma_ratio = math.lgamma(half_size) - float(special.betaln(df / 2, half_size))
        log_peak = log_gamma_ratio - half_size * math.log(df * math.pi) - log_determinant(root) / 2
        return log_peak - (df / 2 + half_size) * math.log1p(squared_distance(root, point - self.normal.mean) / df)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        noise = self.normal.root @ rng.standard_normal((len(self.normal.mean), size))
        return self.normal.mean[:, None] + noise * np.sqrt(InverseGamma(self.df / 2, self.df / 2).draw(rng, size))


@dataclass
class InverseWishart:
    """Density proportional to |Σ|^-(df + d + 1)/2 exp(-tr(scale Σ⁻¹) / 2), over d × d covariances Σ."""

    df: float
    scale: Floats

    @property
    def spare_df(self) -> float:
        """The degrees of freedom of a single variance, and of the Student t's that follow from it."""
        return self.df - len(self.scale) + 1

    @property
    def is_proper(self) -> bool:
        return self.spare_df > 0 and is_positive_definite(self.scale)

    @property
    def centre(self) -> Floats:
        return self.scale / (self.df + len(self.scale) + 1)

    @cached_property
    def root(self) -> Floats:
        return cholesky(self.scale)

    def describe(self) -> dict[str, Any]:
        return {"type": "inverse_wishart", "df": self.df, "scale": self.scale.tolist()}

    def marginal(self, index: int) -> InverseGamma | None:
        """Of the entry at this row-major index. Only the variances have a closed form."""
        row, column = divmod(index, len(self.scale))
        return InverseGamma(self.spare_df / 2, float(self.scale[row, row]) / 2) if row == column else None

    def moments(self, index: int) -> tuple[float | None, float | None]:
        row, column = divmod(index, len(self.scale))
        df, entry = self.spare_df, float(self.scale[row, column])
        mean, sd = entry / (df - 2) if df > 2 else None, None
        if df > 4:
            spread = df * entry * entry + (df - 2) * self.scale[row, row] * self.scale[column, column]
            sd = math.sqrt(spread / ((df - 1) * (df - 4))) / (df - 2)
        return mean, sd

    def spread(self, mean: Floats, covariances: float) -> MultivariateT:
        """The distribution of `mean` plus normal noise with this multiple of the unknown covariance."""
        return MultivariateT(self.spare_df, MultivariateNormal(mean, self.scale * (covariances / self.spare_df)))

    def log_density(self, point: Floats) -> float:
        size, root = len(point), cholesky(point)
        log_normaliser = self.df * size / 2 * math.log(2) + float(special.multigammaln(self.df / 2, size))
        powers = self.df * log_determinant(self.root) - (self.df + size + 1) * log_determinant(root)
        return (powers - squared_distance(root, self.root)) / 2 - log_normaliser

    def draw_roots(self, rng: np.random.Generator, size: int) -> Floats:
        """Matrices R, of shape (d, d, size), for which R Rᵀ is a draw.

        R is the scale's root times the inverse of Bartlett's triangular factor, which is built a column at a time.
        """
        columns = len(self.scale)
        inverse_factor = np.zeros((columns, columns, size))
        for j in range(columns):
            inverse_factor[j, j] = rng.chisquare(self.df - j, size) ** -0.5
            mixed = np.einsum("iks,ks->is", inverse_factor[:j, :j], rng.standard_normal((j, size)))
            inverse_factor[:j, j] = mixed * inverse_factor[j, j]
        return np.tensordot(self.root, inverse_factor, 1)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return entries(self.draw_roots(rng, size))


def entries(roots: Floats) -> Floats:
    """The entries of each R Rᵀ, of shape (entry, draw)."""
    return np.einsum("iks,jks->ijs", roots, roots).reshape(-1, roots.shape[-1])


class WishartOnPrecision(InverseWishart):
    """The inverse Wishart, described by the Wishart distribution of the covariance's inverse."""

    def describe(self) -> dict[str, Any]:
        return {"type": "wishart", "df": self.df, "scale": inverse(self.scale).tolist()}
