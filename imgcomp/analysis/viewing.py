"""Samples of any depth and number of channels, as a screen can show them."""

from collections.abc import Iterator

import numpy as np

from imgcomp.errors import ImageError
from imgcomp.formats.layout import Layout
from imgcomp.images import SourceImage
from imgcomp.images.conversion import upright
from imgcomp.images.description import CMYK, INK, WHITE_IS_ZERO
from imgcomp.images.metadata import Metadata
from imgcomp.pipeline.pictures import as_picture
from imgcomp.primitives.picture import used_range
from imgcomp.training.fit import scattered

_MOST_PAGES = 16


def layout_of(image: SourceImage) -> Layout:
    if (layout := image.uniform().layout) is None:
        raise ImageError(f"cannot analyse this image: {image.unkeepable}")
    return layout


def some_pages(image: SourceImage) -> Iterator[np.ndarray]:
    """Pictures from all through a stack, starting with the first, without palette or alpha."""
    wanted = scattered(range(layout_of(image).pages), _MOST_PAGES)
    for index, page in zip(range(wanted[-1] + 1), image.training_pages(), strict=False):
        if index in wanted:
            yield as_picture(page)


def page_bytes(image: SourceImage) -> int:
    return image.height * image.width * image.channel_count * image.dtype.itemsize


def full_range(samples: np.ndarray) -> tuple[int, int]:
    """The samples of black and white. Deep data seldom fills its type."""
    return (0, 255) if samples.dtype == np.uint8 else used_range(samples)


class View:
    """Shows a page without alpha, and anything of its shape, upright and in its full range."""

    def __init__(self, page: np.ndarray, image: SourceImage) -> None:
        self._ink = image.description.first(INK)
        is_colour = page.shape[2] == 3 or (page.shape[2] == 4 and self._ink == CMYK)
        self.channels = page.shape[2] if is_colour else 1  # how many are shown
        self._orientation = Metadata.of(image.description).orientation
        self._low, self._high = full_range(page[:, :, : self.channels])

    def turned(self, array: np.ndarray) -> np.ndarray:
        return upright(array, self._orientation) if 2 <= self._orientation <= 8 else array

    def rgb(self, samples: np.ndarray) -> np.ndarray:
        """(H, W, 3) uint8. Of channels that are not colours, the first."""
        offsets = samples[:, :, : self.channels].astype(np.float32) - self._low
        light = (offsets / max(self._high - self._low, 1)).clip(0, 1)
        if self._ink in (CMYK, WHITE_IS_ZERO):
            light = (1 - light[:, :, :3]) * (1 - light[:, :, 3:]).prod(axis=2, keepdims=True)
        levels = np.rint(255 * light).astype(np.uint8)
        return self.turned(np.repeat(levels, 3 // levels.shape[2], axis=2))


def shrunk(samples: np.ndarray, side: int) -> np.ndarray:
    """Means of whole squares of an (H, W, C) array, so that at most `side` are left each way."""
    factor = -(-max(samples.shape[:2]) // side)
    down, across = (min(factor, length) for length in samples.shape[:2])
    rows, columns = len(samples) // down, samples.shape[1] // across
    strips = samples[: rows * down, : columns * across].reshape(rows, down, columns * across, -1)
    means = strips.mean(axis=1, dtype=np.float32)
    return means.reshape(rows, columns, across, -1).mean(axis=2)
