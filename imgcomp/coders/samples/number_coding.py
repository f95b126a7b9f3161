"""A step's numbers: a round of tokens for their high bits, then rounds for the rest as they are."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.samples.streams import LaneStream, advance, code_bits, put_round, slots
from imgcomp.coders.samples.tables import ESCAPED, MEANINGS, NUMBER_BITS, TOKEN_OF, TOKENS
from imgcomp.coders.samples.wavefront import LANES
from imgcomp.jit.decorators import as_int, inline, subroutine
from imgcomp.jit.vectors import (
    Vector,
    clamp,
    count_less,
    join,
    load,
    mask_less,
    reinterpret,
    scratch,
    splat,
    store,
    total,
)
from imgcomp.primitives import rans
from imgcomp.primitives.rans import PRECISION, TOTAL

_Tokens = tuple[Vector, Vector]  # each one's pair of bounds, and its meaning
MOST_ROUNDS = 1 + NUMBER_BITS // PRECISION


@inline
def code_numbers(
    stream: LaneStream,
    bounds: np.ndarray,
    tables: Vector,
    shifts: Vector,
    is_sample: Vector,
    places: np.ndarray,
    numbers: Vector,
    writing: int | None,
) -> Vector:
    """Write each lane's int32 number, or read one if `writing` is None. A copy is negative.

    Only lanes where `is_sample` is −1 count. `places`, (LANES,) int32, gets the flat place of each
    lane's token in `bounds`, which is (tables, TOKENS).
    """
    store(places, 0, tables * TOKENS)
    if writing is not None:
        pairs, meanings = _look_up_tokens(bounds, places, clamp(numbers >> shifts, -1, ESCAPED))
        put_round(stream, pairs & 0xFFFF & is_sample, _sizes(pairs, is_sample))
    elif len(stream.states):
        pairs, meanings = _find_tokens(bounds, places, slots(stream))
        advance(stream, pairs & 0xFFFF & is_sample, _sizes(pairs, is_sample))
    else:
        meanings = _read_tokens_singly(stream.single, bounds, places, mask_less(is_sample, 0))
    least = meanings >> 8 << shifts
    widths = clamp((meanings << 24 >> 24) + shifts, 0, NUMBER_BITS) & is_sample
    return least + code_bits(stream, widths, numbers - least, writing)


@inline
def _sizes(pairs: Vector, is_sample: Vector) -> Vector:
    """The slots between each pair of bounds; or all, for a lane with no sample."""
    return (((pairs >> 16) - pairs - 1 | is_sample ^ -1) & TOTAL - 1) + 1


@inline
def _pair_of_bounds(bounds: np.ndarray, place: int) -> Vector:
    """A token's and the next one's, as one int32 lane."""
    return reinterpret(load(bounds, (0, place), 2), np.int32)


@inline
def _look_up_tokens(bounds: np.ndarray, places: np.ndarray, highs: Vector) -> _Tokens:
    found = scratch((2, LANES), np.int32)
    store(found, 0, highs + 1)
    for lane in range(LANES):
        token = TOKEN_OF[np.uint32(found[0, lane])]
        places[lane] += token
        store(found, (0, lane), _pair_of_bounds(bounds, places[lane]))
        found[1, lane] = MEANINGS[token]
    return load(found, 0, LANES), load(found, 1, LANES)


@inline
def _find_token(bounds: np.ndarray, places: np.ndarray, lane: int, slot: int) -> _Tokens:
    """Move a lane's place on from its table to the owner of `slot`, an int16."""
    own = load(bounds, (0, places[lane]), TOKENS)
    token = TOKENS - 1 - count_less(splat(slot, TOKENS), own)
    places[lane] += token
    return _pair_of_bounds(bounds, places[lane]), load(MEANINGS, token, 1)


@inline
def _both(first: _Tokens, second: _Tokens) -> _Tokens:
    return join(first[0], second[0]), join(first[1], second[1])


@inline
def _find_four(bounds: np.ndarray, places: np.ndarray, slots: np.ndarray, lane: int) -> _Tokens:
    first, second, third, fourth = (
        _find_token(bounds, places, lane, slots[2 * lane]),
        _find_token(bounds, places, lane + 1, slots[2 * lane + 2]),
        _find_token(bounds, places, lane + 2, slots[2 * lane + 4]),
        _find_token(bounds, places, lane + 3, slots[2 * lane + 6]),
    )
    return _both(_both(first, second), _both(third, fourth))


@inline
def _find_tokens(bounds: np.ndarray, places: np.ndarray, slots: Vector) -> _Tokens:
    """Written out, since loading a vector that was just stored lane by lane would stall."""
    halves, lane = scratch(32, np.int16), as_int(0)
    store(halves, 0, reinterpret(slots, np.int16))
    low = _both(
        _find_four(bounds, places, halves, lane), _find_four(bounds, places, halves, lane + 4)
    )
    high = _both(
        _find_four(bounds, places, halves, lane + 8), _find_four(bounds, places, halves, lane + 12)
    )
    return _both(low, high)


@subroutine
def _read_tokens_singly(
    stream: rans.Stream, bounds: np.ndarray, places: np.ndarray, lanes: int
) -> Vector:
    """Of the lanes whose bits are set. Returns their meanings."""
    meanings = scratch(LANES, np.int32)
    store(meanings, 0, splat(np.int32(0), LANES))
    while lanes:
        lane, lanes = trailing_zeros(lanes), lanes & lanes - 1
        bounds_pair, meaning = _find_token(bounds, places, lane, np.int16(rans.peek(stream)))
        pair = total(bounds_pair)
        rans.advance(stream, pair & 0xFFFF, (pair >> 16) - pair & TOTAL - 1)
        store(meanings, lane, meaning)
    return load(meanings, 0, LANES)
