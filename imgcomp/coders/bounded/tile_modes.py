"""One tile, coded on its own in whichever mode suits it."""

from enum import IntEnum

import numpy as np

from imgcomp.coders.bounded import graphics
from imgcomp.coders.bounded.ranks import (
    choose_levels,
    rank_limits,
    read_levels,
    to_ranks,
    write_levels,
)
from imgcomp.coders.bounded.sample_loop import Limits, decode_planes, encode_planes
from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader


class Mode(IntEnum):
    PREDICTED = 0
    RANKED = 1  # predicted too, but each value is replaced by its rank among those in use
    RAW = 2
    WEBP = 3


def encode_tile(samples: np.ndarray, bound: int) -> tuple[Mode, bytes]:
    planes = _flip_sign(samples.transpose(2, 0, 1), samples.dtype)
    levels = choose_levels(planes, bound)
    if levels is None:
        mode, body = Mode.PREDICTED, encode_planes(planes, _full_limits(samples, bound))
    else:
        ranks = encode_planes(to_ranks(planes, levels), rank_limits(levels, bound))
        mode, body = Mode.RANKED, b"".join([*map(write_levels, levels), ranks])
    if len(body) >= samples.nbytes:
        return Mode.RAW, samples.astype(samples.dtype.newbyteorder("<")).tobytes()
    return mode, body


def decode_tile(mode: int, body: Buffer, out: np.ndarray, bound: int) -> None:
    height, width, channels = out.shape
    if mode == Mode.PREDICTED:
        _fill(out, decode_planes(body, height, width, _full_limits(out, bound)))
    elif mode == Mode.RANKED:
        reader = ByteReader(body)
        levels = [read_levels(reader, _top(out), height * width) for _ in range(channels)]
        ranks = decode_planes(reader.rest(), height, width, rank_limits(levels, bound))
        for plane, values in zip(ranks, levels, strict=True):
            plane[:] = values[plane]
        _fill(out, ranks)
    elif mode == Mode.RAW:
        if len(body) != out.nbytes:
            raise DamagedFileError("the file is damaged: a tile has the wrong number of samples")
        out[:] = np.frombuffer(body, out.dtype.newbyteorder("<")).reshape(out.shape)
    elif mode == Mode.WEBP:
        graphics.decode_webp(body, out)
    else:
        raise NewerFormatError("the file holds an unknown kind of tile; upgrade imgcomp")


def _top(samples: np.ndarray) -> int:
    return (1 << 8 * samples.itemsize) - 1


def _full_limits(samples: np.ndarray, bound: int) -> list[Limits]:
    return [Limits(_top(samples), bound)] * samples.shape[2]


def _flip_sign(values: np.ndarray, sample_type: np.dtype) -> np.ndarray:
    """Move signed samples to 0..65535 in order, or back to their own 16 bits."""
    return values.astype(np.uint16) ^ np.uint16(0x8000) if sample_type.kind == "i" else values


def _fill(out: np.ndarray, planes: np.ndarray) -> None:
    for channel, plane in enumerate(planes):
        out[:, :, channel] = _flip_sign(plane, out.dtype)
