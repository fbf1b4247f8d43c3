"""Every model type that a request may name."""

from typing import Annotated

from service.models.counts import BinomialModel, PoissonModel
from service.models.measurements import NormalMeanModel, NormalModel, NormalVarianceModel
from service.models.priors import TAGGED

AnyModel = Annotated[
    BinomialModel
    | PoissonModel
    | NormalMeanModel
    | NormalVarianceModel
    | NormalModel,
    TAGGED,
]  # fmt: skip
