"""What goes into the training of an exact model's parts, and what comes out."""

from typing import NamedTuple

import numpy as np

from imgcomp.channels import Channels
from imgcomp.formats.model import Model

Arrays = dict[str, np.ndarray]
SET_ASIDE = 0.1  # the share of a collection on which a part is checked
_SMALLEST_GAIN = 0.002


def exact_model(arrays: Arrays) -> Model:
    return Model("exact", "exact", arrays)


class Run(NamedTuple):
    samples: np.ndarray  # (pages, H, W, C)
    channels: Channels
    images: float  # the share of its image, or of its stack, that this is


class Outcome(NamedTuple):
    images: float
    arrays: Arrays = {}  # noqa: RUF012 - never changed; empty if nothing was gained
    gain: float = 0.0
    saved: float = 0.0  # bytes an image
    slowdown: float = 1.0  # of decoding

    @classmethod
    def of(
        cls, images: float, arrays: Arrays, before: int, after: int, checked: float, slowdown: float
    ) -> "Outcome":
        """`checked` images took `before` bytes without the `arrays`, and `after` with them."""
        if after >= before * (1 - _SMALLEST_GAIN):
            return cls(images)
        return cls(images, arrays, 1 - after / before, (before - after) / checked, slowdown)

    def sentence(self, kind: str) -> str:
        if not self.arrays:
            return (
                f"For {kind}, training gained nothing: the collection is too small, or too varied."
            )
        speed = "about as long" if self.slowdown < 1.2 else f"{self.slowdown:.2g} times as long"
        return (
            f"On images set aside, {kind} are {self.gain:.1%} smaller, and take {speed} to decode."
        )
