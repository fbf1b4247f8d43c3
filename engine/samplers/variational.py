"""Variational inference: the normal on unconstrained coordinates with the highest evidence lower bound (ELBO).

It departs from ADVI (Kucukelbir et al., 2017) by fixing the draws that estimate the bound, as Giordano, Ingram and
Broderick (2024) do. The bound is then an ordinary smooth function, with no step size to choose and a clear end.
"""

import math
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.errors import Caveat, NotConverged
from engine.graph.tape import Workspace
from engine.language.program import Program
from engine.samplers.approximation import check
from engine.samplers.peaks import SEVERAL_PEAKS, Ellipse, check_proper, find_peak, no_peak, run_in_pieces
from engine.samplers.run import Run, Sampling
from engine.samplers.target import Target
from engine.samplers.transforms import free_size

_MOST_FULL_BY_DEFAULT = 100  # coordinates
_STARTS = 3
_ROUNDS, _STEPS_PER_ROUND = 25, 40
_TOLERANCE = 1e-4  # in the bound, for each coordinate: about a hundredth of an sd
_LEVEL = 0.003  # a slope of the bound, in sds, that ends a round
_CYCLES_PER_STEP = 3_000_000
_FEWEST_PAIRS, _MOST_PAIRS = 16, 500
_MOST_PRECONDITIONED = 300  # coordinates; with more, finding the peak costs more than it saves
_APART = 6.0  # in sds: fits this far apart have found different peaks
_NEGLIGIBLE_BOUND = 5.0  # a fit whose bound is lower by this holds under 1% of the mass
_UNFINISHED: Caveat = {"code": "unfinished-fit", "message": "The ELBO was still rising when the fit ended."}


class _Fit(NamedTuple):
    target: Target
    normal: Ellipse
    elbo: float
    is_finished: bool


class Fitted(NamedTuple):
    target: Target
    normal: Ellipse
    doubts: list[Caveat]


def variational(program: Program, sampling: Sampling, family: str | None) -> Run:
    """`family` is `mean_field` or `full_rank`."""
    family = family or ("full_rank" if suits_full_rank(program) else "mean_field")
    target, normal, doubts = fit_normal(program, family == "full_rank", sampling.rngs(1)[0], sampling.control)
    checked = check(target, normal.draw, sampling)
    log_ratios = checked.pool.log_ratios
    elbo = float(log_ratios[log_ratios > -np.inf].mean())  # from fresh draws, which the fit cannot have flattered
    doubts = checked.doubts(checked.draws.element_names, checked.pool.values, {}) + doubts
    return Run("vi", checked.draws, checked.diagnostics | {"family": family, "elbo": elbo}, doubts)


def suits_full_rank(program: Program) -> bool:
    return sum(map(free_size, program.parameters)) <= _MOST_FULL_BY_DEFAULT


def fit_normal(program: Program, full_rank: bool, rng: np.random.Generator, control: Control) -> Fitted:
    plain, standardised = Target(program, standardise=False), Target(program)
    # Group effects fit better as written if the data pin them down, and standardised if not. The bound tells which.
    targets = [plain, standardised] if standardised.effects else [plain] * _STARTS
    starts = [target.start(target.workspace(), rng) for target in targets]
    if not standardised.effects:  # the mirror image is sure to find a peak that differs only by a sign
        starts[-1] = -starts[0]
    noise = _fixed_noise(plain, full_rank, rng)
    fits = []
    for number, (target, start) in enumerate(zip(targets, starts, strict=True)):
        control.report(0.5 * number / len(targets), "fitting")
        if fit := _fit(target, start, noise, full_rank, control):
            fits.append(fit)
    if not fits:
        raise NotConverged(
            "No normal fits inside the region where the model has a density. Give each parameter the `lower=` and "
            "`upper=` that it must keep to.",
            {"converged": False},
        )
    best = max(fits, key=lambda fit: fit.elbo)
    if best.normal.is_endless:
        raise no_peak(program)
    check_proper(best.target, best.normal)
    doubts = [] if best.is_finished else [_UNFINISHED]
    return Fitted(
        best.target, best.normal, [*doubts, SEVERAL_PEAKS] if any(_is_rival(f, best) for f in fits) else doubts
    )


def _is_rival(fit: _Fit, best: _Fit) -> bool:
    if fit.target is not best.target or not fit.is_finished or fit.elbo < best.elbo - _NEGLIGIBLE_BOUND:
        return False
    return bool((np.abs(fit.normal.centre - best.normal.centre) > _APART * best.normal.sds).any())


def _fixed_noise(target: Target, full_rank: bool, rng: np.random.Generator) -> Floats:
    """Mirrored pairs, with exactly a standard normal's covariance if there are enough: a normal is then exact."""
    pairs = min(max(_CYCLES_PER_STEP // (2 * target.tape.cycles + 40 * target.size), _FEWEST_PAIRS), _MOST_PAIRS)
    z = rng.standard_normal((max(pairs, 2 * target.size) if full_rank else pairs, target.size))
    z = np.linalg.qr(z)[0] if len(z) >= target.size else z / np.linalg.norm(z, axis=0)
    return math.sqrt(len(z)) * np.vstack([z, -z])


def _fit(target: Target, start: Floats, noise: Floats, full_rank: bool, control: Control) -> _Fit | None:
    workspace = target.workspace()
    peak = find_peak(workspace, start, control) if target.size <= _MOST_PRECONDITIONED else None
    if peak is None:
        normal = Ellipse(start, 0.1 * (np.eye(target.size) if full_rank else np.ones(target.size)))
    else:  # of a normal, the mean-field fit has the conditional sds
        root = peak.normal.root
        normal = Ellipse(peak.normal.centre, root if full_rank else 1 / np.linalg.norm(np.linalg.inv(root), axis=1))
    elbo = -math.inf
    for _ in range(_ROUNDS):
        bound = _Bound(workspace, noise, normal, peak.normal if peak and not full_rank else normal, control)
        found = bound.maximise()
        if found is None:
            normal = Ellipse(normal.centre, normal.root / 4)
            continue
        normal, gain, elbo = found[0], found[1] - elbo, found[1]
        if gain < _TOLERANCE * target.size:
            return _Fit(target, normal, elbo, True)
    return _Fit(target, normal, elbo, False) if elbo > -math.inf else None


class _Bound:
    """The ELBO, less a constant, by a change to the normal so far: a shift, log stretches, and shears if full-rank.

    Shifts are measured in `frame`, which may know of correlations that a mean-field normal does not.
    """

    def __init__(self, workspace: Workspace, noise: Floats, normal: Ellipse, frame: Ellipse, control: Control) -> None:
        self._workspace, self._noise, self._control = workspace, noise, control
        self._normal, self._frame = normal, Ellipse(normal.centre, frame.root)
        self._size = len(normal.centre)
        self._shears = np.triu_indices(self._size if normal.root.ndim == 2 else 0, 1)

    @np.errstate(all="ignore")
    def maximise(self) -> tuple[Ellipse, float] | None:
        """Some steps towards the best normal, and its bound. None if the normal so far reaches past a wall."""
        from scipy import optimize

        origin = np.zeros(2 * self._size + len(self._shears[0]))
        first, slopes = self._at(origin)
        if not (math.isfinite(first) and np.isfinite(slopes).all()):
            return None
        worst = 1 + np.abs(slopes).max()

        def loss(change: Floats) -> tuple[float, Floats]:
            value, gradient = self._at(change)
            # The line search gives up at an infinity, but backs away from a plateau.
            is_sound = first - value < worst and np.isfinite(gradient).all()
            return (first - value, -gradient) if is_sound else (worst, origin)

        options = {"maxiter": _STEPS_PER_ROUND, "gtol": _LEVEL, "ftol": 0.0}
        best = optimize.minimize(loss, origin, jac=True, method="L-BFGS-B", options=options)
        return self._normal_at(best.x), first - best.fun

    def _normal_at(self, change: Floats) -> Ellipse:
        shift, log_stretches, shears = np.split(change, [self._size, 2 * self._size])
        if self._normal.root.ndim == 1:
            return Ellipse(self._frame.place(shift), np.exp(log_stretches) * self._normal.root)
        factor = np.diag(np.exp(log_stretches))
        factor[self._shears] = shears
        return Ellipse(self._frame.place(shift), factor @ self._normal.root)

    def _at(self, change: Floats) -> tuple[float, Floats]:
        noise, log_stretches = self._noise, change[self._size : 2 * self._size]
        values, gradients = run_in_pieces(self._workspace, self._normal_at(change).place(noise), self._control)
        pulled = self._normal.pull_back(gradients) / len(noise)
        by_stretch = np.einsum("ij,ij->j", noise, pulled) * np.exp(log_stretches) + 1
        by_shear = (noise.T @ pulled)[self._shears] if len(self._shears[0]) else ()
        gradient = np.concatenate([self._frame.pull_back(gradients.mean(axis=0)), by_stretch, by_shear])
        return values.mean() + self._normal.log_volume + log_stretches.sum(), gradient
