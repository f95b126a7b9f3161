"""Predict an overview from the larger image that it was made from, as docs/format-tiff.md says.

Most overviews are a subsample, an average or a cubic reduction, and then little or nothing is left.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from imgcomp.formats.page import LazyPage, Page
from imgcomp.formats.tiff import Filter, Reduction
from imgcomp.jit.decorators import kernel

_WEIGHT_BITS = 14
_DISTANCE_UNIT = 4096  # parts of an overview's pixel
_REACH = 2  # of the widest filter, in an overview's pixels
_TRIALS, _TRIAL_SIDE, _TRIAL_SAMPLES = 3, 48, 1 << 13
_SOURCE_BYTES = 1 << 24  # read at once


class _Taps(NamedTuple):
    """For each of n outputs, its first input, and (n, taps) weights that sum to 2¹⁴."""

    firsts: np.ndarray
    weights: np.ndarray

    @property
    def reach(self) -> slice:
        return slice(int(self.firsts.min()), int(self.firsts.max()) + self.weights.shape[1])


def word_form(shape: tuple[int, ...], dtype: np.dtype) -> tuple[tuple[int, ...], np.dtype]:
    """That of a residual: signed, with a wide sample as several channels of 32 bits."""
    size = min(dtype.itemsize, 4)
    return (*shape[:2], shape[2] * dtype.itemsize // size), np.dtype(f"i{size}")


def residual(overview: Page, source: Page, reduction: Reduction) -> LazyPage:
    shape, dtype = word_form(overview.shape, overview.dtype)

    def read(*window: slice) -> np.ndarray:
        return (_words(overview[window]) - _predict(source, shape, reduction, window)).view(dtype)

    return LazyPage(shape, dtype, read)


def restored(residual: Page, source: Page, reduction: Reduction) -> LazyPage:
    def read(*window: slice) -> np.ndarray:
        predicted = _predict(source, residual.shape, reduction, window)
        return (residual[window].view(predicted.dtype) + predicted).view(source.dtype)

    return LazyPage((*residual.shape[:2], source.shape[2]), source.dtype, read)


def best_reduction(overview: Page, source: Page) -> tuple[Reduction | None, float]:
    """Judged on a few windows. It comes with the share of the overview's cost that it leaves."""
    height, width, channels = overview.shape
    side = min(_TRIAL_SIDE, max(int((_TRIAL_SAMPLES / channels) ** 0.5), 8))
    tops, lefts = (
        {max(length - side, 0) * n // 6 for n in (1, 3, 5)} for length in (height, width)
    )
    trials = [
        (slice(top, min(top + side, height)), slice(left, min(left + side, width)))
        for top, left in product(sorted(tops), sorted(lefts))
    ]
    seen = [(window, _words(overview[window])) for window in trials]
    seen.sort(key=lambda trial: _cost(trial[1]))  # blank parts would tell nothing
    candidates = [Reduction(*fields) for fields in product(Filter, (False, True), (False, True))]
    candidates = [one for one in candidates if one.fits(overview.shape, source.shape)]
    costs = dict.fromkeys([None, *candidates], 0.0)
    for window, samples in seen[-_TRIALS:]:
        near = _Remembered(source)
        costs[None] += _cost(samples)
        for one in reversed(candidates):  # the widest first, so that one read serves all
            costs[one] += _cost(samples - _predict(near.page, overview.shape, one, window))
    best = min(costs, key=costs.__getitem__)
    return best, (costs[best] + 1) / (costs[None] + 1)


class _Remembered:
    """A page that serves a window from the last one read, if that holds it."""

    def __init__(self, page: Page) -> None:
        self._page, self._corner, self._samples = page, (0, 0), page[:0, :0]
        self.page = LazyPage(page.shape, page.dtype, self._read)

    def _read(self, rows: slice, columns: slice) -> np.ndarray:
        (top, left), (height, width) = self._corner, self._samples.shape[:2]
        if not (top <= rows.start and rows.stop <= top + height) or not (
            left <= columns.start and columns.stop <= left + width
        ):
            self._corner = top, left = rows.start, columns.start
            self._samples = self._page[rows, columns]
        return self._samples[
            rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]


def _cost(words: np.ndarray) -> float:
    """Roughly the bits that a coder spends, which predicts from the west if that helps."""
    signed = words.view(f"i{words.itemsize}")
    guesses = signed, np.diff(signed, axis=1, prepend=signed[:, :1])
    return min(float(np.log2(1 + np.abs(errors.astype(np.float32))).sum()) for errors in guesses)


def _words(samples: np.ndarray) -> np.ndarray:
    """Floats by their bits, which are in step with their values between two powers of two."""
    is_plain = samples.dtype.kind in "ui" and samples.itemsize <= 4
    return (
        samples if is_plain else np.ascontiguousarray(samples).view(f"i{min(samples.itemsize, 4)}")
    )


def _predict(
    source: Page, shape: tuple[int, ...], reduction: Reduction, window: tuple[slice, ...]
) -> np.ndarray:
    """The words of this window of an overview of `shape`."""
    rows, columns = window
    across = _taps(reduction, columns, shape[1], source.shape[1])
    row_bytes = len(range(source.shape[1])[across.reach]) * source.shape[2] * source.dtype.itemsize
    step = max(_SOURCE_BYTES // (row_bytes * -(-source.shape[0] // shape[0])), 1)
    rounding = 0 if reduction.rounds_down else 1 << 2 * _WEIGHT_BITS - 1
    bands = []
    for top in range(rows.start, rows.stop, step):
        down = _taps(reduction, slice(top, min(top + step, rows.stop)), shape[0], source.shape[0])
        words = np.ascontiguousarray(_words(source[down.reach, across.reach]))
        band = np.empty((len(down.firsts), len(across.firsts), words.shape[2]), words.dtype)
        limits = np.iinfo(words.dtype)
        _reduce(
            np.require(words.reshape(len(words), -1), requirements="W"),
            _Taps(down.firsts - down.reach.start, down.weights),
            _Taps(across.firsts - across.reach.start, across.weights),
            (rounding, limits.min, limits.max),
            np.empty(words[0].size, np.int64),
            band,
        )
        bands.append(band)
    return np.concatenate(bands)


def _taps(reduction: Reduction, outputs: slice, length: int, source_length: int) -> _Taps:
    """Along one axis, where an output is `n / d` inputs wide."""
    n, d = reduction.scale(length, source_length)
    index = np.arange(outputs.start, outputs.stop)[:, None]
    if reduction.filter in (Filter.CORNER, Filter.CENTRE):
        offset = d if reduction.filter is Filter.CORNER else n
        nearest = np.minimum((2 * index[:, 0] * n + offset) // (2 * d), source_length - 1)
        return _Taps(nearest, np.full((len(index), 1), 1 << _WEIGHT_BITS))
    count = min(2 * _REACH * -(-n // d) + 2, source_length)
    firsts = np.clip(((2 * index + 1 - 2 * _REACH) * n) // (2 * d), 0, source_length - count)
    inputs = firsts + np.arange(count)
    unit = _DISTANCE_UNIT
    t = np.abs((2 * inputs + 1) * d - (2 * index + 1) * n) * unit // (2 * n)
    if reduction.filter is Filter.BOX:
        shared = np.minimum((inputs + 1) * d, (index + 1) * n) - np.maximum(inputs * d, index * n)
        weights = np.maximum(shared, 0)
    elif reduction.filter is Filter.TRIANGLE:
        weights = np.maximum(unit - t, 0)
    else:  # Catmull-Rom, times 2 unit³
        near = (3 * t - 5 * unit) * t * t + 2 * unit**3
        weights = np.where(t < unit, near, (unit - t) * np.maximum(2 * unit - t, 0) ** 2)
    sums = np.cumsum(weights, axis=1)
    sums = ((sums << _WEIGHT_BITS) + sums[:, -1:] // 2) // sums[:, -1:]
    return _Taps(firsts[:, 0], np.diff(sums, axis=1, prepend=0))


@kernel
def _reduce(
    source: np.ndarray,
    down: _Taps,
    across: _Taps,
    limits: tuple[int, int, int],
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Filter (H, W × C) `source` into (h, w, C) `out`. `sums` is (W × C,) int64 scratch.

    `limits` are what to add before rounding down, and the lowest and highest result.
    """
    rounding, lowest, highest = limits
    height, width, channels = out.shape
    for y in range(height):
        sums[:] = 0
        for tap in range(down.weights.shape[1]):
            weight, row = down.weights[y, tap], source[down.firsts[y] + tap]
            if weight:
                for at in range(len(sums)):
                    sums[at] += weight * np.int64(row[at])
        for x in range(width):
            for channel in range(channels):
                total = rounding
                for tap in range(across.weights.shape[1]):
                    at = (across.firsts[x] + tap) * channels + channel
                    total += across.weights[x, tap] * sums[at]
                out[y, x, channel] = min(max(total >> 2 * _WEIGHT_BITS, lowest), highest)
