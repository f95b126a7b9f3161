"""NumPy's `.npy`, page by page. Nothing is ever unpickled."""

import io
import math
import operator
from collections.abc import Iterable
from itertools import accumulate, product
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from imgcomp.formats.blobs import blob_behind
from imgcomp.formats.compression import PieceReader
from imgcomp.formats.layout import (
    MAX_CHANNELS,
    SAMPLE_TYPES,
    Layout,
    as_real,
    check_axes,
    stack_lengths,
)
from imgcomp.formats.page import Page, by_pixel
from imgcomp.formats.placed_pages import placed_pages
from imgcomp.formats.segments import MAX_PLACES, Place
from imgcomp.images.description import HEADER, Description
from imgcomp.images.source import SourceImage, damaged, trailing_data

_BIG_ENDIAN, _FORTRAN = b">", b"F"


def read(file: BinaryIO, axes: str | None = None) -> SourceImage:
    if npy_format.read_magic(file) == (1, 0):
        shape, is_fortran, stored = npy_format.read_array_header_1_0(file)
    else:
        shape, is_fortran, stored = npy_format.read_array_header_2_0(file)
    data, start = blob_behind(file), file.tell()
    end = start + math.prod(shape) * stored.itemsize
    if not stored.hasobject and not start <= end <= len(data):
        raise damaged("npy")
    dtype = stored.newbyteorder("=")
    if dtype not in SAMPLE_TYPES or dtype.kind == "c":
        return SourceImage.without_pixels("npy", "its array is not of real numbers")
    if min(shape, default=0) < 1 or (len(shape) == 1 and axes != "X"):
        return SourceImage.without_pixels("npy", "its array is not an image")
    check_axes(shape, axes := axes or likely_axes(shape))
    pages, _, _, channels = stack_lengths(shape, axes)
    if channels > MAX_CHANNELS or pages * (channels if axes.count("C") > 1 else 1) > MAX_PLACES:
        return SourceImage.without_pixels("npy", "its array has too many pages or channels")
    layout = Layout(shape, dtype, axes)
    places = _places(layout, start, stored, is_fortran)
    flags = _BIG_ENDIAN * (stored.str[0] == ">") + _FORTRAN * is_fortran
    return SourceImage(
        shape,
        dtype,
        Description("npy", ((HEADER, flags),) if flags else ()),
        lambda: placed_pages(data, places, layout.page_shape, dtype),
        axes=axes,
        unkeepable=trailing_data(data[end:]),
        decode_parts=list,
        places=places,
        part_pixels=1,
    )


def likely_axes(shape: tuple[int, ...]) -> str:
    """For two axes or more. Channels are few and come last, unless pages are fewer."""
    if len(shape) == 2:
        return "YX"
    first, middle, last = shape[-3:]
    if len(shape) == 3:
        return "ZYX" if first < last else "YXC"
    return ("ZYX" if first < min(middle, last) else "ZYXC").rjust(len(shape), "T")


def write(file: BinaryIO, pages: Iterable[Page], layout: Layout, description: Description) -> None:
    from imgcomp.pipeline.segments.raw_samples import with_samples

    flags = description.first(HEADER)
    stored = layout.dtype.newbyteorder(">" if _BIG_ENDIAN in flags else "<")
    fields = {"descr": stored.str, "fortran_order": _FORTRAN in flags, "shape": layout.shape}
    npy_format.write_array_header_1_0(header := io.BytesIO(), fields)
    if stored.kind == "c":  # a place holds real numbers
        real = np.finfo(stored).dtype
        pages = (by_pixel(page, lambda part: as_real(part.copy())) for page in pages)
        layout, stored = Layout((*layout.shape, 2), real, layout.axes + "C"), real.newbyteorder("<")
    places = _places(layout, header.tell(), stored, _FORTRAN in flags)
    others = PieceReader(iter([header.getvalue()]))
    file.writelines(with_samples(others, header.tell() + layout.raw_bytes, places, iter(pages)))


def _places(layout: Layout, start: int, stored: np.dtype, is_fortran: bool) -> list[list[Place]]:
    """For each page. Of several axes of channels, a place runs along only the last."""
    fastest_first = slice(None, None, 1 if is_fortran else -1)
    sizes = accumulate(layout.shape[fastest_first][:-1], operator.mul, initial=stored.itemsize)
    strides = list(sizes)[fastest_first]

    def offsets_along(letters: str) -> list[range]:
        axes = zip(layout.axes, layout.shape, strides, strict=True)
        offsets = [range(0, n * step, step) for letter, n, step in axes if letter in letters]
        return offsets or [range(1)]

    *channel_axes, channels = offsets_along("C")
    window = *offsets_along("Y"), *offsets_along("X"), channels
    shape, steps = tuple(map(len, window)), tuple(axis.step for axis in window)
    place = Place(0, (0, 0, 0), shape, steps, 8 * stored.itemsize, stored.str[0] == ">")  # type: ignore[arg-type]
    return [
        [
            place._replace(offset=start + sum(page) + sum(run), corner=(0, 0, at * len(channels)))
            for at, run in enumerate(product(*channel_axes))
        ]
        for page in product(*offsets_along("TZ"))
    ]
