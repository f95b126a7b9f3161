"""The pixel section: coded tiles, behind an index unless they are few bytes.

docs/format-tiles.md specifies it.
"""

import math
import struct
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.blobs import Blob, Buffer, checksum_of, joined, loaded, sliceable
from imgcomp.formats.fields import ByteReader, join_blobs, join_parts, varint
from imgcomp.formats.grid import LONGEST_RUN, Box, Grid
from imgcomp.formats.groups import promised_bound
from imgcomp.formats.layout import LATER_BUILTIN, read_layout, write_layout
from imgcomp.formats.spool import Spool
from imgcomp.options import bears_loss

LISTED, INDEXED = 0xFE, 0xFF  # a section's first byte; a lower one starts a layout
MOST_LISTED_BYTES = 1 << 14  # an index would cost fewer bytes than these too large a share
SHORTEST_SIDE = 8
FRAME_START = b"\x8d"  # lets `repair` find frames without the index
REPAIR_ADVICE = "`imgcomp repair` recovers the rest"
_CHECK_BYTES = 4
_LONGEST_FRAME_START = 10
_TAIL_BYTES = 8
_CUTS_PAGES, _IS_LOSSY, _HAS_BOUND, _HAS_LOSSES = 8, 16, 32, 64
_BOUND = struct.Struct("<d")


class Head(NamedTuple):
    grid: Grid
    model_id: str | None = None
    bound: float | None = 0  # on any sample's error; None if it is lossy
    has_losses: bool = False  # `repair` made it, and could not save all of the file

    @property
    def has_seams(self) -> bool:
        return self.bound is None and self.grid.cuts_pages

    def to_bytes(self) -> bytes:
        grid = self.grid
        flags = grid.run - 1 | _CUTS_PAGES * grid.cuts_pages | _HAS_LOSSES * self.has_losses
        flags |= _IS_LOSSY if self.bound is None else _HAS_BOUND * bool(self.bound)
        sides = varint(grid.height) + varint(grid.width) if grid.cuts_pages else b""
        bound = _BOUND.pack(self.bound) if self.bound else b""
        return write_layout(grid.layout, self.model_id) + bytes([flags]) + sides + bound

    @classmethod
    def read(cls, reader: ByteReader) -> Self:
        layout, model_id = read_layout(reader)
        if (flags := reader.byte()) >= 2 * _HAS_LOSSES:
            raise NewerFormatError("the file holds an unknown kind of tiles; upgrade imgcomp")
        grid = Grid.of_pages(layout, flags % LONGEST_RUN + 1)
        if flags & _CUTS_PAGES:
            grid = grid._replace(height=reader.varint(), width=reader.varint())
        (bound,) = _BOUND.unpack(reader.take(_BOUND.size)) if flags & _HAS_BOUND else (0.0,)
        sides = (grid.height, layout.height), (grid.width, layout.width)
        if (
            not all(min(SHORTEST_SIDE, length) <= side <= length for side, length in sides)
            or grid.run > (1 if grid.cuts_pages else layout.pages)
            or not 0 <= bound < math.inf
            or (flags & _IS_LOSSY and not bears_loss(layout.dtype))
        ):
            raise DamagedFileError("the file is damaged: its tiles do not suit its pixels")
        bound = None if flags & _IS_LOSSY else int(bound) if bound.is_integer() else bound
        return cls(grid, model_id, bound, bool(flags & _HAS_LOSSES))

    def front(self) -> bytes:
        """All that comes before the first frame, in a section with an index."""
        return _checked(bytes([INDEXED]) + self.to_bytes())


class Tiles:
    """The coded tiles of a section, by number. One that is missing is None."""

    missing: Sequence[int] = ()

    def __init__(self, head: Head, parts: Sequence[Blob]) -> None:
        self.head, self._parts = head, parts

    def __getitem__(self, number: int) -> Buffer | None:
        return loaded(self._parts[number])

    def __iter__(self) -> Iterator[Buffer | None]:
        return map(self.__getitem__, range(self.head.grid.tile_count))

    @property
    def bound(self) -> float | None:
        """The largest error that it allows a sample; None if there is no limit."""
        return None if self.missing else self.head.bound

    def missing_boxes(self) -> list[Box]:
        """Tiles that lie next to each other make one."""
        boxes = list(map(self.head.grid.box, self.missing))
        for axis in 2, 1, 0:
            boxes = _merged(boxes, axis)
        return boxes


class _Pages(Tiles):
    """The form with no head but the layout, in which each page is a tile."""

    @property
    def bound(self) -> float | None:
        channels = self.head.grid.layout.channels
        bounds = {promised_bound(loaded(page), channels) for page in self._parts}
        return None if None in bounds else max(bound or 0 for bound in bounds)


class IndexedTiles(Tiles):
    """`sizes` are those of the `frames`. A tile that `repair` could not save has none."""

    def __init__(self, head: Head, frames: Blob, sizes: np.ndarray) -> None:
        self.head, self._frames = head, sliceable(frames)
        self._offsets = np.cumsum(np.append(0, sizes))
        self.missing = np.flatnonzero(sizes == 0).tolist()

    def frame(self, number: int) -> Blob:
        return self._frames[slice(*self._offsets[number : number + 2].tolist())]

    def __getitem__(self, number: int) -> Buffer | None:
        if not (frame := loaded(self.frame(number))):
            return None
        if (opened := open_frame(frame)) is None or opened[0] != number:
            place = describe(self.head.grid, self.head.grid.box(number))
            raise DamagedFileError(f"the file is damaged at {place}; {REPAIR_ADVICE}")
        return loaded(opened[1])


def frame_end(data: Blob, offset: int) -> int | None:
    """Where the frame at `offset` says that it ends; None if no frame starts there."""
    reader = ByteReader(start := bytes(data[offset : offset + _LONGEST_FRAME_START]))
    with suppress(DamagedFileError):
        if reader.take(1) == FRAME_START:
            return offset + reader.varint() + len(start) - len(reader.rest()) + _CHECK_BYTES
    return None


def open_frame(frame: Blob) -> tuple[int, Blob] | None:
    """The tile's number and its bytes. Damage gives None, or a number that is far too high."""
    if frame_end(frame, 0) != len(frame):
        return None
    reader = ByteReader(checked := sliceable(frame)[:-_CHECK_BYTES])
    number = checksum_of(checked) ^ int.from_bytes(bytes(frame[-_CHECK_BYTES:]), "little")
    reader.byte()
    return number, reader.take_blob(reader.varint())


def is_tiled(section: Blob) -> bool:
    return len(section) > 0 and section[0] >= LISTED


def has_index(section: Blob) -> bool:
    return len(section) > 0 and section[0] == INDEXED


def named_model(section: Blob) -> str | None:
    return read_layout(ByteReader(section[1:] if is_tiled(section) else section))[1]


def names_later_builtin(section: Blob) -> bool:
    return bool(section[is_tiled(section)] & LATER_BUILTIN)


def read_tiles(section: Blob) -> Tiles:
    reader = ByteReader(section)
    if not is_tiled(section):
        layout, model_id = read_layout(reader)
        return _Pages(Head(Grid.of_pages(layout), model_id), reader.part_blobs(layout.pages))
    if reader.byte() == LISTED:
        head = Head.read(reader)
        return Tiles(head, reader.part_blobs(head.grid.tile_count))
    return read_index(reader.rest_blob())


def read_front(section: Blob) -> tuple[Head, Blob]:
    """The first copy of the head of a section with an index, and all that follows it."""
    head = Head.read(ByteReader(section[1:]))
    front = head.front()
    if bytes(section[: len(front)]) != front:
        raise DamagedFileError("the file is damaged: its head does not match its checksum")
    return head, sliceable(section)[len(front) :]


def read_index(data: Blob) -> IndexedTiles:
    """`data` ends where the section does. All that comes before the first frame is ignored."""
    tail = bytes(data[-_TAIL_BYTES:])
    size = int.from_bytes(tail[:-_CHECK_BYTES], "little") + _TAIL_BYTES
    index = bytes(data[-size:]) if size <= len(data) else b""
    if _checked(index[:-_CHECK_BYTES]) != index:
        raise DamagedFileError(f"the file is cut short, or its index is damaged; {REPAIR_ADVICE}")
    head = Head.read(reader := ByteReader(index[len(FRAME_START) : -_TAIL_BYTES]))
    width, table = reader.byte(), np.frombuffer(reader.rest(), np.uint8)
    if 0 < width < 8 and len(table) == width * head.grid.tile_count:
        sizes = np.pad(table.reshape(-1, width), ((0, 0), (0, 8 - width))).view("<i8").ravel()
        if (start := len(data) - size - sizes.sum(dtype=float)) >= 0:
            return IndexedTiles(head, sliceable(data)[int(start) : -size], sizes)
    raise DamagedFileError("the file is damaged: its index does not add up")


class TileWriter:
    """Takes every tile in order, and holds no more than a few bytes for each.

    Unless it `is_indexed` from the start, it becomes so when the tiles call for it.
    """

    def __init__(self, grid: Grid, *, is_indexed: bool = False) -> None:
        self._grid, self._is_indexed = grid, is_indexed
        self._held: list[Buffer | None] = []
        self._bytes = 0
        self._frames, self._sizes = Spool(), array("q")

    def extend(self, tiles: Iterable[Buffer | None]) -> None:
        for tile in tiles:
            self._held.append(tile)
            self._bytes += len(tile or b"")
            self._is_indexed |= self._bytes > MOST_LISTED_BYTES and self._grid.tile_count > 1
            while self._is_indexed and self._held:
                self._write_frame(self._held.pop(0))

    def section(self, head: Head) -> Blob:
        layout = self._grid.layout
        if not self._is_indexed:
            tiles = [tile or b"" for tile in self._held]
            if layout.pages == len(tiles) == 1:
                return joined([write_layout(layout, head.model_id), *tiles])
            return joined([bytes([LISTED]), head.to_bytes(), join_blobs(tiles)])
        sizes = np.array(self._sizes, "<i8")
        width = _index_width(int(sizes.max()))
        table = sizes.view(np.uint8).reshape(-1, 8)[:, :width].tobytes()
        index = FRAME_START + head.to_bytes() + bytes([width]) + table
        index += len(index).to_bytes(_TAIL_BYTES - _CHECK_BYTES, "little")
        return joined([head.front(), self._frames.blob(), _checked(index)])

    def _write_frame(self, tile: Buffer | None) -> None:
        number = len(self._sizes)
        frame = b"" if tile is None else _checked(FRAME_START + varint(len(tile)) + tile, number)
        self._frames.write(frame)
        self._sizes.append(len(frame))


def largest_framing(head: Head, size: int) -> bytes:
    """A stand-in for all that a section of up to `size` bytes may add to its coded pages."""
    grid, layout = head.grid, head.grid.layout
    if layout.pages == grid.tile_count == 1:
        return write_layout(layout, head.model_id)
    length = len(varint(size))
    listed = len(head.to_bytes()) + grid.tile_count + (layout.pages - 1) * length
    if grid.tile_count == 1 or size <= MOST_LISTED_BYTES:
        return bytes([LISTED]) + bytes(listed)
    frame = len(FRAME_START) + _CHECK_BYTES + _index_width(size)
    return head.front() + bytes(listed + length + 2 + _TAIL_BYTES + grid.tile_count * frame)


def join_run(counts: Sequence[int], parts: Sequence[Buffer]) -> bytes:
    """A tile from parts that were coded apart, each with its count of pages."""
    starts = accumulate(counts[:-1])
    breaks = bytes([sum(1 << start - 1 for start in starts)] if sum(counts) > 1 else [])
    return breaks + join_parts(parts)


def split_run(tile: Buffer, pages: int) -> Iterable[tuple[slice, Buffer]]:
    """Undo `join_run`: each part's pages, and its bytes."""
    if pages == 1:
        return [(slice(1), tile)]
    breaks = (reader := ByteReader(tile)).byte()
    edges = [0, *(page for page in range(1, pages) if breaks >> page - 1 & 1), pages]
    cuts = [slice(*ends) for ends in pairwise(edges)]
    return zip(cuts, reader.parts(len(cuts)), strict=True)


def describe(grid: Grid, box: Box) -> str:
    """In the terms of `decode`'s options, so counted from 0."""
    first, last = box.pages.start, box.pages.stop - 1
    pages = f"page {first}" if first == last else f"pages {first} to {last}"
    if box.shape[1:] == grid.layout.page_shape[:2]:
        return pages
    region = "region " + ",".join(map(str, box.region))
    return region if grid.layout.pages == 1 else f"{region} of {pages}"


def _merged(boxes: list[Box], axis: int) -> list[Box]:
    """Join those that follow each other along `axis`, and are alike along the others."""
    merged: list[list[slice]] = []
    by_end: dict[tuple[int, ...], list[slice]] = {}
    for box in boxes:
        others = [end for at, cut in enumerate(box) if at != axis for end in (cut.start, cut.stop)]
        if (cuts := by_end.pop((box[axis].start, *others), None)) is None:
            merged.append(cuts := list(box))
        cuts[axis] = slice(cuts[axis].start, box[axis].stop)
        by_end[(box[axis].stop, *others)] = cuts
    return list(map(Box._make, merged))


def _checked(data: bytes, number: int = 0) -> bytes:
    return data + (zlib.crc32(data) ^ number).to_bytes(_CHECK_BYTES, "little")


def _index_width(largest_size: int) -> int:
    return (largest_size.bit_length() + 7) // 8 or 1
