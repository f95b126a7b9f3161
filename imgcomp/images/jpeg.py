"""JPEG. Its segments become the PNG chunks that say the same."""

import io
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from imgcomp.channels import Channels
from imgcomp.errors import ImageError, OutputError
from imgcomp.formats.layout import Layout
from imgcomp.images.description import CMYK, INK, JPEG_SEGMENT, Description, Record, depth_records
from imgcomp.images.jpeg_stream import END_MARKER, Segment, check_stream, read_frame, read_segments
from imgcomp.images.metadata import EXIF_PREFIX, METRES_PER_UNIT, Metadata
from imgcomp.images.pillow_bridge import save
from imgcomp.images.source import Obstacle, SourceImage, page_shape, reading, trailing_data
from imgcomp.images.tiff_directory import DirectoryReader, has_maker_note

_APP0, _APP1, _APP2, _COMMENT = 0xE0, 0xE1, 0xE2, 0xFE
_APP11, _APP13, _APP14 = 0xEB, 0xED, 0xEE
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_ICC_PREFIX = b"ICC_PROFILE\0"
_PHOTOSHOP_PREFIX = b"Photoshop 3.0\0"
_JFIF = struct.Struct(">7xBHH2x")
_JFIF_UNITS = {1: "inch", 2: "centimetre"}
_SEGMENT_BYTES = 65533


def read(file: BinaryIO) -> SourceImage:
    data = file.read()
    segments, end = read_segments(data)
    _, depth, height, width, components = frame = read_frame(segments)
    has_end = data.endswith(END_MARKER, 0, end)
    if has_end and not frame.is_decodable:
        return SourceImage.without_pixels("jpeg", "it is a kind of JPEG that imgcomp cannot decode")
    channels = len(components)
    is_cmyk = channels == 4
    records = depth_records(max(depth, 8)) + _records(segments) + ([(INK, CMYK)] if is_cmyk else [])

    def decode() -> Iterator[np.ndarray]:
        page = imagecodecs.jpeg8_decode(
            data + END_MARKER, outcolorspace="CMYK" if is_cmyk else None
        )
        if is_cmyk:  # stored inverted, after Adobe
            np.subtract(2**depth - 1, page, out=page)
        yield page

    def draft(least_height: int, least_width: int) -> tuple[np.ndarray, float]:
        try:
            image = JpegImageFile(io.BytesIO(data + END_MARKER))
            _, box = image.draft(None, (least_width, least_height)) or (None, (0, 0, width))
            return np.atleast_3d(np.asarray(image)), round(width / box[2])
        except (OSError, SyntaxError, ValueError):  # Pillow is stricter about segments
            with reading("jpeg"):
                return np.atleast_3d(next(decode())), 1

    def examine(description: Description) -> str | None:
        return check_stream(data, height * width) or _immovable_metadata(description)

    return SourceImage(
        page_shape(height, width, channels),
        np.dtype(np.uint16 if depth > 8 else np.uint8),
        Description("jpeg", tuple(records), lossless_format=False),
        decode,
        unkeepable=trailing_data(data[end:]) if has_end else Obstacle.UNENDED,
        declared_channels=Channels(colour=channels >= 3, alpha=False),
        draft=draft if depth == 8 and frame.is_transformed else None,
        examine=examine,
        is_jpeg=True,
    )


def write(
    file: BinaryIO, pages: Iterable[np.ndarray], layout: Layout, description: Description
) -> None:
    (page,) = pages
    if layout.channels == 4 and description.first(INK) != CMYK:
        raise OutputError("JPEG cannot hold alpha; choose PNG")
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[layout.channels]
    image = Image.frombytes(mode, (layout.width, layout.height), page.tobytes())
    metadata = Metadata.of(description)
    segments = _split(_APP1, EXIF_PREFIX, metadata.exif)[1:]  # Pillow writes the first
    for comment in metadata.comments:
        segments += _split(_COMMENT, b"", comment) or [bytes([_COMMENT])]
    segments += _split(_APP13, _PHOTOSHOP_PREFIX, metadata.photoshop)
    metadata = replace(metadata, exif=metadata.exif[: _SEGMENT_BYTES - len(EXIF_PREFIX)])
    extra = b"".join(
        b"\xff" + segment[:1] + (len(segment) + 1).to_bytes(2) + segment[1:]
        for segment in segments + description.every(JPEG_SEGMENT)
    )
    dpi = [count * METRES_PER_UNIT["inch"] for count in metadata.pixels_per_metre or (0, 0)]
    save(file, image, "JPEG", metadata, quality=95, subsampling=0, dpi=dpi, extra=extra)


def _split(marker: int, prefix: bytes, block: bytes) -> list[bytes]:
    """As many segments as the block needs, each its marker and then its content."""
    step = _SEGMENT_BYTES - len(prefix)
    return [bytes([marker]) + prefix + block[at : at + step] for at in range(0, len(block), step)]


def _records(segments: list[Segment]) -> list[Record]:
    exif = xmp = b""
    icc, photoshop, comments, others = [], [], [], []
    density: tuple[float, ...] = ()
    for marker, content, _ in segments:
        if marker == _APP0 and content.startswith(b"JFIF\0") and len(content) >= _JFIF.size:
            unit, *counts = _JFIF.unpack_from(content)
            if unit in _JFIF_UNITS:
                density = tuple(count / METRES_PER_UNIT[_JFIF_UNITS[unit]] for count in counts)
            elif counts[0] != counts[1]:  # the shape of a pixel, with no unit
                others.append((b"pHYs", struct.pack(">IIB", *counts, 0)))
            if len(content) > _JFIF.size:  # a thumbnail follows
                others.append((JPEG_SEGMENT, bytes([marker]) + content))
        elif marker == _APP1 and content.startswith(EXIF_PREFIX) and not exif:
            exif = content.removeprefix(EXIF_PREFIX)
        elif marker == _APP1 and content.startswith(_XMP_PREFIX) and not xmp:
            xmp = content.removeprefix(_XMP_PREFIX)
        elif marker == _APP2 and content.startswith(_ICC_PREFIX):
            icc.append(content.removeprefix(_ICC_PREFIX))  # its number, their count, a piece
        elif marker == _APP13 and content.startswith(_PHOTOSHOP_PREFIX):
            photoshop.append(content.removeprefix(_PHOTOSHOP_PREFIX))
        elif marker == _COMMENT and b"\0" not in content.rstrip(b"\0"):
            comments.append(content.rstrip(b"\0"))
        elif marker >= _APP0 and not (marker == _APP14 and content.startswith(b"Adobe")):
            others.append((JPEG_SEGMENT, bytes([marker]) + content))
    profile = b"".join(piece[2:] for piece in sorted(icc))
    metadata = Metadata(profile, exif, xmp, b"".join(photoshop), tuple(comments), density)
    return metadata.to_records() + others


def _immovable_metadata(description: Description) -> str | None:
    segments = description.every(JPEG_SEGMENT)
    if any(segment[0] == _APP11 for segment in segments):
        return "it has content credentials or extension layers, which hold only for this file"
    if description.first(INK):  # it will come back as TIFF
        metadata = Metadata.of(description)
        if segments or metadata.comments or (metadata.exif and not _fits_tiff(metadata.exif)):
            return "it is CMYK, with metadata that TIFF cannot hold"
    return None


def _fits_tiff(exif: bytes) -> bool:
    try:
        reader = DirectoryReader(io.BytesIO(exif))
        directory = reader.next_directory()
    except ImageError:
        return False
    return reader.is_whole and not reader.following and not has_maker_note(directory)
