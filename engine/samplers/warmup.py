"""NUTS warm-up. Chains first find the posterior apart, then pool what they see to fit one metric and step size."""

import math
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.kernels.nuts import ACCEPTANCE, LOG_DENSITY, STEP_SIZE
from engine.samplers.chains import Chains, Motion, Window
from engine.samplers.metric import Metric, fit_metric, fit_scale
from engine.samplers.propriety import ProprietyCheck
from engine.samplers.starts import approach, probe_metric

_SHORTEST_WINDOW = 8
_EARLY_DEPTH = 4  # deep trees under a poor metric cost more than they teach
_POINTS_TO_REFIT = 4  # from each chain
# Of the warm-up: finding the posterior, each window for the metric, and the step size alone.
_EARLY_SHARE, _METRIC_SHARES = 0.12, (0.08, 0.12, 0.2, 0.3)


class WarmupSettings(NamedTuple):
    length: int
    spare: int  # further transitions that it may take while the chains are still settling
    target_acceptance: float
    max_depth: int
    metric: str
    is_cautious: bool = False  # after a failure: take no short cuts


class Warmup:
    def __init__(self, chains: Chains, settings: WarmupSettings, propriety: ProprietyCheck) -> None:
        self.chains = chains
        self.settings = settings
        self.transitions = 0  # of each chain
        self._spare = settings.spare
        self._propriety = propriety

    def run(self) -> Motion:
        """Tune the chains, and return how to sample with them."""
        length, motion = self.settings.length, Motion(self.settings.max_depth)
        members = self.chains.members
        if self.settings.is_cautious:
            for chain in members:
                steepness = np.abs(chain.workspace.run(chain.position[None])[1][0])
                chain.move(chain.position, Metric(chain.position, steepness.clip(1.0, 1e100) ** -0.5))
            self._find_posterior(int(length * _EARLY_SHARE))
        else:
            approach(self.chains)
            metric = probe_metric(self.chains, self.settings.metric)
            for chain in members:
                chain.move(chain.position, metric)
                chain.restart_step_size(0.5, is_rough=True)
        if length < 5 * _SHORTEST_WINDOW:
            if length:
                self._window(length, motion)
            return motion
        windows = [max(int(length * share), _SHORTEST_WINDOW // 2) for share in _METRIC_SHARES]
        last = length - sum(windows) - int(length * _EARLY_SHARE) * self.settings.is_cautious
        self._fit_metric(windows)
        motion = motion._replace(rotates=self.rotates)
        self._fit_step_size(last, motion)
        self._propriety.probe(members[0].position, members[0].metric.scale)
        return motion

    def _window(self, length: int, motion: Motion) -> Window:
        window = self.chains.window(length, motion._replace(target_acceptance=self.settings.target_acceptance))
        self.transitions += length
        self._propriety.watch(window.positions, window.gradients, not _is_climbing(window))
        return window

    def _extend(self, length: int) -> bool:
        self._spare -= length
        return self._spare >= 0

    def _find_posterior(self, length: int) -> None:
        members, motion = self.chains.members, Motion(min(_EARLY_DEPTH, self.settings.max_depth))
        count = max(length // _SHORTEST_WINDOW, 1)
        lengths = [(length + k) // count for k in range(count)]
        for chain in members:
            chain.restart_step_size(chain.step_size, is_rough=True)
        extra = 0
        while lengths:
            window = self._window(lengths.pop(), motion)
            x, g = (each - each.mean(axis=1, keepdims=True) for each in window[:2])
            scales = fit_scale(x, g, np.array([chain.metric.scale for chain in members]))
            positions, scales = self._refit_effects(window, scales)
            for chain, position, scale in zip(members, positions, scales, strict=True):
                chain.move(position, Metric(position, scale))
                chain.restart_step_size(min(max(chain.step_size, 0.05), 1.0), is_rough=True)
            if not lengths and extra < 4 and _is_climbing(window) and self._extend(_SHORTEST_WINDOW):
                lengths.append(_SHORTEST_WINDOW)
                extra += 1

    def _refit_effects(self, window: Window, scales: Floats) -> tuple[Floats, Floats]:
        """The chains' positions and scales in the new coordinates, in which an effect's scale is about 1."""
        target, first = self.chains.target, self.chains.members[0]
        if not target.effects:
            return window.positions[:, -1], scales
        length = window.positions.shape[1]
        recent = window.positions[:, np.linspace(length // 2, length - 1, _POINTS_TO_REFIT).astype(int)]
        moved = target.refit(first.workspace, recent.reshape(-1, target.size), first.rng).reshape(recent.shape)
        scales = scales.copy()
        for effect in target.effects:
            scales[..., effect.coordinates] = 1.0
        return moved[:, -1], scales

    def _fit_metric(self, lengths: list[int]) -> None:
        members, target = self.chains.members, self.chains.target
        earlier: Window | None = None
        number, self.rotates = 0, False
        while number < len(lengths):
            depth = min(_EARLY_DEPTH + 1 + number, self.settings.max_depth)
            window = self._window(lengths[number], Motion(depth, self.rotates))
            is_settled = not _is_climbing(window) and not _disagree(window)
            seen = Window(*map(np.hstack, zip(earlier, window, strict=True))) if earlier and is_settled else window
            before = members[0].metric
            metric = fit_metric(seen.positions, seen.gradients, before.scale, self.settings.metric)
            positions, earlier = window.positions[:, -1], window if is_settled else None
            if target.effects and (number < 2 or not is_settled) and number < len(lengths) - 1:
                positions, scale = self._refit_effects(window, metric.scale)
                metric, earlier = Metric(positions.mean(axis=0), scale), None
            else:
                self.rotates = is_settled and not self.settings.is_cautious
            step_size = math.exp(np.log(window.reports[:, -3:, STEP_SIZE]).mean())
            for chain, position in zip(members, positions, strict=True):
                chain.move(position, metric)
                chain.restart_step_size(min(max(step_size, 0.05), 1.0), is_rough=True)
            if is_settled or not self._extend(lengths[number]):
                number += 1

    def _fit_step_size(self, length: int, motion: Motion) -> None:
        reports = self._window(length, motion).reports[:, length // 3 :]
        # The chains' errors are independent, so their mean is a better step than any one's own.
        miss = reports[..., ACCEPTANCE].mean() - self.settings.target_acceptance
        step_size = min(math.exp(np.log(reports[..., STEP_SIZE]).mean() + 0.5 * miss), motion.longest_step)
        for chain in self.chains.members:
            chain.restart_step_size(step_size, is_rough=False)


def _noise(window: Window) -> float:
    """How much the log density varies once a chain has settled: its sd for a normal, and a margin for small models."""
    return math.sqrt(window.positions.shape[2] / 2) + 1


def _is_climbing(window: Window) -> bool:
    log_density = window.reports[..., LOG_DENSITY]
    half = max(log_density.shape[1] // 2, 1)
    return bool((log_density[:, -half:].mean(axis=1) - log_density[:, :half].mean(axis=1)).max() > 3 * _noise(window))


def _disagree(window: Window) -> bool:
    return bool(np.ptp(window.reports[..., LOG_DENSITY].mean(axis=1)) > 5 * _noise(window))
