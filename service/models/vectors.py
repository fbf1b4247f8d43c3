"""The conjugate models of several measurements taken together."""

from typing import Literal

import numpy as np

from engine.errors import ImproperPosterior
from engine.families.mvnormal import Covariance, Rows, VectorMean, VectorMeanAndCovariance, summarise_rows
from engine.model import Observations
from service.models.base import ConjugateSchema, DataSchema
from service.models.numbers import Many, Matrix, Vector, check_length, covariance
from service.models.priors import CovariancePrior, MeanAndCovariancePrior, NormalInverseWishartPrior, VectorMeanPrior

INSTANT_COLUMNS = 20


class VectorData(DataSchema):
    """Rows of measurements."""

    rows: Many[Vector]
    """One list for each observation, all of one length."""

    def check(self) -> None:
        for index, row in enumerate(self.rows):
            check_length(row, len(self.rows[0]), "rows", index)

    def size(self) -> int:
        return len(self.rows)

    def statistics(self) -> Rows:
        return summarise_rows(np.array(self.rows))

    def observations(self) -> Observations:
        return Observations(np.array(self.rows), len(self.rows), discrete=False)


def _check_width(data: VectorData | None, width: int) -> None:
    if data and data.rows:
        check_length(data.rows[0], width, "data", "rows", 0)


class MvnormalMeanModel(ConjugateSchema):
    """Jointly normal measurements whose covariance is known. The parameters are `mean[i]`."""

    type: Literal["mvnormal_mean"]
    covariance: Matrix
    """The known covariance of one row."""
    prior: VectorMeanPrior | None = None
    """By default flat, which is also Jeffreys's."""
    data: VectorData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> VectorMean:
        known = covariance(self.covariance, len(self.covariance), "covariance")
        _check_width(self.data, len(known))
        return VectorMean(known)

    def is_instant(self) -> bool:
        return len(self.covariance) <= INSTANT_COLUMNS and (self.data is None or self.data.size() <= 100)


class MvnormalCovarianceModel(ConjugateSchema):
    """Jointly normal measurements whose means are known. The parameters are `covariance[i,j]`."""

    type: Literal["mvnormal_covariance"]
    mean: Vector
    """The known mean of each column."""
    prior: CovariancePrior | None = None
    """By default Jeffreys's, |covariance|^(−(d + 1)/2) for d columns."""
    data: VectorData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> Covariance:
        _check_width(self.data, len(self.mean))
        return Covariance(np.array(self.mean))

    def is_instant(self) -> bool:
        return False  # the quantiles of a covariance are simulated


class MvnormalModel(ConjugateSchema):
    """Jointly normal measurements. The parameters are `mean[i]` and `covariance[i,j]`."""

    type: Literal["mvnormal"]
    prior: MeanAndCovariancePrior | None = None
    """By default Jeffreys's, |covariance|^(−(d + 1)/2) for d columns."""
    data: VectorData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> VectorMeanAndCovariance:
        if self.data and self.data.rows:
            return VectorMeanAndCovariance(len(self.data.rows[0]))
        if isinstance(self.prior, NormalInverseWishartPrior):
            return VectorMeanAndCovariance(len(self.prior.mean))
        raise ImproperPosterior("The posterior is improper: there are no data. Give some, or a proper prior.")

    def is_instant(self) -> bool:
        return False  # the quantiles of a covariance are simulated
