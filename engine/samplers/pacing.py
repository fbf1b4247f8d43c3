"""Runs chains side by side, in pieces short enough to report progress and to be stopped."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from engine.errors import InvalidInput
from engine.samplers.chains import CYCLES_PER_CALL
from engine.samplers.run import Sampling

_CYCLES_WORTH_A_THREAD = 400_000
_VALUES_PER_CALL = 1 << 18
_LONGEST_SWEEP = 3_000_000_000  # about a second, in which nothing can stop it; a run would take hours

Advance = Callable[[int, slice, int], None]  # makes a chain's draws in the slice, of so many sweeps each


def windows(warmup: int, schedule: Sequence[tuple[float, float]]) -> list[tuple[int, float]]:
    """From (share, gain) pairs, (length, gain) pairs whose lengths add up to `warmup`."""
    ends = np.rint(warmup * np.cumsum([0, *(share for share, _ in schedule)])).astype(int)
    return [(length, gain) for length, (_, gain) in zip(np.diff(ends).tolist(), schedule, strict=True)]


class Pacer:
    def __init__(self, sampling: Sampling, cycles: int, values: int) -> None:
        """A sweep costs `cycles`, and a draw holds `values`."""
        if cycles > _LONGEST_SWEEP:
            raise InvalidInput(
                "The model is too large for a method that updates its parameters one at a time. Use `nuts`, after "
                "summing any discrete parameters out with `mixture`.",
                "method",
            )
        self._control, self._chains = sampling.control, sampling.chains
        self._cycles, self._longest = cycles, 1 + _VALUES_PER_CALL // values
        self._done, self._planned = 0, math.inf
        self._reason: str | None = None

    def plan(self, sweeps: float, reason: str | None = None) -> None:
        """Count progress afresh, towards this many sweeps of each chain."""
        self._done, self._planned, self._reason = 0, sweeps * self._chains, reason

    def run(self, advance: Advance, length: int, sweeps: int, phase: str, count: int = 0) -> None:
        """Until each chain, or each of `count`, has `length` draws of so many sweeps."""
        chains, most_sweeps = range(count or self._chains), 1 + CYCLES_PER_CALL // self._cycles
        step = min(max(most_sweeps // sweeps, 1), self._longest)

        def run_chain(chain: int) -> None:
            for start in range(0, length, step):
                part = slice(start, min(start + step, length))
                for made in range(0, sweeps, most_sweeps):  # a draw too dear for one call is made over again
                    self._control.report(0.95 * min(self._done / self._planned, 1), phase, self._reason)
                    advance(chain, part, min(most_sweeps, sweeps - made))
                    self._done += (part.stop - start) * min(most_sweeps, sweeps - made)

        if length * sweeps * self._cycles > _CYCLES_WORTH_A_THREAD:
            self._control.map(run_chain, chains)
        else:
            for chain in chains:
                run_chain(chain)
