"""How long work is stopped, watched and spread over threads."""

import math
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import NamedTuple

from engine.errors import Cancelled, TimeLimit

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

# Shared by all the work in a process, so that simultaneous requests take turns on the cores.
_helpers = ThreadPoolExecutor(CORES, thread_name_prefix="engine")


class Progress(NamedTuple):
    fraction: float
    phase: str
    reason: str | None = None  # why the work is taking longer than planned


@dataclass(frozen=True)
class Control:
    """Handed to anything that may take long. It can end the work, but never changes an answer."""

    deadline: float = math.inf  # on time.monotonic()
    is_cancelled: Callable[[], bool] = lambda: False
    on_progress: Callable[[Progress], None] = lambda progress: None
    threads: Callable[[], int] = lambda: CORES  # asked anew each time: the share changes as other work comes and goes

    def check(self) -> None:
        """Raise if the work should stop. Call it at least every tenth of a second or so."""
        if self.is_cancelled():
            raise Cancelled
        if time.monotonic() > self.deadline:
            raise TimeLimit("The work did not finish within its time limit.")

    def report(self, fraction: float, phase: str, reason: str | None = None) -> None:
        self.check()
        self.on_progress(Progress(fraction, phase, reason))

    def map[Item, Outcome](self, work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
        """Apply `work`, which should release the GIL, to every item, on this thread and its share of the others."""
        outcomes: dict[int, Outcome] = {}
        pending = iter(range(len(items)))

        def drain() -> None:
            for index in pending:
                self.check()
                outcomes[index] = work(items[index])

        futures = [_helpers.submit(drain) for _ in range(min(self.threads(), len(items)) - 1)]
        try:
            drain()
        finally:
            started = [future for future in futures if not future.cancel()]
            wait(started)
        for future in started:
            future.result()
        return [outcomes[index] for index in range(len(items))]
