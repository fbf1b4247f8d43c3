"""Bytes and arrays of any size, kept in chunks and counted against their owner's quota."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from service.problems import Problem, not_found
from service.settings import Settings
from service.storage.database import Database
from service.storage.tables import chunks, usage

CHUNK_BYTES = 2**18  # about eight elements' draws: little is read in vain, and rows are few
CHUNKS_AT_ONCE = 32

_OF_HOLDER = chunks.c.holder == sa.bindparam("holder")
_READ = (
    sa.select(chunks.c.data)
    .where(_OF_HOLDER, chunks.c.part == sa.bindparam("part"))
    .where(chunks.c.number >= sa.bindparam("first"), chunks.c.number < sa.bindparam("end"))
    .order_by(chunks.c.number)
)


def bytes_of(array: NDArray[Any]) -> memoryview:
    """A view, unless the array is strided."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class Blobs:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def write(self, connection: sa.Connection, holder: str, part: str, data: bytes | memoryview, at: int = 0) -> int:
        """Store `data` from byte `at`, a multiple of CHUNK_BYTES. Returns its size, for the caller to `charge`."""
        view = memoryview(data)
        for start in range(0, len(view), CHUNK_BYTES):
            key = {"holder": holder, "part": part, "number": (at + start) // CHUNK_BYTES}
            connection.execute(chunks.insert(), {**key, "data": view[start : start + CHUNK_BYTES]})
        return len(view)

    def charge(self, connection: sa.Connection, owner: str, size: int) -> None:
        """Raises a 507, which undoes the transaction, if the owner's quota cannot take `size` more bytes."""
        row, update = {"owner": owner, "stored_bytes": size}, {"stored_bytes": usage.c.stored_bytes + size}
        total = connection.scalar(self._database.upsert(usage, row, update).returning(usage.c.stored_bytes))
        if size > 0 and (total or 0) > self._settings.max_stored_bytes:
            limit = self._settings.name_limit("max_stored_bytes")
            raise Problem(507, "storage-full", f"Your storage is full: {limit}. Delete jobs or datasets.")

    def remove(self, connection: sa.Connection, owner: str, holder: str, spare: str | None = None) -> None:
        """Remove every part of `holder` but `spare`."""
        doomed = (chunks.c.holder == holder, chunks.c.part != (spare or ""))
        if size := connection.scalar(sa.select(sa.func.sum(sa.func.length(chunks.c.data))).where(*doomed)):
            connection.execute(chunks.delete().where(*doomed))
            self.charge(connection, owner, -size)

    def read(self, holder: str, part: str) -> bytes:
        """A whole part; empty if there is none."""
        with self._database.read() as connection:  # in one statement, so that a deletion cannot cut it short
            return b"".join(connection.scalars(_READ, {"holder": holder, "part": part, "first": 0, "end": 2**31 - 1}))

    def read_array(self, holder: str, part: str, shape: tuple[int, ...], dtype: Any, at: int = 0) -> NDArray[Any]:
        """The array that starts at byte `at`. Only a few chunks at a time are in memory beside it."""
        array = np.empty(shape, dtype)
        unfilled = bytes_of(array)
        skip = at % CHUNK_BYTES
        for chunk in self._chunks(holder, part, at // CHUNK_BYTES, -(-(at + array.nbytes) // CHUNK_BYTES)):
            piece = memoryview(chunk)[skip : skip + len(unfilled)]
            unfilled[: len(piece)] = piece
            unfilled, skip = unfilled[len(piece) :], 0
        if unfilled:
            raise not_found("such job or dataset any more: it was deleted while it was being read")
        return array

    def _chunks(self, holder: str, part: str, first: int, end: int) -> Iterator[bytes]:
        for start in range(first, end, CHUNKS_AT_ONCE):
            with self._database.read() as connection:
                key = {"holder": holder, "part": part, "first": start, "end": min(end, start + CHUNKS_AT_ONCE)}
                batch = connection.scalars(_READ, key).all()
            yield from batch
