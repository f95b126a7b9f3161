"""Cut the bytes that lie in no place into stretches, each of which is coded by itself."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from imgcomp.formats.blobs import Blob
from imgcomp.formats.inserts import HeaderEnd, Insert, JpegTile, RawArray
from imgcomp.formats.segments import Places
from imgcomp.pipeline.segments.arrays import cut_array
from imgcomp.pipeline.segments.mosaics import MOSAIC_PIXELS, MOST_TILES

_LONGEST_STREAM = 1 << 26  # that is coded, but in a JPEG file
_STRETCH_BYTES = 1 << 22  # where there are inserts, several stretches are in memory at once
_JPEG_START = b"\xff\xd8"
_WIDEST_GAP = 1 << 10  # between the tiles of a mosaic


class Stretch(NamedTuple):
    size: int
    content: RawArray | HeaderEnd | list[JpegTile] | None  # None if JPEG streams are to be sought


def stretches(data: Blob, places: Places, inserts: Sequence[Insert]) -> Iterator[Stretch]:
    """Inserts are passed over if they leave the file, or overlap a place or an earlier insert."""
    file_size, longest = len(data), _STRETCH_BYTES if places or inserts else _LONGEST_STREAM
    if bytes(data[:2]) == _JPEG_START:
        longest = file_size
    placed, position = _PlacedBytes(places), 0  # among the bytes that lie in no place
    for start, end, content in _units(inserts, placed, file_size):
        own_start = start - placed.before(start)
        yield from _unknown(own_start - position, longest)
        yield Stretch(end - start, content)
        position = own_start + end - start
    yield from _unknown(file_size - placed.before(file_size) - position, longest)


class _PlacedBytes:
    def __init__(self, places: Places) -> None:
        spans = sorted(
            (*place.span, math.prod(place.stored_shape) * place.stored_type.itemsize)
            for of_page in places
            for place in of_page
        )
        self._starts = [start for start, _, _ in spans]
        self._reaches = list(accumulate((end for _, end, _ in spans), max, initial=0))
        self._totals = list(accumulate((size for _, _, size in spans), initial=0))

    def before(self, position: int) -> int:
        """`position` lies outside the places' spans."""
        return self._totals[bisect_right(self._starts, position - 1)]

    def overlap(self, start: int, end: int) -> bool:
        return self._reaches[bisect_right(self._starts, end - 1)] > start


def _units(
    inserts: Iterable[Insert], placed: _PlacedBytes, file_size: int
) -> Iterator[tuple[int, int, RawArray | HeaderEnd | list[JpegTile]]]:
    """The start, the end and the content of each stretch that is known, in the file's order."""
    tiles: list[JpegTile] = []
    position = 0
    for insert in sorted(inserts, key=lambda insert: insert.start):
        start, end = insert.start, insert.end
        if not position <= start <= end <= file_size or placed.overlap(start, end):
            continue
        position = end
        if tiles and not (_continues(tiles, insert) and not placed.overlap(tiles[0].start, end)):
            yield tiles[0].start, tiles[-1].end, tiles
            tiles = []
        if isinstance(insert, RawArray):
            yield from ((array.start, array.end, array) for array in cut_array(insert))
        elif isinstance(insert, HeaderEnd):
            yield start, end, insert
        elif end - start <= _LONGEST_STREAM:
            tiles.append(insert)
    if tiles:
        yield tiles[0].start, tiles[-1].end, tiles


def _continues(tiles: list[JpegTile], insert: Insert) -> bool:
    return (
        isinstance(insert, JpegTile)
        and insert.tiling == tiles[0].tiling
        and len(tiles) < min(MOSAIC_PIXELS // max(insert.tiling.pixels, 1), MOST_TILES)
        and insert.start - tiles[-1].end <= _WIDEST_GAP
        and insert.end - tiles[0].start <= _STRETCH_BYTES
    )


def _unknown(size: int, longest: int) -> Iterator[Stretch]:
    return (Stretch(min(size - at, longest), None) for at in range(0, size, longest))
