"""Fit a description to fewer pixels: the picture keeps its place on paper and on the map.

What describes the old pixels and cannot be scaled is left out: previews, depth and gain maps,
makers' notes, signatures.
"""

import re
import struct
from dataclasses import replace
from fractions import Fraction

import numpy as np

from imgcomp.images import bmp
from imgcomp.images.description import HEADER, JPEG_SEGMENT, TIFF_TAGS, Description, Record
from imgcomp.images.excerpts import STATES_A_SHAPE, full_directories
from imgcomp.images.metadata import TEXT_CHUNKS, Metadata
from imgcomp.images.png import is_safe_chunk
from imgcomp.images.resizing.pixels import Size
from imgcomp.images.source import SourceImage
from imgcomp.images.tiff_directory import (
    EXIF,
    LONG,
    MAKER_NOTE,
    RATIONAL,
    Dialect,
    Directory,
    Field,
    parse_exif,
)

_SIDE_TAGS = {256: 0, 257: 1, 40962: 0, 40963: 1}  # each with its axis: 0 is across, 1 is down
_DENSITY_TAGS = {282: 0, 283: 1, 41486: 0, 41487: 1}  # on paper, and on the camera's sensor
# Offsets of other images, the subject's place in pixels, and Photoshop's layers.
_STALE_TAGS = {330, 513, 514, 37396, 41492, 37724, MAKER_NOTE}
_IMAGE_DESCRIPTION, _XMP, _PHOTOSHOP, _CAMERA_MODEL = 270, 700, 34377, 50844
_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _GEO_KEYS, _DOUBLE = 33550, 33922, 34264, 34735, 12
_PIXEL_IS_POINT = 1025, 0, 1, 2  # a key that puts whole coordinates at the centres of pixels
_STALE_PROPERTIES = re.compile(
    rb"""\s(%(name)s)=(["']).*?\2|<(%(name)s)>[^<]*</\3>"""
    % {b"name": rb"tiff:(?:Image(?:Width|Length)|[XY]Resolution)|exif:Pixel[XY]Dimension"}
)
_BLOCKS_AS_TEXT = (b"XML:com.adobe.xmp\0", b"Raw profile type exif\0", b"Raw profile type 8bim\0")
_IPTC = re.compile(b"8BIM\4\4\0\0(....)", re.DOTALL)


def fixed_scale(image: SourceImage) -> str | None:
    """What its metadata says of the size of a pixel, in a form that cannot be scaled."""
    if image.description.first(b"sCAL"):
        return "its sCAL chunk gives the size of its pixels"
    for directory in set(image.description.every(TIFF_TAGS)):
        tags = parse_exif(directory)[1]
        if _CAMERA_MODEL in tags:
            return "a satellite's camera model places its pixels on the map"
        text = tags.get(_IMAGE_DESCRIPTION)
        if isinstance(text, Field) and re.search(rb"\AImageJ=|<(\w+:)?OME\b", text.value):
            return "its ImageJ or OME description gives the number and size of its pixels"
    return None


def describe_resized(image: SourceImage, size: Size) -> Description:
    description, scaler = image.description, _Scaler(image, size)
    format = description.format
    records = [scaler.record(format, *record) for record in description.records if _stays(*record)]
    if format == "tiff":
        directories = full_directories(description, image.page_count)
        records += [(TIFF_TAGS, scaler.exif(directory)) for directory in directories]
    else:
        old = Metadata.of(description)
        exif, xmp = scaler.exif(old.exif), _STALE_PROPERTIES.sub(b"", old.xmp)
        records[:0] = Metadata(b"", exif, xmp, _captions(old.photoshop)).to_records()
    if format == "gif":  # its writer makes a new header
        records = [record for record in records if record[0] != HEADER]
    is_written = description.lossless_format and not (format == "bmp" and image.unkeepable)
    return replace(description, records=tuple(records), lossless_format=is_written)


def _stays(name: bytes, content: bytes) -> bool:
    """Of the others, some are made anew."""
    if name in TEXT_CHUNKS:
        return not content.startswith(_BLOCKS_AS_TEXT)
    return is_safe_chunk(name) and name not in (b"eXIf", b"hIST", JPEG_SEGMENT, TIFF_TAGS)


def _captions(resources: bytes) -> bytes:
    """Of Photoshop's resources, the IPTC record. The others hold a preview, paths and guides."""
    if not (found := _IPTC.search(resources)):
        return b""
    length = int.from_bytes(found[1])
    return resources[found.start() : found.end() + length] + bytes(length % 2)


class _Scaler:
    def __init__(self, image: SourceImage, size: Size) -> None:
        self._sides = size[::-1]
        self._shares = Fraction(size[1], image.width), Fraction(size[0], image.height)

    def record(self, format: str, name: bytes, content: bytes) -> Record:
        if name == b"pHYs" and content[8:] == b"\1":
            content = struct.pack(">IIB", *self._density(*struct.unpack(">IIx", content)), 1)
        elif name == HEADER and format == "bmp":
            content = bmp.resized_head(content, *self._sides, self._density)
        return name, content

    def exif(self, block: bytes) -> bytes:
        dialect, tags = parse_exif(block)
        return dialect.to_exif(self._tags(dialect, tags)) if tags else b""

    def _density(self, *counts: int) -> list[int]:
        pairs = zip(counts, self._shares, strict=True)
        return [count and max(round(count * share), 1) for count, share in pairs]

    def _tags(self, dialect: Dialect, tags: Directory) -> Directory:
        scaled: Directory = {}
        for code, field in tags.items():
            if isinstance(field, dict):
                scaled[code] = self._tags(dialect, field) if code == EXIF else field
            elif code in _SIDE_TAGS:
                scaled[code] = dialect.field(LONG, self._sides[_SIDE_TAGS[code]])
            elif code in _DENSITY_TAGS and field.type == RATIONAL:
                scaled[code] = _times(dialect, field, self._shares[_DENSITY_TAGS[code]])
            elif code in (_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION) and field.type == _DOUBLE:
                scaled[code] = self._on_the_map(dialect, tags, code, field)
            elif code == _XMP:
                scaled[code] = field._replace(value=_STALE_PROPERTIES.sub(b"", field.value))
            elif code == _PHOTOSHOP:
                if captions := _captions(field.value):
                    scaled[code] = Field(1, captions)
            elif code == _IMAGE_DESCRIPTION and STATES_A_SHAPE.search(field.value):
                continue
            elif code not in _STALE_TAGS:
                scaled[code] = field
        return scaled

    def _on_the_map(self, dialect: Dialect, tags: Directory, code: int, field: Field) -> Field:
        """The image's outer corners stay where they are."""
        numbers = np.frombuffer(field.value, dialect.order + "f8").copy()
        keys = dialect.numbers(tags.get(_GEO_KEYS))
        is_point = _PIXEL_IS_POINT in (keys[at : at + 4] for at in range(4, len(keys), 4))
        for axis, step in enumerate(float(1 / share) for share in self._shares):
            start = (step - 1) / 2 * is_point  # an old coordinate is start + step * a new one
            if code == _PIXEL_SCALE:
                numbers[axis : axis + 1] *= step
            elif code == _TIEPOINTS:  # a column, a row and a height, and then their place
                numbers[axis::6] = (numbers[axis::6] - start) / step
            elif len(numbers) == 16:  # takes (column, row, height, 1) to a place
                numbers[3::4] += numbers[axis::4] * start
                numbers[axis::4] *= step
        return Field(_DOUBLE, numbers.tobytes())


def _times(dialect: Dialect, rational: Field, share: Fraction) -> Field:
    if len(numbers := dialect.numbers(rational)) != 2 or not numbers[1]:
        return rational
    value = Fraction(*numbers) * share
    fitting = value.limit_denominator(max((2**32 - 1) // (int(value) + 1), 1))
    return dialect.field(RATIONAL, *fitting.as_integer_ratio())
