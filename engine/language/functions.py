"""The functions that expressions may call."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from engine.errors import InvalidInput
from engine.graph import build
from engine.graph.nodes import Domain, Node
from engine.kernels.opcodes import Op
from engine.language import matrices
from engine.language.values import Value, combine, fold_last, number, repeat_last, sum_last, transpose


class Function(NamedTuple):
    apply: Callable[..., Value]
    arguments: int | None = 1  # None: one or more


def _each(function: Callable[..., Node], arguments: int = 1, *, whole: bool = False) -> Function:
    return Function(partial(combine, function, whole=whole), arguments)


def _op(op: Op) -> Callable[..., Node]:
    return partial(build.elementwise, op)


def _vector(name: str, value: Value) -> Value:
    if len(value.axes) != 1:
        raise InvalidInput(f"`{name}` takes a vector")
    return value


def _sum(value: Value) -> Value:
    return Value(build.total(value.node), whole=value.whole)


def _mean(value: Value) -> Value:
    return Value(build.divide(build.total(value.node), value.node.size))


def _variance(value: Value) -> Value:
    deviations = build.subtract(value.node, _mean(value).node)
    return Value(build.divide(build.total(build.square(deviations)), value.node.size - 1))


def _extreme(better: Callable[[Node, Node], Node], *values: Value) -> Value:
    """Of one argument's elements, or of several arguments element by element."""
    if len(values) > 1:
        return combine(lambda *nodes: reduce(better, nodes), *values, whole=all(value.whole for value in values))
    value = values[0]
    while value.axes:
        value = fold_last(better, value)
    return value


def _log_sum_exp(*values: Value) -> Value:
    if len(values) > 1:
        return combine(lambda *nodes: reduce(_op(Op.LOG_ADD_EXP), nodes), *values)
    largest = _extreme(build.maximum, values[0]).node
    return Value(build.add(largest, build.log(build.total(build.exp(build.subtract(values[0].node, largest))))))


def _softmax(value: Value) -> Value:
    if not value.axes:
        raise InvalidInput("`softmax` takes a vector, or a matrix with a vector in each row")
    last = value.axes[-1]
    shifted = combine(build.subtract, value, repeat_last(fold_last(build.maximum, value), last))
    log_total = combine(build.log, sum_last(combine(build.exp, shifted)))
    return combine(lambda x, y: build.exp(build.subtract(x, y)), shifted, repeat_last(log_total, last))


def _cumulative_sum(value: Value) -> Value:
    return Value(build.cumulative_sum(_vector("cumsum", value).node), value.axes, value.whole)


def _tanh(x: Node) -> Node:
    shrunk = build.elementwise(Op.EXPM1, build.multiply(-2.0, build.absolute(x)))
    return build.multiply(_sign(x), build.divide(shrunk, build.subtract(-2.0, shrunk)))


def _sign(x: Node) -> Node:
    return build.subtract(build.less(0.0, x), build.less(x, 0.0))


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    return combine(build.where, condition, if_true, if_false, whole=if_true.whole and if_false.whole)


floor = _op(Op.FLOOR)

FUNCTIONS: dict[str, Function] = {
    "exp": _each(build.exp),
    "expm1": _each(_op(Op.EXPM1)),
    "log": _each(build.log),
    "log1p": _each(build.log1p),
    "log2": _each(lambda x: build.divide(build.log(x), math.log(2))),
    "log10": _each(lambda x: build.divide(build.log(x), math.log(10))),
    "sqrt": _each(build.sqrt),
    "square": _each(build.square),
    "pow": _each(build.power, 2),
    "abs": Function(lambda value: combine(build.absolute, value, whole=value.whole)),
    "sign": _each(_sign, whole=True),
    "floor": _each(floor, whole=True),
    "ceil": _each(lambda x: build.negate(floor(build.negate(x))), whole=True),
    "round": _each(lambda x: floor(build.add(x, 0.5)), whole=True),
    "logit": _each(lambda p: build.subtract(build.log(p), build.log1p(build.negate(p)))),
    "inv_logit": _each(build.inv_logit),
    "softplus": _each(build.softplus),
    "normal_cdf": _each(lambda x: build.elementwise(Op.EXP, _op(Op.LOG_NORMAL_CDF)(x), domain=Domain.UNIT)),
    "lgamma": _each(build.log_gamma),
    "sin": _each(_op(Op.SIN)),
    "cos": _each(_op(Op.COS)),
    "tan": _each(lambda x: build.divide(build.elementwise(Op.SIN, x), build.elementwise(Op.COS, x))),
    "atan": _each(_op(Op.ATAN)),
    "tanh": _each(_tanh),
    "where": Function(where, 3),
    "clip": _each(lambda x, lower, upper: build.minimum(build.maximum(x, lower), upper), 3),
    "min": Function(partial(_extreme, build.minimum), None),
    "max": Function(partial(_extreme, build.maximum), None),
    "log_sum_exp": Function(_log_sum_exp, None),
    "sum": Function(_sum),
    "row_sums": Function(lambda value: sum_last(value) if value.axes else value),
    "mean": Function(_mean),
    "variance": Function(_variance),
    "sd": Function(lambda value: combine(build.sqrt, _variance(value))),
    "len": Function(lambda value: number(value.shape[0] if value.axes else 1)),
    "cumsum": Function(_cumulative_sum),
    "softmax": Function(_softmax),
    "dot": Function(matrices.product, 2),
    "outer": Function(matrices.outer, 2),
    "transpose": Function(transpose),
    "diag": Function(matrices.diagonal),
    "cholesky": Function(matrices.cholesky),
    "inverse": Function(matrices.inverse),
    "log_det": Function(matrices.log_determinant),
}
