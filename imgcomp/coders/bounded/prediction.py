"""Two linear filters that learn as they go: one predicts a sample, the other its error's size.

Predictions and errors have 4 fraction bits, and weights 28. Sums wrap at 32 bits, which costs only
compression: the results are clamped.
"""

from typing import Any, NamedTuple

import numpy as np

from imgcomp.coders.bounded.probabilities import floor_log2
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import Vector, join, load, maximum, splat, store, take, total

FRACTION_BITS = 4
_ONE = 1 << 28  # as a weight
_TAPS, _FEATURES = 32, 16
_ACTIVITY_OCTAVES = 24  # enough for 32 differences of 16-bit samples
_NEAR_WEST, _NEAR_NORTH_WEST, _NEAR_NORTH, _NEAR_NORTH_EAST = 1, 4, 5, 6  # lanes of `_near`
_BASE_RATE = 256
_START_BOOST = 1024  # added to that, so a new filter learns five times as fast
_BOOST_FADING = 9  # it loses 1/512 at each use; it has 8 fraction bits, to keep fading when small


class Filters(NamedTuple):
    weights: np.ndarray  # int32 (octaves, taps): noise and edges need different filters
    boosts: np.ndarray  # int32 (octaves,): what is added to the learning rate of a young filter
    size_weights: np.ndarray  # int32 (features,)


class Observation(NamedTuple):
    """What the filters were given for one sample, and how far out they were."""

    octave: int
    taps: Vector
    activity: int  # the sum of the taps' magnitudes
    features: Vector
    size: int  # the error's expected magnitude
    error: int


@inline
def no_observation() -> Observation:
    """What comes before a plane's first sample. Learning from it changes no weight."""
    zero: Any = np.int64(0)  # a literal would give the tuple another type
    return Observation(
        zero, splat(np.int32(0), _TAPS), zero, splat(np.int32(1), _FEATURES), zero, zero
    )


def initial_filters() -> Filters:
    weights = np.zeros((_ACTIVITY_OCTAVES, _TAPS), np.int32)
    weights[:, _NEAR_WEST] = _ONE * 5 // 8
    weights[:, _NEAR_NORTH_WEST] = -_ONE // 4
    weights[:, _NEAR_NORTH_EAST] = _ONE // 8
    size_weights = np.full(_FEATURES, _ONE // 32, np.int32)
    size_weights[[_NEAR_WEST, _NEAR_NORTH]] = _ONE // 8
    return Filters(weights, np.full(_ACTIVITY_OCTAVES, _START_BOOST << 8, np.int32), size_weights)


@inline
def _pair(first: int, second: int) -> Vector:
    """Two int32 lanes."""
    return join(splat(np.int32(first), 1), splat(np.int32(second), 1))


@inline
def _near(plane: np.ndarray, y: int, x: int) -> Vector:
    """Two to the left and six above. The two are loaded singly, having only just been stored."""
    left = join(load(plane, (y, x - 2), 1), load(plane, (y, x - 1), 1))
    return join(join(left, load(plane, (y - 1, x - 3), 2)), load(plane, (y - 1, x - 1), 4))


@inline
def at(plane: np.ndarray, y: int, x: int) -> int:
    """plane[y, x], without the test for negative indices."""
    return plane[np.uint64(y), np.uint64(x)] + 0  # as an int64


@inline
def _around(plane: np.ndarray, y: int, x: int) -> Vector:
    """Four beside and four above, less the centre."""
    return join(load(plane, (y, x - 1), 4), load(plane, (y - 1, x - 1), 4)) - at(plane, y, x)


@inline
def gather_taps(
    own: np.ndarray, base: np.ndarray, before: np.ndarray, two_before: np.ndarray, y: int, x: int
) -> tuple[int, Vector]:
    """A first guess at own[y, x], and the differences from which a filter corrects it.

    `before` and `two_before` are the planes before `own`. Related channels are taken as
    differences from `base`, since the filter learns slowly from taps that move together.
    """
    level = at(own, y - 1, x) - at(base, y - 1, x)
    near = _near(own, y, x) - _near(base, y, x) - level
    far = load(own, (y - 2, x - 1), 4) - load(base, (y - 2, x - 1), 4) - level
    below = load(before, (y + 1, x - 1), 4) - at(before, y, x)
    around = _around(before, y, x)
    taps = join(join(near, join(far, below)), join(around, _around(two_before, y, x) - around))
    return at(base, y, x) + level, taps


@inline
def gather_features(
    errors: np.ndarray, channel: int, y: int, x: int, slopes: Vector, activity: int, recent: int
) -> Vector:
    """What the size of the next error depends on: 16 magnitudes, in 16ths.

    `errors` is (channels + 1, H, W) int32, and `slopes` are the taps' magnitudes. These are whole
    samples, so `<< 3` halves them and `>> 1` averages the 32 in `activity`. The 4 keeps the filter
    learning where all is flat.
    """
    earlier = _pair(at(errors[channel], y, x), at(errors[max(channel - 1, 0)], y, x))
    broad = join(earlier, _pair(activity >> 1, recent))
    nearest = join(take(slopes, _NEAR_WEST, 3, 2), take(slopes, _NEAR_NORTH_EAST, 3, 2))
    return join(_near(errors[channel + 1], y, x), join(nearest << 3, broad)) + 4


@inline
def correction(filters: Filters, octave: int, taps: Vector) -> int:
    """What to add to the first guess, in 16ths.

    The weights keep 14 of their 28 fraction bits, so that products fit in 32; the sum sheds 10
    more.
    """
    return total(taps * (load(filters.weights, octave, _TAPS) >> 14)) >> 10


@inline
def expected_size(filters: Filters, features: Vector) -> int:
    """The magnitude to expect of the error, in 16ths. The weights keep 10 fraction bits."""
    return max(total(features * (load(filters.size_weights, 0, _FEATURES) >> 18)) >> 10, 1)


@inline
def _roughly_divide(dividend: int, divisor: int) -> int:
    """Divide by the power of two at or below the divisor, rounding to the nearest."""
    return (2 * dividend >> floor_log2(divisor)) + 1 >> 1


@inline
def learn(filters: Filters, observation: Observation, step: int, sizes_too: bool) -> None:
    """A step of normalised least mean squares for each filter, in which outliers count for less.

    Each error is divided by a measure of its own size (the miss, the expected size and the
    quantiser's step), and by the sum of the inputs; the constants there keep both divisors from
    zero. At the base rate, the shifts make a step 1/32 for predictions and 1/128 for sizes, in
    weights of 28 bits.
    """
    octave, taps, activity, features, size, error = observation
    boost = filters.boosts[np.uint64(octave)]
    filters.boosts[np.uint64(octave)] = boost - (boost >> _BOOST_FADING)
    rate, miss = _BASE_RATE + (boost >> 8), abs(error)

    gain = _roughly_divide(error * rate << 15, (miss + 3 * size + 4 * step) * (activity + 64))
    store(filters.weights, octave, load(filters.weights, octave, _TAPS) + taps * gain)
    if sizes_too:
        spread = (size + (miss >> 2) + 16 * step) * np.int64(total(features))
        gain = _roughly_divide((miss - size) * rate << 13, spread)
        size_weights = load(filters.size_weights, 0, _FEATURES) + features * gain
        store(filters.size_weights, 0, maximum(size_weights, 0))
