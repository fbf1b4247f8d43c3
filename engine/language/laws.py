"""A distribution with its arguments: what stands on the right of a `~`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce

import numpy as np

from engine.draws import Axis
from engine.errors import InvalidInput
from engine.graph import build
from engine.graph.nodes import Node
from engine.graph.subsets import Subset
from engine.kernels.opcodes import Op
from engine.language import matrices, ranges
from engine.language.distributions import DISTRIBUTIONS, NON_NEGATIVE, Distribution, log_one_minus_exp
from engine.language.ranges import Bounds
from engine.language.values import Value, choose_last, combine, common_axes, number, pick_last, repeat_last, sum_last

_SUM_TOLERANCE = 1e-3  # probabilities typed to a few places, such as thirds, are rescaled; others are a mistake


def add_values(*terms: Value) -> Value:
    return combine(lambda *nodes: build.add_all(nodes), *terms)


def _log_add_exp(*nodes: Node) -> Node:
    return reduce(partial(build.elementwise, Op.LOG_ADD_EXP), nodes)


class Law(ABC):
    name: str
    bounds: Bounds  # of each element
    axes: tuple[Axis, ...]  # that the arguments give a variable
    event_axes: int = 0  # how many of a variable's last axes make one draw
    proper: bool = True

    @abstractmethod
    def log_density(self, x: Value) -> Value:
        """For x within the bounds: a value for each draw in x."""

    def log_tail(self, x: Value, above: bool) -> Value:
        """log P(X > x), or log P(X ≤ x), for x within the bounds."""
        raise InvalidInput(f"`{self.name}` cannot be truncated or censored")

    def at_rows(self, subset: Subset, rows: Axis) -> Law | None:
        """The law of some of the rows, if it can be had for less than that of all."""
        return None

    def check_observed(self, x: Value, name: str) -> list[Value]:
        return ranges.check(x, self.bounds, f"for `{self.name}`, `{name}`")

    def log_density_anywhere(self, x: Value) -> Value:
        inside = ranges.all_hold(ranges.conditions(x, self.bounds))
        return combine(lambda test, value: build.where(test, value, -math.inf), inside, self.log_density(x))

    def log_tail_anywhere(self, x: Value, above: bool) -> Value:
        tail, lower, upper = self.log_tail(x, above), self.bounds.lower, self.bounds.upper
        before, after = (0.0, -math.inf) if above else (-math.inf, 0.0)
        if lower:
            is_before = build.less if self.bounds.whole else build.less_equal
            tail = combine(lambda x, end, tail: build.where(is_before(x, end), before, tail), x, lower, tail)
        if upper:
            tail = combine(lambda x, end, tail: build.where(build.less(x, end), tail, after), x, upper, tail)
        return tail

    def log_between(self, lower: Value | None, upper: Value | None) -> Value:
        """log P(lower < X ≤ upper)."""
        if not (lower and upper):
            end = lower or upper
            return self.log_tail_anywhere(end, above=end is lower) if end else number(0)

        def from_smaller_tail(below_lower: Node, below_upper: Node, above_lower: Node, above_upper: Node) -> Node:
            is_left = build.less(below_lower, math.log(0.5))
            more, less = build.where(is_left, below_upper, above_lower), build.where(is_left, below_lower, above_upper)
            return build.add(more, log_one_minus_exp(build.subtract(less, more)))

        return combine(
            from_smaller_tail, *(self.log_tail_anywhere(e, a) for a in (False, True) for e in (lower, upper))
        )


@dataclass
class Scalar(Law):
    """A row of the table of distributions."""

    name: str
    arguments: Mapping[str, Value]
    guards: list[Value] = field(init=False)

    def __post_init__(self) -> None:
        self.axes = common_axes((), *(value.axes for value in self.arguments.values()))
        self.bounds = ranges.resolve(self.distribution.support, self.arguments)
        self.proper = self.distribution.proper
        self.guards = []
        for name, bounds in self.argument_bounds.items():
            self.guards += ranges.check(self.arguments[name], bounds, f"`{name}` of `{self.name}`")

    @property
    def distribution(self) -> Distribution:
        return DISTRIBUTIONS[self.name]

    @cached_property
    def argument_bounds(self) -> dict[str, Bounds]:
        return {name: ranges.resolve(allowed, self.arguments) for name, allowed in self.distribution.arguments.items()}

    def log_density(self, x: Value) -> Value:
        return add_values(combine(self.distribution.log_density, x, *self.arguments.values()), *self.guards)

    def log_tail(self, x: Value, above: bool) -> Value:
        tail = self.distribution.log_tail
        if tail is None:
            return super().log_tail(x, above)
        value = combine(lambda x, *arguments: tail(x, above, *arguments), x, *self.arguments.values())
        return add_values(value, *self.guards)

    def at_rows(self, subset: Subset, rows: Axis) -> Law:
        return Scalar(self.name, {name: take_rows(value, subset, rows) for name, value in self.arguments.items()})


def take_rows(value: Value, subset: Subset, rows: Axis) -> Value:
    return Value(subset(value.node), (rows,), value.whole) if value.axes else value


@dataclass
class Truncated(Law):
    """Both ends are included."""

    law: Law
    lower: Value | None
    upper: Value | None

    def __post_init__(self) -> None:
        self.name = self.law.name
        described = f"{self.law.bounds.description}, and within its `lower` and `upper`"
        self.bounds = self.law.bounds.within(self.lower, self.upper)._replace(description=described)
        if self.bounds.is_open:  # the law's own ends are open, and it checks those itself
            self.bounds = self.bounds._replace(is_open=False)
        self.axes = common_axes(self.law.axes, *(end.axes for end in (self.lower, self.upper) if end))
        self.proper = self.law.proper or bool(self.lower and self.upper)
        lower, upper = self.bounds.lower, self.bounds.upper
        if lower and upper:
            gap = combine(build.subtract, upper, lower).numbers
            if gap is not None and not np.all(gap >= 0 if self.bounds.whole else gap > 0):
                raise InvalidInput(f"`lower` and `upper` leave `{self.name}` no values to take")

    @cached_property
    def log_mass(self) -> Value:
        """Of the whole law between the ends."""
        if not self.law.proper:
            ends = (self.lower, self.upper)
            return combine(lambda a, b: build.log(build.subtract(b, a)), *ends) if self.proper else number(0)  # type: ignore[arg-type]
        return self.law.log_between(*self._exclusive_ends)

    @property
    def _exclusive_ends(self) -> tuple[Value | None, Value | None]:
        if not self.bounds.whole:
            return self.lower, self.upper
        floor = partial(build.elementwise, Op.FLOOR)
        lower = self.lower and combine(lambda end: build.subtract(-1.0, floor(build.negate(end))), self.lower)
        return lower, self.upper and combine(floor, self.upper)

    def check_observed(self, x: Value, name: str) -> list[Value]:
        self.law.check_observed(x, name)
        return super().check_observed(x, name)

    def log_density(self, x: Value) -> Value:
        return combine(build.subtract, self.law.log_density(x), self.log_mass)

    def log_tail(self, x: Value, above: bool) -> Value:
        lower, upper = self._exclusive_ends
        between = self.law.log_between(x, upper) if above else self.law.log_between(lower, x)
        return combine(build.subtract, between, self.log_mass)


def normalised(weights: Value, what: str) -> tuple[Value, list[Value]]:
    """Probabilities along the last axis, and guards against negative ones. Unknown weights are taken as relative."""
    if not weights.axes:
        raise InvalidInput(f"{what} must be a list or a vector")
    guards = [sum_last(guard) for guard in ranges.check(weights, ranges.resolve(NON_NEGATIVE, {}), what)]
    totals = sum_last(weights)
    if totals.numbers is not None and np.any(abs(totals.numbers - 1) > _SUM_TOLERANCE):
        raise InvalidInput(f"{what} must add up to 1")
    return combine(build.divide, weights, repeat_last(totals, weights.axes[-1])), guards


@dataclass
class Categorical(Law):
    p: Value
    name = "categorical"

    def __post_init__(self) -> None:
        self.p, self.guards = normalised(self.p, "`p` of `categorical`")
        last = self.p.axes[-1].size - 1
        self.axes = self.p.axes[:-1]
        self.bounds = Bounds(f"a whole number from 0 to {last}", number(0), number(last), whole=True)

    def log_density(self, x: Value) -> Value:
        inside = combine(lambda x: build.minimum(build.maximum(x, 0.0), self.p.shape[-1] - 1), x)  # a mixture may stray
        return add_values(choose_last(combine(build.log, self.p), inside), *self.guards)


@dataclass
class Mixture(Law):
    weights: Value
    components: list[Law]
    name = "mixture"

    def __post_init__(self) -> None:
        self.weights, self.guards = normalised(self.weights, "the weights of `mixture`")
        if self.weights.shape[-1] != len(self.components):
            raise InvalidInput(f"`mixture` has {self.weights.shape[-1]} weights for {len(self.components)} components")
        if any(law.event_axes or not law.proper for law in self.components):
            raise InvalidInput("the components of `mixture` must be proper distributions of single numbers")
        if len({law.bounds.whole for law in self.components}) > 1:
            raise InvalidInput("the components of `mixture` must be all discrete or all continuous")
        self.axes = common_axes(self.weights.axes[:-1], *(law.axes for law in self.components))
        lowers = [law.bounds.lower for law in self.components if law.bounds.lower]
        uppers = [law.bounds.upper for law in self.components if law.bounds.upper]
        self.bounds = Bounds(
            "a value that some component can take",
            combine(lambda *ends: reduce(build.minimum, ends), *lowers)
            if len(lowers) == len(self.components)
            else None,
            combine(lambda *ends: reduce(build.maximum, ends), *uppers)
            if len(uppers) == len(self.components)
            else None,
            all(law.bounds.is_open for law in self.components),
            self.components[0].bounds.whole,
        )

    def _mix(self, parts: list[Value]) -> Value:
        weighted = [add_values(combine(build.log, pick_last(self.weights, k)), part) for k, part in enumerate(parts)]
        return add_values(combine(_log_add_exp, *weighted), *self.guards)

    def log_density(self, x: Value) -> Value:
        return self._mix([law.log_density_anywhere(x) for law in self.components])

    def log_tail(self, x: Value, above: bool) -> Value:
        return self._mix([law.log_tail_anywhere(x, above) for law in self.components])


@dataclass
class Dirichlet(Law):
    alpha: Value
    name = "dirichlet"
    event_axes = 1
    bounds = Bounds("strictly between 0 and 1", number(0), number(1), is_open=True)

    def __post_init__(self) -> None:
        self.axes = self.alpha.axes
        ranges.check(self.alpha, Bounds("above 0", number(0), is_open=True), "`alpha` of `dirichlet`")

    def check_observed(self, x: Value, name: str) -> list[Value]:
        normalised(x, f"each row of `{name}`")
        return super().check_observed(x, name)

    def log_density(self, x: Value) -> Value:
        alpha = combine(lambda alpha, _: alpha, self.alpha, x)
        each = combine(
            lambda x, a: build.subtract(build.multiply(build.subtract(a, 1.0), build.log(x)), build.log_gamma(a)),
            x,
            alpha,
        )
        return add_values(sum_last(each), combine(build.log_gamma, sum_last(alpha)))


@dataclass
class MultivariateNormal(Law):
    mean: Value
    covariance: Value
    name = "mvnormal"
    event_axes = 1
    bounds = Bounds("a finite number")

    def __post_init__(self) -> None:
        self.factor = matrices.cholesky(self.covariance)
        self.axes = common_axes(self.mean.axes, self.covariance.axes[:1])

    def log_density(self, x: Value) -> Value:
        whitened = matrices.solve_lower(self.factor, combine(build.subtract, x, self.mean))
        constant = build.add(matrices.log_determinant(self.covariance).node, len(whitened) * math.log(2 * math.pi))
        return combine(lambda *zs: build.multiply(-0.5, build.add_all([constant, *map(build.square, zs)])), *whitened)


@dataclass
class Lkj(Law):
    """Of a correlation matrix (Lewandowski, Kurowicka and Joe, 2009)."""

    eta: Value
    name = "lkj"
    event_axes = 2
    axes = ()
    bounds = Bounds("from -1 to 1", number(-1), number(1))

    def __post_init__(self) -> None:
        if self.eta.axes:
            raise InvalidInput("`eta` of `lkj` must be a single number")
        self.guards = ranges.check(self.eta, Bounds("above 0", number(0), is_open=True), "`eta` of `lkj`")

    def check_observed(self, x: Value, name: str) -> list[Value]:
        if not np.allclose(matrices.diagonal(x).node.value, 1):
            raise InvalidInput(f"for `lkj`, `{name}` must have ones on its diagonal")
        return []

    def log_density(self, x: Value) -> Value:
        # Each partial correlation on level k is a stretched beta, and there are size - k of them.
        counts = np.arange(x.shape[0] - 1, 0, -1.0)
        shapes = build.add(self.eta.node, build.constant((counts - 1) / 2))
        each = build.add(
            build.multiply(math.log(2), build.subtract(build.multiply(2.0, shapes), 1.0)),
            build.log_beta(shapes, shapes),
        )
        kernel = build.multiply(build.subtract(self.eta.node, 1.0), matrices.log_determinant(x).node)
        return add_values(
            Value(build.subtract(kernel, build.total(build.multiply(build.constant(counts), each)))), *self.guards
        )
