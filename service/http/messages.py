"""Reading a request's body and writing a reply."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message

from service import problems
from service.encoding import to_json
from service.problems import Problem
from service.settings import Settings

LONGEST_PAUSE_SECONDS = 60
ALWAYS_WELCOME_BYTES = 2**20

_incoming_bytes = 0  # of all the JSON bodies that are still arriving


def json_reply(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(value if type(value) is bytes else to_json(value), status, headers, "application/json")


def problem_reply(problem: Problem) -> Response:
    return Response(to_json(problem.document), problem.status, problem.headers, problems.MEDIA_TYPE)


async def stream_body(request: Request, settings: Settings, limit: str) -> AsyncIterator[bytes]:
    """The body in pieces, or a 413 as soon as it is known to pass the setting named `limit`."""
    most = getattr(settings, limit)
    declared = int(request.scope["header_map"].get(b"content-length", 0))
    received = 0
    while declared <= most:
        message = await (_more_of(request) if received else request.receive())
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        piece = message.get("body", b"")
        received += len(piece)
        if received > most:
            break
        yield piece
        if not message.get("more_body"):
            return
    raise problems.too_large("The body", settings.name_limit(limit))


async def _more_of(request: Request) -> Message:
    try:
        async with asyncio.timeout(LONGEST_PAUSE_SECONDS):
            return await request.receive()
    except TimeoutError:
        raise problems.from_status(408, f"Nothing more of the body came for {LONGEST_PAUSE_SECONDS} seconds.") from None


async def read_json(request: Request, settings: Settings) -> bytes:
    global _incoming_bytes
    media_type = request.scope["header_map"].get(b"content-type", b"").partition(b";")[0].strip().lower()
    if media_type != b"application/json":
        raise problems.from_status(415, "Send the body as JSON, with the header `Content-Type: application/json`.")
    pieces, size = [], 0
    try:
        async for piece in stream_body(request, settings, "max_body_bytes"):
            pieces.append(piece)
            size += len(piece)
            _incoming_bytes += len(piece)
            if size > ALWAYS_WELCOME_BYTES and _incoming_bytes > max(size, settings.max_incoming_bytes):
                limit = settings.name_limit("max_incoming_bytes")
                raise problems.try_later(503, "overloaded", f"Too many large bodies are arriving at once: {limit}.")
    finally:
        _incoming_bytes -= size
    return b"".join(pieces)
