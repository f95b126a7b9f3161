"""Share the cores and a memory budget between the jobs that run at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

# A job calls this with the bytes that it will hold, and may then use the threads that it yields.
Reserve = Callable[[int], AbstractContextManager[int]]

_BUDGET_PER_CORE = 256 << 20
_SMALLEST_BUDGET = 512 << 20
_COPIES = 4  # the source's pixels, the decoded pixels, the codec's working space and its output


class Resources:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._budget = max(cores * _BUDGET_PER_CORE, _SMALLEST_BUDGET)
        self._free = self._budget
        self._released = threading.Condition()
        self._queue = threading.Lock()  # held while waiting, or small jobs would starve a large one

    @contextmanager
    def reserve(self, share: float, page_bytes: int) -> Iterator[int]:
        """Wait for memory; a job that is over the whole budget runs alone.

        A job gets the cores in proportion to its `share` of the batch or of the budget, so a
        large file uses those that it leaves without other work.
        """
        needed = min(_COPIES * page_bytes, self._budget)
        with self._queue, self._released:
            self._released.wait_for(lambda: self._free >= needed)
            self._free -= needed
        try:
            yield max(1, round(self._cores * max(share, needed / self._budget)))
        finally:
            with self._released:
                self._free += needed
                self._released.notify()
