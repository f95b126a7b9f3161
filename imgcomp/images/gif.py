"""GIF. Every block but the compressed indices is carried as it is."""

import io
import struct
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin

from imgcomp.errors import OutputError
from imgcomp.formats.layout import Layout
from imgcomp.images.description import HEADER, Description, Record
from imgcomp.images.metadata import Metadata
from imgcomp.images.pillow_bridge import to_image, to_page
from imgcomp.images.source import ANIMATED, SourceImage, damaged, trailing_data

_EXTENSION, _IMAGE, _TRAILER = b"!", b",", b";"
_CONTROL, _PROFILE = b"!\xf9\x04", b"!\xff\x0bICCRGBG1"
_NOTE = b"gfXt"  # a private chunk for a comment or another extension block, whole
_SCREEN_BYTES, _DESCRIPTOR_BYTES = 13, 10
_HAS_TABLE, _INTERLACED = 0x80, 0x40
_GREYS = bytes(level for level in range(256) for _ in range(3))


def read(file: BinaryIO) -> SourceImage:
    data = file.read()
    blocks, end = _blocks(data)
    screen = blocks[0]
    images = [block for block in blocks if block.startswith(_IMAGE)]
    if not images:
        raise damaged("gif", "it has no image data")
    width, height = struct.unpack_from("<HH", screen, 6)
    left, top, frame_width, frame_height = struct.unpack_from("<4H", images[0], 1)
    obstacle = trailing_data(data[end:])
    if (left, top, frame_width, frame_height) != (0, 0, width, height):
        obstacle = "its picture does not fill its canvas"

    records: list[Record] = [
        (b"PLTE", images[0][_DESCRIPTOR_BYTES:] or screen[_SCREEN_BYTES:] or _GREYS)
    ]
    for block in blocks[: blocks.index(images[0])]:
        if block.startswith(_CONTROL) and block[3] & 1:
            records[1:] = [(b"tRNS", b"\xff" * block[6] + b"\0")]
    for block in blocks:
        if block.startswith(_PROFILE):  # first, since in PNG a profile precedes the palette
            records[:0] = Metadata(_joined_pieces(block[len(_PROFILE) + 3 :])).to_records()
        is_note = block.startswith(_EXTENSION) and not block.startswith((_CONTROL, _PROFILE))
        records.append((_NOTE if is_note else HEADER, block))
    return SourceImage(
        (max(height, top + frame_height), max(width, left + frame_width)),
        np.dtype(np.uint8),
        Description("gif", tuple(records)),
        lambda: [to_page(GifImagePlugin.GifImageFile(io.BytesIO(data)))],
        indexed=True,
        unkeepable=ANIMATED if len(images) > 1 else obstacle,
        frames=len(images),
    )


def write(
    file: BinaryIO, pages: Iterable[np.ndarray], layout: Layout, description: Description
) -> None:
    (page,) = pages
    blocks = [content for name, content in description.records if name in (HEADER, _NOTE)]
    if not description.first(HEADER):
        blocks = _new_blocks(layout, description) + blocks
    if sum(block.startswith(_IMAGE) for block in blocks) != 1:
        raise ValueError("its header is not that of one frame")
    for block in blocks:
        if block.startswith(_IMAGE):
            indices = b"".join(GifImagePlugin.getdata(to_image(page)))[_DESCRIPTOR_BYTES:]
            block += indices
        file.write(block)
    file.write(_TRAILER)


def _blocks(data: bytes) -> tuple[list[bytes], int]:
    """The screen's header, the extensions, and the images less their indices; and the end."""
    try:
        position = _SCREEN_BYTES + _table_bytes(data[10])
        blocks = [data[:position]]
        while (kind := bytes([data[position]])) != _TRAILER:
            start = position
            if kind == _IMAGE:
                head_end = start + _DESCRIPTOR_BYTES + _table_bytes(data[start + 9])
                position = _after_pieces(data, head_end + 1)
                head = bytearray(data[start:head_end])
                head[9] &= ~_INTERLACED  # as the indices will be written
                blocks.append(bytes(head))
            elif kind == _EXTENSION:
                position = _after_pieces(data, start + 2)
                blocks.append(data[start:position])
            elif kind == b"\0":
                position += 1
            else:
                raise damaged("gif", "it has a block of no known kind")
    except IndexError:
        raise damaged("gif") from None
    return blocks, position + 1


def _table_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & _HAS_TABLE else 0


def _after_pieces(data: bytes, position: int) -> int:
    while size := data[position]:
        position += 1 + size
    return position + 1


def _joined_pieces(data: bytes) -> bytes:
    file = io.BytesIO(data)
    return b"".join(iter(lambda: file.read(int.from_bytes(file.read(1))), b""))


def _new_blocks(layout: Layout, description: Description) -> list[bytes]:
    palette = (description.first(b"PLTE") or _GREYS).ljust(len(_GREYS), b"\0")
    size = struct.pack("<HH", layout.width, layout.height)
    blocks = [b"GIF89a" + size + b"\xf7\0\0" + palette[: len(_GREYS)]]
    alphas = description.first(b"tRNS")
    if alphas.replace(b"\xff", b"") not in (b"", b"\0"):
        raise OutputError("GIF cannot hold this image's transparency; choose PNG")
    if 0 in alphas:
        blocks.append(_CONTROL + bytes([1, 0, 0, alphas.index(0), 0]))
    return [*blocks, _IMAGE + bytes(4) + size + b"\0"]
