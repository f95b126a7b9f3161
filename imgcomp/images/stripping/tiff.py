"""TIFF of any layout. Nothing moves: the samples and the tags that stay are copied to the same
places in a file of zeros, so no removed value lingers, and a stack or a COG keeps its order."""

import io
from bisect import bisect_right
from contextlib import suppress
from typing import NamedTuple

import tifffile

from imgcomp.images.source import damaged
from imgcomp.images.stripping import jpeg, marks
from imgcomp.images.stripping.refusal import UnstrippableError
from imgcomp.images.stripping.tags import kept_field
from imgcomp.images.tiff_directory import (
    EXIF,
    INTEROPERABILITY,
    ITEM_BYTES,
    SLIDE_SCANNERS,
    Directory,
    DirectoryReader,
    Field,
)
from imgcomp.images.tiff_rewriting.structure import (
    COG_MARGIN,
    GHOST_AREA,
    STRIP_TABLES,
    SUB_DIRECTORIES,
    TILE_TABLES,
)

_COMPRESSION, _PHOTOMETRIC, _JPEG_TABLES = 259, 262, 347
_SEGMENT_TAGS = STRIP_TABLES, TILE_TABLES
_OLD_JPEG, _JPEG = (6,), (7,)
_RAW_TAGS = {33421, 33422, 50706, 50740}  # colour filter patterns, DNG's version, makers' data
_RAW_PHOTOMETRICS = ((32803,), (34892,))

Extent = tuple[int, int]


class _Entry(NamedTuple):
    code: int
    field: Field
    place: int | None  # of a value too long for the entry


class _Series(NamedTuple):
    """What a reader makes of the pages."""

    axes: str
    shapes: list[tuple[int, ...]]  # of a pyramid's levels
    run: Extent | None  # the samples of a stack that has a directory for its first page alone


def strip(data: bytes) -> bytes:
    if _is_slide(data):
        raise UnstrippableError("it is a scanner's slide, whose pictures may show its label")
    series = _read_series(data)
    bare = _Copy(data).make([one.run for one in series if one.run])
    if series and bare != data and _read_series(bare) != series:
        raise UnstrippableError("its axes are recorded among a vendor's own metadata")
    return bare


def _read_series(data: bytes) -> list[_Series]:
    """Nothing if tifffile, which meets bad input with exceptions of every type, cannot say."""
    with suppress(Exception), tifffile.TiffFile(io.BytesIO(data), _multifile=False) as tiff:
        return [
            _Series(one.axes, [level.shape for level in one.levels], _run(one))
            for one in tiff.series
        ]
    return []


def _is_slide(data: bytes) -> bool:
    with suppress(Exception), tifffile.TiffFile(io.BytesIO(data), _multifile=False) as tiff:
        return not SLIDE_SCANNERS.isdisjoint(tiff.pages.first.flags)
    return False


def _run(series: tifffile.TiffPageSeries) -> Extent | None:
    start = series.dataoffset if series.is_truncated else None
    return None if start is None else (start, start + series.nbytes)


class _Copy:
    def __init__(self, data: bytes) -> None:
        reader = DirectoryReader(io.BytesIO(data))
        self._data, self._dialect, self._first = data, reader.dialect, reader.following
        self._bare = bytearray(len(data))
        self._end = 0  # of what has been written
        self._budget = 16 * len(data) + (1 << 20)  # pages may share bytes, within reason
        self._tag_extents: set[Extent] = set()
        self._segments: dict[Extent, bool] = {}  # and whether each is a JPEG stream

    def make(self, runs: list[Extent]) -> bytes:
        header_bytes = len(self._dialect.header)
        cog = GHOST_AREA.match(self._data, header_bytes)
        self._write(0, self._data[: cog.end() if cog else header_bytes])
        self._copy_directories()
        self._segments |= dict.fromkeys(runs, False)
        self._copy_segments(COG_MARGIN if cog else 0)
        return bytes(memoryview(self._bare)[: self._end])

    def _copy_directories(self) -> None:
        pending: list[tuple[int, int | None]] = [(self._first, None)]
        seen = {0}
        while pending:
            position, parent = pending.pop()
            if position not in seen:
                seen.add(position)
                pending += self._copy_directory(position, parent)

    def _copy_directory(self, position: int, parent: int | None) -> list[tuple[int, int | None]]:
        """Return the directories that it leads to, each with the tag that says of what kind."""
        dialect = self._dialect
        entries, following = self._read_directory(position)
        fields: Directory = {entry.code: entry.field for entry in reversed(entries)}
        if parent is None:
            self._note_segments(fields)
        following = following if parent is None else 0
        table, onward = [], [(following, parent)]
        for code, field, place in entries:
            kept = kept_field(code, field, dialect, fields, parent)
            if code == SUB_DIRECTORIES and parent is None:
                kept = field
                onward += [(child, None) for child in dialect.numbers(field)]
            elif (parent, code) in ((None, EXIF), (EXIF, INTEROPERABILITY)):
                children = [at for at in dialect.numbers(field) if self._says_colour(at, code)]
                kept = field if children else None
                onward += [(child, code) for child in children]
            elif kept and code == _JPEG_TABLES and field.value.startswith(b"\xff\xd8"):
                kept = Field(field.type, jpeg.strip(field.value, tables_only=True))
            if kept:
                table.append(
                    self._entry(code, kept, place if len(kept.value) <= len(field.value) else None)
                )
        count = dialect.entry_count.pack(len(table))
        self._write(position, b"".join([count, *table, dialect.offset.pack(following)]))
        return onward

    def _says_colour(self, position: int, parent: int) -> bool:
        """Whether anything stays of an EXIF directory, or of the one below it."""
        with suppress(ValueError):  # an unreadable one goes
            return any(
                kept_field(code, field, self._dialect, {}, parent)
                or (
                    (parent, code) == (EXIF, INTEROPERABILITY)
                    and any(self._says_colour(at, code) for at in self._dialect.numbers(field))
                )
                for code, field, _ in self._read_directory(position)[0]
            )
        return False

    def _read_directory(self, position: int) -> tuple[list[_Entry], int]:
        """Unlike DirectoryReader, with places, and with repeated tags: tifffile writes two
        descriptions, of which the second has the axes."""
        dialect = self._dialect
        offset, entry, counter = dialect.offset, dialect.entry, dialect.entry_count
        (count,) = counter.unpack(self._take(position, counter.size))
        table = self._take(position + counter.size, count * entry.size + offset.size)
        entries = []
        for code, type, items, inline in entry.iter_unpack(table[: -offset.size]):
            size, (place,) = items * ITEM_BYTES.get(type, 0), offset.unpack(inline)
            if 0 < size <= offset.size:
                entries.append(_Entry(code, Field(type, inline[:size]), None))
            elif 0 < size <= len(self._data) - place:
                entries.append(_Entry(code, Field(type, self._take(place, size)), place))
        return entries, offset.unpack(table[-offset.size :])[0]

    def _entry(self, code: int, field: Field, place: int | None) -> bytes:
        """Write a long value at `place`, or else at the end, and return its entry."""
        inline = field.value
        if len(inline) > self._dialect.offset.size:
            place = len(self._bare) + len(self._bare) % 2 if place is None else place
            self._write(place, field.value)
            inline = self._dialect.offset.pack(place)
        count = len(field.value) // ITEM_BYTES[field.type]
        return self._dialect.entry.pack(code, field.type, count, inline)

    def _note_segments(self, fields: Directory) -> None:
        def numbers(code: int) -> tuple[int, ...]:
            return self._dialect.numbers(fields.get(code))

        if _RAW_TAGS & fields.keys() or numbers(_PHOTOMETRIC) in _RAW_PHOTOMETRICS:
            raise UnstrippableError("it is a camera's raw file, which needs its maker's notes")
        extents = [
            (start, min(start + size, len(self._data)))
            for offsets, sizes in _SEGMENT_TAGS
            for start, size in zip(numbers(offsets), numbers(sizes), strict=False)
        ]
        listed = sum(len(numbers(offsets)) for offsets, _ in _SEGMENT_TAGS)
        if not extents or len(extents) < listed or numbers(_COMPRESSION) == _OLD_JPEG:
            raise UnstrippableError(
                "it is a raw file or a TIFF whose tags do not locate its samples"
            )
        is_jpeg = numbers(_COMPRESSION) == _JPEG
        self._segments |= {(start, end): is_jpeg for start, end in extents if 0 < start < end}

    def _copy_segments(self, margin: int) -> None:
        tag_starts, tag_ends = (sorted(side) for side in zip(*self._tag_extents, strict=True))
        for (start, end), is_jpeg in self._segments.items():
            if bisect_right(tag_starts, end - 1) > bisect_right(tag_ends, start):
                raise damaged("tiff", "its samples and its tags overlap")
            self._spend(end - start)
            segment = self._data[start:end]
            if is_jpeg and segment.startswith(b"\xff\xd8"):
                segment = jpeg.strip(segment).ljust(end - start, b"\0")
                if len(segment) > end - start:
                    raise UnstrippableError("its JPEG tiles hold metadata of their own")
            else:  # PNG, WebP and JPEG XL tiles could hold some too
                marks.check_marks(segment)
            before = self._data[max(start - margin, 0) : start]
            self._write(start - len(before), before + segment + self._data[end : end + margin])

    def _take(self, position: int, count: int) -> bytes:
        if position + count > len(self._data):
            raise damaged("tiff")
        self._spend(count)
        self._tag_extents.add((position, position + count))
        return self._data[position : position + count]

    def _spend(self, count: int) -> None:
        self._budget -= count
        if self._budget < 0:
            raise damaged("tiff", "its parts overlap")

    def _write(self, position: int, content: bytes) -> None:
        self._bare += bytes(max(position - len(self._bare), 0))
        self._bare[position : position + len(content)] = content
        self._end = max(self._end, position + len(content))
