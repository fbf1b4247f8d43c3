"""Pool processes: for jobs, which may crash, and for huge bodies, whose parsing would hold this process's GIL."""

import contextlib
import gc
import multiprocessing
import os
import resource
import signal
import threading
from collections.abc import Callable
from concurrent.futures import wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from pebble import ProcessExpired, ProcessPool

from engine.control import Control
from engine.errors import Cancelled
from engine.warm_up import warm_up
from service.cores import CoreShare
from service.logs import configure_logging
from service.problems import as_problem
from service.settings import Settings
from service.storage.storage import Storage

# Work that can be done in any process. To be sent to another, it must be a partial of a module's function.
type Task[Outcome] = Callable[[Storage, Control], Outcome]

NICENESS = 5  # so that requests are answered first
CHECK_EVERY_SECONDS = 0.1
_NOT_AT_WORK = "its process died before it could begin"


class ProcessDied(Exception):
    """Its message completes "it ended because …"."""


class PoolProcess:
    """One process, replaced when it dies.

    Each has a Pebble pool to itself. The processes of a shared pool share a pipe and its lock, so killing an idle one
    can break the pool for all.
    """

    def __init__(self, settings: Settings, cores: CoreShare, needs_kernels: bool = True) -> None:
        self._arguments = (settings, cores, needs_kernels)
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPool:
        context: Any = multiprocessing.get_context("spawn")
        return ProcessPool(1, initializer=_initialise, initargs=self._arguments, context=context)

    def start(self) -> None:
        """Otherwise the process starts with its first task, which then waits a second or two."""
        self._pool.schedule(os.getpid)

    def run[Outcome](
        self, task: Task[Outcome], should_stop: Callable[[], bool], seconds: float | None = None
    ) -> Outcome:
        """Raises the task's Problem, or ProcessDied. Ends the process, and raises Cancelled or TimeoutError, if
        `should_stop` says so or `seconds` pass."""
        try:
            future = self._pool.schedule(_perform, (task,), timeout=seconds)
        except RuntimeError:  # its process was killed while idle
            self.stop()
            self._pool = self._new_pool()
            future = self._pool.schedule(_perform, (task,), timeout=seconds)
        while not wait([future], CHECK_EVERY_SECONDS).done:
            if should_stop():
                future.cancel()
                raise Cancelled
            if not self._pool.active:
                raise ProcessDied(_NOT_AT_WORK)
        try:
            outcome: Outcome = future.result()
        except ProcessExpired as death:
            raise ProcessDied(_cause_of_death(death.exitcode)) from None
        except BrokenProcessPool:
            raise ProcessDied(_NOT_AT_WORK) from None
        return outcome

    def stop(self) -> None:
        self._pool.stop()
        self._pool.join()


def _cause_of_death(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "its process was killed, which usually means that it ran out of memory"
    if exit_code < 0:
        return f"its process died of {signal.Signals(-exit_code).name}"
    return f"its process exited with status {exit_code}"


# What follows runs in the pool process.

_surroundings: tuple[Storage, Control]


def _initialise(settings: Settings, cores: CoreShare, needs_kernels: bool) -> None:
    global _surroundings
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Pebble's handler would wait for a kernel to return
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    configure_logging()
    os.nice(NICENESS)
    with contextlib.suppress(OSError):  # on Linux, lose a job rather than the server when memory runs out
        Path("/proc/self/oom_score_adj").write_text("1000")
    if needs_kernels:
        import service.jobs.tasks  # noqa: F401  so that the first task does not wait for it

        warm_up()
    _surroundings = Storage(settings), Control(threads=cores.threads)
    if settings.max_job_memory_bytes:
        resource.setrlimit(resource.RLIMIT_DATA, (settings.max_job_memory_bytes,) * 2)
    gc.freeze()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _perform[Outcome](task: Task[Outcome]) -> Outcome:
    try:
        return task(*_surroundings)
    except Exception as error:
        raise as_problem(error) from None
