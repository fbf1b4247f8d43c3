"""The conjugate models of single measurements."""

import math
from typing import Literal

import numpy as np

from engine.families.exponential import Exponential, Waits
from engine.families.normal import NormalMean, NormalMeanAndVariance, NormalVariance, Sample, summarise_sample
from engine.families.uniform import Extent, Uniform
from engine.model import Observations
from service.models.base import ConjugateSchema, DataSchema, check_one_form
from service.models.numbers import Indicator, Many, NonNegative, Real, Scale, check_length
from service.models.priors import MeanAndVariancePrior, MeanPrior, RatePrior, UpperPrior, VariancePrior
from service.schema import Count


class NormalMeanData(DataSchema):
    """Either `values`, or `n` and `mean`."""

    values: Many[Real] | None = None
    """The measurements."""
    n: Count | None = None
    """How many measurements there were."""
    mean: Real | None = None
    """Their mean."""

    def check(self) -> None:
        check_one_form(self, ("values",), ("n", "mean"))

    def size(self) -> int:
        return 1 if self.n else len(self.values or ())

    def statistics(self) -> Sample:
        return summarise_sample(np.array(self.values)) if self.n is None else self._stated(float(self.n))

    def observations(self) -> Observations:
        if self.n is None:
            return Observations(np.array(self.values), self.size(), discrete=False)
        stated = [value for value in self.statistics() if value is not None]
        return Observations(np.array([stated]), self.n, discrete=False, form="summary")

    def _stated(self, n: float) -> Sample:
        return Sample(n, self.mean, None)


class NormalMeanModel(ConjugateSchema):
    """Normal measurements whose standard deviation is known. The parameter is `mean`."""

    type: Literal["normal_mean"]
    sd: Scale
    """The known standard deviation of one measurement."""
    prior: MeanPrior | None = None
    """By default flat, which is also Jeffreys's."""
    data: NormalMeanData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> NormalMean:
        return NormalMean(self.sd)


class NormalVarianceData(DataSchema):
    """Measurements."""

    values: Many[Real]
    """The measurements."""

    def size(self) -> int:
        return len(self.values)

    def statistics(self) -> Sample:
        return summarise_sample(np.array(self.values))

    def observations(self) -> Observations:
        return Observations(np.array(self.values), len(self.values), discrete=False)


class NormalVarianceModel(ConjugateSchema):
    """Normal measurements whose mean is known. The parameters are `variance` and its root, `sd`."""

    type: Literal["normal_variance"]
    mean: Real
    """The known mean."""
    prior: VariancePrior | None = None
    """By default Jeffreys's, 1/variance."""
    data: NormalVarianceData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> NormalVariance:
        return NormalVariance(self.mean)


class NormalData(NormalMeanData):
    """Either `values`, or `n`, `mean` and `sd`."""

    sd: NonNegative | None = None
    """Their standard deviation, with divisor n − 1."""

    def check(self) -> None:
        check_one_form(self, ("values",), ("n", "mean", "sd"))

    def _stated(self, n: float) -> Sample:
        return Sample(n, self.mean, (n - 1) * (self.sd or 0) ** 2)


class NormalModel(ConjugateSchema):
    """Normal measurements. The parameters are `mean`, `variance` and its root, `sd`."""

    type: Literal["normal"]
    prior: MeanAndVariancePrior | None = None
    """By default 1/variance, under which the mean's interval is Student's t interval."""
    data: NormalData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> NormalMeanAndVariance:
        return NormalMeanAndVariance()


class ExponentialData(DataSchema):
    """Waiting times."""

    values: Many[NonNegative]
    """How long each wait lasted, or has lasted so far."""
    censored: Many[Indicator] | None = None
    """For each wait, 1 if it had not ended when it was recorded."""

    def check(self) -> None:
        check_length(self.censored, len(self.values), "censored")

    def size(self) -> int:
        return len(self.values)

    def statistics(self) -> Waits:
        return Waits(float(len(self.values) - sum(self.censored or ())), math.fsum(self.values))

    def observations(self) -> Observations:
        censored = np.array(self.censored, float) if self.censored else None
        return Observations(np.array(self.values), len(self.values), discrete=False, censored=censored)


class ExponentialModel(ConjugateSchema):
    """Waits for events that come at a steady rate, such as times to failure. The parameter is `rate`."""

    type: Literal["exponential"]
    prior: RatePrior | None = None
    """By default Jeffreys's, 1/rate."""
    data: ExponentialData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> Exponential:
        return Exponential()


class UniformData(DataSchema):
    """Values between zero and an unknown end."""

    values: Many[NonNegative]
    """The values."""

    def size(self) -> int:
        return len(self.values)

    def statistics(self) -> Extent:
        return Extent(float(len(self.values)), max(self.values))

    def observations(self) -> Observations:
        return Observations(np.array(self.values), len(self.values), discrete=False)


class UniformModel(ConjugateSchema):
    """Values spread evenly from zero to an unknown end, such as serial numbers. The parameter is `upper`."""

    type: Literal["uniform"]
    prior: UpperPrior | None = None
    """By default Jeffreys's, 1/upper."""
    data: UniformData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> Uniform:
        return Uniform()
