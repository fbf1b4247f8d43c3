"""The priors of exact models. A result describes its prior and posterior in these same forms."""

from abc import abstractmethod
from typing import Annotated, Any, Literal

from pydantic import Field

from engine.distributions.continuous import Beta, Gamma, InverseGamma, Normal, ScaledInverseChiSquared
from engine.families.base import Family
from engine.families.normal import NormalInverseGamma
from service.models.numbers import Real, Scale, Shape, Total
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
    """The variance is inverse gamma, and given it the mean is normal with variance / kappa."""

    type: Literal["normal_inverse_gamma"]
    mean: Real
    """The most likely mean."""
    kappa: Shape
    """How many values the belief about the mean is worth."""
    shape: Shape
    """The shape of the variance's inverse gamma."""
    scale: Total
    """The scale of the variance's inverse gamma."""

    def belief(self, family: Family) -> NormalInverseGamma:
        return NormalInverseGamma(self.mean, self.kappa, self.shape, self.scale)


ProbabilityPrior = Annotated[BetaPrior | FlatPrior | JeffreysPrior, TAGGED]
RatePrior = Annotated[GammaPrior | FlatPrior | JeffreysPrior, TAGGED]
MeanPrior = Annotated[NormalPrior | FlatPrior | JeffreysPrior, TAGGED]
VariancePrior = Annotated[InverseGammaPrior | ScaledInverseChiSquaredPrior | FlatPrior | JeffreysPrior, TAGGED]
MeanAndVariancePrior = Annotated[NormalInverseGammaPrior | FlatPrior | JeffreysPrior, TAGGED]

AnyPrior = Annotated[
    FlatPrior
    | JeffreysPrior
    | BetaPrior
    | GammaPrior
    | NormalPrior
    | InverseGammaPrior
    | ScaledInverseChiSquaredPrior
    | NormalInverseGammaPrior,
    TAGGED,
]
