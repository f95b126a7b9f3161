"""Start the GPU, take turns on it, and launch kernels. The only module that imports CUDA."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from numba import config, cuda
from numpy.typing import DTypeLike

from imgcomp.errors import DeviceError, Error
from imgcomp.jit.cache import KernelCache

import_module("numba_cuda")  # without it, `numba.cuda` is numba's own, outdated one

DeviceArray = Any
SIMULATED = bool(config.ENABLE_CUDASIM)
TEAM = 32 if SIMULATED else 512  # threads in a block, where a kernel works with any number
_RESIDENT_THREADS = 512
_MOST_BLOCKS = 2 if SIMULATED else 4096

config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # a small image is no fault of the user's
_turn = threading.RLock()


def start() -> None:
    if _starting_process() != os.getpid():
        raise DeviceError("a forked process cannot use its parent's GPU; start it with 'spawn'")


@cache
def _starting_process() -> int:
    try:
        cuda.current_context()
    except Exception as error:  # the driver's and the bindings' errors share no base
        message = f"`device='cuda'` found no usable NVIDIA GPU ({_reason(error)})"
        raise DeviceError(message) from error
    return os.getpid()


@contextmanager
def using_gpu() -> Iterator[None]:
    """Put around all work on the GPU, in any thread."""
    start()
    with _turn:
        try:
            cuda.current_context()  # each thread has to make it its own
            yield
        except (Error, MemoryError):
            raise
        except Exception as error:
            raise DeviceError(
                f"the GPU failed ({_reason(error)}); `device='cpu'` does without"
            ) from error


def _reason(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(" :")


def upload(array: np.ndarray) -> DeviceArray:
    return cuda.to_device(np.ascontiguousarray(array))


def allocate(shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
    """Uninitialised."""
    return cuda.device_array(shape, dtype)


def free_bytes() -> int:
    return int(min(cuda.current_context().get_memory_info().free, 1 << 40))


class _GpuKernelCache(KernelCache):
    def target(self) -> object:
        """Adds the GPU's generation, and the versions and settings of its compiler."""
        settings = [item for item in os.environ.items() if item[0].startswith("NUMBA_CUDA")]
        return super().target(), import_module("numba_cuda").__version__, sorted(settings)

    def reduce(self, compiled: Any) -> Any:
        return compiled._reduce_states()

    def rebuild(self, reduced: Any, context: Any) -> Any:
        return cuda.dispatcher._Kernel._rebuild(**reduced)


class Kernel:
    """A function that Python launches in blocks of `threads`. Its machine code is kept on disk."""

    def __init__(self, function: Callable[..., None], threads: int) -> None:
        self.function, self.threads = function, threads
        # Leaves each thread 128 registers, so that a multiprocessor holds at least 512 threads.
        self.bounds = threads, _RESIDENT_THREADS // threads
        if SIMULATED:
            self._compiled = cuda.jit(function)
            return
        self._compiled = cuda.jit(function, launch_bounds=self.bounds, lto=False)
        _GpuKernelCache.serve(self._compiled)

    def launch(self, blocks: int | tuple[int, int], *arguments: object) -> None:
        self._compiled[blocks, self.threads](*arguments)

    def spread(self, count: int, *arguments: object) -> None:
        """Launch a kernel whose threads stride over `count` items."""
        self.launch(min(-(-count // self.threads), _MOST_BLOCKS), *arguments)

    def persist(self, *arguments: object) -> None:
        """Launch a kernel whose blocks wait for each other, and so must all run at once."""
        self.launch(1 if SIMULATED else cuda.get_current_device().MULTIPROCESSOR_COUNT, *arguments)


def gpu_kernel(threads: int) -> Callable[[Callable[..., None]], Kernel]:
    return partial(Kernel, threads=threads)


def device_function(function: Callable[..., Any]) -> Any:
    """Inlined, so that the local arrays that it is given stay in registers."""
    if SIMULATED:
        return cuda.jit(function, device=True)
    return cuda.jit(function, device=True, forceinline=True)
