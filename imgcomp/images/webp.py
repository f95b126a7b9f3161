"""WebP. It is always written losslessly."""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np

from imgcomp.formats.layout import Layout
from imgcomp.images.description import Description
from imgcomp.images.metadata import Metadata
from imgcomp.images.pillow_bridge import save, to_image
from imgcomp.images.source import ANIMATED, SourceImage, damaged, trailing_data

_KNOWN = {b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ICCP", b"EXIF", b"XMP "}
_HAS_ALPHA = 0x10


def read(file: BinaryIO) -> SourceImage:
    data = file.read()
    end = 8 + int.from_bytes(data[4:8], "little")
    listed = list(_chunks(memoryview(data), end))
    chunks = dict(listed)
    height, width, has_alpha = _canvas(chunks)
    icc, exif, xmp = (bytes(chunks.get(name, b"")) for name in (b"ICCP", b"EXIF", b"XMP "))
    frames = sum(name == b"ANMF" for name, _ in listed)
    obstacle = trailing_data(data[end:])
    if chunks.keys() - _KNOWN or len(chunks) < len(listed):
        obstacle = ANIMATED if frames else "it has unknown or repeated chunks"
    return SourceImage(
        (height, width, 3 + has_alpha),
        np.dtype(np.uint8),
        Description("webp", tuple(Metadata(icc, exif, xmp).to_records()), b"VP8L" in chunks),
        lambda: [imagecodecs.webp_decode(data, index=0, hasalpha=has_alpha)],
        unkeepable=obstacle,
        frames=frames,
    )


def write(
    file: BinaryIO, pages: Iterable[np.ndarray], layout: Layout, description: Description
) -> None:
    (page,) = pages
    options = {"lossless": True, "exact": True, "method": 1, "quality": 25}  # quality is effort
    save(file, to_image(page), "WEBP", Metadata.of(description), **options)


def _chunks(data: memoryview, end: int) -> Iterator[tuple[bytes, memoryview]]:
    if end > len(data):
        raise damaged("webp")
    position = 12
    while position < end:
        name, size = struct.unpack_from("<4sI", data, position)
        position += 8
        if position + size > end:
            raise damaged("webp")
        yield name, data[position : position + size]
        position += size + size % 2


def _canvas(chunks: dict[bytes, memoryview]) -> tuple[int, int, bool]:
    """The height, the width, and whether there is alpha."""
    if b"VP8L" in chunks:
        bits = int.from_bytes(chunks[b"VP8L"][1:5], "little")
        has_alpha = bits >> 28 & 1 or chunks.get(b"VP8X", b"\0")[0] & _HAS_ALPHA
        return (bits >> 14 & 0x3FFF) + 1, (bits & 0x3FFF) + 1, bool(has_alpha)
    if b"VP8 " in chunks:
        width, height = struct.unpack_from("<HH", chunks[b"VP8 "], 6)
        return height & 0x3FFF, width & 0x3FFF, b"ALPH" in chunks
    if b"VP8X" not in chunks or b"ANMF" not in chunks:
        raise damaged("webp", "it has no image data")
    header = chunks[b"VP8X"]
    width, height = (int.from_bytes(header[at : at + 3], "little") + 1 for at in (4, 7))
    return height, width, bool(header[0] & _HAS_ALPHA)
