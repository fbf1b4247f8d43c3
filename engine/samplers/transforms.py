"""Maps unconstrained numbers onto a parameter's support, with the log of the Jacobian's determinant."""

import math
from typing import NamedTuple

import numpy as np

from engine.draws import Axis
from engine.graph import build
from engine.graph.nodes import Node
from engine.kernels.opcodes import Op
from engine.language import matrices
from engine.language.laws import Dirichlet, Lkj, Scalar
from engine.language.program import Parameter
from engine.language.values import Value, combine, slice_last, stretch, transpose

_HEAVY_DF = 4


class Transformed(NamedTuple):
    value: Node
    log_jacobian: Node


def free_size(parameter: Parameter) -> int:
    """How many unconstrained numbers it takes."""
    shape = parameter.value.shape
    if isinstance(parameter.law, Lkj):
        return math.comb(shape[0], 2)
    return math.prod(shape[:-1]) * (shape[-1] - 1) if isinstance(parameter.law, Dirichlet) else math.prod(shape)


def constrain(parameter: Parameter, free: Node) -> Transformed:
    """The result still names any other parameters that the bounds use. A discrete parameter is its own coordinate."""
    axes, bounds = parameter.value.axes, parameter.bounds
    if isinstance(parameter.law, Lkj):
        return _correlation(free, axes[0].size)
    if isinstance(parameter.law, Dirichlet):
        return _simplex(free, axes[-1].size)
    lower, upper = (end and stretch(end, axes) for end in (bounds.lower, bounds.upper))
    if bounds.whole:
        ends = [build.less_equal(*pair) for pair in ((lower, free), (free, upper)) if pair[0] and pair[1]]
        return Transformed(free, build.add_all(build.total(build.require(holds)) for holds in ends))
    if lower and upper:
        shares = _increasing_shares(free) if parameter.ordered else _shares(free)
        width = build.subtract(upper, lower)
        stretching = build.multiply(free.size / width.size, build.total(build.log(width)))
        return Transformed(
            build.add(lower, build.multiply(width, shares.value)), build.add(shares.log_jacobian, stretching)
        )
    if lower or upper:
        gaps = build.cumulative_sum(build.exp(free)) if parameter.ordered else build.exp(free)
        if upper and parameter.ordered:
            gaps = build.gather(gaps, build.positions(np.arange(free.size)[::-1]))
        value = build.subtract(upper, gaps) if upper else build.add(lower or 0.0, gaps)
        return Transformed(value, build.total(free))
    if parameter.ordered and free.size > 1:
        log_gaps = build.section(free, 1, free.size - 1)
        steps = build.concatenate([build.section(free, 0, 1), build.exp(log_gaps)])
        return Transformed(build.cumulative_sum(steps), build.total(log_gaps))
    return Transformed(free, build.ZERO)


def has_heavy_prior(parameter: Parameter) -> bool:
    """Whether it is a fixed Cauchy, or a Student t that is nearly as heavy, on the whole line."""
    law, bounds = parameter.law, parameter.bounds
    if not (isinstance(law, Scalar) and law.name in ("cauchy", "student_t")) or bounds.lower or bounds.upper:
        return False
    known = {name: value.numbers for name, value in law.arguments.items() if value.numbers is not None}
    is_heavy = "df" not in known or bool(known["df"].max() <= _HEAVY_DF)
    return is_heavy and len(known) == len(law.arguments) and not parameter.ordered


def draw_in_tails(parameter: Parameter, free: Node) -> Transformed:
    """A sinh about a heavy prior's centre, which makes its tails exponential, at the price of bending any ridge."""
    assert isinstance(parameter.law, Scalar)
    location, scale = (stretch(parameter.law.arguments[name], parameter.value.axes) for name in ("location", "scale"))
    half, mirrored = build.multiply(0.5, scale), build.negate(free)
    value = build.add(location, build.multiply(half, build.subtract(build.exp(free), build.exp(mirrored))))
    return Transformed(
        value, build.total(build.add(build.log(half), build.elementwise(Op.LOG_ADD_EXP, free, mirrored)))
    )


def _log_spread(free: Node) -> Node:
    """log p (1 - p) for p = inv_logit(free)."""
    return build.subtract(free, build.multiply(2.0, build.softplus(free)))


def _shares(free: Node) -> Transformed:
    return Transformed(build.inv_logit(free), build.total(_log_spread(free)))


def _increasing_shares(free: Node) -> Transformed:
    gaps = _simplex(free, free.size + 1)
    return Transformed(build.cumulative_sum(build.section(gaps.value, 0, free.size)), gaps.log_jacobian)


def _sums_before(values: Node, width: int) -> Node:
    """In each row of `width`, the sum of the elements before each one, and then of them all."""
    running = build.concatenate([build.ZERO, build.cumulative_sum(values)])
    starts = np.repeat(np.arange(0, values.size, width), width + 1)
    ends = build.gather(running, build.positions(starts + np.tile(np.arange(width + 1), values.size // width)))
    return ends if values.size == width else build.subtract(ends, build.gather(running, build.positions(starts)))


def _simplex(free: Node, size: int) -> Transformed:
    """Stick-breaking, under which a Dirichlet's coordinates are independent. Zeros map to equal shares."""
    rows = free.size // (size - 1)
    logits = build.subtract(free, build.constant(np.tile(np.log(np.arange(size - 1, 0, -1.0)), rows)))
    log_left = build.negate(build.softplus(logits))
    breaks = build.positions(np.flatnonzero(np.arange(rows * size) % size < size - 1))
    log_shares = build.add(
        _sums_before(log_left, size - 1), build.scatter(build.add(logits, log_left), breaks, rows * size)
    )
    return Transformed(build.exp(log_shares), build.total(log_shares))


def _correlation(free: Node, size: int) -> Transformed:
    """From partial correlations, through the Cholesky factor."""
    rows, columns = np.tril_indices(size, -1)
    partial = build.subtract(build.multiply(2.0, build.inv_logit(free)), 1.0)
    log_unexplained = build.add(_log_spread(free), math.log(4))  # log(1 - partial²)
    square, below = (Axis(size), Axis(size)), build.positions(rows * size + columns)
    before = Value(_sums_before(build.scatter(log_unexplained, below, size * size), size), (Axis(size), Axis(size + 1)))
    lengths = build.exp(build.multiply(0.5, slice_last(before, 0, size).node))
    identity = build.constant(np.eye(size))
    factor = Value(build.multiply(build.add(identity, build.scatter(partial, below, size * size)), lengths), square)
    product = matrices.product(factor, transpose(factor))
    with_exact_ones = combine(
        lambda x: build.add(build.multiply(build.constant(1 - np.eye(size)), x), identity), product
    )
    log_jacobian = build.total(build.multiply(build.constant((size - columns) / 2), log_unexplained))
    return Transformed(with_exact_ones.node, build.subtract(log_jacobian, free.size * math.log(2)))
