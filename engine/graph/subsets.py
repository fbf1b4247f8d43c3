"""Computes a vector at some of its rows only, by taking those rows of the data under it."""

from engine.arrays import Integers
from engine.graph import build
from engine.graph.nodes import ELEMENTWISE, Node
from engine.kernels.opcodes import Op


def row_nodes(root: Node) -> list[Node]:
    """The vectors under the root whose row i makes its row i, each after its inputs."""
    ordered: dict[Node, None] = {}
    stack = [root]
    while stack:
        inputs = stack[-1].inputs if stack[-1].op in ELEMENTWISE else ()
        waiting = [child for child in inputs if child.size > 1 and child not in ordered]
        if waiting:
            stack += waiting
        else:
            ordered[stack.pop()] = None
    return list(ordered)


class Subset:
    """Takes the same rows of any number of vectors, which go on sharing what they shared."""

    def __init__(self, rows: Integers) -> None:
        self.at = build.positions(rows)
        self._taken: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        if root.size == 1:
            return root
        for node in row_nodes(root):
            if node not in self._taken:
                self._taken[node] = self._take(node)
        return self._taken[root]

    def _take(self, node: Node) -> Node:
        if node.op in ELEMENTWISE:
            return build.remake(node, [self._taken.get(child, child) for child in node.inputs])
        if node.op is Op.MATRIX_VECTOR:
            return build.matrix_vector(node.inputs[0], build.matrix(node.inputs[1].value[:, self.at.value]))
        return build.gather(node, self.at)
