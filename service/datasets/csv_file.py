"""A CSV file as a table. It is read in blocks, so that its text is never all in memory."""

import csv
import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import polars as pl

from engine.arrays import Integers
from engine.errors import InvalidInput
from engine.limits import Limits
from engine.table import Column, Labels, Table
from service.datasets.cells import PADDING, Interpreter
from service.datasets.layout import Layout, Row, find_layout, split_rows
from service.datasets.numbers import PlainNumbers
from service.datasets.options import ReadOptions
from service.datasets.shape import Reading, check_size, column_names

HEAD_LINES = 200
HEAD_CHARACTERS = 2**20
BLOCK_CHARACTERS = 2**22  # also the longest line
_is_total = re.compile(r"(?i)((grand |sub ?)?total[se]?|sum|summe|gesamt|totaal|average|итого|合计|合計) ?:?").fullmatch


class _Block(NamedTuple):
    row_numbers: Integers
    cells: pl.DataFrame  # trimmed text, null where empty, with a column for each cell of the header


def read_csv(path: Path, options: ReadOptions, limits: Limits) -> Reading:
    try:
        with path.open(encoding="utf-8-sig" if options.encoding == "utf-8" else options.encoding) as file:
            layout = find_layout(_head(file, options), options)
            check_size(0, len(layout.header), limits)
            return _CsvFile(file, layout, options, limits).read()
    except UnicodeError:
        raise InvalidInput(
            f"The file is neither whole Parquet nor text in {options.encoding}. Save it as CSV UTF-8, or name its "
            "encoding: Excel's plain CSV is often encoding=windows-1252, and its Unicode Text encoding=utf-16."
        ) from None
    except csv.Error as error:
        raise InvalidInput(f"The file is not valid CSV ({error}). Is a quotation mark left open?") from None


def _lines(file: TextIO, characters: int) -> list[str]:
    """About so many characters, in whole lines."""
    lines = file.readlines(characters)
    if lines and len(lines[-1]) > BLOCK_CHARACTERS:
        raise InvalidInput(f"The file has a line longer than the limit of {BLOCK_CHARACTERS:,} characters.")
    return lines


def _head(file: TextIO, options: ReadOptions) -> list[str]:
    return _lines(file, HEAD_CHARACTERS)[: options.last_row][: HEAD_LINES + (options.header_row or 0)]


def _has_values(column: Column) -> bool:
    return isinstance(column, Labels) or not np.isnan(column).all()


@dataclass
class _CsvFile:
    file: TextIO
    layout: Layout
    options: ReadOptions
    limits: Limits

    def read(self) -> Reading:
        names = column_names(self.layout.header, self.options)
        as_text = {name for name in names if name in self.options.labels}
        row_numbers, numbers, texts = self._gather(names, as_text)
        if any(len(cells) < len(row_numbers) for cells in texts.values()):
            del numbers  # a column turned out to be text after its first block, whose spellings are gone
            row_numbers, numbers, texts = self._gather(names, set(texts))

        interpreter = Interpreter(self.options, row_numbers, point_is_usual=self.layout.separator != ";")
        interpreter.marks_seen.update(column.mark for column in numbers.values() if column.mark)
        if self.layout.title_rows:
            interpreter.warn(
                "title-skipped",
                f"The column names were taken from row {self.layout.header_row}, and the rows above it were left out. "
                "Send header_row if that is wrong.",
            )
        columns: dict[str, Column] = {name: column.values for name, column in numbers.items()}
        columns |= interpreter.columns(texts)
        # A separator at the end of each row leaves a column with neither name nor values.
        kept = [
            name
            for name, heading in zip(names, self.layout.header, strict=True)
            if heading or _has_values(columns[name])
        ]
        return Reading(Table({name: columns[name] for name in kept}), interpreter.warnings)

    def _gather(
        self, names: list[str], as_text: set[str]
    ) -> tuple[Integers, dict[str, PlainNumbers], dict[str, pl.Series]]:
        """The rows' numbers, the columns that are plainly numbers, and the others from where they stop being so."""
        row_numbers: list[Integers] = []
        numbers = {name: PlainNumbers(self.options) for name in names if name not in as_text}
        texts: defaultdict[str, list[pl.Series]] = defaultdict(list)
        for block in self._blocks():
            row_numbers.append(block.row_numbers)
            check_size(sum(map(len, row_numbers)), len(names), self.limits)
            for name, cells in zip(names, block.cells, strict=True):
                if name not in numbers or not numbers[name].take(cells):
                    numbers.pop(name, None)
                    texts[name].append(cells)
        if not row_numbers:
            raise InvalidInput(f"The file has column names in row {self.layout.header_row}, but no data below them.")
        self._refuse_totals(block)
        return np.concatenate(row_numbers), numbers, {name: pl.concat(blocks) for name, blocks in texts.items()}

    def _refuse_totals(self, block: _Block) -> None:
        row = int(block.row_numbers[-1])
        first_cell = next(cell for cell in block.cells.row(-1) if cell)
        if _is_total(first_cell) and not self.options.last_row:
            raise InvalidInput(
                f"The last row, {row}, begins with {first_cell!r}, so it may sum up the others. "
                f"Send last_row={row - 1} to leave it out, or last_row={row} if it is data."
            )

    def _blocks(self) -> Iterator[_Block]:
        """The rows of data, without those that are empty or that the options leave out."""
        self.file.seek(0)
        row = sum(1 for _ in itertools.islice(split_rows(self.file, self.layout.separator), self.layout.header_row))
        while row < (self.options.last_row or np.inf) and (lines := _lines(self.file, BLOCK_CHARACTERS)):
            cells = self._split_regular(lines) if self._is_regular(lines) else self._split_irregular(lines, row + 1)
            row_numbers = np.arange(row + 1, row + 1 + cells.height)
            row += cells.height
            cells = cells.select(pl.all().str.strip_chars(PADDING).replace("", None))
            is_filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
            is_kept = is_filled & ~np.isin(row_numbers, self.options.skip_rows)
            is_kept &= row_numbers <= (self.options.last_row or row)
            if is_kept.any():
                yield _Block(row_numbers[is_kept], cells.filter(is_kept))

    @property
    def _schema(self) -> pl.Schema:
        return pl.Schema({f"column_{index}": pl.String() for index in range(len(self.layout.header))})

    def _is_regular(self, lines: list[str]) -> bool:
        """Whether each line is one full row, with quotes only around whole cells."""
        series, separator = pl.Series(lines), self.layout.separator
        if series.str.contains('"', literal=True).any():
            cell = f'("([^"]|"")*"|[^"{separator}]*)'
            if not series.str.contains(f"^{cell}([{separator}]{cell})*\n?$").all():
                return False
            series = series.str.replace_all('"[^"]*"', "")
        return (series.str.count_matches(separator, literal=True) == len(self.layout.header) - 1).all()

    def _split_regular(self, lines: list[str]) -> pl.DataFrame:
        # A header of our own, so that Polars takes no first line for a blank to skip or for a compressed file.
        header = self.layout.separator.join(self._schema) + "\n"
        return pl.read_csv("".join([header, *lines]).encode(), separator=self.layout.separator, schema=self._schema)

    def _split_irregular(self, lines: list[str], first_row: int) -> pl.DataFrame:
        """Row by row, because Polars pads a short row in silence and cannot say which row is too long."""
        separator, pending = self.layout.separator, iter(lines)
        # Strict, or a quote left open would swallow rows; but spaces may follow a quote as they may any cell.
        unpad = partial(re.compile(f'" +(?=[{separator}]|$)').sub, '"')
        source = map(unpad, itertools.chain(pending, self.file))  # a quoted cell may run on past the block's end
        rows: list[Row] = []
        try:
            for cells in split_rows(source, separator, strict=True):
                rows.append(self._fit(cells, first_row + len(rows)))
                if not operator.length_hint(pending):
                    break
        except csv.Error:
            raise InvalidInput(
                f"Row {first_row + len(rows)} has a quotation mark that is not closed at the end of its cell."
            ) from None
        return pl.DataFrame(rows, schema=self._schema, orient="row")

    def _fit(self, cells: Row, row: int) -> Row:
        """The row at the header's width, if that loses nothing and leaves no doubt about which cell is which."""
        header = self.layout.header
        if len(cells) == len(header):
            return cells
        named = max(place for place, heading in enumerate(header, 1) if heading)
        is_wanted = row not in self.options.skip_rows and row <= (self.options.last_row or row)
        if is_wanted and "".join(cells if len(cells) < named else cells[len(header) :]).strip(PADDING):
            raise InvalidInput(
                f"The header in row {self.layout.header_row} has {named} cells, but row {row} has {len(cells)}. "
                f"A cell that holds {self.layout.separator!r} needs quotes around it, and an empty one "
                f"needs its separator. If the row is not data, send skip_rows={row} or last_row={row - 1}."
            )
        return (cells + [""] * len(header))[: len(header)]
