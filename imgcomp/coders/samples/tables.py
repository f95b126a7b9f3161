"""Adaptive probabilities of 32 tokens, and the numbers that tokens stand for.

Coding a token only counts it. A table's bounds follow its counts when it is refreshed.
"""

from functools import cache

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.samples.wavefront import LANES
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.shuffles import shuffler
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    clamp,
    convert,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    take,
    total,
    where_less,
)
from imgcomp.primitives.logarithms import fixed_log, fixed_logs
from imgcomp.primitives.rans import PRECISION, TOTAL

TOKENS = 32
COPY = TOKENS - 1  # the sample equals the value on offer
NUMBER_BITS = 30
EVENT = 16  # what a token adds to its count, so that a first guess can count fractions
_MOST_EVENTS = 2048  # beyond which a table's counts fade

# The raw bits after each token but COPY, when the shift is 0. The last has the whole number.
_WIDTHS = np.array([0] * 17 + [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 11, NUMBER_BITS])
_EDGES = np.r_[0, np.cumsum(1 << _WIDTHS[:-1])]
ESCAPED = int(_EDGES[-1])
TOKEN_OF = np.r_[COPY, np.arange(COPY - 1).repeat(np.diff(_EDGES)), COPY - 1].astype(
    np.uint8
)  # from −1
# Each token's least number << 8 | its raw bits as an int8. A copy has none at any shift.
MEANINGS = (np.r_[_EDGES[:-1], 0, -1] << 8 | np.r_[_WIDTHS, 128]).astype(np.int32)

# A size class is a quarter of an octave; class 16 expects an error of one step.
_CLASSES = 64  # larger ones share the tables of the last octave
_UNSHIFTED = 20  # each further octave moves one low bit of a number out of its token
_LAST_CLASS = _UNSHIFTED + 4 * NUMBER_BITS - 1
_FRACTION_CLASSES = 22  # these have two more tables, for predictions between whole numbers
_FIRST_OFFER = _CLASSES + 2 * _FRACTION_CLASSES  # each kind of offer has a table for every octave
_COPIES_IN_16 = 4, 10, 15, 12, 15, 10  # at first, for each kind of offer
TABLES = _FIRST_OFFER + len(_COPIES_IN_16) * _CLASSES // 4
_PRIOR_EVENTS, _PRIOR_OFFER_EVENTS = 96, 32

_ZERO_FILLED = [shuffler(*[TOKENS] * count, *range(TOKENS - count)) for count in (1, 2, 4, 8, 16)]
_up_1, _up_2, _up_4, _up_8, _up_16 = _ZERO_FILLED


def _first_counts(size_class: int, copies_in_16: int) -> list[int]:
    """From a law with the class's scale, and tails that fall as a fourth power."""
    scale = (4 + size_class % 4) << min(size_class // 4, _UNSHIFTED // 4)
    left = [(1 << 20) * (6 * scale) ** 4 // (6 * scale + 64 * int(edge)) ** 4 for edge in _EDGES]
    events = EVENT * (_PRIOR_OFFER_EVENTS if copies_in_16 else _PRIOR_EVENTS)
    shares = [more - fewer for more, fewer in zip(left, [*left[1:], 0], strict=True)]
    return [share * events * (16 - copies_in_16) >> 24 for share in shares] + [
        events * copies_in_16 >> 4
    ]


@cache
def initial_tables() -> np.ndarray:
    """(2, TABLES + 1, TOKENS) int16: each token's lower bound, then its count.

    The zero that starts a table also ends the one before it, since bounds wrap at TOTAL.
    """
    plain = [*range(_CLASSES), *list(range(_FRACTION_CLASSES)) * 2]
    counts = [_first_counts(size_class, 0) for size_class in plain]
    counts += [
        _first_counts(octave + 2, copies)
        for copies in _COPIES_IN_16
        for octave in range(0, _CLASSES, 4)
    ]
    tables = np.zeros((2, TABLES + 1, TOKENS), np.int16)
    tables[1, :TABLES] = counts
    _refresh_all(tables)
    return tables


@kernel
def _refresh_all(tables: np.ndarray) -> None:
    for table in range(TABLES):
        _refresh(tables[0], tables[1], table)


@inline
def classify_size(size: Vector, coarseness: int, bound: int) -> Vector:
    """The class of an expected error, given in 16ths of a unit."""
    step = 2 * bound + 1
    logs = fixed_logs(size + max(16 * step >> coarseness, 1))
    return clamp(logs + (64 * coarseness - as_int(fixed_log(step)) - 256) >> 4, 0, _LAST_CLASS)


@inline
def shifts_of(size_class: Vector) -> Vector:
    """The low bits of a number that its token leaves out."""
    return maximum(size_class - _UNSHIFTED, 0) >> 2


@inline
def plain_tables(size_class: Vector, fraction: Vector, bound: int) -> Vector:
    """For lanes with no offer. `fraction` is the prediction's, in sixteenths."""
    table = minimum(size_class, size_class & 3 | _CLASSES - 4)
    if bound:
        return table
    far = where_less(
        absolute(fraction), 6, table + _CLASSES, table + (_CLASSES + _FRACTION_CLASSES)
    )
    return where_less(
        table, _FRACTION_CLASSES, where_less(absolute(fraction), 3, table, far), table
    )


@inline
def offer_tables(size_class: Vector, kind: Vector) -> Vector:
    return _FIRST_OFFER + (kind - 1) * (_CLASSES // 4) + (minimum(size_class, _CLASSES - 1) >> 2)


@inline
def count_tokens(counts: np.ndarray, places: np.ndarray, lanes: int) -> None:
    """Of the lanes whose bits are set, given their flat places in (tables, TOKENS) `counts`."""
    for lane in range(LANES):
        store(
            counts,
            (0, places[lane]),
            load(counts, (0, places[lane]), 1) + (lanes >> lane & 1) * EVENT,
        )


@inline
def refresh_one(tables: np.ndarray, places: np.ndarray, lanes: int, step: int) -> None:
    """The table of one of the `lanes`, which take turns; so each as often as it is used."""
    turn = 5 * step + (step >> 3) & LANES - 1
    lane = turn + trailing_zeros((lanes | lanes << LANES) >> turn) & LANES - 1
    _refresh(tables[0], tables[1], places[lane] // TOKENS)


@inline
def _refresh(bounds: np.ndarray, counts: np.ndarray, table: int) -> None:
    """Share the slots out by the counts, one at least to each token, and let old counts fade."""
    own = convert(convert(load(counts, table, TOKENS), np.uint16), np.int32)
    zero = splat(np.int32(0), TOKENS)
    sums = own + _up_1(own, zero)
    sums += _up_2(sums, zero)
    sums += _up_4(sums, zero)
    sums += _up_8(sums, zero)
    sums += _up_16(sums, zero)
    events = as_int(total(take(sums, COPY, 1, 1)))
    scale = np.uint32(TOTAL - TOKENS << PRECISION) // np.uint32(events + 1)
    store(bounds, table, convert(((sums - own) * scale >> PRECISION) + lane_numbers(own), np.int16))
    if events > EVENT * _MOST_EVENTS:
        store(counts, table, convert(own - (own + 3 >> 2), np.int16))
