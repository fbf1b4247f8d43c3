"""Counts in categories, with a Dirichlet prior on their shares."""

import math

import numpy as np

from engine.arrays import Floats
from engine.distributions.continuous import Beta
from engine.distributions.multivariate import Dirichlet, DirichletMultinomial, independent_equations, log_multinomial
from engine.distributions.special import log_poisson
from engine.draws import Axis, Variable
from engine.families.base import Family
from engine.model import Likelihood, Observations
from engine.posterior import Contrast
from engine.table import Labels, Table


class Multinomial(Family[Dirichlet, Floats]):
    needs = "a count in every category"
    discrete = True
    size_field = "trials"

    def __init__(self, categories: int, labels: tuple[str, ...] | None = None) -> None:
        self.axis = Axis(categories, "category" if labels else None, labels)
        self.variables = (Variable("p", (self.axis,)),)
        self.flat = Dirichlet(np.ones(categories))
        self.jeffreys = Dirichlet(np.full(categories, 0.5))
        self.no_data = np.zeros(categories)

    @property
    def default(self) -> Dirichlet:
        return self.flat

    @property
    def free_parameters(self) -> int:
        return self.axis.size - 1

    def update(self, prior: Dirichlet, statistics: Floats) -> Dirichlet:
        return Dirichlet(prior.alpha + statistics)

    def log_likelihood(self, statistics: Floats, point: Floats) -> float:
        return log_multinomial(statistics, point)

    def mle(self, statistics: Floats) -> Floats:
        return statistics / statistics.sum()

    def predictive(self, belief: Dirichlet, size: float) -> DirichletMultinomial:
        return DirichletMultinomial(size, belief)

    def expectation(self, size: float) -> str:
        return f"{size!r} * p"

    def state_prior(self, prior: Dirichlet) -> list[str]:
        return [f"p[{self.axis.name or self.axis.size}] ~ dirichlet({prior.alpha.tolist()})"]

    def labels(self) -> Table:
        positions = np.arange(self.axis.size)
        return Table({"category": Labels(positions, self.axis.labels) if self.axis.labels else positions.astype(float)})

    def state_likelihood(self, statistics: Floats, observations: Observations) -> Likelihood:
        """Independent Poisson counts, given their total, are multinomial."""
        total = float(statistics.sum())
        columns = {"y": statistics, **self.labels().columns}
        return Likelihood({"y": f"poisson({total} * p[category])"}, columns, -log_poisson(total, total))

    def marginal(self, belief: Dirichlet, variable: Variable, index: int) -> Beta:
        return belief.marginal(index)

    def contrast(self, belief: Dirichlet, variable: Variable, weights: Floats, bound: float) -> Contrast | None:
        """Any group of categories has a beta share of the whole, or of itself and another group."""
        low, high = weights.min(), weights.max()
        is_between = (weights != low) & (weights != high)
        if low == high or (is_between.any() and (bound or weights[is_between].any())):
            return None
        share = Beta(float(belief.alpha[weights == high].sum()), float(belief.alpha[weights == low].sum()))
        return Contrast(share, float((bound - low) / (high - low)))

    def log_density_where(self, belief: Dirichlet, variable: Variable, weights: Floats, bounds: Floats) -> float | None:
        equations = independent_equations(np.vstack([weights, np.ones(self.axis.size)]), np.append(bounds, 1))
        if equations is None:
            return -math.inf
        rows, values = equations
        if len(rows) < self.axis.size:
            return None
        shares = values @ rows
        return belief.log_density(shares / shares.sum()) if shares.min() > 1e-14 else -math.inf
