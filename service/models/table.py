"""A table of data in a request: by columns, by rows, or as a stored dataset."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, WithJsonSchema

from engine.errors import InvalidInput, inside
from engine.table import Column, Labels, Table, number_label
from service.operations.base import Context
from service.schema import RequestSchema

# Cells are checked a column at a time, as they become arrays: several times quicker than one by one in Pydantic.
Cell = Annotated[Any, WithJsonSchema({"description": "A number, a label, a list of numbers, or null if missing."})]

_NUMBERS = {float, int, type(None)}


class TableSchema(RequestSchema):
    """A table. Give one of `columns`, `rows` and `dataset`."""

    columns: dict[str, list[Cell]] | None = None
    """Each column's values, by name: all numbers, all labels, or all lists of one length."""
    rows: Annotated[list[dict[str, Cell]], Field(fail_fast=True)] | None = None
    """Each row's values, by column name."""
    dataset: str | None = None
    """The id of an uploaded dataset."""
    missing: Literal["refuse", "drop"] = "refuse"
    """What to do with a row that lacks a value that the model uses. Dropped rows are counted in the result."""

    def build(self, context: Context) -> Table:
        """Paths in refusals start inside the table."""
        if [self.columns, self.rows, self.dataset].count(None) != 2:
            raise InvalidInput("Give exactly one of `columns`, `rows` and `dataset`.")
        if self.dataset is not None:
            return context.dataset(self.dataset)
        field, cells = ("rows", _by_column(self.rows)) if self.rows is not None else ("columns", self.columns or {})
        first, rows = next(((name, len(values)) for name, values in cells.items()), ("", 0))
        if not 0 < rows <= context.limits.rows:
            raise InvalidInput(f"The table has {rows:,} rows; it needs from 1 to {context.limits.rows:,}.", field)
        columns = {}
        for name, values in cells.items():
            if len(values) != rows:
                raise InvalidInput(
                    f"Lengths differ: `{name}` has {len(values)} values, and `{first}` {rows}.", field, name
                )
            try:
                columns[name] = _column(values)
            except _BadCell as bad:
                row, reason = bad.args
                with inside(field, *((name, row) if field == "columns" else (row, name))):
                    raise InvalidInput(f"Row {row} of column `{name}` {reason}.") from None
        return Table(columns)


class _BadCell(Exception):
    """Its arguments are the row, and what is wrong with it."""


def _by_column(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    if len(names) * len(rows) > 100 * sum(map(len, rows)):
        raise InvalidInput("The rows have hardly any column names in common.", "rows")
    return {name: [row.get(name) for row in rows] for name in names}


def _column(values: list[Any]) -> Column:
    kinds = set(map(type, values))
    if kinds <= _NUMBERS:
        return _numbers(values, 1)
    if kinds <= {str, type(None)}:
        names = sorted(set(values) - {None})
        codes = {None: -1} | {name: code for code, name in enumerate(names)}
        return Labels(np.fromiter(map(codes.__getitem__, values), np.int64, len(values)), tuple(names))
    first = next(value for value in values if value is not None)
    if type(first) is list and first:
        return _matrix(values, len(first))
    like_first = _NUMBERS if type(first) in _NUMBERS else {str, type(None)}
    row = next(row for row, value in enumerate(values) if type(value) not in like_first)
    if type(values[row]) is bool:
        raise _BadCell(row, "is true or false; write 1 or 0")
    if type(values[row]) in (str, int, float):
        shown = (
            f'the label "{values[row][:50]}"' if type(values[row]) is str else f"the number {number_label(values[row])}"
        )
        raise _BadCell(row, f"is {shown}, unlike those before it; a column is all numbers or all labels")
    raise _BadCell(row, "must be a number, a label, or a list of numbers like those before it")


def _matrix(rows: list[Any], width: int) -> Column:
    cells: list[Any] = []
    for number, row in enumerate(rows):
        if type(row) is not list or len(row) != width:
            raise _BadCell(number, f"must be a list of {width} numbers, like the first; a missing one is null")
        cells += row
    if not set(map(type, cells)) <= _NUMBERS:
        raise _BadCell(
            next(at for at, cell in enumerate(cells) if type(cell) not in _NUMBERS) // width, "must hold only numbers"
        )
    return _numbers(cells, width).reshape(-1, width)


def _numbers(cells: list[Any], width: int) -> np.ndarray:
    try:
        numbers = np.array(cells, dtype=float)
    except OverflowError:  # a whole number with hundreds of digits
        numbers = np.array([np.inf if cell and abs(cell) > 1e308 else 0.0 for cell in cells])
    for at in np.flatnonzero(~np.isfinite(numbers)).tolist():
        if cells[at] is not None:
            raise _BadCell(at // width, "is not a finite number")
    return numbers
