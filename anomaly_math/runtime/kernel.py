"""How kernels are compiled."""

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from anomaly_math.arrays import Floats as Floats
from anomaly_math.arrays import Ints as Ints
from anomaly_math.runtime.kernel_cache import PACKAGE, KernelCache

Singles = NDArray[np.float32]
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def kernel(function: FunctionT, **options: bool) -> FunctionT:
    """Compile a function that Python calls: free of the GIL, and cached on disk."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    with suppress(RuntimeError, OSError):  # with no folder to write to or no source, each process compiles
        compiled._cache = KernelCache(function)
    return cast(FunctionT, compiled)


def bare_kernel(function: FunctionT) -> FunctionT:
    """A kernel that allocates nothing, and so skips the reference counts that threads would fight over."""
    return kernel(function, _nrt=False)


def step(function: FunctionT, inlined: bool = True) -> FunctionT:
    """Compile a function that only kernels call. It allocates nothing, and is inlined."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "forceinline": inlined}
    return cast(FunctionT, numba.njit(function, error_model="numpy", **options))


def long_step(function: FunctionT) -> FunctionT:
    """A step that works long enough to be worth a call, which keeps its caller's loop small."""
    return step(function, inlined=False)


def read_only(array: Floats) -> Floats:
    """A user's array may be read-only. Passing every one that way saves compiling a kernel twice."""
    view = array.view()
    view.flags.writeable = False
    return view


def skip_blas() -> None:
    """Spare a short process a fifth of a second, at the cost of BLAS in Numba's `convolve`.

    Before its first kernel, Numba imports all of scipy.linalg to see whether it is there.
    """
    probed = "scipy.linalg.cython_blas"
    if probed not in sys.modules:
        sys.modules[probed] = None  # type: ignore[assignment]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules[probed]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run, once."""

    said = False

    def on_start(self, compiling: Any) -> None:
        if not self.said and compiling.data["dispatcher"].py_func.__module__.startswith(PACKAGE):
            self.said = True
            print("farflung: compiling kernels for this machine; later runs skip this", file=sys.stderr)

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
