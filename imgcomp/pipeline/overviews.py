"""Predict an overview from the larger image that it was made from, as docs/format-tiff.md says.

Most overviews are a subsample, an average or a cubic reduction, and then little or nothing is left.
The filters run in float64, as those that made the overviews did. They use only IEEE 754's basic
operations, in a fixed order and clear of subnormal numbers, so every machine gets the same bits.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mapped.integers import bits_of
from imgcomp.formats.page import LazyPage, Page, Window
from imgcomp.formats.tiff import MOST_REDUCTION, Filter, Reduction
from imgcomp.jit.decorators import kernel

_REACH = 2  # of the widest filter, in an overview's pixels
_TRIALS, _TRIAL_SIDE, _TRIAL_SAMPLES = 3, 48, 1 << 13
_SAMPLES_AT_ONCE = 1 << 23  # of the source
_LEAST_FLOAT = 2.0**-126  # smaller ones count as 0, since a CPU may be set to flush them
_SLACK = 2.0**-20  # so that thirds which add up to a whole number are not rounded down


class _Taps(NamedTuple):
    """For each of n outputs, its first input, and (n, taps) weights that sum to 1."""

    firsts: np.ndarray
    weights: np.ndarray

    @property
    def reach(self) -> slice:
        return slice(int(self.firsts[0]), int(self.firsts[-1]) + self.weights.shape[1])

    def within_reach(self) -> "_Taps":
        return _Taps(self.firsts - self.firsts[0], self.weights)


def residual(overview: Page, source: Page, reduction: Reduction) -> LazyPage:
    """The wrapped differences of the samples' bits and their predictions'."""

    def read(rows: slice, columns: slice) -> np.ndarray:
        predicted = _predict(source, overview.shape, reduction, (rows, columns))
        return bits_of(overview[rows, columns]) - bits_of(predicted)

    return LazyPage(overview.shape, np.dtype(f"i{overview.dtype.itemsize}"), read)


def restored(residual: Page, source: Page, reduction: Reduction) -> LazyPage:
    def read(rows: slice, columns: slice) -> np.ndarray:
        predicted = _predict(source, residual.shape, reduction, (rows, columns))
        return (residual[rows, columns] + bits_of(predicted)).view(source.dtype)

    return LazyPage(residual.shape, source.dtype, read)


def best_reduction(overview: Page, source: Page) -> tuple[Reduction | None, float]:
    """Judged on a few windows. It comes with the share of the overview's cost that it leaves."""
    every = (Reduction(*fields) for fields in product(Filter, (False, True), (False, True)))
    candidates = [one for one in every if one.fits(overview.shape, source.shape)]
    if not candidates or overview.dtype.kind == "c":
        return None, 1
    seen = [(window, bits_of(overview[window])) for window in _trial_windows(overview.shape)]
    seen.sort(key=lambda trial: _cost(trial[1]))  # blank parts would tell nothing
    costs = dict.fromkeys([None, *candidates], 0.0)
    for window, bits in seen[-_TRIALS:]:
        near = _held_around(source, overview.shape, window)
        costs[None] += _cost(bits)
        for one in candidates:
            costs[one] += _cost(bits - bits_of(_predict(near, overview.shape, one, window)))
    best = min(costs, key=costs.__getitem__)
    return best, (costs[best] + 1) / (costs[None] + 1)


def _trial_windows(shape: tuple[int, ...]) -> list[Window]:
    side = min(_TRIAL_SIDE, max(int((_TRIAL_SAMPLES / shape[2]) ** 0.5), 8))
    cuts = [
        [slice(at, min(at + side, n)) for at in {max(n - side, 0) * k // 6 for k in (1, 3, 5)}]
        for n in shape[:2]
    ]
    return sorted(product(*cuts), key=lambda window: (window[0].start, window[1].start))


def _held_around(source: Page, shape: tuple[int, ...], window: Window) -> Page:
    """The source, with what lies under this window of its overview read only once."""
    margin = (2 * _REACH + 2) * MOST_REDUCTION
    down, across = (
        slice(max(cut.start * n // d - margin, 0), cut.stop * n // d + margin)
        for cut, n, d in zip(window, source.shape, shape, strict=False)
    )
    held = source[down, across]

    def read(rows: slice, columns: slice) -> np.ndarray:
        top, left = rows.start - down.start, columns.start - across.start
        part = held[top : rows.stop - down.start, left : columns.stop - across.start]
        is_held = part.shape[:2] == (rows.stop - rows.start, columns.stop - columns.start)
        return part if is_held and min(top, left) >= 0 else source[rows, columns]

    return LazyPage(source.shape, source.dtype, read)


def _cost(bits: np.ndarray) -> float:
    """Roughly what a coder spends, which predicts from the west if that helps."""
    guesses = bits, np.diff(bits, axis=1, prepend=bits[:, :1])
    return min(float(np.log2(1 + np.abs(errors.astype(np.float32))).sum()) for errors in guesses)


def _predict(
    source: Page, shape: tuple[int, ...], reduction: Reduction, window: Window
) -> np.ndarray:
    """This window of an overview of `shape`."""
    rows, columns = window
    across = _taps(reduction, columns, shape[1], source.shape[1])
    row_samples = (across.reach.stop - across.reach.start) * source.shape[2]
    step = max(_SAMPLES_AT_ONCE // (row_samples * -(-source.shape[0] // shape[0])), 1)
    bands = []
    for top in range(rows.start, rows.stop, step):
        down = _taps(reduction, slice(top, min(top + step, rows.stop)), shape[0], source.shape[0])
        samples = source[down.reach, across.reach]
        taps = down.within_reach(), across.within_reach()
        if reduction.is_subsample:
            bands.append(samples.take(taps[0].firsts, 0).take(taps[1].firsts, 1))
        else:
            bands.append(_filtered(samples, *taps, reduction.rounds_down))
    return np.concatenate(bands)


def _filtered(samples: np.ndarray, down: _Taps, across: _Taps, rounds_down: bool) -> np.ndarray:
    numbers = bits_of(samples) if samples.dtype == np.float16 else samples
    sums = np.empty((len(down.firsts), len(across.firsts), samples.shape[2]))
    with np.errstate(all="ignore"):
        rows = np.require(_flushed(numbers), requirements=["C", "W"]).reshape(len(samples), -1)
        _reduce(rows, down, across, np.empty(rows.shape[1]), sums)
        if numbers.dtype.kind == "f":
            return np.where(np.isnan(sums), np.nan, _flushed(sums)).astype(samples.dtype)
    limits = np.iinfo(numbers.dtype)
    sums += _SLACK if rounds_down else 0.5
    np.clip(np.floor(sums, out=sums), max(limits.min, -(2**53)), min(limits.max, 2**53), out=sums)
    return sums.astype(numbers.dtype).view(samples.dtype)


def _flushed(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind != "f":
        return numbers
    return np.where(np.abs(numbers) < _LEAST_FLOAT, 0, numbers)


def _taps(reduction: Reduction, outputs: slice, length: int, source_length: int) -> _Taps:
    """Along one axis, where an output is `n / d` inputs wide."""
    n, d = reduction.scale(length, source_length)
    index = np.arange(outputs.start, outputs.stop)[:, None]
    if reduction.is_subsample:
        offset = d if reduction.filter is Filter.CORNER else n
        nearest = np.minimum((2 * index[:, 0] * n + offset) // (2 * d), source_length - 1)
        return _Taps(nearest, np.ones((len(index), 1)))
    count = min(2 * _REACH * -(-n // d) + 2, source_length)
    firsts = np.clip((2 * index + 1 - 2 * _REACH) * n // (2 * d), 0, source_length - count)
    inputs = firsts + np.arange(count)
    t = np.abs((2 * inputs + 1) * d - (2 * index + 1) * n) / (2 * n)
    if reduction.filter is Filter.BOX:
        shared = np.minimum((inputs + 1) * d, (index + 1) * n) - np.maximum(inputs * d, index * n)
        weights = np.maximum(shared, 0).astype(float)
    elif reduction.filter is Filter.TRIANGLE:
        weights = np.maximum(1 - t, 0)
    else:  # Catmull-Rom, doubled
        left = np.maximum(2 - t, 0)
        weights = np.where(t < 1, (3 * t - 5) * t * t + 2, (1 - t) * left * left)
    return _Taps(firsts[:, 0], weights / np.cumsum(weights, axis=1)[:, -1:])


@kernel
def _reduce(
    source: np.ndarray, down: _Taps, across: _Taps, row: np.ndarray, out: np.ndarray
) -> None:
    """Filter (H, W × C) `source` into (h, w, C) float64 `out`. `row` is (W × C,) scratch.

    A weight of 0 is skipped, so that it spreads no NaN.
    """
    height, width, channels = out.shape
    for y in range(height):
        row[:] = 0
        for tap in range(down.weights.shape[1]):
            weight, samples = down.weights[y, tap], source[down.firsts[y] + tap]
            if weight != 0:
                for at in range(len(row)):
                    row[at] += weight * np.float64(samples[at])
        for x in range(width):
            for channel in range(channels):
                total = 0.0
                for tap in range(across.weights.shape[1]):
                    weight = across.weights[x, tap]
                    if weight != 0:
                        total += weight * row[(across.firsts[x] + tap) * channels + channel]
                out[y, x, channel] = total
