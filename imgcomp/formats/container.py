"""The `.imgc` container: a signature, tagged sections and a checksum."""

import zlib
from collections.abc import Mapping
from enum import IntEnum

from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader, varint

MAGIC = b"\x8dI"
VERSION = 1
_SKIPPABLE = 0x40  # a reader that does not know such a section may ignore it
_LAST = 0x80  # the section has no length, and runs to the checksum
_CHECKSUM_BYTES = 4


class Section(IntEnum):
    PIXELS = 1
    MODEL = 2
    STORED = 3
    SEGMENTS = 4
    SOURCE = _SKIPPABLE | 1
    FINGERPRINT = _SKIPPABLE | 2
    OUTLINE = _SKIPPABLE | 3  # about 8 bytes beside SEGMENTS alone, so most JPEG files have it


Sections = Mapping[Section, Buffer]
_KNOWN = {section.value: section for section in Section}


def write_container(sections: Sections) -> bytes:
    """Sections go by falling tag, which leaves the pixels last and saves their length."""
    *leading, last = sorted(sections, reverse=True)
    pieces: list[Buffer] = [MAGIC, bytes([VERSION])]
    for tag in leading:
        pieces += [bytes([tag]), varint(len(sections[tag])), sections[tag]]
    pieces += [bytes([last | _LAST]), sections[last]]
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return b"".join([*pieces, checksum.to_bytes(_CHECKSUM_BYTES, "little")])


def read_container(data: Buffer) -> dict[Section, memoryview]:
    """Check the signature and the checksum, and return the sections that this release knows."""
    view = memoryview(data)
    if view[: len(MAGIC)] != MAGIC:
        raise DamagedFileError("not an imgcomp file")
    if view[len(MAGIC) : len(MAGIC) + 2] == b"MG":
        kind = "a pack" if view[4:5] == b"P" else "a model"
        raise DamagedFileError(f"this is {kind}, not an encoded image")
    body, checksum = view[:-_CHECKSUM_BYTES], view[-_CHECKSUM_BYTES:]
    if zlib.crc32(body) != int.from_bytes(checksum, "little"):
        raise DamagedFileError("the file is damaged or cut short: its checksum does not match")
    reader = ByteReader(body[len(MAGIC) :])
    if (version := reader.byte()) != VERSION:
        raise NewerFormatError(f"the file has format version {version}; upgrade imgcomp")
    sections: dict[Section, memoryview] = {}
    is_last = False
    while not is_last:
        is_last, tag = (byte := reader.byte()) >= _LAST, byte & ~_LAST
        content = reader.rest() if is_last else reader.take(reader.varint())
        if tag in sections:
            raise DamagedFileError("the file is damaged: a section appears twice")
        if tag in _KNOWN:
            sections[_KNOWN[tag]] = content
        elif not tag & _SKIPPABLE:
            raise NewerFormatError(f"the file needs section type {tag}; upgrade imgcomp")
    check_sections(sections)
    return sections


def check_sections(sections: Sections) -> None:
    if (Section.PIXELS in sections or Section.SEGMENTS in sections) == (Section.STORED in sections):
        raise DamagedFileError("the file is damaged: it must hold either pixels or a stored file")
