"""Evaluates a graph in NumPy at many points at once: for draws, where no gradient is needed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from engine.arrays import Floats
from engine.graph.nodes import ELEMENTWISE, STRUCTURAL, Node, in_order, leaf_value

_VALUES_AT_ONCE = 1 << 19  # in one temporary; a larger batch is taken in slices


def evaluate(roots: Sequence[Node], inputs: Mapping[Node, Floats]) -> list[Floats]:
    """Each input has shape (size, batch), or (size, 1) if it is the same throughout; each result (size, batch)."""
    nodes = in_order(roots, inputs)
    batch = max((values.shape[1] for values in inputs.values()), default=1)
    step = max(1, _VALUES_AT_ONCE // max((node.size for node in nodes if node not in inputs), default=1))
    if step >= batch:
        results = _evaluate(nodes, roots, inputs)
        return [each if each.shape[1] == batch else np.broadcast_to(each, (len(each), batch)) for each in results]
    results = [np.empty((root.size, batch)) for root in roots]
    for start in range(0, batch, step):
        part = {node: each[:, start : start + step] if each.shape[1] > 1 else each for node, each in inputs.items()}
        for result, values in zip(results, _evaluate(nodes, roots, part), strict=True):
            result[:, start : start + step] = values
    return results


def _evaluate(nodes: list[Node], roots: Sequence[Node], inputs: Mapping[Node, Floats]) -> list[Floats]:
    last_user: dict[Node, Node | None] = {child: node for node in nodes if node not in inputs for child in node.inputs}
    last_user.update(dict.fromkeys(roots))
    values: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            if node in inputs:
                values[node] = inputs[node]
                continue
            arguments = [values[child] for child in node.inputs]
            if node.op in ELEMENTWISE:
                values[node] = ELEMENTWISE[node.op](*arguments)
            elif arguments:
                values[node] = STRUCTURAL[node.op](node.size, *arguments)
            else:
                values[node] = leaf_value(node)
            for child in node.inputs:
                if last_user[child] is node:
                    values[child] = None
    return [values[root] for root in roots]
