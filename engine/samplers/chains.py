"""A set of NUTS chains, run on threads in pieces short enough to be stopped."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats, aligned_zeros
from engine.control import Control
from engine.kernels import nuts as kernel
from engine.kernels.lanes import padded
from engine.kernels.nuts import Motion
from engine.samplers.metric import Metric
from engine.samplers.target import Target

CYCLES_PER_CALL = 100_000_000  # about 30 ms
_CYCLES_WORTH_A_THREAD = 400_000
_VALUES_PER_CALL = 1 << 16
_BOLD_STEPS = 3


class Chain:
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.rng = rng
        self.size = target.size
        self.workspace = target.workspace()
        self._state = aligned_zeros(kernel.STATE_ROWS, padded(target.size))
        self._carried = np.array([math.nan, 0.5, 0.0])
        self.metric = Metric(np.zeros(self.size), np.ones(self.size))
        self.position = target.start(self.workspace, rng)

    def move(self, position: Floats, metric: Metric) -> None:
        self.position, self.metric = position, metric
        self._state[kernel.SAMPLE, : self.size] = metric.whiten(position)
        self._carried[kernel.LOG_DENSITY] = math.nan

    @property
    def step_size(self) -> float:
        return float(self._carried[kernel.STEP_SIZE])

    def restart_step_size(self, step_size: float, *, is_rough: bool) -> None:
        self._carried[kernel.STEP_SIZE], self._carried[kernel.TUNING_STEPS] = step_size, -_BOLD_STEPS * is_rough

    @property
    def cycles_per_step(self) -> int:
        return self.cycles_under(self.metric)

    def cycles_under(self, metric: Metric) -> int:
        matrix_rows = metric.rank * (2 if metric.rank == self.size else 4)
        return self.workspace.tape.cycles + 200 + self.size * (3 + matrix_rows // 6)

    def run(self, motion: Motion, points: Floats, reports: Floats) -> int:
        """Fill as much of the arrays as one call should, and return how much."""
        most_steps = 1 + CYCLES_PER_CALL // self.cycles_per_step
        tape, metric = self.workspace.address, self.metric.packed
        done = kernel.run_chain(tape, metric, self._state, self._carried, self.rng, motion, most_steps, points, reports)
        self.position = points[done - 1, 0].copy()
        return done


class Window(NamedTuple):
    """Warm-up transitions, by (chain, draw, …)."""

    positions: Floats
    gradients: Floats
    reports: Floats


class Chains:
    def __init__(
        self, target: Target, rngs: list[np.random.Generator], control: Control, on_transitions: Callable[[int], None]
    ) -> None:
        """`on_transitions` hears how many more have been made, and may raise to stop the chains."""
        self.target = target
        self.control = control
        self.members = [Chain(target, rng) for rng in rngs]
        self.steps = 0  # gradients, in all
        self.on_transitions = on_transitions

    @property
    def positions(self) -> Floats:
        return np.array([chain.position for chain in self.members])

    def window(self, length: int, motion: Motion) -> Window:
        points = np.empty((len(self.members), length, 2, self.target.size))
        reports = np.empty((len(self.members), length, kernel.STATISTICS))

        def run(number: int) -> None:
            chain, done = self.members[number], 0
            while done < length:
                self.control.check()
                done += chain.run(motion, points[number, done:], reports[number, done:])
            points[number, :, 1] = chain.metric.raw_gradients(points[number, :, 1])

        self._each(run, length, reports)
        self.on_transitions(length * len(self.members))
        return Window(points[:, :, 0], points[:, :, 1], reports)

    def sample(self, motion: Motion, values: Floats, reports: Floats) -> None:
        """Fill `values` (element, chain, draw) with what the program reports, and `reports` (chain, draw, …)."""
        length = values.shape[2]

        def run(number: int) -> None:
            points = np.empty((min(length, 8 + _VALUES_PER_CALL // self.target.size), 1, self.target.size))
            for start in range(0, length, len(points)):
                stop, done = min(start + len(points), length), start
                while done < stop:
                    count = self.members[number].run(motion, points[done - start :], reports[number, done:stop])
                    self.on_transitions(count)
                    done += count
                self.target.report(points[: stop - start, 0], values[:, number, start:stop])

        self._each(run, length, reports)

    def map[Outcome](self, work: Callable[[int], Outcome], steps: int) -> list[Outcome]:
        """Do something for each chain, by number, which takes about this many gradients."""
        numbers = range(len(self.members))
        if steps * self.members[0].cycles_per_step > _CYCLES_WORTH_A_THREAD:
            return self.control.map(work, numbers)
        return [work(number) for number in numbers]

    def _each(self, run: Callable[[int], None], length: int, reports: Floats) -> None:
        self.map(run, 5 * length)
        self.steps += int(reports[..., kernel.STEPS].sum())
