"""Every model type that a request may name."""

from typing import Annotated

from service.models.categories import FiniteModel, MultinomialModel
from service.models.counts import BinomialModel, GeometricModel, PoissonModel
from service.models.custom import CustomModel
from service.models.dose_response import DoseResponseModel
from service.models.measurements import (
    ExponentialModel,
    NormalMeanModel,
    NormalModel,
    NormalVarianceModel,
    UniformModel,
)
from service.models.priors import TAGGED
from service.models.regression import RegressionModel
from service.models.standardised import CorrelationModel, EffectSizeModel
from service.models.vectors import MvnormalCovarianceModel, MvnormalMeanModel, MvnormalModel

AnyModel = Annotated[
    BinomialModel
    | PoissonModel
    | MultinomialModel
    | GeometricModel
    | ExponentialModel
    | UniformModel
    | MvnormalMeanModel
    | MvnormalCovarianceModel
    | MvnormalModel
    | FiniteModel
    | EffectSizeModel
    | CorrelationModel
    | DoseResponseModel
    | RegressionModel
    | NormalMeanModel
    | NormalVarianceModel
    | CustomModel
    | NormalModel,
    TAGGED,
]  # fmt: skip
