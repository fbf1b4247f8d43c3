"""The metrics of an A/B test, and the data and priors of its arms."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, ValidationError

from engine.errors import InvalidInput, inside
from engine.families.base import Family
from engine.families.binomial import Binomial
from engine.families.normal import NormalMeanAndVariance
from engine.families.poisson import Poisson
from engine.questions.ab_test.arms import Belief, capped
from service.models.base import DataSchema, check_one_form, resolve_prior
from service.models.counts import BinomialData, PoissonData
from service.models.measurements import NormalData
from service.models.numbers import NonNegative, Real, Scale
from service.models.priors import (
    TAGGED,
    BetaPrior,
    FlatPrior,
    GammaPrior,
    JeffreysPrior,
    MeanAndVariancePrior,
    NormalInverseGammaPrior,
    ProbabilityPrior,
)
from service.schema import Count, RequestSchema

MOST_ARMS = 100

Metric = Literal["conversion", "count", "mean", "revenue"]


class Part(NamedTuple):
    family: Family
    data: type[DataSchema]
    prior_type: str


_CONVERSION = Part(Binomial(), BinomialData, "beta")
_MEAN = Part(NormalMeanAndVariance(), NormalData, "normal_inverse_gamma")
PARTS: dict[Metric, tuple[Part, ...]] = {
    "conversion": (_CONVERSION,),
    "count": (Part(Poisson(), PoissonData, "gamma"),),
    "mean": (_MEAN,),
    "revenue": (_CONVERSION, _MEAN),
}


class RevenuePrior(RequestSchema):
    """A prior for each part of revenue per visitor."""

    type: Literal["revenue"]
    conversion: ProbabilityPrior | None = None
    """On the share of visitors who order. By default Beta(1, 1)."""
    order_value: MeanAndVariancePrior | None = None
    """On the mean and variance of an order. By default 1/variance, which needs two orders of different values."""


ArmPrior = Annotated[
    BetaPrior | GammaPrior | NormalInverseGammaPrior | RevenuePrior | FlatPrior | JeffreysPrior, TAGGED
]


class ArmData(RequestSchema):
    """What an arm has seen. The metric decides which fields apply."""

    successes: Count | None = None
    """`conversion`: how many trials succeeded."""
    trials: Count | None = None
    """`conversion`: how many trials there were."""
    values: Annotated[list[Real], Field(fail_fast=True)] | None = None
    """Each observation: 0 or 1 for `conversion`, a number of events for `count`, a measurement for `mean`."""
    exposures: Annotated[list[Scale], Field(fail_fast=True)] | None = None
    """`count`: the exposure behind each value, by default 1. One total with its total exposure will do."""
    n: Count | None = None
    """`mean`: how many measurements there were."""
    visitors: Count | None = None
    """`revenue`: how many visitors there were."""
    orders: Count | None = None
    """`revenue`: how many of them ordered."""
    mean: Real | None = None
    """`mean` and `revenue`: the mean of the measurements, or of the orders."""
    sd: NonNegative | None = None
    """`mean` and `revenue`: their standard deviation, with divisor n − 1."""

    def by_part(self, metric: Metric) -> list[DataSchema]:
        """The same data as each part's own model takes them."""
        if metric == "revenue":
            return self._conversions_and_orders()
        try:
            data = PARTS[metric][0].data(**{name: value for name, value in self.__dict__.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            raise InvalidInput(f"For the `{metric}` metric: {first['msg']}.", *first["loc"]) from None
        data.check()
        return [data]

    def _conversions_and_orders(self) -> list[DataSchema]:
        counts = ("visitors", "orders")
        # No orders have no mean, and one has no sd.
        check_one_form(self, (*counts, "mean", "sd"), *[(*counts, "mean"), counts][: max(2 - (self.orders or 0), 0)])
        if (self.orders or 0) > (self.visitors or 0):
            raise InvalidInput("There cannot be more orders than visitors.", "orders")
        return [
            BinomialData(successes=self.orders, trials=self.visitors),
            NormalData(n=self.orders, mean=self.mean or 0.0, sd=self.sd or 0.0),
        ]


class NamedArm(RequestSchema):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    """What the result calls this arm."""
    prior: ArmPrior | None = None
    """This arm's own prior, in place of the common one."""


class Experiment(RequestSchema):
    metric: Metric
    """What is compared: a `conversion` rate, a `count` of events per exposure, a `mean`, or `revenue` per visitor."""
    prior: ArmPrior | None = None
    """For every arm without its own: `beta`, `gamma`, `normal_inverse_gamma` or `revenue`, as the metric needs.

    By default Beta(1, 1) for a conversion rate, and otherwise Jeffreys's.
    """
    prior_size: Annotated[float, Field(ge=1e-6, le=1e24)] | None = None
    """The most that any prior may weigh, in observations. A heavier one keeps its centre and is made wider."""

    def priors(self, arms: Sequence[NamedArm]) -> list[list[Belief]]:
        """Each arm's prior for each part."""
        common, names, priors = self._resolve(self.prior), set(), []
        for index, arm in enumerate(arms):
            if arm.name in names:
                raise InvalidInput(f"Two arms are called `{arm.name}`.", "arms", index, "name")
            names.add(arm.name)
            if arm.prior is None:
                priors.append(common)
            else:
                with inside("arms", index):
                    priors.append(self._resolve(arm.prior))
        return priors

    def _resolve(self, prior: ArmPrior | None) -> list[Belief]:
        parts = PARTS[self.metric]
        wanted = "revenue" if self.metric == "revenue" else parts[0].prior_type
        if prior is not None and prior.type not in (wanted, "flat", "jeffreys"):
            detail = f"The `{self.metric}` metric takes a `{wanted}`, `flat` or `jeffreys` prior."
            raise InvalidInput(detail, "prior", "type")
        stated: list[Any] = [prior.conversion, prior.order_value] if isinstance(prior, RevenuePrior) else [prior] * 2
        beliefs = [resolve_prior(each, part.family) for each, part in zip(stated, parts, strict=False)]
        return beliefs if self.prior_size is None else [capped(belief, self.prior_size) for belief in beliefs]


def describe_parts(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """An arm's prior or posterior, in the form in which a request states a prior."""
    return parts[0] if len(parts) == 1 else {"type": "revenue", "conversion": parts[0], "order_value": parts[1]}
