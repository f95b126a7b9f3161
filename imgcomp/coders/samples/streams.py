"""rANS for 16 lanes at once, in *rounds* of one symbol for each lane.

In a large tile each lane has a 32-bit state, and all refill from one run of 16-bit words. A small
tile cannot afford 16 final states, so its symbols go one by one through `primitives.rans`. A lane
with nothing to say gets every slot, which changes no state.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.samples.wavefront import LANES
from imgcomp.formats.fields import Buffer
from imgcomp.jit.decorators import inline, kernel, subroutine
from imgcomp.jit.shuffles import count_ones
from imgcomp.jit.vectors import (
    Vector,
    convert,
    join,
    load,
    mask_less,
    minimum,
    permute,
    scratch,
    splat,
    store,
    take,
    where_less,
)
from imgcomp.primitives import rans
from imgcomp.primitives.rans import PRECISION, TOTAL, Stream

FEWEST_FOR_LANES = 1 << 14  # samples, for which the states cost under 1%
_STATE_FLOOR = 1 << 16
_HALF = LANES // 2
_SPARE_WORDS = 4 * LANES  # a step reads no more

# For each mask of 8 lanes: the place of each lane among those that are set, and the reverse.
_MASKS = np.arange(256)[:, None] >> np.arange(_HALF) & 1
_RANKS = (_MASKS.cumsum(axis=1) - _MASKS).astype(np.int32)
_PACKED_LAST = _MASKS.argsort(axis=1, kind="stable").astype(np.int32)


class LaneStream(NamedTuple):
    """`single` is the whole stream if there are no `states`. Else a writer lists its rounds there,
    and a reader keeps its position there.
    """

    single: Stream
    words: np.ndarray  # a reader's: uint16, then _SPARE_WORDS zeros
    states: np.ndarray  # uint32 (LANES,)


_NO_WORDS, _NO_STATES = np.empty(0, np.uint16), np.empty(0, np.uint32)


def writing(rounds: int, samples: int) -> LaneStream:
    """With room for this many rounds. Kernels do not check it."""
    states = _NO_STATES if samples < FEWEST_FOR_LANES else np.empty(LANES, np.uint32)
    return LaneStream(rans.writing(rounds * LANES), _NO_WORDS, states)


def finish(stream: LaneStream) -> bytes:
    """This uses the stream up."""
    (listed, cursor), _, states = stream
    if len(states) == 0:
        return rans.finish(stream.single)
    words = listed[: cursor[0]].view(np.uint16)
    start = _code_backwards(listed[: cursor[0]], words, states)
    return b"".join([states.astype("<u4").data, words[start:].astype("<u2", copy=False).data])


def reading(data: Buffer, samples: int) -> LaneStream:
    if samples < FEWEST_FOR_LANES:
        return LaneStream(rans.reading(data), _NO_WORDS, _NO_STATES)
    if len(data) % 2 or len(data) < 4 * LANES:
        raise rans.unfinished()
    words = np.zeros(len(data) // 2 - 2 * LANES + _SPARE_WORDS, np.uint16)
    words[:-_SPARE_WORDS] = np.frombuffer(data, "<u2", offset=4 * LANES)
    states = np.frombuffer(data, "<u4", LANES).astype(np.uint32)
    return LaneStream(Stream(_NO_STATES, np.zeros(2, np.int64)), words, states)


def check_finished(stream: LaneStream) -> None:
    """An intact stream is used up, and leaves each state where writing began."""
    if len(stream.states) == 0:
        return rans.check_finished(stream.single)
    is_used_up = stream.single.cursor[0] == len(stream.words) - _SPARE_WORDS
    if not is_used_up or stream.states.tolist() != [_STATE_FLOOR] * LANES:
        raise rans.unfinished()


@kernel
def _code_backwards(listed: np.ndarray, words: np.ndarray, final: np.ndarray) -> int:
    """Code the rounds, last first. Returns where the coded `words` begin.

    They are the same memory as the list, and take at most half of what has been read of it.
    """
    states, start = splat(np.uint32(_STATE_FLOOR), LANES), len(words)
    for first in range(len(listed) - LANES, 0, -LANES):
        shares = load(listed, first, LANES)
        low, size = convert(shares >> 16, np.int32), convert(shares & 0xFFFF, np.int32)
        high = convert(states >> 32 - PRECISION, np.int32)
        full = ~mask_less(high, size)
        start = _emit(words, start, take(states, _HALF, 1, _HALF), full >> _HALF & 255)
        start = _emit(words, start, take(states, 0, 1, _HALF), full & 255)
        states = where_less(high, size, states, states >> 16)
        # SIMD has no integer division. The quotient in floats is right, or one too small.
        per_half_size = 1.999999 / convert(size, np.float32)
        halves = convert(convert(states >> 1, np.int32), np.float32) + 0.25
        quotient = convert(halves * per_half_size, np.int32)
        rest = convert(states, np.int32) - quotient * size
        rest = where_less(rest, size, rest, rest + (TOTAL - size))
        states = convert((quotient << PRECISION) + low + rest, np.uint32)
    store(final, 0, states)
    return start


@inline
def _emit(words: np.ndarray, start: int, states: Vector, mask: int) -> int:
    packed = permute(states, load(_PACKED_LAST, mask, _HALF))
    store(words, start - _HALF, convert(packed, np.uint16))
    return start - count_ones(mask)


@inline
def put_round(stream: LaneStream, low: Vector, size: Vector) -> None:
    """List each lane's symbol, which owns [low, low + size) of the TOTAL slots."""
    words, cursor = stream.single
    first = cursor[0]
    store(words, first, convert(low << 16 | size, np.uint32))
    cursor[0] = first + LANES
    if len(stream.states) == 0:
        _drop_idle(words, cursor, first, mask_less(size, TOTAL))


@subroutine
def _drop_idle(words: np.ndarray, cursor: np.ndarray, first: int, lanes: int) -> None:
    """Keep only these `lanes` of the round that starts at `first`."""
    cursor[0] = first
    while lanes:
        words[np.uint64(cursor[0])] = words[np.uint64(first + trailing_zeros(lanes))]
        cursor[0], lanes = cursor[0] + 1, lanes & lanes - 1


@inline
def code_bits(stream: LaneStream, widths: Vector, values: Vector, writing: int | None) -> Vector:
    """Write the low `widths` bits of int32 `values`, or read some if `writing` is None."""
    found, done = widths * 0, 0
    while mask_less(0 - widths, 0):
        count = minimum(widths, PRECISION)
        spare = PRECISION - count
        if writing is not None:
            bits = values >> done & (1 << count) - 1
            put_round(stream, bits << spare, 1 << spare)
        elif len(stream.states):
            bits = slots(stream) >> spare
            advance(stream, bits << spare, 1 << spare)
        else:
            bits = _read_bits_singly(stream.single, count)
        found, widths, done = found + (bits << done), widths - count, done + PRECISION
    return found


@subroutine
def _read_bits_singly(stream: Stream, counts: Vector) -> Vector:
    bits, lanes = scratch(LANES, np.int32), mask_less(0 - counts, 0)
    store(bits, 0, counts)
    while lanes:
        lane, lanes = np.uint64(trailing_zeros(lanes)), lanes & lanes - 1
        bits[lane] = rans.code_bits(stream, bits[lane], None)
    return load(bits, 0, LANES)


@inline
def slots(stream: LaneStream) -> Vector:
    """Of each lane's next symbol, as int32. Find their owners, then `advance`."""
    return convert(load(stream.states, 0, LANES) & TOTAL - 1, np.int32)


@inline
def advance(stream: LaneStream, low: Vector, size: Vector) -> None:
    """Consume a round, and refill the states that run low."""
    states, position = load(stream.states, 0, LANES), stream.single.cursor[0]
    position = min(position, len(stream.words) - _SPARE_WORDS + 1)
    states = convert(size, np.uint32) * (states >> PRECISION) + convert(
        slots(stream) - low, np.uint32
    )
    high = convert(states >> 16, np.int32)
    empty = mask_less(high, 1)
    first = _spread(stream.words, position, empty & 255)
    second = _spread(stream.words, position + count_ones(empty & 255), empty >> _HALF)
    store(stream.states, 0, where_less(high, 1, states << 16 | join(first, second), states))
    stream.single.cursor[0] = position + count_ones(empty)


@inline
def _spread(words: np.ndarray, position: int, mask: int) -> Vector:
    return permute(convert(load(words, position, _HALF), np.uint32), load(_RANKS, mask, _HALF))
