"""Eight doubles as one Numba value, and the pointers that they are loaded through.

Kernels state their vector arithmetic outright, since Numba vectorises neither sums nor `exp` without fastmath.
LLVM lowers eight lanes to whatever the CPU has, and a sum runs in the same order on all of them.
Pointers are not checked and hold no reference: whoever takes one keeps its array alive, padded to whole lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

LANES = 8

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_POSITIONS = ir.VectorType(ir.IntType(32), LANES)


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


class _VectorType(types.Type):
    def __init__(self, name: str, element_bits: int) -> None:
        super().__init__(name)
        self.element_bits = element_bits


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        llvm_type = _DOUBLES if numba_type.element_bits == 64 else ir.VectorType(ir.IntType(1), LANES)
        super().__init__(manager, numba_type, llvm_type)


Lanes = Any  # for annotations; in a kernel, a plain number stands for eight copies of itself
Pointer = Any
_lanes = _VectorType("lanes", 64)
_mask = _VectorType("mask", 1)
_floats = types.CPointer(types.float64)


@lower_cast(types.Number, _lanes)
def _broadcast(context: Any, builder: Any, source: Any, _: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, types.float64)
    first = builder.insert_element(_DOUBLES(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _POSITIONS(None))


def _define_operator(function: Any, operand: Any, result: Any, emit: Callable[..., Any]) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            return result(*arguments) if operand in arguments else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cast = [context.cast(builder, value, kind, operand) for value, kind in zip(values, signature.args, strict=True)]
        return emit(builder, *cast)

    for pair in ((operand, operand), (operand, types.Number), (types.Number, operand)):
        lower_builtin(function, *pair)(lower)


for _functions, _emit in {
    (operator.add, operator.iadd): ir.IRBuilder.fadd,
    (operator.sub, operator.isub): ir.IRBuilder.fsub,
    (operator.mul, operator.imul): ir.IRBuilder.fmul,
    (operator.truediv,): ir.IRBuilder.fdiv,
}.items():
    for _function in _functions:
        _define_operator(_function, _lanes, _lanes, _emit)
for _function, _symbol in {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.eq: "=="}.items():
    _define_operator(_function, _lanes, _mask, lambda builder, a, b, symbol=_symbol: builder.fcmp_ordered(symbol, a, b))
_define_operator(operator.and_, _mask, _mask, ir.IRBuilder.and_)


def _primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a function that kernels can call. A parameter of None takes any type."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], parameters, strict=True)
            value = emit(builder, *(context.cast(builder, v, kind, wanted or kind) for v, kind, wanted in given))
            return context.get_dummy_value() if result is types.void else value

        def typing(context: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), generate

        typing.__name__, typing.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typing)

    return define


def _call_llvm(builder: Any, name: str, *values: Any) -> Any:
    signature = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(values))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f64"), values)


def _lanes_at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _DOUBLES.as_pointer())


@_primitive(_floats, types.int64)
def floats_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, ir.DoubleType().as_pointer())


@_primitive(types.CPointer(types.int64), types.int64)
def integers_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, ir.IntType(64).as_pointer())


@_primitive(_floats, _floats, types.int64)
def shifted(builder: Any, pointer: Any, count: Any) -> Any:
    return builder.gep(pointer, [count])


@_primitive(types.void, types.int64, types.int64)
def call_address(builder: Any, address: Any, argument: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [ir.IntType(64)])
    builder.call(builder.inttoptr(address, signature.as_pointer()), [argument])


@intrinsic
def pointer_to(context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate


@_primitive(types.void, None, None)
def keep_alive(builder: Any, first: Any, second: Any) -> None:
    """Numba frees an array after the last use of its name, whatever still points into it."""


@_primitive(_lanes, _floats, types.int64)
def load(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(_lanes_at(builder, pointer, index), align=8)


@_primitive(types.void, _floats, types.int64, _lanes)
def store(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    builder.store(value, _lanes_at(builder, pointer, index), align=8)


@_primitive(_lanes, _floats, types.CPointer(types.int64), types.int64)
def load_indexed(builder: Any, source: Any, positions: Any, index: Any) -> Any:
    """source[positions[index]] and the seven after it."""
    value = _DOUBLES(ir.Undefined)
    for lane in range(LANES):
        position = builder.load(builder.gep(positions, [builder.add(index, index.type(lane))]))
        value = builder.insert_element(value, builder.load(builder.gep(source, [position])), ir.IntType(32)(lane))
    return value


@_primitive(_lanes, _lanes)
def spread(builder: Any, number: Any) -> Any:
    return number


@_primitive(_lanes, _mask, _lanes, _lanes)
def select(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(condition, if_true, if_false)


@_primitive(_lanes)
def lane_numbers(builder: Any) -> Any:
    return _DOUBLES([float(lane) for lane in range(LANES)])


@_primitive(types.boolean, _mask)
def every(builder: Any, condition: Any) -> Any:
    return builder.icmp_signed("==", builder.bitcast(condition, ir.IntType(LANES)), ir.IntType(LANES)(-1))


@_primitive(types.float64, _lanes)
def sum_lanes(builder: Any, value: Any) -> Any:
    for distance in (4, 2, 1):
        swapped = builder.shuffle_vector(value, value, _POSITIONS([lane ^ distance for lane in range(LANES)]))
        value = builder.fadd(value, swapped)
    return builder.extract_element(value, ir.IntType(32)(0))


@_primitive(_lanes, _lanes, _lanes, _lanes)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call_llvm(builder, "fmuladd", a, b, c)


@_primitive(_lanes, _lanes)
def square_root(builder: Any, value: Any) -> Any:
    return _call_llvm(builder, "sqrt", value)


@_primitive(_lanes, _lanes)
def magnitude(builder: Any, value: Any) -> Any:
    return _call_llvm(builder, "fabs", value)


@_primitive(_lanes, _lanes, types.int64)
def bits_left(builder: Any, value: Any, count: Any) -> Any:
    """Shift each double's bit pattern."""
    return builder.bitcast(builder.shl(builder.bitcast(value, _INTEGERS), _each(builder, count)), _DOUBLES)


@_primitive(_lanes, _lanes, types.int64)
def bits_right(builder: Any, value: Any, count: Any) -> Any:
    return builder.bitcast(builder.lshr(builder.bitcast(value, _INTEGERS), _each(builder, count)), _DOUBLES)


@_primitive(_lanes, _lanes, _lanes)
def bits_or(builder: Any, a: Any, b: Any) -> Any:
    return builder.bitcast(builder.or_(builder.bitcast(a, _INTEGERS), builder.bitcast(b, _INTEGERS)), _DOUBLES)


def _each(builder: Any, integer: Any) -> Any:
    first = builder.insert_element(_INTEGERS(ir.Undefined), integer, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _POSITIONS(None))
