"""The exact coder of samples, which can also keep each within a bound. It needs no model.

docs/format-bounded.md specifies the bytes.
"""

from itertools import product

import numpy as np

from imgcomp.coders.bounded import graphics
from imgcomp.coders.bounded.tile_modes import Mode, decode_tile, encode_tile
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, join_parts
from imgcomp.threads import map_threads, spans

Window = tuple[slice, ...]

_TILE_PIXELS = 1 << 19  # large enough that learning afresh in each tile costs little
_TILE_ROWS, _TILE_COLUMNS, _TILE_CHANNELS = 4096, 2048, 16
_WEBP_TILE = (4096, 4096, 4)
_WIDEST_BOUND = 65535


def encode_bounded(samples: np.ndarray, bound: int, threads: int = 1) -> bytes:
    """Code (H, W, C) samples of uint8, uint16 or int16. Their shape and type are not stored."""
    bound = min(int(bound), _WIDEST_BOUND)
    windows = _windows(samples.shape, _tile_shape(samples.shape))
    tiles = map_threads(lambda window: encode_tile(samples[window], bound), windows, threads)
    data = bytes(mode for mode, _ in tiles) + join_parts([body for _, body in tiles])
    if graphics.is_worth_trying(samples, len(data)):
        windows = _windows(samples.shape, _WEBP_TILE)
        bodies = map_threads(lambda window: graphics.encode_webp(samples[window]), windows, threads)
        data = min(data, bytes([Mode.WEBP] * len(bodies)) + join_parts(bodies), key=len)
    return data


def decode_bounded(data: Buffer, out: np.ndarray, bound: int, threads: int = 1) -> None:
    """Fill `out`, which has the shape and type of the samples that were encoded with `bound`."""
    bound = min(int(bound), _WIDEST_BOUND)
    is_webp = ByteReader(data).byte() == Mode.WEBP
    windows = _windows(out.shape, _WEBP_TILE if is_webp else _tile_shape(out.shape))
    reader = ByteReader(data)
    modes = reader.take(len(windows))
    if any((mode == Mode.WEBP) != is_webp for mode in modes):
        raise DamagedFileError("the file is damaged: it mixes WebP tiles with others")
    bodies = reader.parts(len(windows))
    map_threads(
        lambda index: decode_tile(modes[index], bodies[index], out[windows[index]], bound),
        range(len(windows)),
        threads,
    )


def _tile_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    columns = min(shape[1], _TILE_COLUMNS)
    return min(_TILE_PIXELS // columns, _TILE_ROWS), columns, _TILE_CHANNELS


def _windows(shape: tuple[int, ...], tile_shape: tuple[int, int, int]) -> list[Window]:
    return list(product(*map(spans, shape, tile_shape)))
