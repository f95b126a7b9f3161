"""A scan's bytes in a file have a zero after each FF, and restart markers between intervals."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import load, mask_less, splat, store

OVERRUN = 32  # bytes that a target must have to spare, as copies go a vector at a time
LONGEST_RESTART = 257  # bytes, with its fill bytes
_FIRST_RESTART = 0xD0


@kernel
def unstuff(data: np.ndarray, plain: np.ndarray, ends: np.ndarray, fill_bytes: np.ndarray) -> int:
    """Copy a scan from the start of `data`, and note where in `plain` each interval ends.

    Returns how many intervals come before another marker or the end of either array.
    """
    source = target = 0
    for interval in range(len(ends)):
        while True:
            limit = min(len(data), source + len(plain) - OVERRUN - target)
            copied = _copy_to_ff(data, source, limit, plain, target)
            source, target = source + copied, target + copied
            if source + 1 >= len(data) or source == limit or data[source + 1]:
                break
            plain[target] = 0xFF
            source, target = source + 2, target + 1
        ends[interval], marker = target, source
        while marker < min(len(data), source + LONGEST_RESTART - 1) and data[marker] == 0xFF:
            marker += 1
        is_restart = source < marker < len(data) and data[marker] == _FIRST_RESTART + (interval & 7)
        if not is_restart or interval + 1 == len(ends):
            return interval + 1
        fill_bytes[interval], source = marker - source - 1, marker + 1
    return 0


@kernel
def stuff(
    plain: np.ndarray, ends: np.ndarray, interval: int, fill_bytes: np.ndarray, data: np.ndarray
) -> int:
    """Undo `unstuff` for a piece of a scan that starts in `interval`, and return its size.

    `ends` are those of the intervals that end in the piece.
    """
    source = target = 0
    for index in range(len(ends) + 1):
        end = ends[index] if index < len(ends) else len(plain)
        while source < end:
            copied = _copy_to_ff(plain, source, end, data, target)
            source, target = source + copied, target + copied
            if source < end:
                data[target], data[target + 1] = 0xFF, 0
                source, target = source + 1, target + 2
        if index < len(ends) and interval + index + 1 < len(fill_bytes):
            for _ in range(fill_bytes[interval + index] + 1):
                data[target] = 0xFF
                target += 1
            data[target] = _FIRST_RESTART + (interval + index & 7)
            target += 1
    return target


@kernel
def stuffed_size(plain: np.ndarray, fill_bytes: np.ndarray) -> int:
    """Of a whole scan."""
    size = len(plain)
    for index in range(len(plain)):
        size += plain[index] == 0xFF
    for interval in range(len(fill_bytes) - 1):
        size += fill_bytes[interval] + 2
    return size


@inline
def _copy_to_ff(source: np.ndarray, start: int, limit: int, target: np.ndarray, at: int) -> int:
    """Copy source[start:limit] up to its first FF, and return how many bytes that is."""
    count = 0
    while start + count + OVERRUN <= limit:
        vector = load(source, start + count, OVERRUN)
        store(target, at + count, vector)
        found = mask_less(splat(np.uint8(0xFE), OVERRUN), vector)
        if found:
            return count + trailing_zeros(found)
        count += OVERRUN
    while start + count < limit and source[start + count] != 0xFF:
        target[at + count] = source[start + count]
        count += 1
    return count
