"""Every change to a job, each in one transaction.

    queued → running → succeeded, failed
       ↑________|      cancelled and deleted can follow either

An attempt may write only while the job is `running` with its own attempt number. So a worker that was given up for
dead, or whose job was cancelled or deleted, can change nothing.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
import structlog

from engine.control import Progress
from engine.errors import Cancelled
from service.auth import Caller
from service.encoding import to_json
from service.jobs.queue import Queue
from service.problems import Problem, invalid_request, not_found, try_later
from service.storage.blobs import CHUNK_BYTES
from service.storage.identifiers import new_id
from service.storage.jobs import UNFINISHED, VISIBLE_JOBS, JobRow, find_job
from service.storage.storage import Pins, Storage
from service.storage.tables import datasets, jobs, outcomes, pins, workers

# A job whose own process dies is likely the cause. One whose worker or database vanishes is more often a bystander.
MOST_CRASHES = 3
MOST_OUTAGES = 10
TRANSACTION_BYTES = 32 * CHUNK_BYTES  # large draws are written in pieces, so that other writers get their turn
EXPIRED_AT_ONCE = 100

_log = structlog.get_logger()


class Submission(NamedTuple):
    """What a caller sent."""

    owner: str
    operation: str
    body: bytes
    name: str | None
    idempotency_key: str | None


class Terms(NamedTuple):
    """What is settled when a job is accepted, so that every attempt does the same work."""

    seed: int
    time_limit_seconds: float
    pins: Pins


class Attempt(NamedTuple):
    job_id: str
    number: int
    owner: str
    operation: str
    seed: int
    time_limit_seconds: float

    @property
    def is_current(self) -> sa.ColumnElement[bool]:
        return (jobs.c.id == self.job_id) & (jobs.c.status == "running") & (jobs.c.attempts == self.number)


class Lifecycle:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._database = storage.database
        self._blobs = storage.blobs
        self.queue = Queue(storage.database)

    # What callers do

    def replay(self, submission: Submission, fingerprint: str | None) -> JobRow | None:
        """The job that the submission's idempotency key has already made."""
        with self._database.read() as connection:
            return _replay(connection, submission, fingerprint)

    def accept(self, submission: Submission, fingerprint: str | None, terms: Terms) -> JobRow:
        owner, operation, body, name, key = submission
        job_id = new_id()
        with self._database.write() as connection:
            if key is not None and (earlier := _replay(connection, submission, fingerprint)):
                return earlier
            turn = self._next_turn(connection, owner)
            row: dict[str, Any] = {"id": job_id, "status": "queued", "turn": turn}
            row |= {"owner": owner, "name": name, "operation": operation}
            row |= {"seed": terms.seed, "time_limit_seconds": terms.time_limit_seconds}
            row |= {"idempotency_key": key, "fingerprint": fingerprint}
            connection.execute(jobs.insert().values(created_at=self._database.now), row)
            for (kind, reference), target in terms.pins.items():
                table = datasets if kind == "dataset" else jobs
                if not connection.scalar(sa.select(table.c.id).where(table.c.id == target)):
                    raise not_found(f"{kind} `{reference}`")
                connection.execute(pins.insert().values(job_id=job_id, kind=kind, reference=reference, target=target))
            self._blobs.charge(connection, owner, self._blobs.write(connection, job_id, "request", body))
            self.queue.issue(connection, job_id, turn)
            job = find_job(connection, Caller(owner), job_id)
        self.queue.wake()
        _log.info("job accepted", job=job_id, operation=operation, owner=owner)
        return job

    def _next_turn(self, connection: sa.Connection, owner: str) -> int:
        """Owners take turns: a job goes one round after its owner's last, but not before the round being served."""
        own, waiting = jobs.c.owner == owner, jobs.c.status == "queued"
        count, last, first_waiting, last_of_all = connection.execute(
            sa.select(
                sa.func.count().filter(own & waiting),
                sa.func.max(jobs.c.turn).filter(own),
                sa.func.min(jobs.c.turn).filter(waiting),
                sa.func.max(jobs.c.turn),
            ).where(jobs.c.status.in_(UNFINISHED))
        ).one()
        if count >= self._storage.settings.max_queued_jobs:
            limit = self._storage.settings.name_limit("max_queued_jobs")
            raise try_later(429, "queue-full", f"Too many of your jobs are waiting: {limit}.", seconds=5)
        return int(max((last or 0) + 1, first_waiting or last_of_all or 0))

    def cancel(self, caller: Caller, job_id: str) -> JobRow:
        with self._database.write() as connection:
            job = find_job(connection, caller, job_id)
            if job.status in UNFINISHED:
                self._end(connection, job, "cancelled")
            elif job.status != "cancelled":
                raise Problem(409, "job-finished", f"The job cannot be cancelled: it has already {job.status}.")
            return find_job(connection, caller, job_id)

    def delete(self, owner: str, job_id: str) -> None:
        with self._database.write() as connection:
            job = find_job(connection, Caller(owner), job_id)
            if job.status in UNFINISHED:
                self._end(connection, job, "cancelled")
            self._discard(connection, [job_id])

    # What workers do

    def claim(self, job_id: str, worker_id: str) -> Attempt | None:
        """Start an attempt, if the job is waiting for one."""
        start = {"status": "running", "worker": worker_id, "phase": "starting", "started_at": self._database.now}
        with self._database.write() as connection:
            job = connection.execute(
                jobs.update()
                .where(jobs.c.id == job_id, jobs.c.status == "queued")
                .values(**start, attempts=jobs.c.attempts + 1)
                .returning(jobs)
            ).first()
        return job and Attempt(job.id, job.attempts, job.owner, job.operation, job.seed, job.time_limit_seconds)

    def report(self, attempt: Attempt, progress: Progress) -> bool:
        """Record progress. False if the attempt is no longer wanted."""
        with self._database.write(alone=False) as connection:
            return bool(connection.execute(jobs.update().where(attempt.is_current).values(progress._asdict())).rowcount)

    def succeed(self, attempt: Attempt, parts: Iterable[tuple[str, bytes | memoryview]]) -> None:
        """Store the result and draws. Raises Cancelled if the attempt is no longer wanted."""
        batches: list[list[tuple[str, memoryview, int]]] = [[]]
        for part, data in parts:
            for start in range(0, len(data), TRANSACTION_BYTES):
                if start:
                    batches.append([])
                batches[-1].append((part, memoryview(data)[start : start + TRANSACTION_BYTES], start))
        for batch in batches:
            with self._database.write() as connection:
                if not (job := _current(connection, attempt)):
                    raise Cancelled
                if batch is batches[0]:  # an outage may have cut an earlier call short
                    self._blobs.remove(connection, job.owner, job.id, spare="request")
                size = sum(self._blobs.write(connection, job.id, *piece) for piece in batch)
                self._blobs.charge(connection, job.owner, size)
                if batch is batches[-1]:
                    self._end(connection, job, "succeeded")

    def fail(self, attempt: Attempt, problem: Problem) -> None:
        with self._database.write() as connection:
            if job := _current(connection, attempt):
                self._end(connection, job, "failed", problem)

    def retry(self, attempt: Attempt, reason: str, most_mishaps: int | None) -> None:
        """Queue the job again, unless it has had `most_mishaps`. With None, this one is not held against it."""
        with self._database.write() as connection:
            if job := _current(connection, attempt):
                self._requeue(connection, job, reason, most_mishaps)

    def requeue_orphans(self, connection: sa.Connection) -> None:
        """Put back the running jobs whose workers are no longer listed."""
        orphans = jobs.select().where(jobs.c.status == "running", jobs.c.worker.not_in(sa.select(workers.c.id)))
        for job in connection.execute(orphans).all():
            self._requeue(connection, job, "its worker stopped answering", MOST_OUTAGES)

    def expire(self, retention_seconds: float) -> None:
        """Delete some of the jobs that ended long ago, sparing each name's latest success."""
        newer = jobs.alias("newer")
        is_superseded = sa.exists().where(
            *(newer.c[column] == jobs.c[column] for column in ("owner", "name", "status", "operation")),
            newer.c.number > jobs.c.number,
        )
        expired = sa.select(jobs.c.id).where(
            jobs.c.finished_at < self._database.now - retention_seconds,
            jobs.c.status != "deleted",
            jobs.c.name.is_(None) | (jobs.c.status != "succeeded") | is_superseded,
        )
        with self._database.write() as connection:
            if ids := connection.scalars(expired.limit(EXPIRED_AT_ONCE)).all():
                self._discard(connection, ids)

    # The steps that those share

    def _requeue(self, connection: sa.Connection, job: JobRow, reason: str, most_mishaps: int | None) -> None:
        mishaps = job.mishaps + (most_mishaps is not None)
        if most_mishaps and mishaps >= most_mishaps:
            detail = f"The job was given up after {job.attempts} attempts. The last ended because {reason}."
            self._end(connection, job, "failed", Problem(422, "job-crashed", detail))
            return
        self._blobs.remove(connection, job.owner, job.id, spare="request")
        reason = f"Attempt {job.attempts} ended because {reason}."
        _set(connection, job, {"status": "queued", "mishaps": mishaps, "fraction": 0, "phase": None, "reason": reason})
        self.queue.issue(connection, job.id, job.turn)
        _log.warning("job requeued", job=job.id, reason=reason)

    def _end(self, connection: sa.Connection, job: JobRow, status: str, problem: Problem | None = None) -> None:
        ending: dict[str, Any] = {"status": status, "finished_at": self._database.now, "phase": None, "reason": None}
        released = pins.delete().where(pins.c.job_id == job.id)
        if status == "succeeded":
            ending["fraction"] = 1
            released = released.where(pins.c.kind == "fit")  # its data are needed to predict from it and report on it
        else:
            ending["problem"] = problem and to_json(problem.document).decode()
            self._blobs.remove(connection, job.owner, job.id, spare="request")
        _set(connection, job, ending)
        if connection.execute(released).rowcount:
            self._purge(connection)
        tally = {"operation": job.operation, "status": status, "jobs": 1}
        connection.execute(self._database.upsert(outcomes, tally, {"jobs": outcomes.c.jobs + 1}))
        _log.info("job ended", job=job.id, status=status, attempts=job.attempts, code=problem and problem.code)

    def _discard(self, connection: sa.Connection, job_ids: Iterable[str]) -> None:
        connection.execute(jobs.update().where(jobs.c.id.in_(job_ids)).values(status="deleted", idempotency_key=None))
        self._purge(connection)

    def _purge(self, connection: sa.Connection) -> None:
        """Remove the deleted jobs and datasets that nothing pins."""
        unpinned = jobs.delete().where(jobs.c.status == "deleted", ~sa.exists().where(pins.c.target == jobs.c.id))
        for job in connection.execute(unpinned.returning(jobs.c.id, jobs.c.owner)).all():
            connection.execute(pins.delete().where(pins.c.job_id == job.id))
            self._blobs.remove(connection, job.owner, job.id)
        self._storage.datasets.purge(connection)


def _current(connection: sa.Connection, attempt: Attempt) -> JobRow | None:
    return connection.execute(jobs.select().where(attempt.is_current)).first()


def _set(connection: sa.Connection, job: JobRow, values: Mapping[str, Any]) -> None:
    connection.execute(jobs.update().where(jobs.c.number == job.number).values(**values))


def _replay(connection: sa.Connection, submission: Submission, fingerprint: str | None) -> JobRow | None:
    same_key = VISIBLE_JOBS.where(
        jobs.c.owner == submission.owner, jobs.c.idempotency_key == submission.idempotency_key
    )
    job = connection.execute(same_key).first()
    if job and job.fingerprint != fingerprint:
        raise invalid_request([(["Idempotency-Key"], f"This key made job `{job.id}`, from a different request.")])
    return job
