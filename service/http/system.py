"""Routes for load balancers and for whoever is on call."""

import contextlib
from types import SimpleNamespace
from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily

from service.http.dependencies import TheRuntime
from service.jobs.status import Status, installation_metrics, read_status
from service.metrics import REGISTRY
from service.problems import Problem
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
    with runtime.storage.database.read() as connection:
        connection.exec_driver_sql("SELECT 1")
    return Health()


@router.get("/v1/status", operation_id="status", summary="Why are jobs slow?")
def status(runtime: TheRuntime) -> Status:
    """The workers, the length of the queue and the longest wait, across every machine."""
    return read_status(runtime.storage.database)


@router.get(
    "/metrics",
    operation_id="metrics",
    summary="Metrics for Prometheus",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
def metrics(request: Request) -> Response:
    """This process's requests and their latency; and the queue, jobs and workers of the whole installation."""
    runtime = request.app.state.runtime
    families = list(REGISTRY.collect())
    with contextlib.suppress(Problem):  # this process's own figures matter most when the database is away
        runtime.require_ready()
        families += installation_metrics(runtime.storage.database)
    families.append(GaugeMetricFamily("bayesd_simulations", "Sync simulations running.", runtime.simulations.running))
    return Response(generate_latest(SimpleNamespace(collect=lambda: families)), media_type=CONTENT_TYPE_LATEST)
