"""Write TIFF page by page. tifffile cannot write EXIF or GPS directories, nor to a pipe."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, chain
from typing import BinaryIO

import imagecodecs
import numpy as np

from imgcomp.formats.blobs import chunks_of
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import Page
from imgcomp.formats.spool import Spool
from imgcomp.images.description import BIG_TIFF, CMYK, INK, TIFF_TAGS, Description
from imgcomp.images.metadata import STORAGE_TAGS, Metadata, pixel_aspect
from imgcomp.images.samples import pack_rows
from imgcomp.images.tiff_directory import LONG, LONG8, SHORT, Dialect, Directory, parse_exif

WIDTH_TAG, HEIGHT_TAG, PHOTOMETRIC_TAG, COLOUR_MAP_TAG = 256, 257, 262, 320
_BITS, _COMPRESSION, _OFFSETS, _CHANNELS = 258, 259, 273, 277
_ROWS, _BYTE_COUNTS, _PLANAR = 278, 279, 284
_PREDICTOR, _EXTRA_SAMPLES, _SAMPLE_FORMAT = 317, 338, 339
_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK = 0, 1, 2, 3, 5
_DEFLATE, _UNASSOCIATED_ALPHA = 8, 2
_SAMPLE_FORMATS = {"i": 2, "f": 3, "c": 6}
_STRIP_BYTES = 1 << 18
_CLASSIC_BYTES = 2**32 - 2**28  # leaves room for tags, and for samples that do not compress


def write(file: BinaryIO, pages: Iterable[Page], layout: Layout, description: Description) -> None:
    carried = description.every(TIFF_TAGS)
    if carried and len(carried) != layout.pages:
        raise ValueError("the metadata is for another number of pages")
    dialect, shared = parse_exif(carried[0]) if carried else _new_tags(layout, description)
    is_big = bool(description.first(BIG_TIFF)) or layout.raw_bytes > _CLASSIC_BYTES
    dialect = Dialect(dialect.order, is_big)
    depth = description.depth or 8 * layout.dtype.itemsize
    if depth > 8 * layout.dtype.itemsize:
        raise ValueError(f"its samples cannot have {depth} bits")
    rows = max(1, _STRIP_BYTES // (layout.width * layout.channels * layout.dtype.itemsize))
    offset_type = LONG8 if is_big else LONG
    file.write(dialect.header)
    position = len(dialect.header)
    for index, page in enumerate(pages):
        tags = parse_exif(carried[index])[1] if carried else shared
        tags = {code: field for code, field in tags.items() if code not in STORAGE_TAGS}
        if layout.channels == 3 and COLOUR_MAP_TAG in tags:  # the palette was looked up
            del tags[COLOUR_MAP_TAG]
            tags[PHOTOMETRIC_TAG] = dialect.field(SHORT, _RGB)
        strips, sizes = Spool(), []
        for strip in _strips(page, depth, rows, dialect, tags):
            strips.write(bytes(strip))
            sizes.append(len(strip))
        tags |= _storage_tags(layout, depth, rows, dialect)
        tags[_OFFSETS] = tags[_BYTE_COUNTS] = dialect.field(offset_type, *sizes)
        *offsets, end = accumulate(sizes, initial=position + len(dialect.pack(tags, position)))
        planes = len(sizes) // -(-layout.height // rows)  # listed in turn, but written by bands
        for code, numbers in (_OFFSETS, offsets), (_BYTE_COUNTS, sizes):
            by_plane = (numbers[plane::planes] for plane in range(planes))
            tags[code] = dialect.field(offset_type, *chain.from_iterable(by_plane))
        following = end + end % 2 if index + 1 < layout.pages else 0
        file.write(dialect.pack(tags, position, following))
        file.writelines(chain(chunks_of(strips.blob()), [bytes(end % 2)]))
        position = following


def _new_tags(layout: Layout, description: Description) -> tuple[Dialect, Directory]:
    dialect, tags = Metadata.of(description).to_tags(pixel_aspect(description))
    if description.first(INK) == CMYK:
        photometric, extra = _CMYK, layout.channels - 4
    elif layout.channels in (3, 4):
        photometric, extra = _RGB, layout.channels - 3
    else:
        photometric, extra = _GREY, layout.channels - 1
    tags[PHOTOMETRIC_TAG] = dialect.field(SHORT, photometric)
    tags[_PLANAR] = dialect.field(SHORT, 1)
    if extra:
        kinds = [_UNASSOCIATED_ALPHA] if extra == 1 else [0] * extra
        tags[_EXTRA_SAMPLES] = dialect.field(SHORT, *kinds)
    return dialect, tags


def _storage_tags(layout: Layout, depth: int, rows: int, dialect: Dialect) -> Directory:
    tags: Directory = {
        WIDTH_TAG: dialect.field(LONG, layout.width),
        HEIGHT_TAG: dialect.field(LONG, layout.height),
        _BITS: dialect.field(SHORT, *[depth] * layout.channels),
        _COMPRESSION: dialect.field(SHORT, _DEFLATE),
        _CHANNELS: dialect.field(SHORT, layout.channels),
        _ROWS: dialect.field(LONG, min(rows, layout.height)),
    }
    if _is_predicted(layout.dtype, depth):
        tags[_PREDICTOR] = dialect.field(SHORT, 2)
    if (kind := layout.dtype.kind) in _SAMPLE_FORMATS:
        tags[_SAMPLE_FORMAT] = dialect.field(SHORT, *[_SAMPLE_FORMATS[kind]] * layout.channels)
    return tags


def _is_predicted(dtype: np.dtype, depth: int) -> bool:
    return dtype.kind in "iu" and depth in (8, 16, 32)


def _strips(
    page: Page, depth: int, rows: int, dialect: Dialect, tags: Directory
) -> Iterator[bytes | bytearray]:
    photometric = dialect.numbers(tags.get(PHOTOMETRIC_TAG)) or (_WHITE_IS_ZERO,)
    is_inverted = photometric == (_WHITE_IS_ZERO,) and depth <= 8 and page.shape[2] == 1
    is_planar = dialect.numbers(tags.get(_PLANAR)) == (2,)
    for band in (page[top : top + rows] for top in range(0, page.shape[0], rows)):
        for strip in np.split(band, band.shape[2], axis=2) if is_planar else [band]:
            if is_inverted:
                strip = 1 - np.minimum(strip, 1) if depth == 1 else 255 - strip
            if _is_predicted(page.dtype, depth):
                strip = np.diff(strip, axis=1, prepend=strip.dtype.type(0))
            if depth == 8 * page.dtype.itemsize:
                strip = strip.astype(dialect.order + strip.dtype.char)
            else:
                strip = pack_rows(strip, depth, has_palette=photometric == (_PALETTE,))
            yield imagecodecs.deflate_encode(strip.tobytes(), level=1)
