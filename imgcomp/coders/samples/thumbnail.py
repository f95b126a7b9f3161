"""Code a small 8-bit picture of plain levels in one call, with its workspace on the stack.

Python's calls and arrays would take longer than such a picture's steps do. This only makes the
arrays: the planes go through the kernels that all others do.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from imgcomp.coders.protocol import SMALL_BYTES
from imgcomp.coders.samples.number_coding import MOST_ROUNDS
from imgcomp.coders.samples.plane_loop import Workspace, code_plane
from imgcomp.coders.samples.prediction import FILTER_LENGTH, STRIDE
from imgcomp.coders.samples.settings import REACH
from imgcomp.coders.samples.streams import LaneStream
from imgcomp.coders.samples.tables import TABLES, TOKENS, initial_tables
from imgcomp.coders.samples.wavefront import FIELD, LANES, Wavefront, mark_gaps, skew, unskew
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.pinned import Pinned, unpin
from imgcomp.jit.vectors import load, scratch, store
from imgcomp.primitives import rans

_SIDE = 64  # three planes of it still have one rANS state
_ROWS, _REFERENCES = Wavefront.over(_SIDE, _SIDE).rows, 2 * (REACH + 1)
_HISTORIES, _ALL_TABLES = 3 * _ROWS * STRIDE, TABLES + 1
_WORDS = SMALL_BYTES // 4
_WHITE = 255
GREEN_FIRST = 1, 0, 2  # it has the least noise, and lies between the others


class Plan(NamedTuple):
    wave: Wavefront
    channels: int
    bound: int
    kinds: np.ndarray  # as in a `Workspace`
    tables: np.ndarray  # as they start


def is_thumbnail(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    pages, height, width, channels = shape
    return pages == 1 and height <= _SIDE >= width and channels in (1, 3) and dtype == np.uint8


@lru_cache(256)
def plan_for(shape: tuple[int, ...], bound: int) -> Pinned:
    wave = Wavefront.over(*shape[1:3])
    mark_gaps(wave, np.empty((0, 0), bool), kinds := np.empty((wave.rows, LANES), np.int8))
    return Pinned(Plan(wave, shape[3], min(bound, 1 << 18), kinds, initial_tables()))


def encode_thumbnail(samples: np.ndarray, bound: int, rest: int) -> bytes:
    stream = rans.writing(samples.shape[3] * _ROWS * MOST_ROUNDS * LANES)
    _encode(plan_for(samples.shape, bound), samples.flatten(), rest, *stream)
    return rans.finish(stream)


@kernel
def _encode(
    plan: Pinned, samples: np.ndarray, rest: int, words: np.ndarray, cursor: np.ndarray
) -> None:
    """List the symbols of the flat uint8 `samples` in a stream's `words`."""
    _code_planes(unpin(plan), rans.Stream(words, cursor), samples, rest)


@kernel
def decode_thumbnail(plan: Pinned, data: bytes, out: np.ndarray) -> bool:
    """Fill the flat uint8 `out`. Returns whether the stream, of SMALL_BYTES at most, was intact."""
    stream = rans.Stream(scratch(_WORDS, np.uint32)[: (len(data) + 3) // 4], scratch(2, np.int64))
    rans.start_reading(data, stream)
    _code_planes(unpin(plan), stream, out, None)
    return rans.is_finished(stream)


@inline
def _code_planes(plan: Plan, stream: rans.Stream, samples: np.ndarray, rest: int | None) -> None:
    """Read the flat `samples` if `rest` is None; else write them."""
    wave, channels, bound, kinds, first_tables = plan
    rows, zero = len(kinds), as_int(0)  # a literal would make numba compile the others once more
    histories = scratch(_HISTORIES, np.int16)[: channels * rows * STRIDE]
    filters = scratch((3, _REFERENCES, FILTER_LENGTH), np.int32)[:channels]
    filters[:] = 0
    tables = scratch((2, _ALL_TABLES, TOKENS), np.int16)
    for table in range(2 * _ALL_TABLES):
        store(tables, (0, table), load(first_tables, (0, table), TOKENS))
    space = Workspace(
        LaneStream(stream, scratch(1, np.uint16)[:0], scratch(1, np.uint32)[:0]),
        scratch((_ROWS, FIELD), np.int32)[:rows],
        kinds,
        histories.reshape((channels, rows, STRIDE)),
        filters,
        tables,
    )
    pixels = samples.reshape((wave.height, wave.width, channels))
    for number in range(channels):
        plane = pixels[:, :, GREEN_FIRST[number] if channels == 3 else 0]
        if rest is not None:
            skew(wave, plane, zero, space.samples)
        code_plane(space, wave, number, zero + _WHITE, bound, None, rest)
        if rest is None:
            unskew(wave, space.samples, zero, zero + 1, scratch(1, np.int64)[:0], plane)
