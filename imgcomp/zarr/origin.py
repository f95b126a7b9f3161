"""Follow a decoded chunk through a partial write, to learn which of its samples were written.

Zarr decodes the chunk, writes into a copy of it, and encodes that copy.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from zarr.core.buffer import NDArrayLike, cpu

_REMEMBERED_LINES = 1 << 16  # four to a page; a shard's pages must fit


class Origin(NamedTuple):
    parts: list[memoryview]  # the containers
    runs: np.ndarray
    lose_track: Callable[[], None]


class DecodedChunk(cpu.NDBuffer):
    origin: Origin | None = None
    written: np.ndarray | None = None  # of a copy

    def copy(self) -> Self:
        copy = super().copy()
        copy.origin, copy.written = self.origin, np.zeros(self.shape, bool)
        return copy

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        if self.written is not None:
            self.written[key] = True

    def transpose(self, axes: Any) -> Self:
        turned = super().transpose(axes)
        turned.origin = self.origin
        turned.written = None if self.written is None else self.written.transpose(axes)
        return turned

    def as_ndarray_like(self) -> NDArrayLike:
        """Filters other than the transpose take the bare array, and return one of their own."""
        if self.origin is not None and self.written is None:
            self.origin.lose_track()
        return super().as_ndarray_like()


class Edges:
    """The outermost rows and columns, flat ones aside, of the pages that were decoded lately.

    Under a compressor, a shard is decoded whole, and its chunks come back as if all were new. But
    a write that leaves any of a page's detail also leaves one of these lines.
    """

    def __init__(self) -> None:
        self._hashes: OrderedDict[int, None] = OrderedDict()

    def remember(self, page: np.ndarray) -> None:
        for lines in page, page.swapaxes(0, 1):
            for run in lines, lines[::-1]:
                if (edge := next((line for line in run if _varies(line)), None)) is not None:
                    self._hashes.pop(key := hash(edge.tobytes()), None)
                    self._hashes[key] = None
        while len(self._hashes) > _REMEMBERED_LINES:
            self._hashes.popitem(last=False)

    def are_in(self, page: np.ndarray) -> bool:
        lines = (line for lines in (page, page.swapaxes(0, 1)) for line in lines)
        return bool(self._hashes) and any(hash(line.tobytes()) in self._hashes for line in lines)


def _varies(line: np.ndarray) -> bool:
    return bool(np.ptp(line.view(f"u{line.itemsize}")))  # as bits, since a float may be NaN
