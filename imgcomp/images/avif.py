"""AVIF. Only a plain 8-bit picture is coded, since that is what a PNG file can give back."""

import io
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from imgcomp.formats.layout import Layout
from imgcomp.images.description import Description
from imgcomp.images.metadata import Metadata
from imgcomp.images.pillow_bridge import frames_in_mode, save, to_image
from imgcomp.images.source import SourceImage, damaged, stack_shape

_PARENTS = {b"meta": 4, b"iprp": 0, b"ipco": 0, b"iinf": 6}  # the bytes before their boxes
_KNOWN = {b"ftyp", b"mdat", b"free", b"hdlr", b"pitm", b"iloc", b"infe", b"iref", b"idat", b"ipma"}
_KNOWN |= {b"dinf", b"ispe", b"pixi", b"av1C", b"colr", b"auxC", b"irot", b"imir", b"pasp"}
_DEEP, _MONOCHROME = 0x40, 0x10
_SRGB_PRIMARIES, _SRGB_TRANSFERS = (1, 2), (2, 13)  # 2 is "unspecified"

Box = tuple[bytes, memoryview]


def read(file: BinaryIO) -> SourceImage:
    data = file.read()
    boxes = list(_boxes(memoryview(data)))
    header = AvifImageFile(io.BytesIO(data))
    codings = [content[2] for name, content in boxes if name == b"av1C"]
    is_deep = any(coding & _DEEP for coding in codings)
    has_alpha = header.has_transparency_data
    # Pillow's own mode for grey depends on its version. With alpha, all versions give RGBA.
    is_grey = bool(codings) and all(coding & _MONOCHROME for coding in codings)
    mode = "RGBA" if has_alpha else "L" if is_grey else "RGB"
    channels = 2 if is_deep and is_grey and has_alpha else len(mode)

    def decode() -> Iterator[np.ndarray]:
        if is_deep:  # which Pillow would cut to 8 bits
            # All at once: asked for one frame of several, imagecodecs crashes.
            frames = imagecodecs.avif_decode(data, numthreads=1)
            yield from frames.reshape(header.n_frames, header.height, header.width, -1)
        else:
            yield from frames_in_mode(AvifImageFile(io.BytesIO(data)), mode)

    obstacle = "it has more than 8 bits" if is_deep else _obstacle(boxes, has_alpha)
    metadata = Metadata(*(header.info.get(key, b"") for key in ("icc_profile", "exif", "xmp")))
    return SourceImage(
        stack_shape(header.n_frames, header.height, header.width, channels),
        np.dtype(np.uint16 if is_deep else np.uint8),
        Description("avif", tuple(metadata.to_records()), lossless_format=False),
        decode,
        unkeepable=obstacle,
        is_animation=header.n_frames > 1,
        pages_at_once=header.n_frames if is_deep else 1,
    )


def write(
    file: BinaryIO, pages: Iterable[np.ndarray], layout: Layout, description: Description
) -> None:
    (page,) = pages
    sampling = "4:0:0" if layout.channels == 1 else "4:4:4"
    save(file, to_image(page), "AVIF", Metadata.of(description), quality=95, subsampling=sampling)


def _boxes(data: memoryview) -> Iterator[Box]:
    """The innermost boxes. What cannot be a box is given whole, with no name."""
    while data:
        size, name, start = int.from_bytes(data[:4]) or len(data), bytes(data[4:8]), 8
        if size == 1:
            size, start = int.from_bytes(data[8:16]), 16
        if not start <= size <= len(data):
            if name in (b"meta", b"mdat", b"moov"):
                raise damaged("avif")
            yield b"", data
            return
        if name in _PARENTS:
            yield from _boxes(data[start + _PARENTS[name] : size])
        else:
            yield name, data[start:size]
        data = data[size:]


def _obstacle(boxes: list[Box], has_alpha: bool) -> str | None:
    for name, content in boxes:
        if name not in _KNOWN or (name == b"pasp" and content[:4] != content[4:]):
            return "it has a crop, a pixel shape or other data that PNG cannot hold"
        if name == b"colr" and content[:4] == b"nclx":
            primaries, transfer = struct.unpack_from(">HH", content, 4)
            if primaries not in _SRGB_PRIMARIES or transfer not in _SRGB_TRANSFERS:
                return "its colours are not sRGB"
    items = [bytes(content[8:12]) for name, content in boxes if name == b"infe"]
    pictures = [item for item in items if item not in (b"Exif", b"mime")]
    if pictures != [b"av01"] * (1 + has_alpha) or items.count(b"mime") > 1:
        return "it is made of several images"
    return None
