"""What followed a context before: in this tile, and in the pictures that a model was trained on.

A *slot* is a value above 24 bits of its key, as a check, and a byte of confidence. A dictionary's
*entry* is 13 bits of check, 3 of confidence, and the value's number in 16. Both are recalled as
value << 8 | confidence, where a confidence of 0 means that nothing is known.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.graphics.arithmetic import bits_spent
from imgcomp.coders.graphics.hashing import mask_equal, place_of
from imgcomp.coders.graphics.state import (
    BUCKET,
    CONTEXTS,
    LOG_COST,
    LOG_VALUE,
    RECOLLECTIONS,
    State,
)
from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import load

VALUE_BITS = 16
CONFIDENCE_BITS = 3
CHECK_SHIFT = VALUE_BITS + CONFIDENCE_BITS
MOST_CONFIDENCE = (1 << CONFIDENCE_BITS) - 1
# A slot's confidence after its value was right, or wrong. At 0 the new value takes over. A key's
# first value starts at 2, and one that has ousted another at 1.
_AFTER_RIGHT = np.array([2, 3, 4, 5, 5, 6, 7, 7], np.int64)
_AFTER_WRONG = np.array([2, 1, 1, 1, 1, 3, 3, 5], np.int64)
_STEADY = 5


@inline
def recall(state: State, key: int) -> int:
    slot = state.slots[place_of(key, state.slots)]
    is_own = (slot ^ key >> 8) & 0xFFFFFF00 == 0
    return (slot >> 24 & 0xFFFFFFFF00 | slot & MOST_CONFIDENCE) if is_own else 0


@inline
def remember(state: State, key: int, recalled: int, value: int) -> None:
    """`recalled` is what `recall` gave for this key."""
    confidence = np.uint64(recalled & MOST_CONFIDENCE)
    is_right = recalled >> 8 == value
    kept = recalled >> 8 if as_int(confidence) >= _STEADY else value
    updated = _AFTER_RIGHT[confidence] if is_right else _AFTER_WRONG[confidence]
    slot = kept << 32 | key >> 8 & 0xFFFFFF00 | updated
    state.slots[place_of(key, state.slots)] = slot


def bucket_and_check(key: Any, buckets: int) -> tuple[Any, Any]:
    """Where a dictionary keeps a key. `key` is a number, or in Python an array of them."""
    return (key >> 40 & 0xFFFFFF) * buckets >> 24, key >> 27 & (1 << 32 - CHECK_SHIFT) - 1


_bucket_and_check = inline(bucket_and_check)


@inline
def look_up(state: State, key: int) -> int:
    """Like `recall`, in the dictionary."""
    entries = state.weights.entries
    if len(entries) == 0:
        return 0
    bucket, check = _bucket_and_check(key, len(entries))
    matches = mask_equal(load(entries, bucket, BUCKET) >> CHECK_SHIFT, check)
    entry = as_int(entries[np.uint64(bucket), np.uint64(trailing_zeros(matches | 1 << BUCKET - 1))])
    value = as_int(state.weights.values[np.uint64(entry & (1 << VALUE_BITS) - 1)])
    return (value << 8 | entry >> VALUE_BITS & MOST_CONFIDENCE) if matches else 0


@inline
def is_logging(state: State) -> bool:
    return state.registers[RECOLLECTIONS] < len(state.logs.recollections)


@inline
def log_recollection(state: State, keys: tuple[int, ...], value: int, since: int) -> None:
    """Note that `value` followed each of `keys`, and cost what was spent `since`."""
    entry = state.logs.recollections[np.uint64(state.registers[RECOLLECTIONS])]
    state.registers[RECOLLECTIONS] += 1
    for index in range(CONTEXTS):
        entry[index] = keys[index] if index < len(keys) else 0
    entry[LOG_VALUE], entry[LOG_COST] = value, bits_spent(state) - since
