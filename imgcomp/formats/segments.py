"""The head of the segments section, and the places where a file holds its pages' samples.

docs/format-segments.md specifies both.
"""

import math
import operator
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from imgcomp.errors import NewerFormatError
from imgcomp.formats.blobs import Blob
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.formats.model import ID_BYTES
from imgcomp.formats.page import Page

MAX_PLACES = 1 << 20
_WHOLE_DEPTHS = (8, 16, 32, 64)
_PACKED_BYTES_AT_ONCE = 1 << 20
_NEEDS_MODEL, _HAS_PLACES, _HAS_PARTS, _WAS_GZIPPED = 1, 2, 4, 8

Triple = tuple[int, int, int]


class Place(NamedTuple):
    """A strided view of a file that holds a window of an (H, W, C) page.

    The window has its `corner` and `shape` in samples. Its first sample is at byte `offset`, and
    `strides` are in bytes. Samples of other depths than 8, 16, 32 and 64 bits are packed, highest
    bit first, and each row then counts as a run of one-byte pixels. In a bit stream, the whole
    window is one such row of 1-bit samples, lowest bit first.
    """

    offset: int
    corner: Triple
    shape: Triple
    strides: Triple
    depth: int = 8
    is_big_endian: bool = False
    is_inverted: bool = False
    flips_sign: bool = False  # the highest bit, as FITS keeps unsigned samples in a signed type
    is_bit_stream: bool = False
    spare_bits: int = 0  # so many of the highest repeat the sign in the page, and are 0 in the file

    @property
    def is_packed(self) -> bool:
        return self.depth not in _WHOLE_DEPTHS

    @property
    def stored_type(self) -> np.dtype:
        size = 1 if self.is_packed else self.depth // 8
        return np.dtype(f"{'>' if self.is_big_endian else '<'}u{size}")

    @property
    def stored_shape(self) -> Triple:
        if not self.is_packed:
            return self.shape
        if self.is_bit_stream:
            return 1, -(-math.prod(self.shape) // 8), 1
        return self.shape[0], -(-self.shape[1] * self.shape[2] * self.depth // 8), 1

    @property
    def span(self) -> tuple[int, int]:
        """The first byte of the file that the view touches, and the one after the last."""
        start, end = self.offset, self.offset + self.stored_type.itemsize
        for length, stride in zip(self.stored_shape, self.strides, strict=True):
            start, end = start + (length - 1) * min(stride, 0), end + (length - 1) * max(stride, 0)
        return start, end

    @property
    def coarsest_axis(self) -> int:
        """The one with the longest stride. That of an axis of one sample means nothing."""
        lengths = self.stored_shape
        return max(range(3), key=lambda axis: abs(self.strides[axis]) * (lengths[axis] > 1))

    def can_cut(self, axis: int) -> bool:
        """Whether a part along this axis starts on a whole byte."""
        return not self.is_packed or (axis == 0 and not self.is_bit_stream)

    def cut(self, axis: int, start: int, stop: int) -> "Place":
        """The part from `start` to `stop`, which may overhang. See `can_cut` for its offset."""
        start, corner, shape = max(start, 0), list(self.corner), list(self.shape)
        corner[axis], shape[axis] = corner[axis] + start, min(stop, shape[axis]) - start
        offset = self.offset + start * self.strides[axis]
        return Place(offset, tuple(corner), tuple(shape), *self[3:])  # type: ignore[arg-type]

    def window(self, origin: Sequence[int] = (0, 0, 0)) -> tuple[slice, ...]:
        """Its rows, columns and channels in the part of the page from `origin` on."""
        starts = map(operator.sub, self.corner, origin)
        return tuple(slice(at, at + n) for at, n in zip(starts, self.shape, strict=True))

    def is_valid(self) -> bool:
        """Whether the fields are in range, and each axis steps over all the finer ones."""
        is_depth_known = self.depth in _WHOLE_DEPTHS or 0 < self.depth < 16
        if not is_depth_known or min(self.corner) < 0 or min(self.shape) < 1:
            return False
        if self.is_bit_stream and self.depth != 1:
            return False
        if not 0 <= self.spare_bits < (1 if self.is_packed else self.depth):
            return False
        extent = self.stored_type.itemsize
        for stride, length in sorted(zip(map(abs, self.strides), self.stored_shape, strict=True)):
            if length > 1 and stride < extent:
                return False
            extent += (length - 1) * stride
        return True

    def stored_samples(self, page: Page) -> np.ndarray:
        """What the view holds, as unsigned numbers of `stored_shape`."""
        window = page[self.window()].view(f"u{page.dtype.itemsize}")
        window = self._flipped(window)
        window = window << self.spare_bits >> self.spare_bits if self.spare_bits else window
        if self.is_bit_stream:
            return np.packbits(window & 1, bitorder="little").reshape(self.stored_shape)
        return self._packed(window) if self.is_packed else window

    def unpacked(self, stored: np.ndarray) -> np.ndarray:
        """Undo `stored_samples`: the window, as unsigned numbers of `depth` bits."""
        if self.spare_bits:
            signed = (stored << self.spare_bits).view(f"i{stored.itemsize}") >> self.spare_bits
            stored = signed.view(f"u{stored.itemsize}")
        if not self.is_packed:
            return self._flipped(stored)
        order: Literal["big", "little"] = "little" if self.is_bit_stream else "big"
        row_bits = math.prod(self.shape) * self.depth // len(stored)
        bits = np.unpackbits(stored[..., 0], axis=1, count=row_bits, bitorder=order)
        weights = (1 << np.arange(self.depth)[::-1]).astype(f"u{-(-self.depth // 8)}")
        return self._flipped(bits.reshape(*self.shape, -1) @ weights) & (1 << self.depth) - 1

    def _flipped(self, samples: np.ndarray) -> np.ndarray:
        samples = ~samples if self.is_inverted else samples
        return samples ^ (1 << 8 * samples.itemsize - 1) if self.flips_sign else samples

    def _packed(self, window: np.ndarray) -> np.ndarray:
        packed = np.empty(self.stored_shape, np.uint8)
        shifts = np.arange(self.depth, dtype=np.uint8)[::-1]
        step = _PACKED_BYTES_AT_ONCE // packed.shape[1] + 1
        for top in range(0, len(window), step):
            bits = window[top : top + step, ..., None] >> shifts & 1
            packed[top : top + step, :, 0] = np.packbits(bits.reshape(len(bits), -1), axis=1)
        return packed


Places = Sequence[Sequence[Place]]  # for each page


def pixel_strides(channels: int, depth: int) -> tuple[int, int]:
    """Between columns and between channels, where the channels of each pixel lie together."""
    return (1, 1) if depth % 8 else (channels * depth // 8, depth // 8)


def are_valid(places: Places, file_size: int) -> bool:
    """Whether every place is sound, and lies within the file."""
    if not all(places) or sum(map(len, places)) > MAX_PLACES:
        return False
    return all(
        place.is_valid() and (span := place.span)[0] >= 0 and span[1] <= file_size
        for of_page in places
        for place in of_page
    )


def fit_page(places: Sequence[Place], page: Page) -> bool:
    """Whether the windows lie within the page, have as many samples, and are of its type."""
    for place in places:
        ends = zip(place.corner, place.shape, page.shape, strict=True)
        is_of_type = -(-place.depth // 8) == page.dtype.itemsize
        if not is_of_type or any(at + n > limit for at, n, limit in ends):
            return False
    return sum(math.prod(place.shape) for place in places) == math.prod(page.shape)


class Head(NamedTuple):
    file_size: int
    checksum: int  # the file's CRC-32
    model_id: str | None
    has_places: bool
    has_parts: bool
    gzip_header: bytes = b""  # if the source was the file in gzip

    def to_bytes(self) -> bytes:
        flags = _NEEDS_MODEL * bool(self.model_id)
        flags |= _HAS_PLACES * self.has_places | _HAS_PARTS * self.has_parts
        flags |= _WAS_GZIPPED * bool(self.gzip_header)
        named = bytes([flags]) + bytes.fromhex(self.model_id or "")
        gzip = varint(len(self.gzip_header)) + self.gzip_header if self.gzip_header else b""
        return named + varint(self.file_size) + self.checksum.to_bytes(4, "little") + gzip


def take_head(reader: ByteReader) -> Head:
    if (flags := reader.byte()) >= 2 * _WAS_GZIPPED:
        raise NewerFormatError("the file holds an unknown kind of segments; upgrade imgcomp")
    model_id = reader.take(ID_BYTES).hex() if flags & _NEEDS_MODEL else None
    size, checksum = reader.varint(), int.from_bytes(reader.take(4), "little")
    gzip = bytes(reader.take(reader.varint())) if flags & _WAS_GZIPPED else b""
    return Head(size, checksum, model_id, bool(flags & _HAS_PLACES), bool(flags & _HAS_PARTS), gzip)


def take_parts(reader: ByteReader, head: Head) -> list[Blob]:
    """All that follows the head: a part for each coded segment, and last the script's blocks."""
    return reader.part_blobs(1 + (reader.varint() if head.has_parts else 0))
