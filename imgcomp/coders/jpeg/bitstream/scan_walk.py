"""What the kernels that read and write a scan share: its order of blocks, and sets of coefficients.

A set of coefficients is an int64 whose bit k stands for coefficient k in zigzag order.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import Vector, absolute, load, mask_less, reinterpret, splat, take, total

# The columns of `Walk.blocks`.
FIRST_BLOCK, ROW_STEP, COLUMN_STEP, COMPONENT, DC_TABLE, AC_TABLE = range(6)
LONGEST_RUN = 0x7FFF  # of blocks under one end-of-band code
# In a block's quirk: how many codes for sixteen zeros follow its last coefficient, if they fit.
SPARE_ZEROS = 3
BREAKS_RUN = 4  # or any other quirk: the block does not join the end-of-band run before it
# In an interval's padding: a whole byte is added where no bit is needed. The other bits are those
# that pad, inverted, so that 0 is what the standard asks for.
PADS_A_BYTE = 0x80


class Walk(NamedTuple):
    """One scan. A unit is an MCU, or one block if the scan has one component."""

    coefficients: np.ndarray  # (blocks of all components, 64) int16
    blocks: np.ndarray  # (blocks of a unit, 6) int64
    units: int
    columns: int  # of units
    interval: int  # units between restarts; all of them if there are none
    first: int
    last: int
    shift: int
    is_refinement: bool
    is_progressive: bool
    quirks: np.ndarray  # (units × blocks of a unit,) uint8
    padding: np.ndarray  # (intervals,) uint8
    fill_bytes: np.ndarray  # (intervals,) uint8: how many stand before the restart that ends each


@inline
def block_at(walk: Walk, row: int, column: int, member: int) -> int:
    """The row of `walk.coefficients` for block `member` of the unit at (row, column)."""
    blocks = walk.blocks[member]
    return blocks[FIRST_BLOCK] + row * blocks[ROW_STEP] + column * blocks[COLUMN_STEP]


@inline
def magnitudes(walk: Walk, block: int) -> Vector:
    """A block's 64 magnitudes as uint16, without the bits that the scan leaves out."""
    return reinterpret(absolute(load(walk.coefficients, block, 64)), np.uint16) >> walk.shift


@inline
def above(values: Vector, limit: int) -> int:
    """The set of coefficients whose magnitudes, 64 uint16, are over `limit`."""
    return mask_less(splat(np.uint16(limit), 64), values)


@inline
def between(first: int, last: int) -> int:
    """The set from `first` to `last`, which is at most 63; empty if first = last + 1."""
    return (as_int(2) << last) - (as_int(2) << first - 1)


@inline
def member_after(members: int, skipped: int) -> int:
    """The lowest member but for `skipped`; 64 if there is none."""
    for _ in range(skipped):
        members &= members - 1
    return trailing_zeros(members)


@inline
def high_bits(word: int, count: int) -> int:
    """The highest `count` bits, from 0 to 63, of a 64-bit word."""
    return as_int(np.uint64(word) >> np.uint64(1) >> np.uint64(63 - count))


@inline
def reversed_bytes(eight: Vector) -> Vector:
    """Between the stream's big-endian order and the machine's."""
    return take(eight, 7, 7, 8)


@inline
def peek(stream: np.ndarray, position: int) -> int:
    """At least 57 bits from bit `position` on, at the top of a word."""
    word = total(reinterpret(reversed_bytes(load(stream, position >> 3, 8)), np.int64))
    return word << (position & 7)


@inline
def padding_bits(padding: int, position: int) -> tuple[int, int]:
    """The bits that end an interval after `position` bits, and how many they are."""
    count = -position & 7
    if count == 0 and padding & PADS_A_BYTE:
        count = 8
    return ~(padding & 0x7F | (padding & 0x40) << 1) & (1 << count) - 1, count
