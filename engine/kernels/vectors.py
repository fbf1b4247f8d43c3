"""Sums, gathers and matrix products over padded vectors. What the padding holds is arbitrary unless stated."""

import math

import numpy as np

from engine.arrays import Integers
from engine.kernels.elementary import LOG_2, SMALLEST_NORMAL, log, maximum, split
from engine.kernels.jit import entry_point, inlined, integers, kernel
from engine.kernels.lanes import (
    LANES,
    Lanes,
    Pointer,
    every,
    lane_numbers,
    load,
    load_indexed,
    multiply_add,
    select,
    shifted,
    spread,
    store,
    sum_lanes,
)
from engine.kernels.opcodes import CONSECUTIVE, SAME, SCATTERED


@inlined
def _first(count: int, value: Lanes, otherwise: float) -> Lanes:
    return select(lane_numbers() < count, value, otherwise)


@inlined
def _last_start(count: int) -> int:
    return (count - 1) & -LANES


@inlined
def clear_padding(values: Pointer, count: int) -> None:
    last = _last_start(count)
    store(values, last, _first(count - last, load(values, last), 0.0))


@inlined
def total(values: Pointer, count: int) -> float:
    last = _last_start(count)
    even, odd = _first(count - last, load(values, last), 0.0), spread(0.0)
    for i in range(0, last, LANES):
        even, odd = odd, even + load(values, i)  # taking turns halves the wait for each sum
    return sum_lanes(even + odd)


@inlined
def dot(a: Pointer, b: Pointer, count: int) -> float:
    last = _last_start(count)
    even, odd = _first(count - last, load(a, last) * load(b, last), 0.0), spread(0.0)
    for i in range(0, last, LANES):
        even, odd = odd, multiply_add(load(a, i), load(b, i), even)
    return sum_lanes(even + odd)


@kernel
def sum_log(values: Pointer, count: int) -> float:
    """One log of a product, with the exponents added up apart so that it cannot overflow."""
    last = _last_start(count)
    tail = _first(count - last, load(values, last), 1.0)
    ordinary = (tail > SMALLEST_NORMAL) & (tail < np.inf)
    product, exponents = split(tail)
    for i in range(0, last, LANES):
        value = load(values, i)
        mantissa, exponent = split(value)
        ordinary = ordinary & (value > SMALLEST_NORMAL) & (value < np.inf)
        product, exponents = product * mantissa, exponents + exponent
    if every(ordinary):
        return sum_lanes(multiply_add(exponents, LOG_2, log(product)))
    result = 0.0
    for i in range(count):
        result += math.log(values[i])
    return result


@kernel
def sum_log_add_exp(a: Pointer, a_step: int, b: Pointer, b_step: int, shares: Pointer, count: int) -> float:
    """log(eᵃ + eᵇ) is the larger of a and b, less the log of its share, which is at least ½ and so safe to multiply."""
    last = _last_start(count)
    larger = _first(count - last, maximum(load(a, last * a_step), load(b, last * b_step)), 0.0)
    product = _first(count - last, maximum(load(shares, last), 1.0 - load(shares, last)), 1.0)
    for i in range(0, last, LANES):
        larger += maximum(load(a, i * a_step), load(b, i * b_step))
        product *= maximum(load(shares, i), 1.0 - load(shares, i))
    return sum_lanes(larger - log(product))


@entry_point(integers(readonly=True))
def classify(positions: Integers) -> Integers:
    """The positions, padded, and then how each eight of them lie."""
    count = len(positions)
    groups = (count + LANES - 1) // LANES
    result = np.empty(groups * (LANES + 1), np.int64)
    for group in range(groups):
        start, same, consecutive = group * LANES, True, True
        for i in range(start, start + LANES):
            result[i] = positions[min(i, count - 1)]
            same &= result[i] == positions[start]
            consecutive &= i >= count or result[i] == positions[start] + i - start
        result[groups * LANES + group] = SAME if same else CONSECUTIVE if consecutive else SCATTERED
    return result


@inlined
def gather(out: Pointer, source: Pointer, positions: Pointer, kinds: Pointer, count: int) -> None:
    for group in range((count + LANES - 1) >> 3):
        i = group * LANES
        if kinds[group] == SAME:
            store(out, i, source[positions[i]])
        elif kinds[group] == CONSECUTIVE:
            store(out, i, load(source, positions[i]))
        else:
            store(out, i, load_indexed(source, positions, i))


@kernel
def scatter(out: Pointer, values: Pointer, positions: Pointer, kinds: Pointer, count: int) -> None:
    """Add to `out`. The values' padding must be zero."""
    run, owner = spread(0.0), positions[0]  # a sorted group is summed in a register
    for group in range((count + LANES - 1) >> 3):
        i = group * LANES
        if kinds[group] == SAME:
            if positions[i] != owner:
                out[owner] += sum_lanes(run)
                run, owner = spread(0.0), positions[i]
            run += load(values, i)
        elif kinds[group] == CONSECUTIVE:
            store(out, positions[i], load(out, positions[i]) + load(values, i))
        else:
            for lane in range(LANES):
                out[positions[i + lane]] += values[i + lane]
    out[owner] += sum_lanes(run)


@kernel
def add_columns(out: Pointer, matrix: Pointer, stride: int, weights: Pointer, columns: int, count: int) -> None:
    """out += matrix @ weights. Four columns to a pass saves three loads and stores of `out` in four."""
    for j in range(0, columns - 3, 4):
        column = shifted(matrix, j * stride)
        a, b, c, d = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(0, count, LANES):
            near = multiply_add(load(column, i + stride), b, multiply_add(load(column, i), a, load(out, i)))
            far = multiply_add(load(column, i + 3 * stride), d, load(column, i + 2 * stride) * c)
            store(out, i, near + far)
    for j in range(columns & -4, columns):
        weight = weights[j]
        for i in range(0, count, LANES):
            store(out, i, multiply_add(load(matrix, j * stride + i), weight, load(out, i)))


@kernel
def add_column_dots(out: Pointer, matrix: Pointer, stride: int, values: Pointer, columns: int, count: int) -> None:
    """out += values @ matrix. The padding of both must be zero."""
    for j in range(0, columns - 3, 4):
        column = shifted(matrix, j * stride)
        a = b = c = d = spread(0.0)
        for i in range(0, count, LANES):
            value = load(values, i)
            a = multiply_add(load(column, i), value, a)
            b = multiply_add(load(column, i + stride), value, b)
            c = multiply_add(load(column, i + 2 * stride), value, c)
            d = multiply_add(load(column, i + 3 * stride), value, d)
        out[j] += sum_lanes(a)
        out[j + 1] += sum_lanes(b)
        out[j + 2] += sum_lanes(c)
        out[j + 3] += sum_lanes(d)
    for j in range(columns & -4, columns):
        out[j] += dot(shifted(matrix, j * stride), values, count)


@inlined
def fill(out: Pointer, value: float, count: int) -> None:
    for i in range(0, count, LANES):
        store(out, i, value)


@inlined
def copy(out: Pointer, source: Pointer, count: int) -> None:
    for i in range(0, count, LANES):
        store(out, i, load(source, i))
