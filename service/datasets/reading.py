"""A file of either kind as a table. Its bytes tell the kind, as callers seldom send a true Content-Type."""

import os
from pathlib import Path
from zipfile import is_zipfile

from engine.errors import InvalidInput
from engine.limits import Limits
from service.datasets.options import ReadOptions
from service.datasets.shape import Reading

_PARQUET_MARK = b"PAR1"


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        if file.read(len(_PARQUET_MARK)) != _PARQUET_MARK:
            return False
        file.seek(-len(_PARQUET_MARK), os.SEEK_END)
        return file.read() == _PARQUET_MARK


def read_table(path: Path, options: ReadOptions, limits: Limits) -> Reading:
    from service.datasets.csv_file import read_csv  # these import Polars
    from service.datasets.parquet_file import read_parquet

    if is_parquet(path):
        return read_parquet(path, options, limits)
    if is_zipfile(path):
        raise InvalidInput("The file is a workbook or a zip archive. Save the table as CSV UTF-8 and send that.")
    return read_csv(path, options, limits)
