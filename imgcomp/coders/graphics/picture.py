"""(pages, H, W, C) integers as independent tiles of pixels."""

from itertools import product
from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.pixels import as_samples, channel_groups, pixel_bytes
from imgcomp.coders.graphics.state import Profile, Weights
from imgcomp.coders.graphics.tile import LEAST_SIZE, Setup, decode_tile, encode_tile
from imgcomp.coders.graphics.weights import builtin_weights, read_weights
from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader, join_parts
from imgcomp.formats.model import Model
from imgcomp.threads import map_threads, spans

Window = tuple[slice, slice, slice, slice]

_TILE_COLUMNS = 8192
_TILE_PIXELS = 1 << 24  # of each page. Repeats are found only within a tile, so they are large.
_PROFILE_SHIFT, _WITH_MODEL, _SIZE_MASK = 5, 1 << 4, 15  # the fields of the first byte


class Coded(NamedTuple):
    data: bytes
    decisions: int  # that the network made, which is what decoding takes its time over


def encode_graphics(
    samples: np.ndarray,
    holes: np.ndarray | None,
    profile: Profile,
    size: int,
    model: Model | None,
    room: int,
    threads: int,
) -> Coded | None:
    """None if it would take more than `room` bytes. A `model` has weights for the profile."""
    setup = Setup(profile, size, _weights(profile, model))
    head = bytes([profile << _PROFILE_SHIFT | _WITH_MODEL * bool(model) | size - LEAST_SIZE])

    def encode(window: Window) -> tuple[bytes, int] | None:
        return encode_tile(pixel_bytes(samples[window]), setup, _whole(holes, window), room)

    windows = _windows(samples)
    tiles = [tile for tile in map_threads(encode, windows, threads) if tile]
    data = head + join_parts([stream for stream, _ in tiles])
    is_whole = len(tiles) == len(windows) and len(data) <= room
    return Coded(data, sum(decisions for _, decisions in tiles)) if is_whole else None


def decode_graphics(
    data: Buffer, out: np.ndarray, holes: np.ndarray | None, model: Model | None, threads: int
) -> None:
    head = (reader := ByteReader(data)).byte()
    if head >> _PROFILE_SHIFT >= len(Profile):
        raise NewerFormatError("the file holds an unknown kind of graphics; upgrade imgcomp")
    profile = Profile(head >> _PROFILE_SHIFT)
    if head & _WITH_MODEL and not has_weights(model, profile):
        raise DamagedFileError("the file is damaged: it needs graphics weights that no model gives")
    weights = _weights(profile, model if head & _WITH_MODEL else None)
    setup = Setup(profile, (head & _SIZE_MASK) + LEAST_SIZE, weights)

    def decode(tile: tuple[Window, Buffer]) -> None:
        own = out[tile[0]]
        is_direct = own.dtype == np.uint8 and own.flags.c_contiguous
        pixels = own if is_direct else np.empty((*own.shape[:3], own[0, 0, 0].nbytes), np.uint8)
        decode_tile(tile[1], pixels, setup, _whole(holes, tile[0]))
        if not is_direct:
            own[:] = as_samples(pixels, own.dtype)

    windows = _windows(out)
    map_threads(decode, zip(windows, reader.parts(len(windows)), strict=True), threads)


def has_weights(model: Model | None, profile: Profile) -> bool:
    return model is not None and profile in model.derived(read_weights)


def _weights(profile: Profile, model: Model | None) -> Weights:
    return (model.derived(read_weights) if model else builtin_weights())[profile]


def _windows(samples: np.ndarray) -> list[Window]:
    _, height, width, _ = samples.shape
    columns = min(width, _TILE_COLUMNS)
    rows = spans(height, _TILE_PIXELS // columns)
    return list(product([slice(None)], rows, spans(width, columns), channel_groups(samples)))


def _whole(holes: np.ndarray | None, window: Window) -> np.ndarray | None:
    """The pixels whose samples are all holes."""
    return None if holes is None else np.logical_and.reduce(holes[window], axis=3)
