"""Measures of quality beside PSNR."""

import io
import math
from collections.abc import Callable, Iterable
from importlib import import_module
from statistics import fmean
from typing import NamedTuple

import numpy as np

from imgcomp.analysis.evaluation.contenders import Subject
from imgcomp.analysis.evaluation.curves import Point, Window
from imgcomp.extras import needs_extra
from imgcomp.images.pillow_bridge import to_image
from imgcomp.jit.decorators import kernel
from imgcomp.threads import spans

_SIDE, _SIGMA = 11, 1.5  # of the Gaussian window in Wang et al. (2004)
_BELL = np.exp(-0.5 * ((np.arange(_SIDE) - _SIDE // 2) / _SIGMA) ** 2)
_WEIGHTS = _BELL / _BELL.sum()
_MEAN_FLOOR, _SPREAD_FLOOR = 0.01, 0.03  # their K1 and K2, as shares of the peak
_SAMPLES_AT_ONCE = 1 << 16
_SMALLEST_SSIMULACRA = 8


class Metric(NamedTuple):
    title: str
    decimals: int
    # Of an original page, its decoded copy and their peak; None where it does not apply.
    of_page: Callable[[np.ndarray, np.ndarray, float], float | None]
    evenly: Callable[[float], float]  # onto a scale along which log size is about straight
    window: Window  # the scores that a BD-rate covers

    def text(self, score: float | None) -> str:
        return f"{self.title} {'n/a' if score is None else format(score, f'.{self.decimals}f')}"


def ssim(original: np.ndarray, decoded: np.ndarray, peak: float) -> float | None:
    """The mean over the channels of (H, W, C) pages, and over the windows that lie inside them."""
    height, width, channels = original.shape
    if min(height, width) < _SIDE or not peak or original.dtype.kind == "c":
        return None
    total = count = 0
    for rows in spans(height - _SIDE + 1, max(_SAMPLES_AT_ONCE // width, 4 * _SIDE)):
        for channel in range(channels):
            band = slice(rows.start, rows.stop + _SIDE - 1), slice(None), channel
            with np.errstate(invalid="ignore"):  # a window with a hole is left out
                local = _local_ssim(original[band] / peak, decoded[band] / peak)
            total, count = total + np.nansum(local), count + int(np.isfinite(local).sum())
    return float(total / count) if count else None


def _local_ssim(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = x.astype(float, order="C"), y.astype(float, order="C")
    mean_x, mean_y, squares, products = map(_blurred, (x, y, x * x + y * y, x * y))
    means_squared, means_product = mean_x**2 + mean_y**2, mean_x * mean_y
    brightness = (2 * means_product + _MEAN_FLOOR**2) / (means_squared + _MEAN_FLOOR**2)
    covariance, variances = products - means_product, squares - means_squared
    return brightness * (2 * covariance + _SPREAD_FLOOR**2) / (variances + _SPREAD_FLOOR**2)


def _blurred(plane: np.ndarray) -> np.ndarray:
    out = np.zeros(np.subtract(plane.shape, _SIDE - 1))
    _blur(plane, _WEIGHTS, np.empty(plane.shape[1]), out)
    return out


@kernel
def _blur(plane: np.ndarray, weights: np.ndarray, row: np.ndarray, out: np.ndarray) -> None:
    """Add the (H, W) plane, filtered both ways, to `out`: all the places where `weights` fit."""
    for y in range(len(out)):
        row[:] = 0
        for tap, weight in enumerate(weights):
            for x in range(len(row)):
                row[x] += weight * plane[y + tap, x]
        for tap, weight in enumerate(weights):
            for x, value in enumerate(row[tap : tap + out.shape[1]]):
                out[y, x] += weight * value


def ssimulacra2(original: np.ndarray, decoded: np.ndarray, peak: float) -> float | None:
    """It is made for sRGB pictures."""
    is_picture = original.dtype == np.uint8 and original.shape[2] in (1, 3)
    if not is_picture or min(original.shape[:2]) < _SMALLEST_SSIMULACRA:
        return None
    files = io.BytesIO(), io.BytesIO()  # the package reads only files
    for file, page in zip(files, (original, decoded), strict=True):
        to_image(page).save(file, "PPM")
    return float(import_module("ssimulacra2").compute_ssimulacra2(*files))


def _decibels(similarity: float) -> float:
    return -10 * math.log10(max(1 - similarity, 1e-12))


METRICS = {
    "ssim": Metric("SSIM", 4, ssim, _decibels, (0.9, 0.99)),
    "ssimulacra2": Metric("SSIMULACRA 2", 1, ssimulacra2, float, (50, 90)),
}


def check_installed(names: Iterable[str]) -> None:
    if "ssimulacra2" in names:
        with needs_extra("ssimulacra2", "--metric ssimulacra2"):
            import_module("ssimulacra2")


def scored(point: Point, subject: Subject, pages: list[np.ndarray], names: Iterable[str]) -> Point:
    """With each metric's mean over the decoded `pages`. Alpha is left out, as from the PSNR."""
    colours = ..., slice(subject.layout.channels - subject.channels.alpha)
    pairs = [(a[colours], b[colours]) for a, b in zip(subject.pages, pages, strict=True)]
    scores = {
        name: mean_score([METRICS[name].of_page(*pair, point.peak) for pair in pairs])
        for name in names
    }
    return point._replace(scores=scores)


def mean_score(scores: Iterable[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None


def by_metric(curve: Iterable[Point], name: str) -> list[Point]:
    """With the metric, made even, in place of the PSNR."""
    return [
        point._replace(psnr=point.psnr and METRICS[name].evenly(score))
        for point in curve
        if (score := point.scores[name]) is not None
    ]
