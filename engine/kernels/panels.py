"""A distribution as a table of polynomial panels, one to a row.

Within a panel, the local coordinate runs from -1 to 1. The first and last rows are empty panels that reach to ∓FAR,
so every number lies in some panel. Between any two panel ends of several tables, a product of their densities and
CDFs is a polynomial, so one Gauss rule on each such piece is right whatever their scales, tails or poles.
"""

import numpy as np

from engine.arrays import Floats
from engine.kernels.jit import inlined

ORDER = 16  # coefficients of a panel's density, and nodes of the Gauss rule, which is exact for density × CDF
NODES, WEIGHTS = np.polynomial.legendre.leggauss(ORDER)
FAR = 1e300

# Columns: the panel's ends; the mass below, inside and above it; and, in rising powers of the local coordinate,
# the mass so far in the panel and its derivative.
START, END, BELOW, MASS, ABOVE, CUMULATIVE = range(6)
DENSITY = CUMULATIVE + ORDER + 1
COLUMNS = DENSITY + ORDER


@inlined
def cumulative_at(table: Floats, row: int, local: float) -> float:
    total = 0.0
    for power in range(ORDER, -1, -1):
        total = total * local + table[row, CUMULATIVE + power]
    return total


@inlined
def density_at(table: Floats, row: int, local: float) -> float:
    """Per unit of the local coordinate."""
    total = 0.0
    for power in range(ORDER - 1, -1, -1):
        total = total * local + table[row, DENSITY + power]
    return total


@inlined
def locate(value: float, start: float, end: float) -> float:
    """The local coordinate of `value`, exact at both ends however narrow the span."""
    return ((value - start) - (end - value)) / (end - start)


@inlined
def find_row(table: Floats, value: float) -> int:
    low, high = 0, len(table) - 1
    while low < high:
        middle = (low + high) // 2
        if table[middle, END] <= value:
            low = middle + 1
        else:
            high = middle
    return low
