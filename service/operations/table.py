"""Every operation. Each row gets a sync route and a job route."""

from typing import Any

from service.operations.ab_test import AB_TEST
from service.operations.base import Operation
from service.operations.calibrate import CALIBRATE
from service.operations.compare import COMPARE
from service.operations.decide import DECIDE
from service.operations.hypotheses import TEST
from service.operations.integrate import INTEGRATE
from service.operations.posterior import POSTERIOR, SAMPLE
from service.operations.predict import PREDICT
from service.operations.risk import RISK

OPERATIONS: tuple[Operation[Any], ...] = (
    POSTERIOR,
    SAMPLE,
    PREDICT,
    TEST,
    COMPARE,
    INTEGRATE,
    AB_TEST,
    DECIDE,
    RISK,
    CALIBRATE,
)
