"""The sample loop.

A sample is coded in the first of three ways that applies: in a run across a flat area; as a copy
of a neighbour, where copies have been the rule; or as a quantised error of prediction.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.bounded.prediction import (
    FRACTION_BITS,
    Filters,
    Observation,
    at,
    correction,
    expected_size,
    gather_features,
    gather_taps,
    initial_filters,
    learn,
    no_observation,
)
from imgcomp.coders.bounded.probabilities import (
    CERTAIN,
    classify_size,
    floor_log2,
    initial_flags,
    initial_tables,
    learn_flag,
    read_flag,
    read_number,
)
from imgcomp.formats.fields import Buffer
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import absolute, load, mask_less, splat, store, total
from imgcomp.primitives.rans import Stream, check_finished, code_bits, reading

_ABOVE, _BELOW, _SIDE = 2, 1, 3  # the margins of a plane
_RUN = 16  # samples, which one vector compares and stores
_PATTERNS = 256  # of the eight bits that `_equalities` gives
_RUN_FLAG = 2 * _PATTERNS
_COPYING_PAYS = CERTAIN // 8 * 7  # copies are offered where they were right more often than this
_COPY_RATE_MEMORY = 32  # short, since text and photographs may share a plane
_REPEAT_SHARE = 4  # a row is repetitive if one sample in this many repeats its neighbours
_WARM_UP = 1 << 14  # after this many predictions, tables and sizes learn from only one in four
_SMALL_SIZE_CLASSES = 16  # in which it matters how near a prediction is to a whole number


class Limits(NamedTuple):
    """A plane's samples run from 0 to `top`, and may each be changed by `bound`."""

    top: int
    bound: int


class _AdaptiveState(NamedTuple):
    filters: Filters
    tables: np.ndarray  # int32 (size classes, variants, 40): probability tables of residuals
    flags: np.ndarray  # for each pattern its two copies, then the run
    copy_rates: np.ndarray  # for each pattern, how often a copy would have been right


def decode_planes(data: Buffer, height: int, width: int, limits: list[Limits]) -> np.ndarray:
    """As (C, H, W). One more plane, of zeros, stands in for the channels before the first."""
    planes = np.zeros((len(limits) + 1, _ABOVE + height + _BELOW, width + 2 * _SIDE), np.int32)
    stream, errors, tables = reading(data), np.zeros_like(planes), initial_tables().copy()
    for channel, (top, bound) in enumerate(limits):
        copy_rates = initial_flags(_PATTERNS, _COPYING_PAYS)
        state = _AdaptiveState(initial_filters(), tables, initial_flags(_RUN_FLAG + 1), copy_rates)
        _read_plane(stream, state, planes, errors, channel, top, bound)
    check_finished(stream)
    return planes[1:, _ABOVE:-_BELOW, _SIDE:-_SIDE]


@kernel
def _read_plane(
    stream: Stream,
    state: _AdaptiveState,
    planes: np.ndarray,
    errors: np.ndarray,
    channel: int,
    top: int,
    bound: int,
) -> None:
    """`planes` and `errors` are (channels + 1, H + 3, W + 6) int32, margins included.

    This channel is row `channel + 1`. Predictions, errors and expected sizes are in 16ths.
    """
    own, before, own_errors = planes[channel + 1], planes[channel], errors[channel + 1]
    two_before = planes[channel - 1 if channel > 1 else channel]
    base = planes[channel * code_bits(stream, 1 if channel else 0, None)]
    bottom, right = own.shape[0] - _BELOW, own.shape[1] - _SIDE
    # The first sample is exact, and so then is a flat plane.
    high = code_bits(stream, floor_log2(top | 1), None)
    own[:_ABOVE] = min(high << 1 | code_bits(stream, 1, None), top)
    step, recent, predictions, previous = 2 * bound + 1, 0, 0, no_observation()
    per_step = (1 << 22) // step  # a reciprocal, which spares a division at each sample

    for y in range(_ABOVE, bottom):
        own[y, :_SIDE], own_errors[y, :_SIDE] = own[y - 1, _SIDE], own_errors[y - 1, _SIDE]
        x, repetitive = _SIDE, _is_repetitive(own, y - 1)
        while x < right:
            west, north = at(own, y, x - 1), at(own, y - 1, x)
            if (
                repetitive
                and (x - _SIDE) % _RUN == 0
                and x + _RUN <= right
                and _is_level(own, y - 1, x, west)
                and read_flag(stream, state.flags, _RUN_FLAG)
            ):
                store(own, (y, x), splat(np.int32(west), _RUN))
                x += _RUN
                continue

            value, miss, pattern, other, copying = -1, 0, 0, 0, False
            if repetitive:
                pattern = _equalities(own, before, y, x)
                other = north if north != west else at(own, y - 1, x + 1)
                copying = at(state.copy_rates, pattern, 0) > _COPYING_PAYS
            if copying and read_flag(stream, state.flags, 2 * pattern):
                value = west
            elif copying and other != west and read_flag(stream, state.flags, 2 * pattern + 1):
                value = other
            if value < 0:
                # Activity and learning both lag by a sample, so that the CPU need not await them.
                octave = floor_log2((previous.activity * per_step >> 22) + 1)
                guess, taps = gather_taps(own, base, before, two_before, y, x)
                prediction = (guess << FRACTION_BITS) + correction(state.filters, octave, taps)
                prediction = min(max(prediction, 0), top << FRACTION_BITS)
                slopes = absolute(taps)
                features = gather_features(
                    errors, channel, y, x, slopes, previous.activity, recent >> 4
                )
                size = expected_size(state.filters, features)
                adapts_all = predictions < _WARM_UP or predictions & 3 == 0
                learn(state.filters, previous, step, adapts_all)
                size_class = classify_size(size * per_step >> 20)
                table = state.tables[
                    np.uint64(size_class), _variant(size_class, copying, prediction, bound)
                ]
                number = read_number(stream, table, size_class, adapts_all)
                value = _sample_of(number, prediction, top, bound)
                error = (value << FRACTION_BITS) - prediction
                previous = Observation(octave, taps, total(slopes) + 0, features, size, error)
                miss = abs(error)
                recent += miss - (recent >> 4)  # 16 times a running mean
                predictions += 1
            if repetitive:
                learn_flag(
                    state.copy_rates, pattern, (value == west) | (value == other), _COPY_RATE_MEMORY
                )
            own[np.uint64(y), np.uint64(x)], own_errors[np.uint64(y), np.uint64(x)] = value, miss
            x += 1
        own[y, right:], own_errors[y, right:] = own[y, right - 1], own_errors[y, right - 1]
    for x in range(own.shape[1]):
        own[bottom, x] = own[bottom - 1, x]


@inline
def _is_repetitive(plane: np.ndarray, y: int) -> bool:
    """Whether enough of a row repeats its neighbours to look for runs and copies in the next."""
    repeats, width = 0, plane.shape[1] - 2 * _SIDE
    for column in range(width):
        x = _SIDE + column
        repeats += (at(plane, y, x) == at(plane, y, x - 1)) & (
            at(plane, y, x) == at(plane, y - 1, x)
        )
    return repeats * _REPEAT_SHARE >= width


@inline
def _is_level(plane: np.ndarray, y: int, x: int, level: int) -> bool:
    """Whether the _RUN samples from [y, x] on all equal `level`."""
    offsets = load(plane, (y, x), _RUN) - level
    return mask_less(absolute(offsets), 1) == (1 << _RUN) - 1


@inline
def _equalities(own: np.ndarray, before: np.ndarray, y: int, x: int) -> int:
    """A byte that says which neighbours are equal: the context for copying one of them."""
    west, north, corner = at(own, y, x - 1), at(own, y - 1, x), at(own, y - 1, x - 1)
    return (
        (west == north)
        | (west == corner) << 1
        | (north == corner) << 2
        | (north == at(own, y - 1, x + 1)) << 3
        | (west == at(own, y, x - 2)) << 4
        | (north == at(own, y - 2, x)) << 5
        | (at(before, y, x) == at(before, y, x - 1)) << 6
        | (at(before, y, x) == at(before, y - 1, x)) << 7
    )


@inline
def _variant(size_class: int, copying: bool, prediction: int, bound: int) -> np.uint64:
    """Which of a size class's three tables to use.

    2 follows a refused copy, which rules values out. 1 is for a prediction between two whole
    numbers, which makes both likely; that shows only in exact coding with small errors. 0 is for
    the rest.
    """
    is_between = prediction - 4 & 15 <= 8  # its fraction is from 4/16 to 12/16
    matters = (size_class < _SMALL_SIZE_CLASSES) & (bound == 0)  # `&` makes no branch
    return np.uint64(2 if copying else (is_between & matters) + 0)


@inline
def _sample_of(number: int, prediction: int, top: int, bound: int) -> int:
    """Where a number of steps leads from `prediction`, which is in 16ths.

    Steps are numbered 0, 1, −1, 2, ..., the likelier side first, until one side leaves 0..top;
    the numbers after that all go to the other side.
    """
    predicted = prediction + 8 >> FRACTION_BITS
    likelier = prediction - (predicted << FRACTION_BITS) >> 63 | 1  # the sign, with 0 as +1
    room = min(predicted, top - predicted)
    if bound:
        room = (room + bound) // (2 * bound + 1)
    if number > 2 * room:
        steps = number - room if 2 * predicted < top else room - number
    else:
        steps = (number + 1 >> 1) * (likelier if number & 1 else -likelier)
    return min(max(predicted + steps * (2 * bound + 1), 0), top)
