"""Smooth away the step that loss leaves where two tiles meet.

Each tile states a limit for each channel: steps of about that size are taken for coding error,
and much larger ones for edges in the picture.
"""

from typing import NamedTuple, Self

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.formats.layout import PICTURE_TYPES

REACH = 4  # pixels on either side of a seam that may change
_RAMP = np.array([13, 8, 4, 1]).reshape(-1, 1, 1)  # 32nds of the step, from the seam inwards
_RIM = 3  # pixels on either side by which the step is judged
_LIMIT_PER_ERROR = 5
_LARGEST_LIMIT = 1 << 28  # so that products fit 64 bits
_LARGEST_FLOAT_LIMIT = 0x7F7F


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
    nodata: float | None  # a value of the samples' type

    @classmethod
    def measure(cls, tile: np.ndarray, decoded: np.ndarray, nodata: float | None) -> Self:
        """From the error along the borders of (H, W, C) samples."""
        with np.errstate(invalid="ignore"):
            rims = [_rim(tile, side) - _rim(decoded, side).astype(float) for side in SIDES]
        errors = np.nan_to_num(np.concatenate(rims, axis=1), posinf=0, neginf=0)
        limits = _LIMIT_PER_ERROR * np.sqrt(np.mean(errors**2, axis=(0, 1)))
        if tile.dtype not in PICTURE_TYPES:  # a decoder would take these holes for data
            limits[[_has_sentinel_near_side(one, nodata) for one in np.moveaxis(tile, 2, 0)]] = 0
        return cls(limits, nodata)

    def to_bytes(self, dtype: np.dtype) -> bytes:
        """A float's limit is the upper half of its float32."""
        nodata = 0
        if self.nodata is not None:
            nodata = 1 + np.array(self.nodata, dtype).view(_bits(dtype)).item()
        if dtype.kind == "f":
            singles = np.minimum(self.limits, np.finfo(dtype).max).astype(dtype)
            limits = singles.view(np.uint32) >> 16
        else:
            limits = np.minimum(np.rint(self.limits), _LARGEST_LIMIT).astype(int)
        return b"".join(map(varint, [nodata, *limits.tolist()]))

    @classmethod
    def read(cls, reader: ByteReader, channels: int, dtype: np.dtype) -> Self:
        nodata, *numbers = (reader.varint() for _ in range(1 + channels))
        largest = _LARGEST_FLOAT_LIMIT if dtype.kind == "f" else _LARGEST_LIMIT
        if max(numbers) > largest or nodata > 1 << 8 * dtype.itemsize:
            raise DamagedFileError("the file is damaged: a tile's smoothing is out of range")
        limits = np.array(numbers, np.uint32)
        limits = (limits << 16).view(dtype) if dtype.kind == "f" else limits
        value = np.array(nodata - 1, _bits(dtype)).view(dtype).item() if nodata else None
        return cls(_wide(limits), value)


class Rims:
    """All that a tile's neighbours need of it."""

    def __init__(self, tile: np.ndarray, smoothing: Smoothing) -> None:
        self.smoothing = smoothing
        self.samples = {side: _rim(tile, side) for side in SIDES}

    @property
    def nbytes(self) -> int:
        return sum(rim.nbytes for rim in self.samples.values())

    @np.errstate(invalid="ignore")
    def changes(self, side: Side, neighbour: "Rims") -> np.ndarray:
        """(REACH, along the seam, C): what to add to this tile's samples, from the seam inwards."""
        own, other = _wide(self.samples[side]), _wide(neighbour.samples[side.opposite])
        (p0, p1, p2), (q0, q1, q2) = own, other
        limit = np.minimum(self.smoothing.limits, neighbour.smoothing.limits)
        step = 3 * (q0 - p0) - (q1 - p1)  # twice the jump, less the slope on either side
        size = np.clip(np.minimum(abs(step), 8 * limit - abs(step)), 0, 2 * limit)
        texture = abs(p0 - 2 * p1 + p2) + abs(q0 - 2 * q1 + q2)  # which hides a seam
        weighted, whole = 8 * size * limit, np.where(limit, limit + 2 * texture, 1)
        if own.dtype.kind == "f":
            changes = _RAMP * (weighted / whole) / 512
        else:
            changes = _RAMP * (weighted // whole) + 256 >> 9
        has_hole = (self._is_hole(own) | self._is_hole(other)).any(axis=0)
        return np.where(has_hole, 0, np.sign(step) * changes)

    @np.errstate(invalid="ignore", over="ignore")
    def smoothed(self, samples: np.ndarray, changes: np.ndarray) -> np.ndarray:
        changed = samples + changes
        if samples.dtype.kind != "f":
            changed = np.clip(changed, np.iinfo(samples.dtype).min, np.iinfo(samples.dtype).max)
        changed = changed.astype(samples.dtype)
        stays = (changes == 0) | self._is_hole(samples) | self._is_hole(changed)
        return np.where(stays, samples, changed)

    def _is_hole(self, samples: np.ndarray) -> np.ndarray:
        nodata = self.smoothing.nodata
        return ~np.isfinite(samples) | (nodata is not None and samples == nodata)


def _has_sentinel_near_side(plane: np.ndarray, nodata: float | None) -> bool:
    from imgcomp.coders.mapped.levels import survey

    is_sentinel = survey(plane, nodata).holes & np.isfinite(plane) & (plane != nodata)
    return is_sentinel.sum() > is_sentinel[REACH:-REACH, REACH:-REACH].sum()


def _rim(tile: np.ndarray, side: Side) -> np.ndarray:
    """(_RIM, along the side, C), from the side inwards. A thin tile repeats its last line."""
    lines = tile.swapaxes(0, side.axis)[:: -1 if side.is_far else 1]
    return lines[np.minimum(np.arange(_RIM), len(lines) - 1)]


def _wide(samples: np.ndarray) -> np.ndarray:
    return samples.astype(np.float64 if samples.dtype.kind == "f" else np.int64)


def _bits(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"u{dtype.itemsize}")
