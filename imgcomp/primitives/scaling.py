"""Planes to twice or half their size, with a separable filter of six taps."""

import numpy as np

from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.shuffles import shuffler
from imgcomp.jit.vectors import (
    Vector,
    add_saturating,
    convert,
    interleave,
    join,
    load,
    mask_less,
    pair_products,
    reinterpret,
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
_DOUBLED_RUN = 2 * _RUN
# Rows are paired in this order of columns, which moves none between the halves of a register.
_COLUMNS = 0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15
_zipped = shuffler(*(column + row for column in _COLUMNS for row in (0, _RUN)))
_in_order = shuffler(*_COLUMNS)

_Pairs = tuple[Vector, Vector, Vector]  # of taps, as `_pair` makes them


def add_doubled(small: np.ndarray, taps: np.ndarray, first_row: int, out: np.ndarray) -> None:
    """Add to `out` the rows from `first_row` on of `small`, doubled.

    Output 2i takes the taps at inputs i − 3 to i + 2, and 2i + 1 takes them reversed at i − 2 to
    i + 3. Inputs past an edge repeat it. `out` is C-ordered and a multiple of 8 wide.
    """
    top = max(first_row // 2 - 3, 0)
    needed = small[top : (first_row + len(out)) // 2 + 4]
    if needed.shape[1] < _RUN:
        needed = needed.take(range(_RUN), axis=1, mode="clip")
    line = np.empty((2, max(needed.shape[1], out.shape[1] // 2) + 4 * _RUN), np.int16)
    _add_doubled(np.ascontiguousarray(needed), taps, first_row - 2 * top, line, out)


def halved(plane: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The transpose of doubling, over 4: close to the plane whose double is nearest `plane`."""
    height, width = (plane.shape[0] + 1) // 2, (plane.shape[1] + 1) // 2
    out = np.empty((height, width + -width % _LANES), np.int16)
    line = np.empty(2 * out.shape[1] + 2 * _RUN, np.int32)
    _halve(np.ascontiguousarray(plane), taps, line, out)
    return out[:, :width]


@kernel
def _add_doubled(
    small: np.ndarray, taps: np.ndarray, first_row: int, line: np.ndarray, out: np.ndarray
) -> None:
    """`taps` is (TAPS,) int32, and the other arrays int16. `small` is at least _RUN wide.

    For each row of `out`, `line` takes the vertical pass. Its two rows are the low and the high 16
    bits of that; in real pictures the high ones are 0.
    """
    forward = _pair(taps[0], taps[1]), _pair(taps[2], taps[3]), _pair(taps[4], taps[5])
    backward = _pair(taps[5], taps[4]), _pair(taps[3], taps[2]), _pair(taps[1], taps[0])
    rows, edge = scratch(TAPS, np.int64), scratch(_DOUBLED_RUN, np.int16)
    low_bits, high_bits = line[0], line[1]
    for y in range(len(out)):
        centre, odd = (first_row + y) >> 1, (first_row + y) & 1
        for tap in range(TAPS):
            rows[tap] = min(max(centre + 3 - tap if odd else centre - 3 + tap, 0), len(small) - 1)
        is_wide = _fill_line(small, rows, forward, 0, low_bits)
        if is_wide:
            _fill_line(small, rows, forward, 16, high_bits)
        for x in range(0, out.shape[1], _DOUBLED_RUN):
            sums = _doubled_sums(low_bits, _RUN - 3 + (x >> 1), forward, backward)
            if is_wide:
                sums += _doubled_sums(high_bits, _RUN - 3 + (x >> 1), forward, backward) << 16
            doubled = _dealt(rounded_shift(sums, TAP_BITS))
            if x + _DOUBLED_RUN <= out.shape[1]:
                store(out, (y, x), add_saturating(load(out, (y, x), _DOUBLED_RUN), doubled))
                continue
            store(edge, 0, doubled)
            for place in range(x, out.shape[1], _LANES):
                part = load(edge, place - x, _LANES)
                store(out, (y, place), add_saturating(load(out, (y, place), _LANES), part))


@inline
def _fill_line(
    small: np.ndarray, rows: np.ndarray, taps: _Pairs, shift: int, line: np.ndarray
) -> bool:
    """The vertical pass over 2^shift, rounded and wrapped, from place _RUN on, with its ends
    repeated. Returns whether the pass outgrows an int16."""
    width, reach = small.shape[1], splat(np.int32(0), _RUN)
    places = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    for start in range(0, width, _RUN):
        x, sums = min(start, width - _RUN), splat(np.int32(0), _RUN)
        for pair in range(TAPS // 2):
            upper = load(small, (places[2 * pair], x), _RUN)
            both = _zipped(upper, load(small, (places[2 * pair + 1], x), _RUN))
            sums += pair_products(both, join(taps[pair], taps[pair]))
        sums = rounded_shift(sums, TAP_BITS)
        reach = reach | sums + 32768
        bits = convert(rounded_shift(sums, shift), np.int16)
        store(line, _RUN + x, _in_order(bits, bits))
    store(line, 0, splat(line[_RUN], _RUN))
    for x in range(_RUN + width, len(line) - _RUN, _RUN):
        store(line, x, splat(line[_RUN + width - 1], _RUN))
    return mask_less(splat(np.uint32(65535), _RUN), reinterpret(reach, np.uint32)) != 0


@inline
def _pair(first: int, second: int) -> Vector:
    """Two taps by turns, in _RUN int16 lanes."""
    return take(join(splat(np.int16(first), 1), splat(np.int16(second), 1)), 0, 1, _RUN)


@inline
def _doubled_sums(line: np.ndarray, x: int, forward: _Pairs, backward: _Pairs) -> Vector:
    """32 outputs whose taps start at x: every fourth from the first, from the second, and so on."""
    early = join(_filtered(line, x, forward), _filtered(line, x + 1, backward))
    return join(early, join(_filtered(line, x + 1, forward), _filtered(line, x + 2, backward)))


@inline
def _dealt(values: Vector) -> Vector:
    """What `_doubled_sums` gives as int16, in order. Two steps make better code than one."""
    early = interleave(saturate(take(values, 0, 1, _RUN)), 2, _LANES)
    late = interleave(saturate(take(values, _RUN, 1, _RUN)), 2, _LANES)
    return reinterpret(interleave(reinterpret(join(early, late), np.int32), 2, _LANES), np.int16)


@inline
def _filtered(line: np.ndarray, x: int, taps: _Pairs) -> Vector:
    """The int32 sums of the taps laid from x, from x + 2, and so on to x + 14."""
    sums = pair_products(load(line, x, _RUN), taps[0])
    sums += pair_products(load(line, x + 2, _RUN), taps[1])
    return sums + pair_products(load(line, x + 4, _RUN), taps[2])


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
