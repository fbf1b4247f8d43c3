"""Bounds on the size of a model and of its answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    rows: int = 5_000_000
    statements: int = 1_000
    expression_depth: int = 200
    parameters: int = 100_000
    stored_values: int = 500_000_000  # draws × parameters
