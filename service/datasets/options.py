"""The options that settle what a file leaves open."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from service.schema import LARGEST_EXACT_INTEGER

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ","}  # the comma last: it also occurs in numbers

Encoding = Literal[
    "utf-8", "utf-16", "windows-1250", "windows-1251", "windows-1252", "macintosh", "cp932", "cp949", "gb18030", "big5"
]
DecimalMark = Literal["point", "comma"]
RowNumber = Annotated[int, Field(ge=1, le=LARGEST_EXACT_INTEGER)]


class ReadOptions(BaseModel):
    """Few files need any of these. Rows are counted from 1, as a spreadsheet shows them."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    encoding: Encoding = "utf-8"
    """The text encoding of a CSV file."""
    separator: Literal["comma", "semicolon", "tab", "pipe"] | None = None
    """What stands between cells. By default, the one that splits the first rows most evenly."""
    decimal: DecimalMark | None = None
    """The decimal mark; the other one may separate thousands. By default, the one that the numbers show."""
    header_row: RowNumber | None = None
    """The row that holds the column names. By default, the first below any title."""
    last_row: RowNumber | None = None
    """The last row of data, if totals or notes follow it."""
    skip_rows: list[RowNumber] = []
    """Rows that are not data, such as a row of units."""
    missing_values: list[str] = []
    """More spellings of a missing value, such as `-999` or `pending`."""
    labels: list[str] = []
    """Columns to read as labels, as they are written."""
    numbers: list[str] = []
    """Columns to read as numbers, in spite of leading zeros or of a unit in the cells."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read a date such as 01/02/2024."""
    letter_case: Literal["keep", "ignore"] | None = None
    """Whether `North` and `north` in one column are two labels (`keep`) or one (`ignore`)."""
