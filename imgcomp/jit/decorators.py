"""Decorators that compile kernels.

Kernels run without numba's reference counting, so slicing an array or passing it on is free, but
they cannot allocate: callers pass outputs in, and small temporaries come from `vectors.scratch`.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from imgcomp.jit.cache import KernelCache

_SETTINGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# In a kernel `int` keeps a value's type, and unsigned mixed with signed turns to float.
as_int = cast(Callable[[Any], int], np.int64)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = numba.njit(**_SETTINGS)(function)
    KernelCache.serve(compiled)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into each kernel that calls it. Python cannot call it."""
    return numba.njit(**_SETTINGS, forceinline=True, no_cpython_wrapper=True)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Like `inline`, for a helper that is too large to repeat at each call."""
    return numba.njit(**_SETTINGS, no_cpython_wrapper=True)(function)
