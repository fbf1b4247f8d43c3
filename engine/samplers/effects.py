"""Gives group effects coordinates in which they have no funnel, whatever the data say about each group.

An effect is `location + scale × z`. Suppose that the likelihood sees it as `offset + gain × effect`, and is about
normal in that, with some precision and peak. Then z given everything else is normal too, with a mean and sd that are
known functions of the hyperparameters, and the sampler moves z's distance from that mean in those sds. With no
precision this is the non-centred form, with much it is the centred one, and for a normal likelihood it is as good as
integrating the effects out. A group's slope is also tilted by its intercept, and so on for each earlier effect of the
same groups. Any such numbers give the same posterior, so warm-up is free to choose them.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine.draws import Axis
from engine.graph import build
from engine.graph.build import ONE, ZERO
from engine.graph.nodes import Node, in_order, inputs_under
from engine.graph.rewrites.linear import terms_of
from engine.kernels.opcodes import Op
from engine.language import matrices
from engine.language.laws import Law, MultivariateNormal, Scalar, Truncated
from engine.language.program import Parameter, Program
from engine.language.values import Value, combine, pick_last, size_of, stretch
from engine.samplers.transforms import Transformed, constrain

_MOST_TILTS = 4


class Link(NamedTuple):
    offset: Node = ZERO
    gain: Node = ONE


@dataclass(eq=False)
class Effect:
    """A vector of effects, at coordinates `start` onwards.

    Where the likelihood sees it as v, its log's slope is taken to be `intercept − precision × v − Σ tilt × v_earlier`.
    """

    start: int
    size: int
    earlier: list[Effect]
    # The prior's centre and spread, as the likelihood sees them; then z.
    watched: list[Node] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Inputs of the tape, and their values: the intercept, the precision, then the tilts.
        self.tuned = [build.placeholder("tuned", self.size) for _ in range(2 + len(self.earlier))]
        self.tuning = np.zeros((len(self.tuned), self.size))

    @property
    def coordinates(self) -> slice:
        return slice(self.start, self.start + self.size)

    def standardise(self, position: Node, location: Node, scale: Node, link: Link) -> Transformed:
        """z, from the sampler's coordinates."""
        intercept, precision, *tilts = self.tuned
        centre, spread = build.add(link.offset, build.multiply(link.gain, location)), build.multiply(link.gain, scale)
        seen = [centre, *(build.add(e.watched[0], build.multiply(*e.watched[1:])) for e in self.earlier)]
        slope = build.subtract(intercept, build.add_all(map(build.multiply, [precision, *tilts], seen, strict=True)))
        stiffness = build.add(1.0, build.multiply(precision, build.square(spread)))
        sd = build.divide(1.0, build.sqrt(stiffness))
        shift = build.multiply(build.multiply(slope, spread), sd)
        z = build.multiply(build.add(shift, build.section(position, self.start, self.size)), sd)
        self.watched = [centre, spread, z]
        return Transformed(z, build.multiply(-0.5, build.total(build.log(stiffness))))


class Standardised(NamedTuple):
    value: Node
    log_prior: Node  # with the Jacobian
    effects: list[Effect]


class EffectFinder:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._offsets_taken: set[Node] = set()
        self._by_groups: dict[tuple[Axis, ...], list[Effect]] = defaultdict(list)
        # Links may use only these, so that each coordinate's meaning rests on earlier ones alone.
        self.plain = {parameter.value.node for parameter in program.parameters if _is_plain(parameter)}

    def standardise(self, parameter: Parameter, position: Node, start: int) -> Standardised | None:
        """None if the parameter has no funnel to remove."""
        law, value = parameter.law, parameter.value
        if parameter.ordered or parameter.bounds != law.bounds or value.node in self.plain:
            return None
        if isinstance(law, MultivariateNormal) and (law.factor.numbers is None or law.mean.numbers is None):
            return self._standardise_columns(law, value, position, start)
        if (found := _location_scale(law, value.axes)) is None:
            return None
        location, scale = found
        link = Link() if law.bounds.lower else self._link(parameter)
        if (
            build.is_constant(scale)
            and build.is_constant(link.gain)
            and (build.is_constant(location) or not value.axes)
        ):
            return None
        self._offsets_taken.add(link.offset)
        effect = self._new_effect(start, value.axes)
        z = effect.standardise(position, location, scale, link)
        result = constrain(parameter, build.add(location, build.multiply(scale, z.value)))
        scaling = build.multiply(effect.size / scale.size, build.total(build.log(scale)))
        [log_prior] = build.substitute([parameter.log_prior], {value.node: result.value})
        return Standardised(
            result.value, build.add_all([log_prior, result.log_jacobian, z.log_jacobian, scaling]), [effect]
        )

    def _standardise_columns(self, law: MultivariateNormal, value: Value, position: Node, start: int) -> Standardised:
        """Each column is normal given those before it."""
        width, groups = value.shape[-1], value.axes[:-1]
        size = value.node.size // width
        effects: list[Effect] = []
        zs: list[Node] = []
        columns, terms = [], [build.constant(-0.5 * value.node.size * math.log(2 * math.pi))]
        for column in range(width):
            *loadings, scale = (build.section(law.factor.node, column * width + k, 1) for k in range(column + 1))
            mean = law.mean if not law.mean.axes else pick_last(combine(lambda mean, _: mean, law.mean, value), column)
            location = build.add_all([_as_scalar(mean.node), *map(build.multiply, loadings, zs, strict=True)])
            effects.append(self._new_effect(start + column * size, groups))
            z, log_jacobian = effects[-1].standardise(position, location, scale, Link())
            zs.append(z)
            columns.append(Value(build.add(location, build.multiply(scale, z)), groups))
            terms += [log_jacobian, build.multiply(-0.5, build.total(build.square(z)))]
        return Standardised(matrices.columns_to_matrix(columns).node, build.add_all(terms), effects)

    def _new_effect(self, start: int, axes: tuple[Axis, ...]) -> Effect:
        alike = self._by_groups[axes] if axes else []
        alike.append(Effect(start, size_of(axes), alike[-_MOST_TILTS:]))
        return alike[-1]

    @cached_property
    def _users(self) -> dict[Node, set[Node]]:
        users = defaultdict(set)
        for node in in_order([self._program.log_density]):
            for child in node.inputs:
                users[child].add(node)
        return users

    def _link(self, parameter: Parameter) -> Link:
        """Follow the parameter up through its one use, for as long as that is a multiple of it in a sum."""
        leaf, own = parameter.value.node, set(in_order([parameter.log_prior]))
        link, node, is_summed, factor = Link(), leaf, False, ONE
        while len(users := self._users[node] - own) == 1:
            below, [node] = node, users
            is_sum = node.op in (Op.ADD, Op.SUBTRACT)
            if not (is_sum or node.op is Op.GATHER or (node.op is Op.MULTIPLY and not is_summed)):
                break
            is_summed |= is_sum
            other = node.inputs[node.inputs[0] is below]
            if (
                below is leaf
                and node.op is Op.MULTIPLY
                and node.size == leaf.size
                and self.plain.issuperset(inputs_under(other))
            ):
                # Any factor will do this early, a vector of local scales too; the product is then the one followed.
                leaf, factor = node, build.multiply(factor, other)
                link = Link(ZERO, factor)
                continue
            terms = [term for term in terms_of(node, {leaf}) if isinstance(term.data, float)]
            mine = [t for t in terms if t.vector is leaf or (t.vector.op is Op.GATHER and t.vector.inputs[0] is leaf)]
            offset = build.add_all(build.multiply(float(t.data), t.scale) for t in terms if t.vector is ONE)
            if len(mine) != 1 or not self.plain.issuperset(inputs_under(offset, mine[0].scale)):
                break
            gain = build.multiply(factor, build.multiply(float(mine[0].data), mine[0].scale))
            link = Link(ZERO if offset in self._offsets_taken else offset, gain)
        return link


def _is_plain(parameter: Parameter) -> bool:
    """Whether its value is best made from its own coordinates alone."""
    value, bounds = parameter.value, parameter.bounds
    if inputs_under(parameter.log_prior, *bounds.nodes) in ([], [value.node]):
        return bool(bounds.lower or not value.axes)
    # Such as an intercept whose prior is stated at the predictors' means: its centre moves, but it has no funnel.
    found = None if value.axes or bounds.nodes else _location_scale(parameter.law, ())
    return found is not None and build.is_constant(found[1])


def _location_scale(law: Law, axes: tuple[Axis, ...]) -> tuple[Node, Node] | None:
    """Of a normal that is roughly the law, on the scale of its unconstrained coordinates."""
    whole = law.law if isinstance(law, Truncated) else law
    if not isinstance(whole, Scalar) or whole.distribution.location_scale is None:
        return None
    arguments = (stretch(argument, axes) for argument in whole.arguments.values())
    location, scale = map(build.constant, whole.distribution.location_scale(*arguments))
    if whole is law:
        return location, scale
    if whole.bounds.lower or law.bounds.upper or not law.bounds.lower:
        return None
    # Above a bound: a typical gap is the location's, if that is many scales clear of it, and shrinks smoothly if not.
    gap = build.subtract(location, stretch(law.bounds.lower, axes))
    typical = build.multiply(0.5, build.add(gap, build.sqrt(build.add(build.square(gap), build.square(scale)))))
    return build.log(typical), build.divide(scale, build.add(typical, scale))


def _as_scalar(node: Node) -> Node:
    """One element, if the node only repeats it."""
    if node.op is Op.GATHER and np.ptp(node.inputs[1].value) == 0:
        return build.section(node, 0, 1)
    return node
