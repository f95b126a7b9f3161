"""Shrink pages a band at a time, so that a large one is never whole in memory."""

from collections.abc import Collection, Iterator

import numpy as np
from PIL import Image

from imgcomp.formats.page import Page, bands
from imgcomp.images.pillow_bridge import to_image, to_page
from imgcomp.images.source import SourceImage
from imgcomp.threads import spans

Size = tuple[int, int]  # the height and the width

# Averaging blocks is quick but aliases, so it stops at this many times the final size.
_HEADROOM = 3
_DRAFT_HEADROOM = 2  # a JPEG decoder's own scaling aliases less


def resized_pages(image: SourceImage, size: Size, picked: Collection[int]) -> Iterator[np.ndarray]:
    has_alpha = image.channels.alpha
    if image.draft is not None and not picked:
        page, scale = image.draft(*(_DRAFT_HEADROOM * side for side in size))
        yield _filtered(page, size, (image.height / scale, image.width / scale), has_alpha)
        return
    for whole in image.lazy_pages():
        if len(picked) == image.channel_count:
            yield _nearest(whole, size)
            continue
        page = _filtered(whole, size, (image.height, image.width), has_alpha)
        if picked:
            page[..., list(picked)] = _nearest(whole, size)[..., list(picked)]
        yield page


def _nearest(page: Page, size: Size) -> np.ndarray:
    """The sample under the centre of each new pixel."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(size, page.shape, strict=False)
    )
    inside = ((band, rows[(band.start <= rows) & (rows < band.stop)]) for band in bands(page))
    return np.vstack([page[band][own - band.start][:, columns] for band, own in inside if len(own)])


def _filtered(page: Page, size: Size, extent: tuple[float, float], has_alpha: bool) -> np.ndarray:
    """By Lanczos' filter. `extent` is the height and width of the picture within the page."""
    count = page.shape[2]
    # Pillow takes the last of two or four channels for alpha, and weighs the others by it.
    is_one_image = count in ((2, 4) if has_alpha else (1, 3))
    groups = spans(count, count if is_one_image else 1)
    factor = max(int(min(np.divide(extent, size))) // _HEADROOM, 1)
    rows = -(-bands(page)[0].stop // factor) * factor
    reduced = np.vstack(
        [
            np.dstack([to_page(to_image(band[..., group]).reduce(factor)) for group in groups])
            for band in map(page.__getitem__, spans(page.shape[0], rows))
        ]
    )
    box = 0, 0, extent[1] / factor, extent[0] / factor
    images = (to_image(reduced[..., group]) for group in groups)
    shrunk = (image.resize(size[::-1], Image.Resampling.LANCZOS, box) for image in images)
    return np.dstack(list(map(to_page, shrunk)))
