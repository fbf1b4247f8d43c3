"""Passes that make a log density cheaper and leave its value alone. Each can be switched off, for the tests."""

from engine.graph import build
from engine.graph.nodes import Node
from engine.graph.rewrites.hoisting import hoister
from engine.graph.rewrites.linear import fuse_linear
from engine.graph.rewrites.sums import SumRewriter

PASSES = frozenset({"hoist", "sums", "squares", "rows", "linear"})


def optimise(value: Node, passes: frozenset[str] = PASSES) -> Node:
    if "hoist" in passes:
        [value] = build.substitute([value], {}, hoister())
    if "sums" in passes:
        [value] = build.substitute([value], {}, SumRewriter(squares="squares" in passes, rows="rows" in passes))
    return fuse_linear(value) if "linear" in passes else value
