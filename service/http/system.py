"""Routes for load balancers and for whoever is on call."""

from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from service.http.dependencies import TheRuntime
from service.metrics import REGISTRY
from service.schema import ResultSchema

router = APIRouter(tags=["system"])


class Health(ResultSchema):
    """The answer of a server that is well."""

    status: Literal["ok"] = "ok"
    """Always `ok`: a server that is not well answers with a problem, or not at all."""


@router.get("/health", operation_id="health", summary="Is the process alive?")
async def health() -> Health:
    """Answers as soon as the server listens. Needs no key."""
    return Health()


@router.get("/ready", operation_id="ready", summary="Can it take requests?")
def ready(runtime: TheRuntime) -> Health:
    """Answers 503, and says why, until the kernels are compiled and the database answers. Needs no key."""
    runtime.require_ready()
    return Health()


@router.get(
    "/metrics",
    operation_id="metrics",
    summary="Metrics for Prometheus",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
def metrics() -> Response:
    """This process's requests and their latency; and the queue, jobs and workers of the whole installation."""
    return Response(generate_latest(REGISTRY), media_type=CONTENT_TYPE_LATEST)
