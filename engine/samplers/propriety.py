"""Notices a posterior that does not integrate, which only a flat prior or a `target` term can cause."""

from itertools import product

import numpy as np

from engine.arrays import Floats, Integers
from engine.errors import ImproperPosterior
from engine.graph.tape import Workspace
from engine.samplers.target import Target

_RUNAWAY = 1e9  # a coordinate this large is looked into
_LOG_RUNAWAY = 60.0  # likewise, one that is the log of a parameter
_LOG_PROBES = np.array([100.0, 150.0, 200.0])  # exp of twice these is still a double
_PROBES = np.array([1e2, 1e3, 1e4])  # times the coordinate's own reach
_LEVEL = 0.05  # a drop in log mass from probe to probe that rounding could cause
_UNIDENTIFIED = 1e9  # marginal sd over conditional sd, at which a ridge is as good as endless in double precision
_MOST_PROBED = 32


class ProprietyCheck:
    def __init__(self, target: Target, workspace: Workspace) -> None:
        self._workspace = workspace
        self._names: dict[int, str] = {}  # of the coordinates under suspicion
        self._is_log = np.zeros(target.size, dtype=bool)
        for parameter in target.program.parameters:
            if target.program.targets or not parameter.law.proper:
                part = target.coordinates[parameter.name]
                self._names |= dict.fromkeys(range(part.start, part.stop), parameter.name)
                self._is_log[part] = bool(parameter.bounds.lower or parameter.bounds.upper)
        self._suspects = np.array(list(self._names), dtype=np.int64)

    def watch(self, positions: Floats, gradients: Floats, is_settled: bool) -> None:
        """During warm-up, on arrays of shape (chain, draw, size)."""
        if not self._names:
            return
        last = positions[:, -1]
        reach = np.abs(last[:, self._suspects]) / np.where(self._is_log[self._suspects], _LOG_RUNAWAY, _RUNAWAY)
        if reach.max() > 1:
            self.probe(last[reach.max(axis=1).argmax()], np.ones(last.shape[1]))
        if is_settled:
            with np.errstate(all="ignore"):
                ridges = (positions.std(axis=1) * gradients.std(axis=1)).min(axis=0)[self._suspects]
            if ridges.max() > _UNIDENTIFIED:
                raise self._refusal(self._suspects[ridges > _UNIDENTIFIED], "the data cannot tell these apart")

    def probe(self, point: Floats, scale: Floats) -> None:
        """Look far out along the likeliest coordinates, and along the way that the point has come from the origin."""
        reach = np.maximum(np.abs(point), 100 * scale)
        chosen = self._suspects[np.argsort(-reach[self._suspects], kind="stable")[:_MOST_PROBED]]
        rays: list[tuple[Integers, Floats]] = []  # coordinates, and their values at each probe
        for at, sign in product(chosen[:, None], (1.0, -1.0)):
            if not self._is_log[at[0]]:
                rays.append((at, sign * reach[at] * _PROBES[:, None]))
            # One declared flat on the whole line may be a log all the same, and overflow at the probes above.
            if self._is_log[at[0]] or abs(point[at[0]]) + 20 * scale[at[0]] < _LOG_PROBES[0]:
                rays.append((at, sign * _LOG_PROBES[:, None]))
        linear = self._suspects[~self._is_log[self._suspects]]
        if len(linear) > 1 and np.any(point[linear]):
            rays.append((linear, point[linear] * _PROBES[:, None]))
        for at, values in rays:
            points = np.tile(point, (len(values), 1))
            points[:, at] = values
            log_mass = self._workspace.run(points)[0]
            if not self._is_log[at[0]]:  # a density like 1/x has the same mass in every decade
                log_mass += np.log(np.abs(values).max(axis=1))
            if _never_falls(log_mass):
                raise self._refusal(at, "the density does not fall away however far out it is followed")

    def _refusal(self, coordinates: Integers, reason: str) -> ImproperPosterior:
        names = ", ".join(f"`{name}`" for name in dict.fromkeys(self._names[at] for at in coordinates.tolist()))
        return ImproperPosterior(
            f"The posterior looks improper in {names}: {reason}. Replace the flat prior with a proper one, "
            "such as a normal with a generous sd.",
            "model",
        )


def _never_falls(log_mass: Floats) -> bool:
    """Beside a huge term, such as a matrix that rounds to a singular one gives, a fall would be lost in rounding."""
    if not np.isfinite(log_mass).all():
        return False
    return bool((np.diff(log_mass) - 4 * np.spacing(np.abs(log_mass[1:])) > -_LEVEL).all())
