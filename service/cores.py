"""Shares the cores between the simulations of one server, whichever of its processes they run in."""

import ctypes
import multiprocessing
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_counting = threading.Lock()


class CoreShare:
    """The server counts the work it has handed out, in memory that its pool processes can read."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._busy = multiprocessing.get_context("spawn").RawValue(ctypes.c_int, 0)

    def threads(self) -> int:
        """How many threads one simulation may use just now."""
        return max(1, self._cores // max(1, self._busy.value))

    @contextmanager
    def busy(self) -> Iterator[None]:
        with _counting:
            self._busy.value += 1
        try:
            yield
        finally:
            with _counting:
                self._busy.value -= 1
