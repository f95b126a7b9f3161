"""The decoder of the exact and bounded samples that release 0.1.0 wrote.

docs/format-bounded.md specifies the bytes.
"""

from enum import IntEnum
from itertools import product

import numpy as np

from imgcomp.coders.bounded.sample_loop import Limits, decode_planes
from imgcomp.coders.webp import decode_webp
from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.threads import map_threads, spans

_TILE_PIXELS = 1 << 19
_TILE_ROWS, _TILE_COLUMNS, _TILE_CHANNELS = 4096, 2048, 16
_WEBP_TILE = (4096, 4096, 4)


class Mode(IntEnum):
    PREDICTED = 0
    RANKED = 1  # predicted too, but each value is replaced by its rank among those in use
    RAW = 2
    WEBP = 3


def decode_bounded(data: Buffer, out: np.ndarray, bound: int, threads: int = 1) -> None:
    """Fill (H, W, C) `out`, of uint8, uint16 or int16."""
    is_webp = ByteReader(data).byte() == Mode.WEBP
    columns = min(out.shape[1], _TILE_COLUMNS)
    sides = min(_TILE_PIXELS // columns, _TILE_ROWS), columns, _TILE_CHANNELS
    windows = list(product(*map(spans, out.shape, _WEBP_TILE if is_webp else sides)))
    modes = (reader := ByteReader(data)).take(len(windows))
    if any((mode == Mode.WEBP) != is_webp for mode in modes):
        raise DamagedFileError("the file is damaged: it mixes WebP tiles with others")
    bodies = reader.parts(len(windows))
    map_threads(
        lambda index: _decode_tile(modes[index], bodies[index], out[windows[index]], bound),
        range(len(windows)),
        threads,
    )


def _decode_tile(mode: int, body: Buffer, out: np.ndarray, bound: int) -> None:
    height, width, channels = out.shape
    top = (1 << 8 * out.itemsize) - 1
    if mode == Mode.PREDICTED:
        _fill(out, decode_planes(body, height, width, [Limits(top, bound)] * channels))
    elif mode == Mode.RANKED:
        reader = ByteReader(body)
        levels = [_read_levels(reader, top, height * width) for _ in range(channels)]
        limits = [Limits(len(own) - 1, bound // int(np.diff(own).max(initial=1))) for own in levels]
        ranks = decode_planes(reader.rest(), height, width, limits)
        for plane, values in zip(ranks, levels, strict=True):
            plane[:] = values[plane]
        _fill(out, ranks)
    elif mode == Mode.RAW:
        if len(body) != out.nbytes:
            raise DamagedFileError("the file is damaged: a tile has the wrong number of samples")
        out[:] = np.frombuffer(body, out.dtype.newbyteorder("<")).reshape(out.shape)
    elif mode == Mode.WEBP:
        decode_webp(body, out)
    else:
        raise NewerFormatError("the file holds an unknown kind of tile; upgrade imgcomp")


def _fill(out: np.ndarray, planes: np.ndarray) -> None:
    for channel, plane in enumerate(planes):
        out[:, :, channel] = plane + np.iinfo(out.dtype).min


def _read_levels(reader: ByteReader, top: int, pixels: int) -> np.ndarray:
    low, stride, count, most = (reader.varint() for _ in range(4))
    if not 1 <= stride <= top or low + (count + most) * stride > top:
        raise _impossible_levels()
    steps = np.arange(count + 1)
    if most:
        if not 1 <= count < pixels:
            raise _impossible_levels()
        skips = decode_planes(reader.take(reader.varint()), 1, count, [Limits(most, 0)])
        steps[1:] += skips.cumsum()
    levels = low + stride * steps
    if levels[-1] > top:
        raise _impossible_levels()
    return levels


def _impossible_levels() -> DamagedFileError:
    return DamagedFileError("the file is damaged: a tile lists values that its samples cannot hold")
