"""Adaptive probabilities, in 30 bits: of flags, and of residuals given their expected size.

Each estimate moves towards what it sees by about 1/n after n events, down to a slowest rate.
"""

from functools import cache

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import lane_numbers, load, mask_less, splat, store, where_less
from imgcomp.primitives.rans import (
    PRECISION,
    TOTAL,
    Stream,
    advance,
    code_bits,
    code_flag,
    peek,
)

CERTAIN = 1 << 30
_SLOT_BITS = 30 - PRECISION  # kept below the coder's precision, so that slow rates still move
_FLAG_MEMORY = 1024  # events; the slowest rate is one over this

_SIZE_CLASSES = 80  # four to the octave
_VARIANTS = 3  # tables for each size class; `sample_loop._variant` picks one
_TOKENS = 32  # as many as one vector holds
_ESCAPE = _TOKENS - 1  # stands for itself and every larger number
_SEEN = _TOKENS + 1  # a table holds the tokens' 33 bounds, then its count of events
_TABLE_LENGTH = 40  # padded to whole 32-byte registers
_PRIOR_EVENTS = 128  # that an initial table counts for
_TABLE_MEMORY = 2048
_UNSHIFTED_OCTAVES = 5  # each further octave of size moves one low bit out of the token


@inline
def floor_log2(value: int) -> int:
    """Of a positive value."""
    return 63 - leading_zeros(np.int64(value))


def initial_flags(count: int, probability: int = CERTAIN // 2) -> np.ndarray:
    """Rows of the probability that a flag is true, and a count of events."""
    return np.full((count, 2), (probability, 2), np.int32)


@inline
def learn_flag(flags: np.ndarray, row: int, value: bool, memory: int) -> None:
    """Move a row of (n, 2) int32 `flags` towards `value`, by about 1/events of the way."""
    index = np.uint64(row)
    probability, seen = flags[index, 0], flags[index, 1]
    flags[index, 0] = probability + (CERTAIN * value - probability >> floor_log2(seen))
    flags[index, 1] = min(seen + 1, memory)


@inline
def read_flag(stream: Stream, flags: np.ndarray, row: int) -> bool:
    """And learn from it. Each value keeps at least one slot."""
    true_slots = min(max(flags[np.uint64(row), 0] >> _SLOT_BITS, 1), TOTAL - 1)
    flag = code_flag(stream, TOTAL - true_slots, None)
    learn_flag(flags, row, flag, _FLAG_MEMORY)
    return flag


@cache
def initial_tables() -> np.ndarray:
    """A bell with heavy tails for each size class, so that small images need not learn it."""
    tables = np.zeros((_SIZE_CLASSES, _VARIANTS, _TABLE_LENGTH), np.int32)
    for size_class, variants in enumerate(tables):
        octave, quarter = divmod(size_class, 4)
        width = 11 * max((9 + 2 * quarter << octave) - 8, 6)
        shift = max(octave - _UNSHIFTED_OCTAVES, 0)
        for token in range(_TOKENS):
            far = (width + (256 * token << shift)) ** 4
            share = (CERTAIN - (_TOKENS << _SLOT_BITS)) * (far - width**4) // (far + width**4)
            variants[:, token] = share + (token << _SLOT_BITS)
    tables[:, :, _TOKENS] = CERTAIN
    tables[:, :, _SEEN] = _PRIOR_EVENTS
    return tables


@inline
def classify_size(size: int) -> int:
    """The class of an expected residual, given in 64ths of a quantiser step.

    Adding 4 gives every size three leading bits: the first marks its octave, and two the quarter.
    """
    octave = floor_log2(size + 4) - 2
    return min(4 * octave + (size + 4 >> octave & 3), _SIZE_CLASSES - 1)


@inline
def read_number(stream: Stream, table: np.ndarray, size_class: int, learning: bool) -> int:
    """A number below 65536: a token for its high bits, and the low bits as they are."""
    reached = mask_less(load(table, 0, _TOKENS), peek(stream) + 1 << _SLOT_BITS)
    high = trailing_zeros(~reached) - 1
    low = table[np.uint64(high)] >> _SLOT_BITS
    advance(stream, low, (table[np.uint64(high + 1)] >> _SLOT_BITS) - low)
    if learning:
        _learn_token(table, high)
    if high == _ESCAPE:  # the rest is in an Elias gamma code, whose length takes four bits
        width = code_bits(stream, 4, None)
        high += (1 << width) - 1 + code_bits(stream, width, None)
    shift = max((size_class >> 2) - _UNSHIFTED_OCTAVES, 0)
    return high << shift | code_bits(stream, shift, None) if shift else high


@inline
def _learn_token(table: np.ndarray, token: int) -> None:
    """The target leaves every token one slot, and so does any step towards it."""
    bounds, seen = load(table, 0, _TOKENS), table[_SEEN]
    lanes = lane_numbers(bounds)
    spare = splat(np.int32(CERTAIN - (_TOKENS << _SLOT_BITS)), _TOKENS)
    target = (lanes << _SLOT_BITS) + where_less(lanes, token + 1, 0, spare)
    store(table, 0, bounds + (target - bounds >> floor_log2(seen)))
    table[_SEEN] = min(seen + 1, _TABLE_MEMORY)
