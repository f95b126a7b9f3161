"""Pages that need not be whole in memory."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from imgcomp.threads import spans

Window = tuple[slice, slice]  # rows and columns, each with a start and a stop
_BAND_BYTES = 2 << 20
_WINDOW_SIDES = 1536, 768, 512, 256, 128, 64, 32, 16  # multiples of the usual sides of tiles
_WINDOW_BYTES = 32 << 20


class Page(Protocol):
    """(H, W, C) samples, of which one to three slices give an array. An array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, window: Any, /) -> np.ndarray: ...


class LazyPage:
    """`read` takes a window that lies within the page and is not empty."""

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype, read: Callable[[slice, slice], np.ndarray]
    ) -> None:
        self.shape, self.dtype, self._read = shape, dtype, read

    def __getitem__(self, window: slice | tuple[slice, ...], /) -> np.ndarray:
        cuts = (*(window if isinstance(window, tuple) else [window]), slice(None), slice(None))
        ranges = [range(length)[cut] for length, cut in zip(self.shape, cuts, strict=False)]
        assert all(indices.step == 1 for indices in ranges)
        if not all(ranges):
            return np.empty(tuple(map(len, ranges)), self.dtype)
        return self._samples(*(slice(indices.start, indices.stop) for indices in ranges))

    def _samples(self, rows: slice, columns: slice, channels: slice) -> np.ndarray:
        return self._read(rows, columns)[..., channels]

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[:], dtype, copy=copy or None)


def windows(page: Page, height: int = 0, width: int = 0) -> Iterator[Window]:
    """They cover the page, a row from left to right and then the next. By default, squares."""
    (bottom, right, channels), size = page.shape, page.dtype.itemsize
    fitting = (side for side in _WINDOW_SIDES if side**2 * channels * size <= _WINDOW_BYTES)
    side = next(fitting, _WINDOW_SIDES[-1])
    height, width = height or side, width or side
    for top in range(0, bottom, height):
        for left in range(0, right, width):
            yield slice(top, min(top + height, bottom)), slice(left, min(left + width, right))


def page_bytes(page: Page) -> int:
    return math.prod(page.shape) * page.dtype.itemsize


def bands(page: Page) -> list[slice]:
    """Runs of whole rows, of a few megabytes each, from the top down."""
    height = page.shape[0]
    return spans(height, _BAND_BYTES * height // page_bytes(page) + 1)


def by_pixel(page: Page, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray | LazyPage:
    """`change` takes and gives (h, w, C) samples, and treats each pixel on its own."""
    if isinstance(page, np.ndarray):
        return change(page)
    pixel = change(np.zeros((1, 1, page.shape[2]), page.dtype))
    shape = (*page.shape[:2], pixel.shape[2])
    return LazyPage(shape, pixel.dtype, lambda rows, columns: change(page[rows, columns]))
