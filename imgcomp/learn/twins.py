"""Each algorithm is written once. Its heavy steps have twins of the same name in `learn.cuda`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Step = TypeVar("Step", bound=Callable[..., Any])
GPU_TWINS: dict[str, Callable[..., Any]] = {}  # by name; importing `learn.cuda` fills it


class OnGpu:
    """Stands in for an (n, d) array. It has a shape, rows to select, and `np.asarray`."""

    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]


def twinned(step: Step) -> Step:
    """Hand a call to the step's twin if its rows are on the GPU."""

    @wraps(step, updated=())
    def dispatch(*arguments: Any) -> Any:
        if not any(isinstance(argument, OnGpu) for argument in arguments):
            return step(*arguments)
        from imgcomp.jit.cuda.runtime import using_gpu

        with using_gpu():
            return GPU_TWINS[step.__name__](*arguments)

    return cast(Step, dispatch)
