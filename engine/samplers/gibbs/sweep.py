"""A sweep as a list of steps over named slots, and its layout as instructions for the kernel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.graph import build
from engine.graph.derivatives import gradient
from engine.graph.nodes import Domain, Node, inputs_under
from engine.graph.rewrites import optimise
from engine.graph.tape import Tape, Workspace
from engine.kernels.lanes import LANES, padded
from engine.kernels.sweeps import Do, run_sweeps

Instruction = tuple[int, int, int, int]

_CYCLES_PER_VARIATE, _CYCLES_PER_STEP = 40, 100
_NO_POSITION = build.placeholder("position", LANES)


class _Noise(NamedTuple):
    kind: Do
    arguments: Node | None = None  # the slot that holds its shapes or rates


class _Step(NamedTuple):
    tape: Tape
    inputs: list[Node]
    slots: list[Node]  # that take the pieces of the output in turn
    output: Node | None  # None for a joint normal, whose output is the tape's position
    again: Node | None = None


class Sweep:
    """Slots hold a chain's state. A step computes new values for some of them, from slots and from fresh noise."""

    def __init__(self, recorded: Sequence[Node]) -> None:
        """The `recorded` slots are what a draw is made of."""
        self.cycles = 0
        self.size = 0
        self.offsets: dict[Node, int] = {}
        self.initial: dict[Node, Floats | float] = {}
        self.noise: dict[Node, _Noise] = {}
        self.steps: list[_Step] = []
        for node in recorded:
            self._reserve(node)
        self.recorded_size = self.size

    def _reserve(self, node: Node) -> None:
        self.offsets[node] = self.size
        self.size += node.size

    def slot(self, size: int = 1, initial: Floats | float = 0.0) -> Node:
        node = build.placeholder("slot", size)
        self._reserve(node)
        self.initial[node] = initial
        return node

    def normal(self, size: int) -> Node:
        return self._fresh(size, _Noise(Do.NORMAL))

    def uniform(self, size: int) -> Node:
        return self._fresh(size, _Noise(Do.UNIFORM), Domain.UNIT)

    def log_gamma(self, shapes: Node, size: int) -> Node:
        return self._fresh(size, _Noise(Do.LOG_GAMMA, self._held(shapes, size)))

    def poisson(self, rates: Node, size: int) -> Node:
        return self._fresh(size, _Noise(Do.POISSON, self._held(rates, size)))

    def _held(self, values: Node, size: int) -> Node:
        """A slot with the values for the next step's noise. If they vary, a step of their own computes them."""
        slot = self.slot(size, values.value if build.is_constant(values) else 0.0)
        if not build.is_constant(values):
            self.step({slot: values})
        return slot

    def _fresh(self, size: int, noise: _Noise, domain: Domain = Domain.REAL) -> Node:
        node = build.placeholder("noise", size, domain)
        self.noise[node] = noise
        return node

    def step(self, updates: Mapping[Node, Node], again: Node | None = None, times: int = 1) -> None:
        """Set the slots all at once. It runs again while the slot `again` is not zero: about `times` in all."""
        pieces = [build.expand(value, slot.size) for slot, value in updates.items()]
        output = build.concatenate([*pieces, build.section(_NO_POSITION, 0, 1)])  # so never a constant, with no place
        inputs = [node for node in inputs_under(output) if node is not _NO_POSITION]
        self._add(_Step(Tape(_NO_POSITION, build.ZERO, output), inputs, list(updates), output, again), times)

    def repeated(self, times: int, updates: Callable[[Node], Mapping[Node, Node]]) -> None:
        """A step that runs so many times in a row. `updates` is given the turn, counted from 0."""
        if times == 1:
            return self.step(updates(build.ZERO))
        turn = self.slot()
        following = build.add(turn, 1.0)
        return self.step(
            {**updates(turn), turn: build.where(build.less(following, times), following, 0.0)}, turn, times
        )

    def joint_normal(self, slots: Sequence[Node], log_density: Node) -> None:
        """Draw the slots together, from a log density that is quadratic in them."""
        starts = np.cumsum([0, *(slot.size for slot in slots)]).tolist()
        position = build.placeholder("position", padded(starts[-1]))
        sections = {slot: build.section(position, at, slot.size) for slot, at in zip(slots, starts, strict=False)}
        slopes = gradient(optimise(build.substitute([log_density], sections)[0]), position)
        inputs = [node for node in inputs_under(slopes) if node is not position]
        self._add(_Step(Tape(position, build.ZERO, slopes), inputs, list(slots), None), starts[-1] + 1)
        self.cycles += starts[-1] ** 3 // 2

    def _add(self, step: _Step, times: int) -> None:
        self.steps.append(step)
        moving = sum(node.size * (_CYCLES_PER_VARIATE if node in self.noise else 1) for node in step.inputs)
        self.cycles += times * (step.tape.cycles + moving + _CYCLES_PER_STEP)


class Chain:
    """One thread's copy of a sweep, with its own state."""

    def __init__(self, sweep: Sweep, rng: np.random.Generator) -> None:
        self._sweep, self._rng = sweep, rng
        self._state = np.zeros(sweep.size)
        self._memory: list[Workspace | Floats] = []  # what the instructions point into
        for slot, values in sweep.initial.items():
            self[slot][:] = values
        self._steps = [self._lay_out(step) for step in sweep.steps]
        self.keep_to(None)

    def __getitem__(self, slot: Node) -> Floats:
        """A view of the slot."""
        return self._state[self._sweep.offsets[slot] :][: slot.size]

    def keep_to(self, steps: int | None) -> None:
        """From now on, make only the sweep's first so many steps; with None, all of them."""
        self._instructions = np.array([row for rows in self._steps[:steps] for row in rows], np.int64).reshape(-1, 4)

    def run(self, draws: int, sweeps: int, width: int) -> Floats:
        """The first `width` numbers of the state, by (draw, element)."""
        recorded = np.empty((draws, width))
        run_sweeps(self._instructions, self._state, sweeps, self._rng, recorded)
        return recorded

    def _lay_out(self, step: _Step) -> list[Instruction]:
        workspace = step.tape.workspace()
        self._memory.append(workspace)
        rows = [row for node in step.inputs for row in self._load(node, workspace.address_of(node))]
        ends = 8 * np.cumsum([0, *(slot.size for slot in step.slots)])
        first = workspace.address_of(step.output or step.tape.position)
        places = [(self[slot].ctypes.data, first + end, slot.size) for slot, end in zip(step.slots, ends, strict=False)]
        if step.output:
            rows.append((Do.RUN, 0, workspace.address, 0))
        else:
            size = int(ends[-1]) // 8
            self._memory.append(room := np.empty((size + 2, size)))
            rows += [(Do.COPY, there, here, count) for here, there, count in places]
            rows += [
                (Do.NORMAL, room.ctypes.data, 0, size),
                (Do.JOINT_NORMAL, room.ctypes.data, workspace.address, size),
            ]
        rows += [(Do.COPY, *place) for place in places]
        return [*rows, (Do.REPEAT, 0, self[step.again].ctypes.data, len(rows))] if step.again else rows

    def _load(self, node: Node, address: int) -> Iterator[Instruction]:
        if noise := self._sweep.noise.get(node):
            yield noise.kind, address, self[noise.arguments].ctypes.data if noise.arguments else 0, node.size
            if node.size == 1:
                yield Do.SPREAD, address, address, 1
        else:
            yield Do.COPY if node.size > 1 else Do.SPREAD, address, self[node].ctypes.data, node.size
