"""Start the GPU and take turns on it. The only module that imports CUDA."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numba_cuda  # noqa: F401  (without it, `numba.cuda` is numba's own, outdated one)
from numba import cuda
from numba.cuda.cudadrv.driver import CudaAPIError

from imgcomp.errors import DeviceError

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)

_turn = threading.RLock()


def start() -> None:
    if _starting_process() != os.getpid():
        raise DeviceError("a forked process cannot use its parent's GPU; start it with 'spawn'")


@cache
def _starting_process() -> int:
    try:
        cuda.current_context()
    except Exception as error:  # the driver's and the bindings' errors share no base
        reason = " ".join(str(error).split()).rstrip(" :")
        raise DeviceError(f"--device cuda found no usable NVIDIA GPU ({reason})") from error
    return os.getpid()


@contextmanager
def using_gpu() -> Iterator[None]:
    """Put around all work on the GPU, in any thread."""
    start()
    with _turn:
        try:
            cuda.current_context()  # each thread has to make it its own
            yield
        except CudaAPIError as error:
            raise DeviceError(f"the GPU failed ({error}); --device cpu does without") from error
