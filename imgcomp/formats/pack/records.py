"""A pack's records. An image's leaves out what all the containers of a pack would repeat."""

import zlib
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from imgcomp.errors import DamagedFileError
from imgcomp.formats.container import Section, Sections, read_container
from imgcomp.formats.fields import Buffer, ByteReader, join_parts, varint
from imgcomp.formats.layout import with_model_id, without_model_id

KIND_BITS = 3
KIND_MASK = (1 << KIND_BITS) - 1
CHECK_BYTES = 4
SOURCE_HASH_BYTES = 3  # the first half of a fingerprint; the pack holds the recipe once
MOST_DEFLATED = 1 << 26  # a larger file is carried as it is


class Kind(IntEnum):
    ABSENT = 0  # the file could not be encoded
    FOLDER = 1
    FILE = 2
    DEFLATED = 3
    STORED = 4
    CODED = 5
    EMBEDDING = 6
    CONTAINER = 7  # for sections that no other kind has room for

    @property
    def is_image(self) -> bool:
        return self >= Kind.STORED


class Record(NamedTuple):
    kind: Kind
    body: bytes = b""

    @property
    def head(self) -> int:
        return head_of(self.kind, len(self.body))


_SECTIONS = {
    Kind.STORED: (Section.STORED,),
    Kind.CODED: (Section.SOURCE, Section.PIXELS),
    Kind.EMBEDDING: (Section.SOURCE, Section.MODEL, Section.PIXELS),
}


def head_of(kind: Kind, body_bytes: int) -> int:
    return body_bytes << KIND_BITS | kind


def framed_size(head: int) -> int:
    return len(varint(head)) + (head >> KIND_BITS) + CHECK_BYTES


def framed(head: int, body: Iterable[bytes], number: int, offset: int) -> Iterator[bytes]:
    """The check ties a record to its place, so that one in a carried pack is never taken for it."""
    yield (piece := varint(head))
    checksum = zlib.crc32(piece, offset)
    for piece in body:
        yield piece
        checksum = zlib.crc32(piece, checksum)
    yield (checksum ^ number).to_bytes(CHECK_BYTES, "little")


def image_record(sections: Sections) -> Record:
    """From the sections of a container that the command line made."""
    parts = dict(sections)
    if Section.STORED in parts:
        kind = Kind.STORED
    elif Section.MODEL in parts:
        kind = Kind.EMBEDDING
    else:
        kind, parts[Section.PIXELS] = Kind.CODED, without_model_id(parts[Section.PIXELS])
    source_hash = bytes(parts[Section.FINGERPRINT][:SOURCE_HASH_BYTES])
    return Record(kind, source_hash + join_parts([parts[tag] for tag in _SECTIONS[kind]]))


def image_sections(record: Record, model_id: str) -> dict[Section, Buffer]:
    if record.kind is Kind.CONTAINER:
        return dict(read_container(record.body[SOURCE_HASH_BYTES:]))
    reader, tags = ByteReader(record.body), _SECTIONS[record.kind]
    sections: dict[Section, Buffer] = {Section.FINGERPRINT: reader.take(SOURCE_HASH_BYTES)}
    sections.update(zip(tags, reader.parts(len(tags)), strict=True))
    if record.kind is Kind.CODED:
        sections[Section.PIXELS] = with_model_id(sections[Section.PIXELS], model_id)
    return sections


def file_record(data: bytes) -> Record:
    packed = zlib.compress(data, wbits=-15)
    return Record(Kind.DEFLATED, packed) if len(packed) < len(data) else Record(Kind.FILE, data)


def inflated(body: Buffer, most: int, wbits: int = -15) -> bytes:
    inflater = zlib.decompressobj(wbits)
    try:
        data = inflater.decompress(body, most + 1)
    except zlib.error as error:
        raise DamagedFileError("the pack is damaged: a part does not unpack") from error
    if not inflater.eof or len(data) > most:
        raise DamagedFileError("the pack is damaged: a part is cut short or too large")
    return data
