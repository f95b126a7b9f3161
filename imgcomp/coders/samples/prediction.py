"""Two filters over a sample's neighbours: one predicts it, and the other its error's size.

They work on a plane's *history*, (rows, STRIDE) int16, in *units* of 2^coarseness / 16 samples.
Its fields are the values, those less the reference's where the two are related, and the errors.
Values wrap, which leaves the differences between neighbours right. Logarithms are in Q6.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples.filters import (
    GROUP,
    SPARE_BITS,
    WEIGHT_BITS,
    learn,
    publish,
    weighted_sum,
)
from imgcomp.coders.samples.wavefront import ABOVE, FIELD, LANES, distance
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    add_saturating,
    convert,
    load,
    maximum,
    minimum,
    multiply_q15,
    saturate,
    splat,
    store,
    total,
    where_less,
)
from imgcomp.primitives.logarithms import fixed_logs, fixed_powers

STRIDE = 64
VALUES, RESIDUES, ERRORS = 0, FIELD, 2 * FIELD

_HERE, _WEST, _NORTH, _EAST, _SOUTH = (0, 0), (0, -1), (-1, 0), (0, 1), (1, 0)
_NORTH_WEST, _NORTH_EAST = (-1, -1), (-1, 1)
_TWO_AWAY = (0, -2), (-2, 0), (-1, 2), (-1, -2), (-2, 1), (-2, -1)


def offsets(field: int, *neighbours: tuple[int, int]) -> np.ndarray:
    """For `at`, of neighbours given as (down, right)."""
    return np.array([field + ABOVE + distance(*place, STRIDE) for place in neighbours])


_ORIGIN = offsets(RESIDUES, _NORTH)[0]
_SLOPES = offsets(RESIDUES, _WEST, _NORTH_EAST, _NORTH_WEST, *_TWO_AWAY, (-2, 2), (-2, -2), (-3, 0))
_ERRORS = offsets(ERRORS, _WEST, _NORTH, _NORTH_EAST, _NORTH_WEST, *_TWO_AWAY)
_AROUND = offsets(VALUES, _HERE, _WEST, _NORTH, _EAST, _SOUTH)
_ERRORS_AROUND = offsets(ERRORS, _HERE, _EAST, _SOUTH)

# Where each kind of input starts. Without a reference, those scaled by activity run on to _SIZES.
_OWN_ERRORS, _BY_DIRECTION, _BY_ACTIVITY, _OF_REFERENCES = 12, 16, 20, 24
_SIZES, INPUTS = 32, 48
# A filter is its weights, and then:
AGE, _USUAL_ACTIVITY, FILTER_LENGTH = INPUTS, INPUTS + 1, INPUTS + 2
_YOUNG, _GROWING = 64, 1024  # up to these ages, steps are four times and twice as long
_LEAST_ACTIVITY = 96
_RATE, _SIZE_RATE = 1440, 1300  # as logarithms
_CALM, _SIZE_CALM = 5 * 64, 64
_LOWEST = -(1 << 31)


class Histories(NamedTuple):
    own: np.ndarray
    reference: np.ndarray  # of an earlier plane; empty if there is none
    second: np.ndarray  # of another, or the same


class Forecast(NamedTuple):
    """For each lane, as int32."""

    change: Vector  # from the sample to the north, in units
    size: Vector  # the expected magnitude of the error, in 16ths of a unit
    log_activity: Vector


def _first_filter() -> np.ndarray:
    weights = np.zeros(FILTER_LENGTH)
    weights[:3] = 5 / 8, 1 / 8, -1 / 4
    weights[_SIZES:INPUTS] = [1 / 8] * 2 + [1 / 32] * 14
    state = (weights * (1 << WEIGHT_BITS + SPARE_BITS)).astype(np.int32)
    state[[AGE, _USUAL_ACTIVITY]] = 1, 10 << 14
    return state


_FIRST_FILTER = _first_filter()


@inline
def open_filter(state: np.ndarray, weights: np.ndarray) -> None:
    """Start `state` if it is all zeros, and fill `weights`, (INPUTS,) int16, from it."""
    if state[AGE] == 0:
        store(state, 0, load(_FIRST_FILTER, 0, FILTER_LENGTH))
    for index in range(0, INPUTS, GROUP):
        publish(state, weights, index)


@inline
def at(history: np.ndarray, step: int, offset: int) -> Vector:
    return load(history, (0, step * STRIDE + offset), LANES)


@inline
def logs(values: Vector) -> Vector:
    """Of int16 lanes taken as unsigned, as int32."""
    return fixed_logs(convert(convert(values, np.uint16), np.int32))


@inline
def _gate(difference: Vector) -> Vector:
    """A factor from −1 to 1 in Q15, which is full at two octaves."""
    return saturate(difference << 8)


@inline
def _scale_slopes(inputs: np.ndarray, gate: Vector, first: int, end: int) -> None:
    for index in range(first, end):
        store(inputs, index, multiply_q15(load(inputs, index - first, LANES), gate))


@inline
def _put_size(inputs: np.ndarray, index: int, values: Vector) -> None:
    """The 1 keeps the filter learning where all is flat."""
    store(inputs, _SIZES + index, absolute(values) + 1)


@inline
def _gather_references(planes: Histories, step: int, inputs: np.ndarray) -> Vector:
    """Their inputs to both filters. Returns their part of the activity."""
    _, reference, second = planes
    centre, other = at(reference, step, _AROUND[0]), at(second, step, _AROUND[0])
    activity = splat(np.int16(_LEAST_ACTIVITY), LANES)
    for index in range(4):
        slope = at(reference, step, _AROUND[index + 1]) - centre
        store(inputs, _OF_REFERENCES + index, slope)
        activity = add_saturating(activity, absolute(slope))
        if index < 2:
            slope = at(second, step, _AROUND[index + 1]) - other - slope
            store(inputs, _OF_REFERENCES + 4 + index, slope)
            activity = add_saturating(activity, absolute(slope))
    store(inputs, _OF_REFERENCES + 6, at(reference, step, _ERRORS_AROUND[0]))
    store(inputs, _OF_REFERENCES + 7, at(second, step, _ERRORS_AROUND[0]))
    for index in range(3):
        _put_size(inputs, 12 + index, at(reference, step, _ERRORS_AROUND[index]))
    _put_size(inputs, 15, at(second, step, _ERRORS_AROUND[0]))
    return activity


@inline
def forecast(
    planes: Histories,
    step: int,
    is_related: int,
    state: np.ndarray,
    weights: np.ndarray,
    inputs: np.ndarray,
) -> Forecast:
    """Fill `inputs`, (INPUTS, LANES) int16, and apply both filters."""
    own, reference, _ = planes
    activity, level = splat(np.int16(_LEAST_ACTIVITY), LANES), splat(np.int16(0), LANES)
    if len(reference):
        activity = _gather_references(planes, step, inputs)
        level = load(inputs, _OF_REFERENCES + 1, LANES) & -is_related
    for index in range(len(_SLOPES) - 1, -1, -1):  # the west comes last, being only just known
        slope = at(own, step, _SLOPES[index]) - at(own, step, _ORIGIN)
        store(inputs, index, slope)
        activity = add_saturating(activity, absolute(slope))
    for index in range(8):
        _put_size(inputs, index, at(own, step, _ERRORS[index]))
        if index < _BY_DIRECTION - _OWN_ERRORS:
            store(inputs, _OWN_ERRORS + index, at(own, step, _ERRORS[index]))
    west, north_east, corner = (
        load(inputs, 0, LANES),
        load(inputs, 1, LANES),
        load(inputs, 2, LANES),
    )
    two_west, two_north = load(inputs, 3, LANES), load(inputs, 4, LANES)
    _put_size(inputs, 8, west - corner)
    _put_size(inputs, 9, corner)
    _put_size(inputs, 10, north_east)
    _put_size(inputs, 11, activity - _LEAST_ACTIVITY >> 4)

    # Noise and edges need different filters, and so do edges that run across and down.
    across = absolute(corner) + absolute(north_east) + 32 + absolute(west - two_west)
    down = absolute(two_north) + absolute(north_east - load(inputs, 7, LANES)) + 32
    direction = _gate(logs(across) - logs(down + absolute(west - corner)))
    _scale_slopes(inputs, direction, _BY_DIRECTION, _BY_ACTIVITY)
    log_activity = logs(activity)
    busyness = _gate(log_activity - (state[_USUAL_ACTIVITY] >> 8))
    if len(reference):
        _scale_slopes(inputs, busyness, _BY_ACTIVITY, _OF_REFERENCES)
    else:
        _scale_slopes(inputs, busyness, _BY_ACTIVITY, _SIZES)
        _put_size(inputs, 12, at(own, step, _ERRORS[8]))
        _put_size(inputs, 13, at(own, step, _ERRORS[9]))
        _put_size(inputs, 14, two_west >> 1)
        _put_size(inputs, 15, two_north >> 1)
    size = weighted_sum(inputs, weights, _SIZES, INPUTS) >> WEIGHT_BITS - 4
    change = weighted_sum(inputs, weights, 0, _SIZES) + (1 << WEIGHT_BITS - 1) >> WEIGHT_BITS
    return Forecast(change - convert(level, np.int32), maximum(size, 0), log_activity)


@inline
def _gains(misses: Vector, log_divisors: Vector, teaches: Vector) -> Vector:
    """Roughly misses / 2^log_divisors, as int16; and 0 in lanes that do not teach."""
    sizes = fixed_powers(minimum(fixed_logs(absolute(misses)) - log_divisors, 15 * 64 - 1))
    return convert(where_less(misses, 0, 0 - sizes, sizes) & teaches, np.int16)


@inline
def adapt(
    seen: Forecast,
    errors: Vector,
    teaches: Vector,
    slack: int,
    inputs: np.ndarray,
    state: np.ndarray,
    weights: np.ndarray,
) -> None:
    """A normalised step for both filters, in which outliers count for less.

    `errors` is int32 in units, and `teaches` is −1 in the lanes to learn from and 0 elsewhere.
    `slack` is half the quantiser's step, in units.
    """
    age = state[AGE]
    state[AGE] = age + 1
    haste = (age < _YOUNG) + (age < _GROWING) + 0
    misses, scale = absolute(errors), (seen.size >> 4) + (slack + 1)
    # Where errors are small beside the inputs, steps shrink with them, lest the weights jitter.
    log_spread = maximum(fixed_logs(misses + scale), seen.log_activity - _CALM)
    gains = _gains(errors, log_spread + seen.log_activity - _RATE, teaches)
    for index in range(0, _SIZES, GROUP):
        learn(inputs, gains, haste, _LOWEST, state, index)
        publish(state, weights, index)
    if haste or age % 5 == 0:
        usual = state[_USUAL_ACTIVITY]
        drift = total(seen.log_activity - (usual >> 8) & teaches)
        state[_USUAL_ACTIVITY] = usual + (drift >> 5 - 2 * haste)
        features = load(inputs, _SIZES, LANES)
        for index in range(_SIZES + 1, INPUTS):
            features = add_saturating(features, load(inputs, index, LANES))
        excess = minimum((misses << 4) - seen.size, scale << 6)
        log_spread = maximum(fixed_logs(scale << 4), logs(features) - _SIZE_CALM)
        gains = _gains(excess, log_spread + logs(features) - _SIZE_RATE, teaches)
        for index in range(_SIZES, INPUTS, GROUP):
            learn(inputs, gains, haste + 1, 0, state, index)
            publish(state, weights, index)
