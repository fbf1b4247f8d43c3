"""The models of an effect size and of a correlation."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from engine.errors import inside
from engine.families.standardised import (
    LARGEST_T,
    Correlation,
    EffectSize,
    Pearson,
    TStatistic,
    pearson,
    t_statistic,
)
from service.models.base import ModelSchema, check_one_form
from service.models.numbers import Many, Real, check_length
from service.models.priors import CauchyPrior, StretchedBetaPrior
from service.operations.base import Context
from service.schema import Count, RequestSchema

Values = Annotated[Many[Real], Field(min_length=1)]
Size = Annotated[Count, Field(ge=1)]


class EffectSizeData(RequestSchema):
    """Either `x` and `y`, or `t`, `n1` and `n2`. For one sample, or paired differences, leave out `y` or `n2`."""

    x: Values | None = None
    """The first sample. The effect is positive if its mean is above that of `y`, or above zero."""
    y: Values | None = None
    """The second sample, taken to have the same variance."""
    t: Annotated[float, Field(ge=-LARGEST_T, le=LARGEST_T)] | None = None
    """Student's t statistic, with the variance pooled."""
    n1: Size | None = None
    """The size of the first sample."""
    n2: Size | None = None
    """The size of the second sample."""

    def statistic(self) -> TStatistic:
        check_one_form(self, ("x",), ("x", "y"), ("t", "n1"), ("t", "n1", "n2"))
        if self.t is None or self.n1 is None:
            return t_statistic(np.array(self.x), np.array(self.y) if self.y else None)
        statistic = TStatistic(self.t, float(self.n1), float(self.n2 or 0))
        statistic.check_sizes("n1")
        return statistic


class EffectSizeModel(ModelSchema):
    """The Bayesian (JZS) t-test. The parameter is `effect`: a mean, or a difference of two, in standard deviations."""

    type: Literal["effect_size"]
    prior: CauchyPrior | None = None
    """By default a Cauchy of scale √2/2."""
    data: EffectSizeData | None = None
    """If left out, the answer is about the prior."""

    def build(self, context: Context) -> EffectSize:
        scale = (self.prior or CauchyPrior(type="cauchy")).scale
        with inside("data"):
            return EffectSize(scale, self.data.statistic() if self.data else None)


class CorrelationData(RequestSchema):
    """Either `x` and `y`, or `r` and `n`."""

    x: Values | None = None
    """The first value of each pair."""
    y: Values | None = None
    """The second value of each pair."""
    r: Annotated[float, Field(gt=-1, lt=1)] | None = None
    """Pearson's correlation in the sample."""
    n: Annotated[Count, Field(ge=3)] | None = None
    """How many pairs there were."""

    def statistic(self) -> Pearson:
        check_one_form(self, ("x", "y"), ("r", "n"))
        if self.r is not None and self.n is not None:
            return Pearson(self.r, float(self.n))
        check_length(self.y, len(self.x or ()), "y")
        return pearson(np.array(self.x), np.array(self.y))


class CorrelationModel(ModelSchema):
    """The correlation of two jointly normal measurements. The parameter is `rho`."""

    type: Literal["correlation"]
    prior: StretchedBetaPrior | None = None
    """By default uniform from −1 to 1."""
    data: CorrelationData | None = None
    """If left out, the answer is about the prior."""

    def build(self, context: Context) -> Correlation:
        kappa = (self.prior or StretchedBetaPrior(type="stretched_beta")).kappa
        with inside("data"):
            return Correlation(kappa, self.data.statistic() if self.data else None)
