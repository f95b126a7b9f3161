"""The compressed frames of a DICOM file, each in one or more fragments."""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import imagecodecs
import numpy as np

from imgcomp.formats.blobs import Blob
from imgcomp.formats.inserts import HeaderEnd, Insert, JpegTile, Span, Tiling
from imgcomp.images.dicom_header import Coding, Colours, PixelData
from imgcomp.images.scientific import CUT_SHORT, described_image
from imgcomp.images.source import SourceImage, UncodedFileError

_ITEM, _ITEM_HEAD = b"\xfe\xff\0\xe0", struct.Struct("<4sI")
_J2K_START = b"\xff\x4f\xff\x51"
_FRAME_STARTS = (b"\xff\xd8\xff", _J2K_START, b"\0\0\0\x0cjP")
_J2K_SIZES = struct.Struct(">8x4I16xH")  # the far corner, the near one, and the channels
_UNCODED = {
    Coding.LOSSLESS_JPEG: "lossless JPEG",
    Coding.JPEG_LS: "JPEG-LS",
    Coding.JPEG_2000: "JPEG 2000",
    Coding.RLE: "run lengths",
}


def compressed_image(pixels: PixelData, data: Blob) -> SourceImage:
    frames, array = _frames(data, pixels.start, pixels.frames), pixels.array
    tiling = Tiling(pixels.rows * pixels.columns, is_across=bool(pixels.is_tiled))
    uncoded = _UNCODED.get(Coding(pixels.coding))

    def decode() -> Iterator[np.ndarray]:
        for spans in frames:
            yield _decode(pixels, b"".join(bytes(data[start:end]) for start, end in spans))

    def inserts() -> Iterator[Insert]:
        yield HeaderEnd(pixels.start)
        for spans in () if uncoded else frames:
            gaps = tuple((before[1], after[0]) for before, after in pairwise(spans))
            yield JpegTile(spans[0][0], spans[-1][1], tiling, gaps)

    return described_image(
        "dicom",
        (pixels.frames, pixels.rows, pixels.columns, pixels.channels),
        array.dtype,
        decode=decode,
        inserts=inserts,
        unkeepable=uncoded and f"its frames are compressed already, as {uncoded}",
    )


def _frames(data: Blob, position: int, count: int) -> list[list[Span]]:
    """The fragments of each. The first item is a table of offsets, which may be empty or wrong."""
    items: list[Span] = []
    while (head := bytes(data[position : position + _ITEM_HEAD.size])).startswith(_ITEM):
        start = position + _ITEM_HEAD.size
        items.append((start, position := start + _ITEM_HEAD.unpack(head)[1]))
    frames: list[list[Span]] = []
    for start, end in items[1:]:
        is_first = len(items) == 1 + count or not frames
        if is_first or (count > 1 and bytes(data[start : start + 6]).startswith(_FRAME_STARTS)):
            frames.append([])
        frames[-1].append((start, end))
    if position > len(data) or len(frames) < count:
        raise UncodedFileError(CUT_SHORT)
    return frames


def _decode(pixels: PixelData, frame: bytes) -> np.ndarray:
    """A frame that claims more samples than the header is refused before it is decoded."""
    dtype, count = pixels.array.dtype, pixels.rows * pixels.columns * pixels.channels
    room: Any = bytearray(count * dtype.itemsize)
    if pixels.coding == Coding.RLE:
        planes = np.frombuffer(imagecodecs.dicomrle_decode(frame, dtype, out=room), dtype)
        return planes.reshape(-1, pixels.rows, pixels.columns).transpose(1, 2, 0)
    if pixels.coding == Coding.JPEG_2000:
        right, bottom, left, top, channels = _J2K_SIZES.unpack_from(frame, frame.index(_J2K_START))
        if (right - left) * (bottom - top) * channels != count:
            raise ValueError("a frame is not of the size that the header gives")
        samples = imagecodecs.jpeg2k_decode(frame)
    elif pixels.coding == Coding.JPEG_LS:
        samples = imagecodecs.jpegls_decode(frame, out=room)
    else:
        # RGB with no marker that says so would be taken for YCbCr.
        is_rgb = pixels.colours == Colours.RGB and pixels.channels == 3
        space = "RGB" if is_rgb else None
        samples = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space, out=room)
    spare = max(pixels.bits_allocated - pixels.bits_stored, 0) if dtype.kind == "i" else 0
    return samples.astype(dtype) << spare >> spare  # most of these codings know nothing of signs
