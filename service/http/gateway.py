"""What happens around every request: its id, its caller, its metrics, and errors turned into problems."""

import asyncio
import itertools
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping

import structlog
from fastapi import FastAPI
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from service import logs
from service.auth import Authenticator
from service.http.messages import problem_reply
from service.metrics import request_timer
from service.problems import as_problem, try_later
from service.settings import Settings

Endpoint = Callable[[Request], Awaitable[Response]]

# None of these holds anyone's data, and a browser cannot send a key for the documentation.
OPEN_PATHS = ("/", "/health", "/ready", "/openapi.json", "/docs")
HUNG_UP = 499  # the status that logs and metrics give a request whose caller left

_is_usable_id = re.compile(rb"[\w.:-]{1,128}").fullmatch
_log = structlog.get_logger()


class Gateway:
    """The ASGI application.

    A POST to one of the paths in `direct` goes straight to its endpoint. FastAPI's middleware, router and dependency
    injection would cost more than an exact answer does.
    """

    def __init__(self, api: FastAPI, direct: Mapping[str, Endpoint], settings: Settings) -> None:
        self.api = api
        self._direct = direct
        self._authenticator = Authenticator(settings)
        self._log_all = settings.access_log
        self._id_prefix = secrets.token_hex(6).encode()
        self._numbers = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.api(scope, receive, send)
            return
        start = time.perf_counter()
        method, path = scope["method"], scope["path"]
        headers = scope["header_map"] = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _is_usable_id(request_id):
            request_id = b"%b-%x" % (self._id_prefix, next(self._numbers))
        logs.request_id.set(request_id.decode())
        status = HUNG_UP

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            return send(message)

        endpoint = self._direct.get(path) if method == "POST" else None
        try:
            if path not in OPEN_PATHS and not path.startswith("/docs/"):
                scope["caller"] = self._authenticator.identify(method, headers)
            if endpoint:
                response = await endpoint(Request(scope, receive))
                await response(scope, receive, send_with_id)
            else:
                await self.api(scope, receive, send_with_id)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:  # the drain time is over
            if status == HUNG_UP:
                problem = try_later(503, "not-ready", "The server is shutting down.")
                await problem_reply(problem)(scope, receive, send_with_id)
        except Exception as error:
            if status != HUNG_UP:  # part of the reply has gone, so all that is left is to break the connection
                raise
            await problem_reply(as_problem(error))(scope, receive, send_with_id)
        finally:
            # The route's pattern, never the path itself, which is the caller's text and has no end of values.
            route = path if endpoint else getattr(scope.get("route"), "path", "other")
            seconds = time.perf_counter() - start
            request_timer(method, route, status).observe(seconds)
            if self._log_all or (status >= 400 and path != "/ready"):
                _log.info("request", method=method, route=route, status=status, seconds=round(seconds, 6))
