"""From an uploaded file to a stored dataset. A fresh process imports this, so it keeps clear of the web layer."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from engine.control import Control
from engine.errors import InvalidInput
from engine.table import Column, Labels
from service.cores import CoreShare
from service.datasets.options import ReadOptions
from service.datasets.reading import is_parquet, read_table
from service.processes import PoolProcess, ProcessDied
from service.storage.storage import Storage


def ingest(path: Path, options: ReadOptions, owner: str, storage: Storage, control: Control) -> dict[str, Any]:
    """Returns the dataset's description."""
    task = partial(_store, path, options, owner)
    if not is_parquet(path):
        return task(storage, control)
    # One wrong byte in a Parquet file can make Polars abort its process, so that must not be the server.
    process = PoolProcess(storage.settings, CoreShare(1), needs_kernels=False)
    try:
        return process.run(task, control.is_cancelled)
    except ProcessDied as death:
        raise InvalidInput(f"The Parquet file is damaged or too large: reading it ended because {death}.") from None
    finally:
        process.stop()


def _store(path: Path, options: ReadOptions, owner: str, storage: Storage, control: Control) -> dict[str, Any]:
    table, warnings = read_table(path, options, storage.settings.limits)
    columns = [{"name": name, **_describe(column)} for name, column in table.columns.items()]
    control.check()  # a caller who has left would never learn the id
    dataset_id = storage.datasets.add(owner, table, {"rows": table.rows, "columns": columns, "warnings": warnings})
    return storage.datasets.describe(owner, dataset_id)


def _describe(column: Column) -> dict[str, Any]:
    if isinstance(column, Labels):
        return {"type": "label", "missing": np.count_nonzero(column.codes < 0), "levels": len(column.names)}
    if column.ndim == 2:
        return {"type": "matrix", "missing": np.count_nonzero(np.isnan(column).any(axis=1)), "width": column.shape[1]}
    return {"type": "number", "missing": np.count_nonzero(np.isnan(column))}
