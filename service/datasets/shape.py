"""What holds for a table from any kind of file: its size, and the names of its columns."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from engine.errors import Caveat, InvalidInput
from engine.limits import Limits
from engine.table import Table
from service.datasets.options import ReadOptions

MOST_COLUMNS = 16_384  # as many as a spreadsheet has


class Reading(NamedTuple):
    table: Table
    warnings: list[Caveat]


def check_size(rows: int, values_per_row: int, limits: Limits) -> None:
    for what, count, limit, setting in [
        ("rows", rows, limits.rows, " (BAYESD_MAX_ROWS)"),
        ("columns", values_per_row, MOST_COLUMNS, ""),
        ("cells", rows * values_per_row, limits.stored_values, " (BAYESD_MAX_STORED_VALUES)"),
    ]:
        if count > limit:
            raise InvalidInput(f"The file has more {what} than the limit of {limit:,}{setting}.")


def column_names(header: Sequence[str], options: ReadOptions) -> list[str]:
    """The names as they would be typed in a model. A column that has none is called by its place: `column_1`."""
    names = [
        " ".join(unicodedata.normalize("NFC", heading).split()) or f"column_{place}"
        for place, heading in enumerate(header, 1)
    ]
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidInput(f"{count} columns are called {name[:60]!r}. Give each a name of its own.")
    for option, chosen in [("labels", options.labels), ("numbers", options.numbers)]:
        for name in chosen:
            if name not in names:
                raise InvalidInput(f"The file has no column {name!r}. It has: {', '.join(names)[:500]}.", option)
    if both := set(options.labels) & set(options.numbers):
        raise InvalidInput(f"Column {min(both)!r} cannot be both labels and numbers.", "numbers")
    return names
