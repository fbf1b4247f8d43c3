"""Every operation. Each row gets a sync route and a job route."""

from typing import Any

from service.operations.base import Operation
from service.operations.posterior import POSTERIOR, SAMPLE

OPERATIONS: tuple[Operation[Any], ...] = (
    POSTERIOR,
    SAMPLE,
)
