"""Share the cores and a memory budget between the jobs that run at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from imgcomp.cgroups import memory_limit

_BUDGET_PER_CORE = 256 << 20
_SMALLEST_BUDGET = 512 << 20
_COPIES = 4  # the source's pixels, the decoded pixels, the codec's working space and its output
_PROCESS_BYTES = 320 << 20  # Python, numba and a model, at their largest while compiling


class Budget:
    """A semaphore from which each thread takes as much as it needs, in the order of asking."""

    def __init__(self, size: int) -> None:
        self.size = self._free = size
        self._released = threading.Condition()
        self._queue = threading.Lock()  # held while waiting, or small needs would starve large ones

    @contextmanager
    def take(self, amount: int) -> Iterator[None]:
        with self._queue, self._released:
            self._released.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._released:
                self._free += amount
                self._released.notify()


class Resources:
    def __init__(self, cores: int) -> None:
        self._cores = self.most_processes = cores
        budget = max(cores * _BUDGET_PER_CORE, _SMALLEST_BUDGET)
        if (limit := memory_limit()) is not None:
            # The other half is for worker processes, and for jobs that need more than `_COPIES`.
            half = max((limit - _PROCESS_BYTES) // 2, 1)
            budget = min(budget, half)
            self.most_processes = min(cores, half // _PROCESS_BYTES)
        self.memory = Budget(budget)

    @contextmanager
    def reserve(self, share: float, page_bytes: int) -> Iterator[int]:
        """Wait for memory; a job that is over the whole budget runs alone.

        A job gets the cores in proportion to its `share` of the batch or of the budget, so a
        large file uses those that it leaves without other work.
        """
        needed = min(_COPIES * page_bytes, self.memory.size)
        with self.memory.take(needed):
            yield max(1, round(self._cores * max(share, needed / self.memory.size)))
