"""Runs the work of sync requests off the event loop: a bounded number at once, stopped if the caller hangs up."""

import asyncio
import contextvars
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from engine.control import Control
from service.cores import CoreShare
from service.problems import try_later
from service.settings import Settings

Outcome = TypeVar("Outcome")

# A burst of quick requests waits its turn, and a pile of slow ones is refused.
LONGEST_WAIT_SECONDS = 1.0
WAITING_PER_SLOT = 32
# Most work is over by then, and never pays for having its connection watched.
WATCH_AFTER_SECONDS = 0.1


class Simulations:
    def __init__(self, settings: Settings, cores: CoreShare) -> None:
        self._settings = settings
        self._cores = cores
        self._threads = ThreadPoolExecutor(settings.max_simulations, thread_name_prefix="simulation")
        self._slots = asyncio.Semaphore(settings.max_simulations)
        self._waiting: Counter[str] = Counter()
        self.running = 0

    @asynccontextmanager
    async def slot(self, owner: str) -> AsyncIterator[None]:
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

    async def run(self, request: Request, work: Callable[[Control], Outcome]) -> Outcome:
        """Do `work` on a thread. The request's body must have been read."""
        async with self.slot(request.scope["caller"].owner):
            abandoned = threading.Event()
            control = Control(is_cancelled=abandoned.is_set, threads=self._cores.threads)
            loop = asyncio.get_running_loop()
            outcome = loop.run_in_executor(self._threads, contextvars.copy_context().run, work, control)
            return await unless_hung_up(request, outcome, abandoned.set)


async def unless_hung_up(request: Request, outcome: asyncio.Future[Outcome], stop: Callable[[], object]) -> Outcome:
    """Await `outcome`. If the caller leaves first, call `stop` and wait for the work to end, since it holds a slot."""
    try:
        await asyncio.wait([outcome], timeout=WATCH_AFTER_SECONDS)
        if not outcome.done():
            hang_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
            await asyncio.wait([outcome, hang_up], return_when=asyncio.FIRST_COMPLETED)
            hang_up.cancel()
        if outcome.done():
            return outcome.result()
    finally:
        if not outcome.done():
            stop()
    await asyncio.gather(outcome, return_exceptions=True)
    raise ClientDisconnect
