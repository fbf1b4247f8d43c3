"""One process's way into the database, and the view of it that an operation gets."""

import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa
from cachetools import LRUCache

from engine.limits import Limits
from engine.table import Labels, Table
from service.operations.base import StoredFit
from service.problems import Problem, not_found
from service.settings import Settings
from service.storage.blobs import Blobs
from service.storage.database import Database
from service.storage.datasets import DatasetStore
from service.storage.draws import StoredDraws
from service.storage.identifiers import is_id
from service.storage.jobs import NAME_PATTERN, JobStore, require_success
from service.storage.tables import jobs, pins

Pins = dict[tuple[str, str], str]  # (`dataset` or `fit`, what a request calls it) → its id

PARSED_JSON_GROWTH = 8  # about how many times more memory JSON takes as Python objects

_is_name = re.compile(NAME_PATTERN).fullmatch
_reference = sa.bindparam("reference", type_=sa.Text)
_owned = sa.select(jobs.c.id, jobs.c.status, jobs.c.operation).where(jobs.c.owner == sa.bindparam("owner"))
_named = _owned.where(jobs.c.name == _reference).order_by(jobs.c.number.desc()).limit(1)
# Tried in order. The last finds no fit, but a job that can explain why.
_FIT_QUERIES = (
    _owned.where(jobs.c.id == _reference, jobs.c.status != "deleted"),
    _named.where(jobs.c.status == "succeeded", jobs.c.operation == "sample"),
    _named.where(jobs.c.status != "deleted"),
)


class _Fit(NamedTuple):
    fit: StoredFit
    pins: Pins


class Storage:
    """Connects when first used."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings)
        self.blobs = Blobs(self.database, settings)
        self.jobs = JobStore(self.database, self.blobs)
        self.datasets = DatasetStore(self.database, self.blobs)
        # Fits and datasets never change, so an entry cannot go stale. Whether it may be used is asked each time.
        self._cache: LRUCache[str, tuple[Any, int]] = LRUCache(settings.cache_bytes, lambda entry: entry[1])
        self._cache_lock = threading.Lock()

    def draws(self, job_id: str) -> StoredDraws:
        return StoredDraws(self.blobs, job_id)

    def context(self, owner: str, job_id: str | None = None) -> StoredContext:
        """What `owner` has stored; with `job_id`, as that job saw it when it was accepted."""
        return StoredContext(self, owner, self._pins(job_id) if job_id else {})

    def find_fit(self, owner: str, reference: str) -> str:
        """The id of a `sample` job that succeeded, from its id or name."""
        queries = _FIT_QUERIES[0 if is_id(reference) else 1 :] if _is_name(reference) else ()
        with self.database.read() as connection:
            found = (connection.execute(query, {"owner": owner, "reference": reference}).first() for query in queries)
            job = next(filter(None, found), None)
        if job is None:
            raise not_found(f"job with the id or name `{reference}`")
        if job.operation != "sample":
            raise Problem(
                409, "no-draws", f"`{reference}` is a `{job.operation}` job. Only a `sample` job keeps a fit."
            )
        require_success(job)
        return str(job.id)

    def fit(self, job_id: str) -> _Fit:
        def load() -> tuple[_Fit, int]:
            request, result = (self.jobs.document(job_id, part) for part in ("request", "result"))
            draws = self.draws(job_id).load()
            fit = StoredFit(job_id, orjson.loads(request), orjson.loads(result), draws)
            its_pins = self._pins(job_id)
            # The model that it will be given keeps its data, and values computed from them, for as long as it is kept.
            data = sum(_table_bytes(self.table(target)) for (kind, _), target in its_pins.items() if kind == "dataset")
            return _Fit(fit, its_pins), draws.values.nbytes + 2 * data + PARSED_JSON_GROWTH * (
                len(request) + len(result)
            )

        return self._cached(job_id, load)

    def table(self, dataset_id: str) -> Table:
        def load() -> tuple[Table, int]:
            table = self.datasets.load(dataset_id)
            return table, _table_bytes(table)

        return self._cached(dataset_id, load)

    def _cached[Cached](self, key: str, load: Callable[[], tuple[Cached, int]]) -> Cached:
        with self._cache_lock:
            entry = self._cache.get(key)
        if entry is None:
            entry = load()
            if entry[1] <= self._cache.maxsize:
                with self._cache_lock:
                    entry = self._cache.setdefault(key, entry)
        value: Cached = entry[0]
        return value

    def _pins(self, job_id: str) -> Pins:
        with self.database.read() as connection:
            rows = connection.execute(pins.select().where(pins.c.job_id == job_id))
            return {(row.kind, row.reference): row.target for row in rows}


def _table_bytes(table: Table) -> int:
    return sum((column.codes if isinstance(column, Labels) else column).nbytes for column in table.columns.values())


class StoredContext:
    """The `Context` of one request. `pins` records its look-ups, so that a job can repeat them later."""

    def __init__(self, storage: Storage, owner: str, pins: Pins) -> None:
        self._storage = storage
        self._owner = owner
        self.pins = pins
        self.limits: Limits = storage.settings.limits

    def dataset(self, dataset_id: str) -> Table:
        if ("dataset", dataset_id) not in self.pins:
            self.pins["dataset", dataset_id] = self._storage.datasets.describe(self._owner, dataset_id)["id"]
        return self._storage.table(dataset_id)

    def fit(self, job_id_or_name: str) -> StoredFit:
        if ("fit", job_id_or_name) not in self.pins:
            self.pins["fit", job_id_or_name] = self._storage.find_fit(self._owner, job_id_or_name)
        fit, its_pins = self._storage.fit(self.pins["fit", job_id_or_name])
        self.pins.update(its_pins)  # a fit's data come with it, even if they have been deleted since
        return fit
