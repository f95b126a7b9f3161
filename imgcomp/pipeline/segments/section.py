"""The segments section, as docs/format-segments.md specifies it."""

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.formats.model import Model
from imgcomp.formats.segments import Head, Places, take_head
from imgcomp.pipeline.segments import samples
from imgcomp.pipeline.segments.blocks import PieceReader, pack_blocks, unpack_blocks

_MISMATCH = "the file is damaged: what it decodes to does not match its checksum"


class Segmented(NamedTuple):
    section: bytes
    fallback_reason: str | None  # why a JPEG file got only general compression


def encode_segments(
    data: Buffer,
    places: Places = (),
    *,
    model: Model | None = None,
    effort: int = 3,
    threads: int = 1,
    max_pixels: int,
) -> Segmented:
    """Describe a file. The samples at `places` are left out: they are the container's pages."""

    def script() -> Iterator[Buffer]:
        if places:
            yield samples.write_places(places)
        for piece in samples.without_samples(data, places) if places else [data]:
            if len(piece):
                yield from (varint(2 * len(piece)), piece)

    blocks = pack_blocks(script(), effort, threads)
    head = Head(len(data), zlib.crc32(data), None, bool(places), False)
    return Segmented(b"".join([head.to_bytes(), *blocks]), None)


def decode_segments(
    section: Buffer,
    pages: Iterable[np.ndarray] = (),
    *,
    model: Model | None = None,
    threads: int = 1,
    max_pixels: int,
) -> Iterator[Buffer]:
    """The file, piece by piece. Its checksum is checked after the last piece, so read them all."""
    reader, pages = ByteReader(section), iter(pages)
    head = take_head(reader)
    script = PieceReader(unpack_blocks(reader.rest()))

    def segments() -> Iterator[Buffer]:
        while not script.is_at_end():
            yield from script.pieces(script.varint() // 2)

    pieces = segments()
    if head.has_places:
        places = samples.read_places(script, head.file_size)
        pieces = samples.with_samples(PieceReader(pieces), head.file_size, places, pages)
    size = checksum = 0
    for piece in pieces:
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
        if size > head.file_size:
            break
        yield piece
    if (size, checksum) != (head.file_size, head.checksum) or next(pages, None) is not None:
        raise DamagedFileError(_MISMATCH)
