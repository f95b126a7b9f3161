"""Rate-distortion curves, and Bjøntegaard's comparison of two."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

Window = tuple[float, float]  # of PSNR

_LEAST_OVERLAP = 1.0  # dB
_SHORTEST_TIME = 1e-6  # a coarse clock may show none


class Point(NamedTuple):
    """One image at one setting of one codec."""

    bytes: int
    psnr: float | None  # None when exact
    max_error: float
    peak: float
    encode_seconds: float
    decode_seconds: float
    scores: Mapping[str, float | None] = {}  # by the other metrics' names


class Cost(NamedTuple):
    """For each pixel, as geometric means over a range of PSNR."""

    bytes: float
    encode_seconds: float
    decode_seconds: float


class Comparison(NamedTuple):
    ours: Cost
    theirs: Cost
    low: float  # the range of PSNR that was compared
    high: float

    @property
    def bd_rate(self) -> float:
        """The change in bytes at equal PSNR, in percent."""
        return 100 * (self.ours.bytes / self.theirs.bytes - 1)


def compare_curves(
    ours: Iterable[Point], theirs: Iterable[Point], pixels: int, window: Window
) -> Comparison | None:
    """Over the part of the window that both curves cover, if any. Nothing is extrapolated."""
    curves = _frontier(ours), _frontier(theirs)
    if min(map(len, curves)) < 2:
        return None
    low = max(window[0], *(curve[0, 0] for curve in curves))
    high = min(window[1], *(curve[-1, 0] for curve in curves))
    if high - low < _LEAST_OVERLAP:
        return None
    ours_cost, theirs_cost = (
        Cost(*np.exp(mean_between(curve[:, 0], np.log(curve[:, 1:] / pixels), low, high)).tolist())
        for curve in curves
    )
    return Comparison(ours_cost, theirs_cost, float(low), float(high))


def mean_comparison(comparisons: Sequence[Comparison]) -> Comparison:
    ours, theirs, lows, highs = zip(*comparisons, strict=True)
    costs = np.exp(np.log([ours, theirs]).mean(axis=1)).tolist()
    return Comparison(Cost(*costs[0]), Cost(*costs[1]), float(np.mean(lows)), float(np.mean(highs)))


def mean_between(x: np.ndarray, y: np.ndarray, low: float, high: float) -> np.ndarray:
    """The mean of each column of `y` as a monotone cubic (PCHIP) of the rising `x`."""
    widths, rises = np.diff(x)[:, None], np.diff(y, axis=0)
    slopes = _slopes(widths, rises / widths)
    start, end = slopes[:-1] * widths, slopes[1:] * widths
    powers = y[:-1], start, 3 * rises - 2 * start - end, start + end - 2 * rises

    def area_up_to(limit: float) -> np.ndarray:
        reached = np.clip((limit - x[:-1, None]) / widths, 0, 1)
        return np.sum([widths * c * reached**n / n for n, c in enumerate(powers, 1)], axis=(0, 1))

    return (area_up_to(high) - area_up_to(low)) / (high - low)


def _slopes(widths: np.ndarray, secants: np.ndarray) -> np.ndarray:
    """Fritsch and Butland's, which never overshoot."""
    if len(secants) == 1:
        return np.vstack([secants, secants])
    before, after = secants[:-1], secants[1:]
    first, second = 2 * widths[1:] + widths[:-1], widths[1:] + 2 * widths[:-1]
    inner = np.divide(
        (first + second) * before * after,
        first * after + second * before,
        out=np.zeros_like(before),
        where=before * after > 0,
    )
    return np.vstack([_end_slope(widths, secants), inner, _end_slope(widths[::-1], secants[::-1])])


def _end_slope(widths: np.ndarray, secants: np.ndarray) -> np.ndarray:
    slope = secants[0] + widths[0] * (secants[0] - secants[1]) / (widths[0] + widths[1])
    return np.clip(slope, np.minimum(3 * secants[0], 0), np.maximum(3 * secants[0], 0))


def _frontier(points: Iterable[Point]) -> np.ndarray:
    """Rows of PSNR and costs, by rising PSNR, without the points that another beats on both.

    An exact point has no finite PSNR, so it is not on the curve, but it beats all larger ones.
    """
    rows: list[tuple[float, ...]] = []
    for point in sorted(points, key=lambda point: (point.bytes, -(point.psnr or np.inf))):
        if point.psnr is None:
            break
        if not rows or point.psnr > rows[-1][0]:
            rows.append((point.psnr, point.bytes, point.encode_seconds, point.decode_seconds))
    return np.maximum(np.reshape(rows, (-1, 4)), [-np.inf, 1, _SHORTEST_TIME, _SHORTEST_TIME])
