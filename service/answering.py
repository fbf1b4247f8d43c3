"""From a request to the bytes of its answer, on whichever thread or process was given the work."""

import time
from dataclasses import replace
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model
from pydantic_core import to_json as item_to_json

from engine.control import Control
from engine.errors import Cancelled, InvalidInput, TimeLimit
from service.encoding import draws_by_name, parse, to_json
from service.operations.base import Operation, OperationRequest
from service.operations.table import OPERATIONS
from service.problems import as_problem, too_large
from service.schema import RequestSchema
from service.settings import Settings
from service.storage.storage import Storage

BY_NAME = {operation.name: operation for operation in OPERATIONS}


def time_limit(request: OperationRequest, settings: Settings, as_job: bool) -> float:
    default, limit = (
        (settings.job_seconds, "max_job_seconds") if as_job else (settings.sync_seconds, "max_sync_seconds")
    )
    if request.time_limit_seconds is None:
        return default
    if request.time_limit_seconds > getattr(settings, limit):
        advice = "" if as_job else " Submit a job for longer work."
        raise InvalidInput(f"This is too long: {settings.name_limit(limit)}.{advice}", "time_limit_seconds")
    return request.time_limit_seconds


def answer(
    operation: Operation[Any], request: OperationRequest, owner: str, storage: Storage, control: Control
) -> bytes:
    """The result of a request that its caller is waiting for, as JSON."""
    settings = storage.settings
    seconds = time_limit(request, settings, as_job=False)
    deadline = min(control.deadline, time.monotonic() + seconds)
    control = Control(deadline, control.is_cancelled, control.on_progress, control.threads)
    job_route = f"POST /v1/jobs/{operation.name}"
    try:
        result, draws = operation.prepare(request, storage.context(owner))(control)
    except TimeLimit as error:
        raise TimeLimit(f"{error.detail} Send the same body to {job_route}, which allows longer.") from None
    if draws is None:
        return to_json(result)
    if draws.values.size > settings.max_reply_values:
        limit = settings.name_limit("max_reply_values")
        raise InvalidInput(f"There are too many draws for one reply: {limit}. Send the same body to {job_route}.")
    return to_json({**result, "draws": draws_by_name(draws)})


def answer_body(name: str, body: bytes, owner: str, storage: Storage, control: Control) -> bytes:
    operation = BY_NAME[name]
    return answer(operation, parse(operation.request, body), owner, storage, control)


def answer_batch(name: str, body: bytes, owner: str, storage: Storage, control: Control) -> bytes:
    """Answer each item or say why not. The items share one time limit."""
    operation, settings = BY_NAME[name], storage.settings
    items = parse(_lenient_batch(operation.request), body).items  # type: ignore[arg-type, attr-defined]
    if len(items) > settings.max_batch_items:
        raise too_large("The batch", settings.name_limit("max_batch_items"))
    control = replace(control, deadline=time.monotonic() + settings.sync_seconds)
    outcomes = []
    for item in items:
        try:
            control.check()
            request = item if type(item) is operation.request else parse(operation.request, item_to_json(item))
            outcomes.append(b'{"result":%b}' % answer(operation, request, owner, storage, control))
        except Cancelled:
            raise
        except Exception as error:
            outcomes.append(to_json({"problem": as_problem(error).document}))
    return b'{"items":[%b]}' % b",".join(outcomes)


@cache
def _lenient_batch(request: type[OperationRequest]) -> type[BaseModel]:
    """Validates a whole batch in one pass, and leaves each invalid item as it came."""
    item = Annotated[request | Any, Field(union_mode="left_to_right")]  # type: ignore[valid-type]
    return create_model("Batch", __base__=RequestSchema, items=list[item])
