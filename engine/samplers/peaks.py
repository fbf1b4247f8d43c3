"""Finds the peaks of a density, and the normal that has the same curvature at each."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.errors import Caveat, ImproperPosterior, InvalidInput, NotConverged
from engine.graph.tape import Workspace
from engine.language.program import Program
from engine.samplers.chains import CYCLES_PER_CALL
from engine.samplers.metric import Dense
from engine.samplers.propriety import ProprietyCheck
from engine.samplers.starts import climb
from engine.samplers.target import Target
from engine.samplers.transforms import free_size

MOST_COORDINATES = 2_000  # the curvature is a dense matrix, and factorising one this large takes a second

_STARTS = 4
_ROUNDS, _KINKED_ROUNDS = 12, 10
_NUDGE = 1e-3  # in sds, for differences of the gradient
_CLOSE = 1e-4  # in sds from the peak; a last Newton step then squares it
_LEAST_DROP = 0.01  # one sd from the peak, where a normal's log density has dropped by ½
_WORST_CONDITION = 1e12  # past this, a ridge cannot be told from a peak
_NEGLIGIBLE_SHARE = 0.01  # of the mass, for a second peak

SEVERAL_PEAKS: Caveat = {
    "code": "several-peaks",
    "message": "The posterior has more than one peak, and this answer describes only one of them.",
}


@dataclass(frozen=True)
class Ellipse:
    """centre + z @ root, for z standard normal, or Student t with `df`. A 1-D root is a diagonal one."""

    centre: Floats
    root: Floats
    df: float = math.inf

    def place(self, z: Floats) -> Floats:
        return self.centre + (z @ self.root if self.root.ndim == 2 else z * self.root)

    def whiten(self, points: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.root.T, (points - self.centre).T).T, dtype=float)

    def pull_back(self, gradients: Floats) -> Floats:
        """Gradients by the position, as gradients by z."""
        return gradients @ self.root.T if self.root.ndim == 2 else gradients * self.root

    @property
    def sds(self) -> Floats:
        return np.hypot.reduce(self.root, axis=0, initial=0.0) if self.root.ndim == 2 else self.root

    @property
    @np.errstate(all="ignore")
    def is_endless(self) -> bool:
        """So wide that its variance overflows, or so thin a ridge that rounding hides its ends."""
        if not np.isfinite(np.square(self.sds)).all():
            return True
        return self.root.ndim == 2 and not np.linalg.cond(self.root / self.sds) < _WORST_CONDITION

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1] if self.root.ndim == 2 else np.log(self.root).sum())

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Points of shape (point, size), and their log densities."""
        size, df = len(self.centre), self.df
        z = rng.standard_normal((count, size))
        if df == math.inf:
            return self.place(z), -0.5 * (np.square(z).sum(axis=1) + size * math.log(2 * math.pi)) - self.log_volume
        z /= np.sqrt(rng.chisquare(df, (count, 1)) / df)
        constant = math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size / 2 * math.log(df * math.pi)
        return self.place(z), constant - self.log_volume - (df + size) / 2 * np.log1p(np.square(z).sum(axis=1) / df)


class Peak(NamedTuple):
    normal: Ellipse
    log_density: float

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the density's integral."""
        return self.log_density + self.normal.log_volume + len(self.normal.centre) / 2 * math.log(2 * math.pi)


class Survey(NamedTuple):
    target: Target
    peak: Peak  # the one with the most mass
    doubts: list[Caveat]


def run_in_pieces(workspace: Workspace, points: Floats, control: Control) -> tuple[Floats, Floats]:
    """`workspace.run`, in calls short enough to be stopped."""
    step, parts = 1 + CYCLES_PER_CALL // (workspace.tape.cycles + 1), []
    for start in range(0, len(points), step):
        control.check()
        parts.append(workspace.run(points[start : start + step]))
    return np.concatenate([values for values, _ in parts]), np.concatenate([gradients for _, gradients in parts])


def check_dense_size(program: Program) -> None:
    size = sum(map(free_size, program.parameters))
    if size > MOST_COORDINATES:
        raise InvalidInput(
            f"This method fits a full covariance, to at most {MOST_COORDINATES:,} parameters, and the model has "
            f"{size:,}. Use `nuts`, or mean-field `vi`.",
            "method",
        )


def survey(program: Program, rng: np.random.Generator, control: Control) -> Survey:
    """Climb the posterior, on unconstrained coordinates, from several dispersed starts. Raises if it has no peak."""
    check_dense_size(program)
    # As written, group effects often have no peak: the density grows without end as their scale shrinks.
    for standardise in (False, True):
        target = Target(program, standardise=standardise)
        if standardise and not target.effects:
            break
        workspace, peaks = target.workspace(), list[Peak]()
        starts = [target.start(workspace, rng) for _ in range(_STARTS)]
        for start in (*starts, -starts[0]):  # the mirror image is sure to find a peak that differs only by a sign
            peak = find_peak(workspace, start, control, known=peaks)
            if peak and all(peak is not other for other in peaks):
                peaks.append(peak)
        if peaks:
            best, *others = sorted(peaks, key=lambda peak: -peak.log_mass)
            check_proper(target, best.normal)
            is_split = others and others[0].log_mass - best.log_mass > math.log(_NEGLIGIBLE_SHARE)
            return Survey(target, best, [SEVERAL_PEAKS] if is_split else [])
    raise no_peak(program)


def check_proper(target: Target, around: Ellipse) -> None:
    """A posterior can have a peak and still not integrate."""
    with np.errstate(all="ignore"):
        ProprietyCheck(target, target.workspace()).probe(around.centre, around.sds)


def no_peak(program: Program) -> ImproperPosterior | NotConverged:
    if program.may_be_improper:
        return ImproperPosterior(
            "The posterior has no peak, and looks improper: along some direction it never falls off. "
            "Give each flat parameter a proper prior.",
            "model",
        )
    return NotConverged("The posterior has no peak to approximate. Use `auto`.", {"converged": False})


def find_peak(workspace: Workspace, start: Floats, control: Control, known: list[Peak] | None = None) -> Peak | None:
    """The peak above `start`, or None if the density levels off or grows without end.

    Each round climbs in coordinates whitened by the last one's curvature, so no scale has to be known beforehand.
    At a kink, where it has no limit, the curvature is averaged over an sd each way.
    A climb that arrives at a `known` peak returns that one.
    """
    size = len(start)
    frame = Ellipse(start, np.eye(size))
    with np.errstate(all="ignore"):
        for number in range(_ROUNDS + _KINKED_ROUNDS):
            is_kinked = number >= _ROUNDS
            nudge = 1.0 if is_kinked else _NUDGE
            frame = _climb_in(frame, workspace, control)
            for peak in known or ():
                if np.abs(peak.normal.whiten(frame.centre)).max() < 0.1:
                    return peak
            values, gradients = _around(frame, nudge, workspace, control)
            curvature = frame.pull_back(gradients[size + 1 :] - gradients[1 : size + 1]) / (2 * nudge)
            axes = _principal_axes(curvature) if np.isfinite(values).all() else None
            if axes is None:  # a wall within reach
                frame = Ellipse(frame.centre, frame.root * _NUDGE)
                continue
            strengths, directions = axes
            floor = max(1e-14 * np.abs(strengths).max(), 1e-24)
            frame = Ellipse(frame.centre, (directions / np.sqrt(np.abs(strengths).clip(floor))).T @ frame.root)
            step = frame.pull_back(gradients[0])
            # Far from zero, rounding leaves the density rough, and no climb gets closer than this.
            close = max(_CLOSE, 1e-6 * math.sqrt(abs(values[0])), _coarseness(frame))
            if strengths[0] > 0.5 and strengths[-1] < 2 and (is_kinked or np.abs(step).max() < close):
                return _confirmed(frame if is_kinked else Ellipse(frame.place(step), frame.root), workspace, control)
    return None


def _principal_axes(curvature: Floats) -> tuple[Floats, Floats] | None:
    try:
        return np.linalg.eigh((curvature + curvature.T) / 2) if np.isfinite(curvature).all() else None
    except np.linalg.LinAlgError:  # LAPACK can give up on entries hundreds of orders of magnitude apart
        return None


def _climb_in(frame: Ellipse, workspace: Workspace, control: Control) -> Ellipse:
    size = len(frame.centre)
    metric = Dense(frame.centre, np.ones(size), root=frame.root, inverse_root=np.empty(0))  # a climb needs no inverse
    return Ellipse(climb(workspace, metric, 200 + 4 * size, 1e-10, control).point, frame.root)


def _around(frame: Ellipse, distance: float, workspace: Workspace, control: Control) -> tuple[Floats, Floats]:
    """At the centre, then forwards along each axis, then backwards."""
    points = np.vstack([frame.centre, frame.centre + distance * frame.root, frame.centre - distance * frame.root])
    return run_in_pieces(workspace, points, control)


def _coarseness(frame: Ellipse) -> float:
    """About how many sds lie between neighbouring doubles, with a margin."""
    return min(float(100 * (np.spacing(np.abs(frame.centre)) / frame.sds).max()), 0.1)


def _confirmed(normal: Ellipse, workspace: Workspace, control: Control) -> Peak | None:
    values = _around(normal, 1.0, workspace, control)[0]
    falls = (values[1:] < values[0] - _LEAST_DROP).all()
    return Peak(normal, float(values[0])) if falls and not normal.is_endless else None
