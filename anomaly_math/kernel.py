"""How kernels are compiled, and how they are spread over a site's cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_PIECES_PER_CORE = 8  # rows differ in cost, so several pieces a core even out the load


def kernel(function: FunctionT) -> FunctionT:
    """Compile a function that Python calls: free of the GIL, and cached on disk."""
    return cast(FunctionT, numba.njit(function, nogil=True, cache=True, error_model="numpy"))


def step(function: FunctionT) -> FunctionT:
    """Compile a function that only kernels call. It allocates nothing, so it skips reference counting."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(FunctionT, numba.njit(function, error_model="numpy", **options))


def core_count() -> int:
    """The cores that this process may use: all of them, or NUMBA_NUM_THREADS."""
    return int(numba.config.NUMBA_NUM_THREADS)


def in_pieces(function: Callable[..., Any], count: int, *arguments: Any, smallest: int = 1) -> list[Any]:
    """Call `function(start, stop, *arguments)` over `range(count)` on all cores. Results come in order."""
    pieces = min(count // smallest, core_count() * _PIECES_PER_CORE)
    if pieces < 2 or core_count() == 1:
        return [function(0, count, *arguments)]
    edges = [count * piece // pieces for piece in range(pieces + 1)]
    return list(_threads().map(lambda start, stop: function(start, stop, *arguments), edges, edges[1:]))


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), thread_name_prefix="kernel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.cache_clear)  # a forked child has none of the threads
