"""The targets that take a search. A margin says by how much one is met, or if negative missed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imgcomp.formats.blobs import Blob
from imgcomp.pipeline.distortion import Distortion
from imgcomp.pipeline.forecast import Forecast

_EXACT_MARGIN = 50.0


class Attempt(NamedTuple):
    data: Blob
    distortion: Callable[[float | None], Distortion]  # takes the peak


@dataclass
class PsnrFloor:
    """Its margins are in dB."""

    floor: float
    peak: float
    measured: float  # the share of the samples that are no holes
    tolerance = 0.195
    noise = 6.0  # by which a margin strays from a smooth curve, times the root of the pixels
    fast_noise = 0.3  # by which a fast pass misjudges it
    is_met_by_fine_steps = True

    def margin(self, coded: Attempt, share: float = 1) -> float:
        """`share` is how much of the page was coded."""
        psnr = coded.distortion(self.peak).psnr
        return _EXACT_MARGIN if psnr is None else psnr - self.floor

    def margins(self, guess: Forecast) -> np.ndarray:
        errors = np.maximum(guess.mean_squared_error / (self.peak**2 * self.measured or 1), 1e-20)
        return -10 * np.log10(errors) - self.floor

    def fast_loss(self, bits_a_pixel: float) -> float:
        """The margin that a fast pass usually loses."""
        return 0.3 * max(bits_a_pixel, 0.02) ** -0.38


@dataclass
class SizeCap:
    """Its margins are logarithms. Its members mean what those of `PsnrFloor` do."""

    room: int
    overhead: float  # the page's share of the rest of the file
    tolerance = 0.0295
    noise = 0.4
    fast_noise = 0.02
    is_met_by_fine_steps = False

    def margin(self, coded: Attempt, share: float = 1) -> float:
        size = len(coded.data) / share
        return math.log(max(self.room + self.overhead, 1) / (size + self.overhead))

    def margins(self, guess: Forecast) -> np.ndarray:
        return np.log(max(self.room + self.overhead, 1) / (guess.size + self.overhead))

    def fast_loss(self, bits_a_pixel: float) -> float:
        return 0.007


Goal = PsnrFloor | SizeCap
