"""Fit pages and their description to a format other than the source's."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from imgcomp.errors import OutputError
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import Page, by_pixel
from imgcomp.images.colour_profiles import with_colours_for
from imgcomp.images.description import (
    CMYK,
    DEPTH,
    INK,
    JPEG_SEGMENT,
    SCIENTIFIC,
    WHITE_IS_ZERO,
    Description,
    Record,
    depth_records,
)
from imgcomp.images.metadata import EXIF_PREFIX, Metadata, as_png_text
from imgcomp.images.samples import expand, expanded_form, palette_of, to_full_range, white_level

_WITHOUT_ORIENTATION = ("bmp", "gif", "pnm", "pfm")
_EXIF_SEGMENT = b"\xe1" + EXIF_PREFIX


def convert(
    pages: Iterable[Page], layout: Layout, description: Description, format: str
) -> tuple[Iterable[Page], Layout, Description]:
    """The result keeps only records that the writer of `format` may rely on."""
    if is_bool := layout.dtype == bool and format != "npy":  # image files hold it as one bit
        pages = _changed(pages, lambda samples: samples.astype(np.uint8))
        layout = replace(layout, dtype=np.dtype(np.uint8))
        bilevel = depth_records(1) if layout.channels == 1 else []
        description = replace(description, records=(*bilevel, *description.records))
    if format == description.format and description.lossless_format:
        return pages, layout, description
    if format == "npy":
        return pages, layout, Description(format)

    source = _portable(description)
    ink = source.first(INK)
    white = white_level(description, layout.dtype)
    if ink == WHITE_IS_ZERO:
        pages = _changed(
            pages, lambda p: np.dstack([white - np.minimum(p[..., 0], white), p[..., 1:]])
        )
    elif ink and not (ink == CMYK and format in ("tiff", "jpeg")):
        colours = "CMYK" if ink == CMYK else "this image's kind of colour"
        other = "npy" if description.format in SCIENTIFIC else "TIFF"
        raise OutputError(f"cannot write {colours} as {format.upper()}; choose {other}")

    is_from_png, description = description.format == "png", source
    if not (_holds_indices(format, layout, source) or (is_bool and format == "tiff")):
        pages = _changed(pages, partial(expand, description=source))
        layout, description = expanded_form(layout, source)
    if layout.dtype.kind == "u" and 1 < white < np.iinfo(layout.dtype).max:
        pages, added = _in_range_of(format, pages, white, layout.channels)
        description = replace(description, records=(*added, *description.records))
    if format == "png" and not is_from_png:
        description = replace(description, records=tuple(map(as_png_text, description.records)))
    if ink != CMYK:  # whose profile goes along as it is
        description = with_colours_for(format, description, _is_grey(layout, description))
    if format in _WITHOUT_ORIENTATION and 2 <= (turn := Metadata.of(source).orientation) <= 8:
        pages = (upright(page[:], turn) for page in pages)
        if turn >= 5 and layout.pages == 1:
            layout = Layout((layout.width, layout.height, layout.channels), layout.dtype)
    return pages, layout, description


def is_more_than_samples(description: Description) -> bool:
    """Whether the bare array would show another picture: turned, or in other colours."""
    source = _portable(description)
    try:
        with_colours_for("npy", source, is_grey=False)
    except OutputError:
        return True
    return bool(Metadata.of(source).orientation != 1 or source.first(b"PLTE") or source.first(INK))


def _changed(pages: Iterable[Page], change: Callable[[np.ndarray], np.ndarray]) -> Iterable[Page]:
    return (by_pixel(page, change) for page in pages)


def _in_range_of(
    format: str, pages: Iterable[Page], white: int, channels: int
) -> tuple[Iterable[Page], list[Record]]:
    """Samples that end at `white`, short of their type's range, and the records that say so."""
    bits = white.bit_length()
    is_whole_bits = white == 2**bits - 1
    if format == "tiff":  # its users want the numbers
        return pages, []
    if format == "pnm":
        return pages, depth_records(bits)
    significant = [(b"sBIT", bytes([bits] * channels))] if is_whole_bits else []
    return _changed(pages, partial(to_full_range, white=white)), significant


def _portable(description: Description) -> Description:
    """The records that mean the same in every format."""
    records = [
        (name, content)
        for name, content in description.records
        if name.isalpha() or name == INK or (name == DEPTH and content in (b"\1", b"\2", b"\4"))
    ]
    if description.format == "tiff":
        records[:0] = Metadata.of(description).to_records()  # a profile must precede a palette
    return Description("png", tuple(_with_whole_exif(records)))


def _with_whole_exif(records: list[Record]) -> list[Record]:
    """A JPEG's EXIF may run on into further segments, which other formats have no word for."""
    rest, others = [], []
    for name, content in records:
        part = content.removeprefix(_EXIF_SEGMENT)
        if name == JPEG_SEGMENT and part != content and not part.startswith((b"II*\0", b"MM\0*")):
            rest.append(part)
        else:
            others.append((name, content))
    return [(name, block + b"".join(rest) if name == b"eXIf" else block) for name, block in others]


def _holds_indices(format: str, layout: Layout, description: Description) -> bool:
    if format == "png":
        return layout.dtype == np.uint8 or palette_of(description, layout.channels) is None
    return format == "gif" and bool(description.first(b"PLTE"))


def _is_grey(layout: Layout, description: Description) -> bool:
    return layout.channels <= 2 and not description.first(b"PLTE")


def upright(page: np.ndarray, orientation: int) -> np.ndarray:
    if orientation >= 5:
        page = page.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(page[::rows, ::columns])
