"""Planes to twice or half their size, with a separable filter of six taps."""

import numpy as np

from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import (
    add_saturating,
    convert,
    interleave,
    join,
    load,
    saturate,
    scratch,
    splat,
    store,
    take,
)
from imgcomp.primitives.fixed_point import rounded_shift

TAPS = 6
TAP_BITS = 8  # the taps sum to 2^TAP_BITS
_HALVING_TAPS = 2 * TAPS
_LANES = 8
_RUN = 16  # samples filtered at once


def add_doubled(small: np.ndarray, taps: np.ndarray, first_row: int, out: np.ndarray) -> None:
    """Add to `out` the rows from `first_row` on of `small`, doubled.

    Output 2i takes the taps at inputs i − 3 to i + 2, and 2i + 1 takes them reversed at i − 2 to
    i + 3. Inputs past an edge repeat it. `out` is C-ordered and a multiple of 8 wide.
    """
    top = max(first_row // 2 - 3, 0)
    needed = np.ascontiguousarray(small[top : (first_row + len(out)) // 2 + 4])
    room = max(small.shape[1], out.shape[1] // 2) + 3 * _RUN
    line, doubled = np.empty(room, np.int32), np.empty(2 * room, np.int16)
    _add_doubled(needed, taps, first_row - 2 * top, line, doubled, out)


def halved(plane: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The transpose of doubling, over 4: close to the plane whose double is nearest `plane`."""
    height, width = (plane.shape[0] + 1) // 2, (plane.shape[1] + 1) // 2
    out = np.empty((height, width + -width % _LANES), np.int16)
    line = np.empty(2 * out.shape[1] + 2 * _RUN, np.int32)
    _halve(np.ascontiguousarray(plane), taps, line, out)
    return out[:, :width]


@kernel
def _add_doubled(
    small: np.ndarray,
    taps: np.ndarray,
    first_row: int,
    line: np.ndarray,
    doubled: np.ndarray,
    out: np.ndarray,
) -> None:
    """`small` and `out` are int16, and `taps` is (TAPS,) int32.

    For each row of `out`, the int32 `line` takes the vertical pass, from place 3 on so that its
    ends can be repeated, and the int16 `doubled` takes the horizontal pass.
    """
    height, width = small.shape
    rows = scratch(TAPS, np.int64)
    for y in range(len(out)):
        centre, odd = (first_row + y) >> 1, (first_row + y) & 1
        for tap in range(TAPS):
            rows[tap] = min(max(centre + 3 - tap if odd else centre - 3 + tap, 0), height - 1)
        for start in range(0, width if width >= _RUN else 0, _RUN):
            x, sums = min(start, width - _RUN), splat(np.int32(0), _RUN)
            for tap in range(TAPS):
                sums += convert(load(small, (rows[tap], x), _RUN), np.int32) * taps[tap]
            store(line, 3 + x, rounded_shift(sums, TAP_BITS))
        for x in range(width if width < _RUN else 0):  # too narrow for a whole run
            one = splat(np.int32(0), 1)
            for tap in range(TAPS):
                one += convert(load(small, (rows[tap], x), 1), np.int32) * taps[tap]
            store(line, 3 + x, rounded_shift(one, TAP_BITS))
        line[0] = line[1] = line[2] = line[3]
        for x in range(3 + width, len(line) - _RUN, _RUN):
            store(line, x, splat(line[2 + width], _RUN))
        for x in range(0, out.shape[1] // 2, _RUN):
            even_places = odd_places = splat(np.int32(0), _RUN)
            for tap in range(TAPS):
                even_places += load(line, x + tap, _RUN) * taps[tap]
                odd_places += load(line, x + TAPS - tap, _RUN) * taps[tap]
            both = saturate(rounded_shift(join(even_places, odd_places), TAP_BITS))
            store(doubled, 2 * x, interleave(both, 2, _RUN))
        for x in range(0, out.shape[1], _LANES):
            store(out, (y, x), add_saturating(load(out, (y, x), _LANES), load(doubled, x, _LANES)))


@kernel
def _halve(plane: np.ndarray, taps: np.ndarray, line: np.ndarray, out: np.ndarray) -> None:
    """Fill the int16 `out` from the int16 `plane`. `taps` is (TAPS,) int32.

    Output i takes inputs 2i − 5 to 2i + 6, which repeat at the edges. The int32 `line` holds a row
    between the vertical and the horizontal pass, from place 5 on.
    """
    height, width = plane.shape
    rows = scratch(_HALVING_TAPS, np.int64)
    for y in range(len(out)):
        for tap in range(_HALVING_TAPS):
            rows[tap] = min(max(2 * y - 5 + tap, 0), height - 1)
        for start in range(0, width if width >= _RUN else 0, _RUN):
            x, sums = min(start, width - _RUN), splat(np.int32(0), _RUN)
            for tap in range(TAPS):  # the filter is symmetric
                upper = convert(load(plane, (rows[2 * tap], x), _RUN), np.int32)
                lower = convert(load(plane, (rows[11 - 2 * tap], x), _RUN), np.int32)
                sums += (upper + lower) * taps[tap]
            store(line, 5 + x, rounded_shift(sums, TAP_BITS + 1))
        for x in range(width if width < _RUN else 0):  # too narrow for a whole run
            one = 0
            for tap in range(TAPS):
                one += (plane[rows[2 * tap], x] + plane[rows[11 - 2 * tap], x]) * taps[tap]
            line[5 + x] = rounded_shift(one, TAP_BITS + 1)
        line[:5] = line[5]
        line[5 + width :] = line[4 + width]
        for x in range(0, out.shape[1], _LANES):
            both = splat(np.int32(0), _RUN)
            for tap in range(TAPS):  # even lanes make the sums: each tap's input, and its mirror's
                pair = load(line, 2 * x + 2 * tap, _RUN) + load(line, 2 * x + 11 - 2 * tap, _RUN)
                both += pair * taps[tap]
            store(out, (y, x), saturate(rounded_shift(take(both, 0, 2, _LANES), TAP_BITS + 1)))
