"""Planes to twice or half their size, with a separable filter of six taps."""

import numpy as np

from imgcomp.kernels.jit import kernel
from imgcomp.kernels.vectors import (
    add_saturating,
    convert,
    interleave,
    join,
    load,
    saturate,
    splat,
    store,
    take,
)
from imgcomp.stages.layers import rounded_shift

TAPS = 6
TAP_BITS = 8
_LANES = 8
_PAIRS = _LANES // 2


def add_doubled(small: np.ndarray, taps: np.ndarray, first_row: int, out: np.ndarray) -> None:
    """Add to `out` the rows from `first_row` on of `small`, doubled.

    Output 2i takes the taps at inputs i − 3 to i + 2, and 2i + 1 takes them reversed at i − 2 to
    i + 3. Inputs past an edge repeat it. `out` is C-ordered and a multiple of 8 wide.
    """
    top = max(first_row // 2 - 3, 0)
    needed = small[top : (first_row + len(out)) // 2 + 4]
    spare = max(out.shape[1] // 2 - small.shape[1], 0) + 3 * _LANES
    wide = np.pad(needed, ((0, 0), (3, spare)), "edge")
    _add_doubled(wide, taps, first_row - 2 * top, np.empty(wide.shape[1], np.int32), out)


def halved(plane: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The transpose of doubling, over 4: close to the plane whose double is nearest `plane`."""
    height, width = (plane.shape[0] + 1) // 2, (plane.shape[1] + 1) // 2
    out = np.empty((height, width + -width % _LANES), np.int16)
    wide = np.pad(plane, ((0, 0), (5, 5 * _LANES)), "edge")
    both = np.column_stack([taps, taps[::-1]]).ravel()
    _halve(wide, both, np.empty(wide.shape[1], np.int32), out)
    return out[:, :width]


@kernel
def _add_doubled(
    wide: np.ndarray, taps: np.ndarray, first_row: int, line: np.ndarray, out: np.ndarray
) -> None:
    for y in range(len(out)):
        centre, odd = (first_row + y) >> 1, (first_row + y) & 1
        for x in range(0, out.shape[1] // 2 + _LANES + 4, _LANES):
            sums = splat(np.int32(0), _LANES)
            for tap in range(TAPS):
                row = min(max(centre + 3 - tap if odd else centre - 3 + tap, 0), len(wide) - 1)
                sums += convert(load(wide, (row, x), _LANES), np.int32) * taps[tap]
            store(line, x, rounded_shift(sums, TAP_BITS))
        for x in range(0, out.shape[1], _LANES):
            evens = odds = splat(np.int32(0), _PAIRS)
            for tap in range(TAPS):
                evens += load(line, x // 2 + tap, _PAIRS) * taps[tap]
                odds += load(line, x // 2 + TAPS - tap, _PAIRS) * taps[tap]
            both = saturate(rounded_shift(interleave(join(evens, odds), 2, _PAIRS), TAP_BITS))
            store(out, (y, x), add_saturating(load(out, (y, x), _LANES), both))


@kernel
def _halve(wide: np.ndarray, taps: np.ndarray, line: np.ndarray, out: np.ndarray) -> None:
    for y in range(len(out)):
        for x in range(0, 2 * out.shape[1] + 2 * _LANES, _LANES):
            sums = splat(np.int32(0), _LANES)
            for tap in range(2 * TAPS):
                row = min(max(2 * y - 5 + tap, 0), len(wide) - 1)
                sums += convert(load(wide, (row, x), _LANES), np.int32) * taps[tap]
            store(line, x, rounded_shift(sums, TAP_BITS + 1))
        for x in range(0, out.shape[1], _LANES):
            sums = splat(np.int32(0), _LANES)
            for tap in range(2 * TAPS):
                sums += take(load(line, 2 * x + tap, 16), 0, 2, _LANES) * taps[tap]
            store(out, (y, x), saturate(rounded_shift(sums, TAP_BITS + 1)))
