"""Where a BMP file of any kind may hold its samples."""

import itertools
import struct
from collections.abc import Callable, Iterator
from functools import partial

from imgcomp.formats.segments import Place, Places, pixel_strides

_ORIGIN = (0, 0, 0)
_CORE_HEADER_BYTES = 12
_UNCOMPRESSED = (0, 3, 6)  # plain, or under masks


def guesser(head: bytes, shape: tuple[int, int, int]) -> Callable[[], Iterator[Places]] | None:
    """For a page of `shape`, in the file that starts with `head`; None if it is compressed."""
    start, info_bytes = struct.unpack_from("<II", head, 10)
    if info_bytes == _CORE_HEADER_BYTES:
        height, depth = struct.unpack_from("<H2xH", head, 20)
    else:
        height, depth, compression = struct.unpack_from("<i2xHI", head, 22)
        if compression not in _UNCOMPRESSED:
            return None
    row_bytes = (shape[1] * depth + 31) // 32 * 4
    if height > 0:  # the bottom row comes first
        start, row_bytes = start + (height - 1) * row_bytes, -row_bytes
    return partial(_guesses, start, row_bytes, depth, shape)


def _guesses(
    start: int, row_bytes: int, depth: int, shape: tuple[int, int, int]
) -> Iterator[Places]:
    if depth <= 8:
        yield [[Place(start, _ORIGIN, shape, (row_bytes, *pixel_strides(shape[2], depth)), depth)]]
        return
    (height, width, channels), pixel_bytes = shape, depth // 8
    yield [[Place(start + 2, _ORIGIN, (height, width, 3), (row_bytes, pixel_bytes, -1))]]
    plane = (height, width, 1), (row_bytes, pixel_bytes, 1)
    for order in itertools.permutations(range(pixel_bytes), channels):
        yield [[Place(start + byte, (0, 0, channel), *plane) for channel, byte in enumerate(order)]]
