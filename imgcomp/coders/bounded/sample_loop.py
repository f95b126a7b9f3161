"""The sample loop, one kernel for both directions.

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
    code_adaptive_flag,
    code_number,
    floor_log2,
    initial_flags,
    initial_tables,
    learn_flag,
)
from imgcomp.formats.fields import Buffer
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import absolute, load, mask_less, splat, store, total
from imgcomp.primitives.rans import Stream, check_finished, code_bits, finish, reading, writing

_ABOVE, _BELOW, _SIDE = 2, 1, 3  # the margins of a plane
_INSIDE = np.s_[1:, _ABOVE:-_BELOW, _SIDE:-_SIDE]
_MOST_SYMBOLS_PER_SAMPLE, _SYMBOLS_PER_PLANE = 7, 3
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


def encode_planes(samples: np.ndarray, limits: list[Limits]) -> bytes:
    """Code (C, H, W) samples."""
    channels, height, width = samples.shape
    planes = _blank_planes(channels, height, width)
    planes[_INSIDE] = samples
    stream = writing(samples.size * _MOST_SYMBOLS_PER_SAMPLE + channels * _SYMBOLS_PER_PLANE)
    _code_planes(stream, planes, limits, _find_related(planes[_INSIDE]))
    return finish(stream)


def decode_planes(data: Buffer, height: int, width: int, limits: list[Limits]) -> np.ndarray:
    planes, stream = _blank_planes(len(limits), height, width), reading(data)
    _code_planes(stream, planes, limits, [None] * len(limits))
    check_finished(stream)
    return planes[_INSIDE]


def _blank_planes(channels: int, height: int, width: int) -> np.ndarray:
    """Plane 0 stays zero, and stands in for the channels before the first."""
    return np.zeros((channels + 1, _ABOVE + height + _BELOW, width + 2 * _SIDE), np.int32)


def _find_related(planes: np.ndarray) -> list[int]:
    """Whether each plane gets smoother when the one before it is subtracted."""
    slopes = np.diff(planes[:, ::8])
    alone, together = np.abs(slopes[1:]), np.abs(slopes[1:] - slopes[:-1])
    return [0, *map(int, together.sum(axis=(1, 2)) < alone.sum(axis=(1, 2)))]


def _code_planes(
    stream: Stream, planes: np.ndarray, limits: list[Limits], related: list[int] | list[None]
) -> None:
    errors, tables = np.zeros(planes.shape, np.int32), initial_tables().copy()
    for channel, (top, bound) in enumerate(limits):
        copy_rates = initial_flags(_PATTERNS, _COPYING_PAYS)
        state = _AdaptiveState(initial_filters(), tables, initial_flags(_RUN_FLAG + 1), copy_rates)
        _code_plane(stream, state, planes, errors, channel, top, bound, related[channel])


@kernel
def _code_plane(
    stream: Stream,
    state: _AdaptiveState,
    planes: np.ndarray,
    errors: np.ndarray,
    channel: int,
    top: int,
    bound: int,
    related: int | None,
) -> None:
    """Read a plane if `related` is None. Else write it, leaving what the reader will get.

    `planes` and `errors` are (channels + 1, H + 3, W + 6) int32, margins included; this channel is
    row `channel + 1`. Samples run from 0 to `top`. Predictions, errors and expected sizes are in
    16ths.
    """
    own, before, own_errors = planes[channel + 1], planes[channel], errors[channel + 1]
    two_before = planes[channel - 1 if channel > 1 else channel]
    base = planes[channel * code_bits(stream, 1 if channel else 0, related)]
    bottom, right = own.shape[0] - _BELOW, own.shape[1] - _SIDE
    # The first sample is exact, and so then is a flat plane.
    first = _code_exactly(stream, top, None if related is None else at(own, _ABOVE, _SIDE))
    own[:_ABOVE] = first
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
                and _is_level(own, y - 1, x, west, 0)
                and code_adaptive_flag(
                    stream,
                    state.flags,
                    _RUN_FLAG,
                    None if related is None else _is_level(own, y, x, west, bound),
                )
            ):
                store(own, (y, x), splat(np.int32(west), _RUN))
                x += _RUN
                continue

            original = None if related is None else at(own, y, x)
            value, miss, pattern, other, copying = -1, 0, 0, 0, False
            if repetitive:
                pattern = _equalities(own, before, y, x)
                other = north if north != west else at(own, y - 1, x + 1)
                copying = at(state.copy_rates, pattern, 0) > _COPYING_PAYS
            if copying:
                value = _code_copy(stream, state.flags, 2 * pattern, west, bound, original)
                if value < 0 and other != west:
                    value = _code_copy(stream, state.flags, 2 * pattern + 1, other, bound, original)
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
                value = _code_error(
                    stream, table, size_class, adapts_all, prediction, top, bound, original
                )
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
def _code_exactly(stream: Stream, top: int, value: int | None) -> int:
    """A value up to `top` in raw bits; in two pieces, since one holds at most 15."""
    width = floor_log2(top | 1) + 1
    high = code_bits(stream, width - 1, None if value is None else value >> 1)
    return min(high << 1 | code_bits(stream, 1, None if value is None else value & 1), top)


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
def _is_level(plane: np.ndarray, y: int, x: int, level: int, bound: int) -> bool:
    """Whether the _RUN samples from [y, x] on are all within `bound` of `level`."""
    offsets = load(plane, (y, x), _RUN) - level
    return mask_less(absolute(offsets), bound + 1) == (1 << _RUN) - 1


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
def _code_copy(
    stream: Stream, flags: np.ndarray, row: int, neighbour: int, bound: int, original: int | None
) -> int:
    """The neighbour if it is near enough, or else −1."""
    is_near = None if original is None else abs(original - neighbour) <= bound
    return neighbour if code_adaptive_flag(stream, flags, row, is_near) else -1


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
def _code_error(
    stream: Stream,
    table: np.ndarray,
    size_class: int,
    learning: bool,
    prediction: int,
    top: int,
    bound: int,
    original: int | None,
) -> int:
    """Code the steps from `prediction`, in 16ths, to the original, and return where they lead.

    Steps are numbered 0, 1, −1, 2, ..., the likelier side first, until one side leaves 0..top;
    the numbers after that all go to the other side.
    """
    predicted = prediction + 8 >> FRACTION_BITS
    likelier = prediction - (predicted << FRACTION_BITS) >> 63 | 1  # the sign, with 0 as +1
    room = _steps(min(predicted, top - predicted), bound)
    if original is None:
        number = code_number(stream, table, size_class, learning, None)
        if number > 2 * room:
            steps = number - room if 2 * predicted < top else room - number
        else:
            steps = (number + 1 >> 1) * (likelier if number & 1 else -likelier)
    else:
        distance = _steps(abs(original - predicted), bound)
        steps = distance * (original - predicted >> 63 | 1)
        number = room + distance if distance > room else 2 * distance - (steps * likelier > 0)
        code_number(stream, table, size_class, learning, number)
    return min(max(predicted + steps * (2 * bound + 1), 0), top)


@inline
def _steps(distance: int, bound: int) -> int:
    """A distance in quantiser steps of 2·bound + 1, rounded to the nearest."""
    if bound == 0:
        return distance
    return (distance + bound) // (2 * bound + 1)
