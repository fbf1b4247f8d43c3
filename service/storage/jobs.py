"""Reading jobs. Every change to one is in `service.jobs.lifecycle`."""

from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from service.auth import Caller
from service.problems import Problem, not_found
from service.storage.blobs import Blobs
from service.storage.database import Database
from service.storage.identifiers import is_id
from service.storage.tables import jobs

JobRow = sa.Row[*tuple[Any, ...]]

UNFINISHED = ("queued", "running")
NAME_PATTERN = r"^[^\x00-\x1f\x7f]{1,200}$"

_ahead = jobs.alias("ahead")
_position = (
    sa.select(sa.func.count())
    .where(_ahead.c.status == "queued")
    .where(sa.tuple_(_ahead.c.turn, _ahead.c.number) <= sa.tuple_(jobs.c.turn, jobs.c.number))
    .scalar_subquery()
)
VISIBLE_JOBS = sa.select(jobs, sa.case((jobs.c.status == "queued", _position)).label("queue_position")).where(
    jobs.c.status != "deleted"
)
_BY_ID = VISIBLE_JOBS.where(jobs.c.id == sa.bindparam("job_id"))


def find_job(connection: sa.Connection, caller: Caller, job_id: str) -> JobRow:
    """An operator finds anyone's."""
    job = connection.execute(_BY_ID, {"job_id": job_id}).first() if is_id(job_id) else None
    if job and (caller.is_operator or job.owner == caller.owner):
        return job
    raise not_found(f"job `{job_id}`")


def require_success(job: JobRow) -> None:
    if job.status != "succeeded":
        state = "is still" if job.status in UNFINISHED else "ended as"
        raise Problem(409, "job-not-succeeded", f"Job `{job.id}` has no result: it {state} {job.status}.")


class JobStore:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs

    def find(self, caller: Caller, job_id: str) -> JobRow:
        with self._database.read() as connection:
            return find_job(connection, caller, job_id)

    def succeeded(self, caller: Caller, job_id: str) -> JobRow:
        """A job whose result the caller may read. Only its owner may, and not an operator."""
        job = self.find(Caller(caller.owner), job_id)
        require_success(job)
        return job

    def page(self, owner: str | None, before: int | None, limit: int, **equal_to: str | None) -> Sequence[JobRow]:
        """Newest first. What is None does not filter."""
        wanted = [jobs.c[name] == value for name, value in {"owner": owner, **equal_to}.items() if value is not None]
        if before is not None:
            wanted.append(jobs.c.number < before)
        with self._database.read() as connection:
            return connection.execute(VISIBLE_JOBS.where(*wanted).order_by(jobs.c.number.desc()).limit(limit)).all()

    def document(self, job_id: str, part: str) -> bytes:
        """The JSON of a job's `request` or `result`."""
        if stored := self._blobs.read(job_id, part):
            return stored
        raise not_found(f"job `{job_id}`")

    def request(self, job_id: str) -> dict[str, Any]:
        return dict(orjson.loads(self.document(job_id, "request")))

    def result(self, job_id: str) -> dict[str, Any]:
        return dict(orjson.loads(self.document(job_id, "result")))
