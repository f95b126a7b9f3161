"""The marker segments of a JPEG stream. One parser reads them from files and from outlines."""

import re
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imgcomp.coders.jpeg.bitstream.huffman import AC_SLOT, LENGTHS, STANDARD_TABLES

_MAX_SCANS = 256
_MAX_PARTS = 4096  # segments and Huffman tables
# A stream starts at its first table or frame header. So the metadata before that, and with it any
# thumbnail, is no part of it.
_STREAM_START = re.compile(
    rb"\xff(?:[\xdb\xc4][\0-\x08].[\0-\x03\x10-\x13]|\xdd\0\x04"
    rb"|[\xc0-\xc3\xc9-\xcb]\0[\x0b\x0e\x11\x14][\x02-\x10])",
    re.DOTALL,
)
_MARKER = re.compile(rb"\xff[^\0\x01\xd0-\xd7\xff]")  # all but stuffing, restarts and fill bytes
_METADATA = re.compile(rb"\xff[\xe0-\xef\xfe]")
_MAX_GAP = 4096  # of other bytes before a marker
_BASELINE, _EXTENDED, _PROGRESSIVE, _HUFFMAN = 0xC0, 0xC1, 0xC2, 0xC4
_START, _END, _SCAN, _QUANTISATION, _INTERVAL = 0xD8, 0xD9, 0xDA, 0xDB, 0xDD
_OTHER_FRAMES = set(range(0xC3, 0xD0)) - {_HUFFMAN, 0xC8, 0xCC}
_REBUILT = 0x80  # in an outline, on a table's name: the table is left out
_UNSEEN = 0xFF
_NO_QUANTISATION = np.ones(64, np.uint16)


class UnusableJpegError(Exception):
    """Why a stream cannot be taken apart. The search for streams goes on from `position`."""

    def __init__(self, reason: str, position: int) -> None:
        super().__init__(reason)
        self.position = position


class Frame(NamedTuple):
    height: int
    width: int
    is_progressive: bool
    names: bytes  # of the components, as are the next two
    sampling: tuple[tuple[int, int], ...]  # vertical and horizontal
    quantisation_slots: bytes

    def grid(self, sampling: tuple[int, int] = (1, 1)) -> tuple[int, int]:
        """The rows and columns of blocks that cover the picture at a sampling; by default, MCUs."""
        tallest, widest = map(max, zip(*self.sampling, strict=True))
        rows, columns = self.height * sampling[0], self.width * sampling[1]
        return -(-rows // (8 * tallest)), -(-columns // (8 * widest))


@dataclass(eq=False)
class Table:
    """One definition of a Huffman table. `content` is None where it is to be rebuilt."""

    slot: int
    content: bytes | None

    def to_bytes(self) -> bytes:
        name = self.slot // AC_SLOT << 4 | self.slot % AC_SLOT
        return bytes([name | _REBUILT]) if self.content is None else bytes([name]) + self.content


class Scan(NamedTuple):
    """`lead` holds the bytes between the scan before and this one's data, a DHT as its tables."""

    lead: list[bytes | list[Table]]
    members: list[tuple[int, int, int]]  # each a component, and the slots of its DC and AC tables
    tables: dict[int, Table]  # those that it uses, by slot
    first: int  # of the coefficients that it holds
    last: int
    shift: int  # how many low bits it leaves out
    is_refinement: bool
    interval: int  # units between restarts; 0 for none

    def lead_bytes(self) -> bytes:
        return b"".join(p if isinstance(p, bytes) else _huffman_segment(p) for p in self.lead)


def metadata_end(data: memoryview) -> int:
    """Where the segments of metadata at the start of a JPEG file end; 0 for any other file."""
    position = 2 if data[:2] == bytes([0xFF, _START]) else 0
    while position and _METADATA.match(data, position):
        position += 2 + int.from_bytes(data[position + 2 : position + 4])
    return position


def find_stream(data: memoryview, position: int) -> int | None:
    """Where the next stream may start."""
    return found.start() if (found := _STREAM_START.search(data, position)) else None


class HeaderParser:
    """Follows the tables and the frame of one stream from scan to scan."""

    frame: Frame

    def __init__(self, data: memoryview, *, is_outline: bool) -> None:
        self._data, self._is_outline = data, is_outline
        self._tables = {slot: Table(slot, content) for slot, content in STANDARD_TABLES.items()}
        self._steps: dict[int, np.ndarray] = {}
        self._shifts: list[bytearray] = []  # for each coefficient, the low bits still to come
        self._interval = self._scans = self._parts = self._position = 0
        self.quantisation: dict[int, np.ndarray] = {}  # by component, as at its first scan

    def next_scan(self, position: int) -> tuple[Scan, int]:
        """The scan whose lead starts at `position`, and where its data starts."""
        data, lead = self._data, list[bytes | list[Table]]()
        copied = self._position = position
        while found := _MARKER.search(data, position, position + _MAX_GAP):
            marker, start = data[found.start() + 1], found.end() + 2
            self._position = found.start()
            position = start + int.from_bytes(data[start - 2 : start]) - 2
            if marker in (_START, _END) or not start <= position <= len(data):
                break
            self._count_part()
            content = bytes(data[start:position]) if marker < 0xE0 else b""
            if marker == _SCAN:
                return self._scan(content, [*lead, bytes(data[copied:position])]), position
            if marker == _HUFFMAN:
                lead += [bytes(data[copied : found.start()]), self._define_tables(content)]
                copied = position
            elif marker == _QUANTISATION:
                self._define_steps(content)
            elif marker == _INTERVAL:
                self._interval = int.from_bytes(content[:2])
            elif marker in (_BASELINE, _EXTENDED, _PROGRESSIVE):
                self._define_frame(content, marker == _PROGRESSIVE)
            elif marker in _OTHER_FRAMES:
                raise self._fault("it uses JPEG's arithmetic, lossless or hierarchical coding")
        raise self._fault("it has no picture data")

    def is_complete(self) -> bool:
        """Whether each component has had a scan."""
        return len(self.quantisation) == len(self._shifts) > 0

    def _fault(self, reason: str) -> UnusableJpegError:
        return UnusableJpegError(reason, self._position)

    def _count_part(self) -> None:
        self._parts += 1
        if self._parts > _MAX_PARTS:
            raise self._fault(f"it has more than {_MAX_PARTS} segments and tables")

    def _define_tables(self, content: bytes) -> list[Table]:
        tables, start = [], 0
        while start < len(content):
            self._count_part()
            name, start = content[start], start + 1
            is_rebuilt = self._is_outline and name >= _REBUILT
            size = 0 if is_rebuilt else LENGTHS + sum(content[start : start + LENGTHS])
            if name - _REBUILT * is_rebuilt & ~0x13 or size > min(
                LENGTHS + 256, len(content) - start
            ):
                raise self._fault("one of its Huffman tables is invalid")
            slot = (name >> 4 & 1) * AC_SLOT + (name & 3)
            self._tables[slot] = Table(slot, content[start : start + size] or None)
            tables.append(self._tables[slot])
            start += size
        return tables

    def _define_steps(self, content: bytes) -> None:
        start = 0
        while start < len(content):
            (is_wide, slot), start = divmod(content[start], 16), start + 1
            if is_wide > 1 or start + (64 << is_wide) > len(content):
                raise self._fault("one of its quantisation tables is invalid")
            steps = np.frombuffer(content, ">u2" if is_wide else "u1", 64, start)
            self._steps[slot] = np.maximum(steps, _NO_QUANTISATION)
            start += 64 << is_wide

    def _define_frame(self, content: bytes, is_progressive: bool) -> None:
        count, height, width = (len(content) - 6) // 3, *struct.unpack(">xHH", content[:5].ljust(5))
        sampling = tuple((byte & 15, byte >> 4) for byte in content[7::3])
        is_valid = 0 < count <= 4 and len(content) == 6 + 3 * content[5] and width > 0
        if self._shifts or not is_valid or not all(0 < n <= 4 for own in sampling for n in own):
            raise self._fault("its frame header is invalid")
        if not height:
            raise self._fault("it gives its height only after its data")
        sampling = sampling if count > 1 else ((1, 1),)  # alone, a component's factors mean nothing
        self.frame = Frame(height, width, is_progressive, content[6::3], sampling, content[8::3])
        self._shifts = [bytearray([_UNSEEN] * 64) for _ in range(count)]

    def _scan(self, content: bytes, lead: list[bytes | list[Table]]) -> Scan:
        if not self._shifts or len(content) < 6 or len(content) != 4 + 2 * content[0]:
            raise self._fault("a scan's header is invalid")
        if self._scans == _MAX_SCANS:
            raise self._fault(f"it has more than {_MAX_SCANS} scans")
        members = self._members(content)
        first, last, bits = content[-3:] if self.frame.is_progressive else (0, 63, 0)
        before, shift = divmod(bits, 16)
        is_band_valid = first <= last <= 63 and (len(members) == 1 if first else last == 0)
        is_shift_valid = shift < 14 and before in (0, shift + 1)
        if self.frame.is_progressive and not (is_band_valid and is_shift_valid):
            raise self._fault("a scan's header is invalid")
        slots = {dc for _, dc, _ in members if not (first or before)}
        slots |= {ac for _, _, ac in members if last}
        if not slots <= self._tables.keys():
            raise self._fault("it lacks a Huffman table")
        for component, _, _ in members:
            shifts = self._shifts[component]
            if {*shifts[first : last + 1]} != {before or _UNSEEN} or (
                first and shifts[0] == _UNSEEN
            ):
                raise self._fault("its scans are out of order")
            shifts[first : last + 1] = [shift] * (last + 1 - first)
            steps = self._steps.get(self.frame.quantisation_slots[component], _NO_QUANTISATION)
            self.quantisation.setdefault(component, steps)
        self._scans += 1
        tables = {slot: self._tables[slot] for slot in slots}
        return Scan(lead, members, tables, first, last, shift, before > 0, self._interval)

    def _members(self, content: bytes) -> list[tuple[int, int, int]]:
        """Some writers give all components one name, so each is matched once."""
        unmatched: list[int | None] = [*self.frame.names]
        members = []
        for name, slots in zip(content[1:-3:2], content[2:-3:2], strict=True):
            if name not in unmatched:
                raise self._fault("a scan's header is invalid")
            unmatched[component := unmatched.index(name)] = None
            members.append((component, slots >> 4 & 3, AC_SLOT + (slots & 3)))
        return members


def _huffman_segment(tables: list[Table]) -> bytes:
    content = b"".join(table.to_bytes() for table in tables)
    return bytes([0xFF, _HUFFMAN]) + (len(content) + 2 & 0xFFFF).to_bytes(2) + content
