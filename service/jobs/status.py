"""The state of the whole installation, for `/v1/status` and for Prometheus."""

from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from service.schema import ResultSchema
from service.storage.database import Database
from service.storage.jobs import UNFINISHED
from service.storage.tables import jobs, outcomes, usage, workers


class WorkerStatus(ResultSchema):
    """A live `bayesd serve` or `bayesd worker` that runs jobs."""

    id: str
    """As in the logs."""
    host: str
    """Its machine's name."""
    pid: int
    """Its process id there."""
    slots: int
    """How many jobs it can run at once."""
    running: int
    """How many it is running."""
    seen_seconds_ago: float
    """The age of its last heartbeat."""


class Status(ResultSchema):
    """Why jobs are quick or slow. It counts every owner's."""

    workers: list[WorkerStatus]
    """The live workers."""
    queue_length: int
    """How many jobs are waiting."""
    running: int
    """How many jobs are running."""
    oldest_wait_seconds: float | None = None
    """How long ago the oldest waiting job was accepted."""
    reason: str | None = None
    """Why jobs are waiting, if any are."""
    stored_bytes: int
    """The size of all requests, results, draws and datasets."""


def read_status(database: Database) -> Status:
    load = sa.select(sa.func.count()).where(jobs.c.status == "running", jobs.c.worker == workers.c.id).scalar_subquery()
    age = database.now - workers.c.seen_at
    live = sa.select(workers, load.label("running"), age.label("seen_seconds_ago")).where(
        workers.c.expires_at > database.now
    )
    waiting = jobs.c.status == "queued"
    totals = sa.select(
        sa.func.count().filter(waiting),
        sa.func.count().filter(~waiting),
        database.now - sa.func.min(jobs.c.created_at).filter(waiting),
        sa.select(sa.func.sum(usage.c.stored_bytes)).scalar_subquery(),
    ).where(jobs.c.status.in_(UNFINISHED))
    with database.read() as connection:
        team = [WorkerStatus(**row) for row in connection.execute(live.order_by(workers.c.id)).mappings()]
        queued, running, oldest, stored = connection.execute(totals).one()
    return Status(
        workers=team,
        queue_length=queued,
        running=running,
        oldest_wait_seconds=oldest,
        reason=_reason(team) if queued else None,
        stored_bytes=int(stored or 0),
    )


def _reason(team: list[WorkerStatus]) -> str:
    if not team:
        return "No worker is running. Start one with `bayesd worker`."
    if all(worker.running >= worker.slots for worker in team):
        return f"Every job slot is busy ({sum(worker.slots for worker in team)} in all)."
    return "A worker is about to take the next job."


def installation_metrics(database: Database) -> Iterator[Metric]:
    """The same from every replica, so take their maximum and not their sum."""
    status = read_status(database)
    for name, meaning, value in (
        ("queued_jobs", "Jobs waiting.", status.queue_length),
        ("running_jobs", "Jobs running.", status.running),
        ("oldest_wait_seconds", "Age of the oldest waiting job.", status.oldest_wait_seconds or 0),
        ("workers", "Live workers.", len(status.workers)),
        ("worker_slots", "Jobs that the live workers can run at once.", sum(worker.slots for worker in status.workers)),
        ("stored_bytes", "Size of everything stored.", status.stored_bytes),
    ):
        yield GaugeMetricFamily(f"bayesd_{name}", meaning, value)
    ended = CounterMetricFamily("bayesd_jobs", "Jobs that have ended.", labels=["operation", "status"])
    with database.read() as connection:
        for row in connection.execute(outcomes.select()):
            ended.add_metric([row.operation, row.status], row.jobs)
    yield ended
