"""What comes before a pack's records, and after them."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.builtin import DEFAULT_ID
from imgcomp.formats.fields import Buffer, ByteReader, join_parts, varint
from imgcomp.formats.model import ID_BYTES
from imgcomp.formats.pack.deflate import RAW, from_byte_planes, inflated, to_byte_planes
from imgcomp.formats.pack.details import RECIPE_BYTES, Details, DetailsTable
from imgcomp.formats.pack.name_list import pack_names
from imgcomp.formats.pack.parity import CHECKSUM_BYTES, guarded

MAGIC = b"\x8dIMGP"
VERSIONS = (1, 2)
SIGNATURE = MAGIC + bytes(VERSIONS[-1:])
MOST_RECORDS = 1 << 28
LONGEST_HEADER = len(SIGNATURE) + 2 * 9
TAIL_BYTES = 8
_PARITY_WIDTHS = (8, 1 << 16)
_MOST_NAMES_A_BYTE = 4  # names differ, so each takes a code of deflate's: two bits at least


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
    def can_name_records(self) -> bool:
        return self.records <= _MOST_NAMES_A_BYTE * self.catalogue_bytes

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
    model_id: str  # the one that records need not name
    packed_names: Buffer
    packed_details: Buffer  # empty in version 1
    models: Mapping[str, Buffer]  # the files, by id
    recipe: bytes = b""  # of every record, in version 1

    @classmethod
    def of(
        cls, model_id: str, entries: Iterable[tuple[str, Details]], models: Mapping[str, Buffer]
    ) -> tuple[Self, int]:
        """From each record's name and details. Also returns their number."""
        table = DetailsTable()

        def names() -> Iterator[str]:
            for name, details in entries:
                table.append(details)
                yield name

        return cls(model_id, pack_names(names()), table.to_bytes(), models), len(table)

    @classmethod
    def read(cls, block: Buffer, version: int) -> Self:
        reader = ByteReader(block)
        if version == 1:
            recipe = bytes(reader.take(RECIPE_BYTES))
            model_id, (names, file) = recipe[-ID_BYTES:].hex(), reader.parts(2)
            return cls(model_id, names, b"", {model_id: file} if file else {}, recipe)
        model_id, (names, details, rest) = reader.take(ID_BYTES).hex(), reader.parts(3)
        models = {}
        with suppress(DamagedFileError):  # a ruined model must not cost the names
            while rest:
                file, rest = ByteReader(rest).parts(2)
                models[file[:ID_BYTES].hex()] = file[ID_BYTES:]
        return cls(model_id, names, details, models)

    def without(self, model_ids: Set[str]) -> Self:
        models = {name: file for name, file in self.models.items() if name not in model_ids}
        model_id = DEFAULT_ID if self.model_id in model_ids else self.model_id
        return self._replace(model_id=model_id, models=models)

    def front(self, records: int) -> bytes:
        """All that comes before the first record."""
        models = [bytes.fromhex(name) + file for name, file in sorted(self.models.items())]
        parts = join_parts([self.packed_names, self.packed_details, *models, b""])
        block = bytes.fromhex(self.model_id) + parts
        header = Header(records, len(block))
        return SIGNATURE + header.fields + guarded(block, header.parity_width)


def signature(version: int) -> bytes:
    return MAGIC + bytes([version])


def index_bytes(header: Header, heads: Sequence[int], offset: int) -> bytes:
    index = header.fields + zlib.compress(to_byte_planes(heads), 9, wbits=RAW)
    index += len(index).to_bytes(4, "little")
    return index + zlib.crc32(SIGNATURE + index, offset).to_bytes(4, "little")


def read_index(data: bytes, offset: int) -> tuple[int, Header, np.ndarray]:
    """The version, the header's copy and each record's head. `data` is all from `offset` on."""
    versions = {zlib.crc32(signature(known) + data[:-4], offset): known for known in VERSIONS}
    if (version := versions.get(int.from_bytes(data[-4:], "little"))) is None:
        raise DamagedFileError("the pack is damaged: its index does not match its checksum")
    header = Header.read(reader := ByteReader(data[:-TAIL_BYTES]))
    if header.records > offset:
        raise DamagedFileError("the pack is damaged: its index claims too many files")
    planes = inflated(reader.rest(), 8 * header.records)
    return version, header, from_byte_planes(planes, header.records)
