"""The arrays that the engine passes around."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_CACHE_LINE = 64


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE // 4)
    start = -spare.ctypes.data % _CACHE_LINE // 8
    return spare[start : start + size].reshape(shape)
