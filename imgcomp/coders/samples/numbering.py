"""A sample as a number: its distance from the prediction, with the likeliest distances first."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples.wavefront import LANES, near
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    clamp,
    convert,
    maximum,
    minimum,
    splat,
    where_less,
)

_ENDLESS = (1 << 30) - 1  # no number is larger
_FARTHEST_EDGE = 1 << 14  # a bound's steps to an edge are counted only up to here


class Quantiser(NamedTuple):
    """Samples run from 0 to `top`, and may each be changed by `bound`."""

    top: int
    bound: int
    per_step: int  # 2^16 / (2·bound + 1), rounded up


class Prediction(NamedTuple):
    """For each lane, as int32."""

    value: Vector
    fraction: Vector  # what `value` was rounded from, less itself: −8 to 7 sixteenths


class Offer(NamedTuple):
    """A value that a sample may well equal, whatever the prediction."""

    kind: Vector  # from 1; or 0 in lanes that have none
    value: Vector


@inline
def new_quantiser(top: int, bound: int) -> Quantiser:
    return Quantiser(top, bound, ((1 << 16) + 2 * bound) // (2 * bound + 1))


@inline
def predict(north: Vector, change: Vector, coarseness: int, top: int) -> Prediction:
    """`change` is in units."""
    sixteenths = change << min(coarseness, 4)
    whole = sixteenths + 8 >> 4
    unlimited = north + (whole << max(coarseness - 4, 0))
    value = clamp(unlimited, 0, top)
    return Prediction(value, sixteenths - (whole << 4) & _are_equal(unlimited, value))


@inline
def in_units(samples: Vector, coarseness: int) -> Vector:
    return samples << max(4 - coarseness, 0) >> max(coarseness - 4, 0)


@inline
def _are_equal(first: Vector, second: Vector) -> Vector:
    """−1 or 0."""
    return where_less(convert(first ^ second, np.uint32), 1, -1, first * 0)


@inline
def find_offer(samples: np.ndarray, step: int, background: int, has_repeats: int) -> Offer:
    """Kinds 1 to 3 count the neighbours that are `background`, which is −1 if there is none. Kinds
    4 to 6 repeat a neighbour, where the corner repeats too.
    """
    west, north = near(samples, step, 0, -1), near(samples, step, -1, 0)
    north_east = near(samples, step, -1, 1)
    kind, value = west * 0, west
    if has_repeats:
        corner = near(samples, step, -1, -1)
        across, down = _are_equal(north, corner), _are_equal(west, corner)
        kind = where_less(across & down, 0, 4 - _are_equal(north, north_east), (across | down) & 6)
        value = where_less(across, 0, west, north)
    level = splat(np.int32(background), LANES)
    count = _are_equal(west, level) + _are_equal(north, level) + _are_equal(north_east, level)
    return Offer(where_less(count, 0, 0 - count, kind), where_less(count, 0, level, value))


@inline
def _room(predicted: Vector, quantiser: Quantiser) -> Vector:
    """The steps that fit on both sides of the prediction, or a few more."""
    room = minimum(predicted, quantiser.top - predicted)
    if quantiser.bound == 0:
        return room
    room += quantiser.bound
    endless = splat(np.int32(_ENDLESS), LANES)
    return where_less(room, _FARTHEST_EDGE, room * quantiser.per_step >> 16, endless)


@inline
def _number_of(steps: Vector, prediction: Prediction, room: Vector) -> Vector:
    """Steps are numbered 0, 1, −1, 2, ..., the likelier side first, until one side runs out."""
    size, likelier = absolute(steps), prediction.fraction >> 31
    return minimum(size + size + (likelier - (steps ^ likelier) >> 31), room + size)


@inline
def _skipped(prediction: Prediction, room: Vector, offer: Offer) -> Vector:
    """The number that exact coding has no use for, since its value is on offer."""
    return where_less(
        offer.kind, 1, _ENDLESS, _number_of(offer.value - prediction.value, prediction, room)
    )


@inline
def quotients(dividends: Vector, divisors: Vector) -> Vector:
    """Of positive int32 lanes, rounded down. SIMD divides only floats; doubles are exact."""
    return convert(convert(dividends, np.float64) / convert(divisors, np.float64), np.int32)


@inline
def to_steps(differences: Vector, bound: int) -> Vector:
    """The nearest multiple of 2·bound + 1, as a count."""
    if bound == 0:
        return differences
    sizes = quotients(absolute(differences) + bound, splat(np.int32(2 * bound + 1), LANES))
    return where_less(differences, 0, 0 - sizes, sizes)


@inline
def is_near(samples: Vector, offer: Offer, bound: int) -> Vector:
    """−1 where there is an offer and it will do, else 0."""
    return absolute(samples - offer.value) - bound - 1 >> 31 & 0 - offer.kind >> 31


@inline
def to_numbers(
    samples: Vector, prediction: Prediction, quantiser: Quantiser, offer: Offer, has_offers: bool
) -> Vector:
    """−1 where the offer is near enough."""
    room = _room(prediction.value, quantiser)
    numbers = _number_of(to_steps(samples - prediction.value, quantiser.bound), prediction, room)
    if not has_offers:
        return numbers
    if quantiser.bound == 0:
        numbers += _skipped(prediction, room, offer) - numbers >> 31
    return numbers | is_near(samples, offer, quantiser.bound)


@inline
def from_numbers(
    numbers: Vector, prediction: Prediction, quantiser: Quantiser, offer: Offer, has_offers: bool
) -> Vector:
    """The samples, within their range whatever the numbers."""
    room, unskipped = _room(prediction.value, quantiser), numbers
    if has_offers and quantiser.bound == 0:
        unskipped -= _skipped(prediction, room, offer) - 1 - numbers >> 31
    size = maximum(unskipped + 1 >> 1, unskipped - room)
    alternating = (unskipped & 1) - 1 ^ prediction.fraction >> 31
    open_side = quantiser.top - prediction.value - prediction.value >> 31
    sign = where_less(room + room, unskipped, open_side, alternating)
    steps = (size ^ sign) - sign
    samples = prediction.value + (steps * (2 * quantiser.bound + 1) if quantiser.bound else steps)
    if has_offers:
        samples = where_less(numbers, 0, offer.value, samples)
    return clamp(samples, 0, quantiser.top)
