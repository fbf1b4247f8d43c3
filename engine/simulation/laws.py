"""Draws and means of any law, given draws of what its arguments depend on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from engine.arrays import Floats
from engine.control import Control
from engine.draws import Axis
from engine.graph.evaluate import evaluate
from engine.language.laws import Dirichlet, Law, Lkj, MultivariateNormal
from engine.language.values import Value, size_of, stretch
from engine.simulation.scalars import Inputs, Scalars


@dataclass(frozen=True)
class Conditional:
    """A variable with these axes, at each of `count` draws of the inputs. Results have shape (element, count)."""

    law: Law
    axes: tuple[Axis, ...]
    inputs: Inputs
    count: int
    control: Control

    @cached_property
    def scalars(self) -> Scalars:
        return Scalars.of(self.law, self.axes, self.inputs, self.count, self.control)

    @np.errstate(all="ignore")
    def draw(self, rng: Generator) -> Floats:
        law = self.law
        if isinstance(law, Dirichlet):
            alpha = self._vectors(law.alpha)
            alpha = np.where(alpha > 0, alpha, np.nan)
            # In logs, since a gamma variate of small shape underflows.
            logs = np.log(rng.standard_gamma(alpha + 1)) - rng.standard_exponential(alpha.shape) / alpha
            values = _shares(np.exp(logs - logs.max(axis=1, keepdims=True)))
        elif isinstance(law, MultivariateNormal):
            mean, width = self._vectors(law.mean), self.axes[-1].size
            factor = evaluate([law.factor.node], self.inputs)[0].reshape(width, width, -1)
            values = mean + np.einsum("ij...,rj...->ri...", factor, rng.standard_normal(mean.shape))
        elif isinstance(law, Lkj):
            values = _correlations(evaluate([law.eta.node], self.inputs)[0][0], self.axes[0].size, self.count, rng)
        else:
            values = self.scalars.draw(rng)
        return values.reshape(-1, self.count)

    def mean(self) -> Floats:
        law = self.law
        if isinstance(law, Dirichlet):
            values = _shares(self._vectors(law.alpha))
        elif isinstance(law, MultivariateNormal):
            values = self._vectors(law.mean)
        elif isinstance(law, Lkj):
            values = np.repeat(np.eye(self.axes[0].size), self.count)
        else:
            values = self.scalars.mean()
        return values.reshape(-1, self.count)

    def _vectors(self, argument: Value) -> Floats:
        [values] = evaluate([stretch(argument, self.axes)], self.inputs)
        return np.broadcast_to(values, (size_of(self.axes), self.count)).reshape(-1, self.axes[-1].size, self.count)


def _shares(weights: Floats) -> Floats:
    return weights / weights.sum(axis=1, keepdims=True)


def _correlations(eta: Floats, size: int, count: int, rng: Generator) -> Floats:
    """The Cholesky factor, a column at a time, from partial correlations that are stretched betas."""
    factor, left = np.zeros((size, size, count)), np.ones((size, count))
    for column in range(size):
        shape = np.where(eta > 0, eta, np.nan) + (size - 2 - min(column, size - 2)) / 2
        partial = 2 * rng.beta(shape, shape, (size - column, count)) - 1
        partial[0] = 1
        factor[column:, column] = partial * np.sqrt(left[column:])
        left[column:] *= 1 - partial**2
    return np.einsum("ikd,jkd->ijd", factor, factor)
