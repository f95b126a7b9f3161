"""How far decoded pixels are from their source."""

import math
from dataclasses import dataclass

import numpy as np

from imgcomp.channels import Channels
from imgcomp.primitives.squared_error import sum_squares
from imgcomp.threads import map_threads, spans

_SAMPLES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Distortion:
    squared_error: int
    samples: int
    max_error: int
    peak: int

    @property
    def psnr(self) -> float | None:
        """None when exact."""
        if self.squared_error == 0:
            return None
        return 10 * math.log10(self.peak**2 * max(self.samples, 1) / self.squared_error)

    def __add__(self, other: "Distortion") -> "Distortion":
        return Distortion(
            self.squared_error + other.squared_error,
            self.samples + other.samples,
            max(self.max_error, other.max_error),
            max(self.peak, other.peak),
        )


def compare(
    original: np.ndarray,
    decoded: np.ndarray,
    channels: Channels,
    peak: int | None,
    threads: int = 1,
) -> Distortion:
    """Of two (H, W, C) pages. Alpha and holes are exact, so they must not dilute the error."""

    def of_rows(rows: slice) -> tuple[int, int]:
        differences = np.subtract(original[rows], decoded[rows], dtype=np.int32, order="C")
        return sum_squares(differences.ravel())

    bands = spans(len(original), _SAMPLES_AT_ONCE // max(original[0].size, 1) + 1)
    squares, largest = zip(*map_threads(of_rows, bands, threads), strict=True)
    samples = measured_samples(original, channels)
    return Distortion(sum(squares), samples.size, max(largest), peak_of(samples, peak))


def measured_samples(page: np.ndarray, channels: Channels) -> np.ndarray:
    colours = page[:, :, : page.shape[2] - channels.alpha]
    return colours if channels.nodata is None else colours[colours != channels.nodata]


def peak_of(samples: np.ndarray, given: int | None) -> int:
    """255 for 8 bits. Else `given`, or the 2ⁿ − 1 that covers all but the outermost 0.01%."""
    if samples.dtype == np.uint8 or not samples.size:
        return 255
    if given is not None:
        return given
    values = samples.flatten()
    spared = len(values) // 10_000
    values.partition([spared, len(values) - 1 - spared])
    span = int(values[-1 - spared]) - min(int(values[spared]), 0)
    return max(255, (1 << max(span, 0).bit_length()) - 1)
