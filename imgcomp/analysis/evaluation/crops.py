"""A detail of an image as each codec returns it, and maps of the error there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.analysis.viewing import View
from imgcomp.images import SourceImage

SIDE = 96


class Detail(NamedTuple):
    """Where to crop, and how to show the samples there."""

    rows: slice
    columns: slice
    view: View

    @classmethod
    def of(cls, page: np.ndarray, image: SourceImage) -> "Detail":
        """The tile with the most edges, where codecs differ most."""

        def activity(corner: tuple[int, int]) -> float:
            tile = page[corner[0] :, corner[1] :][:SIDE, :SIDE, 0].astype(np.int32)
            return sum(np.abs(np.diff(tile, axis=axis)).sum() for axis in (0, 1))

        tops, lefts = (range(0, max(length - SIDE, 0) + 1, SIDE // 2) for length in page.shape[:2])
        top, left = max(((top, left) for top in tops for left in lefts), key=activity)
        view = View(page[..., : page.shape[2] - image.channels.alpha], image)
        return cls(slice(top, top + SIDE), slice(left, left + SIDE), view)

    def crop(self, page: np.ndarray) -> np.ndarray:
        return page[self.rows, self.columns, : self.view.channels].astype(np.int32)


def error_maps(original: np.ndarray, crops: Sequence[np.ndarray]) -> tuple[list[np.ndarray], int]:
    """Each pixel's largest error as a share of one scale, and that scale."""
    errors = [np.abs(crop - original).max(axis=2) for crop in crops]
    scale = max(1, round(float(np.percentile(errors, 99.5)))) if errors else 1
    return [np.minimum(error / scale, 1) for error in errors], scale
