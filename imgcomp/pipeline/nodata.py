"""Keep the no-data value of integers where it is, and off every other sample, whatever the loss."""

from typing import NamedTuple, Self

import numpy as np

from imgcomp.coders.exact import ExactCoder
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, varint

# What a mask says of a sample. The last two say which way it moves if it decodes to the value.
_HOLE, _MOVES_UP, _MOVES_DOWN = 1, 0, 2


class Mask(NamedTuple):
    value: int
    marks: np.ndarray

    @classmethod
    def decode(cls, data: Buffer, out: np.ndarray, exact: ExactCoder, threads: int) -> Self:
        """For samples like those of `out`."""
        reader, limits = ByteReader(data), np.iinfo(out.dtype)
        if (value := reader.varint() + limits.min) > limits.max:
            raise DamagedFileError("the file is damaged: its no-data value is out of range")
        exact.decode(reader.rest(), marks := np.empty(out.shape, np.uint8), 0, threads)
        return cls(value, marks)

    @property
    def holes(self) -> np.ndarray:
        return self.marks == _HOLE

    def apply(self, out: np.ndarray) -> None:
        value, limits = self.value, np.iinfo(out.dtype)
        strays = out == value
        above = value + 1 if value < limits.max else value - 1
        below = value - 1 if value > limits.min else value + 1
        out[strays] = np.where(self.marks[strays] == _MOVES_DOWN, below, above)
        out[self.holes] = value


def encode_mask(
    pixels: np.ndarray, value: int, bound: int, exact: ExactCoder, threads: int
) -> bytes:
    """For (pages, H, W, C). A sample just below the value moves down, to stay within `bound`."""
    marks = np.where(pixels == value, np.uint8(_HOLE), np.uint8(_MOVES_UP))
    if bound:
        marks[(pixels < value) & (pixels >= value - bound)] = _MOVES_DOWN
    return varint(value - np.iinfo(pixels.dtype).min) + exact.encode(marks, 0, threads)


def if_any(holes: np.ndarray | None) -> np.ndarray | None:
    return holes if holes is not None and holes.any() else None


def is_near(pixels: np.ndarray, value: int, bound: int) -> bool:
    """Whether any sample has the value, or might decode to it."""
    return bool(((pixels >= value - bound) & (pixels <= value + bound)).any())


def fill_holes(page: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Of (H, W, C) integers. A hole takes the mean of the nearest data: its edge costs little."""
    filled, real = page.copy(), np.result_type(page, np.float32)
    for channel in range(page.shape[2]):
        plane, is_data = filled[:, :, channel], ~holes[:, :, channel]
        if is_data.any() and not is_data.all():
            plane[:] = np.rint(_pull_push(plane.astype(real), is_data))
    return filled


def _pull_push(plane: np.ndarray, is_data: np.ndarray) -> np.ndarray:
    """Halve the plane until no hole is left, and fill each size from the next smaller."""
    if is_data.all():
        return plane
    height, width = plane.shape

    def halved(values: np.ndarray) -> np.ndarray:
        even = np.pad(values, ((0, height % 2), (0, width % 2)))
        return even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2]

    counts = halved(is_data.view(np.uint8))
    coarse = _pull_push(halved(plane * is_data) / np.maximum(counts, 1), counts > 0)
    return np.where(is_data, plane, coarse.repeat(2, axis=0).repeat(2, axis=1)[:height, :width])
