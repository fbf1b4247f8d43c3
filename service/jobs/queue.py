"""Everything that touches DBOS: a durable queue of tickets, each naming a job that may be waiting.

A ticket is issued in the same transaction that makes a job `queued`, so no waiting job lacks one. A spare ticket
does no harm, since a worker must still claim the job.
"""

import logging
from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING

import sqlalchemy as sa

from service.storage.database import Database

if TYPE_CHECKING:
    from dbos import DBOSClient

APPLICATION = "bayesd"
QUEUE = "jobs"
WORKFLOW = "run_job"
VERSION = "1"  # left to itself, DBOS would hash the source, and an upgrade would strand every queued ticket
POLLING_SECONDS = {"sqlite": 0.1, "postgresql": 0.02}  # with SQLite, the submitter is usually here to `wake` us
PURGED_AT_ONCE = 1000

# DBOS takes a third of a second to import and pool processes never need it, so it is imported where it is used.


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._engine = database.engine
        self._consuming = False

    @cached_property
    def _client(self) -> DBOSClient:
        from dbos import DBOSClient, DBOSPortableJSONSerializer

        return DBOSClient(
            system_database_engine=self._engine,
            serializer=DBOSPortableJSONSerializer(),  # the default is pickle
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def migrate(self) -> None:
        logging.getLogger("dbos").addHandler(logging.NullHandler())  # or it adds its own, in another format
        from dbos import DBOS

        DBOS.migrate(self._engine.url.render_as_string(hide_password=False))

    def issue(self, connection: sa.Connection, job_id: str, turn: int) -> None:
        self._client.enqueue_in_transaction(
            connection,
            {"queue_name": QUEUE, "workflow_name": WORKFLOW, "app_version": VERSION, "priority": turn},
            job_id,
        )

    def consume(self, worker_id: str, slots: int, run: Callable[[str], None]) -> None:
        """Call `run` with each ticket's job id, on up to `slots` threads. A process can have only one consumer."""
        from dbos import DBOS, DBOSPortableJSONSerializer

        dbos = DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self._engine.url.render_as_string(hide_password=False),
                "system_database_engine": self._engine,
                "run_migrations": False,
                "application_version": VERSION,
                "executor_id": worker_id,
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.workflow(name=WORKFLOW)
        def run_job(job_id: str) -> None:
            DBOS.run_step(None, run, job_id)

        # The public `register_queue` keeps one concurrency in the database for all workers, but ours differ in size.
        polling = POLLING_SECONDS[self._engine.name]
        dbos._registry._register_internal_queue(QUEUE, worker_concurrency=slots, polling_interval_sec=polling)
        DBOS.launch()
        self._consuming = True

    def wake(self) -> None:
        """Have this process's consumer, if it has one, look at the queue now."""
        from dbos import DBOS

        if self._consuming:
            DBOS.wake_queue(QUEUE)

    def recover(self, live_workers: Callable[[], Collection[str]]) -> None:
        """Put back the tickets that dead workers had taken, and replace those whose handling broke off."""
        from dbos import DBOS

        taken = self._client.list_workflows(status="PENDING", load_input=False, load_output=False)
        if dead := {ticket.executor_id for ticket in taken if ticket.executor_id} - set(live_workers()):
            DBOS.recover_workflows(list(dead))
        for ticket in self._client.list_workflows(
            status=["ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"], load_output=False
        ):
            if ticket.input:
                with self._database.write() as connection:
                    self.issue(connection, ticket.input["args"][0], ticket.priority or 1)
            self._client.delete_workflow(ticket.workflow_id)

    def purge(self) -> None:
        """Forget used tickets."""
        used = self._client.list_workflows(status="SUCCESS", limit=PURGED_AT_ONCE, load_input=False, load_output=False)
        if used:
            self._client.delete_workflows([ticket.workflow_id for ticket in used])

    def stop_consuming(self, patience_seconds: int) -> None:
        """Take no more tickets, and wait for the calls of `run` to return."""
        from dbos import DBOS

        self._consuming = False
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=patience_seconds)
