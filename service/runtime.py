"""The living parts of one server, and the order in which they start and stop."""

import gc
import threading
import time
from collections.abc import Callable

import structlog

from engine.warm_up import warm_up
from service.cores import CoreShare
from service.http.simulations import Simulations
from service.jobs.endings import Endings
from service.jobs.lifecycle import Lifecycle
from service.jobs.worker import Worker
from service.problems import Problem, try_later
from service.settings import Settings
from service.storage.storage import Storage

RECONNECT_SECONDS = 1

_log = structlog.get_logger()


class Runtime:
    def __init__(self, settings: Settings) -> None:
        cores = CoreShare(settings.cores)
        self.settings = settings
        self.storage = Storage(settings)
        self.lifecycle = Lifecycle(self.storage)
        self.endings = Endings()
        self.simulations = Simulations(self.storage, cores)
        self.submissions = Simulations(self.storage, cores)  # apart, so that an overloaded server still takes jobs
        self.ready = threading.Event()
        self.on_failure: Callable[[Exception], object] = lambda error: None
        self._worker = Worker(self.storage, self.lifecycle, cores, self.endings.announce)
        self._activity = "starting"
        self._stopping = threading.Event()
        self._worker_lock = threading.Lock()
        self._is_working = False

    def require_ready(self) -> None:
        if not self.ready.is_set():
            raise try_later(503, "not-ready", f"The server is {self._activity}.")

    def start(self) -> None:
        """Returns at once, so that the server can say what it is doing while it gets ready."""
        threading.Thread(target=self._get_ready, name="start-up", daemon=True).start()

    def _get_ready(self) -> None:
        start = time.monotonic()
        try:
            self._announce("opening the database")
            self._migrate()
            self._announce("loading its kernels. The first start compiles them, which can take a minute")
            warm_up()  # before any pool process starts, so that only this one compiles
            gc.freeze()  # or full collections walk every module and schema, for tens of milliseconds
            with self._worker_lock:
                if self._stopping.is_set():
                    return
                if self.settings.workers:
                    self._worker.start()
                    self._is_working = True
                self.ready.set()
            _log.info("ready", seconds=round(time.monotonic() - start, 2))
        except Exception as error:
            self.on_failure(error)
            raise

    def _migrate(self) -> None:
        while not self._stopping.is_set():
            try:
                self.storage.database.migrate()
                self.lifecycle.queue.migrate()
                return
            except Problem as outage:
                self._announce("waiting for the database", cause=str(getattr(outage.__cause__, "orig", outage.detail)))
                self._stopping.wait(RECONNECT_SECONDS)

    def _announce(self, activity: str, **facts: str) -> None:
        self._activity = activity
        _log.info(activity, **facts)

    def stop(self) -> None:
        self._stopping.set()
        with self._worker_lock:
            self.ready.clear()
            self._activity = "shutting down"
            if self._is_working:
                self._is_working = False
                self._worker.stop()

    def close(self) -> None:
        """After the last request."""
        self.stop()
        self.simulations.close()
        self.submissions.close()
        self.storage.database.engine.dispose()
