"""The `.imgc` container: a signature, tagged sections and a checksum."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import IntEnum
from typing import Any

from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.blobs import Blob, checksum_of, joined, loaded, sliceable
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.formats.tiles import REPAIR_ADVICE, has_index

MAGIC = b"\x8dI"
VERSION = 1
_SKIPPABLE = 0x40  # a reader that does not know such a section may ignore it
_LAST = 0x80  # the section has no length, and runs to the checksum
CHECKSUM_BYTES = 4


class Section(IntEnum):
    PIXELS = 1
    MODEL = 2
    STORED = 3
    SEGMENTS = 4
    TIFF = 5  # fills the hollow TIFF in SEGMENTS with samples
    SOURCE = _SKIPPABLE | 1
    FINGERPRINT = _SKIPPABLE | 2
    OUTLINE = _SKIPPABLE | 3  # about 8 bytes beside SEGMENTS alone, so most JPEG files have it
    CHECKS = _SKIPPABLE | 4  # beside pixels with an index, a checksum for each other section
    TEMPLATE = _SKIPPABLE | 5  # only in a pack's records, from which its reader takes it out
    RESIZING = _SKIPPABLE | 6


Sections = Mapping[Section, Blob]
_UNCHECKED = Section.PIXELS, Section.FINGERPRINT, Section.CHECKS  # a pack rewrites a fingerprint
_KNOWN = {section.value: section for section in Section}


def write_container(sections: Sections) -> bytes:
    return bytes(container_blob(sections))


def container_blob(sections: Sections) -> Blob:
    """Sections go by falling tag, which leaves the pixels last and saves their length."""
    sections = with_checks(sections)
    *leading, last = sorted(sections, reverse=True)
    pieces: list[Blob] = [MAGIC + bytes([VERSION])]
    for tag in leading:
        pieces += [bytes([tag]) + varint(len(sections[tag])), sections[tag]]
    pieces += [bytes([last | _LAST]), sections[last]]
    checksum = 0
    for piece in pieces:
        checksum = checksum_of(piece, checksum)
    return joined([*pieces, checksum.to_bytes(CHECKSUM_BYTES, "little")])


def with_checks(sections: Sections) -> Sections:
    """Whoever reads only some tiles, or repairs the file, cannot use the last checksum."""
    checked = dict(sections)
    checked.pop(Section.CHECKS, None)
    if has_index(sections.get(Section.PIXELS, b"")):
        tags = sorted(sections.keys() - _UNCHECKED, reverse=True)
        checked[Section.CHECKS] = b"".join(bytes([tag]) + _checksum(sections[tag]) for tag in tags)
    return checked


def stated_checks(sections: Mapping[Any, Blob]) -> dict[int, bytes]:
    """Each checksum by its section's tag."""
    entry = 1 + CHECKSUM_BYTES
    checks = bytes(sections.get(Section.CHECKS, b"")[: entry * _LAST])
    return {checks[at]: checks[at + 1 : at + entry] for at in range(0, len(checks), entry)}


def is_as_stated(sections: Mapping[Any, Blob], tag: Section, checks: Mapping[int, bytes]) -> bool:
    return tag in checks and tag in sections and checks[tag] == _checksum(sections[tag])


def can_be_read_in_part(sections: Sections) -> bool:
    """Tiles, a model and segments are each checked as they are read. This checks the rest."""
    if Section.CHECKS not in sections or not has_index(sections.get(Section.PIXELS, b"")):
        return False
    checks = stated_checks(sections)
    is_complete = checks.keys() & _KNOWN == sections.keys() - _UNCHECKED
    return is_complete and (
        Section.SOURCE not in checks or is_as_stated(sections, Section.SOURCE, checks)
    )


def read_container(data: Blob, *, in_part: bool = False) -> dict[Section, Blob]:
    """Check the signature and the checksum, and return the sections that this release knows.

    A container that is to be read only `in_part` is spared its checksum if its parts have theirs.
    """
    data = sliceable(data)
    start = bytes(data[: len(MAGIC) + 3])
    if not start.startswith(MAGIC):
        raise DamagedFileError("not an imgcomp file")
    if start.startswith(MAGIC + b"MG"):
        kind = "a pack" if start[4:5] == b"P" else "a model"
        raise DamagedFileError(f"this is {kind}, not an encoded image")
    if in_part:
        with suppress(DamagedFileError, NewerFormatError):
            if can_be_read_in_part(sections := _known_sections(data)):
                return sections
    if not matches_checksum(data):
        advice = f"; {REPAIR_ADVICE}" if _has_tiles(data) else ""
        raise DamagedFileError(
            f"the file is damaged or cut short: its checksum does not match{advice}"
        )
    return _known_sections(data)


def matches_checksum(data: Blob) -> bool:
    return _checksum(data[:-CHECKSUM_BYTES]) == loaded(data[-CHECKSUM_BYTES:])


def walk_sections(data: Blob) -> Iterator[tuple[int, Blob]]:
    """Each one's tag and content, unchecked."""
    reader, is_last = ByteReader(sliceable(data)[len(MAGIC) + 1 : -CHECKSUM_BYTES]), False
    while not is_last:
        is_last, tag = (byte := reader.byte()) >= _LAST, byte & ~_LAST
        yield tag, reader.rest_blob() if is_last else reader.take_blob(reader.varint())


def _known_sections(data: Blob) -> dict[Section, Blob]:
    if (version := ByteReader(data[len(MAGIC) :]).byte()) != VERSION:
        raise NewerFormatError(f"the file has format version {version}; upgrade imgcomp")
    sections: dict[Section, Blob] = {}
    for tag, content in walk_sections(data):
        if tag in sections:
            raise DamagedFileError("the file is damaged: a section appears twice")
        if tag in _KNOWN:
            sections[_KNOWN[tag]] = content
        elif not tag & _SKIPPABLE:
            raise NewerFormatError(f"the file needs section type {tag}; upgrade imgcomp")
    check_sections(sections)
    return sections


def _has_tiles(data: Blob) -> bool:
    with suppress(DamagedFileError):
        return has_index(dict(walk_sections(data)).get(Section.PIXELS, b""))
    return False


def _checksum(data: Blob) -> bytes:
    return checksum_of(data).to_bytes(CHECKSUM_BYTES, "little")


def check_sections(sections: Sections) -> None:
    if (Section.PIXELS in sections or Section.SEGMENTS in sections) == (Section.STORED in sections):
        raise DamagedFileError("the file is damaged: it must hold either pixels or a stored file")
    if Section.TIFF in sections and Section.SEGMENTS not in sections:
        raise DamagedFileError("the file is damaged: it lacks the tags of its TIFF")
