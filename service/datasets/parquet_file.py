"""A Parquet file as a table. It is read in slices of rows, so that it is in memory only once."""

from pathlib import Path

import numpy as np
import polars as pl
from polars.datatypes import DataTypeClass

from engine.arrays import Floats
from engine.errors import InvalidInput
from engine.limits import Limits
from engine.table import Column, Table
from service.datasets.cells import Interpreter, Text, to_labels
from service.datasets.options import ReadOptions
from service.datasets.shape import Reading, check_size, column_names
from service.schema import LARGEST_EXACT_INTEGER

SLICE_VALUES = 2**20


def read_parquet(path: Path, options: ReadOptions, limits: Limits) -> Reading:
    try:
        return _read(pl.scan_parquet(path, glob=False), options, limits)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise InvalidInput("The Parquet file is damaged. With curl, send it by --data-binary, not --data.") from None


def _read(file: pl.LazyFrame, options: ReadOptions, limits: Limits) -> Reading:
    schema = file.collect_schema()
    names = column_names(schema.names(), options)
    rows = file.select(pl.len()).collect().item()
    check_size(rows, len(names), limits)
    if not rows:
        raise InvalidInput("The file has no rows.")

    shapes = {name: _cell_shape(file, index, name, options) for index, name in enumerate(names)}
    values_per_row = sum(shape[0] if shape else 1 for shape in shapes.values())
    check_size(rows, values_per_row, limits)
    numbers = {name: np.empty((rows, *shape)) for name, shape in shapes.items() if shape is not None}
    texts: dict[str, list[pl.Series]] = {name: [] for name in names if name not in numbers}
    step = SLICE_VALUES // values_per_row
    for start in range(0, rows, step):
        for name, cells in zip(names, file.slice(start, step).collect(), strict=True):
            if name in texts:
                texts[name].append(cells.cast(pl.String))
            else:
                _fill(numbers[name][start : start + step], cells, name, start + 1)

    interpreter = Interpreter(options, np.arange(1, rows + 1))
    columns: dict[str, Column] = dict(numbers)
    for name, dtype in zip(names, schema.dtypes(), strict=True):
        if name in texts:
            cells = pl.concat(texts.pop(name))
            is_text = dtype == pl.String or name in options.numbers
            columns[name] = interpreter.declared_labels(name, cells) if is_text else to_labels(Text.of(cells))
    return Reading(Table({name: columns[name] for name in names}), interpreter.warnings)


def _cell_shape(file: pl.LazyFrame, index: int, name: str, options: ReadOptions) -> tuple[int, ...] | None:
    """() for numbers, (width,) for a matrix and None for labels."""
    dtype, cells = file.collect_schema().dtypes()[index], pl.nth(index)
    if isinstance(dtype, pl.List | pl.Array) and _is_numeric(dtype.inner) and name not in options.labels:
        lists = file.select(cells.cast(pl.List(pl.Float64))).drop_nulls().head(1).collect().to_series()
        return (max(1, len(lists[0])) if len(lists) else 1,)
    if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
        raise InvalidInput(
            f"Column {name!r} has the type {dtype}. A column holds numbers, labels, dates or lists of numbers."
        )
    if not _is_numeric(dtype) or name in options.labels:
        return None
    if dtype in (pl.Int64, pl.UInt64) and name not in options.numbers:
        # Identifiers so long that doubles would merge them.
        largest = file.select(cells.cast(pl.Float64).abs().max()).collect().item()
        if (largest or 0) > LARGEST_EXACT_INTEGER:
            return None
    return ()


def _is_numeric(dtype: pl.DataType | DataTypeClass) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def _fill(target: Floats, cells: pl.Series, name: str, first_row: int) -> None:
    if target.ndim == 2:
        width = target.shape[1]
        lists = cells.cast(pl.List(pl.Float64))
        if len(misfits := (lists.list.len() != width).arg_true()):
            raise InvalidInput(
                f"Row {first_row + misfits[0]} of column {name!r} has a list of {len(lists[misfits[0]])} numbers. "
                f"Every list in the column must have {width}."
            )
        target[:] = lists.list.to_array(width).to_numpy()
        target[lists.is_null().to_numpy()] = np.nan
    else:
        target[:] = cells.cast(pl.Float64).to_numpy()
    if len(infinite := np.nonzero(np.isinf(target))[0]):
        raise InvalidInput(f"Row {first_row + infinite[0]} of column {name!r} is infinite. Correct it or make it null.")
