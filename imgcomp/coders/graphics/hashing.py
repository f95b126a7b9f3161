"""Keys for the tables, and the small arithmetic on bits that features are made with.

A key is an int64 that wraps. Its upper bits are the best mixed, so places and checks use those.
"""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import Vector, mask_less

MULTIPLIER = 0x2545F4914F6CDD1D


@inline
def mix(key: int, value: int) -> int:
    """A key for `value` in the context `key`."""
    return ((key ^ key >> 29) + value + 1) * MULTIPLIER


@inline
def place_of(key: int, table: np.ndarray) -> np.uint64:
    """The key's highest bits, for a table whose length is a power of two."""
    return np.uint64(key) >> np.uint64(leading_zeros(len(table)) + 1)


@inline
def bit_length(value: int) -> int:
    """Of a number that is not negative."""
    return 64 - as_int(leading_zeros(value))


@inline
def scale_of(size: int) -> int:
    """0 to 15, for a size that is not negative: itself up to 4, then by half octaves from 4 to 32,
    and then by octaves."""
    if size < 4:
        return size
    length = bit_length(size)
    return 2 * length - 2 + (size >> length - 2 & 1) if size < 32 else min(length + 4, 15)


@inline
def mask_equal(vector: Vector, value: int | Vector) -> int:
    """An int64 whose bit i says whether unsigned lane i equals `value`."""
    return mask_less(vector ^ value, 1)
