"""The segments section, as docs/format-segments.md specifies it."""

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from imgcomp.errors import DamagedFileError, MissingModelError, WrongModelError
from imgcomp.formats.builtin import is_builtin
from imgcomp.formats.compression import PieceReader, pack_blocks, unpack_blocks
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.formats.model import Model
from imgcomp.formats.segments import Head, Places, take_head
from imgcomp.pipeline.segments import raw_samples
from imgcomp.pipeline.segments.jpeg import (
    MAX_OUTLINE_BYTES,
    CodedStream,
    StreamEncoder,
    decode_stream,
)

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
    """Describe a file. The samples at `places` are left out: they are the container's pages.

    `model` is for JPEG streams; the built-in networks serve without one.
    """
    if model is not None and is_builtin(model.id):
        model = None
    encoder = StreamEncoder(model, effort, threads, max_pixels)
    coefficients: list[Buffer] = []

    def script() -> Iterator[Buffer]:
        if places:
            yield raw_samples.write_places(places)
        for others in raw_samples.without_samples(data, places) if places else [data]:
            for segment in encoder.split(others):
                if isinstance(segment, CodedStream):
                    coefficients.append(segment.coefficients)
                    yield from (varint(2 * len(segment.outline) + 1), segment.outline)
                elif segment:
                    yield from (varint(2 * len(segment)), segment)

    blocks = pack_blocks(script(), effort, threads)
    model_id = model.id if model and coefficients else None
    head = Head(len(data), zlib.crc32(data), model_id, bool(places), bool(coefficients))
    count = varint(len(coefficients)) if coefficients else b""
    sized = (piece for part in coefficients for piece in (varint(len(part)), part))
    section = b"".join([head.to_bytes(), count, *sized, *blocks])
    return Segmented(section, encoder.fallback_reason)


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
    model = model if head.model_id else None
    if head.model_id and model is None:
        raise MissingModelError(f"the file needs the model {head.model_id}, which was not given")
    if model and model.id != head.model_id:
        raise WrongModelError(f"the file needs the model {head.model_id}, not {model.id}")
    *streams, blocks = reader.parts(1 + (reader.varint() if head.has_streams else 0))
    script, coded = PieceReader(unpack_blocks(blocks)), iter(streams)

    def segments() -> Iterator[Buffer]:
        while not script.is_at_end():
            length, is_stream = divmod(script.varint(), 2)
            if not is_stream:
                yield from script.pieces(length)
            elif length > MAX_OUTLINE_BYTES or (coefficients := next(coded, None)) is None:
                raise DamagedFileError("the file is damaged: a JPEG stream is missing or too long")
            else:
                limits = head.file_size, max_pixels
                yield from decode_stream(script.take(length), coefficients, model, threads, *limits)

    pieces = segments()
    if head.has_places:
        places = raw_samples.read_places(script, head.file_size)
        pieces = raw_samples.with_samples(PieceReader(pieces), head.file_size, places, pages)
    size = checksum = 0
    for piece in pieces:
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
        if size > head.file_size:
            break
        yield piece
    if (size, checksum) != (head.file_size, head.checksum) or next(pages, None) is not None:
        raise DamagedFileError(_MISMATCH)
