"""NUTS warm-up. Chains first find the posterior apart, then pool what they see to fit one metric and step size."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Floats
from engine.kernels.nuts import ACCEPTANCE, LOG_DENSITY, STEP_SIZE, STEPS, Motion
from engine.samplers.chains import Chains, Window
from engine.samplers.metric import Metric, Misfit, fit_metric, fit_scale
from engine.samplers.propriety import ProprietyCheck
from engine.samplers.refitting import refit_effects
from engine.samplers.starts import approach, probe_metric

_SHORTEST_WINDOW = 8
LONGEST_WINDOW = 250  # of a longer one, only the end is kept
_EARLY_DEPTH = 4  # deep trees under a poor metric cost more than they teach
_POINTS_TO_REFIT = 3  # from each chain
_METRIC_SHARES = (0.1, 0.13, 0.2, 0.3)  # of the warm-up, for each window; the rest is for the step size alone
_WALKING_SHARE = 0.2  # more, for a cautious start
_MOST_EXTENSION = 4  # times the planned length, for chains that are slow to settle
_NEGLIGIBLE_LOG_MASS = 8  # a chain in a peak this far below another's is moved; noise adds to the margin
_MISFIT_WORTH_PROBING = 20
_LARGEST_DENSE = 800
_PROBE_RADIUS = 0.01  # in sds

# Of the worst coordinate's misfit.
_AS_GOOD_AS_NORMAL = 0.04  # further windows have nothing to add
_NEARLY_NORMAL = 0.25  # above this, quarter turns stick in a long tail that full trees pass through
_CHEAP_CYCLES = 4_000  # a second step then costs less than the draws that it saves from rejection


class WarmupSettings(NamedTuple):
    length: int
    target_acceptance: float
    max_depth: int
    metric: str
    is_fixed: bool = False  # otherwise it ends early if it can, and runs on if it must
    is_cautious: bool = False  # for chains that have run and failed: no climbing, and no quarter turns


class Warmup:
    def __init__(self, chains: Chains, settings: WarmupSettings, propriety: ProprietyCheck) -> None:
        self.chains = chains
        self.settings = settings
        self.transitions = 0  # of each chain
        self._spare = 0 if settings.is_fixed else _MOST_EXTENSION * settings.length
        self._propriety = propriety
        self._probes_left = 2

    def run(self) -> Motion:
        """Tune the chains, and return how to sample with them."""
        length, first = self.settings.length, self.chains.members[0]
        motion = Motion(self.settings.max_depth)
        if self.settings.is_cautious:
            self._start_again(int(length * _WALKING_SHARE))
        elif self.chains.target.has_funnel:
            self._walk_in(self.chains.positions, int(length * _WALKING_SHARE))
            length -= self.transitions * self.settings.is_fixed
        else:
            metric = approach(self.chains, self.settings.metric)
            self._share(self.chains.positions, metric, 0.7)
        if length >= 5 * _SHORTEST_WINDOW:
            windows = [int(length * share) for share in _METRIC_SHARES]
            misfit = self._fit_metric(windows)
            motion = self._fit_motion(length - sum(windows), misfit)
        elif length > 0:
            self._window(length, motion)
        self._propriety.probe(first.position, first.metric.scale)
        return motion

    def _window(self, length: int, motion: Motion) -> Window:
        tuning = motion._replace(target_acceptance=self.settings.target_acceptance)
        for part in np.diff([0, *range(length, 0, -LONGEST_WINDOW)[::-1]]).tolist():
            window = self.chains.window(part, tuning)
        self.transitions += length
        self._propriety.watch(window.positions, window.gradients, not _is_climbing(window))
        return window

    def _extend(self, length: int) -> bool:
        self._spare -= length
        return self._spare >= 0

    def _share(self, positions: Floats, metric: Metric, step_size: float) -> None:
        for chain, position in zip(self.chains.members, positions, strict=True):
            chain.move(position, metric)
            chain.restart_step_size(min(max(step_size, 0.05), 1.2), is_rough=True)

    def _start_again(self, length: int) -> None:
        """Bring new chains in, in case the old ones were trapped; but keep each old one that is somewhere that matters.

        Otherwise enough new starts would at last agree on one of several peaks, and pass every check.
        """
        members = self.chains.members
        old = self._window(2 * _SHORTEST_WINDOW, self._shallow(1))
        old_scales = _own_scales(old, members[0].metric.scale)
        new = self._walk_in(np.array([self.chains.target.start(c.workspace, c.rng) for c in members]), length)
        scales = np.array([chain.metric.scale for chain in members])
        old_masses = _log_masses(old, old_scales)
        is_kept = (old_masses > max(old_masses.max(), _log_masses(new, scales).max()) - _margin(old))[:, None]
        positions = np.where(is_kept, old.positions[:, -1], new.positions[:, -1])
        self._go_apart(positions, np.where(is_kept, old_scales, scales))

    def _walk_in(self, positions: Floats, length: int) -> Window:
        """By NUTS, each chain with a diagonal metric of its own: slower than climbing, but wary of funnels."""
        scales = np.abs(self.chains.members[0].workspace.run(positions)[1]).clip(1.0, 1e100) ** -0.5
        self._go_apart(positions, scales)
        while True:
            window = self._window(min(max(length, 1), _SHORTEST_WINDOW), self._shallow(1))
            scales = _own_scales(window, scales)
            self._go_apart(window.positions[:, -1], scales)
            length -= 0 if _is_climbing(window) and self._extend(_SHORTEST_WINDOW) else _SHORTEST_WINDOW
            if length <= 0:
                return window

    def _shallow(self, extra_depth: int) -> Motion:
        return Motion(min(_EARLY_DEPTH + extra_depth, self.settings.max_depth))

    def _go_apart(self, positions: Floats, scales: Floats) -> None:
        for chain, position, scale in zip(self.chains.members, positions, scales, strict=True):
            chain.move(position, Metric(position, scale))
            chain.restart_step_size(min(max(chain.step_size, 0.05), 1.0), is_rough=True)

    def _fit_metric(self, lengths: list[int]) -> Misfit:
        first, has_effects = self.chains.members[0], bool(self.chains.target.effects)
        earlier: Window | None = None
        number = 0
        while number < len(lengths):
            window = self._window(lengths[number], self._shallow(1 + number))
            is_settled = not _is_climbing(window) and not _disagree(window)
            misfit = first.metric.misfit(window.positions, window.gradients)
            if is_settled and misfit.worst < _AS_GOOD_AS_NORMAL and not self.settings.is_fixed:
                break
            positions = window.positions[:, -1] if is_settled else _without_strays(window, first.metric.scale)
            seen = Window(*map(np.hstack, zip(earlier, window, strict=True))) if earlier and is_settled else window
            earlier = window if is_settled else None
            if has_effects and (number < 2 or not is_settled) and number < len(lengths) - 1:
                positions, metric = self._refit_effects(window, positions)
                earlier = None
            else:
                metric, misfit = self._choose_metric(window, seen, misfit)
            self._share(positions, metric, math.exp(np.log(window.reports[:, -3:, STEP_SIZE]).mean()))
            number += is_settled or not self._extend(lengths[number])
        return misfit

    def _choose_metric(self, window: Window, seen: Window, misfit: Misfit) -> tuple[Metric, Misfit]:
        """The one that promises the fewest cycles for a draw, and what to expect of its fit."""
        first, kind = self.chains.members[0], self.settings.metric
        fitted = fit_metric(seen.positions, seen.gradients, first.metric.scale, kind)
        options = {fitted: fitted.misfit(window.positions, window.gradients)}
        if kind in ("auto", first.metric.kind):
            options[first.metric] = misfit
        # With more coordinates than draws, only a few directions can be fitted, but probes can find them all.
        is_slow = fitted.kind != "dense" and options[fitted].total > max(_MISFIT_WORTH_PROBING, first.size / 4)
        if kind == "auto" and is_slow and self._probes_left and first.size <= _LARGEST_DENSE:
            self._probes_left -= 1
            if probed := probe_metric(self.chains, fitted.centre[None], first.metric, _PROBE_RADIUS, "dense"):
                probed = replace(probed, centre=fitted.centre)
                options[probed] = probed.misfit(window.positions, window.gradients)
                self._probes_left *= options[probed].total < options[fitted].total
        chosen = min(options, key=lambda metric: (1 + options[metric].total) ** (1 / 3) * first.cycles_under(metric))
        if chosen is not fitted:
            return chosen, options[chosen]
        # It flatters the draws that it was fitted to.
        return chosen, Misfit(*(min(old, 2 * new) for old, new in zip(misfit, options[chosen], strict=True)))

    def _refit_effects(self, window: Window, positions: Floats) -> tuple[Floats, Metric]:
        """The chains' positions in the new coordinates, in which an effect's scale is about 1, and a metric."""
        target, first, length = self.chains.target, self.chains.members[0], window.positions.shape[1]
        recent = window.positions[:, np.linspace(length // 2, length - 1, _POINTS_TO_REFIT).astype(int)]
        recent[:, -1] = positions
        moved = refit_effects(target, first.workspace, recent.reshape(-1, target.size), first.rng)
        scale = fit_metric(window.positions, window.gradients, first.metric.scale, "diagonal").scale
        for effect in target.effects:
            scale[effect.coordinates] = 1.0
        return moved.reshape(recent.shape)[:, -1], Metric(moved.mean(axis=0), scale)

    def _fit_motion(self, length: int, misfit: Misfit) -> Motion:
        trees = Motion(self.settings.max_depth)
        reports = self._window(length, trees).reports[:, length // 4 :]
        # The chains' errors are independent, so their mean is a better step than any one's own.
        miss = reports[..., ACCEPTANCE].mean() - self.settings.target_acceptance
        step_size = math.exp(np.log(reports[..., STEP_SIZE]).mean() + 0.5 * miss)
        for chain in self.chains.members:
            chain.restart_step_size(step_size, is_rough=False)

        # A turn's energy error has a variance of about misfit × step⁴; the factor was measured to accept nine in ten.
        steps = 2.1 * misfit.total**0.25 * (0.2 / (1 - self.settings.target_acceptance)) ** 0.5
        if self.settings.is_cautious or not steps < reports[..., STEPS].mean():
            return trees
        steps = max(math.ceil(steps), 1 + (self.chains.members[0].cycles_per_step < _CHEAP_CYCLES))
        if misfit.worst < _NEARLY_NORMAL:
            return trees._replace(quarter_turn_share=0.9, quarter_turn_steps=steps)
        saves_much = 3 * steps < reports[..., STEPS].mean()
        return trees._replace(quarter_turn_share=0.6, quarter_turn_steps=steps) if saves_much else trees


def _noise(window: Window) -> float:
    """How much the log density varies once a chain has settled: its sd for a normal, and a margin for small models."""
    return math.sqrt(window.positions.shape[2] / 2) + 1


def _rising(window: Window) -> NDArray[np.bool_]:
    """For each chain, whether its log density is still on the way up."""
    log_density = window.reports[..., LOG_DENSITY]
    half = max(log_density.shape[1] // 2, 1)
    return log_density[:, -half:].sum(axis=1) > log_density[:, :half].sum(axis=1) + 3 * half * _noise(window)


def _is_climbing(window: Window) -> bool:
    return bool(_rising(window).any())


def _disagree(window: Window) -> bool:
    levels = window.reports[..., LOG_DENSITY].mean(axis=1)
    return bool(levels.max() > levels.min() + 5 * _noise(window))


def _own_scales(window: Window, fallback: Floats) -> Floats:
    x, g = (each - each.mean(axis=1, keepdims=True) for each in (window.positions, window.gradients))
    return fit_scale(x, g, fallback)


def _log_masses(window: Window, scales: Floats) -> Floats:
    """Roughly, how much of the posterior is around each chain: its height times its width."""
    log_density = window.reports[..., LOG_DENSITY]
    return log_density[:, log_density.shape[1] // 2 :].mean(axis=1) + np.log(scales).sum(axis=1)


def _margin(window: Window) -> float:
    return _NEGLIGIBLE_LOG_MASS + 3 * _noise(window)


def _without_strays(window: Window, scale: Floats) -> Floats:
    """The chains' last positions. One that has come to rest in a peak with next to no mass joins the best."""
    log_masses = _log_masses(window, _own_scales(window, scale))
    is_stray = ~_rising(window) & (log_masses < log_masses.max() - _margin(window))
    return np.where(is_stray[:, None], window.positions[log_masses.argmax(), -1], window.positions[:, -1])
