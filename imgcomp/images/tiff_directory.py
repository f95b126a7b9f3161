"""TIFF's directories of tags, which EXIF shares. Values stay raw, so any tag can be carried."""

import io
import struct
from typing import BinaryIO, NamedTuple, TypeAlias

from imgcomp.errors import ImageError

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, LONG8 = 1, 2, 3, 4, 5, 7, 16
ORIENTATION, EXIF, GPS, INTEROPERABILITY, MAKER_NOTE = 274, 34665, 34853, 40965, 37500
METAMORPH_PLANES = 33629  # an item for each plane; all but the first follow without a directory
SLIDE_SCANNERS = {"svs", "ndpi", "scn", "bif", "philips", "qpi"}  # as tifffile flags their files
ITEM_BYTES = dict(enumerate((1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4), 1)) | {16: 8, 17: 8, 18: 8}
ITEM_BYTES[129] = 1  # Exif 3's UTF-8 text
_INTEGERS = {BYTE: "B", SHORT: "H", LONG: "I", RATIONAL: "I", 13: "I", LONG8: "Q", 18: "Q"}
_CHILDREN = {None: (EXIF, GPS), EXIF: (INTEROPERABILITY,)}  # the tags that point to directories


class Field(NamedTuple):
    type: int
    value: bytes


Directory: TypeAlias = dict[int, "Field | Directory"]


class Dialect(NamedTuple):
    """A byte order, as `struct` writes it, and whether offsets take 64 bits."""

    order: str = "<"
    is_big: bool = False

    @property
    def offset(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.is_big else "I"))

    @property
    def entry_count(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.is_big else "H"))

    @property
    def entry(self) -> struct.Struct:
        return struct.Struct(self.order + ("HHQ8s" if self.is_big else "HHI4s"))

    @property
    def header(self) -> bytes:
        """The start of a file whose first directory comes next."""
        form, values = ("HHHQ", (43, 8, 0, 16)) if self.is_big else ("HI", (42, 8))
        return (b"II" if self.order == "<" else b"MM") + struct.pack(self.order + form, *values)

    def field(self, type: int, *numbers: int) -> Field:
        return Field(type, struct.pack(f"{self.order}{len(numbers)}{_INTEGERS[type]}", *numbers))

    def numbers(self, field: "Field | Directory | None") -> tuple[int, ...]:
        """The unsigned integers in a field; a rational is two."""
        if not isinstance(field, Field) or field.type not in _INTEGERS:
            return ()
        code = _INTEGERS[field.type]
        count = len(field.value) // struct.calcsize(self.order + code)
        return struct.unpack(f"{self.order}{count}{code}", field.value)

    def pack(self, directory: Directory, position: int, following: int = 0) -> bytes:
        """The directory and its values, to be written at `position`."""
        table = [self.entry_count.pack(len(directory))]
        position += len(table[0]) + len(directory) * self.entry.size + self.offset.size
        values = bytearray()
        for code, field in sorted(directory.items()):
            place = self.offset.pack(position + len(values))
            if isinstance(field, dict):
                table.append(self.entry.pack(code, LONG8 if self.is_big else LONG, 1, place))
                values += self.pack(field, position + len(values))
                continue
            if len(field.value) <= self.offset.size:
                place = field.value
            else:
                values += field.value + bytes(len(field.value) % 2)
            count = len(field.value) // ITEM_BYTES[field.type]
            table.append(self.entry.pack(code, field.type, count, place))
        return b"".join([*table, self.offset.pack(following), values])

    def to_exif(self, directory: Directory) -> bytes:
        """A TIFF file that holds this directory alone."""
        classic = Dialect(self.order)
        return classic.header + classic.pack(directory, len(classic.header))


class DirectoryReader:
    """Leaves out fields that it cannot read, and notes that in `is_whole` and `lost_tags`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, io.SEEK_END)
        self.spans: list[tuple[int, int]] = []  # the start and the end of each part that was read
        self.lost_tags: set[int] = set()
        self.is_whole, self._bytes_read = True, 0
        start = self._take(0, 4)
        self.dialect = Dialect("<" if start[:2] == b"II" else ">", b"+" in start[2:])
        width = self.dialect.offset.size
        (self.following,) = self.dialect.offset.unpack(self._take(0, 2 * width)[width:])

    def next_directory(self) -> Directory:
        directory, self.following = self._read(self.following, parent=None)
        return directory

    def _read(self, position: int, parent: int | None) -> tuple[Directory, int]:
        offset, entry, counter = self.dialect.offset, self.dialect.entry, self.dialect.entry_count
        (count,) = counter.unpack(self._take(position, counter.size))
        table = self._take(position + counter.size, count * entry.size)
        end = position + counter.size + len(table)
        link = self._take(end, min(offset.size, self.size - end))  # a file may end without it
        self.is_whole &= len(link) == offset.size
        directory: Directory = {}
        for code, type, items, place in entry.iter_unpack(table):
            try:
                size, (target,) = items * ITEM_BYTES[type], offset.unpack(place)
                field = Field(type, self._take(target, size) if size > len(place) else place[:size])
                if code in directory:  # some writers give two descriptions
                    self.is_whole &= directory[code] == field
                elif code in _CHILDREN.get(parent, ()):
                    directory[code], _ = self._read(self.dialect.numbers(field)[0], parent=code)
                else:
                    directory[code] = field
            except (LookupError, ImageError):
                self.is_whole = False
                self.lost_tags.add(code)
        return directory, offset.unpack(link.ljust(offset.size, b"\0"))[0]

    def _take(self, position: int, count: int) -> bytes:
        if position + count > self.size:
            raise ImageError("the TIFF image is damaged: it is cut short")
        self._bytes_read += count
        # Pages may share values, but not so many that a small file costs much memory.
        if self._bytes_read > 16 * self.size + (1 << 20):
            raise ImageError("the TIFF image is damaged: its tags overlap")
        self.spans.append((position, position + count))
        self._file.seek(position)
        return self._file.read(count)


def parse_exif(exif: bytes) -> tuple[Dialect, Directory]:
    """The first directory of an EXIF block, or as much of it as can be read."""
    try:
        reader = DirectoryReader(io.BytesIO(exif))
        return reader.dialect, reader.next_directory()
    except ImageError:
        return Dialect(), {}


def has_maker_note(directory: Directory) -> bool:
    """Such a note holds file offsets in its maker's private form, so it cannot be moved."""
    exif = directory.get(EXIF)
    return isinstance(exif, dict) and MAKER_NOTE in exif
