"""Numbers as files spell them: a quick reading of the plain spellings, and a thorough one of all."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from engine.arrays import Floats
from service.datasets.options import DecimalMark, ReadOptions

# In lower case. The second list is left alone among labels, where "none" is as likely a dose or a plan.
MISSING = ["na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"]
_MISSING_AMONG_NUMBERS = [*MISSING, "none", "nil", "missing", "n.a.", "#null!", "-", "--", "–", "—", ".", "..", "?"]

# Digits that are a name rather than an amount: with leading zeros, or more of them than a double tells apart.
IDENTIFIER = r"^(0\d+|-?\d{16,})$"
# Numbers that tell nothing of the decimal mark: 1.234 and 1,234 may each be over a thousand.
_WHOLE_OR_THOUSANDS = r"^[-+]?(\d+|[1-9]\d{0,2}[.,]\d{3})$"

_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}  # decimal, thousands
_CURRENCY = r"^([-+]?)\p{Sc} ?| ?\p{Sc}$"
_UNIT = r"[\d.,] ?(%|[\p{L}°][\p{L}/°]{0,11}[23]?)$"
_NEARLY_A_NUMBER = r"^[^\p{L}\d]*\d+[.,]\d+\D{0,12}$|^[^\p{L}\d]{0,2}[\d.,]*\d ?[%\p{Sc}]?\)?$"


class PlainNumbers:
    """A column that is gathered block by block for as long as its cells could be nothing but numbers."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._bytes = bytearray()  # grows without a second copy
        self.mark = options.decimal  # None while all the numbers are whole

    @property
    def values(self) -> Floats:
        return np.frombuffer(self._bytes)

    def take(self, cells: pl.Series) -> bool:
        """Add the cells, or return False if they need the thorough reading."""
        if self._options.missing_values:
            cells = cells.set(cells.is_in(self._options.missing_values), None)
        mark = self.mark or ("comma" if cells.str.contains(",", literal=True).any() else "point")
        if mark == "comma" and cells.str.contains(".", literal=True).any():
            return False
        pointed = cells.str.replace(",", ".", literal=True) if mark == "comma" else cells
        numbers = pointed.cast(pl.Float64, strict=False)
        is_number = numbers.is_finite().fill_null(False)
        if not is_number.all():
            if not cells.filter(~is_number).str.to_lowercase().is_in(_MISSING_AMONG_NUMBERS).all():
                return False
            cells = cells.filter(is_number)
        if not cells.str.contains("[.,]").any():
            if cells.str.contains(IDENTIFIER).any():
                return False
        elif self.mark or not cells.str.contains(_WHOLE_OR_THOUSANDS).all():
            self.mark = mark
        else:
            return False
        self._bytes += numbers.to_numpy().data
        return True


def _parse(spellings: pl.Series, mark: DecimalMark) -> pl.Series:
    """The numbers that the spellings are under one decimal mark, and null for the rest."""
    decimal, thousands = _MARKS[mark]
    between = f"[{thousands} '’]"
    whole = rf"(\d*|[1-9]\d{{0,2}}({between}\d{{2}})*({between}\d{{3}})+)"  # groups of two are Indian lakhs
    is_valid = spellings.str.contains(rf"^[-+]?{whole}([{decimal}]\d*)?([eE][-+]?\d+)?$")
    bare = spellings.str.replace_all(between, "").str.replace(decimal, ".", literal=True)
    numbers = bare.cast(pl.Float64, strict=False)
    return pl.select(pl.when(is_valid & numbers.is_finite()).then(numbers)).to_series()


class Readings(NamedTuple):
    """Each spelling of a column, read as a number in both ways."""

    by_mark: Mapping[DecimalMark, pl.Series]
    is_filled: pl.Series
    is_nearly_a_number: pl.Series
    unit: str | None  # that stood in the cells

    @property
    def is_number(self) -> pl.Series:
        return self.by_mark["point"].is_not_null() | self.by_mark["comma"].is_not_null()

    @property
    def marks(self) -> set[DecimalMark]:
        """The decimal marks under which every cell is a number."""
        return {mark for mark, numbers in self.by_mark.items() if numbers.count() == self.is_filled.sum()}


def read_numbers(spellings: pl.Series) -> Readings:
    is_filled = ~spellings.str.to_lowercase().is_in(_MISSING_AMONG_NUMBERS).fill_null(True)
    plain = spellings.str.normalize("NFKC").str.replace("[−–]", "-")
    if plain.str.extract(r"(\p{Sc})").drop_nulls().n_unique() == 1:
        plain = plain.str.replace(_CURRENCY, "${1}")
    is_nearly_a_number = plain.str.contains(_NEARLY_A_NUMBER).fill_null(False)
    units = plain.filter(is_filled).str.extract(_UNIT)
    unit = units[0] if units.n_unique() == 1 else None
    if unit:
        plain = plain.str.strip_suffix(unit).str.strip_chars_end()
    return Readings({mark: _parse(plain, mark) for mark in _MARKS}, is_filled, is_nearly_a_number, unit)
