"""Orders a graph into steps and loops, so that long vectors pass through the cache once, a block at a time."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from engine.graph.build import ZERO
from engine.graph.nodes import Node, in_order
from engine.kernels.opcodes import BLOCK, Op

REDUCING = frozenset({Op.SUM, Op.DOT, Op.SUM_LOG, Op.SUM_LOG_ADD_EXP, Op.SCATTER, Op.VECTOR_MATRIX})
_READS_FIRST_WHOLE = frozenset({Op.GATHER, Op.MATRIX_VECTOR})
_UNBLOCKED = frozenset({Op.CUMULATIVE_SUM, Op.CONCATENATE})


class Step(NamedTuple):
    node: Node
    op: Op
    operands: tuple[Node, ...]
    elements: int  # that it streams

    def streams(self, place: int) -> bool:
        """Whether a block of the result needs only the same block of this operand."""
        return self.operands[place].size == self.elements and not (place == 0 and self.op in _READS_FIRST_WHOLE)


class Loop(NamedTuple):
    elements: int  # 0 if its steps run once each, on whole vectors
    steps: list[Step]


def schedule(outputs: Sequence[Node]) -> list[Loop]:
    steps = _fuse(outputs)
    lengths = {s.node: s.elements if s.elements > BLOCK and s.op not in _UNBLOCKED else 0 for s in steps}
    if not any(lengths.values()):
        return [Loop(0, steps)]

    def must_wait(step: Step, place: int) -> bool:
        """Whether the operand's loop has to finish first. At one level, whole-vector steps come before loops."""
        operand = step.operands[place]
        in_same_pass = lengths[step.node] and step.streams(place) and operand.op not in REDUCING
        return bool(lengths.get(operand)) and not in_same_pass

    levels: dict[Node, int] = {}
    for step in steps:
        levels[step.node] = max(levels.get(o, 0) + must_wait(step, place) for place, o in enumerate(step.operands))
    # Then make each long vector as late as its users allow, so that it need not be stored for them.
    latest: dict[Node, int] = {}
    for step in reversed(steps):
        if lengths[step.node] and step.op not in REDUCING:
            levels[step.node] = latest.get(step.node, levels[step.node])
        for place, operand in enumerate(step.operands):
            allowed = levels[step.node] - must_wait(step, place)
            latest[operand] = min(latest.get(operand, allowed), allowed)

    loops: dict[tuple[int, int], list[Step]] = {}
    for step in steps:
        loops.setdefault((levels[step.node], lengths[step.node]), []).append(step)
    return [Loop(length, loops[level, length]) for level, length in sorted(loops)]


def _fuse(outputs: Sequence[Node]) -> list[Step]:
    """A step for each node, except that a product with one user is folded into the sum that uses it."""
    nodes = [node for node in in_order(outputs) if node.inputs]
    users = Counter([*outputs, *(child for node in nodes for child in node.inputs)])
    steps: dict[Node, Step] = {}
    for node in nodes:
        op, operands = node.op, node.inputs
        elements = max([operand.size for operand in operands]) if op in REDUCING else node.size
        if op is Op.MATRIX_VECTOR:
            operands = (*operands, ZERO)
        elif op is Op.SUM or op is Op.ADD:
            for product, other in zip(node.inputs, reversed(node.inputs), strict=True):
                if users[product] > 1 or product.size != elements:
                    continue
                if product.op is Op.MATRIX_VECTOR and op is Op.ADD:
                    op, operands = Op.MATRIX_VECTOR, (*product.inputs, other)
                elif product.op is Op.MULTIPLY and op is Op.ADD:
                    op, operands = Op.MULTIPLY_ADD, (*product.inputs, other)
                elif product.op is Op.MULTIPLY and product.inputs[0].size == product.inputs[1].size:
                    op, operands = Op.DOT, product.inputs
                else:
                    continue
                del steps[product]
                break
        steps[node] = Step(node, op, operands, elements)
    return list(steps.values())
