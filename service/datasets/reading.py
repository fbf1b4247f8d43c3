"""A file of either kind as a table. Importing this imports Polars."""

from pathlib import Path

from engine.errors import InvalidInput
from engine.limits import Limits
from service.datasets.csv_file import read_csv
from service.datasets.options import ReadOptions
from service.datasets.parquet_file import read_parquet
from service.datasets.shape import Reading


def read_table(path: Path, options: ReadOptions, limits: Limits) -> Reading:
    """The first bytes tell the kind, as callers seldom send a true Content-Type."""
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PK\x03\x04":
        raise InvalidInput("The file is a workbook or a zip archive. Save the table as CSV UTF-8 and send that.")
    return (read_parquet if signature == b"PAR1" else read_csv)(path, options, limits)
