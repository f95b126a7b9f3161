"""(pages, H, W, C) integers as independent tiles of pixels."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.pixels import as_samples, channel_groups, pixel_bytes
from imgcomp.coders.graphics.state import Profile, Weights
from imgcomp.coders.graphics.tile import LEAST_SIZE, Outcome, Setup, decode_tile, encode_tile
from imgcomp.coders.graphics.weights import builtin_weights, read_weights
from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader, join_parts
from imgcomp.formats.model import Model
from imgcomp.threads import map_threads, spans

Window = tuple[slice, slice, slice, slice]

_PROFILES = list(Profile)
_TILE_COLUMNS = 8192
_TILE_PIXELS = 1 << 24  # of each page. Repeats are found only within a tile, so they are large.
_PROFILE_SHIFT, _WITH_MODEL, _HASTE_SHIFT, _SIZE_MASK = 6, 1 << 5, 3, 7  # fields of the first byte


class Coded(NamedTuple):
    data: bytes
    decisions: int  # that the network made, which is what decoding takes its time over


def encode_graphics(
    samples: np.ndarray,
    holes: np.ndarray | None,
    profile: Profile,
    size: int,
    haste: int,
    model: Model | None,
    room: int,
    threads: int,
) -> Coded | None:
    """None if it would take more than `room` bytes. A `model` has weights for the profile."""
    setup = Setup(profile, size, haste, _weights(profile, model))
    head = profile << _PROFILE_SHIFT | _WITH_MODEL * bool(model) | haste << _HASTE_SHIFT

    def encode(window: Window) -> tuple[bytes | None, Outcome]:
        return encode_tile(pixel_bytes(samples[window]), setup, _whole(holes, window), room)

    tiles = map_threads(encode, _windows(samples.shape, samples.itemsize), threads)
    data = bytes([head | size - LEAST_SIZE]) + join_parts([stream or b"" for stream, _ in tiles])
    if len(data) > room or not all(stream for stream, _ in tiles):
        return None
    return Coded(data, sum(outcome.decisions for _, outcome in tiles))


def decode_graphics(
    data: Buffer, out: np.ndarray, holes: np.ndarray | None, model: Model | None, threads: int
) -> None:
    head = (reader := ByteReader(data)).byte()
    if head >> _PROFILE_SHIFT >= len(_PROFILES):
        raise NewerFormatError("the file holds an unknown kind of graphics; upgrade imgcomp")
    profile = _PROFILES[head >> _PROFILE_SHIFT]
    if head & _WITH_MODEL and not has_weights(model, profile):
        raise DamagedFileError("the file is damaged: it needs graphics weights that no model gives")
    weights = _weights(profile, model if head & _WITH_MODEL else None)
    setup = Setup(profile, (head & _SIZE_MASK) + LEAST_SIZE, head >> _HASTE_SHIFT & 3, weights)

    def decode(tile: tuple[Window, Buffer]) -> None:
        own = out[tile[0]]
        is_direct = own.dtype == np.uint8 and own.flags.c_contiguous
        pixels = own if is_direct else np.empty((*own.shape[:3], own[0, 0, 0].nbytes), np.uint8)
        decode_tile(tile[1], pixels, setup, _whole(holes, tile[0]))
        if not is_direct:
            own[:] = as_samples(pixels, own.dtype)

    windows = _windows(out.shape, out.itemsize)
    map_threads(decode, zip(windows, reader.parts(len(windows)), strict=True), threads)


def has_weights(model: Model | None, profile: Profile) -> bool:
    return model is not None and profile in model.derived(read_weights)


def _weights(profile: Profile, model: Model | None) -> Weights:
    return (model.derived(read_weights) if model else builtin_weights())[profile]


@lru_cache(16)  # a pack's pictures mostly share a shape
def _windows(shape: tuple[int, ...], sample_bytes: int) -> tuple[Window, ...]:
    _, height, width, channels = shape
    columns = min(width, _TILE_COLUMNS)
    rows = spans(height, _TILE_PIXELS // columns)
    groups = channel_groups(channels, sample_bytes)
    return tuple(product([slice(None)], rows, spans(width, columns), groups))


def _whole(holes: np.ndarray | None, window: Window) -> np.ndarray | None:
    """The pixels whose samples are all holes."""
    return None if holes is None else np.logical_and.reduce(holes[window], axis=3)
