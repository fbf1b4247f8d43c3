"""The shared result fields of operations that hold no single posterior."""

from typing import Any

from engine.errors import Caveat
from service.operations.base import OperationRequest


def result_fields(request: OperationRequest, method: str, warnings: list[Caveat]) -> dict[str, Any]:
    return {"method": method, "seed": request.seed, "warnings": warnings, "diagnostics": {"converged": True}}
