"""Two linear filters that learn as they go: one predicts a sample, the other its error's size.

Predictions and errors have 4 fraction bits, and weights 28. Sums wrap at 32 bits, which costs only
compression: the results are clamped.
"""

from typing import Any, NamedTuple

import numpy as np

from imgcomp.coders.bounded.odds import floor_log2
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import Vector, join, load, maximum, splat, store, take, total

FRACTION_BITS = 4
_ONE = 1 << 28
_TAPS, _CUES = 32, 16
_ACTIVITY_OCTAVES = 24
_NEAR_WEST, _NEAR_NORTH_WEST, _NEAR_NORTH, _NEAR_NORTH_EAST = 1, 4, 5, 6  # lanes of `_near`
_START_BOOST, _BOOST_FADING = 1024, 9


class Filters(NamedTuple):
    weights: np.ndarray  # int32 (octaves, taps): noise and edges need different filters
    boosts: np.ndarray  # int32 (octaves,): what is added to the learning rate of a young filter
    size_weights: np.ndarray  # int32 (cues,)


class Lesson(NamedTuple):
    """What the filters were given for one sample, and how far out they were."""

    octave: int
    taps: Vector
    activity: int  # the sum of the taps' magnitudes
    cues: Vector
    size: int
    error: int


@inline
def blank_lesson() -> Lesson:
    zero: Any = np.int64(0)  # a literal would give the tuple another type
    return Lesson(zero, splat(np.int32(0), _TAPS), zero, splat(np.int32(1), _CUES), zero, zero)


def initial_filters() -> Filters:
    weights = np.zeros((_ACTIVITY_OCTAVES, _TAPS), np.int32)
    weights[:, _NEAR_WEST] = _ONE * 5 // 8
    weights[:, _NEAR_NORTH_WEST] = -_ONE // 4
    weights[:, _NEAR_NORTH_EAST] = _ONE // 8
    size_weights = np.full(_CUES, _ONE // 32, np.int32)
    size_weights[[_NEAR_WEST, _NEAR_NORTH]] = _ONE // 8
    return Filters(weights, np.full(_ACTIVITY_OCTAVES, _START_BOOST << 8, np.int32), size_weights)


@inline
def _pair(first: int, second: int) -> Vector:
    return join(splat(np.int32(first), 1), splat(np.int32(second), 1))


@inline
def _near(plane: np.ndarray, y: int, x: int) -> Vector:
    """Two to the left and six above. The two are loaded singly, having only just been stored."""
    left = join(load(plane, (y, x - 2), 1), load(plane, (y, x - 1), 1))
    return join(join(left, load(plane, (y - 1, x - 3), 2)), load(plane, (y - 1, x - 1), 4))


@inline
def at(plane: np.ndarray, y: int, x: int) -> int:
    return plane[np.uint64(y), np.uint64(x)] + 0  # as an int64


@inline
def _around(plane: np.ndarray, y: int, x: int) -> Vector:
    """Four beside and four above, less the centre."""
    return join(load(plane, (y, x - 1), 4), load(plane, (y - 1, x - 1), 4)) - at(plane, y, x)


@inline
def gather_taps(
    own: np.ndarray, under: np.ndarray, last: np.ndarray, older: np.ndarray, y: int, x: int
) -> tuple[int, Vector]:
    """A first guess at own[y, x], and the differences from which a filter corrects it.

    `last` and `older` are the two planes before `own`. Related channels are taken as differences
    from `under`, since the filter learns slowly from taps that move together.
    """
    level = at(own, y - 1, x) - at(under, y - 1, x)
    near = _near(own, y, x) - _near(under, y, x) - level
    far = load(own, (y - 2, x - 1), 4) - load(under, (y - 2, x - 1), 4) - level
    below = load(last, (y + 1, x - 1), 4) - at(last, y, x)
    around = _around(last, y, x)
    taps = join(join(near, join(far, below)), join(around, _around(older, y, x) - around))
    return at(under, y, x) + level, taps


@inline
def gather_cues(
    errors: np.ndarray, channel: int, y: int, x: int, slopes: Vector, activity: int, recent: int
) -> Vector:
    """What the size of the next error depends on. `slopes` are the taps' magnitudes."""
    earlier = _pair(at(errors[channel], y, x), at(errors[max(channel - 1, 0)], y, x))
    broad = join(earlier, _pair(activity >> 1, recent))
    nearest = join(take(slopes, _NEAR_WEST, 3, 2), take(slopes, _NEAR_NORTH_EAST, 3, 2))
    return join(_near(errors[channel + 1], y, x), join(nearest << 3, broad)) + 4


@inline
def correction(filters: Filters, octave: int, taps: Vector) -> int:
    return total(taps * (load(filters.weights, octave, _TAPS) >> 14)) >> 10


@inline
def expected_size(filters: Filters, cues: Vector) -> int:
    return max(total(cues * (load(filters.size_weights, 0, _CUES) >> 18)) >> 10, 1)


@inline
def _roughly_divide(dividend: int, divisor: int) -> int:
    """Divide by the power of two at or below the divisor, rounding to the nearest."""
    return (2 * dividend >> floor_log2(divisor)) + 1 >> 1


@inline
def learn(filters: Filters, lesson: Lesson, step: int, sizes_too: bool) -> None:
    """A normalised gradient step, in which outliers count for less."""
    octave, taps, activity, cues, size, error = lesson
    boost = filters.boosts[np.uint64(octave)]
    filters.boosts[np.uint64(octave)] = boost - (boost >> _BOOST_FADING)
    rate, miss = 256 + (boost >> 8), abs(error)

    gain = _roughly_divide(error * rate << 15, (miss + 3 * size + 4 * step) * (activity + 64))
    store(filters.weights, octave, load(filters.weights, octave, _TAPS) + taps * gain)
    if sizes_too:
        spread = (size + (miss >> 2) + 16 * step) * np.int64(total(cues))
        gain = _roughly_divide((miss - size) * rate << 13, spread)
        size_weights = load(filters.size_weights, 0, _CUES) + cues * gain
        store(filters.size_weights, 0, maximum(size_weights, 0))
