"""The change of coordinates that makes a posterior look like a standard normal.

It is fitted to draws and their gradients together, by least Fisher divergence (arXiv 2603.18845). For a normal
posterior that is exact as soon as the draws span it, however badly they have mixed, so windows can be short.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from engine.arrays import Floats, aligned_zeros
from engine.kernels.lanes import padded
from engine.kernels.whitened import CENTRE, MATRICES, SCALE

_SCALE_RANGE = (1e-150, 1e150)
_RIDGE = 1e-12  # on the draws' and gradients' sds; only there to keep a factorisation defined
_DRAWS_PER_DIRECTION = 4  # with fewer, a fitted direction is mostly noise
_WORTH_FITTING = 2.0  # a direction's variance is left alone within this factor of 1
_MOST_DIRECTIONS = 48


class Misfit(NamedTuple):
    """Mean squares of draw plus gradient, both whitened, which are 0 for a standard normal."""

    total: float  # the Fisher divergence
    worst: float  # along any one coordinate


@dataclass(frozen=True, eq=False)
class Metric:
    """position = centre + scale × (whitened @ root). The root is the identity, unless a subclass says otherwise."""

    centre: Floats
    scale: Floats
    kind = "diagonal"

    @property
    def matrices(self) -> tuple[Floats, ...]:
        """As the kernel takes them."""
        return ()

    @property
    def rank(self) -> int:
        return len(self.matrices[0]) if self.matrices else 0

    def times_root(self, vectors: Floats, *, inverse: bool = False, transposed: bool = False) -> Floats:
        return vectors

    def whiten(self, positions: Floats) -> Floats:
        return self.times_root((positions - self.centre) / self.scale, inverse=True)

    def raw_gradients(self, whitened: Floats) -> Floats:
        return self.times_root(whitened, inverse=True, transposed=True) / self.scale

    def misfit(self, positions: Floats, gradients: Floats) -> Misfit:
        with np.errstate(all="ignore"):
            misses = self.whiten(positions) + self.times_root(gradients * self.scale, transposed=True)
            by_coordinate = np.square(self.times_root(misses)).mean(axis=(0, 1)) / self.variances
            return Misfit(float(np.square(misses).mean() * len(self.scale)), float(by_coordinate.max()))

    @property
    def variances(self) -> Floats | float:
        """Of the coordinates, over the squares of their scales."""
        return 1.0

    @cached_property
    def packed(self) -> Floats:
        size = len(self.scale)
        rows = aligned_zeros(MATRICES + 2 * self.rank, padded(size))
        rows[CENTRE, :size], rows[SCALE, :size] = self.centre, self.scale
        if self.matrices:
            rows[MATRICES:, :size] = np.concatenate(self.matrices)
        return rows


@dataclass(frozen=True, eq=False)
class Dense(Metric):
    root: Floats = field(kw_only=True)
    inverse_root: Floats = field(kw_only=True)
    kind = "dense"

    @property
    def matrices(self) -> tuple[Floats, ...]:
        return self.root, self.root.T

    @property
    def variances(self) -> Floats:
        return np.square(self.root).sum(axis=0)

    def times_root(self, vectors: Floats, *, inverse: bool = False, transposed: bool = False) -> Floats:
        matrix = self.inverse_root if inverse else self.root
        return vectors @ (matrix.T if transposed else matrix)


@dataclass(frozen=True, eq=False)
class LowRank(Metric):
    directions: Floats = field(kw_only=True)  # orthonormal rows, fewer than the columns
    sds: Floats = field(kw_only=True)
    kind = "low_rank"

    @cached_property
    def matrices(self) -> tuple[Floats, ...]:
        return self.directions, (self.sds - 1)[:, None] * self.directions

    @property
    def variances(self) -> Floats:
        return 1 + (self.sds**2 - 1) @ self.directions**2

    def times_root(self, vectors: Floats, *, inverse: bool = False, transposed: bool = False) -> Floats:
        return vectors + (vectors @ self.directions.T * ((1 / self.sds if inverse else self.sds) - 1)) @ self.directions


def fit_scale(draws: Floats, gradients: Floats, fallback: Floats) -> Floats:
    """Over the last axis but one, of deviations from the mean. A coordinate that has not moved keeps its scale."""
    spread, steepness = (np.einsum("...ij,...ij->...j", each, each) for each in (draws, gradients))
    with np.errstate(all="ignore"):
        scale = np.sqrt(np.sqrt(spread) / np.sqrt(steepness))
    is_flat = (steepness == 0) & (spread > 0)  # widen quickly: there may be a long way to go
    return np.where((scale > 0) & (scale < np.inf), scale, np.where(is_flat, 10 * fallback, fallback)).clip(
        *_SCALE_RANGE
    )


def fit_metric(draws: Floats, gradients: Floats, fallback: Floats, kind: str) -> Metric:
    """From arrays of shape (chain, draw, size). `kind` is a metric's, or `auto`."""
    size = draws.shape[-1]
    # About each chain's own mean, so that chains in different modes still get a metric that fits within one.
    means = [each.mean(axis=1, keepdims=True) for each in (draws, gradients)]
    x, g = ((each - mean).reshape(-1, size) for each, mean in zip((draws, gradients), means, strict=True))
    scale = fit_scale(x, g, fallback)
    x, g = x / scale, g * scale
    centre, mean_gradient = (mean.mean(axis=(0, 1)) for mean in means)

    metric = Metric(centre, scale)
    if kind != "diagonal" and size > 1 and np.isfinite(np.vdot(x, x) + np.vdot(g, g)):
        if kind == "dense" or (kind == "auto" and size * _DRAWS_PER_DIRECTION <= len(x)):
            root, inverse_root = _balance(x, g)
            metric = Dense(centre, scale, root=root, inverse_root=inverse_root)
        else:
            directions, sds = _outlying_directions(x, g)
            metric = LowRank(centre, scale, directions=directions, sds=sds) if len(sds) else metric
    # The mean gradient says how far the draws' mean is from the posterior's.
    step = metric.times_root(mean_gradient * scale, transposed=True)
    centre += scale * metric.times_root(step.clip(-1, 1))
    return metric


def _balance(x: Floats, g: Floats) -> tuple[Floats, Floats]:
    """The root, and its inverse, under which draws and gradients have the same covariance.

    It works on triangular factors, as covariances would lose half the digits of a badly scaled posterior.
    """
    size = x.shape[1]
    ridge = _RIDGE if len(x) > 2 * size else 0.03 * np.sqrt(len(x))
    of_x, of_g = (lapack.dtpqrt(0, min(size, 8), ridge * np.eye(size), each)[0] for each in (x, g))
    left, values, right, _ = lapack.dgesdd(of_x @ of_g.T)
    roots = np.sqrt(values.clip(1e-300))
    return (left / roots).T @ of_x, of_g.T @ right.T / roots


def _outlying_directions(x: Floats, g: Floats) -> tuple[Floats, Floats]:
    """Under a standard normal a gradient is minus its draw, so what is left of their sum shows where to look."""
    misfit = x + g
    count = min(len(x) // _DRAWS_PER_DIRECTION, x.shape[1] - 1, _MOST_DIRECTIONS)
    basis = misfit[np.linspace(0, len(x) - 1, max(count, 1)).astype(int)].T
    for _ in range(2):  # subspace iteration
        basis = np.linalg.qr(misfit.T @ (misfit @ basis))[0]
    turns, sds, _ = np.linalg.svd(_balance(x @ basis, g @ basis)[0].T)
    kept = np.abs(np.log(sds)) > np.log(_WORTH_FITTING) / 2
    return (basis @ turns[:, kept]).T, sds[kept]
