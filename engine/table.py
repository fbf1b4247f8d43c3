"""A table of data, as models read it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from engine.arrays import Floats, Integers


@dataclass(frozen=True)
class Labels:
    """A column of labels: row `i` holds `names[codes[i]]`. Every name occurs."""

    codes: Integers
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)


Column = Floats | Labels  # numbers have shape (rows,), or (rows, width) for a matrix


@dataclass(frozen=True)
class Table:
    """Columns of one length. A missing number is NaN and a missing label has code -1."""

    columns: Mapping[str, Column]

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values()), ()))


def number_label(value: float) -> str:
    """How a number reads as a label: 3.0 is `3`."""
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e16 else repr(float(value))


def as_labels(column: Column) -> Labels:
    """A column as groups; numbers become labels in numeric order."""
    if isinstance(column, Labels):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return Labels(codes, tuple(map(number_label, values.tolist())))
