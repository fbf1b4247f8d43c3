"""What a column of text means: numbers, however they are spelled, or labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import polars as pl

from engine.arrays import Floats, Integers
from engine.errors import Caveat, InvalidInput
from engine.table import Column, Labels
from service.datasets.dates import iso_dates
from service.datasets.numbers import IDENTIFIER, MISSING, Readings, read_numbers
from service.datasets.options import DecimalMark, ReadOptions

PADDING = " \t\n\0\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"


class Text(NamedTuple):
    """A column's distinct spellings, in the order in which they first occur, and which of them each row has."""

    spellings: pl.Series
    codes: Integers  # -1 for an empty cell

    @classmethod
    def of(cls, cells: pl.Series) -> Text:
        spellings = cells.drop_nulls().unique(maintain_order=True)
        codes = cells.cast(pl.Enum(spellings)).to_physical().cast(pl.Int64).fill_null(-1)
        return cls(spellings, codes.to_numpy())

    def per_row(self, per_spelling: pl.Series, empty: float) -> np.ndarray:
        return np.append(per_spelling.fill_null(empty).to_numpy(), empty)[self.codes]


def to_labels(text: Text) -> Labels:
    """Spellings that are null are missing, and equal ones are one label."""
    names = text.spellings.drop_nulls().unique().sort()
    ranks = text.spellings.rank("dense").cast(pl.Int64) - 1
    return Labels(text.per_row(ranks, -1), tuple(names))


@dataclass
class Interpreter:
    """Reads the text columns of one file, and collects what the caller should know of them."""

    options: ReadOptions
    row_numbers: Integers
    point_is_usual: bool = True  # in files of this kind
    marks_seen: set[DecimalMark] = field(default_factory=set)  # in numbers that leave no doubt
    warnings: list[Caveat] = field(default_factory=list)

    def columns(self, cells: Mapping[str, pl.Series]) -> dict[str, Column]:
        """For CSV, where everything is text. All at once, because one column's decimal mark settles another's."""
        texts = {name: self._tidy(column) for name, column in cells.items()}
        readings = {name: read_numbers(texts[name].spellings) for name in texts if name not in self.options.labels}
        self.marks_seen.update(*(reading.marks for reading in readings.values() if len(reading.marks) == 1))
        return {
            name: self._column(name, text, readings[name]) if name in readings else to_labels(text)
            for name, text in texts.items()
        }

    def declared_labels(self, name: str, cells: pl.Series) -> Column:
        """For a Parquet column of strings, which is labels unless it is numbers that went wrong."""
        if name in self.options.labels or name in self.options.numbers:
            return self.columns({name: cells})[name]
        text = self._tidy(cells)
        self._check_for_stray_words(name, text, read_numbers(text.spellings))
        return to_labels(text)

    def _tidy(self, cells: pl.Series) -> Text:
        text = Text.of(cells)
        spellings = text.spellings.str.strip_chars(PADDING).str.normalize("NFC")
        return text._replace(spellings=spellings.set(spellings.is_in(["", *self.options.missing_values]), None))

    def _column(self, name: str, text: Text, readings: Readings) -> Column:
        lower_case = text.spellings.str.to_lowercase()
        if lower_case.filter(readings.is_filled).is_in(["true", "false"]).all():
            return text.per_row(lower_case.replace_strict({"true": 1.0, "false": 0.0}, default=None), np.nan)

        is_forced = name in self.options.numbers
        dates = None if is_forced else iso_dates(name, text.spellings.set(~readings.is_filled, None), self.options)
        if dates is not None:
            return to_labels(text._replace(spellings=dates))
        if not (readings.is_number | ~readings.is_filled).all():
            self._check_for_stray_words(name, text, readings)
            return self._labels(name, text)
        if not is_forced and readings.unit:
            raise InvalidInput(
                f"{self._cite(name, text, readings.is_filled)}, a number with a unit. Send numbers={quote(name)} "
                f"to read the numbers and drop {readings.unit!r}, or labels={quote(name)} if these name groups."
            )
        is_identifier = text.spellings.str.contains(IDENTIFIER)
        if not is_forced and is_identifier.any() and not text.spellings.str.contains(r"\d[.,]\d").any():
            self.warn(
                "read-as-labels",
                f"{self._cite(name, text, is_identifier)}, so the column was read as labels. "
                f"Send numbers={quote(name)} if it holds amounts.",
            )
            return self._labels(name, text)
        return self._numbers(name, text, readings)

    def _numbers(self, name: str, text: Text, readings: Readings) -> Floats:
        point, comma = readings.by_mark["point"], readings.by_mark["comma"]
        marks = readings.marks
        if mark := self.options.decimal:
            if mark not in marks:
                misfits = readings.is_filled & readings.by_mark[mark].is_null()
                raise InvalidInput(f"{self._cite(name, text, misfits)}, which has no decimal {mark}.", "decimal")
        elif not marks:
            raise InvalidInput(
                f"{self._cite(name, text, readings.is_filled & point.is_null())}, with a decimal comma. "
                f"{self._cite(name, text, readings.is_filled & comma.is_null())}, with a decimal point. "
                f"Use one mark throughout the column, or send labels={quote(name)} if these are not amounts."
            )
        elif len(marks) == 1 or point.equals(comma):
            mark = marks.pop()
        elif len(hints := self._hints(text)) == 1:
            (mark,) = hints
        else:
            raise InvalidInput(
                f"{self._cite(name, text, point != comma)}, where the mark may stand before decimals or between "
                "thousands. Send decimal=point or decimal=comma."
            )
        return text.per_row(readings.by_mark[mark], np.nan)

    def _hints(self, text: Text) -> set[DecimalMark]:
        """What the rest of the file suggests for a column in which every number reads both ways."""
        is_usual = self.point_is_usual and not text.spellings.str.contains(",").any()
        return self.marks_seen | {"point"} if is_usual else self.marks_seen

    def _check_for_stray_words(self, name: str, text: Text, readings: Readings) -> None:
        """Refuse to make labels of a column in which half the cells, or half the spellings, are numbers."""
        is_numeric = readings.is_filled & (readings.is_number | readings.is_nearly_a_number)
        is_stray = readings.is_filled & ~readings.is_number
        is_word = readings.is_filled & ~is_numeric
        is_mostly_numeric = is_numeric.any() and (
            is_numeric.sum() >= is_word.sum() or text.per_row(is_numeric, 0).sum() >= text.per_row(is_word, 0).sum()
        )
        if is_stray.any() and (is_mostly_numeric or name in self.options.numbers):
            row, spelling = self._first(text, is_stray)
            raise InvalidInput(
                f"{self._cite(name, text, is_stray)}, which is not a number as others in the column are. Correct it, "
                f"or send missing_values={quote(spelling)} if it means that there is no value, skip_rows={row} "
                f"if the row is not data, or labels={quote(name)} if the column holds labels."
            )
        if is_numeric.any():
            self.warn(
                "read-as-labels",
                f"{self._cite(name, text, is_numeric)}, but the column was read as labels. "
                f"Send numbers={quote(name)} if it holds amounts.",
            )

    def _labels(self, name: str, text: Text) -> Labels:
        is_missing = text.spellings.str.to_lowercase().is_in(MISSING).fill_null(False)
        if is_missing.any():
            self.warn(
                "read-as-missing",
                f"{self._cite(name, text, is_missing)}, which was read as missing. "
                f"Send labels={quote(name)} if it is a label.",
            )
        spellings = text.spellings.set(is_missing, None)
        if self.options.letter_case != "keep":
            merged = spellings.to_frame().select(pl.first().first().over(pl.first().str.to_lowercase())).to_series()
            is_variant = merged != spellings
            if is_variant.any() and not self.options.letter_case:
                raise InvalidInput(
                    f"{self._cite(name, text, is_variant)}, and an earlier row has {merged.filter(is_variant)[0]!r}. "
                    "Send letter_case=ignore if they are one label, or letter_case=keep if they are two."
                )
            spellings = merged
        return to_labels(text._replace(spellings=spellings))

    def _first(self, text: Text, where: pl.Series) -> tuple[int, str]:
        """The first row whose spelling is among those marked, and enough of that spelling to know it by."""
        code = where.arg_true()[0]
        return int(self.row_numbers[np.argmax(text.codes == code)]), text.spellings[code][:60]

    def _cite(self, name: str, text: Text, where: pl.Series) -> str:
        row, spelling = self._first(text, where)
        return f"Row {row} of column {name!r} has {spelling!r}"

    def warn(self, code: str, message: str) -> None:
        self.warnings.append({"code": code, "message": message})
