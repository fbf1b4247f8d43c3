"""Runs a tape. Other kernels reach it through `engine.kernels.tapes`, so that it is compiled only once."""

import numpy as np
from numba import types

from engine.kernels import elementary, vectors
from engine.kernels.jit import called_by_address, inlined
from engine.kernels.lanes import (
    LANES,
    Pointer,
    floats_at,
    integers_at,
    load,
    magnitude,
    multiply_add,
    select,
    square_root,
    store,
)
from engine.kernels.opcodes import (
    ADDRESS,
    ADVANCE,
    COUNT,
    FIRST,
    HEADER_WORDS,
    INSTRUCTION_WORDS,
    LOOP_WORDS,
    OPCODE,
    RESULT,
    SECOND,
    STEP,
    STRIDE,
    THIRD,
    WIDTH,
    Op,
)
from engine.kernels.tails import scalar_function


@inlined
def _address(words: Pointer, operand: int, start: int) -> int:
    return words[operand + ADDRESS] + start * words[operand + ADVANCE]


@inlined
def _accumulate(out: Pointer, start: int, value: float) -> None:
    store(out, 0, value + out[0] if start else value)


@inlined
def _execute(words: Pointer, start: int, block: int) -> None:
    """One instruction, on the block of elements from `start`. The chain of tests compiles to a jump table."""
    op, count = words[OPCODE], min(words[COUNT] - start, block)
    out = floats_at(_address(words, RESULT, start))
    a, a_step = floats_at(_address(words, FIRST, start)), words[FIRST + STEP]
    b, b_step = floats_at(_address(words, SECOND, start)), words[SECOND + STEP]
    c, c_step = floats_at(_address(words, THIRD, start)), words[THIRD + STEP]
    if op == Op.ADD:
        for i in range(0, count, LANES):
            store(out, i, load(a, i * a_step) + load(b, i * b_step))
    elif op == Op.SUBTRACT:
        for i in range(0, count, LANES):
            store(out, i, load(a, i * a_step) - load(b, i * b_step))
    elif op == Op.MULTIPLY:
        for i in range(0, count, LANES):
            store(out, i, load(a, i * a_step) * load(b, i * b_step))
    elif op == Op.MULTIPLY_ADD:
        for i in range(0, count, LANES):
            store(out, i, multiply_add(load(a, i * a_step), load(b, i * b_step), load(c, i * c_step)))
    elif op == Op.MULTIPLY_OR_ZERO:
        for i in range(0, count, LANES):
            x, y = load(a, i * a_step), load(b, i * b_step)
            store(out, i, select(x == 0.0, 0.0, select(y == 0.0, 0.0, x * y)))
    elif op == Op.DIVIDE:
        for i in range(0, count, LANES):
            store(out, i, load(a, i * a_step) / load(b, i * b_step))
    elif op == Op.POWER:
        for i in range(0, count, LANES):
            store(out, i, elementary.power(load(a, i * a_step), load(b, i * b_step)))
    elif op == Op.MAXIMUM:
        for i in range(0, count, LANES):
            x, y = load(a, i * a_step), load(b, i * b_step)
            store(out, i, select(y == y, elementary.maximum(x, y), np.nan))
    elif op == Op.LESS:
        for i in range(0, count, LANES):
            store(out, i, select(load(a, i * a_step) < load(b, i * b_step), 1.0, 0.0))
    elif op == Op.LESS_EQUAL:
        for i in range(0, count, LANES):
            store(out, i, select(load(a, i * a_step) <= load(b, i * b_step), 1.0, 0.0))
    elif op == Op.EQUAL:
        for i in range(0, count, LANES):
            store(out, i, select(load(a, i * a_step) == load(b, i * b_step), 1.0, 0.0))
    elif op == Op.WHERE:
        for i in range(0, count, LANES):
            store(out, i, select(load(a, i * a_step) == 0.0, load(c, i * c_step), load(b, i * b_step)))
    elif op == Op.ABS:
        for i in range(0, count, LANES):
            store(out, i, magnitude(load(a, i)))
    elif op == Op.SQRT:
        for i in range(0, count, LANES):
            store(out, i, square_root(load(a, i)))
    elif op == Op.EXP:
        for i in range(0, count, LANES):
            store(out, i, elementary.exp(load(a, i)))
    elif op == Op.EXPM1:
        for i in range(0, count, LANES):
            store(out, i, elementary.expm1(load(a, i)))
    elif op == Op.LOG:
        for i in range(0, count, LANES):
            store(out, i, elementary.log(load(a, i)))
    elif op == Op.LOG1P:
        for i in range(0, count, LANES):
            store(out, i, elementary.log1p(load(a, i)))
    elif op == Op.INV_LOGIT:
        for i in range(0, count, LANES):
            store(out, i, elementary.inv_logit(load(a, i)))
    elif op == Op.LOG_ADD_EXP:
        for i in range(0, count, LANES):
            store(out, i, elementary.log_add_exp(load(a, i * a_step), load(b, i * b_step)))
    elif op == Op.LOG_GAMMA:
        for i in range(0, count, LANES):
            store(out, i, elementary.log_gamma(load(a, i)))
    elif op == Op.DIGAMMA:
        for i in range(0, count, LANES):
            store(out, i, elementary.digamma(load(a, i)))
    elif op == Op.GATHER:
        positions, kinds = integers_at(_address(words, SECOND, start)), integers_at(_address(words, THIRD, start))
        vectors.gather(out, a, positions, kinds, count)
    elif op == Op.MATRIX_VECTOR:
        for i in range(0, count, LANES):
            store(out, i, load(c, i * c_step))
        vectors.add_columns(out, b, words[STRIDE], a, words[WIDTH], count)
    elif op == Op.SUM:
        _accumulate(out, start, vectors.total(a, count))
    elif op == Op.DOT:
        _accumulate(out, start, vectors.dot(a, b, count))
    elif op == Op.SUM_LOG:
        _accumulate(out, start, vectors.sum_log(a, count))
    elif op == Op.SUM_LOG_ADD_EXP:
        _accumulate(out, start, vectors.sum_log_add_exp(a, a_step, b, b_step, c, count))
    elif op == Op.SCATTER:
        positions, kinds = integers_at(_address(words, SECOND, start)), integers_at(_address(words, THIRD, start))
        vectors.fill(out, 0.0, 0 if start else words[WIDTH])
        if count > 1:
            vectors.clear_padding(a, count)
            vectors.scatter(out, a, positions, kinds, count)
        else:  # a scalar has copies, not padding
            out[positions[0]] += a[0]
    elif op == Op.VECTOR_MATRIX:
        vectors.fill(out, 0.0, 0 if start else words[WIDTH])
        vectors.clear_padding(a, count)
        vectors.add_column_dots(out, b, words[STRIDE], a, words[WIDTH], count)
    elif op == Op.CUMULATIVE_SUM:
        running = 0.0
        for i in range(count):
            running += a[i]
            out[i] = running
    elif op == Op.CONCATENATE:
        vectors.copy(out, a, count)
    else:
        for i in range(count):
            out[i] = scalar_function(op, a[i * a_step], b[i * b_step], c[i * c_step])
        if words[COUNT] == 1:
            store(out, 0, out[0])


@called_by_address(types.void(types.int64))
def interpreter(tape: int) -> None:
    loop = tape + 8 * HEADER_WORDS
    while integers_at(loop)[0]:
        elements, block, instructions = integers_at(loop)[0], integers_at(loop)[1], integers_at(loop)[2]
        first = loop + 8 * LOOP_WORDS
        loop = first + 8 * INSTRUCTION_WORDS * instructions
        start = 0
        while start < elements:
            for row in range(first, loop, 8 * INSTRUCTION_WORDS):
                _execute(integers_at(row), start, block)
            start += block
