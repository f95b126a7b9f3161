"""Maps that lose something: within a bound, or to the 16 bits that the lossy coders take."""

import math

import numpy as np

from imgcomp.coders.mapped.fields import Fields, map_by_fields
from imgcomp.coders.mapped.integers import Mapping
from imgcomp.coders.mapped.lattice import Lattice, is_within, lattice_mapping
from imgcomp.coders.mapped.lattice_search import find_lattice
from imgcomp.coders.mapped.levels import FEW_LEVELS, survey
from imgcomp.coders.mapped.steps import steps_mapping

_SINGLE = np.finfo(np.float32)
_SMALLEST = float(_SINGLE.smallest_normal)
_MISSED_SHARE = 1 / 1000
_ROOM_FOR_ROUNDING = 1 / 512  # the share of a bound that is left for a point's rounding to float32
_HIGHEST = 2**16 - 1


def map_within(samples: np.ndarray, bound: float, nodata: float | None) -> Mapping | None:
    """float32, each within `bound`, and holes exact. None if exact coding is as good."""
    limit = _rounded_down(bound)
    holes, levels = survey(samples, nodata, limit)
    if len(levels.values) <= FEW_LEVELS or not limit:
        return None

    def with_misses(points: np.ndarray) -> np.ndarray:
        missed = ~is_within(samples, points, limit)
        return holes | missed if nodata is None else holes | missed | (points == nodata)

    def on(lattice: Lattice) -> Mapping:
        integers, points = lattice.snap(samples)
        return lattice_mapping(lattice, integers, with_misses(points))

    # A point is rounded to float32, which adds up to half its last bit to the error. That does
    # not happen if the step is a power of two, and the few largest samples may as well be holes.
    low, high = levels.spread_evenly(round(1 / _MISSED_SHARE))[[1, -2]].tolist()
    last_bit = math.ldexp(_SINGLE.eps, math.frexp(max(-low, high) + limit)[1] - 1)
    power = math.ldexp(1, math.frexp(limit)[1])
    step = max(2 * limit - last_bit, power)
    if own := find_lattice(levels):
        merged = 2 * (limit // own.step) + 1  # of the data's own points, into one
        if merged * own.step >= step:
            if merged == 1:
                return None
            mapping = on(own._replace(scale=own.scale * merged))
            if mapping.holes.sum() - holes.sum() <= _MISSED_SHARE * samples.size:
                return mapping
    if last_bit <= power and step >= _SMALLEST:
        is_among_data = nodata is not None and low - step <= nodata <= high + step
        return on(Lattice(step, _avoiding(nodata, step) if is_among_data else 0.0))
    # The large samples are further apart than the step, so only the small ones can be rounded.
    with np.errstate(all="ignore"):
        rounded = (np.rint(samples / np.float64(power)) * power + 0.0).astype(np.float32)
    if np.all(rounded == samples, where=~holes):
        return None
    knee = math.frexp(power)[1] + _SINGLE.nmant - _SINGLE.minexp
    return map_by_fields(rounded, with_misses(rounded), Fields(knee))


def rounded_for_good(samples: np.ndarray, bound: float, nodata: float | None) -> np.ndarray:
    """float32, each within `bound`, on a lattice that depends on no sample.

    So rounding them again moves none, whatever has been written beside them.
    """
    limit = _rounded_down(bound)
    holes, levels = survey(samples, nodata, limit)
    step = 2 * _rounded_down(limit * (1 - _ROOM_FOR_ROUNDING))
    if len(levels.values) <= FEW_LEVELS or step < _SMALLEST:
        return samples
    lattice = Lattice(step, _avoiding(nodata, step) if nodata == 0 else 0.0)
    points = lattice.snap(samples)[1]
    is_sound = is_within(samples, points, limit) & (lattice.snap(points)[1] == points)
    return np.where(is_sound & ~holes & (points != nodata), points, samples)


def map_to_picture(
    samples: np.ndarray, nodata: float | None, usual_low: float, usual_high: float
) -> tuple[Mapping, tuple[int, int]] | None:
    """float32 or integers to 0…65535, and their usual range likewise; None if they stay exact.

    Holes and far outliers stay exact. The ends of the 16 bits lie at the ends of the data where
    they can, so that loss makes no positive field negative.
    """
    holes, levels = survey(samples, nodata)
    span = usual_high - usual_low
    if len(levels.values) <= FEW_LEVELS or not span:
        return None
    lowest, highest = levels.values[[0, -1]].tolist()
    low, high = max(lowest, usual_low - span / 2), min(highest, usual_high + span / 2)
    holes |= (samples < np.float64(low)) | (samples > np.float64(high))
    if low >= high:
        return None
    step = max(high - low, span) / _HIGHEST
    if samples.dtype.kind != "f":
        step = math.ceil(step)
        base: float = math.ceil(low)
        integers = (samples.astype(np.int64) - (base - step // 2)) // step
        mapping = steps_mapping(int(base), step, integers.astype(np.int32), holes)
    else:
        base = low if low - usual_low <= usual_high - high else high - _HIGHEST * step
        if nodata is not None and base < nodata < base + _HIGHEST * step:
            step = max(step * (1 + 2 / _HIGHEST), 4 * float(np.spacing(np.float32(abs(nodata)))))
            base -= (base - _avoiding(nodata, step)) % step
        lattice = Lattice(step, base)
        ends = lattice.points(np.array([0, _HIGHEST], np.int32), np.empty(2, np.float32))
        if step < _SMALLEST or not np.isfinite(ends).all() or nodata in ends.tolist():
            return None
        mapping = lattice_mapping(lattice, lattice.nearest(samples), holes)
    width = min(round(span / step), _HIGHEST)
    start = min(max(round((usual_low - base) / step), 0), _HIGHEST - width)
    return mapping, (start, start + width)


def _avoiding(nodata: float | None, step: float) -> float:
    """The offset of a lattice on which the value lies midway between two points."""
    return ((nodata or 0.0) + step / 2) % step


def _rounded_down(bound: float) -> float:
    """To a float32, so that an error is within the bound in whichever type it is worked out."""
    near = np.float32(min(bound, float(_SINGLE.max)))
    return float(near if float(near) <= bound else np.nextafter(near, np.float32(0)))
