"""Follow a decoded chunk through a partial write, to learn which of its samples were written.

Zarr decodes the chunk, writes into a copy of it, and encodes that copy.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from zarr.core.buffer import NDArrayLike, cpu


class Origin(NamedTuple):
    parts: list[memoryview]  # each page's container
    pages: np.ndarray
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
