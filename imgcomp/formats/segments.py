"""The head of the segments section, and the places where a file holds its pages' samples.

docs/format-segments.md specifies both.
"""

import heapq
import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from imgcomp.errors import NewerFormatError
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.formats.model import ID_BYTES

MAX_PLACES = 1 << 20
MAX_WAITING_BYTES = 1 << 30  # of pages that a decoder must keep while it reads a later one
_WHOLE_DEPTHS = (8, 16, 32, 64)
_PACKED_BYTES_AT_ONCE = 1 << 20
_NEEDS_MODEL, _HAS_PLACES, _HAS_STREAMS = 1, 2, 4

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

    @property
    def stored_type(self) -> np.dtype:
        size = self.depth // 8 if self.depth in _WHOLE_DEPTHS else 1
        return np.dtype(f"{'>' if self.is_big_endian else '<'}u{size}")

    @property
    def stored_shape(self) -> Triple:
        if self.depth in _WHOLE_DEPTHS:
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

    def is_valid(self) -> bool:
        """Whether the fields are in range, and each axis steps over all the finer ones."""
        is_depth_known = self.depth in _WHOLE_DEPTHS or 0 < self.depth < 16
        if not is_depth_known or min(self.corner) < 0 or min(self.shape) < 1:
            return False
        if self.is_bit_stream and self.depth != 1:
            return False
        extent = self.stored_type.itemsize
        for stride, length in sorted(zip(map(abs, self.strides), self.stored_shape, strict=True)):
            if length > 1 and stride < extent:
                return False
            extent += (length - 1) * stride
        return True

    def stored_samples(self, page: np.ndarray) -> np.ndarray:
        """What the view holds, as unsigned numbers of `stored_shape`."""
        cuts = (slice(at, at + length) for at, length in zip(self.corner, self.shape, strict=True))
        window = page[tuple(cuts)].view(f"u{page.itemsize}")
        window = ~window if self.is_inverted else window
        window = window ^ (1 << 8 * page.itemsize - 1) if self.flips_sign else window
        if self.is_bit_stream:
            return np.packbits(window & 1, bitorder="little").reshape(self.stored_shape)
        return window if self.depth in _WHOLE_DEPTHS else self._packed(window)

    def _packed(self, window: np.ndarray) -> np.ndarray:
        packed = np.empty(self.stored_shape, np.uint8)
        shifts = np.arange(self.depth, dtype=np.uint8)[::-1]
        step = _PACKED_BYTES_AT_ONCE // packed.shape[1] + 1
        for top in range(0, len(window), step):
            bits = window[top : top + step, ..., None] >> shifts & 1
            packed[top : top + step, :, 0] = np.packbits(bits.reshape(len(bits), -1), axis=1)
        return packed


Places = Sequence[Sequence[Place]]  # for each page


def are_valid(places: Places, file_size: int) -> bool:
    """Whether every place lies within the file, and the file can be written in bounded memory."""
    if not all(places) or sum(map(len, places)) > MAX_PLACES:
        return False
    if not all(place.is_valid() for of_page in places for place in of_page):
        return False
    waiting: list[tuple[int, int]] = []  # the end and the bytes of each page that is still needed
    waiting_bytes = 0
    for of_page, needed_at in zip(places, first_needed(places), strict=True):
        while waiting and waiting[0][0] <= needed_at:
            waiting_bytes -= heapq.heappop(waiting)[1]
        end = max(place.span[1] for place in of_page)
        if needed_at < 0 or end > file_size or waiting_bytes > MAX_WAITING_BYTES:
            return False
        size = sum(math.prod(place.stored_shape) * place.stored_type.itemsize for place in of_page)
        heapq.heappush(waiting, (end, size))
        waiting_bytes += size
    return True


def first_needed(places: Places) -> list[int]:
    """For each page, the first byte of the file that belongs to it or to a later page."""
    starts = (min(place.span[0] for place in of_page) for of_page in reversed(places))
    return list(accumulate(starts, min))[::-1]


def fit_page(places: Sequence[Place], page: np.ndarray) -> bool:
    """Whether the windows lie within the page, have as many samples, and are of its type."""
    for place in places:
        ends = zip(place.corner, place.shape, page.shape, strict=True)
        if -(-place.depth // 8) != page.itemsize or any(at + n > limit for at, n, limit in ends):
            return False
    return sum(math.prod(place.shape) for place in places) == page.size


class Head(NamedTuple):
    file_size: int
    checksum: int  # the file's CRC-32
    model_id: str | None
    has_places: bool
    has_streams: bool

    def to_bytes(self) -> bytes:
        flags = _NEEDS_MODEL * bool(self.model_id)
        flags |= _HAS_PLACES * self.has_places | _HAS_STREAMS * self.has_streams
        named = bytes([flags]) + bytes.fromhex(self.model_id or "")
        return named + varint(self.file_size) + self.checksum.to_bytes(4, "little")


def take_head(reader: ByteReader) -> Head:
    if (flags := reader.byte()) >= 2 * _HAS_STREAMS:
        raise NewerFormatError("the file holds an unknown kind of segments; upgrade imgcomp")
    model_id = reader.take(ID_BYTES).hex() if flags & _NEEDS_MODEL else None
    size, checksum = reader.varint(), int.from_bytes(reader.take(4), "little")
    return Head(size, checksum, model_id, bool(flags & _HAS_PLACES), bool(flags & _HAS_STREAMS))
