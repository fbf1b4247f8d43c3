"""What a route can ask FastAPI to hand it."""

from typing import Annotated

from fastapi import Depends, Request

from service.auth import Caller
from service.runtime import Runtime


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    runtime.require_ready()
    return runtime


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


TheRuntime = Annotated[Runtime, Depends(_runtime)]  # answers 503 until it is ready
TheCaller = Annotated[Caller, Depends(_caller)]
