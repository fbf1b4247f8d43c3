"""Submit, poll, list, cancel and delete."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Request, Response

from service.auth import Caller
from service.http.dependencies import TheCaller, TheRuntime
from service.http.gateway import HUNG_UP
from service.http.messages import json_reply, read_json
from service.http.openapi import json_body
from service.jobs import tasks
from service.jobs.lifecycle import Submission, Terms
from service.jobs.schemas import Job, JobPage, JobStatus, job_document
from service.jobs.status import read_status
from service.operations.base import Operation
from service.operations.table import OPERATIONS
from service.problems import not_found
from service.runtime import Runtime
from service.storage.jobs import NAME_PATTERN, UNFINISHED, JobRow

# A job on another machine is asked after this often: a tenth of the time waited so far, within these bounds.
POLL_SECONDS = (0.01, 0.25)

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

JobId = Annotated[str, Path(description="The job's id.")]
NAME = 'Lets later requests say `"job": NAME` for the latest `sample` job of this name that succeeded.'
KEY = "Sending a key again returns the job that it first made, so a submission can be retried safely."


def _submit_endpoint(operation: Operation[Any]) -> Callable[..., Any]:
    async def submit(
        request: Request,
        runtime: TheRuntime,
        caller: TheCaller,
        name: Annotated[str | None, Query(pattern=NAME_PATTERN, description=NAME)] = None,
        key: Annotated[
            str | None, Header(alias="Idempotency-Key", pattern="^[!-~][ -~]{0,254}$", description=KEY)
        ] = None,
    ) -> Response:
        body = await read_json(request, runtime.settings)
        submission = Submission(caller.owner, operation.name, body, name, key)
        fingerprint, terms = await runtime.submissions.run(request, partial(tasks.check, submission), len(body))
        return await asyncio.to_thread(_accept, runtime, submission, fingerprint, terms)

    return submit


def _accept(runtime: Runtime, submission: Submission, fingerprint: str | None, terms: Terms | None) -> Response:
    lifecycle = runtime.lifecycle
    job = lifecycle.accept(submission, fingerprint, terms) if terms else lifecycle.replay(submission, fingerprint)
    if job is None:
        raise not_found("job for this Idempotency-Key any more: it has just been deleted")
    return json_reply(_with_result(runtime, Caller(job.owner), job), 202, {"Location": f"/v1/jobs/{job.id}"})


for _operation in OPERATIONS:
    router.post(
        f"/{_operation.name}",
        operation_id=f"submit_{_operation.name.replace('-', '_')}",
        summary=f"`{_operation.name}` as a job",
        description=f"Takes the body of `POST /v1/{_operation.name}`, and refuses it now if it is invalid.",
        status_code=202,
        response_model=Job,
        responses={202: {"headers": {"Location": {"description": "Where to poll.", "schema": {"type": "string"}}}}},
        openapi_extra=json_body(_operation.request, _operation.examples),
    )(_submit_endpoint(_operation))


@router.get("", operation_id="list_jobs", summary="List jobs", response_model=JobPage)
def list_jobs(
    runtime: TheRuntime,
    caller: TheCaller,
    status: Annotated[JobStatus | None, Query(description="Only jobs with this status.")] = None,
    name: Annotated[str | None, Query(pattern=NAME_PATTERN, description="Only jobs with this name.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000, description="The most jobs to return.")] = 100,
    cursor: Annotated[str | None, Query(pattern="^[0-9]{1,18}$", description="A page's `next_cursor`.")] = None,
) -> Response:
    """Your jobs, newest first. An operator sees everyone's."""
    owner = None if caller.is_operator else caller.owner
    jobs = runtime.storage.jobs.page(owner, int(cursor) if cursor else None, limit + 1, status=status, name=name)
    waiting_for = _waiting_for(runtime, jobs)
    items = [job_document(job, waiting_for) for job in jobs[:limit]]
    return json_reply({"items": items, "next_cursor": str(jobs[limit - 1].number) if len(jobs) > limit else None})


@router.get("/{id}", operation_id="get_job", summary="Poll a job", response_model=Job)
async def get_job(
    id: JobId,
    request: Request,
    runtime: TheRuntime,
    caller: TheCaller,
    wait: Annotated[float, Query(ge=0, le=3600, description="Wait up to this many seconds for the job to end.")] = 0,
) -> Response:
    """A job's progress, and its result or problem once it has ended. With `wait`, answers as soon as it ends."""
    start = time.monotonic()

    def look() -> Response | None:
        job = runtime.storage.jobs.find(caller, id)
        if job.status in UNFINISHED and time.monotonic() - start < wait and runtime.ready.is_set():
            return None
        return json_reply(_with_result(runtime, caller, job))

    with runtime.endings.of(id) as ended:
        while not (reply := await asyncio.to_thread(look)):
            waited = time.monotonic() - start
            if waited > 1 and await request.is_disconnected():
                return Response(status_code=HUNG_UP)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(max(POLL_SECONDS[0], waited / 10), POLL_SECONDS[1], wait - waited)):
                    await ended.wait()
            ended.clear()
    return reply


@router.post("/{id}/cancel", operation_id="cancel_job", summary="Cancel a job", response_model=Job)
def cancel_job(id: JobId, runtime: TheRuntime, caller: TheCaller) -> Response:
    """Stops the work and keeps the job's record. A job that has succeeded or failed gives 409."""
    job = runtime.lifecycle.cancel(caller, id)
    runtime.endings.announce(id)
    return json_reply(job_document(job))


@router.delete("/{id}", operation_id="delete_job", summary="Delete a job", status_code=204)
def delete_job(id: JobId, runtime: TheRuntime, caller: TheCaller) -> None:
    """Stops the work and removes everything stored. Jobs already accepted with its fit still finish."""
    runtime.lifecycle.delete(caller.owner, id)
    runtime.endings.announce(id)


def _with_result(runtime: Runtime, caller: Caller, job: JobRow) -> dict[str, Any]:
    if job.status == "succeeded" and job.owner == caller.owner:
        return job_document(job, result=runtime.storage.jobs.document(job.id, "result"))
    return job_document(job, _waiting_for(runtime, [job]))


def _waiting_for(runtime: Runtime, jobs: Sequence[JobRow]) -> str | None:
    return read_status(runtime.storage.database).reason if any(job.status == "queued" for job in jobs) else None
