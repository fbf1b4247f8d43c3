"""Takes jobs from the queue and sees each attempt through in a pool process."""

import queue
import threading
import time
from collections.abc import Callable
from functools import partial

import structlog

from engine.errors import Cancelled
from service.cores import CoreShare
from service.jobs import tasks
from service.jobs.lifecycle import MOST_CRASHES, MOST_OUTAGES, Attempt, Lifecycle
from service.jobs.upkeep import Upkeep
from service.problems import Problem, as_problem
from service.processes import PoolProcess, ProcessDied
from service.storage.identifiers import new_id
from service.storage.storage import Storage

# Past its time limit, work stops itself. This allows for storing a result, and then the process is ended.
OVERTIME_SECONDS = 60
STARTED_AHEAD = 4  # on a large machine, the other pool processes take no memory until they are needed
# DBOS frees a slot a moment after the work returns, and does not say when.
WAKE_DELAYS_SECONDS = (0.003, 0.005, 0.012, 0.03)

_log = structlog.get_logger()


class Worker:
    def __init__(self, storage: Storage, lifecycle: Lifecycle, cores: CoreShare, on_end: Callable[[str], None]) -> None:
        self._id = new_id()
        self._settings = storage.settings
        self._lifecycle = lifecycle
        self._cores = cores
        self._on_end = on_end
        self._upkeep = Upkeep(self._id, storage, lifecycle)
        self._processes: list[PoolProcess] = []
        self._idle: queue.LifoQueue[PoolProcess] = queue.LifoQueue()
        self._giving_up = threading.Event()

    def start(self) -> None:
        self._processes = [PoolProcess(self._settings, self._cores) for _ in range(self._settings.workers)]
        for process in self._processes:
            self._idle.put(process)
        self._persist(self._upkeep.enrol)
        self._lifecycle.queue.consume(self._id, len(self._processes), self._serve_ticket)
        self._upkeep.start()
        # At the end, or their imports would take the cores from the steps above. The last in are the first out.
        for process in self._processes[-STARTED_AHEAD:]:
            process.start()
        _log.info("worker started", worker=self._id, slots=len(self._processes))

    def stop(self) -> None:
        """Let running jobs finish if they can within the drain time, and hand the others back."""
        is_busy = self._idle.qsize() < len(self._processes)
        timer = threading.Timer(self._settings.drain_seconds, self._giving_up.set)
        timer.start()
        self._upkeep.draining.set()
        self._lifecycle.queue.stop_consuming(int(self._settings.drain_seconds) + 3 if is_busy else 0)
        timer.cancel()
        self._giving_up.set()
        for process in [self._idle.get() for _ in self._processes]:
            process.stop()
            self._idle.put(process)
        self._upkeep.stop()

    def _serve_ticket(self, job_id: str) -> None:
        process = self._idle.get()
        try:
            if self._giving_up.is_set():  # taken just as we stopped: raising has another worker replace the ticket
                raise Cancelled
            if attempt := self._persist(partial(self._lifecycle.claim, job_id, self._id)):
                self._persist(self._see_through(attempt, process))
                self._on_end(job_id)
        finally:
            self._idle.put(process)
            threading.Thread(target=self._wake_soon, daemon=True).start()

    def _see_through(self, attempt: Attempt, process: PoolProcess) -> Callable[[], None]:
        """Run an attempt. Returns the step that records how it went, unless it has recorded its own success."""
        retry, fail = partial(self._lifecycle.retry, attempt), partial(self._lifecycle.fail, attempt)
        try:
            with self._cores.busy():
                seconds = attempt.time_limit_seconds + OVERTIME_SECONDS
                process.run(partial(tasks.run, attempt), self._giving_up.is_set, seconds)
        except Cancelled:
            return partial(retry, "its worker was shut down", None)
        except ProcessDied as death:
            return partial(retry, str(death), None if self._upkeep.draining.is_set() else MOST_CRASHES)
        except TimeoutError:
            return partial(fail, Problem(422, "time-limit", "The work did not finish within its time limit."))
        except Exception as error:
            problem = as_problem(error)
            if problem.status == 503:
                return partial(retry, "the database did not answer", MOST_OUTAGES)
            return partial(fail, problem)
        return lambda: None

    def _persist[Outcome](self, step: Callable[[], Outcome]) -> Outcome:
        """Repeat a step while the database is away or full."""
        while True:
            try:
                return step()
            except Problem as outage:
                _log.warning("waiting for the database", code=outage.code)
                if self._giving_up.wait(tasks.OUTAGE_PAUSE_SECONDS):
                    raise

    def _wake_soon(self) -> None:
        for delay in WAKE_DELAYS_SECONDS:
            time.sleep(delay)
            self._lifecycle.queue.wake()
