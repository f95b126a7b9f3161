"""What comes before a pack's records, and after them."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, join_parts, varint
from imgcomp.formats.model import ID_BYTES
from imgcomp.formats.pack.parity import CHECKSUM_BYTES, guarded
from imgcomp.formats.pack.records import inflated

MAGIC = b"\x8dIMGP"
VERSION = 1
SIGNATURE = MAGIC + bytes([VERSION])
RECIPE_BYTES = 4
MOST_RECORDS = 1 << 28
LONGEST_HEADER = len(SIGNATURE) + 2 * 9
TAIL_BYTES = 8
_PARITY_WIDTHS = (8, 1 << 16)


class Header(NamedTuple):
    records: int
    catalogue_bytes: int

    @classmethod
    def read(cls, reader: ByteReader) -> Self:
        header = cls(reader.varint(), reader.varint())
        if header.records > MOST_RECORDS:
            raise DamagedFileError("the pack is damaged: it claims too many files")
        return header

    @property
    def fields(self) -> bytes:
        return varint(self.records) + varint(self.catalogue_bytes)

    @property
    def parity_width(self) -> int:
        """A byte a record, which records save many times over."""
        return min(max(self.records, _PARITY_WIDTHS[0]), _PARITY_WIDTHS[1])

    @property
    def size(self) -> int:
        return len(SIGNATURE) + len(self.fields)

    @property
    def first_record(self) -> int:
        return self.size + self.catalogue_bytes + CHECKSUM_BYTES + self.parity_width


class Catalogue(NamedTuple):
    recipe: bytes  # a hash of the model and the options
    model_id: str
    packed_names: Buffer
    model_file: Buffer  # empty for a built-in model

    @classmethod
    def read(cls, block: bytes) -> Self:
        reader = ByteReader(block)
        return cls(bytes(reader.take(RECIPE_BYTES)), reader.take(ID_BYTES).hex(), *reader.parts(2))

    def front(self, records: int) -> bytes:
        """All that comes before the first record."""
        parts = join_parts([self.packed_names, self.model_file])
        block = self.recipe + bytes.fromhex(self.model_id) + parts
        header = Header(records, len(block))
        return SIGNATURE + header.fields + guarded(block, header.parity_width)


def index_bytes(header: Header, heads: Sequence[int], offset: int) -> bytes:
    planes = np.asarray(heads, "<u8").reshape(-1, 1).view(np.uint8).T
    index = header.fields + zlib.compress(planes.tobytes().rstrip(b"\0"), 9, wbits=-15)
    index += len(index).to_bytes(4, "little")
    return index + zlib.crc32(SIGNATURE + index, offset).to_bytes(4, "little")


def read_index(data: bytes, offset: int) -> tuple[Header, np.ndarray]:
    """The header's copy and each record's head. `data` runs from `offset` to the end."""
    if zlib.crc32(SIGNATURE + data[:-4], offset) != int.from_bytes(data[-4:], "little"):
        raise DamagedFileError("the pack is damaged: its index does not match its checksum")
    header = Header.read(reader := ByteReader(data[:-TAIL_BYTES]))
    if header.records > offset:
        raise DamagedFileError("the pack is damaged: its index claims too many files")
    planes = inflated(reader.rest(), 8 * header.records).ljust(8 * header.records, b"\0")
    return header, np.frombuffer(planes, np.uint8).reshape(8, -1).T.copy().view("<u8").ravel()
