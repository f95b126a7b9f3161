"""The compressed frames of a DICOM file, each in one or more fragments."""

import struct
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import imagecodecs
import numpy as np

from imgcomp.formats.blobs import Blob
from imgcomp.formats.inserts import HeaderEnd, Insert, JpegTile, RawArray, Span, Tiling
from imgcomp.images.scientific import CUT_SHORT, described_image
from imgcomp.images.source import SourceImage, UncodedFileError

_ITEM, _ITEM_HEAD = b"\xfe\xff\0\xe0", struct.Struct("<4sI")
_FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP")
_SYNTAXES = "1.2.840.10008.1.2."
_JPEG, _RLE = "JPEG", "run lengths"
_CODINGS = {  # by how the transfer syntax's UID goes on
    **dict.fromkeys(("4.50", "4.51", "4.53", "4.55"), _JPEG),
    **dict.fromkeys(("4.57", "4.70"), "lossless JPEG"),
    **dict.fromkeys(("4.80", "4.81"), "JPEG-LS"),
    **dict.fromkeys(("4.90", "4.91", "4.201", "4.202", "4.203"), "JPEG 2000"),
    "5": _RLE,
}


def compressed_image(header: Any, data: Blob, array: RawArray) -> SourceImage:
    """`array` starts at the first item, and has the shape that the frames decode to."""
    if (coding := _coding(header)) is None:
        raise UncodedFileError("it is a video, or its frames are compressed in a rare way")
    pages, height, width, _ = array.shape
    frames = _frames(data, array.start, pages)
    tiling = Tiling(height * width, is_across="TotalPixelMatrixColumns" in header)
    is_rgb = header.get("PhotometricInterpretation") == "RGB"
    decode = partial(_decode, coding, array, header.get("BitsStored"), is_rgb)

    def inserts() -> Iterator[Insert]:
        yield HeaderEnd(array.start)
        for spans in frames if coding == _JPEG else ():
            gaps = tuple((before[1], after[0]) for before, after in pairwise(spans))
            yield JpegTile(spans[0][0], spans[-1][1], tiling, gaps)

    return described_image(
        "dicom",
        array.shape,
        array.dtype,
        decode=lambda: (decode(b"".join(bytes(data[a:z]) for a, z in spans)) for spans in frames),
        inserts=inserts,
        unkeepable=None if coding == _JPEG else f"its frames are compressed already, as {coding}",
    )


def keeps_colour_space(header: Any) -> bool:
    """Whether YCbCr frames decode to YCbCr, and not to RGB."""
    return _coding(header) != _JPEG


def _coding(header: Any) -> str | None:
    return _CODINGS.get(str(header.file_meta.get("TransferSyntaxUID")).removeprefix(_SYNTAXES))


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


def _decode(
    coding: str, array: RawArray, bits: int | None, is_rgb: bool, frame: bytes
) -> np.ndarray:
    _, height, width, channels = array.shape
    if coding == _RLE:
        room = height * width * channels * array.dtype.itemsize
        planes = np.frombuffer(
            imagecodecs.dicomrle_decode(frame, array.dtype, out=room), array.dtype
        )
        return planes.reshape(channels, height, width).transpose(1, 2, 0)
    if coding == "JPEG 2000":
        samples = imagecodecs.jpeg2k_decode(frame)
    elif coding == "JPEG-LS":
        samples = imagecodecs.jpegls_decode(frame)
    elif is_rgb and channels == 3:  # with no marker that says so, it would be taken for YCbCr
        samples = imagecodecs.jpeg_decode(frame, colorspace="RGB", outcolorspace="RGB")
    else:
        samples = imagecodecs.jpeg_decode(frame)
    samples = samples.astype(array.dtype)
    spare = max(8 * array.dtype.itemsize - bits, 0) if bits and array.dtype.kind == "i" else 0
    return samples << spare >> spare  # most of these codings know nothing of signs
