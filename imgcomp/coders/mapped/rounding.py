"""Maps that lose something: within a bound, or to the 16 bits that the lossy coders take."""

import math
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mapped.fields import Fields, map_by_fields
from imgcomp.coders.mapped.integers import Mapping
from imgcomp.coders.mapped.lattice import Lattice, is_within, lattice_mapping
from imgcomp.coders.mapped.lattice_search import find_lattice
from imgcomp.coders.mapped.levels import FEW_LEVELS, survey
from imgcomp.coders.mapped.probes import probe
from imgcomp.coders.mapped.steps import steps_mapping

_SINGLE = np.finfo(np.float32)
_SMALLEST = float(_SINGLE.smallest_normal)
_MISSED_SHARE = 1 / 1000
_ROOM_FOR_ROUNDING = 1 / 512  # the share of a bound that is left for a point's rounding to float32
_SLACK = 3  # more would gain little
_HIGHEST = 2**16 - 1


class Rounded(NamedTuple):
    mapping: Mapping
    slack: int = 0  # by which each of its integers may still change


def map_within(samples: np.ndarray, bound: float, nodata: float | None) -> Rounded | None:
    """float32, each within `bound`, and holes exact. None if exact coding is as good."""
    limit = _rounded_down(bound)
    holes, levels = survey(samples, nodata, limit)
    if len(levels.values) <= FEW_LEVELS or not limit:
        return None

    def is_missed(points: np.ndarray) -> np.ndarray:
        missed = ~is_within(samples, points, limit)
        return missed if nodata is None else missed | (points == nodata)

    def on(lattice: Lattice, slack: int = 0) -> Rounded:
        integers, points, kept_apart = lattice.nearest(samples), np.empty_like(samples), holes
        for change in {-slack, slack}:
            kept_apart = kept_apart | is_missed(lattice.points(integers + change, points))
        return Rounded(lattice_mapping(lattice, integers, kept_apart), slack)

    # A point is rounded to float32, which adds up to half its last bit to the error. That does
    # not happen if the step is a power of two, and the few largest samples may as well be holes.
    low, high = levels.spread_evenly(round(1 / _MISSED_SHARE))[[1, -2]].tolist()
    last_bit = math.ldexp(_SINGLE.eps, math.frexp(max(-low, high) + limit)[1] - 1)
    power = math.ldexp(1, math.frexp(limit)[1])
    step = max(2 * limit - last_bit, power)
    if own := find_lattice(levels):
        merged = 2 * (limit // own.step) + 1  # of the data's own points, into one
        if merged == 1 and own.step >= step:
            return None
        if merged * own.step >= step:
            rounded = on(own._replace(scale=own.scale * merged))
            if rounded.mapping.holes.sum() - holes.sum() <= _MISSED_SHARE * samples.size:
                return rounded
    if last_bit <= power and step >= _SMALLEST:
        lowest, highest = levels.values[[0, -1]].tolist()
        if nodata is not None and lowest - step <= nodata <= highest + step:
            return on(Lattice(step, _avoiding(nodata, step)))
        fine = (2 * limit - last_bit) / (2 * _SLACK + 1)
        if fine >= max(4 * last_bit, _SMALLEST) and _is_smooth(samples, holes, step):
            return on(Lattice(fine), _SLACK)
        return on(Lattice(step))
    # The large samples are further apart than the step, so only the small ones can be rounded.
    with np.errstate(all="ignore"):
        points = (np.rint(samples / np.float64(power)) * power + 0.0).astype(np.float32)
    if np.all(points == samples, where=~holes):
        return None
    knee = math.frexp(power)[1] + _SINGLE.nmant - _SINGLE.minexp
    return Rounded(map_by_fields(points, holes | is_missed(points), Fields(knee)))


def _is_smooth(samples: np.ndarray, holes: np.ndarray, step: float) -> bool:
    """Whether rounding to the step would add more noise than the samples have.

    The coder then does better to round each error of prediction, which it can on a finer lattice.
    """
    here, west, north, corner = probe(samples, holes).astype(np.float64)
    return bool(2 * np.sum(np.abs(here - west - north + corner) < step / 2) > len(here))


def rounded_for_good(samples: np.ndarray, bound: float, nodata: float | None) -> np.ndarray:
    """float32, each within `bound`, on a lattice that depends on no sample.

    So rounding them again moves none, whatever has been written beside them.
    """
    limit = _rounded_down(bound)
    holes, levels = survey(samples, nodata, limit)
    step = 2 * _rounded_down(limit * (1 - _ROOM_FOR_ROUNDING))
    if len(levels.values) <= FEW_LEVELS or step < _SMALLEST:
        return samples
    lattice = Lattice(step, _avoiding(0, step) if nodata == 0 else 0.0)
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


def _avoiding(nodata: float, step: float) -> float:
    """The offset of a lattice on which the value lies midway between two points."""
    return (nodata + step / 2) % step


def _rounded_down(bound: float) -> float:
    """To a float32, so that an error is within the bound in whichever type it is worked out."""
    near = np.float32(min(bound, float(_SINGLE.max)))
    return float(near if float(near) <= bound else np.nextafter(near, np.float32(0)))
