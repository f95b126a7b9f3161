"""rANS with three states that take turns, so that a symbol need not wait for the two before.

As in `primitives.rans`, probabilities have 15 bits, words have 32, and an encoder lists its symbols
for `finish` to code backwards. Here a symbol may bring up to 16 raw bits along, which spares a
branch that no CPU could predict.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.formats.fields import Buffer
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.primitives.rans import PRECISION, TOTAL, unfinished

_STATE_FLOOR = 1 << 31
_STATES = 3
_SPARE_WORDS = 4096  # a reader checks no bounds, but must `stop_at_end` before it uses as many
_ENTRY = 4  # numbers that a writer lists for each symbol
CURSOR = 1 + _STATES


class InterleavedStream(NamedTuple):
    words: np.ndarray  # reading: uint32, then spare zeros. Writing: uint16, as `put` lists them
    cursor: np.ndarray  # int64: the position in `words`, then a reader's states, the next one first


def writing(capacity: int) -> InterleavedStream:
    """A stream with room for `capacity` symbols. Kernels do not check it."""
    return InterleavedStream(
        np.empty(_ENTRY * (_STATES + capacity), np.uint16),
        np.full(CURSOR, _ENTRY * _STATES, np.int64),
    )


def finish(stream: InterleavedStream) -> bytes:
    """Code the listed symbols. This uses the stream up."""
    listed = stream.words[: stream.cursor[0]]
    words = listed.view(np.uint32)
    return words[_code_backwards(listed, words) :].astype("<u4").tobytes()


def reading(data: Buffer) -> InterleavedStream:
    if len(data) % 4 or len(data) < 8 * _STATES:
        raise unfinished()
    words = np.frombuffer(bytes(data) + bytes(4 * _SPARE_WORDS), "<u4").astype(np.uint32)
    return InterleavedStream(
        words, np.array([2 * _STATES, *np.frombuffer(data, "<i8", _STATES)], np.int64)
    )


def check_finished(stream: InterleavedStream, data: Buffer) -> None:
    """An intact stream ends with every word used, and all states where writing began."""
    if stream.cursor.tolist() != [len(data) // 4] + [_STATE_FLOOR] * _STATES:
        raise unfinished()


@kernel
def _code_backwards(listed: np.ndarray, words: np.ndarray) -> int:
    """`words` is the same memory, filled from its end. Returns where the coded words begin."""
    state = second = third = _STATE_FLOOR
    start = len(words)
    for first in range(len(listed) - _ENTRY, _ENTRY * (_STATES - 1), -_ENTRY):
        state, second, third = third, state, second
        low, size = as_int(listed[np.uint64(first)]), as_int(listed[np.uint64(first + 1)])
        count, raw = as_int(listed[np.uint64(first + 2)]), as_int(listed[np.uint64(first + 3)])
        if state >> (63 - PRECISION - count) >= size:  # the next state would not fit 63 bits
            start -= 1
            words[np.uint64(start)] = state & 0xFFFFFFFF
            state >>= 32
        state = state << count | raw
        state += as_int(np.uint64(state) // np.uint64(size)) * (TOTAL - size) + low
    for last in (third, second, state):
        start -= 2
        words[start], words[start + 1] = last & 0xFFFFFFFF, last >> 32
    return start


@inline
def put(stream: InterleavedStream, low: int, size: int, count: int, raw: int) -> None:
    """List a symbol that owns [low, low + size) of the TOTAL slots, with `count` raw bits."""
    position = stream.cursor[0]
    for offset, number in enumerate((as_int(low), as_int(size), as_int(count), as_int(raw))):
        stream.words[np.uint64(position + offset)] = number
    stream.cursor[0] = position + _ENTRY


@inline
def peek(stream: InterleavedStream) -> int:
    """The slot of the next symbol. Find its owner, then `advance`."""
    return stream.cursor[1] & (TOTAL - 1)


@inline
def advance(stream: InterleavedStream, low: int, size: int, count: int) -> int:
    """Consume the symbol that owns [low, low + size), and return its `count` raw bits."""
    position, state = stream.cursor[0], stream.cursor[1]
    state = size * (state >> PRECISION) + (state & (TOTAL - 1)) - low
    raw, state = state & ((1 << count) - 1), state >> count
    is_low = (state - _STATE_FLOOR) >> 63  # all ones, or none
    word = as_int(stream.words[np.uint64(position)])
    stream.cursor[0] = position - is_low
    stream.cursor[1], stream.cursor[2] = stream.cursor[2], stream.cursor[3]
    stream.cursor[3] = state << (32 & is_low) | word & is_low
    return raw


@inline
def stop_at_end(stream: InterleavedStream) -> None:
    """Keep a reader that has run past its data within the spare words."""
    stream.cursor[0] = min(stream.cursor[0], len(stream.words) - _SPARE_WORDS + 1)


@inline
def code_flag(
    stream: InterleavedStream, false_slots: int, flag: bool, writing: bool | None
) -> bool:
    """Write a flag that is false in `false_slots` of TOTAL, or read one if `writing` is None."""
    if writing is None:
        flag = peek(stream) >= false_slots
    low = false_slots * flag
    size = false_slots + (TOTAL - 2 * false_slots) * flag
    if writing is None:
        advance(stream, low, size, 0)
    else:
        put(stream, low, size, 0, 0)
    return flag


@inline
def copy_cursor(stream: InterleavedStream, cursor: np.ndarray) -> InterleavedStream:
    """The stream with its cursor copied to `cursor`. On the stack, that can live in registers."""
    for index in range(CURSOR):
        cursor[index] = stream.cursor[index]
    return InterleavedStream(stream.words, cursor)
