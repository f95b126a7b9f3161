"""Each algorithm is written once. Its heavy steps have twins of the same name in `learn.cuda`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from imgcomp.devices import uses_gpu

Step = TypeVar("Step", bound=Callable[..., Any])


class OnGpu:
    """Stands in for an (n, d) array. It has a shape, rows to select, and `np.asarray`."""

    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]


def placed(x: np.ndarray, device: str, threads: int) -> np.ndarray:
    """`x`, or its stand-in on the GPU."""
    if not uses_gpu(device):
        return x
    from imgcomp.learn.cuda.rows import GpuTable

    return cast(np.ndarray, GpuTable(x, threads))


def twinned(step: Step) -> Step:
    """Hand a call to the step's twin if its rows are on the GPU."""

    @wraps(step, updated=())
    def dispatch(*arguments: Any) -> Any:
        if not any(isinstance(argument, OnGpu) for argument in arguments):
            return step(*arguments)
        from imgcomp.jit.cuda.runtime import using_gpu
        from imgcomp.learn import cuda

        with using_gpu():
            return getattr(cuda, step.__name__)(*arguments)

    return cast(Step, dispatch)
