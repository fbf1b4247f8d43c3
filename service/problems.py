"""Errors as RFC 9457 problems: one exception, one shape, and the one place where other errors become problems."""

import errno
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import structlog

from engine.errors import EngineError, NotConverged
from service.schema import ResultSchema

MEDIA_TYPE = "application/problem+json"
LONGEST_TEXT = 4000  # a problem may quote the request, but should not echo megabytes of it

_log = structlog.get_logger()


class FieldError(ResultSchema):
    """One fault in a request."""

    pointer: str
    """A JSON pointer to the part of the body at fault, such as `/model/data/trials`; or a parameter's name."""
    detail: str
    """What is wrong there."""


class ProblemDetails(ResultSchema):
    """Why a request was refused or a job failed (RFC 9457)."""

    status: int
    """The HTTP status."""
    title: str
    """The kind of problem, in words."""
    detail: str
    """What happened, and what to try."""
    code: str
    """The kind of problem, for programs: `invalid-request`, `not-converged`, `time-limit` and so on."""
    errors: list[FieldError] | None = None
    """For bad input, each fault and where it is."""
    diagnostics: dict[str, Any] | None = None
    """For `not-converged`, what the sampler saw."""


class Problem(Exception):
    """Raise one anywhere in the service, and the caller gets it."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        members: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, code, detail, members, headers)  # so that it can cross between processes
        self.status = status
        self.code = code
        self.detail = _printable(detail)
        self.members = members or {}
        self.headers = headers or {}

    @property
    def document(self) -> dict[str, Any]:
        title = self.code.replace("-", " ").capitalize().replace("json", "JSON")
        return {"status": self.status, "title": title, "detail": self.detail, "code": self.code, **self.members}


def _printable(text: str) -> str:
    """Cut to length, and without the lone surrogates that an escape in a statement can make."""
    return text[:LONGEST_TEXT].encode(errors="replace").decode()


def _pointer(path: Sequence[str | int]) -> str:
    return _printable("".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path))


def invalid_request(faults: Sequence[tuple[Sequence[str | int], str]], code: str = "invalid-request") -> Problem:
    """A 422 from pairs of a path into the request and what is wrong there."""
    errors = [{"pointer": _pointer(path), "detail": _printable(detail)} for path, detail in faults]
    first = errors[0]
    detail = f"{first['pointer']}: {first['detail']}" if first["pointer"] else first["detail"]
    if len(errors) > 1:
        detail += " (see `errors` for more)"
    return Problem(422, code, detail, {"errors": errors})


def not_found(what: str) -> Problem:
    return Problem(404, "not-found", f"There is no {what}.")


def too_large(what: str, limit: str) -> Problem:
    return Problem(413, "too-large", f"{what} is too large: {limit}.")


def try_later(status: int, code: str, detail: str, seconds: int = 1) -> Problem:
    return Problem(status, code, detail, headers={"Retry-After": str(seconds)})


def from_status(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Problem:
    return Problem(status, HTTPStatus(status).phrase.lower().replace(" ", "-"), detail, headers=headers)


def as_problem(error: BaseException) -> Problem:
    """What the caller is told of any error. One that nobody foresaw is logged, and becomes a 500."""
    match error:
        case Problem():
            return error
        case NotConverged():
            return Problem(422, error.code, error.detail, {"diagnostics": error.diagnostics})
        case EngineError(code="time-limit"):
            return Problem(422, error.code, error.detail)
        case EngineError():
            return invalid_request([(error.path, error.detail)], error.code)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return Problem(507, "storage-full", "The server's disk is full.")
        case MemoryError():
            return Problem(422, "out-of-memory", "The work needs more memory than it may have. Try fewer draws.")
    _log.error("bug", exc_info=error)
    return Problem(500, "internal-error", "This is a bug in bayesd. The server's log says where it happened.")
