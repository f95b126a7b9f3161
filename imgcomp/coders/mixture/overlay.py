"""A whole decoded layer at its own scale, to be added to full-size stripes."""

import numpy as np

from imgcomp.coders.mixture.header import Layer
from imgcomp.coders.mixture.schedule import STRIPE_ROWS
from imgcomp.coders.mixture.stripe import Stripe
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.primitives.colour import SLACK
from imgcomp.primitives.scaling import TAPS, add_doubled


def sum_layers(
    main: np.ndarray | None, overlays: "list[Overlay]", rows: slice, width: int, channels: int
) -> np.ndarray:
    """These rows of the picture's planes. `main` has the first few, and may be used up."""
    if main is None:
        height = rows.stop - rows.start
        shape = channels, height + -height % SIDE, width + -width % SIDE + SLACK
        planes = np.zeros(shape, np.int16)
    elif len(planes := main) < channels or not main.flags.c_contiguous:
        planes = np.zeros((channels, *main.shape[1:]), np.int16)
        planes[: len(main)] = main
    for overlay in overlays:
        overlay.add_to(planes, rows)
    return planes


class Overlay:
    def __init__(self, layer: Layer, size: tuple[int, int], taps: np.ndarray) -> None:
        """`size` is the image's."""
        self._layer, self._size, self._taps = layer, size, taps
        self.planes = np.empty((len(layer.planes), *layer.size(*size)), np.int16)

    def keep(self, index: int, stripe: Stripe) -> None:
        """Copy in the layer's stripe of this number."""
        own = self.planes[:, index * STRIPE_ROWS :][:, : stripe.size[0]]
        own[...] = stripe.planes[:, : own.shape[1], : own.shape[2]]

    def add_to(self, planes: np.ndarray, rows: slice) -> None:
        """`planes` start at the first of the image's `rows`."""
        for number, own in zip(self._layer.planes, self.planes, strict=True):
            if self._layer.scale_bits:
                padded = rows.stop - rows.start + -rows.stop % SIDE
                self._add_band(own, 0, rows.start, planes[number, :padded])
            else:
                covered = planes[number, : rows.stop - rows.start, : own.shape[1]]
                covered[...] = np.add(covered, own[rows], dtype=np.int32).clip(-32768, 32767)

    def _add_band(self, plane: np.ndarray, scale_bits: int, top: int, out: np.ndarray) -> None:
        """Add the plane's rows from `top` on, at this scale. Only they are ever doubled."""
        if scale_bits + 1 < self._layer.scale_bits:
            height, width = self._layer._replace(scale_bits=scale_bits + 1).size(*self._size)
            first, end = max(top // 2 - TAPS, 0), min((top + len(out)) // 2 + TAPS, height)
            band = np.zeros((end - first, width + -width % SLACK), np.int16)
            self._add_band(plane, scale_bits + 1, first, band)
            plane, top = band[:, :width], top - 2 * first
        add_doubled(plane, self._taps, top, out)
