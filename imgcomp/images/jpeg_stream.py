"""A JPEG's segments, and whether its coded data is whole.

libjpeg paints lost data grey and only warns, and its Python bindings drop the warning.
"""

import re
import struct
from functools import cache
from typing import NamedTuple

import imagecodecs
import numpy as np

from imgcomp.images.source import ForeignFormatError, damaged

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # all but stuffing, restarts and padding
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE, _LOSSLESS, _TABLES, _END, _SCAN, _INTERVAL = 0xC2, 0xC3, 0xC4, 0xD9, 0xDA, 0xDD
_DECODABLE_FRAMES = {0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA}
_JPEG_LS_FRAME = 0xF7
END_MARKER = b"\xff\xd9"
_CUT_SHORT = "its coded data ends early"


class Segment(NamedTuple):
    marker: int
    content: bytes
    following: memoryview  # up to the next marker: a scan's coded data


class Frame(NamedTuple):
    marker: int
    depth: int
    height: int
    width: int
    components: list[tuple[int, int, int]]  # each one's id, and its blocks across and down a unit

    @property
    def is_transformed(self) -> bool:
        return self.marker != _LOSSLESS

    @property
    def is_decodable(self) -> bool:
        """libjpeg takes no hierarchy of frames, no height given later, no fractional sampling."""
        sampling = np.array(self.components)[:, 1:]
        is_fractional = (sampling.max(axis=0) % sampling).any()
        return self.marker in _DECODABLE_FRAMES and self.height > 0 and not is_fractional


def read_segments(data: bytes) -> tuple[list[Segment], int]:
    """The segments, and where the image ends: after its end marker, or else with the data."""
    segments, found = [], _MARKER.search(data, 2)
    while found and (marker := found[0][1]) != _END:
        start = found.end()
        end = start + int.from_bytes(data[start : start + 2])
        found = _MARKER.search(data, end)
        if max(end, start + 2) <= len(data):
            following = memoryview(data)[end : found.start() if found else None]
            segments.append(Segment(marker, data[start + 2 : end], following))
    if not found and not any(segment.marker == _SCAN for segment in segments):
        raise damaged("jpeg")
    return segments, found.end() if found else len(data)


def read_frame(segments: list[Segment]) -> Frame:
    for marker, content, _ in segments:
        if marker == _JPEG_LS_FRAME:
            raise ForeignFormatError("JPEG-LS")
        if marker in _FRAMES:
            depth, height, width, count = struct.unpack_from(">BHHB", content)
            triples = (struct.unpack_from("BBx", content, 6 + 3 * index) for index in range(count))
            components = [(name, *divmod(sampling, 16)) for name, sampling in triples]
            if not components or not all(0 < n <= 4 for own in components for n in own[1:]):
                raise damaged("jpeg", "its frame header is invalid")
            return Frame(marker, depth, height, width, components)
    raise damaged("jpeg", "it has no frame header")


def check_stream(data: bytes, max_pixels: int) -> str | None:
    """Raise if image data is lost, and return any lesser irregularity."""
    segments, end = read_segments(data)
    frame, has_end = read_frame(segments), data.endswith(END_MARKER, 0, end)
    if frame.height * frame.width > max_pixels:
        raise damaged("jpeg", "it is larger than the image that it is part of")
    if frame.marker > _LOSSLESS:  # arithmetic coding, in which any bytes are valid
        if not has_end:
            raise damaged("jpeg")
        return None
    scans, is_regular = _Scans(frame), True
    for marker, content, following in [*_default_tables(), *segments]:
        if marker == _SCAN:
            is_regular &= scans.walk(content, bytes(following))
            continue
        is_regular &= not bytes(following).strip(b"\xff")
        if marker == _TABLES:
            scans.define_tables(content)
        elif marker == _INTERVAL:
            scans.interval = int.from_bytes(content[:2])
    if scans.unseen:
        raise damaged("jpeg", _CUT_SHORT)
    if not has_end:
        # Zeros are valid codes, and are what an interrupted copy leaves in place of the rest.
        if scans.unfinished.any() or (not is_regular and data.endswith(bytes(64))):
            raise damaged("jpeg")
        return "it has no end marker"
    return None if is_regular else "it is an irregular JPEG, with bytes that belong to nothing"


@cache
def _default_tables() -> list[Segment]:
    """Frames of motion JPEG leave out the standard's tables, which are what libjpeg writes."""
    data = imagecodecs.jpeg8_encode(np.zeros((1, 1, 3), np.uint8), optimize=False)
    return [segment for segment in read_segments(bytes(data))[0] if segment.marker == _TABLES]


class _Scans:
    def __init__(self, frame: Frame) -> None:
        import imgcomp.images.jpeg_huffman as huffman  # and numba, which `info` can do without

        self._frame, self._huffman = frame, huffman
        self._tables = np.zeros((8, huffman.TABLE_BYTES), np.uint8)
        self._histories: dict[int, np.ndarray] = {}
        self.unseen = set(range(len(frame.components)))
        self.unfinished = np.ones((len(frame.components), 64), bool)  # coefficients that lack bits
        self.interval = 0

    def define_tables(self, content: bytes) -> None:
        while len(content) > 16:
            table = content[1 : 17 + min(sum(content[1:17]), 256)]
            self._tables[content[0] >> 2 & 4 | content[0] & 3, : len(table)] = list(table)
            content = content[1 + len(table) :]

    def walk(self, header: bytes, coded: bytes) -> bool:
        """Whether the scan's codes use up its bytes."""
        huffman, is_progressive = self._huffman, self._frame.marker == _PROGRESSIVE
        members = self._members(header)
        first, last, bits = header[-3:] if is_progressive else (0, 63, 0)
        if (
            first > last
            or last > 63
            or (is_progressive and last and (len(members) > 1 or not first))
        ):
            raise damaged("jpeg", "a scan's header is invalid")
        self.unfinished[members, first : last + 1] = bits & 15 > 0
        units, counts = self._units(members)
        blocks = [(tables >> 4 & 3, 4 + (tables & 3)) for tables in header[2:-3:2]]
        history = np.zeros(1, np.int64)
        if first:
            history = self._histories.setdefault(members[0], np.zeros(units, np.int64))
        else:
            self.unseen -= {*members}
        scan = huffman.Scan(
            self._tables,
            np.repeat(blocks, counts, axis=0),
            units,
            self.interval or units,
            first,
            0 if self._frame.marker == _LOSSLESS else last,
            bits > 15,
            is_progressive,
        )
        parts = _intervals(coded, -(-units // max(scan.interval, 1)))
        stream = np.frombuffer(b"".join([*parts, bytes(huffman.PADDING)]), np.uint8)
        outcome = huffman.walk_scan(scan, stream, 8 * np.cumsum(list(map(len, parts))), history)
        if outcome >= huffman.BAD_CODE:
            is_short = outcome == huffman.CUT_SHORT
            raise damaged("jpeg", _CUT_SHORT if is_short else "it has an invalid code")
        return outcome == huffman.INTACT

    def _members(self, header: bytes) -> list[int]:
        """The places of the scan's components. Some writers give them all one id."""
        names: list[int | None] = [name for name, _, _ in self._frame.components]
        members = []
        for name in header[1:-3:2]:
            if name in names:
                members.append(names.index(name))
                names[members[-1]] = None
        if not members or len(header) != 4 + 2 * len(members):
            raise damaged("jpeg", "a scan's header is invalid")
        return members

    def _units(self, members: list[int]) -> tuple[int, list[int]]:
        """How many the scan has, and each component's blocks in one."""
        frame = self._frame
        side = 1 if frame.marker == _LOSSLESS else 8
        sampling = np.array(frame.components)[:, 1:]
        share = sampling[members[0]] if len(members) == 1 else 1
        grid = -(-np.array([frame.width, frame.height]) * share // (side * sampling.max(axis=0)))
        return int(grid.prod()), sampling[members].prod(axis=1).tolist() if members[1:] else [1]


def _intervals(coded: bytes, count: int) -> list[bytes]:
    """The data between restart markers, without its stuffing."""
    pieces = _RESTART.split(coded)
    markers = b"".join(pieces[1::2])
    if len(markers) < count - 1:
        raise damaged("jpeg", _CUT_SHORT)
    if not (bytes(range(0xD0, 0xD8)) * (len(markers) // 8 + 1)).startswith(markers):
        raise damaged("jpeg", "its restart markers are out of order")
    return [piece.rstrip(b"\xff").replace(b"\xff\0", b"\xff") for piece in pieces[::2]]
