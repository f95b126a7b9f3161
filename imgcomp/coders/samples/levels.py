"""Planes that use only some values, such as 12 bits shifted into 16, are coded as ranks."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples.survey import point_spacing
from imgcomp.coders.samples.tables import NUMBER_BITS
from imgcomp.jit.decorators import as_int, kernel
from imgcomp.jit.vectors import scratch

_TABLE_RANGE = 1 << 17  # values within this are counted and looked up in a table, and others sorted
_SAMPLED = 1 << 14
_HEADER_BITS = 40
# Uneven levels bend the signal and so harm prediction: a list must clearly earn its place.
_LIST_MARGIN = 2
_LEAST_GAIN = 0.02  # bits a sample
_UNLISTED = np.empty(0, np.int64)


class Levels(NamedTuple):
    """The values of the ranks 0 to `top`: those `listed`, or else low + stride × rank."""

    low: int
    stride: int  # it divides every gap
    top: int
    listed: np.ndarray = _UNLISTED

    def rank_bound(self, bound: int) -> int:
        if bound and len(self.listed) > 1:
            return bound // int(np.diff(self.listed).max())
        return bound // self.stride

    def ranks(self, plane: np.ndarray) -> np.ndarray:
        """A value that is no level, as under a hole, gets any rank."""
        if len(self.listed) == 0:
            return (plane.astype(np.int64) - self.low) // self.stride
        if (span := self.listed[-1] - self.low + 1) > _TABLE_RANGE:
            return self.listed.searchsorted(plane)
        table = np.zeros(span, np.int64)
        table[self.listed - self.low] = np.arange(self.top + 1)
        return table.take(np.subtract(plane, self.low, dtype=np.int64), mode="clip")


@cache
def plain_levels(dtype: np.dtype) -> Levels:
    """Every value of an integer type."""
    limits = np.iinfo(dtype)
    return Levels(limits.min, 1, limits.max - limits.min)


def choose_levels(pages: np.ndarray, holes: np.ndarray | None, bound: int) -> list[Levels]:
    """For each of one channel's (pages, H, W). Pages that share levels get the same object."""
    plain, is_wide = plain_levels(pages.dtype), pages.itemsize > 2
    if not is_wide and not _has_gaps(pages[len(pages) // 2]):
        return [plain] * len(pages)

    def best(which: slice) -> tuple[float, Levels]:
        values = pages[which].ravel() if holes is None else pages[which][~holes[which]]
        saved, levels = _best_levels(values if len(values) else pages[0, 0, :1], bound)
        return (saved, levels) if is_wide or saved > _HEADER_BITS else (0, plain)

    saved_together, shared = best(np.s_[:])
    if len(pages) > 1 and best(np.s_[:1])[0] * len(pages) > 1.1 * saved_together + pages.size / 16:
        return [best(np.s_[page : page + 1])[1] for page in range(len(pages))]
    return [shared] * len(pages)


@kernel
def _has_gaps(plane: np.ndarray) -> bool:
    """Whether values of 8 or 16 bits recur more often than the values just above them occur.

    Unless they lie on a lattice, so many must that a list of the levels could be repaid.
    """
    seen, (height, width) = scratch(65536, np.uint8), plane.shape
    mask, spacing = (1 << 8 * plane.itemsize) - 1, point_spacing(plane.size)
    seen[: mask + 1] = 0
    recurring = followed = levels = 0
    for counting in (True, False):
        y, x, before = 0, 0, -1
        while y < height:
            value = as_int(plane[y, x]) & mask
            if value != before:  # a flat area says nothing
                if counting:
                    levels += seen[value] == 0
                    seen[value] = min(seen[value] + 1, 2)
                else:
                    recurring += seen[value] > 1
                    followed += seen[value + 1 & mask] > 0
            before, x = value, x + spacing
            if x >= width:
                y, x = y + x // width, x % width
    lonely = recurring - followed
    may_pay = lonely * spacing > _LIST_MARGIN * levels or 8 * followed < recurring
    return may_pay and lonely > recurring / 32 + 2 * math.sqrt(recurring)


def _best_levels(values: np.ndarray, bound: int) -> tuple[float, Levels]:
    """The bits saved and the levels: evenly spaced, or only the values in use."""
    low = int(values.min())
    if int(values.max()) - low < _TABLE_RANGE:
        used = np.flatnonzero(np.bincount(np.subtract(values, low, dtype=np.int64))) + low
    else:
        ordered = np.sort(values)
        used = ordered[np.r_[True, ordered[1:] != ordered[:-1]]].astype(np.int64)
    if len(used) == 1:
        return 0, Levels(low, 1, 0)
    gaps = np.diff(used)
    stride = int(np.gcd.reduce(gaps))
    even = Levels(low, stride, int(used[-1] - low) // stride)
    listed = Levels(low, stride, len(used) - 1, used)

    # Repeats of the left neighbour are cheap either way.
    spacing = len(values) // _SAMPLED | 1
    sampled = values[1::spacing][values[1::spacing] != values[:-1:spacing]]
    counts = np.bincount(used.searchsorted(np.sort(sampled)), minlength=len(used)) * spacing

    def bits_saved(levels: Levels, widths: np.ndarray | int) -> float:
        widening = (2 * levels.rank_bound(bound) + 1) * widths / (2 * bound + 1)
        return float((counts * np.log2(widening)).sum())

    saved_even = bits_saved(even, stride)
    if 2 * len(used) > len(values) or gaps.max() // stride >> NUMBER_BITS:
        return saved_even, even
    below, above = np.concatenate([gaps[:1], gaps]), np.concatenate([gaps, gaps[-1:]])
    widths = np.minimum((below + above) / 2, 2 * np.minimum(below, above))
    list_bits = _LIST_MARGIN * (np.log2(gaps / stride) + 2).sum() + _LEAST_GAIN * counts.sum()
    saved_listed = bits_saved(listed, widths) - list_bits
    return (saved_listed, listed) if saved_listed > saved_even else (saved_even, even)
