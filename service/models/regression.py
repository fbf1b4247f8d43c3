"""The `regression` model."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from engine.distributions.multivariate import inverse
from engine.errors import InvalidInput, inside
from engine.language.syntax import LONGEST_TEXT
from engine.regression.linear import MOST_DESCRIBED
from engine.regression.model import Regression
from engine.regression.specification import Gaussian, Jeffreys, Penalised, Prior, Specification, Stated
from service.models.base import ModelSchema
from service.models.numbers import Scale, covariance
from service.models.priors import (
    TAGGED,
    DefaultPrior,
    JeffreysPrior,
    LassoPrior,
    MvnormalPrior,
    NormalInverseGammaPrior,
    RidgePrior,
    TermsPrior,
)
from service.models.table import TableSchema
from service.operations.base import Context

RegressionPrior = Annotated[
    DefaultPrior | JeffreysPrior | RidgePrior | LassoPrior | NormalInverseGammaPrior | MvnormalPrior | TermsPrior,
    TAGGED,
]
FamilyName = Literal[
    "normal", "student_t", "bernoulli", "binomial", "poisson", "negative_binomial", "lognormal", "weibull"
]


class RegressionModel(ModelSchema):
    """An outcome explained by other columns. The parameters are `intercept`, one for each term, and `sigma`."""

    type: Literal["regression"]
    formula: Annotated[str, Field(max_length=LONGEST_TEXT)]
    """The outcome and the terms, as in `y ~ x * plan + (1 + x | site)`. Put backticks around an awkward name."""
    family: FamilyName = "normal"
    """The outcome's distribution. The terms add up to its location, or to its log odds, log mean or log scale."""
    trials: str | None = None
    """For `binomial`, the column of the numbers of trials."""
    offset: str | None = None
    """A column that is added to the terms as it stands, or an expression such as `log(exposure)`."""
    censored: str | None = None
    """A column that is 1 where the true outcome is above the one recorded, and otherwise 0."""
    sd: Scale | None = None
    """The noise's scale, if it is known. There is then no `sigma`."""
    prior: RegressionPrior | None = None
    """By default weak, and scaled to the data."""
    data: TableSchema | None = None
    """The table whose columns the formula names. Without it the answer is about the prior, which must be stated."""

    def build(self, context: Context) -> Regression:
        with inside("data"):
            table = self.data.build(context) if self.data else None
        stated = self.prior or DefaultPrior(type="default")
        with inside("prior"):
            prior = _prior(stated)
        described = stated.model_dump(exclude_none=True)
        specification = Specification(
            self.formula, self.family, prior, described, self.trials, self.offset, self.censored, self.sd
        )
        return Regression(specification, table, context.limits, self.data is not None and self.data.missing == "drop")


def _prior(prior: RegressionPrior) -> Prior:
    match prior:
        case JeffreysPrior():
            return Jeffreys()
        case RidgePrior() | LassoPrior():
            return Penalised(prior.type, prior.penalty, prior.penalise_intercept)
        case TermsPrior():
            return Stated(prior.terms)
        case MvnormalPrior():
            return Gaussian(np.array(prior.mean), inverse(_square(prior.covariance, prior.mean, "covariance")), None)
        case NormalInverseGammaPrior(means=list(means), precision=list(precision), mean=None, kappa=None):
            return Gaussian(np.array(means), _square(precision, means, "precision"), (prior.shape, prior.scale))
        case NormalInverseGammaPrior(mean=float(mean), kappa=float(kappa), means=None, precision=None):
            return Gaussian(mean, kappa, (prior.shape, prior.scale))
        case NormalInverseGammaPrior():
            raise InvalidInput("Give either `mean` and `kappa`, or `means` and `precision`.")
    return Stated()


def _square(matrix: list[list[float]], means: list[float], field: str) -> np.ndarray:
    if len(means) > MOST_DESCRIBED:
        raise InvalidInput(f"A prior with a matrix can cover at most {MOST_DESCRIBED} coefficients.", field)
    return covariance(matrix, len(means), field)
