"""Gets a process ready to answer without delay."""

import importlib
import pkgutil
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the limit below reaches it)
from threadpoolctl import threadpool_limits

import engine.kernels
from engine.kernels.jit import ADDRESSED, ENTRY_POINTS


@cache
def warm_up() -> None:
    """Compile every kernel, or load it from the cache."""
    # The engine spreads work over cores itself, and threaded BLAS would make sums depend on their number.
    threadpool_limits(1)
    for module in pkgutil.iter_modules(engine.kernels.__path__, "engine.kernels."):
        importlib.import_module(module.name)
    for load in ADDRESSED:
        load()
    for dispatcher, argument_types in ENTRY_POINTS:
        dispatcher.compile(argument_types)
        dispatcher.disable_compile()
