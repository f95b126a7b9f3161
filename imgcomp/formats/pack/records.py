"""A pack's records. An image's leaves out what all the containers of a pack would repeat."""

import zlib
from enum import IntEnum
from typing import NamedTuple

from imgcomp.errors import NewerFormatError
from imgcomp.formats.blobs import Blob, joined, loaded
from imgcomp.formats.container import Section, Sections, check_sections
from imgcomp.formats.fields import ByteReader, join_blobs, varint
from imgcomp.formats.layout import with_model_id, without_model_id
from imgcomp.formats.pack.deflate import RAW
from imgcomp.formats.pack.frames import KIND_BITS, KIND_MASK
from imgcomp.formats.segments import take_head
from imgcomp.formats.tiff import take_tiff_head
from imgcomp.formats.tiles import is_tiled, named_model

SOURCE_HASH_BYTES = 3  # the first half of a fingerprint; the catalogue holds the recipe
_FINGERPRINT_BYTES = 6  # before the measured error
MOST_DEFLATED = 1 << 26  # a larger file is carried as it is


class Kind(IntEnum):
    ABSENT = 0  # the file could not be encoded; or, in a head with a distance, a link
    FOLDER = 1
    FILE = 2
    DEFLATED = 3
    STORED = 4  # this and the next two are version 1's images, whose sections are fixed
    CODED = 5
    EMBEDDING = 6
    IMAGE = 7

    @property
    def is_image(self) -> bool:
        return self >= Kind.STORED


class Record(NamedTuple):
    kind: Kind
    body: Blob = b""
    model_id: str | None = None  # an image's pixel section may leave this id out

    @property
    def head(self) -> int:
        return head_of(self.kind, len(self.body))


# An image's body starts with its form: two flags, and a bit for each section that follows.
_KEEPS_MODEL_ID = 1
_HAS_ERROR = 2
_BITS = {tag: 1 << 2 * (tag & 63) + (tag >> 6) for tag in sorted(Section, reverse=True)}
_HAS_HASH = _BITS.pop(Section.FINGERPRINT)
_KNOWN_BITS = _KEEPS_MODEL_ID + _HAS_ERROR + _HAS_HASH + sum(_BITS.values())
_PLAIN_FORM = _HAS_HASH | _BITS[Section.SOURCE] | _BITS[Section.PIXELS]
_MEASURED_FORM = _PLAIN_FORM | _HAS_ERROR
_RESIZED_FORM = _BITS[Section.RESIZING] >> 7  # the second byte of such a form
_FIXED_FORMS = {
    Kind.STORED: _HAS_HASH | _BITS[Section.STORED],
    Kind.CODED: _PLAIN_FORM,
    Kind.EMBEDDING: _PLAIN_FORM | _BITS[Section.MODEL] | _KEEPS_MODEL_ID,
}
_CODED, _IMAGE = Kind.CODED.value, Kind.IMAGE.value  # an enum's members are slow to look up


def head_of(kind: Kind, body_bytes: int) -> int:
    return body_bytes << KIND_BITS | kind


def image_record(sections: Sections, pack_model_id: str | None = None) -> Record:
    """From any container. The pixel section loses its model's id, unless the pack's is another."""
    parts = {tag: sections[tag] for tag in _BITS if tag in sections}
    form, fingerprint = sum(map(_BITS.__getitem__, parts)), b""
    if whole := bytes(sections.get(Section.FINGERPRINT, b"")):
        fingerprint = whole[:SOURCE_HASH_BYTES].ljust(SOURCE_HASH_BYTES, b"\0")
        form |= _HAS_HASH
        if error := whole[_FINGERPRINT_BYTES:]:
            fingerprint += varint(ByteReader(error).varint())
            form |= _HAS_ERROR
    named = named_model(parts[Section.PIXELS]) if Section.PIXELS in parts else None
    if named and pack_model_id in (None, named) and not is_tiled(parts[Section.PIXELS]):
        parts[Section.PIXELS] = without_model_id(parts[Section.PIXELS])
    elif named:
        form |= _KEEPS_MODEL_ID
    body = joined([varint(form), fingerprint, join_blobs([*parts.values()])])
    return Record(Kind.IMAGE, body, named and (pack_model_id or named))


def image_sections(record: Record, model_id: str | None = None) -> dict[Section, Blob]:
    """`model_id` stands in for the record's. The fingerprint has zeros in place of its recipe."""
    reader = ByteReader(record.body)
    form = _FIXED_FORMS.get(record.kind) or reader.varint()
    if form & ~_KNOWN_BITS:
        raise NewerFormatError("the file holds an unknown type of section; upgrade imgcomp")
    sections: dict[Section, Blob] = {}
    if form & _HAS_HASH:
        fingerprint = bytes(reader.take(SOURCE_HASH_BYTES)).ljust(_FINGERPRINT_BYTES, b"\0")
        error = varint(reader.varint()) if form & _HAS_ERROR else b""
        sections[Section.FINGERPRINT] = fingerprint + error
    tags = [tag for tag, bit in _BITS.items() if form & bit]
    sections.update(zip(tags, reader.part_blobs(len(tags)), strict=False))
    check_sections(sections)
    model_id = model_id or record.model_id
    pixels = sections.get(Section.PIXELS)
    if model_id and pixels is not None and not form & _KEEPS_MODEL_ID and not is_tiled(pixels):
        sections[Section.PIXELS] = with_model_id(pixels, model_id)
    return sections


def has_section(record: Record, tag: Section) -> bool:
    return record.kind is Kind.IMAGE and bool(ByteReader(record.body).varint() & _BITS[tag])


def plain_parts(head: int, body: bytes) -> bytes | None:
    """The source and pixel parts of an image that has no others, and no model but the pack's."""
    if head & KIND_MASK != _IMAGE:
        return body[SOURCE_HASH_BYTES:] if head & KIND_MASK == _CODED else None
    try:
        form, last = body[0], SOURCE_HASH_BYTES  # the last byte before those parts
        if is_resized := form > 127 and body[1] == _RESIZED_FORM:
            form, last = form & 127, last + 1
        if form == _MEASURED_FORM:
            while body[last := last + 1] > 127:
                pass
        elif form != _PLAIN_FORM:
            return None
        if is_resized:  # its part comes first, and decoding does not need it
            return body[last + 2 + body[last + 1] :] if body[last + 1] < 128 else None
    except IndexError:
        return None
    return body[last + 1 :]


def needed_model(sections: Sections) -> str | None:
    """The id of the model that decoding must find outside the sections."""
    if Section.MODEL in sections:
        return None
    if (pixels := sections.get(Section.PIXELS)) and (named := named_model(pixels)):
        return named
    if (tiff := sections.get(Section.TIFF)) and (named := take_tiff_head(ByteReader(tiff))[1]):
        return named
    segments = sections.get(Section.SEGMENTS)
    return None if segments is None else take_head(ByteReader(segments)).model_id


def file_record(data: Blob) -> Record:
    packed = zlib.compress(data := loaded(data), wbits=RAW) if len(data) <= MOST_DEFLATED else data
    return Record(Kind.DEFLATED, packed) if len(packed) < len(data) else Record(Kind.FILE, data)
