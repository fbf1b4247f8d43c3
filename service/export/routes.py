"""Download a job's draws."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse

from engine.control import Control
from engine.draws import Draws
from service.auth import Caller
from service.export.formats import FORMATS, Format, FormatName
from service.export.selection import select
from service.http.dependencies import TheCaller, TheRuntime
from service.jobs.routes import JobId
from service.schema import ResultSchema
from service.storage.storage import Storage

router = APIRouter(tags=["jobs"])

FORMAT = "`csv` and `parquet` have a row for each draw. `netcdf` opens in ArviZ, with the sampler's statistics."
PARAMETERS = "Only these variables or elements, with commas between: `mu,theta[A]`. It may be repeated."

_FILES = {
    kind.media_type: {"schema": {"type": "string", "format": "binary"}}
    for name, kind in FORMATS.items()
    if name != "json"
}


class JobDraws(ResultSchema):
    """The draws of a `sample` job."""

    draws: dict[str, list[list[float | None]]]
    """The draws of each parameter and quantity, by chain."""


@router.get(
    "/v1/jobs/{id}/draws",
    operation_id="get_draws",
    summary="Download a job's draws",
    response_model=JobDraws,
    responses={200: {"content": _FILES}},
)
async def get_draws(
    id: JobId,
    request: Request,
    runtime: TheRuntime,
    caller: TheCaller,
    format: Annotated[FormatName, Query(description=FORMAT)] = "json",
    parameters: Annotated[list[str] | None, Query(description=PARAMETERS)] = None,
) -> StreamingResponse:
    """The draws of a `sample` job that succeeded. Any other job gives 409."""
    kind = FORMATS[format]
    pieces = await runtime.simulations.run(request, partial(_export, caller, id, parameters or [], kind), 0)
    headers = {} if format == "json" else {"Content-Disposition": f'attachment; filename="{id}.{kind.extension}"'}
    return StreamingResponse(pieces, headers=headers, media_type=kind.media_type)


def _export(
    caller: Caller, job_id: str, wanted: list[str], kind: Format, storage: Storage, control: Control
) -> Iterator[bytes]:
    stored = storage.draws(storage.jobs.succeeded(caller, job_id).id)
    selection = select(stored.variables, wanted)
    return kind.pieces(Draws(selection.variables, selection.values(stored.read), stored.statistics()))
