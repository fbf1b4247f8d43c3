"""Puts the application together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from service import __version__, problems
from service.datasets import routes as datasets
from service.export import routes as export
from service.http import documentation, system
from service.http.gateway import Gateway
from service.http.messages import problem_reply
from service.http.openapi import PROBLEM_RESPONSES, build_document
from service.http.operations import add_operation_routes
from service.jobs import routes as jobs
from service.report import routes as report
from service.runtime import Runtime
from service.settings import Settings

ROUTERS = (jobs.router, export.router, report.router, datasets.router, system.router, documentation.router)

DESCRIPTION = """Bayesian inference over HTTP: exact where an exact answer exists, and by simulation otherwise.

Every operation has two routes that take the same body. `POST /v1/<operation>` answers at once, and
`POST /v1/jobs/<operation>` makes a job, for longer work. Every error is an RFC 9457 problem."""


def create_app(settings: Settings) -> Gateway:
    """Nothing is opened or started until the application's lifespan begins."""
    runtime = Runtime(settings)

    @asynccontextmanager
    async def lifespan(api: FastAPI) -> AsyncIterator[None]:
        runtime.start()
        yield
        await asyncio.to_thread(runtime.close)

    api = FastAPI(
        title="bayesd",
        version=__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        responses=PROBLEM_RESPONSES,
        exception_handlers={HTTPException: _refusal, RequestValidationError: _bad_parameters, Exception: _pass_on},
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
    )
    api.state.runtime = runtime
    direct = add_operation_routes(api.router, runtime)
    for router in ROUTERS:
        api.include_router(router)
    api.openapi = cache(lambda: build_document(api))  # type: ignore[method-assign]
    return Gateway(api, direct, settings)


async def _refusal(request: Request, error: HTTPException) -> Response:
    detail = "There is no such route. /docs lists them all." if error.status_code == 404 else f"{error.detail}."
    return problem_reply(problems.from_status(error.status_code, detail, error.headers))


async def _bad_parameters(request: Request, error: RequestValidationError) -> Response:
    return problem_reply(problems.invalid_request([(fault["loc"][1:], fault["msg"]) for fault in error.errors()]))


async def _pass_on(request: Request, error: Exception) -> Response:
    """Keeps Starlette from answering with its own 500, so that the gateway can answer with a problem."""
    raise error
