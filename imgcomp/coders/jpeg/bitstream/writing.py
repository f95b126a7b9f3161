"""Write a scan in two steps: coefficients to tokens, and tokens to Huffman codes.

The first step needs no tables, so its symbols can be counted to rebuild them, and threads can share
it. A token is `symbol << 19 | count << 15 | bits`: a symbol, as 256 × its table's slot + its value,
and up to 15 bits that follow its code.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from imgcomp.coders.jpeg.bitstream.huffman import LENGTHS, SIXTEEN_ZEROS, SLOTS, assign_codes
from imgcomp.coders.jpeg.bitstream.scan_walk import (
    AC_TABLE,
    COMPONENT,
    DC_TABLE,
    LONGEST_RUN,
    SPARE_ZEROS,
    Walk,
    above,
    between,
    block_at,
    high_bits,
    magnitudes,
    member_after,
    padding_bits,
    reversed_bytes,
)
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.shuffles import count_ones
from imgcomp.jit.vectors import reinterpret, scratch, splat, store

TOKENS_PER_BLOCK = 72  # at most
WRITE_AHEAD = 8  # bytes that the target of `pack_tokens` must have to spare
_NO_SYMBOL = 256 * SLOTS
_END_OF_INTERVAL = _NO_SYMBOL + 1
_SYMBOLS = _NO_SYMBOL + 2
_TOKEN_BITS = 15
_SYMBOL_SHIFT = 19


class _Tokens(NamedTuple):
    array: np.ndarray  # uint32
    length: np.ndarray  # one number


@kernel
def make_tokens(walk: Walk, start: int, stop: int, run_end: np.ndarray, array: np.ndarray) -> int:
    """Turn units `start` to `stop` into tokens, and return how many those are.

    `run_end[0]` is the unit after the latest end-of-band run. It ties each call for a progressive
    AC scan to the one before.
    """
    tokens, predictions = _Tokens(array, scratch(1, np.int64)), scratch(4, np.int64)
    tokens.length[0] = 0
    row, column = divmod(max(start - 1, 0), walk.columns)
    for member in range(len(walk.blocks)):
        before = walk.coefficients[block_at(walk, row, column, member), 0] >> walk.shift
        predictions[walk.blocks[member, COMPONENT]] = before if start % walk.interval else 0
    row, column = divmod(start, walk.columns)
    interval_end = min((start // walk.interval + 1) * walk.interval, walk.units)
    for unit in range(start, stop):
        for member in range(len(walk.blocks)):
            block, fields = block_at(walk, row, column, member), walk.blocks[member]
            if walk.first == 0:
                _put_dc(tokens, walk, block, fields, predictions)
            if walk.first and unit < run_end[0]:
                if walk.is_refinement:
                    bits, count = _corrections(walk, block, _band_above(walk, block, 1))
                    _put_long(tokens, _NO_SYMBOL, bits, count)
            elif walk.last:
                table, quirk = 256 * fields[AC_TABLE], walk.quirks[unit * len(walk.blocks) + member]
                if walk.is_refinement:
                    ends_early, bits, count = _put_refinement(tokens, walk, block, table)
                else:
                    ends_early, bits, count = _put_band(tokens, walk, block, table, quirk), 0, 0
                if ends_early and walk.is_progressive:
                    run_end[0] = _put_run(tokens, walk, table, unit, interval_end, row, column)
                    if count:
                        _put_long(tokens, _NO_SYMBOL, bits, count)
                elif ends_early:
                    _put(tokens, table, 0, 0)
        row, column = (row, column + 1) if column + 1 < walk.columns else (row + 1, 0)
        if unit + 1 == interval_end:
            _put(tokens, _END_OF_INTERVAL, 0, 0)
            interval_end = min(interval_end + walk.interval, walk.units)
            for component in range(4):
                predictions[component] = 0
    return tokens.length[0]


@inline
def _put(tokens: _Tokens, symbol: int, bits: int, count: int) -> None:
    tokens.array[np.uint64(tokens.length[0])] = (
        symbol << _SYMBOL_SHIFT | count << _TOKEN_BITS | bits
    )
    tokens.length[0] += 1


@inline
def _put_long(tokens: _Tokens, symbol: int, word: int, count: int) -> None:
    """A symbol, and any number of bits from the top of a word."""
    while True:
        taken = min(count, _TOKEN_BITS)
        _put(tokens, symbol, high_bits(word, taken), taken)
        symbol, word, count = _NO_SYMBOL, word << taken, count - taken
        if count == 0:
            break


@inline
def _put_value(tokens: _Tokens, symbol: int, value: int, shift: int) -> None:
    """The size of the magnitude completes the symbol. A negative value has its bits inverted."""
    magnitude = abs(value) >> shift & 0x7FFF  # which no JPEG exceeds
    size = 63 - leading_zeros(2 * magnitude + 1)
    _put(tokens, symbol + size, magnitude ^ (value >> 63 & (1 << size) - 1), size)


@inline
def _put_dc(
    tokens: _Tokens, walk: Walk, block: int, fields: np.ndarray, predictions: np.ndarray
) -> None:
    """A DC coefficient's next bit, or its difference from its component's last."""
    value = as_int(walk.coefficients[block, 0]) >> walk.shift
    if walk.is_refinement:
        _put(tokens, _NO_SYMBOL, value & 1, 1)
    else:
        _put_value(tokens, 256 * fields[DC_TABLE], value - predictions[fields[COMPONENT]], 0)
        predictions[fields[COMPONENT]] = value


@inline
def _band_above(walk: Walk, block: int, limit: int) -> int:
    """The set of the scan's AC coefficients whose magnitudes are over `limit`."""
    return above(magnitudes(walk, block), limit) & between(max(walk.first, 1), walk.last)


@inline
def _new_coefficients(walk: Walk, block: int) -> int:
    """The set of those that this scan is the first to show as not zero."""
    return _band_above(walk, block, 0) ^ (_band_above(walk, block, 1) if walk.is_refinement else 0)


@inline
def _put_band(tokens: _Tokens, walk: Walk, block: int, table: int, quirk: int) -> bool:
    """Returns whether zeros are left at the end of the band."""
    values, index, left = walk.coefficients[block], max(walk.first, 1), _band_above(walk, block, 0)
    while left:
        target, left = trailing_zeros(left), left & left - 1
        while target - index > 15:
            _put(tokens, table + SIXTEEN_ZEROS, 0, 0)
            index += 16
        _put_value(
            tokens, table + 16 * (target - index), as_int(values[np.uint64(target)]), walk.shift
        )
        index = target + 1
    for _ in range(min(quirk & SPARE_ZEROS, walk.last + 1 - index >> 4)):
        _put(tokens, table + SIXTEEN_ZEROS, 0, 0)
        index += 16
    return index <= walk.last


@inline
def _corrections(walk: Walk, block: int, known: int) -> tuple[int, int]:
    """The scan's bit of each known coefficient, at the top of a word, and how many they are."""
    odd, bits, count = above(magnitudes(walk, block) & 1, 0), as_int(0), count_ones(known)
    while known:
        bits, known = 2 * bits + (odd >> trailing_zeros(known) & 1), known & known - 1
    return bits << 1 << 63 - count, count


@inline
def _put_refinement(tokens: _Tokens, walk: Walk, block: int, table: int) -> tuple[bool, int, int]:
    """Returns whether the band outlasts its last new coefficient, and the corrections there."""
    values, known, new = (
        walk.coefficients[block],
        _band_above(walk, block, 1),
        _new_coefficients(walk, block),
    )
    (bits, count), index = _corrections(walk, block, known), walk.first
    while new:
        target = trailing_zeros(new)
        passed = count_ones(known & between(index, target))
        run = target - index - passed
        if run > 15:
            target = member_after(~known & between(index, target), 15)
            passed = count_ones(known & between(index, target))
            _put_long(tokens, table + SIXTEEN_ZEROS, bits, passed)
        else:
            sign = ~as_int(values[np.uint64(target)]) & as_int(1) << 63
            _put_long(tokens, table + 16 * run + 1, sign | high_bits(bits, 63), passed + 1)
            new &= new - 1
        bits, count, index = bits << passed, count - passed, target + 1
    return index <= walk.last, bits, count


@inline
def _put_run(
    tokens: _Tokens, walk: Walk, table: int, unit: int, interval_end: int, row: int, column: int
) -> int:
    """One end-of-band code for `unit` and the empty blocks after it. Returns the next unit."""
    end = unit + 1
    while end < min(interval_end, unit + LONGEST_RUN):
        row, column = (row, column + 1) if column + 1 < walk.columns else (row + 1, 0)
        if walk.quirks[end] or _new_coefficients(walk, block_at(walk, row, column, 0)):
            break
        end += 1
    size = 63 - leading_zeros(end - unit)
    _put(tokens, table + 16 * size, end - unit - (1 << size), size)
    return end


@kernel
def count_symbols(tokens: np.ndarray, counts: np.ndarray) -> None:
    """Add the tokens' symbols to `counts`, (SLOTS, 256) int64."""
    for index in range(len(tokens)):
        symbol = as_int(tokens[index]) >> _SYMBOL_SHIFT
        if symbol < _NO_SYMBOL:
            counts[np.uint64(symbol >> 8), np.uint8(symbol)] += 1


@kernel
def pack_tokens(
    tokens: np.ndarray,
    tables: np.ndarray,
    padding: np.ndarray,
    state: np.ndarray,
    plain: np.ndarray,
    ends: np.ndarray,
) -> tuple[int, int]:
    """Write the tokens' codes to `plain`, and note in `ends` where intervals end.

    Returns how many whole bytes and ends that makes. `padding` starts at the tokens' first
    interval. `state` carries the bits of an unfinished byte, and their count, to the next call.
    """
    codes, lengths = scratch(_SYMBOLS, np.uint16), scratch(_SYMBOLS, np.uint8)
    _look_up_codes(tables, codes, lengths)
    word, position, interval = state[0], state[1], 0
    for index in range(len(tokens)):
        token = as_int(tokens[index])
        symbol, count = np.uint64(token >> _SYMBOL_SHIFT), token >> _TOKEN_BITS & 15
        bits, count = as_int(codes[symbol]) << count | token & 0x7FFF, count + lengths[symbol]
        if symbol == _END_OF_INTERVAL:
            bits, count = padding_bits(as_int(padding[interval]), position)
            ends[interval], interval = position + count >> 3, interval + 1
        # Storing the open byte again with all that follows it saves a branch on the count of bits.
        word = word << count | bits
        aligned = word << (-(position & 7) - count & 63)
        store(plain, position >> 3, reversed_bytes(reinterpret(splat(aligned, 1), np.uint8)))
        position += count
    state[0], state[1] = word, position & 7
    return position >> 3, interval


@inline
def _look_up_codes(tables: np.ndarray, codes: np.ndarray, lengths: np.ndarray) -> None:
    """Fill in the code and its length for each token's symbol; 0 where there is none."""
    listed_codes, listed_lengths = scratch(256, np.int64), scratch(256, np.int64)
    for symbol in range(_SYMBOLS):
        codes[symbol] = lengths[symbol] = 0
    for slot in range(SLOTS):
        for index in range(assign_codes(tables[slot], listed_codes, listed_lengths)):
            symbol = 256 * slot + tables[slot, LENGTHS + index]
            codes[symbol], lengths[symbol] = listed_codes[index], listed_lengths[index]
