"""A coefficient as a symbol, under a table picked by its predicted scale, tail and mean.

What is coded is the distance from the rounded mean, counted away from zero. A symbol names a run of
distances, and raw bits pick one. The runs grow with the distance and with the scale.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.jpeg.interleaved_rans import InterleavedStream, advance, peek, put
from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import Vector, absolute, clamp, load, mask_less, splat, where_less
from imgcomp.primitives.fixed_point import aligned
from imgcomp.primitives.rans import TOTAL
from imgcomp.primitives.tokens import bounds_from_table

MEAN_BITS = 4  # a mean is in steps, Q4
SCALES, SCALES_PER_OCTAVE, UNIT_SCALE = 64, 5, 25  # number 25 is a scale of one step
TAILS = 4
OFFSETS = 16  # classes of a mean: 8 below half a step, and 8 by the fraction above that
SYMBOLS = 32
ESCAPE = SYMBOLS - 1  # its run is every distance, modulo 2¹⁶

# Runs are made of buckets, which hold one distance each until the scale reaches four steps.
_BUCKET_BITS = np.maximum((np.arange(SCALES) - UNIT_SCALE) // SCALES_PER_OCTAVE - 1, 0)
_SIDE_BITS = [0] * 7 + [1, 1, 2, 2, 3, 3, 4, 6]
_RUN_BITS = np.array([*_SIDE_BITS[::-1], 0, *_SIDE_BITS])
_SYMBOL_OF_BUCKET = np.append(np.repeat(np.arange(ESCAPE), 1 << _RUN_BITS), ESCAPE).astype(np.uint8)
_BUCKETS = len(_SYMBOL_OF_BUCKET) - 1
_FIRST_BUCKETS = np.append(0, np.cumsum(1 << _RUN_BITS))
# (SCALES, SYMBOLS): the first distance of each run, and its raw bits.
RUN_STARTS = (((2 * _FIRST_BUCKETS - _BUCKETS) << _BUCKET_BITS[:, None]) + 1 >> 1).astype(np.int16)
_RAW_BITS = np.insert(_RUN_BITS + _BUCKET_BITS[:, None], ESCAPE, 16, axis=1).astype(np.uint8)


def symbol_starts(tables: np.ndarray) -> np.ndarray:
    """Stored tables as one flat int16 array of each symbol's first slot, and a last zero."""
    bounds = bounds_from_table(tables.reshape(-1, SYMBOLS))
    return aligned(np.append(bounds[:, :-1], 0).astype(np.int16))


@inline
def table_numbers(scales: Vector, tails: Vector, means: Vector) -> Vector:
    """Of int32 lanes. Scales and tails that are out of range count as the nearest."""
    sizes = absolute(means)
    offsets = where_less(sizes, 8, sizes, 8 + (((sizes + 8) & 15) >> 1))
    return (clamp(scales, 0, SCALES - 1) * TAILS + clamp(tails, 0, TAILS - 1)) * OFFSETS + offsets


@inline
def to_distances(values: Vector, means: Vector) -> Vector:
    return _flipped(values, means) - _rounded_sizes(means)


@inline
def from_distances(distances: Vector, means: Vector) -> Vector:
    """The inverse of `to_distances`, wrapped to the range of int16."""
    return _flipped(distances + _rounded_sizes(means), means) << 16 >> 16


@inline
def _flipped(values: Vector, means: Vector) -> Vector:
    signs = means >> 31
    return (values ^ signs) - signs


@inline
def _rounded_sizes(means: Vector) -> Vector:
    return (absolute(means) + (1 << MEAN_BITS >> 1)) >> MEAN_BITS


@inline
def symbol_of(distance: int, table: int) -> int:
    scale = np.uint64(table) // np.uint64(TAILS * OFFSETS)
    bucket = np.uint64((distance - RUN_STARTS[scale, 0]) >> _BUCKET_BITS[scale])
    return as_int(_SYMBOL_OF_BUCKET[min(bucket, np.uint64(_BUCKETS))])


@inline
def code_distance(
    stream: InterleavedStream, starts: np.ndarray, table: int, distance: int, writing: bool | None
) -> int:
    """Write `distance` modulo 2¹⁶, or read one if `writing` is None."""
    row = as_int(table) * SYMBOLS
    if writing is None:
        later = mask_less(splat(np.int16(peek(stream)), SYMBOLS), load(starts, row, SYMBOLS))
        symbol = as_int(trailing_zeros(np.uint32(later))) - 1
    else:
        symbol = symbol_of(distance, table)
    low = as_int(starts[np.uint64(row + symbol)])
    size = (starts[np.uint64(row + symbol + 1)] - low) & (TOTAL - 1)
    run = np.uint64(table) // np.uint64(TAILS * OFFSETS), np.uint64(symbol)
    if writing is None:
        return RUN_STARTS[run] + advance(stream, low, size, as_int(_RAW_BITS[run]))
    put(stream, low, size, as_int(_RAW_BITS[run]), distance - RUN_STARTS[run])
    return distance
