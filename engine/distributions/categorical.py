"""A distribution on finitely many values, given by their probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution, Values
from engine.distributions.numerics import log_sum_exp
from engine.summary import Summary, SummarySettings
from engine.table import number_label

ROUNDING = 1e-12  # a sum of masses this close to a probability counts as reaching it


@dataclass
class Categorical(Distribution):
    values: Floats  # rising
    log_probabilities: Floats  # logs, so that a state made very unlikely by the data keeps its odds
    labels: Sequence[str] | None = None

    discrete = True

    @classmethod
    def weighted(cls, log_weights: Floats, labels: Sequence[str] | None = None) -> Categorical:
        """On 0, 1, 2, ..., in proportion to the weights."""
        with np.errstate(invalid="ignore"):
            shifted = log_weights - log_weights.max()
        return cls(np.arange(len(log_weights), dtype=float), shifted - log_sum_exp(shifted), labels)

    @cached_property
    def probabilities(self) -> Floats:
        return np.exp(self.log_probabilities)

    @cached_property
    def _below(self) -> Floats:
        """The mass before each value, and then the total."""
        return np.minimum(np.concatenate([[0], np.cumsum(self.probabilities)]), 1)

    @cached_property
    def _above(self) -> Floats:
        """The mass from each value on, and then zero."""
        return np.minimum(np.concatenate([np.cumsum(self.probabilities[::-1])[::-1], [0]]), 1)

    @property
    def support(self) -> tuple[float, float]:
        return float(self.values[0]), float(self.values[-1])

    @property
    def is_proper(self) -> bool:
        return math.isfinite(self.log_probabilities.max())

    @property
    def centre(self) -> float:
        return self.mode()

    def describe(self) -> dict[str, Any]:
        return {"type": "categorical", "probabilities": self.probabilities.tolist()}

    def mapped(self, images: Floats) -> Categorical:
        """The distribution of a function that takes each value to its image."""
        values, positions = np.unique(images, return_inverse=True)
        log_probabilities = np.full(len(values), -math.inf)
        np.logaddexp.at(log_probabilities, positions, self.log_probabilities)
        return Categorical(values, log_probabilities)

    def moments(self) -> tuple[float, float]:
        mean = float(self.values @ self.probabilities)
        return mean, math.sqrt(np.square(self.values - mean) @ self.probabilities)

    def mode(self) -> float:
        return float(self.values[self.log_probabilities.argmax()])

    def log_density(self, x: Values) -> Values:
        position = np.minimum(self.values.searchsorted(x), len(self.values) - 1)
        return np.where(self.values[position] == x, self.log_probabilities[position], -math.inf)[()]

    def log_mass(self, lower: float, upper: float) -> float:
        return log_sum_exp(self.log_probabilities[(self.values > lower) & (self.values <= upper)])

    def cdf(self, x: Values) -> Values:
        return self._below[self.values.searchsorted(x, "right")]

    def sf(self, x: Values) -> Values:
        return self._above[self.values.searchsorted(x, "right")]

    def quantile(self, probability: Values) -> Values:
        return self.values[self._below[1:-1].searchsorted(probability * (1 - ROUNDING))]

    def upper_quantile(self, tail: Values) -> Values:
        return self.values[(-self._above[1:-1]).searchsorted(-tail * (1 + ROUNDING))]

    def summary(self, settings: SummarySettings) -> Summary:
        labels = self.labels or [number_label(value) for value in self.values.tolist()]
        summary = super().summary(settings)
        summary["probabilities"] = dict(zip(labels, self.probabilities.tolist(), strict=True))
        return summary

    def _grid(self, points: int) -> Floats:
        return self.values[np.unique(np.linspace(0, len(self.values) - 1, points).round().astype(int))]

    def _shortest(self, level: float, mode: float | None, lower: float, upper: float) -> tuple[float, float]:
        """Of the shortest intervals that hold at least `level`, the one that holds most."""
        wanted = self._below[:-1] + level * (1 - ROUNDING)
        starts = np.flatnonzero(wanted <= self._below[-1])
        if not len(starts):
            return self.support
        stops = np.maximum(self._below.searchsorted(wanted[starts]), starts + 1)
        widths = self.values[stops - 1] - self.values[starts]
        best = np.where(widths == widths.min(), self._below[stops] - self._below[starts], -1).argmax()
        return float(self.values[starts[best]]), float(self.values[stops[best] - 1])
