"""A standardised effect and a correlation, each inferred from the one statistic that is free of the data's units.

The means and variances of the data have their reference priors, and integrate out to leave that statistic's sampling
density as the likelihood. Rouder et al. (2009), "Bayesian t tests for accepting and rejecting the null hypothesis";
Ly, Marsman and Wagenmakers (2018), "Analytic posteriors for Pearson's correlation coefficient".
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.distributions.base import Distribution, Values
from engine.distributions.continuous import StudentT
from engine.distributions.numerics import RULE, peak
from engine.distributions.special import LOG_2PI, log_gamma_density
from engine.distributions.tabulated import Landmark, Tabulated
from engine.distributions.transformed import Transformed
from engine.draws import Variable
from engine.errors import InvalidInput
from engine.families.normal import summarise_sample
from engine.model import BuiltInModel, Likelihood, MaximumLikelihood, Observations, Stated
from engine.posterior import ExactPosterior, Simulation

LARGEST_T = 1e8  # beyond it the spread is rounding error beside the mean
LARGEST_CORRELATION = 1 - 1e-14  # exactly collinear data compute to within this of 1

# Trapezoid rules for the integral inside each likelihood, both good to about ten digits from the smallest sample up.
_SPREAD_STEPS = np.arange(-30, 19) / 10
_SPREAD_NODES, _SPREAD_WEIGHTS = 3 * np.sinh(_SPREAD_STEPS), 0.3 * np.cosh(_SPREAD_STEPS)
_FISHER_STEPS = (np.arange(56) + 0.5) / 6
_FISHER_NODES, _FISHER_WEIGHTS = np.sinh(_FISHER_STEPS), np.cosh(_FISHER_STEPS) / 6


class TStatistic(NamedTuple):
    t: float
    n1: float
    n2: float = 0.0  # none for one sample

    @property
    def df(self) -> float:
        return self.n1 + self.n2 - (2 if self.n2 else 1)

    @property
    def root_n(self) -> float:
        """The effect times this is the noncentrality."""
        return math.sqrt(self.n1 * self.n2 / (self.n1 + self.n2) if self.n2 else self.n1)

    @property
    def landmark(self) -> Landmark:
        return Landmark(self.t / self.root_n, math.sqrt(1 + self.t**2 / (2 * self.df)) / self.root_n)

    def check_sizes(self, field: str) -> None:
        if self.df < 1:
            raise InvalidInput("There are too few values: one sample needs at least two, and two need three.", field)

    def log_likelihood(self, effect: Floats) -> Floats:
        """The noncentral t density: an integral over the log of s, the sample's sd as a share of the true one."""
        t, df, shift = self.t, self.df, effect[..., None] * self.root_n
        root = np.hypot(t * shift, 2 * math.sqrt((df + 1) * (df + t * t))) + np.abs(t * shift)
        likeliest = np.where(t * shift > 0, root / (2 * (df + t * t)), 2 * (df + 1) / root)
        width = 1 / np.sqrt(df + 1 + (df + t * t) * likeliest**2)
        log_s = np.log(likeliest) + width * _SPREAD_NODES
        terms = log_s + df * (log_s - np.expm1(2 * log_s) / 2) - np.square(t * np.exp(log_s) - shift) / 2
        top = terms.max(axis=-1, keepdims=True)
        constant = log_gamma_density(df / 2, df / 2) + math.log(df) - LOG_2PI / 2
        return top[..., 0] + np.log(np.exp(terms - top) @ _SPREAD_WEIGHTS * width[..., 0]) + constant


def t_statistic(x: Floats, y: Floats | None) -> TStatistic:
    """Of the mean of `x`, or of how far it exceeds the mean of `y`, with the variance pooled."""
    first = summarise_sample(x)
    n2, mean2, squares2 = (0.0, 0.0, 0.0) if y is None else summarise_sample(y)
    sizes = TStatistic(0.0, first.n, n2)
    sizes.check_sizes("x")
    error = math.sqrt((first.squares + squares2) / sizes.df) / sizes.root_n
    if abs(first.mean - mean2) >= LARGEST_T * error:
        raise InvalidInput("The values have no spread, or next to none, so the size of the effect is undefined.", "x")
    return sizes._replace(t=(first.mean - mean2) / error)


def _log_cosh(z: Values) -> Values:
    near = np.minimum(np.abs(z), 20)
    return np.log1p(2 * np.sinh(near / 2) ** 2) + (np.abs(z) - near)


class Pearson(NamedTuple):
    r: float
    n: float

    @property
    def landmark(self) -> Landmark:
        return Landmark(math.atanh(self.r), 1 / math.sqrt(self.n - 2))

    def log_likelihood(self, z: Floats) -> Floats:
        """The exact density of r, in Fisher's integral form, where the true correlation is tanh(z)."""
        n, seen = self.n, math.atanh(self.r)
        log_gap = np.clip(_log_cosh(z - seen) - _log_cosh(z) - _log_cosh(seen), -40, 1)  # log(1 - ρr)
        squares = _FISHER_NODES**2 / (n - 1)
        weights = _FISHER_WEIGHTS * np.exp(-(n - 1) * np.log1p(squares))
        integral = 1 / np.sqrt(1 + np.exp(log_gap)[..., None] * squares / 2) @ weights
        constant = math.log((n - 2) / math.pi * math.sqrt(2 / (n - 1))) + 3 * _log_cosh(seen)
        return constant - (n - 1) * _log_cosh(z - seen) + log_gap / 2 + np.log(integral)


def pearson(x: Floats, y: Floats) -> Pearson:
    if len(x) < 3:
        raise InvalidInput("There are too few values: a correlation needs three pairs.", "x")
    directions = []
    for name, values in ("x", x), ("y", y):
        _, mean, squares = summarise_sample(values - values[0])
        if not squares:
            raise InvalidInput("The values have no spread, so the correlation is undefined.", name)
        directions.append((values - values[0] - mean) / math.sqrt(squares))
    r = float(directions[0] @ directions[1])
    if abs(r) > LARGEST_CORRELATION:
        raise InvalidInput("The pairs lie exactly on a line, so there is no uncertainty to infer.", "y")
    return Pearson(r, float(len(x)))


class _Correlations(Transformed):
    """tanh of a distribution of Fisher's z, in which densities are smooth and ±1 is infinitely far away."""

    def __init__(self, z: Distribution) -> None:
        resolved = np.flatnonzero(RULE.areas >= z.least_area)
        super().__init__(z, np.tanh, z.nodes(), resolved[0], resolved[-1])
        self.rising, self.least_area = True, z.least_area

    def inverse(self, y: Values) -> Values:
        with np.errstate(divide="ignore"):
            return np.arctanh(np.clip(y, -1, 1))

    def log_slope(self, x: Values) -> Values:
        return -2 * _log_cosh(x)

    def _inner_nodes(self) -> Floats:
        return self._nodes  # the slope is exact, so all of them are precise

    def moments(self) -> tuple[float, float]:
        images = np.tanh(self.base.nodes())
        mean = float(images @ RULE.weights)
        return mean, math.sqrt(np.square(images - mean) @ RULE.weights)


@dataclass
class StandardisedModel(BuiltInModel):
    """One parameter, handled on a scale on which it is unbounded. `width` is the prior's own hyperparameter."""

    width: float
    statistic: TStatistic | Pearson | None

    @abstractmethod
    def log_prior(self, unbounded: Floats) -> Floats: ...

    @abstractmethod
    def distribution(self) -> tuple[Distribution, float]:
        """The parameter's posterior, and the log evidence."""

    def solve(self, simulation: Simulation) -> StandardisedPosterior:
        return StandardisedPosterior(self, simulation)

    def observations(self) -> Observations:
        if self.statistic is None:
            return Observations(np.empty(0), 0, discrete=False)
        return Observations(np.array([self.statistic]), sum(self.statistic[1:]), discrete=False, form="statistic")

    def maximum_likelihood(self) -> MaximumLikelihood | None:
        if self.statistic is None:
            return None
        centre, width = self.statistic.landmark
        best = peak(self.statistic.log_likelihood, centre + width * np.linspace(-4, 4, 17))
        return MaximumLikelihood(float(self.statistic.log_likelihood(np.array(best))), 1)

    def tabulate(self, prior_width: float) -> Tabulated:
        statistic, origin = self.statistic, Landmark(0, prior_width)
        if statistic is None:
            return Tabulated(self.log_prior, [origin])
        return Tabulated(lambda u: self.log_prior(u) + statistic.log_likelihood(u), [origin, statistic.landmark])


class EffectSize(StandardisedModel):
    """A mean, or a difference of two, in standard deviations, with a Cauchy prior: the JZS t-test."""

    variables = (Variable("effect"),)

    def log_prior(self, unbounded: Floats) -> Floats:
        return StudentT(1.0, 0.0, self.width).log_density(unbounded)

    def describe_prior(self) -> dict[str, Any]:
        return {"type": "cauchy", "scale": self.width}

    def distribution(self) -> tuple[Distribution, float]:
        if self.statistic is None:
            return StudentT(1.0, 0.0, self.width), 0.0
        posterior = self.tabulate(self.width)
        return posterior, posterior.log_normaliser

    def stated(self) -> Stated:
        prior, statistic = [f"effect ~ cauchy(0, {self.width})"], self.statistic
        if not isinstance(statistic, TStatistic):
            return Stated(prior)
        prior.append(f"variance_ratio ~ gamma({statistic.df / 2}, {statistic.df / 2})")
        law = f"normal({statistic.root_n} * effect / sqrt(variance_ratio), 1 / sqrt(variance_ratio))"
        return Likelihood({"t": law}, {"t": np.array([statistic.t])}).under(prior)


class Correlation(StandardisedModel):
    """Of a bivariate normal. (1 + rho) / 2 has a beta prior, with both shapes 1 / kappa."""

    variables = (Variable("rho"),)

    def log_prior(self, unbounded: Floats) -> Floats:
        return -2 / self.width * _log_cosh(unbounded) - special.betaln(0.5, 1 / self.width)

    def describe_prior(self) -> dict[str, Any]:
        return {"type": "stretched_beta", "kappa": self.width}

    def distribution(self) -> tuple[Distribution, float]:
        z = self.tabulate(min(math.sqrt(self.width), 1))
        return _Correlations(z), z.log_normaliser if self.statistic else 0.0

    def stated(self) -> Stated:
        """r / √(1 - r²) is normal, given the sum of squares of x and the residual one of y."""
        prior = [f"share ~ beta({1 / self.width}, {1 / self.width})", "rho = 2 * share - 1"]
        if not isinstance(self.statistic, Pearson):
            return Stated(prior)
        r, n = self.statistic
        prior += [f"squares ~ gamma({(n - 1) / 2}, 0.5)", f"residual ~ gamma({(n - 2) / 2}, 0.5)"]
        law = "normal(rho * sqrt(squares / (4 * share * (1 - share) * residual)), 1 / sqrt(residual))"
        columns = {"slope": np.array([r / math.sqrt(1 - r * r)])}
        return Likelihood({"slope": law}, columns, -1.5 * math.log1p(-r * r)).under(prior)


class StandardisedPosterior(ExactPosterior):
    def __init__(self, model: StandardisedModel, simulation: Simulation) -> None:
        super().__init__(model.variables, simulation)
        self.model = model
        self.distribution, self.log_evidence = model.distribution()

    def marginal(self, variable: Variable, index: int = 0) -> Distribution:
        return self.distribution

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return self.distribution.draw(rng, size)[None]

    def prior(self) -> StandardisedPosterior:
        return StandardisedPosterior(replace(self.model, statistic=None), self.simulation.apart())
