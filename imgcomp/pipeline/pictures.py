"""Samples of any type as a picture, for learning from them and looking at them."""

import numpy as np

from imgcomp.formats.layout import PICTURE_TYPES
from imgcomp.pipeline.nodata import fill_holes
from imgcomp.primitives.picture import used_range

_WHITE = 65535


def as_picture(page: np.ndarray) -> np.ndarray:
    """(H, W, C) of one of `PICTURE_TYPES`, much as a lossy coder sees it: holes are filled."""
    if page.dtype in PICTURE_TYPES:
        return page
    if page.dtype == bool:
        return np.where(page, np.uint8(255), np.uint8(0))
    from imgcomp.coders.mapped.levels import survey

    real = np.abs(page) if page.dtype.kind == "c" else page
    if (holes := survey(real).holes).all():
        return np.zeros(page.shape, np.uint16)
    low, high = used_range(real[~holes])
    halves = np.where(holes, low, real.clip(low, high)).astype(np.float64) / 2  # none overflows
    shares = (halves - low / 2) / ((high / 2 - low / 2) or 1)
    return fill_holes(np.rint(shares * _WHITE).astype(np.uint16), holes)
