"""A job's draws: one array, element after element, so that a few elements can be read without the rest."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import orjson
from numpy.typing import NDArray

from engine.arrays import Floats
from engine.draws import Axis, Draws, Variable
from service.encoding import to_json
from service.problems import Problem
from service.storage.blobs import Blobs, bytes_of


def parts_of(draws: Draws) -> Iterator[tuple[str, bytes | memoryview]]:
    layout = {
        "variables": [asdict(variable) for variable in draws.variables],
        "shape": draws.values.shape,
        "statistics": {name: (array.shape, array.dtype.str) for name, array in draws.statistics.items()},
    }
    yield "layout", to_json(layout)
    yield "draws", bytes_of(draws.values.astype("<f8", copy=False))
    for name, array in draws.statistics.items():
        yield f"statistics/{name}", bytes_of(array)


class StoredDraws:
    def __init__(self, blobs: Blobs, job_id: str) -> None:
        self._blobs = blobs
        self._job_id = job_id
        if not (stored := blobs.read(job_id, "layout")):
            raise Problem(409, "no-draws", "This job kept no draws. Those of a `sample` job are kept.")
        layout = orjson.loads(stored)
        self._statistics = layout["statistics"]
        self.shape: tuple[int, int, int] = tuple(layout["shape"])  # (element, chain, draw)
        self.variables = tuple(
            Variable(**variable | {"axes": tuple(map(_axis, variable["axes"]))}) for variable in layout["variables"]
        )

    @property
    def element_names(self) -> list[str]:
        return [name for variable in self.variables for name in variable.element_names]

    def read(self, start: int, stop: int) -> Floats:
        """The draws of elements `start` up to `stop`."""
        elements, chains, draws = self.shape
        shape = (min(stop, elements) - start, chains, draws)
        return self._blobs.read_array(self._job_id, "draws", shape, "<f8", at=start * chains * draws * 8)

    def statistics(self) -> dict[str, NDArray[Any]]:
        return {
            name: self._blobs.read_array(self._job_id, f"statistics/{name}", shape, dtype)
            for name, (shape, dtype) in self._statistics.items()
        }

    def load(self) -> Draws:
        return Draws(self.variables, self.read(0, self.shape[0]), self.statistics())


def _axis(fields: dict[str, Any]) -> Axis:
    return Axis(fields["size"], fields["name"], fields["labels"] and tuple(fields["labels"]))
