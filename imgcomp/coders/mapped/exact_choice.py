"""Choose the map that codes samples exactly in the fewest bits."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mapped.fields import Fields, exponent_of, map_by_fields
from imgcomp.coders.mapped.integers import GroupEncoder, Mapping, bits_of
from imgcomp.coders.mapped.lattice import Lattice, is_within, map_to_lattice
from imgcomp.coders.mapped.lattice_search import find_lattice
from imgcomp.coders.mapped.levels import FEW_LEVELS, Levels, survey
from imgcomp.coders.mapped.probes import bits_to_code, probe
from imgcomp.coders.mapped.steps import map_by_steps
from imgcomp.coders.mapped.stream import Mapped, encode_table, planes_of
from imgcomp.coders.mapped.table import map_by_table, places_in

_SAMPLES_TO_A_LEVEL = 2  # with fewer, a table of ranks cannot repay itself
_SAMPLES_TO_A_PLANE = 256  # nor a map for each plane
_COARSER = 3  # times the step of all the planes, must that of one be
_ENTRIES_TO_A_MOVED_SAMPLE = 8  # in a longer table, corrections cost less
_FREQUENT_SHARE = 0.01
_STRAY_SHARE = 0.01  # of the samples may have bits where the others have zeros
_PLACE_BITS = 8  # of a hole in the mask
_KNEES = 8
# Probes flatter a low knee: a real coder cannot foresee how the scale leaps near zero.
_BITS_FOR_A_HIGHER_KNEE = 0.1


class _Offer(NamedTuple):
    bits: float  # of the probes
    make: Callable[[], Mapping]


def map_exactly(samples: np.ndarray, encode: GroupEncoder) -> Mapped:
    """Contiguous (pages, H, W, C) floats, or 64-bit integers."""
    if samples.dtype.kind != "f":
        low, high = int(samples.min()), int(samples.max())
        if high - low < 2**32:
            no_holes = np.zeros(samples.shape, bool)
            return Mapped.of_whole(samples, map_by_steps(samples, no_holes, low, high, encode))
    whole, planes = _Chooser(samples, encode), planes_of(samples)
    if samples.dtype.kind == "f" and len(planes) > 1 and planes[0].size >= _SAMPLES_TO_A_PLANE:
        # Each band or page may have been scaled on its own.
        own = _Chooser(planes[len(planes) // 2], encode).lattice
        if own and (whole.lattice is None or own.step > _COARSER * whole.lattice.step):
            choosers = (_Chooser(np.ascontiguousarray(plane), encode) for plane in planes)
            return Mapped.of_planes(samples, [chooser.best() for chooser in choosers])
    return Mapped.of_whole(samples, whole.best())


class _Chooser:
    def __init__(
        self, samples: np.ndarray, encode: GroupEncoder, *, may_use_table: bool = True
    ) -> None:
        self._samples, self._encode = samples, encode
        self._holes, self._levels = survey(samples)
        self._count = len(self._levels.ordered)
        self._longest_table = self._count * may_use_table
        self.lattice: Lattice | None = None
        if samples.dtype in (np.float32, np.float64) and len(self._levels.values) > FEW_LEVELS:
            self.lattice = find_lattice(self._levels)

    def best(self) -> Mapping:
        samples, holes, (values, counts, _) = self._samples, self._holes, self._levels
        has_table = 0 < len(values) <= self._longest_table // _SAMPLES_TO_A_LEVEL
        if samples.dtype.kind != "f":
            low, high = map(int, values[[0, -1]])
            if has_table and (high - low) >> 32:
                return self._by_rank()
            return map_by_steps(samples, holes, low, high, self._encode)
        if not len(values):
            return map_by_fields(samples, holes, Fields())
        if has_table and len(values) <= FEW_LEVELS:
            return self._by_rank()
        # Among noisy samples, a mask says far more cheaply than a predictor where a value recurs.
        is_frequent = counts >= max(_FREQUENT_SHARE * self._count, FEW_LEVELS)
        apart = holes | np.isin(samples, values[is_frequent]) if is_frequent.any() else holes
        probes = probe(samples, apart)
        offers = [self._lattice_offer(self.lattice, probes)] if self.lattice else []
        if has_table:
            share = probes.shape[1] / max(counts.sum(where=~is_frequent), 1)
            gaps = np.abs(np.diff(bits_of(values).astype(np.float64)))
            bits = share * np.log2(4 * gaps + 4).sum() + bits_to_code(values.searchsorted(probes))
            offers.append(_Offer(bits, self._by_rank))
        offers.append(self._fields_offer(apart, probes))
        return min(offers, key=lambda offer: offer.bits).make()

    def _fields_offer(self, holes: np.ndarray, probes: np.ndarray) -> _Offer:
        samples, largest = self._samples, self._largest()
        zeros = _common_zeros(self._levels)
        is_stray = bits_of(probes) & (1 << zeros) - 1 != 0
        lowest = exponent_of(np.abs(probes).min(where=probes != 0, initial=largest))
        highest = exponent_of(np.abs(probes).max(initial=0))
        knees = np.linspace(max(lowest, highest - 32), highest, _KNEES).round().astype(int)
        crosses_zero = self._levels.values[0] < 0 < self._levels.values[-1]
        best, least = Fields(1, zeros).reaching(largest), np.inf
        for knee in np.unique([1, *knees.clip(1)]).tolist():
            fields = Fields(knee, zeros).reaching(largest)
            integers, _, stored_bits = fields.split(probes, is_stray)
            bits = bits_to_code(integers) + stored_bits / len(probes)
            if bits <= least + _BITS_FOR_A_HIGHER_KNEE * probes.shape[1] * crosses_zero:
                best, least = fields, min(bits, least)
        bits = least + self._exception_bits(is_stray)
        return _Offer(bits, partial(map_by_fields, samples, holes, best))

    def _lattice_offer(self, lattice: Lattice, probes: np.ndarray) -> _Offer:
        integers, points = lattice.snap(probes)
        is_near = is_within(probes, points, lattice.drift(self._largest()))
        bits = bits_to_code(integers[:, is_near.all(axis=0)]) + self._exception_bits(~is_near)
        return _Offer(bits, partial(self._on_lattice, lattice))

    def _on_lattice(self, lattice: Lattice) -> Mapping:
        """Where rounding has moved the levels off their points, a table says so once for each."""
        samples, holes, (values, counts, _) = self._samples, self._holes, self._levels
        drift = lattice.drift(self._largest())
        integers, points = lattice.snap(values)
        is_near = is_within(values, points, drift)
        is_moved = is_near & (values != points)
        first, last = map(int, integers[is_near][[0, -1]])
        length = last + 1 - first
        if length > min(self._longest_table, _ENTRIES_TO_A_MOVED_SAMPLE * counts[is_moved].sum()):
            return map_to_lattice(samples, holes, lattice, drift, self._encode)
        table = np.empty(length, samples.dtype)
        lattice.points(np.arange(first, last + 1, dtype=np.int32), table)
        order = np.flatnonzero(is_near)[np.argsort(counts[is_near], kind="stable")]
        table[integers[order] - first] = values[order]  # of several, the most frequent comes last

        def coded(table: np.ndarray) -> bytes:
            mapping = map_to_lattice(
                table, np.zeros(table.shape, bool), lattice, drift, self._encode
            )
            return encode_table(table, mapping, self._encode)

        places = lattice.nearest(samples) - np.int64(first)
        return map_by_table(samples, holes, table, places, coded)

    def _by_rank(self) -> Mapping:
        def coded(table: np.ndarray) -> bytes:
            mapping = _Chooser(table, self._encode, may_use_table=False).best()
            return encode_table(table, mapping, self._encode)

        samples, values = self._samples, self._levels.values
        values = values + values.dtype.type(0)  # of 0 and −0, which are one level, the usual one
        return map_by_table(samples, self._holes, values, places_in(values, samples), coded)

    def _largest(self) -> np.floating:
        return np.abs(self._levels.values[[0, -1]]).max()

    def _exception_bits(self, is_missed: np.ndarray) -> float:
        return int(is_missed[0].sum()) * (8 * self._samples.itemsize + _PLACE_BITS)


def _common_zeros(levels: Levels) -> int:
    """How many of the lowest bits are 0 in nearly every level, as in floats that were narrower."""
    bits = bits_of(levels.spread_evenly(1024))
    bits = bits[np.diff(bits, prepend=~bits[0]) != 0]  # a frequent 0 says nothing of the others
    most = np.finfo(levels.values.dtype).nmant
    lowest_set = (bits | 1 << most) & -(bits | 1 << most)
    return int(np.sort(lowest_set)[int(_STRAY_SHARE * len(bits))]).bit_length() - 1
