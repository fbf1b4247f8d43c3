"""A program's posterior as a density over unconstrained coordinates, with its tape: what samplers move on."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Floats
from engine.errors import InvalidInput
from engine.graph import build
from engine.graph.derivatives import gradient
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Node, in_order, inputs_under
from engine.graph.rewrites import PASSES, optimise
from engine.graph.tape import Tape, Workspace
from engine.kernels.lanes import padded
from engine.language.program import Program
from engine.samplers.centring import centre_columns
from engine.samplers.effects import Effect, EffectFinder
from engine.samplers.transforms import constrain, draw_in_tails, free_size, has_heavy_prior

_FEW = 3  # elements; too few for their density to grow without limit as their spread shrinks
_START_RADII = (2.0, 2.0, 1.0, 0.1, 5.0, 20.0, 100.0, 1e-3, 1e-6, 1e-10, 1e-20)  # the last for columns in large units
_STARTS_PER_RADIUS = 8


class Target:
    """Points are arrays of shape (point, size). The density keeps its constants and Jacobians.

    With `standardise`, group effects get the coordinates of `engine.samplers.effects`, non-centred until `retune`.
    With `tames_tails`, parameters with heavy priors get coordinates in which those are light.
    """

    def __init__(
        self, program: Program, *, standardise: bool = True, tames_tails: bool = False, passes: frozenset[str] = PASSES
    ) -> None:
        self.program = program
        self.size = sum(map(free_size, program.parameters))
        self.position = build.placeholder("position", padded(self.size))
        self.coordinates: dict[str, slice] = {}  # of each parameter
        self.values: dict[Node, Node] = {}  # each parameter's input → its value, from the position
        self.effects: list[Effect] = []
        # Whether the density has a funnel that no effect removes, so that its peak may be nowhere near its mass.
        self.has_funnel = False
        self._workspaces: list[Workspace] = []

        program, self.centred = centre_columns(program) if standardise else (program, {})
        finder = EffectFinder(program)
        rows = sum(observation.value.node.size for observation in program.observations)
        terms, start = [*program.targets, program.log_likelihood], 0
        for parameter in sorted(program.parameters, key=lambda each: each.value.node not in finder.plain):
            size = free_size(parameter)
            found = finder.standardise(parameter, self.position, start) if standardise else None
            if found:
                value = found.value
                terms.append(found.log_prior)
                self.effects += found.effects
            else:
                transform = draw_in_tails if tames_tails and has_heavy_prior(parameter) else constrain
                value, log_jacobian = transform(parameter, build.section(self.position, start, size))
                terms += [parameter.log_prior, log_jacobian]
            [self.values[parameter.value.node]] = self.at_position([value])
            self.coordinates[parameter.name] = slice(start, start + size)
            if not found and size > _FEW:
                is_pooled = len(inputs_under(parameter.log_prior)) > 1
                self.has_funnel |= is_pooled or 2 * size > rows > 0  # a value for most rows can leave no noise at all
            start += size
        for node, centred in self.centred.items():
            [self.values[node]] = self.at_position([centred.old])
        self.log_density = optimise(self.at_position([build.add_all(terms)])[0], passes)

    def at_position(self, nodes: Sequence[Node]) -> list[Node]:
        """Graphs of the parameters, as graphs of the position."""
        return build.substitute(nodes, self.values)

    @cached_property
    def tape(self) -> Tape:
        return Tape(self.position, self.log_density, gradient(self.log_density, self.position))

    def workspace(self, tape: Tape | None = None) -> Workspace:
        """For one thread; kept up to date with `retune`."""
        workspace = (tape or self.tape).workspace()
        self._workspaces.append(workspace)
        self._tune(workspace)
        return workspace

    def evaluate(self, nodes: Sequence[Node], points: Floats) -> list[Floats]:
        """Graphs of the position, each as (size, point)."""
        return evaluate(nodes, {self.position: np.ascontiguousarray(points.T)} | self._tuning())

    @cached_property
    def _reported(self) -> list[Node]:
        return self.at_position(list(self.program.reported.values()))

    def report(self, points: Floats, out: Floats) -> None:
        """Fill `out` (element, point) with the program's reported values."""
        np.concatenate(self.evaluate(self._reported, points), out=out)

    def start(self, workspace: Workspace, rng: np.random.Generator) -> Floats:
        """A random point with a density and a gradient. Starts are dispersed, or R-hat could not see a second mode."""
        for radius in _START_RADII:
            for _ in range(_STARTS_PER_RADIUS):
                point = rng.uniform(-radius, radius, (1, self.size))
                log_density, slopes = workspace.run(point)
                if log_density[0] > -np.inf and np.isfinite(slopes).all():
                    return point[0]
        raise self._impossible(point)

    def _impossible(self, point: Floats) -> InvalidInput:
        parts = {p.statement: p.log_prior for p in self.program.parameters}
        parts |= {o.statement: build.total(o.log_likelihood.node) for o in self.program.observations}
        values = self.evaluate(self.at_position(list(parts.values())), point)
        at_fault = [number for number, value in zip(parts, values, strict=True) if not np.isfinite(value).all()][:1]
        return InvalidInput(
            f"{f'Statement {at_fault[0]}' if at_fault else 'The model'} has no finite density and gradient at any "
            "starting point tried. Look for an sd or rate that can be negative, a probability outside 0 to 1, or the "
            "log of 0, and bound the parameters with `lower=` and `upper=`.",
            "model",
            "statements",
            *at_fault,
        )

    @property
    def has_walls(self) -> bool:
        """Whether the model rules out some coordinates, beyond what its parameters' own bounds do."""
        return build.constant(-np.inf) in in_order([self.log_density])

    @property
    def sets_spread(self) -> NDArray[np.bool_]:
        """Whether a coordinate is of a parameter that sets some effect's spread."""
        leaves = inputs_under(*(effect.watched[1] for effect in self.effects))
        found = np.zeros(self.size, dtype=bool)
        for parameter in self.program.parameters:
            found[self.coordinates[parameter.name]] = parameter.value.node in leaves
        return found

    @cached_property
    def watched(self) -> list[Node]:
        """Each effect's three watched graphs in turn, as graphs of the position."""
        return self.at_position([node for effect in self.effects for node in effect.watched])

    def retune(self, tunings: Sequence[Floats]) -> None:
        """Change the meaning of the effects' coordinates."""
        for effect, tuning in zip(self.effects, tunings, strict=True):
            effect.tuning = tuning
        for workspace in self._workspaces:
            self._tune(workspace)

    def _tuning(self) -> dict[Node, Floats]:
        return {node: row[:, None] for e in self.effects for node, row in zip(e.tuned, e.tuning, strict=True)}

    def _tune(self, workspace: Workspace) -> None:
        for node, values in self._tuning().items():
            workspace.set(node, values[:, 0])
