"""Neighbouring JPEG tiles, whose coefficients are coded as one picture.

Each tile then predicts from the one before, and they share what a coded stream costs by itself.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from imgcomp.coders.jpeg.bitstream import (
    Stream,
    UnusableJpegError,
    find_stream,
    from_outline,
    metadata_end,
    read_stream,
)
from imgcomp.coders.jpeg.coefficients import decode_coefficients, encode_coefficients
from imgcomp.coders.jpeg.components import Component
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.formats.inserts import JpegTile, Span
from imgcomp.formats.model import Model
from imgcomp.pipeline.segments.script import MAX_OUTLINE_BYTES, Coded, Content, Segment

MOSAIC_PIXELS = 1 << 20  # a larger tile stands alone
MOST_TILES = 256
_MOST_BLOCKS = 1 << 17  # of several tiles together
_MOST_PADDING = 16  # times the pixels that a tile should have, since writers pad short strips
_END_MARKER = b"\xff\xd9"


class _Tile(NamedTuple):
    start: int  # of its stream in the data, as is `end`
    end: int
    stream: Stream
    gaps: list[Span]  # those within the stream


@dataclass
class MosaicCoder:
    model: Model | None
    max_pixels: int
    fallback_reason: str | None = None  # why some tile could not be read

    def encode(self, tiles: Sequence[JpegTile], data: bytes, effort: int) -> Iterator[Segment]:
        """`data` runs from the first tile's start to the last one's end. They share one tiling."""
        tiling, view, copied = tiles[0].tiling, memoryview(data), 0
        tables = _from_first_table(tiling.tables.removesuffix(_END_MARKER))
        read = (self._read(view, tile, tiles[0].start, tables) for tile in tiles)
        for _, group in groupby(filter(None, read), lambda tile: _geometry(tile.stream)):
            alike = list(group)
            source = view[alike[0].start : alike[-1].end]
            outline = _outline(alike, view, len(tables), tiling.is_across)
            mosaic = _joined([tile.stream for tile in alike], tiling.is_across)
            coded = Coded(outline, encode_coefficients(mosaic, self.model, effort, 1))
            if coded.beats_general_compression(source) and self._gives(coded, bytes(source)):
                yield from (view[copied : alike[0].start], coded)
                copied = alike[-1].end
        yield view[copied:]

    def decode(self, coded: Coded, max_bytes: int) -> bytes:
        reader = ByteReader(coded.outline[1:])
        is_across, inherited, count = bool(reader.byte()), reader.varint(), reader.varint()
        streams: list[Stream] = []
        gaps: list[list[tuple[int, Buffer]]] = []
        for _ in range(min(count, MOST_TILES)):
            outline = bytes(reader.take(reader.varint()))
            streams.append(from_outline(outline, max_bytes, self.max_pixels))
            gaps.append([_read_gap(reader) for _ in range(reader.varint())])
            is_too_large = count > 1 and count * len(streams[0].coefficients) > _MOST_BLOCKS
            if is_too_large or _geometry(streams[-1]) != _geometry(streams[0]):
                break
        else:
            if 0 < count <= MOST_TILES:
                mosaic = _joined(streams, is_across)
                decode_coefficients(coded.part, mosaic, self.model, 1)
                _share_out(mosaic, streams, is_across)
                written = (b"".join(stream.write(1))[inherited:] for stream in streams)
                return b"".join(map(_with_gaps, written, gaps))
        raise DamagedFileError("the file is damaged: the tiles of a mosaic do not fit together")

    def _read(self, data: memoryview, tile: JpegTile, origin: int, tables: bytes) -> _Tile | None:
        gaps = [(start - origin, end - origin) for start, end in tile.gaps]
        edges = [tile.start - origin, *(edge for gap in gaps for edge in gap), tile.end - origin]
        whole = b"".join(
            data[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)
        )
        own = _from_first_table(whole)
        most_pixels = min(_MOST_PADDING * tile.tiling.pixels, self.max_pixels)
        try:
            stream, end = read_stream(memoryview(tables + own), 0, most_pixels, 1)
        except UnusableJpegError as error:
            reason = f"a JPEG tile gets only general compression, since {error}"
            self.fallback_reason = min(reason, self.fallback_reason or reason)  # in any order
            return None
        if end <= len(tables):
            return None
        start = edges[0] + len(whole) - len(own)
        end += start - len(tables)
        within = []
        for gap_start, gap_end in gaps:
            if gap_start <= start:
                start += gap_end - gap_start
            elif gap_start < end:
                within.append((gap_start, gap_end))
            else:
                break
            end += gap_end - gap_start
        return _Tile(start, end, stream, within)

    def _gives(self, coded: Coded, source: bytes) -> bool:
        with suppress(DamagedFileError):
            fits = len(coded.outline) <= MAX_OUTLINE_BYTES
            return fits and self.decode(coded, len(source)) == source
        return False


def _from_first_table(jpeg: bytes) -> bytes:
    start = find_stream(view := memoryview(jpeg), metadata_end(view))
    return b"" if start is None else jpeg[start:]


def _geometry(stream: Stream) -> object:
    steps = [steps.tobytes() for _, steps in sorted(stream.quantisation.items())]
    return stream.frame.grid(), stream.frame.sampling, steps


def _outline(tiles: list[_Tile], data: memoryview, inherited: int, is_across: bool) -> bytes:
    pieces: list[Buffer] = [
        bytes([Content.MOSAIC, is_across]),
        *map(varint, (inherited, len(tiles))),
    ]
    position = tiles[0].start
    for tile in tiles:
        outline, gaps = tile.stream.outline(), [(position, tile.start), *tile.gaps]
        pieces += [varint(len(outline)), outline, varint(len(gaps))]
        for start, end in gaps:
            pieces += [varint(start - position), varint(end - start), data[start:end]]
            position = end
        position = tile.end
    return b"".join(pieces)


def _read_gap(reader: ByteReader) -> tuple[int, Buffer]:
    """How many of a stream's bytes come first, and the other bytes that follow those."""
    return reader.varint(), reader.take(reader.varint())


def _with_gaps(stream: bytes, gaps: list[tuple[int, Buffer]]) -> bytes:
    pieces, rest = [], memoryview(stream)
    for distance, gap in gaps:
        pieces += [rest[:distance], gap]
        rest = rest[distance:]
    return b"".join([*pieces, rest])


def _joined(streams: list[Stream], is_across: bool) -> list[Component]:
    by_component = zip(*(stream.components() for stream in streams), strict=True)
    return [
        own[0]._replace(coefficients=np.concatenate([c.coefficients for c in own], int(is_across)))
        for own in by_component
    ]


def _share_out(mosaic: list[Component], streams: list[Stream], is_across: bool) -> None:
    """Undo `_joined`."""
    shares = (np.split(whole.coefficients, len(streams), int(is_across)) for whole in mosaic)
    for stream, own in zip(streams, zip(*shares, strict=True), strict=True):
        for component, blocks in zip(stream.components(), own, strict=True):
            component.coefficients[...] = blocks
