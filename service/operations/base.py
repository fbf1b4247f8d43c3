"""What an operation is. Routes, jobs and the command line all work from this one description."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from engine.control import Control
from engine.draws import Draws
from engine.limits import Limits
from engine.model import Model
from engine.table import Table
from service.schema import Count, Positive, RequestSchema, ResultSchema


class OperationRequest(RequestSchema):
    seed: Count | None = None
    """The same request and seed give the same answer. If left out, one is chosen and returned."""
    time_limit_seconds: Positive | None = None
    """Work that takes longer is stopped. By default 30 seconds, or an hour for a job."""

    def chosen_seed(self) -> int:
        """The seed to simulate with, fixed on first use so that a retried job repeats itself."""
        if self.seed is None:
            self.seed = secrets.randbits(53)
        return self.seed


@dataclass(eq=False)
class StoredFit:
    """A `sample` job that succeeded. One object serves every request while it stays in memory."""

    id: str
    request: Mapping[str, Any]
    result: Mapping[str, Any]
    draws: Draws
    model: Model | None = None  # built from the request when first needed


class Context(Protocol):
    """What the caller has stored, and may use. Each look-up raises a problem if there is no such thing."""

    @property
    def limits(self) -> Limits: ...

    def dataset(self, dataset_id: str) -> Table: ...

    def fit(self, job_id_or_name: str) -> StoredFit: ...


class Answer(NamedTuple):
    result: dict[str, Any]  # plain JSON values, in the shape of the operation's result schema
    draws: Draws | None = None  # a sync reply carries them as `draws`; a job stores them


Work = Callable[[Control], Answer]


@dataclass(frozen=True)
class Operation[Request: OperationRequest]:
    name: str  # as in the path: "ab-test"
    summary: str
    description: str
    request: type[Request]
    result: type[ResultSchema]
    # Does every check that needs no inference, so that a job is refused when it is submitted; returns the rest.
    prepare: Callable[[Request, Context], Work]
    examples: Mapping[str, Mapping[str, Any]]  # title → request body
    # Whether a small request takes under a millisecond or so and reads no storage, so may run on the event loop.
    is_instant: Callable[[Request], bool] = lambda request: False
    has_batch_route: bool = False
