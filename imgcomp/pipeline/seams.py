"""Smooth away the step that loss leaves where two tiles meet.

Each tile states a limit for each channel: steps of about that size are taken for coding error,
and much larger ones for edges in the picture.
"""

from typing import NamedTuple, Self

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import ByteReader, varint

REACH = 4  # pixels on either side of a seam that may change
_RAMP = np.array([13, 8, 4, 1])  # their shares of the step, in 32nds, from the seam inwards
_RIM = 3  # pixels on either side by which the step is judged
_LIMIT_PER_ERROR = 5
_LARGEST_LIMIT = 0xFFFF


class Side(NamedTuple):
    axis: int  # 0 for the top and bottom, 1 for left and right
    is_far: bool  # the bottom or the right

    @property
    def opposite(self) -> "Side":
        return Side(self.axis, not self.is_far)


SIDES = Side(1, False), Side(1, True), Side(0, False), Side(0, True)  # in the order of smoothing


class Smoothing(NamedTuple):
    """What a lossy tile says about its seams. A limit of 0 keeps a channel as it is."""

    limits: np.ndarray
    nodata: float | None

    @classmethod
    def measure(cls, tile: np.ndarray, decoded: np.ndarray, nodata: float | None) -> Self:
        """From the error along the borders of (H, W, C) samples."""
        errors = np.concatenate([_rim(tile, side) - _rim(decoded, side) for side in SIDES], axis=1)
        limits = np.rint(_LIMIT_PER_ERROR * np.sqrt(np.mean(errors**2, axis=(0, 1))))
        return cls(np.minimum(limits, _LARGEST_LIMIT).astype(int), nodata)

    def to_bytes(self, dtype: np.dtype) -> bytes:
        nodata = 0 if self.nodata is None else int(self.nodata) - np.iinfo(dtype).min + 1
        return b"".join(map(varint, [nodata, *self.limits.tolist()]))

    @classmethod
    def read(cls, reader: ByteReader, channels: int, dtype: np.dtype) -> Self:
        nodata, *limits = (reader.varint() for _ in range(1 + channels))
        if max(limits) > _LARGEST_LIMIT or nodata > 1 << 8 * dtype.itemsize:
            raise DamagedFileError("the file is damaged: a tile's smoothing is out of range")
        return cls(np.array(limits), nodata - 1 + np.iinfo(dtype).min if nodata else None)


class Rims:
    """All that a tile's neighbours need of it."""

    def __init__(self, tile: np.ndarray, smoothing: Smoothing) -> None:
        self.smoothing = smoothing
        self.samples = {side: _rim(tile, side).astype(tile.dtype) for side in SIDES}

    @property
    def nbytes(self) -> int:
        return sum(rim.nbytes for rim in self.samples.values())

    def changes(self, side: Side, neighbour: "Rims") -> np.ndarray:
        """(REACH, along the seam, C): what to add to this tile's samples, from the seam inwards."""
        own, other = self.samples[side], neighbour.samples[side.opposite]
        (p0, p1, p2), (q0, q1, q2) = own.astype(np.int64), other.astype(np.int64)
        limit = np.minimum(self.smoothing.limits, neighbour.smoothing.limits)
        step = 3 * (q0 - p0) - (q1 - p1)  # twice the jump, less the slope on either side
        size = np.clip(np.minimum(abs(step), 8 * limit - abs(step)), 0, 2 * limit)
        texture = abs(p0 - 2 * p1 + p2) + abs(q0 - 2 * q1 + q2)  # which hides a seam
        size = 8 * size * limit // np.maximum(limit + 2 * texture, 1)
        if (nodata := self.smoothing.nodata) is not None:
            size[((own == nodata) | (other == nodata)).any(axis=0)] = 0
        return np.sign(step) * (_RAMP[:, None, None] * size + 256 >> 9)

    def smoothed(self, samples: np.ndarray, changes: np.ndarray) -> np.ndarray:
        limits = np.iinfo(samples.dtype)
        changed = np.clip(samples + changes, limits.min, limits.max)
        if (nodata := self.smoothing.nodata) is None:
            return changed
        return np.where((samples == nodata) | (changed == nodata), samples, changed)


def _rim(tile: np.ndarray, side: Side) -> np.ndarray:
    """(_RIM, along the side, C) int64, from the side inwards. A thin tile repeats its last line."""
    lines = tile.swapaxes(0, side.axis)[:: -1 if side.is_far else 1]
    return lines[np.minimum(np.arange(_RIM), len(lines) - 1)].astype(np.int64)
