"""The segments section, as docs/format-segments.md specifies it."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from imgcomp.errors import DamagedFileError, MissingModelError, NewerFormatError, WrongModelError
from imgcomp.formats.blobs import Blob, checksum_of, chunks_of, joined, loaded
from imgcomp.formats.builtin import is_builtin
from imgcomp.formats.compression import PieceReader, pack_blocks, unpack_blocks
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.formats.inserts import HeaderEnd, Insert, RawArray
from imgcomp.formats.model import Model
from imgcomp.formats.page import Page
from imgcomp.formats.segments import Head, Places, take_head, take_parts
from imgcomp.formats.spool import Spool, spooled
from imgcomp.pipeline.segments import raw_samples
from imgcomp.pipeline.segments.arrays import decode_array, encode_array
from imgcomp.pipeline.segments.cutting import Stretch, stretches
from imgcomp.pipeline.segments.jpeg import StreamEncoder, decode_stream
from imgcomp.pipeline.segments.mosaics import MosaicCoder
from imgcomp.pipeline.segments.script import Coded, Content, Segment, read_segments, write_segment
from imgcomp.threads import map_lazily

_MISMATCH = "the file is damaged: what it decodes to does not match its checksum"


class Segmented(NamedTuple):
    section: Blob
    fallback_reason: str | None  # why a JPEG file, or a tile, got only general compression


def encode_segments(
    data: Blob,
    places: Places = (),
    inserts: Sequence[Insert] = (),
    *,
    gzip_header: bytes = b"",
    model: Model | None = None,
    effort: int = 3,
    threads: int = 1,
    max_pixels: int,
) -> Segmented:
    """Describe a file. The samples at `places` are left out: they are the container's pages.

    `model` is for JPEG streams; the built-in networks serve without one. `gzip_header` is that of
    the source, if `data` is what the source unpacks to.
    """
    if model is not None and (is_builtin(model.id) or not model.has_part("jpeg")):
        model = None
    streams = StreamEncoder(model, effort, threads, max_pixels)
    mosaics = MosaicCoder(model, max_pixels)
    others = PieceReader(raw_samples.without_samples(data, places) if places else chunks_of(data))
    parts, contents = Spool(), bytearray()

    def encode(task: tuple[Stretch, bytes]) -> Iterable[Segment | None]:
        """None ends a block of the script."""
        (_, content), source = task
        match content:
            case HeaderEnd():
                return [None]
            case RawArray() as array:
                return [encode_array(array, source, effort)]
            case list() as tiles:
                return list(mosaics.encode(tiles, source, effort))
        return streams.split(source)  # which runs as it is read, on all threads

    def script() -> Iterator[Buffer | None]:
        if places:
            yield raw_samples.write_places(places)
        read = ((one, others.take(one.size)) for one in stretches(data, places, inserts))
        for segment in chain.from_iterable(map_lazily(encode, read, threads if inserts else 1)):
            yield from [None] if segment is None else write_segment(segment)
            if isinstance(segment, Coded):
                contents.append(segment.outline[0])
                parts.write(varint(len(segment.part)))
                parts.write(segment.part)

    blocks = spooled(pack_blocks(script(), effort, threads))
    model_id = model.id if model and {*contents} - {Content.ARRAY} else None
    head = Head(len(data), checksum_of(data), model_id, bool(places), bool(contents), gzip_header)
    count = varint(len(contents)) if contents else b""
    section = joined([head.to_bytes(), count, parts.blob(), blocks])
    return Segmented(section, (mosaics if inserts else streams).fallback_reason)


def decode_segments(
    section: Blob,
    pages: Iterable[Page] = (),
    *,
    model: Model | None = None,
    threads: int = 1,
    max_pixels: int,
    lacks_samples: bool = False,
) -> Iterator[Buffer]:
    """The file, piece by piece. Its checksum is checked after the last piece, so read them all.

    A repaired file that `lacks_samples` cannot match that checksum.
    """
    head, pages = take_head(ByteReader(section)), iter(pages)
    size = checksum = 0
    for piece in _unchecked(section, pages, model, threads, max_pixels):
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
        if size > head.file_size:
            break
        yield piece
    is_right = size == head.file_size and (lacks_samples or checksum == head.checksum)
    if not is_right or next(pages, None) is not None:
        raise DamagedFileError(_MISMATCH)


def around_other_pages(
    section: Blob, pages: Iterable[Page], *, threads: int, max_pixels: int
) -> Blob:
    """The section of the same file but for its pages, as after loss. It must name no model."""
    checksum = 0
    for piece in _unchecked(section, iter(pages), None, threads, max_pixels):
        checksum = zlib.crc32(piece, checksum)
    head = take_head(reader := ByteReader(section))
    return joined([head._replace(checksum=checksum).to_bytes(), reader.rest_blob()])


def _unchecked(
    section: Blob, pages: Iterator[Page], model: Model | None, threads: int, max_pixels: int
) -> Iterator[Buffer]:
    head = take_head(reader := ByteReader(section))
    model = model if head.model_id else None
    if head.model_id and model is None:
        raise MissingModelError(f"the file needs the model {head.model_id}, which was not given")
    if model and model.id != head.model_id:
        raise WrongModelError(f"the file needs the model {head.model_id}, not {model.id}")
    *parts, blocks = take_parts(reader, head)
    script, mosaics = PieceReader(unpack_blocks(blocks)), MosaicCoder(model, max_pixels)
    places = raw_samples.read_places(script, head.file_size) if head.has_places else ()

    def decode(segment: Segment) -> Iterable[Buffer]:
        if not isinstance(segment, Coded):
            return [segment]
        match segment.outline[0]:
            case Content.STREAM:
                return decode_stream(segment, model, threads, head.file_size, max_pixels)
            case Content.MOSAIC:
                return [mosaics.decode(segment, head.file_size)]
            case Content.ARRAY:
                return [decode_array(segment)]
        raise NewerFormatError("the file holds an unknown kind of segment; upgrade imgcomp")

    segments = read_segments(script, map(loaded, parts))
    decoded = map_lazily(decode, segments, threads if len(parts) > threads else 1)
    pieces = chain.from_iterable(decoded)
    if not head.has_places:
        return pieces
    return raw_samples.with_samples(PieceReader(pieces), head.file_size, places, pages)
