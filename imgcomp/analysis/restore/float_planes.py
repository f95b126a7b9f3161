"""Work on a page in tiles of float32 planes, so that memory stays bounded."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from imgcomp.threads import spans

Area = tuple[slice, slice]
_SIDE = 512
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])


class Tile(NamedTuple):
    own: Area
    around: Area  # with its margin
    inner: Area  # `own`, within `around`


class Frame(NamedTuple):
    """How 1 or 3 channels map to planes. The map is orthogonal, so white noise stays white."""

    low: int
    high: int
    gain: float  # plane units to a sample's unit

    def to_planes(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W, C) to (C, H, W)."""
        mixed = np.einsum("pc,cyx->pyx", self._matrix(pixels.shape[2]), _planar(pixels))
        return mixed * np.float32(self.gain)

    def to_samples(self, planes: np.ndarray) -> np.ndarray:
        mixed = np.einsum("pc,pyx->cyx", self._matrix(len(planes)), planes) / np.float32(self.gain)
        return np.rint(mixed).clip(self.low, self.high).transpose(1, 2, 0)

    @staticmethod
    def _matrix(channels: int) -> np.ndarray:
        return (_OPPONENT if channels == 3 else np.ones((1, 1))).astype(np.float32)


def tiles(shape: tuple[int, ...], margin: int) -> Iterator[Tile]:
    for rows in spans(shape[0], _SIDE):
        for columns in spans(shape[1], _SIDE):
            down, across = _widened(rows, margin), _widened(columns, margin)
            yield Tile((rows, columns), (down[0], across[0]), (down[1], across[1]))


def halved(array: np.ndarray) -> np.ndarray:
    """The float32 means of 2×2 squares on the first two axes. An odd edge is repeated."""
    even = np.pad(
        array, [(0, side % 2) for side in array.shape[:2]] + [(0, 0)] * (array.ndim - 2), "edge"
    )
    rows = even[::2].astype(np.float32) + even[1::2]
    return (rows[:, ::2] + rows[:, 1::2]) / 4


def doubled(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The linear interpolation that goes with `halved`, cut to `shape`."""
    for side in shape[:2]:
        index = np.arange(side)
        other = (index // 2 + 2 * (index % 2) - 1).clip(0, len(array) - 1)
        mixed = np.float32(0.75) * array[index // 2] + np.float32(0.25) * array[other]
        array = mixed.swapaxes(0, 1)
    return array


def _planar(pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)


def _widened(span: slice, margin: int) -> tuple[slice, slice]:
    start = max(span.start - margin, 0)
    return slice(start, span.stop + margin), slice(span.start - start, span.stop - start)
