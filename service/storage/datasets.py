"""Uploaded tables, kept as raw columns so that reading one is a copy and not a parse."""

from collections.abc import Mapping
from typing import Any

import orjson
import sqlalchemy as sa

from engine.table import Column, Labels, Table
from service.encoding import to_json
from service.problems import not_found
from service.storage.blobs import Blobs, bytes_of
from service.storage.database import Database
from service.storage.identifiers import is_id, new_id, timestamp
from service.storage.tables import datasets, pins


class DatasetStore:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs

    def add(self, owner: str, table: Table, description: Mapping[str, Any]) -> str:
        """Returns the new id. `description` is what `describe` will say of the dataset."""
        dataset_id = new_id()
        arrays = [column.codes if isinstance(column, Labels) else column for column in table.columns.values()]
        layout = [
            {"name": name, "shape": array.shape, "dtype": array.dtype.str, "labels": getattr(column, "names", None)}
            for (name, column), array in zip(table.columns.items(), arrays, strict=True)
        ]
        row = {"id": dataset_id, "owner": owner, "description": to_json(description).decode(), "deleted": False}
        with self._database.write(alone=False) as connection:
            connection.execute(datasets.insert().values(**row, created_at=self._database.now))
            size = self._blobs.write(connection, dataset_id, "layout", to_json(layout))
            for position, array in enumerate(arrays):
                size += self._blobs.write(connection, dataset_id, f"columns/{position}", bytes_of(array))
            self._blobs.charge(connection, owner, size)
        return dataset_id

    def describe(self, owner: str, dataset_id: str) -> dict[str, Any]:
        with self._database.read() as connection:
            row = _find(connection, owner, dataset_id)
        return _description(row)

    def list(self, owner: str) -> list[dict[str, Any]]:
        """Descriptions, newest first."""
        owned = datasets.select().where(datasets.c.owner == owner, ~datasets.c.deleted)
        with self._database.read() as connection:
            return [_description(row) for row in connection.execute(owned.order_by(datasets.c.created_at.desc()))]

    def load(self, dataset_id: str) -> Table:
        if not (layout := self._blobs.read(dataset_id, "layout")):
            raise not_found(f"dataset `{dataset_id}`")
        columns: dict[str, Column] = {}
        for position, column in enumerate(orjson.loads(layout)):
            array = self._blobs.read_array(dataset_id, f"columns/{position}", column["shape"], column["dtype"])
            columns[column["name"]] = array if column["labels"] is None else Labels(array, tuple(column["labels"]))
        return Table(columns)

    def delete(self, owner: str, dataset_id: str) -> None:
        """Hide it at once. Its bytes go with the last job that pins it."""
        with self._database.write() as connection:
            _find(connection, owner, dataset_id)
            connection.execute(datasets.update().where(datasets.c.id == dataset_id).values(deleted=True))
            self.purge(connection)

    def purge(self, connection: sa.Connection) -> None:
        unpinned = ~sa.exists().where(pins.c.target == datasets.c.id)
        removal = datasets.delete().where(datasets.c.deleted == sa.true(), unpinned)
        for row in connection.execute(removal.returning(datasets.c.owner, datasets.c.id)).all():
            self._blobs.remove(connection, row.owner, row.id)


def _description(row: sa.Row[Any]) -> dict[str, Any]:
    return {**orjson.loads(row.description), "id": row.id, "created_at": timestamp(row.created_at)}


def _find(connection: sa.Connection, owner: str, dataset_id: str) -> sa.Row[Any]:
    query = datasets.select().where(datasets.c.id == dataset_id, datasets.c.owner == owner, ~datasets.c.deleted)
    if is_id(dataset_id) and (row := connection.execute(query).first()):
        return row
    raise not_found(f"dataset `{dataset_id}`")
