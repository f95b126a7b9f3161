"""The distinct values of some samples, and which of them mark missing data."""

from typing import NamedTuple, Self

import numpy as np

FEW_LEVELS = 8  # so few are labels or flags, none of which lies apart, and none bears loss
_OUTERMOST = 3  # there may be a second marker, or a hot pixel, beyond the first
_CUSTOMARY = (-99999, -32768, -32767, -9999, -999, 9999, 32767, 65535, 99999)
_USUAL_GAPS = 8
_TIMES_AS_FREQUENT = 16  # as the values beside it
_SHARE_OF_SPREAD = 1 / 256


class Levels(NamedTuple):
    """The finite values, rising, and how many samples have each."""

    values: np.ndarray
    counts: np.ndarray
    ordered: np.ndarray  # all those samples

    @classmethod
    @np.errstate(invalid="ignore")
    def of(cls, samples: np.ndarray) -> Self:
        # On some processors, numpy sorts float16 wrongly.
        ordered = np.sort(samples.astype("f4") if samples.dtype == np.float16 else samples, None)
        if ordered.dtype.kind == "f":  # NaN comes last
            largest = np.finfo(ordered.dtype).max
            ordered = ordered[
                ordered.searchsorted(-largest) : ordered.searchsorted(largest, "right")
            ]
        ordered = ordered.astype(samples.dtype, copy=False)
        is_new = np.ones(len(ordered) + 1, bool)
        np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:-1])
        starts = np.flatnonzero(is_new)
        return cls(ordered[starts[:-1]], np.diff(starts), ordered)

    def without(self, values: np.ndarray) -> Self:
        if not len(values):
            return self
        is_kept = ~np.isin(self.values, values)
        ordered = self.ordered[~np.isin(self.ordered, values)]
        return type(self)(self.values[is_kept], self.counts[is_kept], ordered)

    def spread_evenly(self, count: int) -> np.ndarray:
        """This many of the samples, rising, from the lowest to the highest."""
        return self.ordered[np.linspace(0, len(self.ordered) - 1, count).round().astype(int)]

    @np.errstate(over="ignore")
    def sentinels(self, least_gap: float = 0) -> np.ndarray:
        """The extremes that lie apart from the rest, by over `least_gap`, such as −9999.

        One that is repeated or customary need not lie as far. A customary value may even lie among
        the rest, if it is far more frequent than its neighbours. Mistaking a measurement for one
        costs only its place in a mask.
        """
        if len(self.values) <= FEW_LEVELS:
            return self.values[:0]
        values, inner = self.values, self.values[_OUTERMOST:-_OUTERMOST]
        spread, gaps = float(inner[-1]) - float(inner[0]), np.diff(inner[:1000].astype(float))
        likely_gap = max(_SHARE_OF_SPREAD * spread, _USUAL_GAPS * np.median(gaps))
        found = []
        for end in np.arange(_OUTERMOST + 1), -1 - np.arange(_OUTERMOST + 1):
            outer, gaps = end[:-1], np.abs(np.diff(values[end].astype(float)))
            is_likely = (self.counts[outer] > 1) | np.isin(values[outer], _CUSTOMARY)
            needed = np.where(is_likely, min(likely_gap, spread), spread)
            is_apart = gaps > np.maximum(needed, least_gap)
            found.append(outer[: np.flatnonzero(is_apart).max(initial=-1) + 1])
        customary = values.searchsorted(np.array(_CUSTOMARY).astype(values.dtype)) % len(values)
        beside = np.maximum(self.counts[customary - 1], self.counts[(customary + 1) % len(values)])
        stands_out = self.counts[customary] >= _TIMES_AS_FREQUENT * beside
        found.append(customary[stands_out & np.isin(values[customary], _CUSTOMARY)])
        return values[np.unique(np.concatenate(found))]


class Survey(NamedTuple):
    holes: np.ndarray
    levels: Levels  # of the other samples


def survey(samples: np.ndarray, nodata: float | None = None, least_gap: float = 0) -> Survey:
    """Holes are NaN, infinities, `nodata`, which is of the samples' type, and sentinels."""
    declared = np.array([] if nodata is None else [nodata], samples.dtype)
    levels = Levels.of(samples).without(declared)
    sentinels = levels.sentinels(least_gap)
    holes = ~np.isfinite(samples)
    for value in *declared, *sentinels:
        holes |= samples == value
    return Survey(holes, levels.without(sentinels))
