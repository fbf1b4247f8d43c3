"""The ways in which the engine refuses or gives up, and the warnings that it attaches to answers."""

from collections.abc import Mapping
from typing import ClassVar, TypedDict

Path = tuple[str | int, ...]


class EngineError(Exception):
    """A refusal that is the caller's to mend. `path` leads to the input at fault, as the caller named it."""

    code: ClassVar[str]

    def __init__(self, detail: str, *path: str | int) -> None:
        super().__init__(detail)
        self.detail = detail
        self.path: Path = path


class InvalidInput(EngineError):
    code = "invalid-request"


class TooManyValues(InvalidInput):
    """More draws × parameters than `Limits.stored_values`."""


class ImproperPrior(EngineError):
    code = "improper-prior"


class ImproperPosterior(EngineError):
    code = "improper-posterior"


class TimeLimit(EngineError):
    code = "time-limit"


class NotConverged(EngineError):
    code = "not-converged"

    def __init__(self, detail: str, diagnostics: Mapping[str, object] | None = None) -> None:
        super().__init__(detail)
        self.diagnostics = diagnostics


class Cancelled(Exception):
    """Nobody wants the answer any more."""


class Caveat(TypedDict):
    """One of a result's `warnings`."""

    code: str
    message: str


class inside:
    """Put `path` before the path of any refusal raised in the block. A class, as a generator costs four times more."""

    def __init__(self, *path: str | int) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, EngineError):
            error.path = (*self._path, *error.path)
