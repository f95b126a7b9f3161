"""Write one page, or a region, of a container as an image file."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import BinaryIO

import numpy as np

from imgcomp.api.container import Container, Decoding
from imgcomp.errors import ImageError, OptionError
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import LazyPage, Page
from imgcomp.images import Description, default_extension, format_of_extension, write_image
from imgcomp.images.description import SCIENTIFIC
from imgcomp.images.excerpts import describe_excerpt
from imgcomp.images.extensions import usual_extension
from imgcomp.options import Excerpt
from imgcomp.wording import counted

_EXACT_FORMATS = "png", "tiff", "npy", "pnm", "bmp"
_NO_IMAGE = "it holds no image, so `page` and `region` do not apply"


def excerpt_extension(container: Container, excerpt: Excerpt) -> str:
    """That of the source's format if it can be written without loss, else of one that can."""
    if (outline := container.outline) is None:
        raise ImageError(_NO_IMAGE)
    if outline.format in SCIENTIFIC:
        return ".npy"
    if container.layout is not None:
        return default_extension(container.description, _cut_layout(container.layout, excerpt))
    if outline.format in _EXACT_FORMATS:
        return usual_extension(outline.format)
    is_cmyk = outline.format == "jpeg" and outline.channels == 4
    return ".tif" if is_cmyk or (outline.pages > 1 and excerpt.page is None) else ".png"


def write_excerpt(
    file: BinaryIO, container: Container, excerpt: Excerpt, how: Decoding, format: str | None
) -> Layout:
    """Returns what was written. Of coded pages, only the tiles that are needed get decoded."""
    format = format or format_of_extension(excerpt_extension(container, excerpt)) or ""

    def write(
        pages: Iterable[Page], layout: Layout, description: Description, page_count: int
    ) -> Layout:
        top, left, _, _ = excerpt.region or (0, 0, 0, 0)
        description = describe_excerpt(description, page_count, excerpt.page, top, left)
        cut = _cut_layout(layout, excerpt)
        if excerpt.region is not None:
            cut.check_limit(how.max_pixels)
            pages = (_region(page, *excerpt.region) for page in pages)
        write_image(file, pages, cut, description, format, how.threads)
        return cut

    if (layout := container.layout) is not None:
        _check_page(excerpt.page, layout.pages)
        indices = range(layout.pages) if excerpt.page is None else [excerpt.page]
        pages_of = container.pages_to_write if excerpt.region is None else container.lazy_pages
        return write(pages_of(how, indices), layout, container.metadata(how), layout.pages)
    with container.open_source(how, in_parts=True) as image:
        _check_page(excerpt.page, image.page_count)
        is_mixed = image.is_ragged or image.is_animation  # so its metadata fits no one page
        description = Description("png") if is_mixed else image.description
        if excerpt.page is None and image.layout is not None:
            return write(image.lazy_pages(), image.layout, description, image.page_count)
        if excerpt.page is None and image.is_ragged:
            raise OptionError("its pages differ in size or type, so choose one with `page`")
        if (page := next(islice(image.lazy_pages(), excerpt.page, None), None)) is None:
            raise ImageError(f"it holds no pixels that can be read: {image.unkeepable}")
        return write([page], Layout(page.shape, page.dtype), description, image.page_count)


def _check_page(page: int | None, count: int) -> None:
    if page is not None and page >= count:
        raise OptionError(
            f"it has {counted(count, 'page')}, and `page` counts from 0, so no {page}"
        )


def _cut_layout(layout: Layout, excerpt: Excerpt) -> Layout:
    lengths = {}
    if excerpt.region is not None:
        top, left, lengths["Y"], lengths["X"] = excerpt.region
        if top + lengths["Y"] > layout.height or left + lengths["X"] > layout.width:
            raise OptionError(
                f"`region` runs over the edge of the image, which is {layout.height} pixels high "
                f"and {layout.width} wide"
            )
    axes = [(at, lengths.get(at, n)) for at, n in zip(layout.axes, layout.shape, strict=True)]
    if excerpt.page is not None:
        axes = [(at, n) for at, n in axes if at in "YX" or (at == "C" and n > 1)]
    letters, shape = zip(*axes, strict=True)
    return replace(layout, shape=shape, axes="".join(letters))


def _region(page: Page, top: int, left: int, height: int, width: int) -> Page:
    if not isinstance(page, LazyPage):
        return page[top : top + height, left : left + width]

    def read(rows: slice, columns: slice) -> np.ndarray:
        return page[top + rows.start : top + rows.stop, left + columns.start : left + columns.stop]

    return LazyPage((height, width, page.shape[2]), page.dtype, read)
