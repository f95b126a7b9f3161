"""TIFF. tifffile decodes the samples; each page's other tags are carried as they are."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from imgcomp.errors import ImageError
from imgcomp.images.description import (
    BIG_TIFF,
    CMYK,
    INK,
    OTHER_INK,
    TIFF_TAGS,
    WHITE_IS_ZERO,
    Description,
    Record,
    depth_records,
)
from imgcomp.images.metadata import STORAGE_TAGS
from imgcomp.images.samples import palette_record
from imgcomp.images.source import Protection, SourceImage, damaged, shape_of_pages
from imgcomp.images.tiff_directory import (
    SHORT,
    Directory,
    DirectoryReader,
    has_maker_note,
    parse_exif,
)
from imgcomp.images.tiff_inserts import inserts_of, is_slide, is_whole_jpeg
from imgcomp.images.tiff_meaning import (
    PLAIN,
    channels_of,
    codes_of,
    is_inverted_on_reading,
    nodata_values,
)
from imgcomp.images.tiff_pages import Pages
from imgcomp.images.tiff_places import guess_places
from imgcomp.images.tiff_survey import (
    check_last_link,
    check_segments,
    jpeg_complaint,
    obstacle_to_rebuilding,
)
from imgcomp.images.tiff_writer import PHOTOMETRIC_TAG, WIDTH_TAG, write

__all__ = ["pages_in", "read", "write"]

_YCBCR_TAGS = (529, 532)
_NEEDED_TO_DECODE = {256, 257, 258, 259, 262, 273, 277, 279, 317, 320, 324, 325, 339, 347}


def read(file: BinaryIO) -> SourceImage:
    reader = DirectoryReader(file)
    directories = _directories(reader)
    pages = Pages(file, len(directories))
    check_segments(pages)
    check_last_link(pages, reader)
    if not pages.full:
        raise damaged("tiff", "its tags describe no image")
    first, forms = pages.full[0], pages.forms()
    nodata, slide = nodata_values(pages.full), is_slide(pages.every)
    image: SourceImage = SourceImage(
        shape_of_pages(forms),
        forms[0].dtype,
        Description("tiff", tuple(_records(first, reader, directories))),
        lambda: pages.decode(image.threads),
        codes=codes_of(first, nodata),
        nodata=min(nodata) if len(nodata) == 1 else None,
        unkeepable=obstacle_to_rebuilding(pages, reader, directories),
        declared_channels=channels_of(first),
        forms=forms,
        pages_at_once=max(page.imagedepth for page in pages.full),
        part_pixels=pages.part_pixels,
        decode_parts=pages.decode_parts,
        examine=lambda description: jpeg_complaint(pages) or _maker_note(description),
        is_jpeg=slide and all(is_whole_jpeg(page, pages.size) for page in pages.full),
        protection=Protection.SLIDE if slide else None,
        inserts=lambda: inserts_of(pages.every),
    )
    if all(page.compression == COMPRESSION.NONE for page in pages.full):
        page_bytes = math.prod(forms[0].shape) * image.dtype.itemsize
        image.guess_places = partial(guess_places, pages.full, len(forms), page_bytes)
    return image


def pages_in(file: BinaryIO) -> Pages:
    """Left to itself, tifffile would follow any link."""
    return Pages(file, len(_directories(DirectoryReader(file))))


def _directories(reader: DirectoryReader) -> list[Directory]:
    """As many as can be read. `reader.following` is then 0, unless the last link leads astray."""
    found: dict[int, Directory] = {}
    with suppress(ImageError):
        while (position := reader.following) and position not in found:
            directory = reader.next_directory()
            if found and WIDTH_TAG not in directory:  # whatever this is, it is no page
                reader.following = position
                break
            found[position] = directory
    if not found:
        raise damaged("tiff", "its first page is missing")
    if lost := reader.lost_tags & _NEEDED_TO_DECODE:  # tifffile would assume their defaults
        raise damaged("tiff", f"its tag {min(lost)} is cut short or unreadable")
    return list(found.values())


def _records(
    first: TiffPage, reader: DirectoryReader, directories: list[Directory]
) -> Iterator[Record]:
    if isinstance(first.bitspersample, int) and 0 < first.bitspersample < 16:
        yield from depth_records(first.bitspersample)
    if reader.dialect.is_big:
        yield BIG_TIFF, b"\1"
    if first.photometric == PHOTOMETRIC.PALETTE and first.colormap is not None:
        # Some writers put 8-bit colours into the 16-bit map.
        yield palette_record(first.colormap.T >> (8 if first.colormap.max() > 255 else 0))
    elif first.photometric == PHOTOMETRIC.SEPARATED and first.samplesperpixel == 4:
        yield INK, CMYK
    elif first.photometric == PHOTOMETRIC.MINISWHITE and first.dtype == np.uint16:
        yield INK, WHITE_IS_ZERO
    elif (
        first.photometric not in (*PLAIN, PHOTOMETRIC.YCBCR)
        or EXTRASAMPLE.ASSOCALPHA in first.extrasamples
        or (first.photometric == PHOTOMETRIC.MINISWHITE and not is_inverted_on_reading(first))
    ):
        yield INK, OTHER_INK
    for directory in directories:
        kept = {code: field for code, field in directory.items() if code not in STORAGE_TAGS}
        if first.photometric == PHOTOMETRIC.YCBCR:  # the JPEG decoder returns RGB
            kept = {code: field for code, field in kept.items() if code not in _YCBCR_TAGS}
            kept[PHOTOMETRIC_TAG] = reader.dialect.field(SHORT, PHOTOMETRIC.RGB)
        yield TIFF_TAGS, reader.dialect.to_exif(kept)


def _maker_note(description: Description) -> str | None:
    for tags in set(description.every(TIFF_TAGS)):
        if has_maker_note(parse_exif(tags)[1]):
            return "its camera maker's notes cannot be moved"
    return None
