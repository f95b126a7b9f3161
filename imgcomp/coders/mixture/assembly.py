"""The sum of an image's layers, at full size, stripe by stripe."""

import numpy as np

from imgcomp.coders.mixture.canvas import Stripe, interior
from imgcomp.coders.mixture.layer import Layer
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.stages.colour import SLACK, new_planes
from imgcomp.stages.scaling import add_doubled
from imgcomp.threads import map_threads

STRIPE_ROWS = 512  # shorter stripes cost bytes and show seams


def stripes_of(height: int) -> list[slice]:
    """The last stripe takes the remainder, so none is short."""
    starts = list(range(0, max(height - STRIPE_ROWS, 0) + 1, STRIPE_ROWS))
    return [slice(*ends) for ends in zip(starts, [*starts[1:], height], strict=True)]


class Assembly:
    def __init__(self, shape: tuple[int, ...], taps: np.ndarray, threads: int) -> None:
        self._height, self._width, self._channels = shape
        self._taps, self._threads = taps, threads
        self.rows = stripes_of(self._height)
        self.stripes: list[np.ndarray] = []  # planes, with rows and columns to spare

    def add(self, layer: Layer, stripes: list[Stripe]) -> None:
        """The first layer's memory is taken over if it can be."""
        if not self.stripes and layer.scale_bits == 0 and len(layer.planes) == self._channels:
            self.stripes = [stripe.planes for stripe in stripes]
            return
        self.stripes = self.stripes or [self._blank(rows) for rows in self.rows]
        for place, plane in enumerate(layer.planes):
            pieces = [interior(stripe.canvases[place]) for stripe in stripes]
            if layer.scale_bits:
                self._add_doubled(self._at_half_size(layer, pieces), plane)
                continue
            for total, piece in zip(self.stripes, pieces, strict=True):
                covered = total[plane, : len(piece), : piece.shape[1]]
                covered[...] = np.add(covered, piece, dtype=np.int32).clip(-32768, 32767)

    def _add_doubled(self, half: np.ndarray, plane: int) -> None:
        def add(index: int) -> None:
            rows = self.rows[index]
            count = rows.stop - rows.start + -rows.stop % SIDE
            add_doubled(half, self._taps, rows.start, self.stripes[index][plane, :count])

        map_threads(add, range(len(self.rows)), self._threads)

    def _at_half_size(self, layer: Layer, stripes: list[np.ndarray]) -> np.ndarray:
        plane = np.concatenate(stripes)
        for scale_bits in range(layer.scale_bits, 0, -1):
            height, width = layer._replace(scale_bits=scale_bits).size(self._height, self._width)
            plane = plane[:height, :width]
            if scale_bits > 1:
                doubled = np.zeros((2 * height, 2 * width + -2 * width % SLACK), np.int16)
                add_doubled(plane, self._taps, 0, doubled)
                plane = doubled
        return plane

    def _blank(self, rows: slice) -> np.ndarray:
        planes = new_planes(self._channels, rows.stop - rows.start, self._width, SIDE)
        planes[...] = 0
        return planes
