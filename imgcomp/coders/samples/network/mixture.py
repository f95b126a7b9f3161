"""A sample's probabilities: three bell curves, and a share of the slots for the value on offer.

A *position* is a distance from the filter's prediction, in 16ths of a unit. A mixture is
(FIELDS, LANES) int32. Qn means a fixed-point number with n fraction bits.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples.numbering import quotients
from imgcomp.coders.samples.wavefront import LANES
from imgcomp.jit.decorators import inline, subroutine
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    clamp,
    load,
    maximum,
    minimum,
    saturate,
    scratch,
    splat,
    store,
    where_less,
)
from imgcomp.primitives.fixed_point import rounded_shift
from imgcomp.primitives.logarithms import fixed_logs, fixed_powers
from imgcomp.primitives.rans import PRECISION, TOTAL

CURVES = 3
# The network's outputs. Means are in expected errors, and scales in octaves above that.
MEANS, SCALES, LOGITS, COPY_LOGIT, OUTPUTS = 0, CURVES, 2 * CURVES, 3 * CURVES, 3 * CURVES + 1
OUTPUT_BITS, GRADIENT_BITS = 8, 12
# A mixture's fields: for each curve, and then one for the offer.
_MEAN, _STEEPNESS, _REACH, _SHARE, _SLOTS, _NARROWING, COPY_SLOTS = range(0, 7 * CURVES, CURVES)
FIELDS = COPY_SLOTS + 1
ENDLESS = 1 << 29  # a position beyond every curve
_ESCAPE_SLOTS = 4  # at least, for samples that the curves leave none
_KNEE = 2 << 12  # where a curve's tail turns from a Gaussian's to an exponential's


class Outcome(NamedTuple):
    """What a sample turned out to be, as int32 lanes."""

    low: Vector  # the positions between which it lay
    high: Vector
    is_copy: Vector  # −1 where it took the offer, else 0


@inline
def field(array: np.ndarray, index: int, lane: int | None) -> Vector:
    """A row of (n, LANES): each lane's own value, or that of one `lane` in them all."""
    if lane is None:
        return load(array, index, LANES)
    return splat(array[np.uint64(index), np.uint64(lane)], LANES)


@inline
def _tail(size: Vector) -> Vector:
    """The Q15 area of a curve beyond `size` scales, which is Q12 and at most 9."""
    near = minimum(size, _KNEE)
    octaves = size + (3 * near * (size + size - near) >> 15)
    part = octaves & 4095
    return 16384 - (part * (11003 - (part * 2811 >> 12)) >> 12) >> (octaves >> 12)


@inline
def _area(distance: Vector) -> Vector:
    """Of a curve below a Q12 distance from its mean, in Q15. It never falls, rounding and all."""
    tail = _tail(absolute(distance))
    return where_less(distance, 0, tail, TOTAL - tail)


@inline
def _height(distance: Vector) -> Vector:
    """The derivative of `_area`, in Q15."""
    size = absolute(distance)
    return _tail(size) * (2839 + (minimum(size, _KNEE) * 2129 >> 12)) >> 12


@inline
def _distance(mixture: np.ndarray, curve: int, position: Vector, lane: int | None) -> Vector:
    reach = field(mixture, _REACH + curve, lane)
    offset = clamp(position - field(mixture, _MEAN + curve, lane), 0 - reach, reach)
    return offset * field(mixture, _STEEPNESS + curve, lane) >> 14


@inline
def slots_below(mixture: np.ndarray, position: Vector, lane: int | None) -> Vector:
    """Those that the curves put below a position."""
    sums = position * 0
    for curve in range(CURVES):
        area = _area(_distance(mixture, curve, position, lane))
        sums += area * field(mixture, _SLOTS + curve, lane)
    return sums >> PRECISION


@inline
def all_slots(mixture: np.ndarray) -> Vector:
    """Of the curves."""
    sums = load(mixture, _SLOTS, LANES)
    for curve in range(1, CURVES):
        sums += load(mixture, _SLOTS + curve, LANES)
    return sums


@inline
def mix(outputs: np.ndarray, log_size: Vector, offers: Vector, mixture: np.ndarray) -> None:
    """Fill `mixture` from the network's `outputs`, (OUTPUTS, LANES) int32.

    `log_size` is that of the expected error as a position, in Q6. `offers` are their kinds, or 0.
    """
    copy = _area(clamp(load(outputs, COPY_LOGIT, LANES), -2048, 2048) << 4)
    copy = where_less(offers, 1, 0, clamp(copy, 1, TOTAL - 4 * _ESCAPE_SLOTS))
    store(mixture, COPY_SLOTS, copy)
    highest, whole = load(outputs, LOGITS, LANES), copy * 0
    for curve in range(1, CURVES):
        highest = maximum(highest, load(outputs, LOGITS + curve, LANES))
    for curve in range(CURVES):
        weight = fixed_powers((load(outputs, LOGITS + curve, LANES) - highest >> 2) + 14 * 64)
        store(mixture, _SHARE + curve, weight)
        whole += weight
    per_whole, size = quotients(splat(np.int32(1 << 30), LANES), whole), fixed_powers(log_size)
    for curve in range(CURVES):
        share = load(mixture, _SHARE + curve, LANES) * per_whole >> PRECISION
        store(mixture, _SHARE + curve, share)
        store(mixture, _SLOTS + curve, share * (TOTAL - _ESCAPE_SLOTS - copy) >> PRECISION)
        mean = clamp(load(outputs, MEANS + curve, LANES), -8192, 8192)
        store(mixture, _MEAN + curve, mean * (size >> 2) >> 6)
        log_scale = clamp(log_size + (load(outputs, SCALES + curve, LANES) >> 2), 2 * 64, 20 * 64)
        store(mixture, _STEEPNESS + curve, fixed_powers(26 * 64 - log_scale))
        store(mixture, _REACH + curve, fixed_powers(log_scale + 3 * 64))
        store(mixture, _NARROWING + curve, minimum(log_size - log_scale, 4 * 64))


@inline
def _ratio(part: Vector, shift: Vector, per_whole: Vector) -> Vector:
    """A Q30 part of a probability, over all of it, in Q12."""
    return rounded_shift(clamp(part >> shift, -131071, 131071) * per_whole >> 1, 14)


@inline
def _times_ln_2(values: Vector) -> Vector:
    return saturate(rounded_shift(values * 11, 4))


@subroutine
def find_gradients(
    mixture: np.ndarray, outcome: Outcome, is_true: bool, gradients: np.ndarray
) -> Vector:
    """Of the natural logarithm of the outcome's probability, by each output.

    `gradients` is (OUTPUTS, LANES) int16. Unless `is_true`, those of the means are by each curve's
    own scale, so that one rate suits narrow curves and wide. Returns the probability, in Q30.
    """
    parts, copy = scratch((OUTPUTS, LANES), np.int32), load(mixture, COPY_SLOTS, LANES)
    copied = copy << PRECISION & outcome.is_copy
    whole = copied + (1 << 13)
    for curve in range(CURVES):
        low = _distance(mixture, curve, outcome.low, None)
        high = _distance(mixture, curve, outcome.high, None)
        slots, rise, fall = load(mixture, _SLOTS + curve, LANES), _height(low), _height(high)
        store(parts, MEANS + curve, (rise - fall) * slots)
        store(parts, SCALES + curve, (low * rise - high * fall >> 12) * slots)
        store(parts, LOGITS + curve, (_area(high) - _area(low)) * slots)
        whole += load(parts, LOGITS + curve, LANES)
    shift = fixed_logs(whole >> 13) >> 6
    per_whole = quotients(splat(np.int32(1 << 27), LANES), whole >> shift)
    of_curves = _ratio(whole - copied - (1 << 13), shift, per_whole)
    for curve in range(CURVES):
        pull = _ratio(load(parts, MEANS + curve, LANES), shift, per_whole)
        if is_true:
            narrowing = fixed_powers(load(mixture, _NARROWING + curve, LANES) + 8 * 64)
            pull = rounded_shift(pull * narrowing, 8)
        store(gradients, MEANS + curve, saturate(pull))
        spread = _ratio(load(parts, SCALES + curve, LANES), shift, per_whole)
        store(gradients, SCALES + curve, _times_ln_2(spread))
        own = _ratio(load(parts, LOGITS + curve, LANES), shift, per_whole)
        expected = rounded_shift(of_curves * load(mixture, _SHARE + curve, LANES), PRECISION)
        store(gradients, LOGITS + curve, _times_ln_2(own - expected))
    of_copy = _ratio(copied, shift, per_whole)
    surprise = rounded_shift(of_copy * (TOTAL - copy) - of_curves * copy, PRECISION - 1)
    store(gradients, COPY_LOGIT, saturate(surprise))
    return whole
