"""The JPEG tiles and the raw samples of every image in a TIFF, pyramids and labels included."""

import math
from collections.abc import Iterator

import numpy as np
from tifffile import COMPRESSION, TiffPage

from imgcomp.formats.inserts import Insert, JpegTile, RawArray, Tiling
from imgcomp.images.tiff_directory import SLIDE_SCANNERS

# Their segments are JPEG streams, but for the tables that they may share.
JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)


def is_slide(pages: list[TiffPage]) -> bool:
    """From a known scanner, or a pyramid of JPEG tiles that is no map."""
    levels = {
        page.shape for page in pages if page.is_tiled and page.compression in JPEG_COMPRESSIONS
    }
    return bool(SLIDE_SCANNERS & pages[0].flags) or (len(levels) > 1 and not pages[0].is_geotiff)


def is_whole_jpeg(page: TiffPage, file_size: int) -> bool:
    """Whether it consists of JPEG tiles or strips that all lie within the file."""
    is_jpeg = page.compression in JPEG_COMPRESSIONS
    return is_jpeg and all(tile.end <= file_size for tile in _jpeg_tiles(page))


def inserts_of(pages: list[TiffPage]) -> Iterator[Insert]:
    arrays: list[RawArray] = []
    for page in pages:
        if page.compression in JPEG_COMPRESSIONS:
            yield from _jpeg_tiles(page)
        elif page.compression == COMPRESSION.NONE:
            for array in _arrays(page):
                _append(arrays, array)
    yield from arrays


def _jpeg_tiles(page: TiffPage) -> Iterator[JpegTile]:
    tiling = Tiling(math.prod(_segment_sides(page)), page.is_tiled, page.jpegtables or b"")
    for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False):
        if offset and count:
            yield JpegTile(offset, offset + count, tiling)


def _arrays(page: TiffPage) -> list[RawArray]:
    """Successive strips or tiles make one tall array, whose seams cost less than separate ones."""
    dtype = np.dtype(page.dtype or np.uint8).newbyteorder(page.parent.byteorder)
    width, channels, depth = _segment_sides(page)[1], page.shaped[4], page.bitspersample
    if depth != 8 * dtype.itemsize:  # then its bytes are the samples
        bits = sum(depth) if isinstance(depth, tuple) else depth * channels
        width, channels = (-(-width * bits // 8), 1) if bits % 8 else (width, bits // 8)
        dtype = np.dtype(np.uint8)
    arrays: list[RawArray] = []
    row_bytes = width * channels * dtype.itemsize
    for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False):
        if offset and row_bytes and (rows := count // row_bytes):
            if arrays and arrays[-1].end == offset:
                offset, (_, earlier, _, _), _ = arrays.pop()
                rows += earlier
            arrays.append(RawArray(offset, (1, rows, width, channels), dtype))
    return arrays


def _append(arrays: list[RawArray], array: RawArray) -> None:
    """A page that follows one of its own shape joins it in a stack."""
    last = arrays[-1] if arrays else None
    is_alike = last and (last.shape[1:], last.dtype) == (array.shape[1:], array.dtype)
    if last and is_alike and last.end == array.start:
        arrays[-1] = last._replace(shape=(last.shape[0] + 1, *last.shape[1:]))
    else:
        arrays.append(array)


def _segment_sides(page: TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip, page.imagelength), page.imagewidth
