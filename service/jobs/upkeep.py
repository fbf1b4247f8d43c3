"""A worker's heartbeat, and the chores that any worker does for all: burying the dead and clearing up."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence

import sqlalchemy as sa
import structlog

from service.jobs.lifecycle import Lifecycle
from service.problems import Problem
from service.storage.storage import Storage
from service.storage.tables import workers

LONGEST_BEAT_SECONDS = 2
BEATS_PER_EXPIRY = 5

_log = structlog.get_logger()


class Upkeep:
    def __init__(self, worker_id: str, storage: Storage, lifecycle: Lifecycle) -> None:
        self._id = worker_id
        self._settings = storage.settings
        self._database = storage.database
        self._lifecycle = lifecycle
        self._expiry = storage.settings.worker_expiry_seconds
        self._last_beat = self._steady_since = time.monotonic()
        self._stopped = threading.Event()
        self.draining = threading.Event()
        # Apart, so that a slow chore cannot make this worker look dead.
        steps = (self._beat, self._do_chores)
        self._threads = [threading.Thread(target=self._repeat, args=(step,), daemon=True) for step in steps]

    def enrol(self) -> None:
        """Announce this worker. Its predecessors on this machine are known to be dead without waiting."""
        self._beat()
        with self._database.write() as connection:
            neighbours = workers.select().where(workers.c.host == socket.gethostname(), workers.c.id != self._id)
            dead = [worker.id for worker in connection.execute(neighbours) if not _is_another_process(worker.pid)]
            connection.execute(workers.delete().where(workers.c.id.in_(dead)))
            self._lifecycle.requeue_orphans(connection)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        for thread in self._threads:
            thread.join()
        with contextlib.suppress(Problem), self._database.write() as connection:
            connection.execute(workers.delete().where(workers.c.id == self._id))

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self._stopped.is_set():
            try:
                step()
            except (Problem, sa.exc.SQLAlchemyError) as outage:
                _log.warning("upkeep put off", cause=getattr(outage, "code", None))
            except Exception as error:
                _log.error("bug", exc_info=error)
            self._stopped.wait(min(LONGEST_BEAT_SECONDS, self._expiry / BEATS_PER_EXPIRY))

    def _beat(self) -> None:
        times = {"seen_at": self._database.now, "expires_at": self._database.now + self._expiry}
        row = {"id": self._id, "host": socket.gethostname(), "pid": os.getpid(), "slots": self._settings.workers}
        with self._database.write(alone=False) as connection:
            connection.execute(self._database.upsert(workers, row | times, times))
        if time.monotonic() - self._last_beat > self._expiry / 2:
            self._steady_since = time.monotonic()
        self._last_beat = time.monotonic()

    def _do_chores(self) -> None:
        if self.draining.is_set():
            return
        with self._database.write() as connection:
            # Whatever stopped our own heartbeat may have stopped the others', so give them time to be heard again.
            now = time.monotonic()
            if now - self._steady_since > self._expiry and now - self._last_beat < self._expiry / 2:
                connection.execute(workers.delete().where(workers.c.expires_at < self._database.now))
            self._lifecycle.requeue_orphans(connection)
        self._lifecycle.queue.recover(self._live_workers)
        self._lifecycle.queue.purge()
        if self._settings.retention_seconds:
            self._lifecycle.expire(self._settings.retention_seconds)

    def _live_workers(self) -> Sequence[str]:
        with self._database.read() as connection:
            return connection.scalars(sa.select(workers.c.id)).all()


def _is_another_process(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return pid != os.getpid()  # a restarted container gives us our predecessor's number
