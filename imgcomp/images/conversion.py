"""Fit pages and their description to a format other than the source's."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from imgcomp.errors import OutputError
from imgcomp.formats.layout import Layout
from imgcomp.images import samples
from imgcomp.images.colour import with_colours_for
from imgcomp.images.description import CMYK, DEPTH, INK, WHITE_IS_ZERO, Description
from imgcomp.images.metadata import Metadata

_WITHOUT_ORIENTATION = ("bmp", "gif", "pnm")


def convert(
    pages: Iterable[np.ndarray], layout: Layout, description: Description, format: str
) -> tuple[Iterable[np.ndarray], Layout, Description]:
    """The result keeps only records that the writer of `format` may rely on."""
    if format == description.format and description.lossless_format:
        return pages, layout, description
    if format == "npy":
        return pages, layout, Description(format)

    source = _portable(description)
    ink = source.first(INK)
    if ink == WHITE_IS_ZERO:
        white = 2 ** (description.depth or 16) - 1
        pages = (np.dstack([white - np.minimum(p[..., 0], white), p[..., 1:]]) for p in pages)
    elif ink and not (ink == CMYK and format in ("tiff", "jpeg")):
        colours = "CMYK" if ink == CMYK else "this image's kind of colour"
        raise OutputError(f"cannot write {colours} as {format.upper()}; choose TIFF")

    description = source
    if not _holds_indices(format, layout, source):
        pages = (samples.expand(page, source) for page in pages)
        layout, description = samples.expanded_form(layout, source)
    description = with_colours_for(format, description, is_grey=_is_grey(layout, description))
    if format in _WITHOUT_ORIENTATION and 2 <= (turn := Metadata.of(source).orientation) <= 8:
        pages = (upright(page, turn) for page in pages)
        if turn >= 5 and layout.pages == 1:
            layout = replace(layout, shape=(layout.width, layout.height, layout.channels))
    return pages, layout, description


def is_more_than_samples(description: Description) -> bool:
    """Whether the bare array would show another picture: turned, or in other colours."""
    source = _portable(description)
    try:
        with_colours_for("npy", source, is_grey=False)
    except OutputError:
        return True
    return bool(Metadata.of(source).orientation != 1 or source.first(b"PLTE") or source.first(INK))


def _portable(description: Description) -> Description:
    """The records that mean the same in every format."""
    records = [
        (name, content)
        for name, content in description.records
        if name.isalpha() or name == INK or (name == DEPTH and content in (b"\1", b"\2", b"\4"))
    ]
    if description.format == "tiff":
        records[:0] = Metadata.of(description).to_records()  # a profile must precede a palette
    return Description("png", tuple(records))


def _holds_indices(format: str, layout: Layout, description: Description) -> bool:
    if format == "png":
        return layout.dtype == np.uint8 or samples.palette_of(description, layout.channels) is None
    return format == "gif" and bool(description.first(b"PLTE"))


def _is_grey(layout: Layout, description: Description) -> bool:
    return layout.channels <= 2 and not description.first(b"PLTE")


def upright(page: np.ndarray, orientation: int) -> np.ndarray:
    if orientation >= 5:
        page = page.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(page[::rows, ::columns])
