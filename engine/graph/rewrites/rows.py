"""Merges the rows of a sum that have the same data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Floats, Integers
from engine.graph import build
from engine.graph.nodes import ELEMENTWISE, Node
from engine.graph.subsets import Subset, row_nodes
from engine.kernels.opcodes import Op

_FEWEST_ROWS = 32  # fewer take no time anyway
_LEAST_SHRINKING = 3  # a weighted sum of logs costs about this many plain ones, which take one log in all
_SAMPLE = 4_096


def distinct_rows(columns: Sequence[NDArray[Any]], most: int) -> tuple[Integers, Integers] | None:
    """One row of each kind, and each row's kind; None if there are more kinds than `most`."""
    size = len(columns[0])
    samples = [column[:_SAMPLE] for column in columns[:4] if size > _SAMPLE and column.dtype.kind == "f"]
    if any(len(np.unique(sample)) > 0.98 * _SAMPLE for sample in samples):
        return None  # measurements: spare a million rows the sort
    kinds, count = np.zeros(size, dtype=np.int64), 1
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        if count > 1 and len(values) <= most:
            values, codes = np.unique(kinds * len(values) + codes, return_inverse=True)
        kinds, count = codes, len(values)
        if count > most:
            return None
    examples = np.empty(count, dtype=np.int64)
    examples[kinds] = np.arange(size)
    return examples, kinds


class RowMerger:
    def __init__(self) -> None:
        self._merges: dict[frozenset[Node], tuple[Subset, Integers] | None] = {}

    def merge(self, weights: Floats | float, vector: Node) -> tuple[Floats | float, Node]:
        """Weights and a vector with the same weighted sum, shorter if possible."""
        if vector.size < _FEWEST_ROWS:
            return weights, vector
        sources = [node for node in row_nodes(vector) if node.op not in ELEMENTWISE]
        if any(node.op not in (Op.CONSTANT, Op.GATHER, Op.MATRIX_VECTOR) for node in sources):
            return weights, vector
        leaves = list(dict.fromkeys(node if node.op is Op.CONSTANT else node.inputs[1] for node in sources))
        if frozenset(leaves) not in self._merges:
            columns = [column[: vector.size] for leaf in leaves for column in np.atleast_2d(leaf.value)]
            found = distinct_rows(columns, vector.size // _LEAST_SHRINKING)
            self._merges[frozenset(leaves)] = found and (Subset(found[0]), found[1])
        merge = self._merges[frozenset(leaves)]
        if merge is None:
            return weights, vector
        subset, kinds = merge
        summed = np.bincount(kinds, np.broadcast_to(weights, vector.size)).astype(float)
        return summed, build.expand(subset(vector), len(summed))
