"""Any page as upright 8-bit grey, RGB or RGBA, much as Pillow's `convert` gives it."""

import numpy as np
from PIL import Image

from imgcomp.errors import ImageError
from imgcomp.images.conversion import upright
from imgcomp.images.description import CMYK, INK, WHITE_IS_ZERO, Description
from imgcomp.images.metadata import Metadata
from imgcomp.images.samples import expand, white_level

MODES = "L", "RGB", "RGBA"
_MODES_BY_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


class Converter:
    """For the (H, W, C) pages that have this description."""

    def __init__(self, description: Description, mode: str) -> None:
        self._description, self._mode = description, mode
        self._orientation, self._ink = Metadata.of(description).orientation, description.first(INK)
        self._is_coded = any(map(description.first, (b"PLTE", b"tRNS"))) or description.depth == 1

    def __call__(self, page: np.ndarray) -> np.ndarray:
        if self._is_coded and page.dtype.kind == "u":
            page = expand(page, self._description)
        if page.dtype != np.uint8 or self._description.format == "pnm":
            page = self._in_eight_bits(page)
        own = self._mode_of(page)
        if self._ink == WHITE_IS_ZERO:
            page = 255 - page
        if 2 <= self._orientation <= 8:
            page = upright(page, self._orientation)
        if own == self._mode:
            return page[..., 0] if own == "L" else page
        if own == "L" and self._mode == "RGB":  # Pillow would take longer than decoding a thumbnail
            return np.concatenate([page] * 3, axis=2)
        image = Image.frombytes(own, page.shape[1::-1], page.tobytes())
        return np.array(image.convert(self._mode))

    def _mode_of(self, page: np.ndarray) -> str:
        channels = page.shape[2]
        if self._ink == CMYK and channels == 4:
            return "CMYK"
        if self._ink not in (b"", WHITE_IS_ZERO) or channels not in _MODES_BY_CHANNELS:
            what = "its kind of colour" if self._ink else f"its {channels} channels"
            raise ImageError(f"cannot convert {what} to {self._mode}; read it without `mode`")
        return _MODES_BY_CHANNELS[channels]

    def _in_eight_bits(self, page: np.ndarray) -> np.ndarray:
        """Only unsigned samples of up to 16 bits have a known white. Pillow clips the others."""
        if page.dtype == bool:
            return page * np.uint8(255)
        if page.dtype.kind != "u" or page.itemsize > 2:
            return np.nan_to_num(page.real.astype(float)).clip(0, 255).astype(np.uint8)
        white = white_level(self._description, page.dtype)
        if white == np.iinfo(page.dtype).max or self._is_coded:
            return (page >> 8 * (page.itemsize - 1)).astype(np.uint8)
        return np.rint(np.minimum(page, white) * (255 / white)).astype(np.uint8)
