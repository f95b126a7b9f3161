"""What a pack knows of each file besides its name and contents: permissions, time and recipe."""

import hashlib
import struct
import zlib
from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.formats.pack.deflate import from_byte_planes, inflated, to_byte_planes
from imgcomp.formats.pack.name_list import LONGEST_NAME

RECIPE_BYTES = 8
_NO_MODE = 0xFFFF
_MODE_BITS = 0o777
_SECOND = 10**9
_COLUMNS = 3  # the traits' number, seconds and nanoseconds
_MOST_BYTES_A_FILE = RECIPE_BYTES + LONGEST_NAME + 8 * _COLUMNS + 8


class Traits(NamedTuple):
    """What many files have in common, and a pack therefore holds once."""

    recipe: bytes = bytes(RECIPE_BYTES)  # tells the model and the options that made the record
    mode: int | None = None  # None: the file has no mode or time of its own, and takes the pack's
    folder_modes: tuple[int, ...] = ()  # of the folders above the file, from the root down

    def to_bytes(self) -> bytes:
        modes = (_NO_MODE if self.mode is None else self.mode, *self.folder_modes)
        return self.recipe + varint(len(modes)) + struct.pack(f"<{len(modes)}H", *modes)

    @classmethod
    def read(cls, reader: ByteReader) -> "Traits":
        recipe, count = bytes(reader.take(RECIPE_BYTES)), reader.varint()
        if not 0 < count <= LONGEST_NAME:
            raise DamagedFileError("the pack is damaged: a file has too many folders")
        modes = np.frombuffer(reader.take(2 * count), "<u2")
        mode, *folder_modes = (modes & _MODE_BITS).tolist()
        return cls(recipe, None if modes[0] == _NO_MODE else mode, tuple(folder_modes))


class Details(NamedTuple):
    traits: Traits = Traits()
    mtime_ns: int = 0

    def with_recipe_of(self, other: "Details") -> "Details":
        return Details(self.traits._replace(recipe=other.traits.recipe), self.mtime_ns)


class DetailsTable:
    """The details of every record, in 24 bytes each."""

    def __init__(self, rows: Iterable[Details] = ()) -> None:
        self.traits: list[Traits] = []
        self._numbers: dict[Traits, int] = {}
        self._rows = array("q")
        for row in rows:
            self.append(row)

    def append(self, row: Details) -> None:
        number = self._numbers.setdefault(row.traits, len(self.traits))
        if number == len(self.traits):
            self.traits.append(row.traits)
        self._rows.extend((number, *divmod(row.mtime_ns, _SECOND)))

    def __getitem__(self, record: int) -> Details:
        number, seconds, nanoseconds = self._rows[_COLUMNS * record : _COLUMNS * (record + 1)]
        return Details(self.traits[number], seconds * _SECOND + nanoseconds)

    def __len__(self) -> int:
        return len(self._rows) // _COLUMNS

    def to_bytes(self) -> bytes:
        """Neighbours' times are close, so their differences deflate to little."""
        steps = np.diff(np.asarray(self._rows).reshape(-1, _COLUMNS), axis=0, prepend=0)
        folded = (steps << 1 ^ steps >> 63).view(np.uint64)  # the sign goes to the lowest bit
        table = varint(len(self.traits)) + b"".join(map(Traits.to_bytes, self.traits))
        return zlib.compress(table + to_byte_planes(folded.T))

    @classmethod
    def read(cls, packed: Buffer, records: int) -> "DetailsTable":
        most = (records + 1) * _MOST_BYTES_A_FILE
        table, reader = cls(), ByteReader(inflated(packed, most, zlib.MAX_WBITS))
        table.traits = [Traits.read(reader) for _ in range(min(reader.varint(), records))]
        folded = from_byte_planes(reader.rest(), _COLUMNS * records).reshape(_COLUMNS, -1).T
        rows = np.cumsum((folded >> 1 ^ -(folded & 1)).view(np.int64), axis=0)
        if (rows[:, 0].view(np.uint64) >= len(table.traits)).any():
            raise DamagedFileError("the pack is damaged: a file's permissions are missing")
        table._rows.frombytes(rows.tobytes())
        return table


def recipe_id(options: bytes, model_id: str) -> bytes:
    """Version 1 of the pack held these two side by side, once for all its records."""
    named = bytes.fromhex(model_id)
    return hashlib.sha256(options).digest()[: RECIPE_BYTES - len(named)] + named


def pack_mode(all_traits: Iterable[Traits]) -> int:
    """The widest mode that leaves a pack as private as its most private file or folder."""
    mode = 0o666
    for traits in all_traits:
        mode &= 0o666 if traits.mode is None else traits.mode
        for folder_mode in set(traits.folder_modes):
            mode &= folder_mode & (folder_mode & 0o111) * 0o7  # only those who may enter it
    return mode | 0o600
