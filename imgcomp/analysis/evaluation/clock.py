"""Time a call fairly, while other threads work."""

from collections.abc import Callable
from typing import TypeVar

from numba.core import event

from imgcomp.system import thread_clock

Result = TypeVar("Result")
_MOST_REPEATS = 8  # numba also takes its lock for each call that its fast dispatch cannot match


class _Compilations(event.Listener):
    """Numba takes its lock both to compile a kernel and to load one from the cache."""

    count = 0

    def on_start(self, _: object) -> None:
        self.count += 1

    on_end = on_start


_compilations = _Compilations()
event.register("numba:compiler_lock", _compilations)


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """The result, and this thread's processor time. A call that met the compiler runs again."""
    for _ in range(_MOST_REPEATS):
        count, start = _compilations.count, thread_clock()
        result = call()
        if _compilations.count == count:
            break
    return result, thread_clock() - start
