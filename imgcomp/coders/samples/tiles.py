"""One tile: the levels of its planes, and then their ranks."""

from enum import IntEnum
from itertools import product

import numpy as np

from imgcomp.coders.samples.levels import Levels, choose_levels, plain_levels
from imgcomp.coders.samples.network.weights import Network
from imgcomp.coders.samples.planes import Plane, decode_planes, encode_planes
from imgcomp.coders.samples.tables import NUMBER_BITS
from imgcomp.coders.samples.thumbnail import (
    GREEN_FIRST,
    decode_thumbnail,
    encode_thumbnail,
    is_thumbnail,
    plan_for,
)
from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader, join_parts, varint
from imgcomp.primitives.rans import unfinished

_SPLIT_BITS = 32 - NUMBER_BITS


class Form(IntEnum):
    PLAIN = 0  # every plane may take any value of the type
    RANKED = 1
    SPLIT = 2  # a tile of the high bits and one of the lowest, since together they are too wide
    RAW = 3


def encode_tile(
    samples: np.ndarray, holes: np.ndarray | None, bound: int, rest: int, network: Network | None
) -> tuple[Form, bytes]:
    """Of (pages, H, W, C) samples."""
    form, body = _predicted(samples, holes, bound, rest, network)
    if len(body) < samples.nbytes:
        return form, body
    return Form.RAW, samples.astype(samples.dtype.newbyteorder("<")).tobytes()


def _predicted(
    samples: np.ndarray, holes: np.ndarray | None, bound: int, rest: int, network: Network | None
) -> tuple[Form, bytes]:
    pages, channels = len(samples), samples.shape[3]
    by_channel = [
        choose_levels(samples[..., channel], None if holes is None else holes[..., channel], bound)
        for channel in _channel_order(channels)
    ]
    levels = [own[page] for page in range(pages) for own in by_channel]
    if max(own.top for own in levels) >> NUMBER_BITS:
        low = (samples & (1 << _SPLIT_BITS) - 1).astype(np.uint8)
        halves = (samples >> _SPLIT_BITS, bound >> _SPLIT_BITS, network), (low, 0, None)
        coded = (encode_tile(half, holes, limit, rest, own) for half, limit, own in halves)
        return Form.SPLIT, join_parts([bytes([form]) + body for form, body in coded])
    plain = plain_levels(samples.dtype)
    is_plain = all(own is plain for own in levels)
    if is_plain and holes is network is None and is_thumbnail(samples.shape, samples.dtype):
        return Form.PLAIN, encode_thumbnail(samples, bound, rest)
    body = encode_planes(_planes(samples, levels, holes), channels, bound, rest, network)
    if is_plain:
        return Form.PLAIN, body
    earlier = [None] * channels + levels
    listing = [
        b"\0" if own is before else _write_levels(own, plain)
        for own, before in zip(levels, earlier, strict=False)
    ]
    return Form.RANKED, b"".join([*listing, body])


def decode_tile(
    form: int,
    body: Buffer,
    out: np.ndarray,
    holes: np.ndarray | None,
    bound: int,
    network: Network | None,
) -> None:
    if form > Form.RAW:
        raise NewerFormatError("the file holds an unknown kind of tile; upgrade imgcomp")
    reader, plain = ByteReader(body), plain_levels(out.dtype)
    pages, height, width, channels = out.shape
    if form == Form.RAW and len(body) == out.nbytes:
        out[:] = np.frombuffer(body, out.dtype.newbyteorder("<")).reshape(out.shape)
        return
    is_plain = form == Form.PLAIN and holes is network is None and len(body) < out.nbytes
    if is_plain and is_thumbnail(out.shape, out.dtype) and out.flags.c_contiguous:
        if not decode_thumbnail(plan_for(out.shape, bound), bytes(body), out.reshape(-1)):
            raise unfinished()
        return
    if form == Form.SPLIT and out.itemsize == 4:
        low = np.empty(out.shape, np.uint8)
        halves = (out, bound >> _SPLIT_BITS, network), (low, 0, None)
        for part, (half, limit, own) in zip(map(ByteReader, reader.parts(2)), halves, strict=True):
            if (inner := part.byte()) == Form.SPLIT:
                raise _impossible()
            decode_tile(inner, part.rest(), half, holes, limit, own)
        out <<= _SPLIT_BITS
        out |= low
        return
    levels = [plain] * (pages * channels)
    if form == Form.RANKED:
        for number in range(len(levels)):
            listed = _read_levels(reader, plain, pages * height * width)
            levels[number] = listed or levels[number - channels]
    if form > Form.RANKED or max(own.top for own in levels) >> NUMBER_BITS:
        raise _impossible()
    decode_planes(reader.rest(), _planes(out, levels, holes), channels, bound, network)


def _channel_order(channels: int) -> tuple[int, ...]:
    return GREEN_FIRST if channels == 3 else tuple(range(channels))


def _planes(samples: np.ndarray, levels: list[Levels], holes: np.ndarray | None) -> list[Plane]:
    places = product(range(len(samples)), _channel_order(samples.shape[3]))
    return [
        Plane(
            samples[page, :, :, channel], own, None if holes is None else holes[page, :, :, channel]
        )
        for (page, channel), own in zip(places, levels, strict=True)
    ]


def _write_levels(levels: Levels, plain: Levels) -> bytes:
    skips = np.diff(levels.listed) // levels.stride - 1
    most = int(skips.max(initial=0))
    header = b"".join(map(varint, (levels.stride, levels.low - plain.low, levels.top, most)))
    if most == 0:
        return header
    listed = encode_planes([Plane(skips[None], Levels(0, 1, most))], 1, 0, 0)
    return header + varint(len(listed)) + listed


def _read_levels(reader: ByteReader, plain: Levels, samples: int) -> Levels | None:
    """None stands for those of the page before."""
    if (stride := reader.varint()) == 0:
        return None
    offset, top, most = reader.varint(), reader.varint(), reader.varint()
    if offset + max(top + most, 1) * stride > plain.top + (top == 0):
        raise _impossible()
    levels = Levels(plain.low + offset, stride, top)
    if most == 0:
        return levels
    if not 0 < top < samples or most >> NUMBER_BITS:
        raise _impossible()
    skips = np.zeros((1, top + 1), np.int64)
    decode_planes(reader.take(reader.varint()), [Plane(skips[:, 1:], Levels(0, 1, most))], 1, 0)
    return levels._replace(listed=levels.low + stride * (np.arange(top + 1) + skips.cumsum()))


def _impossible() -> DamagedFileError:
    return DamagedFileError("the file is damaged: a tile does not fit its samples")
