"""Step through the Huffman codes of one JPEG scan, without making pixels of them."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.vectors import load, mask_less, scratch, splat

TABLE_BYTES = 16 + 256  # how many codes there are of each length, then their symbols
PADDING = 320  # after the stream: more than one block can read
INTACT, SPARE_BYTES, BAD_CODE, CUT_SHORT = range(4)
_TABLES = 8
_INVALID = -1


class Scan(NamedTuple):
    tables: np.ndarray  # (8, TABLE_BYTES) uint8: four for DC, then four for AC
    blocks: np.ndarray  # (blocks of a unit, 2) int64: the DC and the AC table of each
    units: int
    interval: int  # units between restarts
    first: int  # of the coefficients that the scan holds
    last: int
    is_refinement: bool
    is_progressive: bool


class _Reader(NamedTuple):
    stream: np.ndarray  # (bytes + PADDING,) uint8
    position: np.ndarray  # (1,) int64, in bits
    idle: np.ndarray  # (1,) int64: how many blocks, from this one on, have no new coefficients
    tables: np.ndarray  # as in Scan
    limits: np.ndarray  # (8 tables, 16 lengths) int32: the first longer code, shifted to 16 bits
    starts: np.ndarray  # likewise: what to add to a code for its symbol's place


@kernel
def walk_scan(scan: Scan, stream: np.ndarray, ends: np.ndarray, history: np.ndarray) -> int:
    """Return INTACT, SPARE_BYTES, BAD_CODE or CUT_SHORT.

    `stream` is (bytes + PADDING,) uint8, without stuffing or markers. `ends` is (intervals,)
    int64: the bit at which each restart interval ends. For a progressive AC scan, `history` is
    (units,) int64, with a bit for each coefficient that is not zero so far, and is updated; for
    another scan it is (1,) scratch.
    """
    limits, starts = scratch((_TABLES, 16), np.int32), scratch((_TABLES, 16), np.int32)
    for table in range(_TABLES):
        code, place = 0, 16
        for length in range(16):
            starts[table, length] = place - code
            code, place = code + scan.tables[table, length], place + scan.tables[table, length]
            limits[table, length] = code << 15 - length
            code *= 2
    position, idle = scratch(1, np.int64), scratch(1, np.int64)
    reader, outcome = _Reader(stream, position, idle, scan.tables, limits, starts), INTACT
    for part in range(len(ends)):
        position[0], idle[0] = ends[part - 1] if part else 0, 0
        for unit in range(part * scan.interval, min((part + 1) * scan.interval, scan.units)):
            known = history[unit if scan.first else 0 :]
            for block in range(len(scan.blocks)):
                is_valid = scan.first > 0 or _skip_difference(reader, scan, scan.blocks[block, 0])
                if is_valid and scan.last:
                    is_valid = _skip_band(reader, scan, scan.blocks[block, 1], known)
                if position[0] + (0 if is_valid else 16) > ends[part]:
                    return CUT_SHORT
                if not is_valid:
                    return BAD_CODE
        spare_bytes = (ends[part] - position[0]) >> 3
        if spare_bytes > (part + 1 == len(ends)):  # some encoders end a scan with a byte of padding
            outcome = SPARE_BYTES
    return outcome


@inline
def _skip_difference(reader: _Reader, scan: Scan, table: int) -> bool:
    """Pass one block's DC difference, or a lossless sample. False if its code is invalid."""
    size = 1 if scan.is_refinement else _symbol(reader, table)
    reader.position[0] += size & 15 if size > 0 else 0  # a size of 16 takes no further bits
    return 0 <= size <= 16


@inline
def _skip_band(reader: _Reader, scan: Scan, table: int, history: np.ndarray) -> bool:
    """Pass one block's AC coefficients. False if a code is invalid.

    `history` is int64, and its first number has a bit for each of the block's nonzero coefficients.
    """
    index, known, idle = max(scan.first, 1), history[0], reader.idle
    while idle[0] == 0 and index <= scan.last:
        symbol = _symbol(reader, table)
        if symbol == _INVALID:
            return False
        zeros, size = symbol >> 4, symbol & 15
        if size == 0 and zeros < 15:
            extra = zeros * scan.is_progressive
            idle[0] = (1 << extra) + (_peek(reader) >> 16 - extra)
            reader.position[0] += extra
            break
        reader.position[0] += size
        while scan.is_refinement and index <= scan.last and (zeros or known >> index & 1):
            is_known = known >> index & 1  # then it takes a bit, and is not one of the zeros
            reader.position[0] += is_known
            zeros, index = zeros - 1 + is_known, index + 1
        index += zeros
        if size and (index > scan.last or (scan.is_refinement and size > 1)):
            return False
        known |= as_int(size > 0) << (index & 63)
        index += 1
    for rest in range(index, scan.last + 1 if scan.is_refinement else 0):
        reader.position[0] += known >> rest & 1
    history[0], idle[0] = known, max(idle[0] - 1, 0)
    return True


@inline
def _symbol(reader: _Reader, table: int) -> int:
    """Read one code: its symbol, 0 to 255, or _INVALID. All 16 lengths are tried at once."""
    bits = _peek(reader)
    fits = mask_less(splat(np.int32(bits), 16), load(reader.limits, table, 16))
    if fits == 0:
        return _INVALID
    length = trailing_zeros(fits)
    reader.position[0] += length + 1
    place = reader.starts[table, length] + (bits >> 15 - length)
    return as_int(reader.tables[table, min(place, TABLE_BYTES - 1)])


@inline
def _peek(reader: _Reader) -> int:
    """The next 16 bits, highest first, without passing them."""
    position = reader.position[0]
    byte, stream = np.uint64(position >> 3), reader.stream
    word = as_int(stream[byte]) << 16 | as_int(stream[byte + np.uint64(1)]) << 8
    return (word | as_int(stream[byte + np.uint64(2)])) >> 8 - (position & 7) & 0xFFFF
