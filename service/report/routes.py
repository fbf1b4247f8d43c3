"""A job's report."""

from functools import partial

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from engine.control import Control
from service.auth import Caller
from service.http.dependencies import TheCaller, TheRuntime
from service.jobs.routes import JobId
from service.storage.storage import Storage

router = APIRouter(tags=["jobs"])


@router.get("/v1/jobs/{id}/report", operation_id="get_report", summary="A job's report", response_class=HTMLResponse)
async def get_report(id: JobId, request: Request, runtime: TheRuntime, caller: TheCaller) -> HTMLResponse:
    """One self-contained page for a job that succeeded: a verdict in plain words, tables, plots and the model."""
    runtime.require_ready()
    return await runtime.simulations.run(request, partial(_report, caller, id), 0)


def _report(caller: Caller, job_id: str, storage: Storage, control: Control) -> HTMLResponse:
    job = storage.jobs.succeeded(caller, job_id)
    from service.report.page import POLICY, render

    return HTMLResponse(render(job, storage, control), headers={"Content-Security-Policy": POLICY})
