"""GIF. Every block but the compressed indices is carried as it is."""

import io
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import GifImagePlugin

from imgcomp.errors import OutputError
from imgcomp.formats.layout import Layout
from imgcomp.images.description import HEADER, Description, Record
from imgcomp.images.metadata import Metadata
from imgcomp.images.pillow_bridge import frames_in_mode, to_image, to_page
from imgcomp.images.samples import without_sample_records
from imgcomp.images.source import Codes, SourceImage, damaged, is_mostly_blank, trailing_data

_EXTENSION, _IMAGE, _TRAILER = b"!", b",", b";"
_CONTROL, _PROFILE = b"!\xf9\x04", b"!\xff\x0bICCRGBG1"
_NOTE = b"gfXt"  # a private chunk for a comment or another extension block, whole
_SCREEN_BYTES, _DESCRIPTOR_BYTES = 13, 10
_HAS_TABLE, _INTERLACED = 0x80, 0x40
_GREYS = bytes(level for level in range(256) for _ in range(3))


class _Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    rest: memoryview  # the descriptor's flags, any palette, and the compressed indices


class _Stream(NamedTuple):
    blocks: list[bytes]  # the screen's header, the extensions, and the images less their indices
    frames: list[_Frame]
    irregularity: str | None


def read(file: BinaryIO) -> SourceImage:
    data = file.read()
    blocks, frames, obstacle = read_blocks(data)
    screen = blocks[0]
    width, height = struct.unpack_from("<HH", screen, 6)
    if frames[0][:4] != (0, 0, width, height):
        obstacle = "its picture does not fill its canvas"
    width = max(width, *(frame.left + frame.width for frame in frames))
    height = max(height, *(frame.top + frame.height for frame in frames))
    description = Description("gif", tuple(_records(blocks)))
    is_animation, has_alpha = len(frames) > 1, bool(description.first(b"tRNS"))
    drawn = max(frame.width * frame.height for frame in frames)
    if is_too_blank := is_mostly_blank(width * height, drawn):
        obstacle = "its canvas is far larger than its picture"

    def decode() -> Iterable[np.ndarray]:
        if is_too_blank:
            return []
        image = _opened(data, width, height)
        if is_animation:
            return frames_in_mode(image, "RGBA" if has_alpha else "RGB")
        return [to_page(image)]

    def decode_frames_alone() -> Iterator[np.ndarray]:
        for _, _, *size, rest in frames:
            descriptor = _IMAGE + struct.pack("<4H", 0, 0, *size)
            if all(size):
                yield to_page(_opened(screen + descriptor + rest, *size))

    return SourceImage(
        (len(frames), height, width, 3 + has_alpha) if is_animation else (height, width),
        np.dtype(np.uint8),
        without_sample_records(description) if is_animation else description,
        decode,
        codes=None if is_animation else Codes.PALETTE,
        unkeepable=obstacle,
        is_animation=is_animation,
        decode_parts=decode_frames_alone,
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


def _opened(data: bytes, width: int, height: int) -> GifImagePlugin.GifImageFile:
    """On a canvas of this size."""
    size = struct.pack("<HH", min(width, 0xFFFF), min(height, 0xFFFF))
    return GifImagePlugin.GifImageFile(io.BytesIO(data[:6] + size + data[10:]))


def _records(blocks: list[bytes]) -> list[Record]:
    first = next(block for block in blocks if block.startswith(_IMAGE))
    records: list[Record] = [
        (b"PLTE", first[_DESCRIPTOR_BYTES:] or blocks[0][_SCREEN_BYTES:] or _GREYS)
    ]
    for block in blocks[: blocks.index(first)]:
        if block.startswith(_CONTROL) and block[3] & 1:
            records[1:] = [(b"tRNS", b"\xff" * block[6] + b"\0")]
    for block in blocks:
        if block.startswith(_PROFILE):  # first, since in PNG a profile precedes the palette
            records[:0] = Metadata(_joined_pieces(block[len(_PROFILE) + 3 :])).to_records()
        is_note = block.startswith(_EXTENSION) and not block.startswith((_CONTROL, _PROFILE))
        records.append((_NOTE if is_note else HEADER, block))
    return records


def read_blocks(data: bytes) -> _Stream:
    """The file may end early, or have stray bytes. Decoding shows whether a frame lacks data."""
    position = _SCREEN_BYTES + _table_bytes(int.from_bytes(data[10:11]))
    blocks, irregularity = [data[:position]], None
    frames: list[_Frame] = []
    while (kind := data[position : position + 1]) not in (_TRAILER, b""):
        start = position
        if kind == _IMAGE:
            flags = int.from_bytes(data[start + 9 : start + 10])
            if (head_end := start + _DESCRIPTOR_BYTES + _table_bytes(flags)) >= len(data):
                raise damaged("gif")
            position = _after_pieces(data, head_end + 1)
            left, top, width, height = struct.unpack_from("<4H", data, start + 1)
            frames.append(_Frame(left, top, width, height, memoryview(data)[start + 9 : position]))
            head = bytearray(data[start:head_end])
            head[9] &= ~_INTERLACED  # as the indices will be written
            blocks.append(bytes(head))
        elif kind == _EXTENSION:
            position = _after_pieces(data, start + 2)
            blocks.append(data[start:position])
        elif kind == b"\0":
            position += 1
        else:  # after a picture, only a control block is a sure sign of another
            irregularity = "it has bytes that belong to no block"
            position = data.find(_CONTROL, start) if frames else start + 1
            position = len(data) if position < 0 else position
    if not frames:
        raise damaged("gif", "its image data is missing")
    if kind == _TRAILER:
        return _Stream(blocks, frames, irregularity or trailing_data(data[position + 1 :]))
    if _CONTROL.startswith(blocks[-1][: len(_CONTROL)]):  # another frame was to follow
        raise damaged("gif")
    return _Stream(blocks, frames, irregularity or "it has no trailer")


def _table_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & _HAS_TABLE else 0


def _after_pieces(data: bytes, position: int) -> int:
    while position < len(data) and (size := data[position]):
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
