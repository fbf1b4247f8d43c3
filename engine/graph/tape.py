"""Lays a graph out as instructions over one arena, for the compiled interpreter to run."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from engine.arrays import Floats, Integers, aligned_zeros
from engine.graph.nodes import Node
from engine.graph.schedule import REDUCING, Loop, Step, schedule
from engine.kernels.interpreter import interpreter
from engine.kernels.lanes import LANES, padded
from engine.kernels.opcodes import BLOCK, INSTRUCTION_WORDS, Op
from engine.kernels.tapes import run_each
from engine.kernels.vectors import classify

_WHOLE = 1 << 60  # the block size of steps that are not blocked

# Rough cycles for eight elements, where it is more than 2. Choices are made by these counts, never by a clock.
_CYCLES = {
    **dict.fromkeys((Op.DIVIDE, Op.SQRT, Op.GATHER, Op.SUM_LOG, Op.SUM_LOG_ADD_EXP), 6),
    **dict.fromkeys((Op.EXP, Op.EXPM1, Op.LOG, Op.LOG1P, Op.INV_LOGIT, Op.SCATTER, Op.CUMULATIVE_SUM), 16),
    **dict.fromkeys((Op.POWER, Op.LOG_ADD_EXP, Op.LOG_GAMMA, Op.DIGAMMA), 45),
    **dict.fromkeys((Op.FLOOR, Op.SIN, Op.COS, Op.ATAN, Op.LOG_NORMAL_CDF), 600),
    **dict.fromkeys((Op.LOG_GAMMA_CDF, Op.LOG_GAMMA_SURVIVAL, Op.LOG_BETA_CDF), 8_000),
}
_CYCLES_TO_DECODE = 12


class Tape:
    """Computes a scalar `value`, and a vector `gradient` if given, from `position` and from any other inputs.

    The position's size is a whole number of lanes. Long constants are shared; each thread needs its own workspace.
    """

    def __init__(self, position: Node, value: Node, gradient: Node | None = None) -> None:
        self.position = position
        self.has_gradient = gradient is not None
        self.cycles = _CYCLES_TO_DECODE
        self._words: list[int] = [interpreter()]
        self._in_arena: list[int] = []  # the words that are offsets into the arena, not yet addresses
        self._offsets: dict[Node, int] = {}
        self._shared: dict[Node, tuple[int, Floats | Integers]] = {}
        self._arena_size = 0
        self._lay_out([value, gradient or value])
        self._template = np.array([*self._words, 0], dtype=np.int64)
        self._relocated = np.array(self._in_arena)
        scalars = [node for node in self._offsets if node.op is Op.CONSTANT]
        self._scalar_lanes = np.array([self._offsets[node] // LANES for node in scalars], dtype=np.int64)
        self._scalars = np.array([node.value for node in scalars])[:, None]

    def workspace(self) -> Workspace:
        arena = aligned_zeros(self._arena_size + LANES)
        arena.reshape(-1, LANES)[self._scalar_lanes] = self._scalars
        words = self._template.copy()
        words[self._relocated] += arena.ctypes.data
        return Workspace(self, words, arena)

    def offset_of(self, node: Node) -> int | None:
        return self._offsets.get(node)

    def _lay_out(self, outputs: list[Node]) -> None:
        loops = schedule(outputs)
        self._words += [0, 0, 0]
        last_use: dict[Node, tuple[int, Step]] = {}
        for number, loop in enumerate(loops):
            for step in loop.steps:
                last_use.update(dict.fromkeys(step.operands, (number, step)))
        last_use = {node: use for node, use in last_use.items() if node.inputs and node not in outputs}

        free: dict[int, list[int]] = defaultdict(list)  # by size; reuse keeps the working set in cache
        for number, loop in enumerate(loops):
            made = [step.node for step in loop.steps if loop.elements and step.op not in REDUCING]
            one_block = {node for node in made if node in last_use and last_use[node][0] == number}
            self._lay_out_loop(loop, one_block, {node: step for node, (_, step) in last_use.items()}, free)

        for word, node in enumerate([self.position, *outputs], 1):
            self._words[word] = self._address(node, word)

    def _lay_out_loop(
        self, loop: Loop, one_block: set[Node], last_user: dict[Node, Step], free: dict[int, list[int]]
    ) -> None:
        self._words += [loop.elements or 1, BLOCK if loop.elements else _WHOLE, 0]
        first_word = len(self._words)
        free_blocks: list[int] = []
        finished: list[Node] = []
        for step in loop.steps:
            size = padded(step.node.size)
            spare, size = (free_blocks, BLOCK) if step.node in one_block else (free[size], size)
            self._offsets[step.node] = spare.pop() if spare else self._reserve(size)
            self._emit(step, one_block)
            for operand in dict.fromkeys(step.operands):
                if last_user.get(operand) is not step:
                    continue
                if operand in one_block:
                    free_blocks.append(self._offsets[operand])
                elif loop.elements:  # later blocks still read it
                    finished.append(operand)
                else:
                    free[padded(operand.size)].append(self._offsets[operand])
        for node in finished:
            free[padded(node.size)].append(self._offsets[node])
        self._words[first_word - 1] = (len(self._words) - first_word) // INSTRUCTION_WORDS

    def _reserve(self, size: int) -> int:
        # A spare lane-full takes what unaligned copies spill, and keeps blocks off each other's cache sets.
        offset = self._arena_size
        self._arena_size += size + LANES
        return offset

    def _emit(self, step: Step, one_block: set[Node]) -> None:
        node, op, operands, elements = step
        if op is Op.CONCATENATE:
            start = 0
            for piece in operands:
                self._words += [op, piece.size, 0, 0, self._address(node, len(self._words) + 4) + 8 * start, 1, 0]
                self._emit_operands([piece] * 3, [0] * 3)
                self.cycles += _CYCLES_TO_DECODE + piece.size // LANES
                start += piece.size
            return
        width, stride, cycles = node.size, 0, _CYCLES.get(op, 2)
        if op is Op.MATRIX_VECTOR or op is Op.VECTOR_MATRIX:
            width, stride = operands[1].value.shape
            cycles = 2 * width
        self.cycles += _CYCLES_TO_DECODE + cycles * padded(elements) // LANES
        self._words += [op, elements, width, stride]
        advances = [8 * (step.streams(place) and operand not in one_block) for place, operand in enumerate(operands)]
        self._emit_operands([node, *operands], [8 * (op not in REDUCING and node not in one_block), *advances])
        if op is Op.GATHER or op is Op.SCATTER:  # the kinds follow the positions, a word for each eight
            self._words += [self._words[-3] + 8 * padded(elements), 0, 1]
        else:
            self._emit_operands([operands[0]] * (3 - len(operands)), [0] * (3 - len(operands)))

    def _emit_operands(self, nodes: Sequence[Node], advances: Sequence[int]) -> None:
        words = self._words
        for node, advance in zip(nodes, advances, strict=True):
            words += (self._address(node, len(words)), node.size > 1, advance)

    def _address(self, node: Node, word: int) -> int:
        """For the given word of the tape, which is noted if it will need the arena's address added."""
        if node not in self._offsets:
            if node.op is not Op.INPUT and not (node.op is Op.CONSTANT and node.size == 1):
                return self._shared_address(node)
            self._offsets[node] = self._reserve(padded(node.size) if node.op is Op.INPUT else 0)
        self._in_arena.append(word)
        return 8 * self._offsets[node]

    def _shared_address(self, node: Node) -> int:
        if node not in self._shared:
            if node.op is Op.CONSTANT:
                array = aligned_zeros(padded(node.size))
                array[: node.size], array[node.size :] = node.value, node.value[-1]
            else:
                array = classify(np.ascontiguousarray(node.value)) if node.op is Op.POSITIONS else node.value
            self._shared[node] = array.ctypes.data, array
        return self._shared[node][0]


class Workspace:
    """One thread's copy of a tape. Kernels take its `address`, which is good while the workspace lives."""

    def __init__(self, tape: Tape, words: Integers, arena: Floats) -> None:
        self.tape = tape
        self.address: int = words.ctypes.data
        self._words = words
        self._arena = arena

    def address_of(self, node: Node) -> int:
        """Of an input or an output of the tape."""
        offset = self.tape.offset_of(node)
        assert offset is not None
        return self._arena.ctypes.data + 8 * offset

    def set(self, placeholder: Node, values: Floats) -> None:
        offset = self.tape.offset_of(placeholder)
        if offset is not None:
            self._arena[offset : offset + (placeholder.size if placeholder.size > 1 else LANES)] = values

    def run(self, points: Floats) -> tuple[Floats, Floats]:
        """The values (-inf unless finite) and gradients at points of shape (point, coordinate)."""
        if points.shape[1] > self.tape.position.size:
            raise ValueError("the points have more coordinates than the tape's position")
        values, gradients = np.empty(len(points)), np.empty((len(points), points.shape[1] * self.tape.has_gradient))
        run_each(self.address, np.ascontiguousarray(points), values, gradients)
        return values, gradients
