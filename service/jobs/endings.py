"""Tells waiting requests at once when this process's worker ends a job. Other workers' jobs are polled for."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial


class Endings:
    def __init__(self) -> None:
        self._listeners: dict[str, set[Callable[[], object]]] = {}

    def announce(self, job_id: str) -> None:
        """From any thread."""
        for listener in tuple(self._listeners.get(job_id, ())):
            listener()

    @contextmanager
    def of(self, job_id: str) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        listener = partial(asyncio.get_running_loop().call_soon_threadsafe, event.set)
        self._listeners.setdefault(job_id, set()).add(listener)
        try:
            yield event
        finally:
            self._listeners[job_id].remove(listener)
            if not self._listeners[job_id]:
                del self._listeners[job_id]
