"""The predictive distributions of counts.

Each mass is likelihood × prior / posterior at a central value of the parameter, which keeps its digits at any count.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Distribution, Values
from engine.distributions.categorical import ROUNDING, Categorical
from engine.distributions.continuous import BELOW_ONE, TINY, Beta, Gamma, within
from engine.distributions.numerics import LARGEST, RULE
from engine.distributions.special import log_binomial, log_poisson
from engine.summary import Summary, SummarySettings

WIDEST_TABLE = 4_096  # beyond this many values, searching the distribution function is quicker than summing masses
NEWTON_STEPS = 10
MOST_LISTED = 1_000  # values in a summary's `probabilities`
UNLISTED_TAIL = 1e-10
LARGEST_POISSON_MEAN = 1e18  # NumPy's limit; the Poisson's own spread is then a billionth of the mean


class Counts(Distribution):
    """On 0, 1, 2, ... The two abstract functions are only called inside the support."""

    discrete = True

    @abstractmethod
    def log_mass_at(self, k: Values) -> Values: ...

    @abstractmethod
    def tail(self, k: float, above: bool) -> float:
        """P(X > k), or P(X ≤ k)."""

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    @cached_property
    def _table(self) -> Categorical | None:
        """Every value with more than negligible mass, if they are few."""
        mean, sd = self.moments()
        if mean is None or sd is None:
            return None
        start, stop = max(math.floor(mean - 9 * sd - 20), 0), min(math.ceil(mean + 16 * sd + 20), self.support[1])
        if stop - start >= WIDEST_TABLE or stop > 2**53:
            return None
        values = np.arange(start, stop + 1, dtype=float)
        table = Categorical(values, self.log_mass_at(values))
        return table if abs(table.probabilities.sum() - 1) < ROUNDING else None

    def log_density(self, x: Values) -> Values:
        k = within(np.floor(x), 0, min(self.support[1], LARGEST))
        return np.where(k == x, self.log_mass_at(k), -math.inf)[()]

    def log_mass(self, lower: float, upper: float) -> float:
        mass = min(self.cdf(upper), self.sf(lower))
        mass -= min(self.cdf(lower), self.sf(upper))
        return math.log(mass) if mass > 0 else -math.inf

    def cdf(self, x: Values) -> Values:
        return _each(lambda value: self._any_tail(value, above=False), x)

    def sf(self, x: Values) -> Values:
        return _each(lambda value: self._any_tail(value, above=True), x)

    def quantile(self, probability: Values) -> Values:
        if self._table and np.min(probability) > 1e-9 and np.max(probability) < 1 - 1e-9:
            return self._table.quantile(probability)
        return _each(lambda p: self._first(p, above=False) if p <= 0.5 else self._first(1 - p, above=True), probability)

    def upper_quantile(self, tail: Values) -> Values:
        return _each(lambda area: self._first(area, above=True), tail)

    def summary(self, settings: SummarySettings) -> Summary:
        summary = super().summary(settings)
        if listed := self._listed():
            summary["probabilities"] = listed
        return summary

    def _listed(self) -> dict[str, float]:
        """The values worth listing; none if a short list cannot hold most of the mass."""
        if self._table:
            values, masses = self._table.values, self._table.probabilities
        else:
            values = np.arange(min(MOST_LISTED, self.support[1] + 1), dtype=float)
            masses = np.exp(self.log_mass_at(values))
        kept = np.flatnonzero(masses > UNLISTED_TAIL) if len(values) > 101 or self.support[1] == math.inf else ...
        values, masses = values[kept][:MOST_LISTED], masses[kept][:MOST_LISTED]
        if masses.sum() < 0.99:
            return {}
        return dict(zip(map(str, values.astype(int).tolist()), masses.tolist(), strict=True))

    def _any_tail(self, x: float, above: bool) -> float:
        if x < 0 or x >= min(self.support[1], LARGEST):
            return float(above == (x < 0))
        return min(float(self.tail(float(math.floor(x)), above)), 1.0)

    def _first(self, area: float, above: bool) -> float:
        """The first count with at most `area` above it, or at least `area` up to it. Newton's method, bracketed."""
        mean, sd = self.moments()
        missed, reached = -1.0, min(self.support[1], LARGEST)
        guess = (mean or 0) + (sd or 0) * math.sqrt(-math.log(max(2 * area, TINY)) if area < 0.5 else 0) * (
            2 * above - 1
        )
        steps = 0
        while reached - missed > max(1, 2 * math.ulp(reached)):
            if steps > NEWTON_STEPS or not missed - 1 < guess < reached + 1:
                is_wide = reached > 4 * (missed + 2)
                guess = math.sqrt(missed + 2) * math.sqrt(reached) if is_wide else (missed + reached) / 2
            k = float(min(max(math.ceil(guess), missed + 1), reached - 1))
            shortfall = (self._any_tail(k, above) - area) * (1 if above else -1)
            missed, reached = (k, reached) if shortfall > area * ROUNDING else (missed, k)
            guess = k + shortfall / max(math.exp(self.log_mass_at(k)), TINY)
            steps += 1
        return reached if reached < LARGEST else math.inf

    def _grid(self, points: int) -> Floats:
        return np.unique(super()._grid(points).round())

    def _shortest(self, level: float, mode: float | None, lower: float, upper: float) -> tuple[float, float]:
        if self._table:
            return self._table.hdi(level)
        floor, ceiling = self.support
        options = [(floor, float(self.quantile(level)))]
        if mode != floor and ceiling < math.inf:
            options.append((float(self.upper_quantile(level)), ceiling))
        if mode is not None and floor < mode < ceiling:
            # Move the start up until it is as likely as the stop that it implies.
            too_low, high_enough = floor - 1, float(self.quantile(1 - level))
            while high_enough - too_low > max(1, 1e-9 * (upper - lower), 2 * math.ulp(high_enough)):
                start = (too_low + high_enough) // 2
                options.append((start, self._first(max(1 - level - self.cdf(start - 1), 0), above=True)))
                start_height, stop_height = self.log_density(np.array(options[-1]))
                too_low, high_enough = (start, high_enough) if start_height < stop_height else (too_low, start)
        return min([*options, (lower, upper)], key=lambda ends: ends[1] - ends[0])


def _each(function: Callable[[float], float], values: Values) -> Values:
    return np.reshape([function(value) for value in np.ravel(values).tolist()], np.shape(values))[()]


@dataclass
class BetaBinomial(Counts):
    trials: float
    chance: Beta

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, self.trials

    def moments(self) -> tuple[float, float]:
        mean, sd = self.chance.moments()
        return self.trials * mean, sd * math.sqrt(self.trials * (self.chance.alpha + self.chance.beta + self.trials))

    def mode(self) -> float | None:
        peak = self.chance.mode()
        if peak is None:
            ends = self.log_mass_at(np.array(self.support))
            return None if self.chance.alpha == self.chance.beta else self.support[ends.argmax()]
        return min(max(math.ceil((self.trials + 1) * peak - 1), 0.0), self.trials) + 0.0

    def log_mass_at(self, k: Values) -> Values:
        alpha, beta = self.chance.alpha, self.chance.beta
        after = Beta(alpha + k, beta + (self.trials - k))
        p = within(after.alpha / (after.alpha + after.beta), TINY, BELOW_ONE)
        return log_binomial(k, self.trials - k, p) + self.chance.log_density(p) - after.log_density(p)

    def tail(self, k: float, above: bool) -> float:
        if self._table and len(self._table.values) > self.trials:
            return self._table.sf(k) if above else self._table.cdf(k)
        # The count exceeds k when the (k + 1)th smallest of as many uniforms as trials lies below the chance.
        chance, uniform = self.chance, Beta(k + 1, self.trials - k)
        if 2 * k > self.trials:  # count failures instead, since doubles are sparse near 1
            chance, uniform, above = Beta(chance.beta, chance.alpha), Beta(uniform.beta, uniform.alpha), not above
        # Integrating over the narrower of the two keeps the integrand smooth.
        if 1 / chance.alpha + 1 / chance.beta < 1 / uniform.alpha + 1 / uniform.beta:
            return (uniform.cdf if above else uniform.sf)(chance.nodes()) @ RULE.weights
        return (chance.sf if above else chance.cdf)(uniform.nodes()) @ RULE.weights

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.binomial(int(self.trials), self.chance.draw(rng, size)).astype(float)


@dataclass
class GammaPoisson(Counts):
    """The negative binomial."""

    exposure: float
    rate: Gamma

    def moments(self) -> tuple[float, float]:
        mean, sd = self.rate.moments()
        return self.exposure * mean, math.hypot(math.sqrt(self.exposure * mean), self.exposure * sd)

    def mode(self) -> float:
        return float(np.floor(self.exposure * self.rate.mode()))

    def log_mass_at(self, k: Values) -> Values:
        after = Gamma(self.rate.shape + k, self.rate.rate + self.exposure)
        rate = after.centre
        return log_poisson(k, rate * self.exposure) + self.rate.log_density(rate) - after.log_density(rate)

    def tail(self, k: float, above: bool) -> float:
        if k > LARGEST_POISSON_MEAN**2:  # the Poisson's own spread is lost in rounding
            return (self.rate.sf if above else self.rate.cdf)(k / self.exposure)
        seen, new = self.rate.rate, self.exposure
        if new < seen:  # the smaller share has the more digits
            share = Beta(k + 1, self.rate.shape)
            return (share.cdf if above else share.sf)(new / (seen + new))
        share = Beta(self.rate.shape, k + 1)
        return (share.sf if above else share.cdf)(seen / (seen + new))

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        means = self.exposure * self.rate.draw(rng, size)
        return np.where(means < LARGEST_POISSON_MEAN, rng.poisson(np.minimum(means, LARGEST_POISSON_MEAN)), means)


@dataclass
class BetaGeometric(Counts):
    """Failures before a success."""

    chance: Beta

    def moments(self) -> tuple[float | None, float | None]:
        alpha, beta = self.chance.alpha, self.chance.beta
        if alpha <= 1:
            return None, None
        mean = beta / (alpha - 1)
        return mean, math.sqrt(mean * (mean + 1) * alpha / (alpha - 2)) if alpha > 2 else None

    def mode(self) -> float:
        return 0.0

    def log_mass_at(self, k: Values) -> Values:
        alpha, beta = self.chance.alpha, self.chance.beta
        return self._log_run(k) + math.log(alpha) - np.log(alpha + beta + k)

    def tail(self, k: float, above: bool) -> float:
        log_above = min(self._log_run(k + 1), 0.0)
        return math.exp(log_above) if above else -math.expm1(log_above)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return np.floor(rng.standard_exponential(size) / -np.log1p(-self.chance.draw(rng, size)))

    def _log_run(self, failures: Values) -> Values:
        """The log probability that the next `failures` trials all fail."""
        after = Beta(self.chance.alpha, self.chance.beta + failures)
        p = within(after.alpha / (after.alpha + after.beta), TINY, BELOW_ONE)
        return failures * np.log1p(-p) + self.chance.log_density(p) - after.log_density(p)
