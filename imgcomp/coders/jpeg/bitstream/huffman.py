"""Huffman tables. A table is as a DHT segment has it: 16 counts by code length, then symbols."""

import numpy as np

from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.vectors import scratch

SLOTS = 8  # four tables for DC, then four for AC
AC_SLOT = 4
LENGTHS = 16
TABLE_BYTES = LENGTHS + 256
END_OF_BLOCK, SIXTEEN_ZEROS = 0x00, 0xF0


def _standard_ac(counts: str, commonest: str) -> bytes:
    """The standard's tables list the symbols of their longest codes in rising order."""
    listed = bytes.fromhex(commonest)
    others = (run << 4 | size for run in range(16) for size in range(1, 11))
    return bytes.fromhex(counts) + listed + bytes(s for s in others if s not in listed)


# ITU-T T.81, tables K.3 to K.6, by slot. Frames of motion JPEG use them without defining them.
STANDARD_TABLES = {
    0: bytes.fromhex("00010501010101010100000000000000") + bytes(range(12)),
    1: bytes.fromhex("00030101010101010101010000000000") + bytes(range(12)),
    4: _standard_ac(
        "0002010303020403050504040000017d",
        "01020300041105122131410613516107227114328191a1082342b1c11552d1f02433627282",
    ),
    5: _standard_ac(
        "00020102040403040705040400010277",
        "000102031104052131061241510761711322328108144291a1b1c109233352f0156272d10a162434e125f1",
    ),
}


@inline
def assign_codes(table: np.ndarray, codes: np.ndarray, lengths: np.ndarray) -> int:
    """Give the table's symbols, in its order, their codes. Returns how many there are."""
    code = count = 0
    for length in range(1, LENGTHS + 1):
        for _ in range(min(table[length - 1], 256 - count)):
            codes[count], lengths[count] = code & (1 << length) - 1, length
            code, count = code + 1, count + 1
        code *= 2
    return count


def optimal_table(counts: np.ndarray) -> bytes:
    """The table that T.81's annex K.2, and so libjpeg, makes for (256,) int64 counts of symbols."""
    table = np.empty(TABLE_BYTES, np.uint8)
    return table[: _build_optimal(counts, table)].tobytes()


@kernel
def _build_optimal(counts: np.ndarray, table: np.ndarray) -> int:
    """Fill `table` from 256 symbols' counts, by annex K.2 of T.81. Returns its size in bytes."""
    symbols, weights = scratch(257, np.int64), scratch(257, np.int64)
    used = 0
    for symbol in range(257):  # the last is a stand-in that keeps the code of all ones free
        symbols[used], weights[used] = symbol, counts[symbol] if symbol < 256 else 1
        used += weights[used] > 0
    depths, trees, by_depth = scratch(257, np.int64), scratch(257, np.int64), scratch(258, np.int64)
    for leaf in range(used):
        depths[leaf], trees[leaf] = 0, leaf
    for _ in range(used - 1):
        kept = _lightest(weights, used, -1)
        merged = _lightest(weights, used, kept)
        weights[kept], weights[merged] = weights[kept] + weights[merged], 0
        for leaf in range(used):
            trees[leaf] = kept if trees[leaf] == merged else trees[leaf]
            depths[leaf] += trees[leaf] == kept
    size = LENGTHS
    for depth in range(258):
        by_depth[depth] = 0
        for leaf in range(used if depth < used else 0):
            if depths[leaf] == depth:
                by_depth[depth] += 1
                if leaf < used - 1:
                    table[size] = symbols[leaf]
                    size += 1
    _limit_depths(by_depth)
    for length in range(LENGTHS):
        table[length] = by_depth[length + 1]
    return size


@inline
def _lightest(weights: np.ndarray, used: int, other: int) -> int:
    """Of equal weights, the last."""
    found, least = 0, as_int(1) << 62
    for leaf in range(used):
        if 0 < weights[leaf] <= least and leaf != other:
            found, least = leaf, weights[leaf]
    return found


@inline
def _limit_depths(by_depth: np.ndarray) -> None:
    """Move pairs of leaves up until none is deeper than 16, and drop the stand-in's."""
    for depth in range(257, LENGTHS, -1):
        while by_depth[depth] > 0:
            higher = depth - 2
            while by_depth[higher] == 0:
                higher -= 1
            by_depth[depth] -= 2
            by_depth[depth - 1] += 1
            by_depth[higher + 1] += 2
            by_depth[higher] -= 1
    for depth in range(LENGTHS, 0, -1):
        if by_depth[depth]:
            by_depth[depth] -= 1
            break
