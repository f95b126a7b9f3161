"""Decode the Huffman codes of a scan to coefficients, noting how its writer differs from ours."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.jpeg.bitstream.huffman import (
    END_OF_BLOCK,
    LENGTHS,
    SIXTEEN_ZEROS,
    SLOTS,
    assign_codes,
)
from imgcomp.coders.jpeg.bitstream.scan_walk import (
    AC_TABLE,
    BREAKS_RUN,
    COMPONENT,
    DC_TABLE,
    LONGEST_RUN,
    PADS_A_BYTE,
    SPARE_ZEROS,
    Walk,
    above,
    between,
    block_at,
    high_bits,
    magnitudes,
    member_after,
    padding_bits,
    peek,
)
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.shuffles import count_ones
from imgcomp.jit.vectors import scratch

READ_AHEAD = 320  # bytes that must follow a scan's: more than one block can read
BAD_CODE, CUT_SHORT, SPARE_BYTES = -1, -2, -3
_QUICK_BITS = 10
_QUICK_CODES = 1 << _QUICK_BITS
_INVALID = 0x1F0  # as a symbol, a run of 31 zeros with no coefficient
# The places in `_Reader.state`.
_POSITION, _IDLE, _IS_RUN_OPEN, _QUIRK = range(4)


class _Reader(NamedTuple):
    stream: np.ndarray
    state: np.ndarray  # the bit position, blocks left in the end-of-band run, and so on
    tables: np.ndarray  # (SLOTS, TABLE_BYTES) uint8
    quick: np.ndarray  # (SLOTS, _QUICK_CODES) uint16: symbol << 8 | length, or 0 for longer codes
    counts: np.ndarray  # (SLOTS, 256) int64


@kernel
def read_intervals(
    walk: Walk,
    tables: np.ndarray,
    stream: np.ndarray,
    ends: np.ndarray,
    start: int,
    stop: int,
    counts: np.ndarray,
) -> int:
    """Read intervals `start` to `stop` of an unstuffed scan. Each ends at its byte of `ends`.

    Fills the walk's arrays, and adds the symbols to `counts`. Returns the byte after the last
    interval's padding, or BAD_CODE, CUT_SHORT or SPARE_BYTES.
    """
    state, predictions = scratch(4, np.int64), scratch(4, np.int64)
    reader = _Reader(stream, state, tables, scratch((SLOTS, _QUICK_CODES), np.uint16), counts)
    _fill_quick_tables(reader)
    state[_QUIRK] = padding = 0
    for interval in range(start, stop):
        state[_POSITION], end = 8 * ends[interval - 1] if interval else 0, 8 * ends[interval]
        state[_IDLE] = state[_IS_RUN_OPEN] = 0
        for component in range(4):
            predictions[component] = 0
        row, column = divmod(interval * walk.interval, walk.columns)
        for unit in range(
            interval * walk.interval, min((interval + 1) * walk.interval, walk.units)
        ):
            for member in range(len(walk.blocks)):
                block = block_at(walk, row, column, member)
                is_valid = _read_block(reader, walk, block, member, predictions)
                if state[_POSITION] + (0 if is_valid else LENGTHS) > end:
                    return CUT_SHORT
                if not is_valid:
                    return BAD_CODE
                if state[_QUIRK]:
                    walk.quirks[unit * len(walk.blocks) + member] = state[_QUIRK]
            row, column = (row, column + 1) if column + 1 < walk.columns else (row + 1, 0)
        # What follows the last interval's last byte is not the scan's.
        spare = end - state[_POSITION] if interval + 1 < len(ends) else -state[_POSITION] & 7
        if spare > 8:
            return SPARE_BYTES
        bits = high_bits(_peek(reader), spare)
        if padding_bits(padding, state[_POSITION]) != (bits, spare):
            padding = _padding_for(padding, bits, spare)
        walk.padding[interval] = padding
    return state[_POSITION] + 7 >> 3


@inline
def _padding_for(before: int, bits: int, count: int) -> int:
    """Like a quirk, the padding changes as little as it can, since only changes take room."""
    if count == 0:
        return before & ~PADS_A_BYTE
    return (~bits & 0x7F) | (PADS_A_BYTE if count == 8 else before & PADS_A_BYTE)


@inline
def _fill_quick_tables(reader: _Reader) -> None:
    """Enter each short code under every value of _QUICK_BITS bits that starts with it."""
    codes, lengths = scratch(256, np.int64), scratch(256, np.int64)
    for slot in range(SLOTS):
        quick = reader.quick[slot]
        for entry in range(_QUICK_CODES):
            quick[entry] = 0
        for index in range(assign_codes(reader.tables[slot], codes, lengths)):
            free = _QUICK_BITS - lengths[index]
            if free >= 0:
                for entry in range(codes[index] << free, codes[index] + 1 << free):
                    quick[entry] = (
                        as_int(reader.tables[slot, LENGTHS + index]) << 8 | lengths[index]
                    )


@inline
def _peek(reader: _Reader) -> int:
    return peek(reader.stream, reader.state[_POSITION])


@inline
def _read_symbol(reader: _Reader, slot: int, ahead: int) -> tuple[int, int]:
    """The next symbol, and at least 41 of the bits after it, at the top of a word.

    `ahead` starts with the next _QUICK_BITS. Taking them from what is left of the word before lets
    the lookup start while this word loads.
    """
    word = _peek(reader)
    entry = as_int(reader.quick[np.uint64(slot), np.uint64(ahead) >> np.uint64(64 - _QUICK_BITS)])
    symbol, length = entry >> 8, entry & 63
    if entry == 0:
        symbol, length = _long_symbol(reader.tables[slot], word)
    reader.counts[np.uint64(slot), np.uint8(symbol)] += 1
    reader.state[_POSITION] += length
    return symbol, word << length


@inline
def _long_symbol(table: np.ndarray, word: int) -> tuple[int, int]:
    """The symbol at the top of `word`, and the length of its code: 0 if the table has none."""
    first_code = index = 0
    for length in range(1, LENGTHS + 1):
        count, rank = as_int(table[length - 1]), high_bits(word, length) - first_code
        if 0 <= rank < count:
            return as_int(table[LENGTHS + (index + rank & 255)]), length
        first_code, index = 2 * (first_code + count), index + count
    return _INVALID, 0


@inline
def _read_value(reader: _Reader, word: int, size: int) -> int:
    """A value of `size` bits, which is negative if the first is 0."""
    reader.state[_POSITION] += size
    return high_bits(word, size) - (~word >> 63 & (1 << size) - 1)


@inline
def _read_block(
    reader: _Reader, walk: Walk, block: int, member: int, predictions: np.ndarray
) -> bool:
    """Whether the block's codes are valid."""
    values, state, fields = walk.coefficients[block], reader.state, walk.blocks[member]
    if walk.first == 0 and walk.is_refinement:
        values[0] |= high_bits(_peek(reader), 1) << walk.shift
        state[_POSITION] += 1
    elif walk.first == 0:
        size, word = _read_symbol(reader, fields[DC_TABLE], _peek(reader))
        if size > 15:
            return False
        predictions[fields[COMPONENT]] += _read_value(reader, word, size)
        values[0] = predictions[fields[COMPONENT]] << walk.shift
    if walk.last == 0:
        return True
    is_idle = state[_IDLE] > 0
    if is_idle:
        state[_IDLE] -= 1
        state[_QUIRK] = 0
    if walk.is_refinement:
        return _refine_band(reader, walk, block, fields[AC_TABLE], is_idle)
    return is_idle or _read_band(reader, walk, values, fields[AC_TABLE])


@inline
def _read_band(reader: _Reader, walk: Walk, values: np.ndarray, slot: int) -> bool:
    """A block's AC coefficients, in a scan that does not refine. Returns whether they are valid."""
    state = reader.state
    index = end = max(walk.first, 1)  # `end` follows the last coefficient that is not zero
    ahead = _peek(reader)
    while index <= walk.last:
        symbol, word = _read_symbol(reader, slot, ahead)
        ahead = word << (symbol & 15)
        if symbol & 15:
            index += symbol >> 4
            values[np.uint64(index & 63)] = _read_value(reader, word, symbol & 15) << walk.shift
            index = end = index + 1
        elif symbol == SIXTEEN_ZEROS:
            index += 16
        elif symbol == END_OF_BLOCK or (walk.is_progressive and symbol != _INVALID):
            if walk.is_progressive:
                _start_run(reader, symbol >> 4, word, index == walk.first)
            break
        else:
            return False
    if index > walk.last:
        state[_IS_RUN_OPEN] = False
    spare, fitting = index - end >> 4, walk.last + 1 - end >> 4
    if min(state[_QUIRK] & SPARE_ZEROS, fitting) != spare:
        state[_QUIRK] = SPARE_ZEROS if spare == fitting else spare
    return index <= walk.last + 1


@inline
def _start_run(reader: _Reader, size: int, word: int, is_block_empty: bool) -> None:
    """Start an end-of-band run of 2**size blocks, plus the top `size` bits of `word`."""
    state, blocks = reader.state, (1 << size) + high_bits(word, size)
    if is_block_empty and state[_IS_RUN_OPEN]:
        state[_QUIRK] = BREAKS_RUN
    state[_POSITION] += size
    state[_IDLE], state[_IS_RUN_OPEN] = blocks - 1, blocks < LONGEST_RUN


@inline
def _refine_band(reader: _Reader, walk: Walk, block: int, slot: int, is_idle: bool) -> bool:
    """New coefficients come as codes. Each known one that a code passes has a bit after it."""
    values, state, index = walk.coefficients[block], reader.state, walk.first
    known = above(magnitudes(walk, block), 0) & between(walk.first, walk.last)
    zeros, corrections = ~known & between(walk.first, walk.last), as_int(0)
    while not is_idle:
        symbol, word = _read_symbol(reader, slot, _peek(reader))
        run, size = symbol >> 4, symbol & 15
        if size == 0 and run < 15:
            _start_run(reader, run, word, index == walk.first)
            break
        target = member_after(zeros, run)
        if size > 1 or symbol == _INVALID or target == 64:
            return False
        values[np.uint64(target)] = _read_value(reader, word, size) << walk.shift
        corrections = _append_bits(reader, corrections, count_ones(known & between(index, target)))
        zeros, index = zeros & -2 << target, target + 1
        if index > walk.last:
            state[_IS_RUN_OPEN] = False
            break
    corrections = _append_bits(reader, corrections, count_ones(known & between(index, walk.last)))
    corrections <<= 63 - count_ones(known)
    while known:
        place, known, corrections = (
            np.uint64(trailing_zeros(known)),
            known & known - 1,
            corrections << 1,
        )
        values[place] += (corrections >> 63 & (values[place] >> 15 | 1)) << walk.shift
    return True


@inline
def _append_bits(reader: _Reader, bits: int, count: int) -> int:
    """`bits`, followed by the next `count` of the stream, in pieces that one `peek` holds."""
    while True:
        taken = min(count, 56)
        bits = bits << taken | high_bits(_peek(reader), taken)
        reader.state[_POSITION] += taken
        count -= taken
        if count == 0:
            return bits
