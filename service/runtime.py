"""The living parts of one server, and the order in which they start and stop."""

import threading
from dataclasses import dataclass
from importlib.util import find_spec

from engine.limits import Limits
from engine.table import Table
from service.cores import CoreShare
from service.http.simulations import Simulations
from service.operations.base import Context, StoredFit
from service.problems import not_found, try_later
from service.settings import Settings


@dataclass
class EmptyContext:
    limits: Limits

    def dataset(self, dataset_id: str) -> Table:
        raise not_found(f"dataset `{dataset_id}`")

    def fit(self, job_id_or_name: str) -> StoredFit:
        raise not_found(f"job `{job_id_or_name}`")


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.simulations = Simulations(settings, CoreShare(settings.cores))
        self.ready = threading.Event()
        self._context = EmptyContext(settings.limits)

    def context(self, owner: str) -> Context:
        return self._context

    def require_ready(self) -> None:
        if not self.ready.is_set():
            raise try_later(503, "not-ready", "The server is loading its kernels.")

    def start(self) -> None:
        if find_spec("engine.warm_up"):
            __import__("engine.warm_up").warm_up.warm_up()
        self.ready.set()

    def stop(self) -> None:
        self.ready.clear()
