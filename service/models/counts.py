"""The conjugate models of counts."""

from typing import Literal

import numpy as np

from engine.errors import InvalidInput
from engine.families.binomial import Binomial, Trials
from engine.families.geometric import Geometric
from engine.families.poisson import Events, Poisson, count_events
from engine.model import Observations
from service.models.base import ConjugateSchema, DataSchema, check_one_form
from service.models.numbers import Indicator, Many, Scale, check_length
from service.models.priors import ProbabilityPrior, RatePrior
from service.schema import Count


class BinomialData(DataSchema):
    """Either `successes` and `trials`, or `values`."""

    successes: Count | None = None
    """How many trials succeeded."""
    trials: Count | None = None
    """How many trials there were."""
    values: Many[Indicator] | None = None
    """The outcome of each trial: 1 for a success, 0 for a failure."""

    def check(self) -> None:
        check_one_form(self, ("successes", "trials"), ("values",))
        if (self.successes or 0) > (self.trials or 0):
            raise InvalidInput("There cannot be more successes than trials.", "successes")

    def size(self) -> int:
        return 1 if self.trials else len(self.values or ())

    def statistics(self) -> Trials:
        if self.values is not None:
            successes = sum(self.values)
            return Trials(float(successes), float(len(self.values) - successes), ordered=True)
        assert self.successes is not None and self.trials is not None
        return Trials(float(self.successes), float(self.trials - self.successes))

    def observations(self) -> Observations:
        if self.values is not None:
            return Observations(np.array(self.values, float), len(self.values), discrete=True)
        return Observations(np.array([self.successes], float), self.trials or 0, discrete=True)


class BinomialModel(ConjugateSchema):
    """Successes in independent trials, such as conversions among visitors. The parameter is `p`."""

    type: Literal["binomial"]
    prior: ProbabilityPrior | None = None
    """By default Beta(1, 1)."""
    data: BinomialData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> Binomial:
        return Binomial()


class PoissonData(DataSchema):
    """Counts of events."""

    values: Many[Count]
    """The number of events in each period."""
    exposures: Many[Scale] | None = None
    """The length of each period, or whatever else the rate is per. By default 1."""

    def check(self) -> None:
        check_length(self.exposures, len(self.values), "exposures")

    def size(self) -> int:
        return len(self.values)

    def statistics(self) -> Events:
        exposures = np.array(self.exposures) if self.exposures else np.ones(len(self.values))
        return count_events(np.array(self.values, float), exposures)

    def observations(self) -> Observations:
        exposures = np.array(self.exposures) if self.exposures else None
        return Observations(np.array(self.values, float), len(self.values), discrete=True, exposures=exposures)


class PoissonModel(ConjugateSchema):
    """Counts of events that come at a steady rate, such as faults per week. The parameter is `rate`."""

    type: Literal["poisson"]
    prior: RatePrior | None = None
    """By default Jeffreys's."""
    data: PoissonData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> Poisson:
        return Poisson()


class GeometricData(DataSchema):
    """Runs of failures, each ended by a success."""

    values: Many[Count]
    """The number of failures before each success. The success itself is not counted."""

    def size(self) -> int:
        return len(self.values)

    def statistics(self) -> Trials:
        return Trials(float(len(self.values)), float(sum(self.values)), ordered=True)

    def observations(self) -> Observations:
        return Observations(np.array(self.values, float), len(self.values), discrete=True)


class GeometricModel(ConjugateSchema):
    """How many tries fail before one succeeds. The parameter is `p`, the chance that a try succeeds."""

    type: Literal["geometric"]
    prior: ProbabilityPrior | None = None
    """By default Beta(1, 1)."""
    data: GeometricData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> Geometric:
        return Geometric()
