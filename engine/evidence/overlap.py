"""A posterior's draws beside a simple distribution fitted to them: what every estimator of the evidence works from."""

import math

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.distributions.special import LOG_2PI
from engine.errors import InvalidInput
from engine.sampled import SampledPosterior
from engine.samplers.coordinates import coordinates_of
from engine.samplers.metric import Dense, LowRank, Metric, fit_metric
from engine.samplers.peaks import run_in_pieces
from engine.samplers.refitting import refit_effects
from engine.samplers.target import Target

FEWEST_DRAWS = 50  # a chain
REFITS, REFIT_POINTS = 2, 32
MOST_FITTED_POINTS = 4_000
FURTHEST = 700.0  # stands for the coordinate of a draw that has rounded onto a bound
STREAM = 2


class Overlap:
    """The first half of each chain fits a normal, and only the second half is used with it, or estimates are biased.

    It works in the sampler's coordinates, in which funnels are opened out. A discrete parameter is given its own
    frequencies, independently of the rest.
    """

    def __init__(self, posterior: SampledPosterior) -> None:
        self.posterior, self.rng = posterior, posterior.rng(STREAM)
        chains, length = posterior.draws.values.shape[1:]
        if length < FEWEST_DRAWS:
            raise InvalidInput(f"An evidence needs at least {FEWEST_DRAWS} draws in each chain.", "method")
        self._target = target = Target(posterior.program)
        self._workspace = target.workspace()

        order = np.arange(chains * length).reshape(chains, length)
        fitted, kept = order[:, : length // 2 : -(-order.size // (2 * MOST_FITTED_POINTS))], order[:, length // 2 :]
        for _ in range(REFITS if target.effects else 0):
            refit_effects(
                target, self._workspace, self._points(self.rng.choice(fitted.ravel(), REFIT_POINTS)), self.rng
            )
        self._fit(self._points(fitted.ravel()))
        self.shape = kept.shape
        self.points = self._points(kept.ravel())
        self.lost = int((np.abs(self.points) == FURTHEST).any(axis=1).sum())

    def log_density(self, points: Floats) -> Floats:
        """The unnormalised posterior's."""
        return self._run(points)[0]

    def distances(self, points: Floats) -> tuple[Floats, Floats]:
        """Squared, from the normal's centre in its own sds; and the rest of its log density, but for (2π)^(size/2)."""
        whitened = (self._metric.whiten(points[:, self._smooth]) - self._shift) / self._spread
        rest = np.full(len(points), -self._log_determinant)
        for coordinate, (values, shares) in self._frequencies.items():
            place = np.minimum(values.searchsorted(points[:, coordinate]), len(values) - 1)
            rest += np.where(values[place] == points[:, coordinate], np.log(shares[place]), -math.inf)
        return np.square(whitened).sum(axis=1), rest

    def log_fitted(self, points: Floats, df: float = math.inf) -> Floats:
        """The normal's log density, or that of the Student t with the same centre and scale."""
        squares, rest = self.distances(points)
        if df == math.inf:
            return rest - (squares + self.size * LOG_2PI) / 2
        half = self.size / 2
        log_peak = special.gammaln(df / 2 + half) - special.gammaln(df / 2) - half * math.log(df * math.pi)
        return rest + log_peak - (df / 2 + half) * np.log1p(squares / df)

    def propose(self, count: int, df: float = math.inf) -> Floats:
        whitened = self.rng.standard_normal((count, self.size))
        if df < math.inf:
            whitened /= np.sqrt(self.rng.chisquare(df, (count, 1)) / df)
        points, metric = np.empty((count, self._target.size)), self._metric
        points[:, self._smooth] = metric.centre + metric.scale * metric.times_root(
            self._shift + self._spread * whitened
        )
        for coordinate, (values, shares) in self._frequencies.items():
            points[:, coordinate] = self.rng.choice(values, count, p=shares)
        return points

    def _points(self, draws: np.ndarray) -> Floats:
        values = {node: each[:, draws] for node, each in self.posterior.parameter_values().items()}
        return np.nan_to_num(coordinates_of(self._target, values), nan=FURTHEST, posinf=FURTHEST, neginf=-FURTHEST)

    def _run(self, points: Floats) -> tuple[Floats, Floats]:
        return run_in_pieces(self._workspace, points, self.posterior.control)

    def _fit(self, points: Floats) -> None:
        self._smooth = np.ones(self._target.size, bool)
        for parameter in self._target.program.parameters:
            self._smooth[self._target.coordinates[parameter.name]] = not parameter.value.whole
        self._frequencies = {}
        for coordinate in np.flatnonzero(~self._smooth):
            values, counts = np.unique(points[:, coordinate], return_counts=True)
            self._frequencies[coordinate] = values, counts / len(points)

        smooth, gradients = points[:, self._smooth], np.nan_to_num(self._run(points)[1][:, self._smooth])
        self.size = smooth.shape[1]
        # A full matrix fitted to n points is about size² / 4n nats from the truth, so it pays only while that is small.
        kind = "dense" if self.size**2 <= 4 * len(points) else "low_rank"
        ones = np.ones(self.size)
        self._metric = metric = (
            fit_metric(smooth[None], gradients[None], ones, kind) if self.size else Metric(ones, ones)
        )
        # Gradients give the shape well, but make a heavy-tailed posterior look too narrow.
        whitened = metric.whiten(smooth)
        self._shift, self._spread = whitened.mean(axis=0), np.maximum(whitened.std(axis=0), 1e-3)
        self._log_determinant = float(np.log(metric.scale * self._spread).sum())
        if isinstance(metric, Dense):
            self._log_determinant += np.linalg.slogdet(metric.root)[1]
        elif isinstance(metric, LowRank):
            self._log_determinant += np.log(metric.sds).sum()
