"""Fits the effects' coordinates to the likelihood, by nudging each effect and seeing how the slopes change."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.graph.tape import Workspace
from engine.samplers.effects import Effect
from engine.samplers.target import Target

_NUDGE = 1e-3  # in coordinates whose spread is about 1
_FARTHEST = 1e6  # a fit that puts a point this many sds out is no fit, and would round the point away


class _View(NamedTuple):
    """An effect at the points, and at them with each effect nudged in turn: arrays of (nudge, point, element)."""

    centre: Floats
    spread: Floats
    z: Floats

    @property
    def seen(self) -> Floats:
        return self.centre + self.spread * self.z


def refit_effects(target: Target, workspace: Workspace, points: Floats, rng: np.random.Generator) -> Floats:
    """Retune the target for the neighbourhood of these points, and return them in its new coordinates."""
    effects = target.effects
    nudged = np.tile(points, (1 + len(effects), 1, 1))
    for copy, effect in zip(nudged[1:], effects, strict=True):
        # Random signs cancel the few links between one effect's groups; most have none.
        copy[:, effect.coordinates] += np.where(rng.random((len(points), effect.size)) < 0.5, _NUDGE, -_NUDGE)
    flat = nudged.reshape(-1, target.size)
    gradients = workspace.run(flat)[1].reshape(nudged.shape)
    watched = iter([each.T.reshape(len(nudged), len(points), -1) for each in target.evaluate(target.watched, flat)])
    views = {effect: _View(next(watched), next(watched), next(watched)) for effect in effects}

    moved, tunings = points.copy(), []
    with np.errstate(all="ignore"):
        for effect in effects:
            tunings.append(_fit(effect, views, gradients[..., effect.coordinates]))
            moved[:, effect.coordinates] = _coordinates(effect, views, tunings[-1])
    if not np.abs(moved).max() < max(_FARTHEST, 2 * np.abs(points).max()):
        return points
    target.retune(tunings)
    return moved


def _fit(effect: Effect, views: dict[Effect, _View], gradients: Floats) -> Floats:
    own, numbers = views[effect], {each: number for number, each in enumerate(views, 1)}
    stiffness = 1 + effect.tuning[1] * own.spread**2
    slopes = (gradients * np.sqrt(stiffness) + own.z) / own.spread
    # A point deep in the funnel is all prior, and says next to nothing about the likelihood.
    weights = np.where(np.isfinite(slopes).all(axis=0), (own.spread[0] ** 2 / stiffness[0]) ** 2, 0.0)
    weights /= weights.sum(axis=0)

    # Nudging an effect moves those after it too, so the last is found first, and its part taken out of the slopes.
    coefficients = {}
    for source in (effect, *reversed(effect.earlier)):
        seen, nudge = views[source].seen, numbers[source]
        local = (slopes[0] - slopes[nudge]) / (seen[nudge] - seen[0])
        coefficients[source] = np.nansum(weights * local, axis=0)
        slopes = slopes + local * (seen - seen[0]) + coefficients[source] * seen[0]
    tuning = np.array([np.nansum(weights * slopes[0], axis=0), *map(coefficients.get, (effect, *effect.earlier))])
    return np.where((tuning[1] > 0) & np.isfinite(tuning).all(axis=0), tuning, 0.0)


def _coordinates(effect: Effect, views: dict[Effect, _View], tuning: Floats) -> Floats:
    """The inverse of `Effect.standardise`, at the points themselves."""
    centre, spread, z = (values[0] for values in views[effect])
    intercept, precision, *tilts = tuning
    slope = intercept - precision * centre
    for tilt, source in zip(tilts, effect.earlier, strict=True):
        slope = slope - tilt * views[source].seen[0]
    root = np.sqrt(1 + precision * spread**2)
    return z * root - slope * spread / root
