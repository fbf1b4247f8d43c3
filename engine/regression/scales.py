"""What the default prior is scaled to: how far each column varies on its own, once the others are accounted for."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from engine.arrays import Floats
from engine.regression.design import Block, Design, dense

_MOST_COLUMNS_COMPARED = 1_000  # their cross products are inverted
_LEAST_UNEXPLAINED = 1e-13  # of a column's variance; anything less is rounding
_ROUNDING = 1e-11  # residuals this small beside the outcome's spread mean a perfect fit


class Spreads(NamedTuple):
    columns: Floats
    redundant: int | None  # a column that the others determine
    fits_exactly: bool = False


def spread_of(values: Floats, centred: bool = True) -> float:
    """The sd, but half the gap if there are only two values: a rare label does not make a large effect likelier."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        return abs(high) or 1.0
    if (low == 0 or centred) and ((values == low) | (values == high)).all():
        return (high - low) / 2
    return float(values.std() if centred else np.sqrt(np.mean(values**2)))


def own_spreads(design: Design) -> Floats:
    return np.concatenate([[], *(_own_spreads(block, design.has_intercept) for block in design.blocks)])


def _own_spreads(block: Block, centred: bool) -> Floats:
    if block.codes is None:
        return np.array([spread_of(column, centred) for column in block.values.reshape(-1, block.size).T])
    return np.full(block.size, spread_of(block.values, centred=False) / 2)


def measure(design: Design, outcome: Floats | None) -> Spreads:
    """Each spread is divided by the root of its variance inflation factor.

    Otherwise the effect of `plan` in `year * plan`, which is its effect in year 0, would be shrunk to nothing.
    """
    spreads, first = own_spreads(design), int(design.has_intercept)
    if not first < design.size <= min(_MOST_COLUMNS_COMPARED, design.rows - 1):
        is_constant = outcome is not None and design.has_intercept and design.rows > 1 and not np.ptp(outcome)
        return Spreads(spreads, None, is_constant)
    matrix = design.matrix()
    products = dense(matrix.T @ matrix)
    lengths = np.sqrt(products.diagonal())
    lengths[lengths == 0] = 1
    root, failure = linalg.lapack.dpotrf(products / np.outer(lengths, lengths), lower=True)
    if failure or root.diagonal().min() ** 2 < _LEAST_UNEXPLAINED:
        return Spreads(spreads, failure - 1 if failure else int(root.diagonal().argmin()))
    inflation = np.square(linalg.lapack.dtrtri(root, lower=True)[0]).sum(axis=0)
    if first:  # overlap with the intercept does not count, since the intercept's own prior allows for it
        inflation *= 1 - root[:, 0] ** 2
        inflation[0] = 1
    if outcome is None:
        return Spreads(spreads / np.sqrt(inflation), None)
    residuals = centred = outcome - first * outcome.mean()
    for _ in range(2):  # the second pass removes the first's rounding
        residuals = residuals - matrix @ (linalg.cho_solve((root, True), matrix.T @ residuals / lengths) / lengths)
    fits_exactly = bool(np.linalg.norm(residuals) <= _ROUNDING * np.linalg.norm(centred))
    return Spreads(spreads / np.sqrt(inflation), None, fits_exactly)
