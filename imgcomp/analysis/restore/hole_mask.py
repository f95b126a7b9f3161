"""The mask that says which pixels to fill."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from imgcomp.errors import ImageError
from imgcomp.formats.layout import Layout
from imgcomp.images import SourceImage


class Mask(NamedTuple):
    pages: list[np.ndarray]  # each row as packed bits
    width: int

    def holes_for(self, layout: Layout) -> Iterator[np.ndarray]:
        """(H, W) booleans for page after page. A mask of one page serves them all."""
        if (height := len(self.pages[0]), self.width) != (layout.height, layout.width):
            raise ImageError(
                f"the mask is {self.width}×{height}, and the image {layout.width}×{layout.height}"
            )
        if len(self.pages) not in (1, layout.pages):
            raise ImageError(f"the mask has {len(self.pages)} pages, and the image {layout.pages}")
        return (
            np.unpackbits(page, axis=1, count=self.width).view(bool) for page in cycle(self.pages)
        )


def read_mask(image: SourceImage) -> Mask:
    """A pixel is a hole if any of its channels is not zero, unless it is fully transparent."""
    plain, pages = image.expanded(), []
    for page in plain.pages():
        holes = page[:, :, : page.shape[2] - plain.channels.alpha].any(axis=2)
        if plain.channels.alpha:
            holes &= page[:, :, -1] != 0
        pages.append(np.packbits(holes, axis=1))
    if not pages:
        raise ImageError(image.unkeepable)
    return Mask(pages, plain.width)
