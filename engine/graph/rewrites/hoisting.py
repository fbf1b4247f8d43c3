"""Moves work out of the rows: onto the groups that they repeat, or onto a scalar."""

from collections.abc import Callable
from functools import cache

import numpy as np

from engine.graph import build
from engine.graph.nodes import ELEMENTWISE, Node
from engine.kernels.opcodes import Op


def hoister() -> Callable[[Node], Node]:
    @cache
    def repeats_all(at: Node, size: int) -> bool:
        # An element that no row uses might be one at which the function is undefined.
        return size < at.size and bool(np.bincount(at.value, minlength=size).all())

    def hoist(node: Node) -> Node:
        if node.size == 1 or node.op not in ELEMENTWISE:
            return node
        if node.op is Op.DIVIDE and node.inputs[1].size == 1:
            node = build.multiply(node.inputs[0], build.divide(1.0, node.inputs[1]))
            if node.op is not Op.MULTIPLY:
                return node
        vectors = [child for child in node.inputs if child.size > 1]
        if any(child.op is not Op.GATHER for child in vectors):
            return node
        source, at = vectors[0].inputs
        alike = all(child.inputs[1] is at and child.inputs[0].size == source.size for child in vectors)
        if not (alike and repeats_all(at, source.size)):
            return node
        return build.gather(build.remake(node, [c.inputs[0] if c.size > 1 else c for c in node.inputs]), at)

    return hoist
