"""From a request to the bytes of its answer, on whichever thread or process was given the work."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Annotated, Any

from pydantic import Field, ValidationError, create_model
from pydantic_core import to_json as item_to_json

from engine.control import Control
from engine.errors import Cancelled, InvalidInput, TimeLimit, TooManyValues
from service.encoding import draws_by_name, explain, parse, to_json
from service.operations.base import Operation, OperationRequest
from service.operations.table import OPERATIONS
from service.problems import as_problem, too_large
from service.schema import RequestSchema
from service.settings import Settings
from service.storage.storage import Storage

BY_NAME = {operation.name: operation for operation in OPERATIONS}
LONGEST_TURN_WAIT_SECONDS = 0.25

_turn = threading.Lock()


def time_limit(request: OperationRequest, settings: Settings, as_job: bool) -> float:
    default, limit = (
        (settings.job_seconds, "max_job_seconds") if as_job else (settings.sync_seconds, "max_sync_seconds")
    )
    if request.time_limit_seconds is None:
        return min(default, getattr(settings, limit))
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
    context = storage.context(owner)
    context.limits = settings.reply_limits if operation.name == "sample" else settings.sync_limits
    try:
        result, draws = operation.prepare(request, context)(control)
    except (TimeLimit, TooManyValues) as error:
        advice = f"Send the same body to POST /v1/jobs/{operation.name}, where the limit is higher."
        raise type(error)(f"{error.detail} {advice}", *error.path) from None
    return to_json(result if draws is None else {**result, "draws": draws_by_name(draws)})


def answer_body(name: str, body: bytes, owner: str, storage: Storage, control: Control) -> bytes:
    operation = BY_NAME[name]
    return answer(operation, parse(operation.request, body), owner, storage, control)


def answer_batch(name: str, body: bytes, owner: str, storage: Storage, control: Control) -> bytes:
    """Answer each item or say why not. The items share one time limit."""
    operation, settings = BY_NAME[name], storage.settings
    try:
        items = _lenient_batch(name, settings.max_batch_items).model_validate_json(body).items
    except ValidationError as failure:
        if failure.errors(include_input=False)[0]["type"] == "too_long":
            raise too_large("The batch", settings.name_limit("max_batch_items")) from None
        raise explain(failure, body) from None
    control = replace(control, deadline=time.monotonic() + time_limit(OperationRequest(), settings, as_job=False))

    def outcome(item: Any) -> bytes:
        try:
            control.check()
            request = item if type(item) is operation.request else parse(operation.request, item_to_json(item))
            return b'{"result":%b}' % answer(operation, request, owner, storage, control)
        except Cancelled:
            raise
        except Exception as error:
            return to_json({"problem": as_problem(error).document})

    keeps_the_gil = all(operation.is_instant(item) for item in items if type(item) is operation.request)
    with _in_turn() if keeps_the_gil else nullcontext():
        return b'{"items":[%b]}' % b",".join(map(outcome, items))


@contextmanager
def _in_turn() -> Iterator[None]:
    """Two threads that pass the GIL to and fro ran at half the rate of one, so wait a little for the other."""
    has_turn = _turn.acquire(timeout=LONGEST_TURN_WAIT_SECONDS)
    try:
        yield
    finally:
        if has_turn:
            _turn.release()


@cache
def _lenient_batch(name: str, most_items: int) -> Any:
    """A schema that validates a whole batch in one pass, and leaves each invalid item as it came."""
    item = Annotated[BY_NAME[name].request | Any, Field(union_mode="left_to_right")]  # type: ignore[valid-type]
    return create_model("Batch", __base__=RequestSchema, items=(list[item], Field(max_length=most_items)))  # type: ignore[valid-type]
