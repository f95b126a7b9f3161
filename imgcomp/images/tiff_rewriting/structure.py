"""Where each part of a TIFF file lies: its directories, their values, and its chunks.

A chunk is a strip or a tile. docs/format-tiff.md fixes the walk, since decoding repeats it.
"""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imgcomp.formats.blobs import Blob, open_blob, sliceable
from imgcomp.formats.inserts import Span
from imgcomp.images.source import damaged
from imgcomp.images.tiff_directory import (
    EXIF,
    GPS,
    INTEROPERABILITY,
    ITEM_BYTES,
    DirectoryReader,
)

SUB_DIRECTORIES = 330
POINTER_TAGS = (SUB_DIRECTORIES, EXIF, GPS, INTEROPERABILITY)
STRIP_TABLES, TILE_TABLES = (273, 279), (324, 325)  # the tags of their offsets and their sizes
UNSIGNED_TYPES = (1, 3, 4, 13, 16, 18)
# GDAL starts a cloud-optimised GeoTIFF with these lines, which say how it is laid out.
GHOST_AREA = re.compile(rb"GDAL_STRUCTURAL_METADATA_SIZE=\d{6} bytes\n(?:[A-Z_]+=[A-Z0-9_]+\n ?)+")
COG_MARGIN = 4
_MARGIN_LINES = (b"BLOCK_LEADER=SIZE_AS_UINT4\n", b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\n")
_LONGEST_GHOST_AREA = 1024


class Entry(NamedTuple):
    code: int
    type: int
    items: int
    position: int
    value_position: int  # within the entry, if the value is short

    @property
    def value_span(self) -> Span:
        return self.value_position, self.value_position + self.items * ITEM_BYTES[self.type]


@dataclass(slots=True)
class PlacedDirectory:
    position: int
    link_position: int
    link: int
    entries: list[Entry]

    def find(self, code: int) -> Entry | None:
        return next((entry for entry in self.entries if entry.code == code), None)

    @property
    def table_tags(self) -> tuple[int, int]:
        return TILE_TABLES if self.find(TILE_TABLES[0]) else STRIP_TABLES


class Structure:
    """Raises an ImageError unless every directory, value and chunk lies within the file."""

    def __init__(self, data: Blob) -> None:
        self.source, self.data = data, sliceable(data)
        self._file, self._budget = open_blob(data), 16 * len(data) + (1 << 20)
        header = DirectoryReader(self._file)
        self.dialect, self.first = header.dialect, header.following
        start = len(self.dialect.header)
        ghost = GHOST_AREA.match(bytes(self.data[start : start + _LONGEST_GHOST_AREA]))
        self.header_end = start + (ghost.end() if ghost else 0)
        # Before each chunk its size, and after it its last bytes again.
        self.margin = COG_MARGIN if ghost and all(n in ghost[0] for n in _MARGIN_LINES) else 0
        self.images: list[PlacedDirectory] = []
        self.others: list[PlacedDirectory] = []  # of EXIF and GPS
        self._walk()

    @property
    def directories(self) -> list[PlacedDirectory]:
        return self.images + self.others

    def value(self, entry: Entry) -> bytes:
        start, end = entry.value_span
        self._file.seek(start)
        return self._file.read(end - start)

    def numbers(self, entry: Entry | None) -> np.ndarray:
        """None of an entry that is missing, or that holds no unsigned integers."""
        if entry is None or entry.type not in UNSIGNED_TYPES:
            return np.empty(0, np.int64)
        stored = np.frombuffer(self.value(entry), f"{self.dialect.order}u{ITEM_BYTES[entry.type]}")
        return np.minimum(stored, np.uint64(1 << 60)).astype(np.int64)  # so that sums cannot wrap

    def chunks(self, image: PlacedDirectory) -> tuple[np.ndarray, np.ndarray]:
        """Their offsets and sizes. An empty one has a size of 0."""
        offsets, sizes = (self.numbers(image.find(code)) for code in image.table_tags)
        if len(offsets) != len(sizes):
            raise damaged("tiff", "it does not give a length for each strip or tile")
        sizes[offsets == 0] = 0
        if ((offsets < self.header_end + self.margin) & (sizes > 0)).any():
            raise damaged("tiff", "a strip or tile lies in its header")
        if ((offsets + sizes + self.margin > len(self.data)) & (sizes > 0)).any():
            raise damaged("tiff")
        return offsets, sizes

    def block_spans(self, image: PlacedDirectory) -> np.ndarray:
        """(n, 2): the start and end of each chunk that is not empty, with its margins."""
        offsets, sizes = self.chunks(image)
        return np.column_stack([offsets - self.margin, offsets + sizes + self.margin])[sizes > 0]

    def tag_spans(self) -> np.ndarray:
        """(n, 2): the start and end of the header, each directory, and each long value."""
        return np.fromiter(self._tag_spans(), (np.int64, 2))

    def is_inline(self, entry: Entry) -> bool:
        return entry.items * ITEM_BYTES[entry.type] <= self.dialect.offset.size

    def _tag_spans(self) -> Iterator[Span]:
        yield 0, self.header_end
        for directory in self.directories:
            yield directory.position, directory.link_position + self.dialect.offset.size
            yield from (e.value_span for e in directory.entries if not self.is_inline(e))

    def _walk(self) -> None:
        pending, seen = deque([(self.first, True)]), {0}
        while pending:
            position, is_image = pending.popleft()
            if position in seen:
                continue
            seen.add(position)
            directory = self._read_directory(position)
            (self.images if is_image else self.others).append(directory)
            if is_image:
                pending.append((directory.link, True))
            for entry in directory.entries:
                if entry.code in POINTER_TAGS:
                    is_sub_image = entry.code == SUB_DIRECTORIES
                    pending += ((child, is_sub_image) for child in self.numbers(entry).tolist())

    def _read_directory(self, position: int) -> PlacedDirectory:
        offset, form, counter = self.dialect.offset, self.dialect.entry, self.dialect.entry_count
        (count,) = counter.unpack(self._take(position, counter.size))
        start = position + counter.size
        table = self._take(start, count * form.size + offset.size)
        entries = []
        for code, type, items, inline in form.iter_unpack(table[: -offset.size]):
            if type not in ITEM_BYTES:
                raise damaged("tiff", f"its tag {code} is of an unknown type")
            place = start + form.size - offset.size
            if (size := items * ITEM_BYTES[type]) > offset.size:
                self._claim(place := offset.unpack(inline)[0], size)
            entries.append(Entry(code, type, items, start, place))
            start += form.size
        return PlacedDirectory(position, start, offset.unpack(table[-offset.size :])[0], entries)

    def _take(self, position: int, count: int) -> bytes:
        self._claim(position, count)
        self._file.seek(position)
        return self._file.read(count)

    def _claim(self, position: int, count: int) -> None:
        if position + count > len(self.data):
            raise damaged("tiff")
        self._budget -= count  # pages may share values, but a small file must not cost much
        if self._budget < 0:
            raise damaged("tiff", "its tags overlap")
