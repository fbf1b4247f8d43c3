"""A table of data, as models read it."""

import unicodedata
from collections.abc import Mapping, Set
from dataclasses import dataclass

import numpy as np

from engine.arrays import Floats, Integers
from engine.errors import InvalidInput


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
    if len(column) == 1:  # as when one row is predicted, where sorting would be most of the cost
        return Labels(np.zeros(1, np.int64), (number_label(column[0]),))
    values, codes = np.unique(column, return_inverse=True)
    return Labels(codes, tuple(map(number_label, values.tolist())))


def is_missing(column: Column) -> np.ndarray:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def select_columns(
    table: Table, names: Set[str], optional: Set[str] = frozenset(), drop_missing: bool = False
) -> Table:
    """The table that a model with these names reads: checked for missing values in them, or without those rows.

    A name in `names` that is no column's takes the one column, if any, that differs from it only in letter case.
    """
    columns = dict(table.columns)
    for name in sorted(names - columns.keys()):
        alike = [other for other in table.columns if _folded(other) == _folded(name)]
        if len(alike) == 1:
            columns[name] = columns[alike[0]]
    incomplete = np.zeros(table.rows, dtype=bool)
    for name in sorted((names | optional) & columns.keys()):
        missing = is_missing(columns[name]).reshape(table.rows, -1).any(axis=1)
        if missing.any() and not drop_missing:
            raise InvalidInput(
                f"Column `{name}` has no value in row {missing.argmax()} (the first row of data is 0), and in "
                f"{missing.sum():,} row(s) in all. "
                'Fill them in, or set `"missing": "drop"` to leave such rows out.'
            )
        incomplete |= missing
    if incomplete.all():
        raise InvalidInput("The table has no complete rows.")
    if not incomplete.any():
        return Table(columns)
    return select_rows(Table(columns), ~incomplete)


def select_rows(table: Table, rows: np.ndarray | slice) -> Table:
    return Table({name: _keep(column, rows) for name, column in table.columns.items()})


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _keep(column: Column, rows: np.ndarray | slice) -> Column:
    if not isinstance(column, Labels):
        return column[rows]
    codes = column.codes[rows]
    present = np.unique(codes[codes >= 0])
    return Labels(np.where(codes < 0, -1, np.searchsorted(present, codes)), tuple(column.names[i] for i in present))
