"""Open a file by its content, and write pages in a chosen format, through that format's module."""

import importlib
import io
import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import numpy as np

from imgcomp.errors import Error, ImageError, LimitError, OutputError
from imgcomp.formats.blobs import Blob, blob_behind, file_blob, open_blob
from imgcomp.formats.layout import SAMPLE_TYPES, Layout
from imgcomp.formats.page import Page
from imgcomp.images.description import WRITTEN, Description
from imgcomp.images.extensions import can_hold
from imgcomp.images.signatures import SIGNATURE_BYTES, foreign_format, format_of_content
from imgcomp.images.source import ForeignFormatError, NotAnImageError, SourceImage, reading
from imgcomp.images.stripping import stripped
from imgcomp.options import DEFAULT_MAX_PIXELS
from imgcomp.wording import counted

_WRITTEN_WHOLE = ("avif", "gif", "jpeg", "webp")  # their libraries take no page in parts

# These log remarks on files that they read correctly, which Python prints if nothing handles them.
for library in "imagecodecs", "tifffile", "PIL":
    logging.getLogger(library).addHandler(logging.NullHandler())


def open_image(
    source: Path | Blob,
    *,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    strip: bool = False,
    headers_only: bool = False,
    checks_jpeg: bool = True,
    pair_header: bytes = b"",
    guide: bytes = b"",
    axes: str | None = None,
    in_parts: bool = False,
) -> SourceImage:
    """Read the headers, and check the size before any pixel is decoded.

    `headers_only` leaves out the checks that decode pixels, and so some reasons for `unkeepable`.
    Without `checks_jpeg`, that goes only for an image that `is_jpeg`.
    `pair_header` is the `.hdr` file of an `.img`, which holds nothing but samples.
    `guide` is that of the same file, as it was opened before.
    `axes` are those of a `.npy` file, which does not say.
    `in_parts` is for callers of `lazy_pages`, to whom a huge page costs little memory.
    """
    with ExitStack() as on_failure:
        try:
            file = open_blob(file_blob(source) if isinstance(source, Path) else source)
            on_failure.enter_context(file)
            start = file.read(SIGNATURE_BYTES)
            file.seek(0)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise ImageError(f"cannot read the file: {reason}") from error
        if not (format := "nifti" if pair_header else format_of_content(start)):
            if name := foreign_format(start):
                raise ForeignFormatError(name)
            raise NotAnImageError("not an image in a format that imgcomp reads, or a damaged one")
        with reading(format):
            hints = {"npy": axes, "nifti": pair_header, "dicom": guide}
            read = _module(format).read
            image: SourceImage = read(file, hints[format]) if format in hints else read(file)
            image.check_limit(max_pixels, len(blob_behind(file)) if in_parts else 0)
            if strip:
                image.description = stripped(image.description)
            is_checked = not headers_only and (checks_jpeg or not image.is_jpeg)
            obstacle = image.examine(image.description) if is_checked else None
        if image.description.is_oversized:
            obstacle = "its metadata is too large"
        image.unkeepable = image.unkeepable or obstacle
        image.file = file
        on_failure.pop_all()
    return image


def read_array(
    source: Path | bytes, *, max_pixels: int = DEFAULT_MAX_PIXELS, guide: bytes = b""
) -> np.ndarray:
    """Every page as Pillow would give it, unrotated and as indices, but deep samples whole.

    `max_pixels` bounds all pages together, unless they take no more bytes than their file.
    """
    with open_image(source, max_pixels=max_pixels, guide=guide) as image:
        if image.description.format == "npy":  # whose array need be no image
            return _npy_array(source)
        if image.is_ragged:
            raise ImageError(
                f"its {image.page_count} pages differ in size or type, so they make no one array; "
                "import imgcomp.pillow, and read each with imageio.v3.imread(file, index=page)"
            )
        file_bytes = source.stat().st_size if isinstance(source, Path) else len(source)
        pixels = image.page_count * image.height * image.width
        is_inflated = math.prod(image.shape) * image.dtype.itemsize > file_bytes
        if is_inflated and pixels * max(image.channel_count / 4, 1) > max_pixels:
            raise LimitError(
                f"its {image.page_count:,} pages of {image.width}×{image.height} are together over "
                f"the limit of {max_pixels:,} pixels; raise `max_pixels`, or read one at a time "
                "with imageio.v3.imiter"
            )
        pages, count = np.empty((image.page_count, *image.page_form(0).shape), image.dtype), 0
        for count, page in enumerate(image.pages(), 1):
            if image.page_count == 1:  # spare the copy
                return np.require(page, requirements="W").reshape(image.shape)
            pages[count - 1] = page
    if count < image.page_count:
        raise ImageError(f"the file holds no pixels that can be read: {image.unkeepable}")
    return pages.reshape(image.shape)


def write_image(
    file: BinaryIO,
    pages: Iterable[Page],
    layout: Layout,
    description: Description | None,
    format: str,
    threads: int = 1,
) -> None:
    """Write (H, W, C) `pages` as they come. `file` need not be seekable."""
    from imgcomp.images.conversion import convert  # and with it Pillow, which `info` can do without

    if format not in WRITTEN:
        raise OutputError(f"cannot convert to {format}; the formats are {', '.join(WRITTEN)}")
    faults_of_pages: list[Exception] = []

    def watched() -> Iterator[Page]:
        try:
            yield from pages
        except Exception as error:
            faults_of_pages.append(error)
            raise

    try:
        description = description or Description(format)
        converted, layout, description = convert(watched(), layout, description, format)
        if not can_hold(format, layout):
            raise OutputError(
                f"{format.upper()} cannot hold {counted(layout.pages, 'page')} with "
                f"{counted(layout.channels, 'channel')} of {layout.dtype}; choose TIFF"
            )
        description = replace(description, format=format)
        if format in _WRITTEN_WHOLE:
            converted = (page[:] for page in converted)
        options = {"threads": threads} if format == "png" else {}
        _module(format).write(file, converted, layout, description, **options)
    except Exception as error:
        is_system_fault = isinstance(error, MemoryError) or getattr(error, "errno", None)
        if faults_of_pages or is_system_fault or isinstance(error, Error):
            raise
        # An encoder's own limit, or a description that does not fit its pixels.
        raise OutputError(f"cannot write this image as {format.upper()}: {error}") from error


def _npy_array(source: Path | bytes) -> np.ndarray:
    try:
        array = np.load(source if isinstance(source, Path) else io.BytesIO(source))
    except ValueError as error:
        raise ImageError("the file holds Python objects, which imgcomp never unpickles") from error
    native = array.dtype.newbyteorder("=")
    return np.asarray(array, native if native in SAMPLE_TYPES else None, "C")


@cache
def _module(format: str) -> ModuleType:
    """Each has `read`, most have `write`, and each is imported only on first use."""
    return importlib.import_module(f"imgcomp.images.{format.removesuffix('.gz')}")
