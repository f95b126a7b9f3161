"""A whole decoded layer, ready to be added to full-size stripes."""

import numpy as np

from imgcomp.coders.mixture.canvas import Stripe
from imgcomp.coders.mixture.layer import Layer
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.stages.colour import SLACK, new_planes
from imgcomp.stages.scaling import add_doubled


def samples_of(stripe: Stripe) -> np.ndarray:
    return stripe.planes[:, : stripe.height, : stripe.width]


def blank_stripe(channels: int, rows: slice, width: int) -> np.ndarray:
    return np.zeros_like(new_planes(channels, rows.stop - rows.start, width, SIDE))


class Overlay:
    """A small layer is held at half size: the last doubling happens stripe by stripe."""

    def __init__(
        self, layer: Layer, pieces: list[np.ndarray], size: tuple[int, int], taps: np.ndarray
    ) -> None:
        """`pieces` are the layer's stripes, and `size` is the image's."""
        self._layer, self._taps, self._planes = layer, taps, list(np.hstack(pieces))
        for scale_bits in range(layer.scale_bits, 0, -1):
            height, width = layer._replace(scale_bits=scale_bits).size(*size)
            self._planes = [plane[:height, :width] for plane in self._planes]
            if scale_bits > 1:
                self._planes = [self._doubled(plane) for plane in self._planes]

    def add_to(self, planes: np.ndarray, rows: slice) -> None:
        """`planes` start at the first of the image's `rows`."""
        count = rows.stop - rows.start + -rows.stop % SIDE
        for number, own in zip(self._layer.planes, self._planes, strict=True):
            if self._layer.scale_bits:
                add_doubled(own, self._taps, rows.start, planes[number, :count])
            else:
                covered = planes[number, :count, : own.shape[1]]
                total = np.add(covered, own[rows.start :][:count], dtype=np.int32)
                covered[...] = total.clip(-32768, 32767)

    def _doubled(self, plane: np.ndarray) -> np.ndarray:
        height, width = plane.shape
        doubled = np.zeros((2 * height, 2 * width + -2 * width % SLACK), np.int16)
        add_doubled(plane, self._taps, 0, doubled)
        return doubled
