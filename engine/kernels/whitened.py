"""A tape's density and gradient in the coordinates of a metric."""

from typing import NamedTuple

from engine.arrays import Floats
from engine.kernels.jit import inlined, kernel
from engine.kernels.lanes import LANES, Pointer, load, multiply_add, pointer_to, shifted, store
from engine.kernels.tapes import gradient_of, position_of, run
from engine.kernels.vectors import add_column_dots, add_columns, copy, fill

# A metric is rows of one array: centre, scale, then two matrices of `rank` rows each.
CENTRE, SCALE, MATRICES = range(3)

# A kernel's state is rows of the same width, of which the first are used here.
_SCALED, _WEIGHTS, SCRATCH_ROWS = range(3)


class System(NamedTuple):
    tape: int
    metric: Pointer
    state: Pointer
    width: int  # of a row
    size: int
    rank: int  # 0 if the metric is diagonal, `size` if it is dense


@inlined
def system_of(tape: int, metric: Floats, state: Floats, size: int) -> System:
    return System(tape, pointer_to(metric), pointer_to(state), state.shape[1], size, (len(metric) - MATRICES) // 2)


@inlined
def row(system: System, number: int) -> Pointer:
    return shifted(system.state, number * system.width)


@kernel
def _stretch(system: System, out: Pointer, vector: Pointer, transposed: int) -> None:
    """Multiply by the metric's correlated part."""
    width, rank = system.width, system.rank
    first = shifted(system.metric, MATRICES * width)
    if rank == system.size:
        fill(out, 0.0, width)
        add_columns(out, shifted(first, transposed * rank * width), width, vector, rank, width)
    else:
        weights = row(system, _WEIGHTS)
        fill(weights, 0.0, rank)
        add_column_dots(weights, first, width, vector, rank, width)
        copy(out, vector, width)
        add_columns(out, shifted(first, rank * width), width, weights, rank, width)


@inlined
def place(system: System, whitened: Pointer) -> None:
    """Write a whitened point to the tape's position."""
    metric, width, position = system.metric, system.width, position_of(system.tape)
    if system.rank:
        _stretch(system, position, whitened, int(False))
    source = position if system.rank else whitened
    for i in range(0, width, LANES):
        store(position, i, multiply_add(load(source, i), load(metric, SCALE * width + i), load(metric, i)))


@kernel
def evaluate(system: System, whitened: Pointer, gradient: Pointer) -> float:
    place(system, whitened)
    log_density = run(system.tape)
    raw, scaled = gradient_of(system.tape), row(system, _SCALED) if system.rank else gradient
    for i in range(0, system.width, LANES):
        store(scaled, i, load(raw, i) * load(system.metric, SCALE * system.width + i))
    if system.rank:
        _stretch(system, gradient, scaled, int(True))
    return log_density
