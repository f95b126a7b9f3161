"""The segments of a script, as docs/format-segments.md specifies them."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from imgcomp.errors import DamagedFileError
from imgcomp.formats.compression import PieceReader, zstd
from imgcomp.formats.fields import Buffer, varint

MAX_OUTLINE_BYTES = 1 << 22
_QUICKEST_LEVEL = 1


class Content(IntEnum):
    """An outline's first byte."""

    MOSAIC = 0
    ARRAY = 1
    STREAM = 0xFF  # which starts its first marker


class Coded(NamedTuple):
    """Some of a file's bytes: their outline goes into the script, and the rest into a part."""

    outline: bytes
    part: Buffer

    def beats_general_compression(self, source: Buffer) -> bool:
        """That wins on a tiny picture, and on one that repeats itself."""
        size = len(zstd(self.outline, _QUICKEST_LEVEL)) + len(self.part)
        return size < len(zstd(source, _QUICKEST_LEVEL))


Segment = Buffer | Coded


def write_segment(segment: Segment) -> list[Buffer]:
    if isinstance(segment, Coded):
        return [varint(2 * len(segment.outline) + 1), segment.outline]
    return [varint(2 * len(segment)), segment] if segment else []


def read_segments(script: PieceReader, parts: Iterator[Buffer]) -> Iterator[Segment]:
    while not script.is_at_end():
        length, is_coded = divmod(script.varint(), 2)
        if not is_coded:
            yield from script.pieces(length)
        elif not 0 < length <= MAX_OUTLINE_BYTES or (part := next(parts, None)) is None:
            raise DamagedFileError("the file is damaged: a coded segment is missing or too long")
        else:
            yield Coded(script.take(length), part)
