"""Keys for the tables, and the small arithmetic on bits that features are made with.

A key is any 64 bits, as an int64. Places and checks use the upper ones, which are best mixed.
"""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import Vector, mask_less

MULTIPLIER = 0x2545F4914F6CDD1D


@inline
def multiply_add(first: int, second: int, addend: int) -> int:
    """Wrapping, which only unsigned numbers do: numba leaves signed overflow undefined."""
    return as_int(np.uint64(first) * np.uint64(second) + np.uint64(addend))


@inline
def mix(key: int, value: int) -> int:
    """A key for `value` in the context `key`."""
    turned = as_int(np.uint64(key) >> np.uint64(29)) | key << 35
    return multiply_add(multiply_add(value, 1, turned), MULTIPLIER, MULTIPLIER)


@inline
def place_of(key: int, table: np.ndarray) -> np.uint64:
    """The key's highest bits, for a table whose length is a power of two."""
    return np.uint64(key) >> np.uint64(leading_zeros(len(table)) + 1)


@inline
def bit_length(value: int) -> int:
    """Of a number that is not negative."""
    return 64 - leading_zeros(as_int(value))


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
