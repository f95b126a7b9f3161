"""WebP. It is always written losslessly."""

import io
import math
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL.WebPImagePlugin import WebPImageFile

from imgcomp.formats.layout import Layout
from imgcomp.images.description import Description
from imgcomp.images.metadata import Metadata
from imgcomp.images.pillow_bridge import frames_in_mode, save, to_image
from imgcomp.images.source import SourceImage, damaged, is_mostly_blank, stack_shape, trailing_data

_KNOWN = {b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ICCP", b"EXIF", b"XMP "}
_HAS_ALPHA = 0x10
_FIRST_CHUNK = 12


def read(file: BinaryIO) -> SourceImage:
    data = file.read()
    declared_end = 8 + int.from_bytes(data[4:8], "little")
    listed = list(whole_chunks(memoryview(data)[_FIRST_CHUNK:declared_end]))
    chunks = dict(listed)
    height, width, has_alpha = _canvas(chunks)
    icc, exif, xmp = (bytes(chunks.get(name, b"")) for name in (b"ICCP", b"EXIF", b"XMP "))
    frames = [content for name, content in listed if name == b"ANMF"]
    obstacle = trailing_data(data[declared_end:])
    if chunks.keys() - _KNOWN or len(chunks) < len(listed):
        obstacle = "it has unknown or repeated chunks"
    end = _FIRST_CHUNK + sum(8 + len(content) + len(content) % 2 for _, content in listed)
    if declared_end > len(data) or end < declared_end:
        if frames and data[end : end + 4] not in (b"EXIF", b"XMP "):  # which follow all frames
            raise damaged("webp")
        obstacle = "its length is not the one that its header gives"
        data = _file_of(data[_FIRST_CHUNK:end].ljust(end - _FIRST_CHUNK, b"\0"))

    def decode() -> Iterable[np.ndarray]:
        if not frames:
            return [imagecodecs.webp_decode(data, index=0, hasalpha=has_alpha)]
        if is_mostly_blank(height * width, max(math.prod(_size(frame[6:])) for frame in frames)):
            return []
        return frames_in_mode(WebPImageFile(io.BytesIO(data)), "RGBA" if has_alpha else "RGB")

    def decode_frames_alone() -> Iterator[np.ndarray]:
        for frame in frames:  # its place, its size, its duration and flags, then its chunks
            if any(
                side > limit for side, limit in zip(_size(frame[6:]), (height, width), strict=True)
            ):
                raise damaged("webp", "a frame is larger than the picture")
            header = struct.pack("<4sII", b"VP8X", 10, _HAS_ALPHA) + frame[6:12]
            yield imagecodecs.webp_decode(_file_of(header + frame[16:]), index=0)

    return SourceImage(
        stack_shape(len(frames) or 1, height, width, 3 + has_alpha),
        np.dtype(np.uint8),
        Description("webp", tuple(Metadata(icc, exif, xmp).to_records()), b"VP8L" in chunks),
        decode,
        unkeepable=obstacle,
        is_animation=bool(frames),
        decode_parts=decode_frames_alone if frames else None,
    )


def write(
    file: BinaryIO, pages: Iterable[np.ndarray], layout: Layout, description: Description
) -> None:
    (page,) = pages
    options = {"lossless": True, "exact": True, "method": 1, "quality": 25}  # quality is effort
    save(file, to_image(page), "WEBP", Metadata.of(description), **options)


def whole_chunks(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    position = 0
    while position + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, position)
        position += 8
        if position + size > len(data):
            return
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
        raise damaged("webp", "its image data is missing or cut short")
    header = chunks[b"VP8X"]
    return *_size(header[4:]), bool(header[0] & _HAS_ALPHA)


def _size(fields: memoryview) -> tuple[int, int]:
    """The height and the width of a canvas or a frame."""
    width, height = (int.from_bytes(fields[at : at + 3], "little") + 1 for at in (0, 3))
    return height, width


def _file_of(chunks: bytes) -> bytes:
    return b"RIFF" + (4 + len(chunks)).to_bytes(4, "little") + b"WEBP" + chunks
