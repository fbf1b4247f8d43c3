"""Runs the work of sync requests off the event loop: a bounded number at once, stopped if the caller hangs up."""

import asyncio
import contextvars
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from starlette.requests import ClientDisconnect, Request

from engine.control import Control
from service.cores import CoreShare
from service.problems import Problem, try_later
from service.processes import PoolProcess, ProcessDied, Task
from service.storage.storage import Storage

# A burst of quick requests waits its turn, and a pile of slow ones is refused.
LONGEST_WAIT_SECONDS = 1.0
WAITING_PER_SLOT = 32
# Most work is over by then, and never pays for having its connection watched.
WATCH_AFTER_SECONDS = 0.1
# Parsing holds the GIL for about 10 ms a megabyte, so larger bodies are dealt with in another process.
HUGE_BODY_BYTES = 4 * 2**20


class Simulations:
    def __init__(self, storage: Storage, cores: CoreShare) -> None:
        settings = self._settings = storage.settings
        self._storage = storage
        self._cores = cores
        self._threads = ThreadPoolExecutor(settings.max_simulations, thread_name_prefix="simulation")
        self._slots = asyncio.Semaphore(settings.max_simulations)
        self._waiting: Counter[str] = Counter()
        self._spare_processes: list[PoolProcess] = []
        self.running = 0

    @asynccontextmanager
    async def _slot(self, owner: str) -> AsyncIterator[None]:
        """Wait briefly for a turn, or raise a problem that asks the caller to come back."""
        if self._slots.locked():
            await self._wait(owner)
        else:
            await self._slots.acquire()
        self.running += 1
        try:
            with self._cores.busy():
                yield
        finally:
            self.running -= 1
            self._slots.release()

    async def _wait(self, owner: str) -> None:
        advice = f"{self._settings.name_limit('max_simulations')}. Try again shortly, or submit a job."
        if self._waiting[owner] >= WAITING_PER_SLOT * self._settings.max_simulations:
            raise try_later(429, "too-many-requests", f"Too many of your requests are waiting: {advice}")
        self._waiting[owner] += 1
        try:
            async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                await self._slots.acquire()
        except TimeoutError:
            raise try_later(503, "overloaded", f"Too many simulations are running: {advice}") from None
        finally:
            self._waiting[owner] -= 1

    async def run[Outcome](self, request: Request, task: Task[Outcome], body_bytes: int) -> Outcome:
        """Do `task` away from the event loop. Any body must have been read."""
        work = partial(self._in_process, task) if body_bytes > HUGE_BODY_BYTES else partial(task, self._storage)
        async with self._slot(request.scope["caller"].owner):
            abandoned = threading.Event()
            control = Control(is_cancelled=abandoned.is_set, threads=self._cores.threads)
            loop = asyncio.get_running_loop()
            outcome = loop.run_in_executor(self._threads, contextvars.copy_context().run, work, control)
            return await unless_hung_up(request, outcome, abandoned.set)

    def _in_process[Outcome](self, task: Task[Outcome], control: Control) -> Outcome:
        try:
            process = self._spare_processes.pop()
        except IndexError:
            process = PoolProcess(self._settings, self._cores)
        try:
            return process.run(task, control.is_cancelled)
        except ProcessDied as death:
            raise Problem(422, "out-of-memory", f"The work ended because {death}.") from None
        finally:
            if len(self._spare_processes) < self._settings.cores:
                self._spare_processes.append(process)
            else:
                process.stop()

    def close(self) -> None:
        self._threads.shutdown()
        while self._spare_processes:
            self._spare_processes.pop().stop()


async def unless_hung_up[Outcome](
    request: Request, outcome: asyncio.Future[Outcome], stop: Callable[[], object]
) -> Outcome:
    """Await `outcome`. If the caller leaves first, call `stop` and wait for the work to end, since it holds a slot."""
    try:
        await asyncio.wait([outcome], timeout=WATCH_AFTER_SECONDS)
        if not outcome.done():
            hang_up: asyncio.Future[Any] = asyncio.ensure_future(_hang_up(request))
            await asyncio.wait([outcome, hang_up], return_when=asyncio.FIRST_COMPLETED)
            hang_up.cancel()
        if outcome.done():
            return outcome.result()
    finally:
        if not outcome.done():
            stop()
    await asyncio.gather(outcome, return_exceptions=True)
    raise ClientDisconnect


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
