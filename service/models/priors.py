"""The priors of exact models. A result describes its prior and posterior in these same forms."""

import math
from abc import abstractmethod
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from engine.distributions.categorical import Categorical
from engine.distributions.continuous import Beta, Gamma, InverseGamma, Normal, ScaledInverseChiSquared
from engine.distributions.multivariate import Dirichlet, InverseWishart, MultivariateNormal, WishartOnPrecision, inverse
from engine.distributions.power_tails import Pareto
from engine.errors import InvalidInput
from engine.families.base import Family
from engine.families.mvnormal import NormalInverseWishart
from engine.families.normal import NormalInverseGamma
from service.models.numbers import (
    MOST_CATEGORIES,
    Many,
    Matrix,
    Real,
    Scale,
    Shape,
    Share,
    Total,
    Vector,
    covariance,
    shares,
    vector,
)
from service.schema import RequestSchema

TAGGED = Field(discriminator="type")


class ConjugatePrior(RequestSchema):
    @abstractmethod
    def belief(self, family: Family) -> Any:
        """The engine's form of this prior."""


class FlatPrior(ConjugatePrior):
    """A constant density on the parameters. Improper unless they are probabilities."""

    type: Literal["flat"]

    def belief(self, family: Family) -> Any:
        return family.flat


class JeffreysPrior(ConjugatePrior):
    """Jeffreys's prior, which does not depend on the units; 1/variance for `normal`. Improper for most families."""

    type: Literal["jeffreys"]

    def belief(self, family: Family) -> Any:
        return family.jeffreys


class BetaPrior(ConjugatePrior):
    """A belief about a probability, with density proportional to p^(alpha − 1) (1 − p)^(beta − 1)."""

    type: Literal["beta"]
    alpha: Shape
    """Counts like successes already seen."""
    beta: Shape
    """Counts like failures already seen."""

    def belief(self, family: Family) -> Beta:
        return Beta(self.alpha, self.beta)


class GammaPrior(ConjugatePrior):
    """A belief about a rate, with mean shape / rate."""

    type: Literal["gamma"]
    shape: Shape
    """Counts like events already seen."""
    rate: Total
    """Counts like exposure already seen. It is 1 / scale."""

    def belief(self, family: Family) -> Gamma:
        return Gamma(self.shape, self.rate)


class NormalPrior(ConjugatePrior):
    """A belief about a mean."""

    type: Literal["normal"]
    mean: Real
    """The most likely value."""
    sd: Scale
    """The standard deviation of the belief, not of the data."""

    def belief(self, family: Family) -> Normal:
        return Normal(self.mean, self.sd)


class InverseGammaPrior(ConjugatePrior):
    """A belief about a variance v, with density proportional to v^(−shape − 1) exp(−scale / v)."""

    type: Literal["inverse_gamma"]
    shape: Shape
    """Counts like half the number of values already seen."""
    scale: Total
    """Counts like half their sum of squared deviations."""

    def belief(self, family: Family) -> InverseGamma:
        return InverseGamma(self.shape, self.scale)


class ScaledInverseChiSquaredPrior(ConjugatePrior):
    """A belief about a variance: the inverse gamma with shape df / 2 and scale df × variance / 2."""

    type: Literal["scaled_inverse_chi_squared"]
    df: Shape
    """Counts like the number of values already seen."""
    variance: Total
    """Their variance."""

    def belief(self, family: Family) -> InverseGamma:
        return ScaledInverseChiSquared(self.df / 2, self.df * self.variance / 2)


class NormalInverseGammaPrior(ConjugatePrior):
    """The variance is inverse gamma. Given it, the mean (in a regression, each coefficient) has variance / kappa."""

    type: Literal["normal_inverse_gamma"]
    mean: Real | None = None
    """The most likely mean."""
    kappa: Shape | None = None
    """How many values the belief about the mean is worth."""
    shape: Shape
    """The shape of the variance's inverse gamma."""
    scale: Total
    """The scale of the variance's inverse gamma."""
    means: Vector | None = None
    """For a regression, in place of `mean`: that of each coefficient, in the order in which they are reported."""
    precision: Matrix | None = None
    """With `means`, in place of `kappa`: the coefficients' covariance is the variance times this matrix's inverse."""

    def belief(self, family: Family) -> NormalInverseGamma:
        if self.mean is None or self.kappa is None or self.means or self.precision:
            raise InvalidInput("Give `mean` and `kappa`. Only a regression takes `means` and `precision`.")
        return NormalInverseGamma(self.mean, self.kappa, self.shape, self.scale)


class ParetoPrior(ConjugatePrior):
    """A belief about an upper end u, with density proportional to u^(−shape − 1) from `scale` up."""

    type: Literal["pareto"]
    shape: Shape
    """Counts like the number of values already seen."""
    scale: Scale
    """Counts like the largest of them: the end cannot be lower."""

    def belief(self, family: Family) -> Pareto:
        return Pareto(self.shape, self.scale)


class DirichletPrior(ConjugatePrior):
    """A belief about shares that sum to 1."""

    type: Literal["dirichlet"]
    alpha: Annotated[Many[Shape], Field(min_length=2, max_length=MOST_CATEGORIES)]
    """For each category, counts like the number of times it was already seen."""

    def belief(self, family: Family) -> Dirichlet:
        return Dirichlet(vector(self.alpha, len(family.no_data), "alpha"))


class CategoricalPrior(ConjugatePrior):
    """A belief about which state holds."""

    type: Literal["categorical"]
    probabilities: Annotated[Many[Share], Field(min_length=1, max_length=MOST_CATEGORIES)]
    """The probability of each state. They must sum to 1."""

    def belief(self, family: Family) -> Categorical:
        probabilities = shares(vector(self.probabilities, len(family.no_data), "probabilities"), "probabilities")
        with np.errstate(divide="ignore"):
            return Categorical.weighted(np.log(probabilities), family.flat.labels)


class MvnormalPrior(ConjugatePrior):
    """A belief about a vector of means."""

    type: Literal["mvnormal"]
    mean: Vector
    """The most likely means."""
    covariance: Matrix
    """The covariance of the belief, not of the data."""

    def belief(self, family: Family) -> MultivariateNormal:
        size = len(family.no_data.mean)
        return MultivariateNormal(vector(self.mean, size, "mean"), covariance(self.covariance, size, "covariance"))


def _inverse_wishart(df: float, scale: list[list[float]], family: Family) -> InverseWishart:
    size = len(family.no_data.mean)
    matrix = covariance(scale, size, "scale")
    if df <= size - 1:
        raise InvalidInput(f"With {size} columns, `df` must be above {size - 1}.", "df")
    return InverseWishart(df, matrix)


class InverseWishartPrior(ConjugatePrior):
    """A belief about a d × d covariance, with mean scale / (df − d − 1)."""

    type: Literal["inverse_wishart"]
    df: Shape
    """Counts like the number of rows already seen. It must be above d − 1."""
    scale: Matrix
    """Counts like their sums of squares and products."""

    def belief(self, family: Family) -> InverseWishart:
        return _inverse_wishart(self.df, self.scale, family)


class WishartPrior(ConjugatePrior):
    """A belief about the precision, the inverse of a d × d covariance, with mean df × scale."""

    type: Literal["wishart"]
    df: Shape
    """Counts like the number of rows already seen. It must be above d − 1."""
    scale: Matrix
    """The inverse of the matching inverse Wishart's scale."""

    def belief(self, family: Family) -> InverseWishart:
        return WishartOnPrecision(self.df, inverse(_inverse_wishart(self.df, self.scale, family).scale))


class NormalInverseWishartPrior(ConjugatePrior):
    """The covariance is inverse Wishart, and given it the means are normal with covariance / kappa."""

    type: Literal["normal_inverse_wishart"]
    mean: Vector
    """The most likely means."""
    kappa: Shape
    """How many rows the belief about the means is worth."""
    df: Shape
    """The degrees of freedom of the inverse Wishart. With d columns, it must be above d − 1."""
    scale: Matrix
    """The scale of the inverse Wishart."""

    def belief(self, family: Family) -> NormalInverseWishart:
        mean = vector(self.mean, len(family.no_data.mean), "mean")
        return NormalInverseWishart(mean, self.kappa, _inverse_wishart(self.df, self.scale, family))


class CauchyPrior(RequestSchema):
    """A belief about a standardised effect, centred on zero."""

    type: Literal["cauchy"]
    scale: Annotated[float, Field(ge=1e-8, le=1e8)] = math.sqrt(2) / 2
    """The effect is as likely as not to be smaller than this in size."""


class StretchedBetaPrior(RequestSchema):
    """A belief about a correlation: (1 + rho) / 2 is beta, with both shapes 1 / kappa."""

    type: Literal["stretched_beta"]
    kappa: Annotated[float, Field(ge=1e-8, le=100)] = 1.0
    """1 is uniform. Smaller values favour weak correlations."""


class DefaultPrior(RequestSchema):
    """For a regression: weak, and scaled to the data so that units do not matter. The result's `statements` show it."""

    type: Literal["default"]


class TermsPrior(RequestSchema):
    """For a regression: a distribution of your own for some parameters, and the default for the others."""

    type: Literal["terms"]
    terms: Annotated[dict[str, str], Field(max_length=1_000)]
    """By reported name, such as `{"price": "normal(0, 2.5)", "sigma": "exponential(1)"}`."""


class PenaltyPrior(RequestSchema):
    penalty: Shape
    """The weight of the penalty beside the residual sum of squares, or the deviance. Columns are used as given."""
    penalise_intercept: bool = False
    """If false, the intercept's prior is flat."""


class RidgePrior(PenaltyPrior):
    """For a regression: coefficients are normal with variance sigma² / penalty. `map` minimises RSS + penalty × Σb²."""

    type: Literal["ridge"]


class LassoPrior(PenaltyPrior):
    """For a regression: coefficients are Laplace of scale 2 sigma² / penalty. `map` minimises RSS + penalty × Σ|b|."""

    type: Literal["lasso"]


ProbabilityPrior = Annotated[BetaPrior | FlatPrior | JeffreysPrior, TAGGED]
RatePrior = Annotated[GammaPrior | FlatPrior | JeffreysPrior, TAGGED]
MeanPrior = Annotated[NormalPrior | FlatPrior | JeffreysPrior, TAGGED]
VariancePrior = Annotated[InverseGammaPrior | ScaledInverseChiSquaredPrior | FlatPrior | JeffreysPrior, TAGGED]
MeanAndVariancePrior = Annotated[NormalInverseGammaPrior | FlatPrior | JeffreysPrior, TAGGED]
UpperPrior = Annotated[ParetoPrior | FlatPrior | JeffreysPrior, TAGGED]
SharesPrior = Annotated[DirichletPrior | FlatPrior | JeffreysPrior, TAGGED]
StatePrior = Annotated[CategoricalPrior | FlatPrior | JeffreysPrior, TAGGED]
VectorMeanPrior = Annotated[MvnormalPrior | FlatPrior | JeffreysPrior, TAGGED]
CovariancePrior = Annotated[InverseWishartPrior | WishartPrior | FlatPrior | JeffreysPrior, TAGGED]
MeanAndCovariancePrior = Annotated[NormalInverseWishartPrior | FlatPrior | JeffreysPrior, TAGGED]

AnyPrior = Annotated[
    FlatPrior
    | JeffreysPrior
    | BetaPrior
    | GammaPrior
    | NormalPrior
    | InverseGammaPrior
    | ScaledInverseChiSquaredPrior
    | NormalInverseGammaPrior
    | ParetoPrior
    | DirichletPrior
    | CategoricalPrior
    | MvnormalPrior
    | InverseWishartPrior
    | WishartPrior
    | NormalInverseWishartPrior
    | CauchyPrior
    | StretchedBetaPrior
    | DefaultPrior
    | TermsPrior
    | RidgePrior
    | LassoPrior,
    TAGGED,
]
