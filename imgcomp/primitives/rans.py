"""The entropy coder: range asymmetric numeral systems, with 15-bit probabilities.

rANS decodes in the reverse of encoding order, so an encoder first lists each symbol's share of
the probability range (`put`), and `finish` then codes the list backwards.

Streams are often a hundred bytes long, so none is spent on framing. The state starts at 0 instead
of at its lower bound, the decoder stops refilling when the words run out, and the top word loses
its leading zero bytes. A stream is intact when it ends with the state back at 0.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer
from imgcomp.jit.decorators import as_int, inline, kernel

PRECISION = 15
TOTAL = 1 << PRECISION
_STATE_FLOOR = 1 << 31  # with 32-bit words this keeps the state within an int64


class Stream(NamedTuple):
    """When writing, `words` lists the shares, as start << 16 | size."""

    words: np.ndarray  # uint32
    cursor: np.ndarray  # int64: the position in `words`, and when reading the state


def writing(capacity: int) -> Stream:
    """A stream with room for `capacity` symbols. Kernels do not check it."""
    return Stream(np.empty(capacity + 2, np.uint32), np.array([2, 0], np.int64))


def finish(stream: Stream) -> bytes:
    """Code the listed symbols. This uses the stream up."""
    end = int(stream.cursor[0])
    start = _code_backwards(stream.words, end)
    return stream.words[start:end].astype(">u4").tobytes().lstrip(b"\0")


def reading(data: Buffer) -> Stream:
    """A stream at the first symbol of what `finish` returned."""
    stream = Stream(np.empty((len(data) + 3) // 4, np.uint32), np.empty(2, np.int64))
    start_reading(bytes(data), stream)
    return stream


def check_finished(stream: Stream) -> None:
    if not is_finished(stream):
        raise unfinished()


def unfinished() -> DamagedFileError:
    return DamagedFileError("the file is damaged: its coded data does not match its header")


@kernel
def start_reading(data: bytes, stream: Stream) -> None:
    """Fill `stream.words`, which has room for just these bytes, and load the first state."""
    word, missing = 0, -len(data) & 3
    for index in range(len(data)):
        word = word << 8 | data[index]
        stream.words[np.uint64((index + missing) >> 2)] = word & 0xFFFFFFFF
    position = state = 0
    while state < _STATE_FLOOR and position < len(stream.words):
        state = state << 32 | as_int(stream.words[position])
        position += 1
    stream.cursor[0], stream.cursor[1] = position, state


@kernel
def is_finished(stream: Stream) -> bool:
    """Whether reading has used every word and come back to the state that writing began with."""
    return stream.cursor[0] == len(stream.words) and stream.cursor[1] == 0


@kernel
def _code_backwards(words: np.ndarray, end: int) -> int:
    """Code the shares in words[2:end], last first, and return where the coded words begin.

    They overwrite the shares from the end: a symbol emits at most one word, so none overtakes a
    share that is still to be read. The first two places are kept for the final state.
    """
    state, start = 0, end
    for index in range(end - 1, 1, -1):
        low, size = as_int(words[index] >> 16), as_int(words[index] & 0xFFFF)
        if state >> (63 - PRECISION) >= size:  # the next state would not fit 63 bits
            start -= 1
            words[start] = state & 0xFFFFFFFF
            state >>= 32
        # state // size * TOTAL + state % size + low, with one division
        state += as_int(np.uint64(state) // np.uint64(size)) * (TOTAL - size) + low
    words[start - 1] = state & 0xFFFFFFFF
    words[start - 2] = state >> 32
    return start - 2


@inline
def put(stream: Stream, low: int, size: int) -> None:
    """List a symbol that owns [low, low + size) of the TOTAL slots."""
    position = stream.cursor[0]
    stream.words[np.uint64(position)] = low << 16 | size
    stream.cursor[0] = position + 1


@inline
def peek(stream: Stream) -> int:
    """The slot of the next symbol. Find its owner, then `advance`."""
    return stream.cursor[1] & (TOTAL - 1)


@inline
def advance(stream: Stream, low: int, size: int) -> None:
    """Consume the symbol that owns [low, low + size), and refill the state if it runs low."""
    position, state = stream.cursor[0], stream.cursor[1]
    state = size * (state >> PRECISION) + (state & (TOTAL - 1)) - low
    if state < _STATE_FLOOR and position < len(stream.words):
        state = state << 32 | as_int(stream.words[np.uint64(position)])
        stream.cursor[0] = position + 1
    stream.cursor[1] = state


@inline
def code_bits(stream: Stream, count: int, value: int | None) -> int:
    """Write `value` as `count` equally likely bits, 0 to 15 of them, or read it if it is None.

    Every `code_` function works both ways like this and returns the value, so that an encoder
    and its decoder can be one function. Numba compiles the unused direction away.
    """
    shift = PRECISION - count
    if value is None:
        found = peek(stream) >> shift
        advance(stream, found << shift, 1 << shift)
        return found
    put(stream, value << shift, 1 << shift)
    return value


@inline
def code_flag(stream: Stream, false_slots: int, value: bool | None) -> bool:
    """A flag that is false in `false_slots` of TOTAL, which must be 1 to TOTAL − 1."""
    flag = peek(stream) >= false_slots if value is None else value
    low = false_slots if flag else 0
    size = TOTAL - false_slots if flag else false_slots
    if value is None:
        advance(stream, low, size)
    else:
        put(stream, low, size)
    return flag


@inline
def code_rare_flag(stream: Stream, false_slots: int, value: bool | None) -> bool:
    """`code_flag`, for a caller that branches on it: the state need not wait for the comparison."""
    if value is not None:
        return code_flag(stream, false_slots, value)
    if peek(stream) < false_slots:
        advance(stream, 0, false_slots)
        return False
    advance(stream, false_slots, TOTAL - false_slots)
    return True


@inline
def code_symbol(stream: Stream, bounds: np.ndarray, value: int | None) -> int:
    """A symbol i that owns [bounds[i], bounds[i + 1]), of an alphabet of any size."""
    if value is None:
        slot, symbol, count = peek(stream), 0, len(bounds) - 1
        while count > 1:
            half = count >> 1
            symbol += half if bounds[symbol + half] <= slot else 0
            count -= half
        advance(stream, as_int(bounds[symbol]), as_int(bounds[symbol + 1] - bounds[symbol]))
        return symbol
    put(stream, as_int(bounds[value]), as_int(bounds[value + 1] - bounds[value]))
    return value


@inline
def copy_cursor(stream: Stream, cursor: np.ndarray) -> Stream:
    """The stream with its cursor copied to `cursor`. On the stack, that can live in registers."""
    cursor[0], cursor[1] = stream.cursor[0], stream.cursor[1]
    return Stream(stream.words, cursor)
