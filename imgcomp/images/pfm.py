"""PFM, in which stereo benchmarks keep depth: a header of text, then float32 from the bottom up."""

import re
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from imgcomp.formats.blobs import blob_behind
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import Page, bands
from imgcomp.formats.placed_pages import placed_pages
from imgcomp.formats.segments import Place
from imgcomp.images.description import Description
from imgcomp.images.source import SourceImage, damaged, page_shape, trailing_data

_HEADER = re.compile(rb"P([Ff])\s+(\d+)\s+(\d+)\s+(-?)[+\d.eE-]+(?:\r\n|\s)")
_HEADER_BYTES = 256


def read(file: BinaryIO) -> SourceImage:
    data, header = blob_behind(file), _HEADER.match(file.read(_HEADER_BYTES))
    if header is None:
        raise damaged("pfm", "its header is malformed")
    shape = height, width, channels = int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1
    row_bytes, dtype = 4 * width * channels, np.dtype(np.float32)
    if (end := header.end() + height * row_bytes) > len(data):
        raise damaged("pfm")
    strides, is_big_endian = (-row_bytes, 4 * channels, 4), not header[4]  # by the scale's sign
    places = [[Place(end - row_bytes, (0, 0, 0), shape, strides, 32, is_big_endian)]]
    return SourceImage(
        page_shape(*shape),
        dtype,
        Description("pfm"),
        lambda: placed_pages(data, places, shape, dtype),
        unkeepable=trailing_data(data[end:]),
        decode_parts=list,
        places=places,
        part_pixels=1,
    )


def write(file: BinaryIO, pages: Iterable[Page], layout: Layout, description: Description) -> None:
    kind = b"F" if layout.channels == 3 else b"f"
    file.write(b"P%b\n%d %d\n-1.0\n" % (kind, layout.width, layout.height))
    for page in pages:
        file.writelines(page[rows][::-1].astype("<f4").tobytes() for rows in reversed(bands(page)))
