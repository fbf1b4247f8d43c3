"""The sync and batch routes, made from the table of operations."""

from functools import partial
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field, create_model
from starlette.requests import Request
from starlette.responses import Response

from engine.control import Control
from service.answering import answer, answer_batch, answer_body
from service.encoding import parse
from service.http.gateway import Endpoint
from service.http.messages import json_reply, read_json
from service.http.openapi import json_body
from service.operations.base import Operation
from service.operations.table import OPERATIONS
from service.problems import ProblemDetails
from service.runtime import Runtime
from service.schema import RequestSchema, ResultSchema

SMALL_BODY_BYTES = 32 * 1024  # parsed in about a quarter of a millisecond, so on the event loop

_UNWATCHED = Control(threads=lambda: 1)


def add_operation_routes(router: APIRouter, runtime: Runtime) -> dict[str, Endpoint]:
    """Returns the endpoints by path, for the gateway to call directly."""
    endpoints = {}
    for operation in OPERATIONS:
        path = f"/v1/{operation.name}"
        endpoints[path] = router.post(
            path,
            operation_id=operation.name.replace("-", "_"),
            summary=operation.summary,
            description=operation.description,
            tags=["operations"],
            response_model=operation.result,
            openapi_extra=json_body(operation.request, operation.examples),
        )(_sync_endpoint(operation, runtime))
        if operation.has_batch_route:
            path = f"/v1/batch/{operation.name}"
            request, result = _batch_schemas(operation)
            endpoints[path] = router.post(
                path,
                operation_id=f"batch_{operation.name.replace('-', '_')}",
                summary=f"Many `{operation.name}` requests at once",
                description="Answers each item in order. A bad item fails alone. The items share one time limit.",
                tags=["batches"],
                response_model=result,
                openapi_extra=json_body(request, {"Two items": {"items": list(operation.examples.values())[:2]}}),
            )(_batch_endpoint(operation, runtime))
    return endpoints


def _sync_endpoint(operation: Operation[Any], runtime: Runtime) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        body = await read_json(request, runtime.settings)
        runtime.require_ready()
        owner = request.scope["caller"].owner
        if len(body) > SMALL_BODY_BYTES:
            task = partial(answer_body, operation.name, body, owner)
        else:
            parsed = parse(operation.request, body)
            if operation.is_instant(parsed):
                return json_reply(answer(operation, parsed, owner, runtime.storage, _UNWATCHED))
            task = partial(answer, operation, parsed, owner)
        return json_reply(await runtime.simulations.run(request, task, len(body)))

    return endpoint


def _batch_endpoint(operation: Operation[Any], runtime: Runtime) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        body = await read_json(request, runtime.settings)
        runtime.require_ready()
        task = partial(answer_batch, operation.name, body, request.scope["caller"].owner)
        return json_reply(await runtime.simulations.run(request, task, len(body)))

    return endpoint


def _batch_schemas(operation: Operation[Any]) -> tuple[type[BaseModel], type[BaseModel]]:
    name = operation.name.title().replace("-", "")
    item = create_model(
        f"{name}BatchItem",
        __base__=ResultSchema,
        __doc__="The outcome of one item: a result or a problem.",
        result=(operation.result | None, Field(None, description="The answer, if there is one.")),  # type: ignore[arg-type]
        problem=(ProblemDetails | None, Field(None, description="Why there is no answer.")),
    )
    request = create_model(
        f"{name}BatchRequest",
        __base__=RequestSchema,
        __doc__=f"Many `{operation.name}` requests.",
        items=(list[operation.request], Field(description="The requests.")),  # type: ignore[name-defined]
    )
    result = create_model(
        f"{name}BatchResult",
        __base__=ResultSchema,
        __doc__="The outcomes of a batch.",
        items=(list[item], Field(description="One outcome for each request, in order.")),  # type: ignore[valid-type]
    )
    return request, result
