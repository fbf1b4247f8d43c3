"""What callers see of a job."""

import time
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import orjson
from pydantic import Field, create_model

from service.operations.table import OPERATIONS
from service.problems import ProblemDetails
from service.schema import ResultSchema
from service.storage.identifiers import timestamp
from service.storage.jobs import JobRow

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]

LEAST_FRACTION_TO_EXTRAPOLATE = 0.01

if TYPE_CHECKING:
    JobResult = ResultSchema
else:
    JobResult = create_model(
        "JobResult",
        __base__=ResultSchema,
        __doc__="Holds one field, named for the job's operation.",
        **{
            operation.name.replace("-", "_"): (
                operation.result | None,
                Field(None, description=f"The result of `{operation.name}`."),
            )
            for operation in OPERATIONS
        },
    )


class JobProgress(ResultSchema):
    """How far a job has got."""

    fraction: float
    """The share of the planned work that is done, from 0 to 1. It falls if the plan grows."""
    phase: str
    """What the job is doing, such as `queued`, `warmup` or `sampling`; its status once it has ended."""
    reason: str | None = None
    """Why it is waiting, or taking longer than planned."""
    seconds_left: float | None = None
    """A guess from the pace so far."""


class Job(ResultSchema):
    """A request that is answered in the background."""

    id: str
    """Chosen by the server."""
    name: str | None = None
    """The name it was submitted with."""
    owner: str
    """Whose key submitted it."""
    operation: str
    """The operation, as in its path."""
    status: JobStatus
    """`succeeded`, `failed` and `cancelled` are final."""
    queue_position: int | None = None
    """While it is queued: 1 if it is next."""
    attempts: int
    """How many times it has been started. A job whose worker stops is started again, and gives the same answer."""
    progress: JobProgress
    """How far it has got."""
    created_at: datetime
    """When it was accepted."""
    started_at: datetime | None = None
    """When its latest attempt began."""
    finished_at: datetime | None = None
    """When it ended."""
    problem: ProblemDetails | None = None
    """Why it failed."""
    result: JobResult | None = None
    """Its answer, once it has succeeded. Lists of jobs leave this out."""


class JobPage(ResultSchema):
    """Some jobs, newest first."""

    items: list[Job]
    """The jobs, without their results."""
    next_cursor: str | None = None
    """Send this as `cursor` for the next page. Null on the last."""


def job_document(job: JobRow, waiting_for: str | None = None, result: bytes | None = None) -> dict[str, Any]:
    """`waiting_for` is why queued jobs are waiting, and `result` is JSON."""
    reason, seconds_left = job.reason, None
    if job.status == "queued":
        reason = " ".join(filter(None, [job.reason, waiting_for])) or None
    elif job.status == "running" and job.fraction >= LEAST_FRACTION_TO_EXTRAPOLATE:
        seconds_left = round(max(0, time.time() - job.started_at) * (1 - job.fraction) / job.fraction, 1)
    phase = job.phase or job.status
    return {
        "id": job.id,
        "name": job.name,
        "owner": job.owner,
        "operation": job.operation,
        "status": job.status,
        "queue_position": job.queue_position,
        "attempts": job.attempts,
        "progress": {"fraction": job.fraction, "phase": phase, "reason": reason, "seconds_left": seconds_left},
        "created_at": timestamp(job.created_at),
        "started_at": timestamp(job.started_at),
        "finished_at": timestamp(job.finished_at),
        "problem": job.problem and orjson.Fragment(job.problem),
        "result": result and {job.operation.replace("-", "_"): orjson.Fragment(result)},
    }
