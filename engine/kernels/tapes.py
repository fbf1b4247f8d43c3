"""How a kernel uses a tape, which it is given as the address of a workspace."""

import numpy as np
from numba import types

from engine.arrays import Floats
from engine.kernels.jit import entry_point, floats, inlined
from engine.kernels.lanes import Pointer, call_address, floats_at, integers_at
from engine.kernels.opcodes import GRADIENT, INTERPRETER, POSITION, VALUE


@inlined
def position_of(tape: int) -> Pointer:
    """Where to write the point before `run`."""
    return floats_at(integers_at(tape)[POSITION])


@inlined
def gradient_of(tape: int) -> Pointer:
    """Where the tape's second output is after `run`. A gradient's padding is zero."""
    return floats_at(integers_at(tape)[GRADIENT])


@inlined
def run(tape: int) -> float:
    """The tape's value. Anything but a finite number comes back as -inf: a point that cannot be."""
    words = integers_at(tape)
    call_address(words[INTERPRETER], tape)
    value = floats_at(words[VALUE])[0]
    return value if abs(value) < np.inf else -np.inf


@entry_point(types.int64, floats(2, readonly=True), floats(), floats(2))
def run_each(tape: int, points: Floats, values: Floats, gradients: Floats) -> None:
    position, gradient = position_of(tape), gradient_of(tape)
    for point in range(len(points)):
        for i in range(points.shape[1]):
            position[i] = points[point, i]
        values[point] = run(tape)
        for i in range(gradients.shape[1]):
            gradients[point, i] = gradient[i]
