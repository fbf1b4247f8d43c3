"""Draws as JSON, CSV, Parquet or NetCDF. Each writer gives the file in pieces, so that it is never all in memory."""

import csv
import io
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Literal, NamedTuple

import numpy as np

from engine.draws import Draws
from service.encoding import to_json
from service.export.names import SAMPLE_DIMENSIONS, unused_name

FormatName = Literal["json", "csv", "parquet", "netcdf"]

PIECE_VALUES = 2**16
PIECE_BYTES = 2**20

# A spreadsheet set to another separator starts new cells in the middle of a name.
_starts_formula = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])""")


def _json(draws: Draws) -> Iterator[bytes]:
    step = max(1, PIECE_VALUES // draws.values[0].size)
    for start in range(0, len(draws.values), step):
        part = zip(draws.element_names[start : start + step], draws.values[start : start + step], strict=True)
        yield (b"," if start else b'{"draws":{') + to_json(dict(part))[1:-1]
    yield b"}}"


def _column_names(draws: Draws) -> list[str]:
    taken = set(SAMPLE_DIMENSIONS)
    return [*SAMPLE_DIMENSIONS, *(unused_name(name, taken) for name in draws.element_names)]


def _csv(draws: Draws) -> Iterator[bytes]:
    header = io.StringIO()
    csv.writer(header).writerow(_starts_formula.sub(r"\1'", name) for name in _column_names(draws))
    yield header.getvalue().removesuffix("\r\n").encode() + b"\n"
    elements, chains, length = draws.values.shape
    step = max(1, PIECE_VALUES // elements)
    for chain in range(chains):
        for start in range(0, length, step):
            rows = np.ascontiguousarray(draws.values[:, chain, start : start + step].T)
            # A JSON list of numbers is a CSV row in brackets, and orjson is the quickest to spell doubles exactly.
            lines = (b"%d,%d,%b\n" % (chain, draw, to_json(row)[1:-1]) for draw, row in enumerate(rows, start))
            yield b"".join(lines).replace(b"null", b"")


def _write_parquet(draws: Draws, file: IO[bytes]) -> None:
    import polars as pl

    places = np.indices(draws.values.shape[1:])
    columns = [values.reshape(-1) for values in (*places, *draws.values)]
    frame = pl.DataFrame(dict(zip(_column_names(draws), columns, strict=True)))
    frame.write_parquet(file, compression="uncompressed", statistics=False)  # random doubles do not compress


def _write_netcdf(draws: Draws, file: IO[bytes]) -> None:
    from service.export.netcdf import write_netcdf

    write_netcdf(draws, file)


def _by_way_of_a_file(write: Callable[[Draws, IO[bytes]], None], draws: Draws) -> Iterator[bytes]:
    """For writers that seek. The file is finished before this returns, so a failure can still become a problem."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it goes with the iterator)
    write(draws, file)
    file.seek(0)

    def pieces() -> Iterator[bytes]:
        with file:
            yield from iter(partial(file.read, PIECE_BYTES), b"")

    return pieces()


class Format(NamedTuple):
    media_type: str
    extension: str
    pieces: Callable[[Draws], Iterator[bytes]]


FORMATS: dict[FormatName, Format] = {
    "json": Format("application/json", "json", _json),
    "csv": Format("text/csv", "csv", _csv),
    "parquet": Format("application/vnd.apache.parquet", "parquet", partial(_by_way_of_a_file, _write_parquet)),
    "netcdf": Format("application/x-netcdf", "nc", partial(_by_way_of_a_file, _write_netcdf)),
}
