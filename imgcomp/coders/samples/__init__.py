"""The coder of photographs and measurements: exact, or with each sample within a bound.

docs/format-samples.md specifies the bytes.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from imgcomp.coders.samples.tiles import decode_tile, encode_tile
from imgcomp.formats.fields import Buffer, ByteReader, join_parts
from imgcomp.threads import map_threads, spans

Window = tuple[slice, ...]

_TILE_PIXELS = 1 << 19  # large enough that learning afresh in each tile costs little
_TILE_SAMPLES = 1 << 22
_TILE_ROWS, _TILE_COLUMNS = 4096, 2048
# By effort. Under a bound, each error teaches so little that none is skipped.
_RESTS = {1: 3, 2: 2, 3: 1, 4: 0, 5: 0}


def encode_samples(
    samples: np.ndarray, holes: np.ndarray | None, bound: int, effort: int, threads: int
) -> bytes:
    """Code (pages, H, W, C) bools or integers. Their shape and type are not stored."""
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)

    def encode(window: Window) -> bytes:
        own_holes = None if holes is None else holes[window]
        form, body = encode_tile(samples[window], own_holes, bound, 0 if bound else _RESTS[effort])
        return bytes([form]) + body

    return join_parts(map_threads(encode, _windows(samples.shape), threads))


def decode_samples(
    data: Buffer, out: np.ndarray, holes: np.ndarray | None, bound: int, threads: int
) -> None:
    def decode(tile: tuple[Window, Buffer]) -> None:
        window, reader = tile[0], ByteReader(tile[1])
        own_holes = None if holes is None else holes[window]
        decode_tile(reader.byte(), reader.rest(), numbers[window], own_holes, bound)

    windows, numbers = _windows(out.shape), out.view(np.uint8) if out.dtype == bool else out
    map_threads(decode, zip(windows, ByteReader(data).parts(len(windows)), strict=True), threads)
    if out.dtype == bool:
        numbers &= 1


@lru_cache(64)
def _windows(shape: tuple[int, ...]) -> list[Window]:
    pages, height, width, channels = shape
    columns = _even_share(width, _TILE_COLUMNS)
    rows = _even_share(height, min(_TILE_PIXELS // columns, _TILE_ROWS))
    planes = _TILE_SAMPLES // (rows * columns)
    own_channels = _even_share(channels, planes)
    sides = _even_share(pages, planes // own_channels), rows, columns, own_channels
    return list(product(*map(spans, shape, sides)))


def _even_share(length: int, most: int) -> int:
    """The size of the fewest equal pieces, none over `most`."""
    return -(-length // -(-length // most))
