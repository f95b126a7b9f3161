"""How far decoded pixels are from their source."""

import math
from dataclasses import dataclass

import numpy as np

from imgcomp.channels import Channels, nodata_in
from imgcomp.formats.layout import PICTURE_TYPES
from imgcomp.options import bears_loss
from imgcomp.primitives.squared_error import sum_squares
from imgcomp.threads import map_threads, spans

_SAMPLES_AT_ONCE = 1 << 20
_TINY = math.ulp(0)


@dataclass(frozen=True)
class Distortion:
    """The squared error is an exact int for `PICTURE_TYPES`, and else a float."""

    squared_error: float
    samples: int
    max_error: float
    peak: float
    low: float | None = None  # where the peak is the range that the samples use, its low end

    @property
    def psnr(self) -> float | None:
        """None when exact."""
        if self.squared_error == 0:
            return None
        ratio = self.peak**2 * max(self.samples, 1) / self.squared_error
        return 10 * math.log10(max(ratio, _TINY))

    def __add__(self, other: "Distortion") -> "Distortion":
        peak, low = max(self.peak, other.peak), other.low if self.low is None else self.low
        if self.low is not None and other.low is not None:
            low = min(self.low, other.low)
            peak = max(self.low + self.peak, other.low + other.peak) - low
        squared, samples = self.squared_error + other.squared_error, self.samples + other.samples
        return Distortion(squared, samples, max(self.max_error, other.max_error), peak, low)


def compare(
    original: np.ndarray,
    decoded: np.ndarray,
    channels: Channels,
    peak: float | None,
    threads: int = 1,
) -> Distortion:
    """Of two (H, W, C) pages. Alpha and holes are exact, so they must not dilute the error."""

    def of_rows(rows: slice) -> tuple[float, float]:
        if original.dtype not in PICTURE_TYPES:
            return _errors_by_bits(original[rows], decoded[rows])
        differences = np.subtract(original[rows], decoded[rows], dtype=np.int32, order="C")
        return sum_squares(differences.ravel())

    bands = spans(len(original), _SAMPLES_AT_ONCE // max(original[0].size, 1) + 1)
    squares, largest = zip(*map_threads(of_rows, bands, threads), strict=True)
    samples = measured_samples(original, channels)
    if peak is None and _has_own_range(samples) and samples.size:
        low, high = _usual_range(samples)
        return Distortion(sum(squares), samples.size, max(largest), high - low, low)
    return Distortion(sum(squares), samples.size, max(largest), peak_of(samples, peak))


def measured_samples(page: np.ndarray, channels: Channels) -> np.ndarray:
    colours = page[:, :, : page.shape[2] - channels.alpha]
    nodata = nodata_in(page.dtype, channels.nodata)
    if _has_own_range(page):
        from imgcomp.coders.mapped.levels import survey

        return colours[~survey(colours, nodata).holes]
    return colours if nodata is None else colours[colours != nodata]


def peak_of(samples: np.ndarray, given: float | None) -> float:
    """255 for 8 bits. Else `given`, or what covers all but the outermost 0.01% of the samples.

    That is a 2ⁿ − 1 for 16 bits, and for 32 bits the range itself, which may lie anywhere.
    """
    if samples.itemsize == 1:
        return 255
    if given is not None:
        return given
    if not samples.size or not bears_loss(samples.dtype):
        return 0
    low, high = _usual_range(samples)
    if _has_own_range(samples):
        return high - low
    return max(255, (1 << int(max(high - min(low, 0), 0)).bit_length()) - 1)


def _has_own_range(samples: np.ndarray) -> bool:
    return samples.itemsize > 2 and bears_loss(samples.dtype)


def _usual_range(samples: np.ndarray) -> tuple[float, float]:
    values = samples.flatten()
    spared = len(values) // 10_000
    values.partition([spared, len(values) - 1 - spared])
    return values[spared].item(), values[-1 - spared].item()


def _errors_by_bits(original: np.ndarray, decoded: np.ndarray) -> tuple[float, float]:
    """The sum of the squared errors, and the largest error.

    That is above 0 if any bit differs, and infinite if a NaN or an infinity does.
    """
    as_bits = {"f": f"u{original.itemsize}", "c": f"V{original.itemsize}"}.get(
        original.dtype.kind, original.dtype
    )
    if not (differs := original.view(as_bits) != decoded.view(as_bits)).any():
        return 0, 0
    with np.errstate(all="ignore"):
        wide = np.result_type(original, np.float64)
        errors = np.abs(np.subtract(original[differs], decoded[differs], dtype=wide))
        errors[np.isnan(errors)] = np.inf
        squared, largest = float(np.square(errors).sum()), max(float(errors.max()), _TINY)
    return squared, int(largest) if original.dtype.kind in "biu" and largest >= 1 else largest
