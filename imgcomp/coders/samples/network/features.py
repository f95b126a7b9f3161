"""The network's inputs, (FEATURES, LANES) int16 in Q10.

Differences are measured in expected errors, so that one network suits any contrast and depth. A
tile's first plane, the *lead*, looks farther afield in place of the *followers'* references.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples.network.bins import Ruler
from imgcomp.coders.samples.numbering import Offer, Prediction, in_units
from imgcomp.coders.samples.prediction import ERRORS, RESIDUES, VALUES, Histories, at, offsets
from imgcomp.coders.samples.settings import Settings
from imgcomp.coders.samples.wavefront import LANES, near
from imgcomp.jit.decorators import inline
from imgcomp.jit.shuffles import shuffler
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    clamp,
    convert,
    load,
    maximum,
    minimum,
    multiply_q15,
    splat,
    store,
    where_less,
)
from imgcomp.primitives.logarithms import fixed_log, fixed_logs, fixed_powers

FEATURES, FEATURE_BITS = 64, 10
# Running means, Q16 in (TRENDS, LANES) int32: of the residue, twice of the error's magnitude, and
# of whether a value repeats its west.
TRENDS = 4
_TREND_SHIFTS = 4, 3, 6, 4

# Neighbours as (down, right), nearest first.
_BEFORE = (
    *((0, -1), (-1, 0), (-1, 1), (-1, -1), (0, -2), (-2, 0), (-1, 2), (-2, 1), (-1, -2)),
    *((-2, -1), (-2, 2), (-2, -2), (0, -3), (-3, 0), (-1, -3), (-3, 1), (-3, -1), (-2, 3)),
    *((-2, -3), (-3, 2), (-3, -2), (0, -4), (-1, -4), (-3, 3), (-2, 4), (-3, -3), (-3, 4)),
)
_AROUND = (0, 0), (0, 1), (1, 0), *_BEFORE[:4], (1, 1), (1, -1)
_NEAREST = np.array(_BEFORE[:8])
_RESIDUES_BEFORE, _ERRORS_BEFORE = offsets(RESIDUES, *_BEFORE), offsets(ERRORS, *_BEFORE)
_VALUES_AROUND, _ERRORS_AROUND = offsets(VALUES, *_AROUND), offsets(ERRORS, *_AROUND)
_RESIDUE_HERE = offsets(RESIDUES, (0, 0))[0]

# Where each kind of feature starts: those of every plane, then a lead's, then a follower's.
_OWN_ERRORS, _GUESSES, _SUMMARIES, _OF_ROLE = 12, 18, 21, 37
_FAR_ERRORS, _BRIGHTNESS = 52, 56
_REFERENCE_ERRORS, _SECOND, _AGREEMENTS, _OF_PLANES = 45, 52, 57, 59
_from_lane_above = shuffler(0, *range(LANES - 1))


class View(NamedTuple):
    """A step as the filters see it."""

    step: int
    prediction: Prediction
    offer: Offer
    size: Vector  # as in a `Forecast`
    log_activity: Vector


class _Scale(NamedTuple):
    """Divides int16 lanes by an expected error: a limit, and two factors, the second in Q15."""

    limit: Vector
    whole: Vector
    part: Vector


@inline
def log_of_size(ruler: Ruler, size: Vector) -> Vector:
    """Of a size in 16ths of a unit, with a quarter of a step added, in Q6."""
    least = max(min((2 * ruler.bound + 1) << 6 >> ruler.coarseness, 1 << 19), 16)
    return fixed_logs(minimum(size + least, 1 << 19))


@inline
def _scale_of(log_size: Vector) -> _Scale:
    octaves = maximum(12 - (log_size >> 6), 0)
    return _Scale(
        convert(minimum(3 * fixed_powers(log_size), 32767), np.int16),
        convert(1 << octaves, np.int16),
        convert(minimum(fixed_powers((27 - octaves << 6) - log_size), 32767), np.int16),
    )


@inline
def _scaled(units: Vector, scale: _Scale) -> Vector:
    """In proportion while small, and ever less so."""
    even = multiply_q15(clamp(units, 0 - scale.limit, scale.limit) * scale.whole, scale.part)
    return clamp(even, -640, 640) + (clamp(even, -2048, 2048) >> 2) + (even >> 3)


@inline
def _put(features: np.ndarray, index: int, values: Vector) -> None:
    store(features, index, convert(values, np.int16))


@inline
def _brightness(samples: Vector) -> Vector:
    return fixed_logs(minimum(samples, 65535) + 1) - 6 * 64 << 2


@inline
def _magnitudes(history: np.ndarray, step: int, places: np.ndarray, count: int) -> Vector:
    sums = splat(np.int32(0), LANES)
    for index in range(count):
        sums += absolute(convert(at(history, step, places[index]), np.int32))
    return sums


@inline
def gather_features(
    ruler: Ruler,
    plane: Settings,
    planes: Histories,
    samples: np.ndarray,
    kinds: np.ndarray,
    trends: np.ndarray,
    view: View,
    is_follower: bool,
    features: np.ndarray,
) -> Vector:
    """Fill `features`. Returns the logarithm of the expected error that they are measured in."""
    (step, (value, fraction), offer, _, _), own = view, planes.own
    log_size = log_of_size(ruler, view.size)
    scale, rounding = _scale_of(log_size), fraction >> min(ruler.coarseness, 4)
    expected = convert(in_units(value, ruler.coarseness) + rounding, np.int16)
    base = at(planes.reference, step, _VALUES_AROUND[0]) if plane.is_related else expected * 0
    for index in range(_OWN_ERRORS):
        residue = at(own, step, _RESIDUES_BEFORE[index]) + base
        store(features, index, _scaled(residue - expected, scale))
    for index in range(_GUESSES - _OWN_ERRORS):
        store(features, _OWN_ERRORS + index, _scaled(at(own, step, _ERRORS_BEFORE[index]), scale))
    usual = convert(load(trends, 0, LANES) >> 16, np.int16) + base
    offered = where_less(offer.kind, 1, 0, in_units(offer.value - value, ruler.coarseness))
    store(features, _GUESSES, _scaled(usual - expected, scale))
    store(features, _GUESSES + 1, _scaled(convert(offered, np.int16), scale))
    store(features, _GUESSES + 2, _scaled(convert(rounding, np.int16), scale))

    nearest, further = (
        _magnitudes(own, step, _ERRORS_BEFORE, 2),
        _magnitudes(own, step, _ERRORS_BEFORE, 12),
    )
    sizes = nearest << 3, further, load(trends, 1, LANES) >> 12, load(trends, 2, LANES) >> 12
    for index in range(len(sizes)):
        _put(features, _SUMMARIES + index, log_of_size(ruler, sizes[index]) - log_size << 3)
    summaries = (
        minimum(log_size - ruler.log_step, 6 * 64) - 64 << 2,
        clamp(view.log_activity - log_size, -256, 256) << 3,
        _brightness(value),
        minimum(_brightness(ruler.top - value), 512),
        load(trends, 3, LANES) >> 16,
        splat(np.int32(min(fixed_log(2 * ruler.bound + 1), 4 * 64) << 2), LANES),
        where_less(offer.kind, 4, offer.kind << 9, value * 0),
        where_less(offer.kind ^ 4, 1, 1024, value * 0),
        where_less(offer.kind ^ 5, 1, 1024, value * 0),
        where_less(offer.kind ^ 6, 1, 1024, value * 0),
        convert(minimum(load(kinds, step - 1, LANES), 1), np.int32) << 10,
        convert(minimum(load(kinds, step + 1, LANES), 1), np.int32) << 10,
    )
    for index in range(len(summaries)):
        _put(features, _SUMMARIES + len(sizes) + index, summaries[index])

    if is_follower:
        _gather_references(ruler, plane, planes, step, log_size, expected, features)
        return log_size
    for index in range(_FAR_ERRORS - _OF_ROLE):
        residue = at(own, step, _RESIDUES_BEFORE[_OWN_ERRORS + index]) + base
        store(features, _OF_ROLE + index, _scaled(residue - expected, scale))
    for index in range(_BRIGHTNESS - _FAR_ERRORS):
        error = at(own, step, _ERRORS_BEFORE[_GUESSES - _OWN_ERRORS + index])
        store(features, _FAR_ERRORS + index, _scaled(error, scale))
    for index in range(FEATURES - _BRIGHTNESS):
        neighbour = near(samples, step, _NEAREST[index, 0], _NEAREST[index, 1])
        _put(features, _BRIGHTNESS + index, _brightness(neighbour) - _brightness(value))
    return log_size


@inline
def _gather_references(
    ruler: Ruler,
    plane: Settings,
    planes: Histories,
    step: int,
    log_size: Vector,
    expected: Vector,
    features: np.ndarray,
) -> None:
    """Their errors have scales of their own, since one band may be far louder than the next."""
    (_, reference, second), scale = planes, _scale_of(log_size)
    centre, other = at(reference, step, _VALUES_AROUND[0]), at(second, step, _VALUES_AROUND[0])
    for index in range(_REFERENCE_ERRORS - _OF_ROLE):
        slope = at(reference, step, _VALUES_AROUND[index + 1]) - centre
        store(features, _OF_ROLE + index, _scaled(slope, scale))
        if index in (2, 3):
            slope = at(second, step, _VALUES_AROUND[index + 1]) - other - slope
            store(features, _SECOND + 1 + index, _scaled(slope, scale))
    for which, history in enumerate((reference, second)):
        own_log_size = log_of_size(ruler, _magnitudes(history, step, _ERRORS_AROUND, 9) << 1)
        own_scale = _scale_of(own_log_size)
        first, count = (_SECOND, 3) if which else (_REFERENCE_ERRORS, 7)
        for index in range(count):
            error = at(history, step, _ERRORS_AROUND[index])
            store(features, first + index, _scaled(error, own_scale))
        # Where nearby errors went with the reference's, this one will too.
        agreement = centre * 0
        for index in range(_GUESSES - _OWN_ERRORS):
            error = _scaled(at(history, step, _ERRORS_BEFORE[index]), own_scale)
            agreement += multiply_q15(load(features, _OWN_ERRORS + index, LANES) << 2, error << 2)
        here = load(features, first, LANES) << 3
        store(features, _AGREEMENTS + which, multiply_q15(clamp(agreement, -2047, 2047) << 4, here))
        _put(features, _OF_PLANES + which, clamp(own_log_size - log_size, -320, 320) << 3)
    store(features, _OF_PLANES + 2, _scaled(centre - expected, scale))
    store(features, _OF_PLANES + 3, splat(np.int16(plane.is_related << 10), LANES))
    has_two = plane.second != plane.reference
    store(features, _OF_PLANES + 4, splat(np.int16(has_two << 10), LANES))


@inline
def open_trends(own: np.ndarray, trends: np.ndarray) -> None:
    trends[0] = own[0, RESIDUES] << 16
    trends[1:] = 0


@inline
def follow_trends(own: np.ndarray, step: int, is_sample: Vector, trends: np.ndarray) -> None:
    """Each lane's means take in those of the row above, and then a step that has been recorded."""
    residue, miss = at(own, step, _RESIDUE_HERE), absolute(at(own, step, _ERRORS_AROUND[0]))
    change = at(own, step, _VALUES_AROUND[0]) - at(own, step, _VALUES_AROUND[3])
    repeats = where_less(convert(change, np.uint16), 1, 2048, change * 0)
    for index, seen in enumerate((residue, miss, miss, repeats)):
        mean = load(trends, index, LANES)
        mean += _from_lane_above(mean, mean) - mean >> 1
        gap = (convert(seen, np.int32) << 16) - mean
        store(trends, index, mean + (gap >> _TREND_SHIFTS[index] & is_sample))
