"""Upload, describe and delete."""

import asyncio
import tempfile
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import fastapi
from fastapi import APIRouter, Query, Request, Response

from service.datasets.ingest import ingest
from service.datasets.options import ReadOptions
from service.http.dependencies import TheCaller, TheRuntime
from service.http.messages import json_reply, stream_body
from service.operations.results import ResultWarning
from service.problems import from_status
from service.schema import ResultSchema

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

DatasetId = Annotated[str, fastapi.Path(description="The dataset's id.")]

_FILE_BODY = {
    "required": True,
    "description": "The file itself, CSV or Parquet. Its content tells which, whatever the Content-Type says.",
    "content": {
        "application/octet-stream": {
            "schema": {"type": "string", "format": "binary"},
            "examples": {"Sales": {"summary": "Sales", "value": "shop,price,sold\nnorth,2.5,31\nsouth,2.9,24\n"}},
        },
    },
}


class DatasetColumn(ResultSchema):
    """How one column was read."""

    name: str
    """What a model calls it."""
    type: Literal["number", "label", "matrix"]
    """True and false are the numbers 1 and 0, and dates are labels such as `2024-01-31`."""
    missing: int
    """How many rows have no value."""
    levels: int | None = None
    """For labels, how many different ones there are."""
    width: int | None = None
    """For a matrix, how many numbers each row has."""


class Dataset(ResultSchema):
    """A stored table. A model uses it as `"data": {"dataset": id}`."""

    id: str
    """The dataset's id."""
    rows: int
    """How many rows of data it has."""
    columns: list[DatasetColumn]
    """Its columns, in the file's order."""
    warnings: list[ResultWarning]
    """The judgements that reading it took, each with the option that overrules it."""
    created_at: datetime
    """When it was uploaded."""


class DatasetList(ResultSchema):
    """An owner's datasets."""

    items: list[Dataset]
    """The newest first."""


@router.post(
    "",
    operation_id="upload_dataset",
    summary="Upload a CSV or Parquet file",
    status_code=201,
    response_model=Dataset,
    openapi_extra={"requestBody": _FILE_BODY},
)
async def upload_dataset(
    request: Request, runtime: TheRuntime, caller: TheCaller, options: Annotated[ReadOptions, Query()]
) -> Response:
    """Send the file as the body: `curl --data-binary @file`. Few files need any option. One that can be read in two
    ways is refused, and the problem names the option that settles it. Rows are counted as a spreadsheet shows them."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise from_status(415, "Send the file itself as the body, not a form: `curl --data-binary @file`, not `-F`.")
    runtime.require_ready()
    with tempfile.NamedTemporaryFile(prefix="bayesd-") as file:
        async for piece in stream_body(request, runtime.settings, "max_dataset_bytes"):
            await asyncio.to_thread(file.write, piece)
        await asyncio.to_thread(file.flush)
        dataset = await runtime.submissions.run(request, partial(ingest, Path(file.name), options, caller.owner), 0)
    return json_reply(dataset, 201, {"Location": f"{router.prefix}/{dataset['id']}"})


@router.get("", operation_id="list_datasets", summary="List datasets", response_model=DatasetList)
def list_datasets(runtime: TheRuntime, caller: TheCaller) -> Response:
    """The datasets that you have uploaded and not deleted."""
    return json_reply({"items": runtime.storage.datasets.list(caller.owner)})


@router.get("/{id}", operation_id="get_dataset", summary="Describe a dataset", response_model=Dataset)
def get_dataset(id: DatasetId, runtime: TheRuntime, caller: TheCaller) -> Response:
    """The same description that the upload returned."""
    return json_reply(runtime.storage.datasets.describe(caller.owner, id))


@router.delete("/{id}", operation_id="delete_dataset", summary="Delete a dataset", status_code=204)
def delete_dataset(id: DatasetId, runtime: TheRuntime, caller: TheCaller) -> None:
    """No new request can use it. Jobs that were accepted with it keep working, and its bytes go with the last."""
    runtime.storage.datasets.delete(caller.owner, id)
