"""Where the table stands in a CSV file: its separator, and its header below whatever title comes first."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from engine.errors import InvalidInput
from service.datasets.options import SEPARATORS, ReadOptions

Row = list[str]

_is_number = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?").fullmatch


class Layout(NamedTuple):
    separator: str
    header_row: int  # counted from 1
    header: Row
    title_rows: int  # rows above the header that hold something


def split_rows(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_layout(head: list[str], options: ReadOptions) -> Layout:
    """Judge from `head`, the file's first lines."""
    separators = [SEPARATORS[options.separator]] if options.separator else list(SEPARATORS.values())
    if not any(line.strip("".join(separators) + ' \n"') for line in head):
        raise InvalidInput("The file is empty. Send it as the body, as `curl --data-binary @file` does.")
    readings = {mark: [[cell.strip() for cell in row] for row in split_rows(head, mark)] for mark in separators}
    below_title = (options.header_row or 1) - 1
    separator = max(separators, key=lambda mark: _evenness(readings[mark][below_title:]))
    if not options.separator and separator == "," and _is_one_column_with_decimal_commas(readings[","]):
        separator = ";"
    rows = readings[separator]

    if options.header_row is None:
        index = _header_index(rows)
        if all(_is_number(cell) for cell in rows[index] if cell):
            raise InvalidInput(
                f"Row {index + 1} holds numbers where the column names should be. Add a row of names above it or, "
                f"if these are the names, send header_row={index + 1}."
            )
        return Layout(separator, index + 1, rows[index], sum(map(any, rows[:index])))
    if options.header_row > len(rows) or not any(rows[below_title]):
        raise InvalidInput(f"There are no column names in row {options.header_row}.", "header_row")
    return Layout(separator, options.header_row, rows[below_title], 0)


def _usual_width(rows: list[Row]) -> int:
    """The commonest number of cells among the rows that have several."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _evenness(rows: list[Row]) -> int:
    """How many rows split into the usual number of cells, or 0 if the lower half mostly does not split."""
    filled = [row for row in rows if any(row)]
    lower_half = filled[len(filled) // 2 :]
    if 2 * sum(len(row) > 1 for row in lower_half) < len(lower_half):
        return 0
    width = _usual_width(filled)
    return sum(len(row) == width for row in filled)


def _is_one_column_with_decimal_commas(rows: list[Row]) -> bool:
    """Whether a lone name stands above rows such as `12,5`."""
    split = [row for row in rows if len(row) > 1]
    return bool(split) and len(rows[0]) <= 1 and all(len(row) == 2 and _is_number(",".join(row)) for row in split)


def _has_number(row: Row) -> bool:
    return any(map(_is_number, row))


def _header_index(rows: list[Row]) -> int:
    """The first row that names as many columns as any row fills: titles and group headings leave gaps."""
    width = _usual_width(rows) if _evenness(rows) else 1
    # A first column of row names often has no name, so that cell always counts.
    fullness = [1 + sum(map(bool, row[1:width])) if any(row) else 0 for row in rows]
    most = max(fullness)
    first = fullness.index(most)
    if _has_number(rows[first]):
        # This is probably data already, and the header has an unnamed column.
        above = [i for i in range(first) if 2 * fullness[i] > most and not _has_number(rows[i])]
        if above:
            return above[-1]

    # Above one or two columns a title is as full as the header, and only the empty row after it gives it away.
    gap = next((i for i in range(first, len(rows)) if not fullness[i]), len(rows))
    after_gap = [i for i in range(gap, len(rows)) if fullness[i]][:2]
    is_table = gap > first + 1 and not _has_number(rows[first]) and all(map(_has_number, rows[first + 1 : gap]))
    if len(after_gap) == 2 and not is_table:
        header, data = after_gap
        if most <= 2 and fullness[header] == most and not _has_number(rows[header]) and _has_number(rows[data]):
            return header
    return first
