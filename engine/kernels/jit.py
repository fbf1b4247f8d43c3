"""The engine's Numba options, its kernel cache, and the list of entry points to compile before serving."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba import types

CACHE_ROOT = Path(os.environ.get("BAYESD_KERNEL_CACHE_DIR") or platformdirs.user_cache_path("bayesd"))
GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")

# No fastmath: with it, fresh and cached code gave different draws for one seed, and NaN is assumed away.
_OPTIONS = {"nogil": True, "error_model": "numpy"}

ENTRY_POINTS: list[tuple[Any, tuple[Any, ...]]] = []
ADDRESSED: list[Callable[[], Any]] = []


def floats(dimensions: int = 1, *, readonly: bool = False) -> Any:
    return types.Array(types.float64, dimensions, "C", readonly=readonly)


def integers(dimensions: int = 1, *, readonly: bool = False) -> Any:
    return types.Array(types.int64, dimensions, "C", readonly=readonly)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only other kernels call. Its code is cached as part of theirs."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """As `kernel`, for a short function in a hot loop."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function)


def entry_point(*argument_types: Any, brief: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile and cache a function that Python calls. After `warm_up`, other argument types raise TypeError.

    A `brief` one keeps the GIL: handing it over for a microsecond halved the rate of two busy threads.
    """

    def register(function: Callable[..., Any]) -> Any:
        _choose_cache(function)
        dispatcher = numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS | {"nogil": not brief})(function)
        ENTRY_POINTS.append((dispatcher, argument_types))
        return dispatcher

    return register


def called_by_address(signature: Any) -> Callable[[Callable[..., Any]], Callable[[], int]]:
    """Compile a large kernel once, not into every caller. What comes back returns its address."""

    def register(function: Callable[..., Any]) -> Callable[[], int]:
        @cache
        def compiled() -> Any:
            _choose_cache(function)
            return numba.cfunc(signature, cache=True, error_model=_OPTIONS["error_model"])(function)

        ADDRESSED.append(compiled)
        return lambda: compiled().address

    return register


def _choose_cache(function: Callable[..., Any]) -> None:
    """Numba notices edits to a function's own file only, so the folder is named for everything that it imports too."""
    digest = _digest(function.__module__.rpartition(".")[2])
    numba.config.CACHE_DIR = str(CACHE_ROOT / f"{digest[:16]}{'-checked' if numba.config.BOUNDSCHECK else ''}")


@cache
def _digest(module: str) -> str:
    source = Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    lines = re.findall(r"^from engine\.kernels(?:\.(\w+) import| import (.+))", source, re.MULTILINE)
    imported = re.findall(r"\w+", str(lines))
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()
