"""Headers that differ little from file to file, as in a DICOM series, kept as their differences.

A template is the header of a series' first file. Several records hold it, so that damage to one
costs no other. docs/format-pack.md specifies the bytes.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from imgcomp.errors import DamagedFileError, Error
from imgcomp.formats.blobs import Blob, joined
from imgcomp.formats.compression import pack_blocks, split_first_block, with_first_block
from imgcomp.formats.container import Section
from imgcomp.formats.fields import ByteReader, join_parts, varint
from imgcomp.formats.pack.deflate import RAW, inflated
from imgcomp.formats.pack.records import Record, has_section, image_record, image_sections
from imgcomp.formats.segments import take_head, take_parts
from imgcomp.options import DEFAULT_EFFORT

REACH = 1024  # a record's template is held by two of so many before it, if not by itself
_LEAST_BYTES, _MOST_BYTES = 512, 1 << 20  # of a header
_PIECE_BYTES, _DRIFT_BYTES = 1 << 14, 1 << 13  # together they fill Deflate's window
_NEAREST_FIRST = sorted(range(-REACH, REACH + 1), key=abs)
_ID_BYTES = 4
_COPIES = 2
_SPARE_COPY = 8  # this file of a series holds one more, out of reach of a burst over the first two
_TEMPLATES_TRIED = 4  # so many series may be interleaved
_TEMPLATES_KEPT = 64  # by a reader
_LEAST_SAVING = 0.25

# Gives a record unchecked, if there is one of that number. A template has a check of its own.
Peek = Callable[[int], Record | None]


@dataclass(eq=False)
class _Series:
    template: bytes
    latest: bytes  # header
    holders: list[int] = field(default_factory=list)
    files: int = 0
    regret: int = 0  # the bytes that a fresher template would have saved


class TemplateWriter:
    """What it writes depends only on the records so far, so a resumed pack has the same bytes."""

    def __init__(self) -> None:
        self._series: list[_Series] = []  # the one last used comes first

    def shared(self, record: Record, number: int) -> Record:
        """The record as the pack holds it. One that this release cannot read stays as it is."""
        with suppress(Error):
            return self._shared(record, number)
        return record

    def _shared(self, record: Record, number: int) -> Record:
        # A large image has a checksum for each section, which must keep its bytes.
        if not has_section(record, Section.SEGMENTS) or has_section(record, Section.CHECKS):
            return record
        sections = image_sections(record)
        front, blocks, has_places = _split(sections[Section.SEGMENTS])
        header, rest = split_first_block(blocks, may_be_last=has_places)
        if not _LEAST_BYTES <= len(header) <= _MOST_BYTES:
            return record
        series, difference = self._series_of(header)
        if _patched(series.template, difference) != header:  # nothing else reads it back
            return record
        series.holders = [holder for holder in series.holders if number - holder <= REACH]
        copy = b""
        if len(series.holders) < _COPIES or series.files == _SPARE_COPY:
            series.holders.append(number)
            copy = varint(len(packed := _packed(series.template))) + packed
        series.files, series.latest = series.files + 1, header
        fields = varint(number - series.holders[-1]) + _id_of(series.template) + copy
        sections |= {Section.TEMPLATE: fields + difference, Section.SEGMENTS: joined([front, rest])}
        return image_record(sections, record.model_id)

    def _series_of(self, header: bytes) -> tuple[_Series, bytes]:
        """An earlier series, until it has cost more than the copies of a new one would."""
        alone = len(_packed(header))
        options = [(series, _difference(series.template, header)) for series in self._series]
        series, difference = min(options, key=lambda pair: len(pair[1]), default=(None, b""))
        if series and len(difference) <= (1 - _LEAST_SAVING) * alone:
            self._series.remove(series)
            series.regret += len(difference) - len(_difference(series.latest, header))
            if series.regret <= (_COPIES + 1) * alone:
                self._series.insert(0, series)
                return series, difference
        self._series = [_Series(header, header), *self._series[: _TEMPLATES_TRIED - 1]]
        return self._series[0], b""


class TemplateReader:
    def __init__(self) -> None:
        self._found: dict[tuple[int, bytes], bytes | None] = {}

    def restored(self, record: Record, number: int, peek: Peek) -> Record:
        """Undo `TemplateWriter.shared`."""
        if not has_section(record, Section.TEMPLATE):
            return record
        sections = image_sections(record)
        distance, template_id, _, difference = _fields(sections.pop(Section.TEMPLATE))
        found, key = self._found, (number - distance, template_id)
        if key not in found:  # other threads may be reading the table, so it is never emptied
            found = self._found = found if len(found) < _TEMPLATES_KEPT else {}
            found[key] = _find(*key, peek)
        template = found[key]
        if template is None or Section.SEGMENTS not in sections:
            raise DamagedFileError("the pack is damaged: every copy of this file's header is lost")
        front, rest, _ = _split(sections[Section.SEGMENTS])
        blocks = with_first_block(_patched(template, difference), rest)
        return image_record(
            {**sections, Section.SEGMENTS: joined([front, blocks])}, record.model_id
        )


def _find(holder: int, template_id: bytes, peek: Peek) -> bytes | None:
    for offset in _NEAREST_FIRST:
        with suppress(Error):
            record = peek(holder + offset)
            if record and has_section(record, Section.TEMPLATE):
                _, found_id, copy, _ = _fields(image_sections(record)[Section.TEMPLATE])
                if copy and found_id == template_id:
                    template, _ = split_first_block(copy, may_be_last=True)
                    if _id_of(template) == template_id:
                        return template
    return None


def _split(segments: Blob) -> tuple[Blob, Blob, bool]:
    """All that comes before the blocks, the blocks, and whether the file has places."""
    head = take_head(reader := ByteReader(segments))
    blocks = take_parts(reader, head)[-1]
    return segments[: len(segments) - len(blocks)], blocks, head.has_places


def _fields(section: Blob) -> tuple[int, bytes, Blob, Blob]:
    """How far back the template is held, its id, any copy of it, and the difference from it."""
    reader = ByteReader(section)
    distance, template_id = reader.varint(), bytes(reader.take(_ID_BYTES))
    copy = b"" if distance else reader.take_blob(reader.varint())
    return distance, template_id, copy, reader.rest_blob()


def _id_of(template: bytes) -> bytes:
    return zlib.crc32(template).to_bytes(_ID_BYTES, "little")


def _packed(header: bytes) -> bytes:
    return b"".join(pack_blocks([header], DEFAULT_EFFORT, 1))


def _difference(template: bytes, header: bytes) -> bytes:
    pieces = []
    for start in range(0, len(header), _PIECE_BYTES):
        piece, dictionary = header[start : start + _PIECE_BYTES], _dictionary(template, start)
        if len(piece) == _PIECE_BYTES and (found := dictionary.find(piece)) >= 0:
            pieces.append(varint(1 + found))
        else:
            deflater = zlib.compressobj(wbits=RAW, zdict=dictionary)
            pieces.append(varint(0) + deflater.compress(piece) + deflater.flush())
    return varint(len(pieces)) + join_parts(pieces)


def _patched(template: bytes, difference: Blob) -> bytes:
    if not difference:
        return template
    reader = ByteReader(difference)
    pieces = reader.parts(min(reader.varint(), _MOST_BYTES // _PIECE_BYTES))
    header = bytearray()
    for piece in map(ByteReader, pieces):
        dictionary = _dictionary(template, len(header))
        if found := piece.varint():
            header += dictionary[found - 1 :][:_PIECE_BYTES]
        else:
            header += inflated(piece.rest(), _PIECE_BYTES, dictionary=dictionary)
    return bytes(header)


def _dictionary(template: bytes, start: int) -> bytes:
    return template[max(start - _DRIFT_BYTES, 0) : start + _PIECE_BYTES + _DRIFT_BYTES]
