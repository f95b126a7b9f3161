"""Rows of samples as the zlib stream that a PNG file holds."""

import zlib
from collections.abc import Callable, Iterator

import imagecodecs
import numpy as np

from imgcomp.formats.page import Page, bands, page_bytes
from imgcomp.threads import map_lazily

_NO_FILTER, _UP_FILTER = 0, 2
_MOST_AT_ONCE = 32 << 20  # bytes; libdeflate is the fastest, but cannot share a stream out
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"
_ADLER_BASE = 65521


def deflate_rows(
    page: Page, to_rows: Callable[[np.ndarray], np.ndarray], is_smooth: bool, threads: int
) -> Iterator[bytes]:
    """The stream, in pieces that are the same for any number of threads.

    `to_rows` gives the samples that the file holds for some rows of the page.
    """

    def filtered(band: slice) -> bytes:
        has_above = band.start > 0
        rows = to_rows(page[band.start - has_above : band.stop])
        return _filtered(rows.reshape(len(rows), -1), is_smooth)[int(has_above) :].tobytes()

    if page_bytes(page) <= _MOST_AT_ONCE:
        yield bytes(imagecodecs.deflate_encode(filtered(slice(0, page.shape[0])), level=1))
        return

    def deflate(filtered: bytes) -> tuple[bytes, int, int]:
        packer = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, memLevel=9, strategy=zlib.Z_RLE)
        piece = packer.compress(filtered) + packer.flush(zlib.Z_SYNC_FLUSH)
        return piece, zlib.adler32(filtered), len(filtered)

    yield _ZLIB_HEADER
    # Combining the bands' checksums spares a pass over all rows that threads could not share.
    low, high = 1, 0
    for piece, checksum, length in map_lazily(deflate, map(filtered, bands(page)), threads):
        yield piece  # its checksum was summed from 1, rather than from `low`
        high = (high + (checksum >> 16) + length * (low - 1)) % _ADLER_BASE
        low = (low + (checksum & 0xFFFF) - 1) % _ADLER_BASE
    yield _LAST_BLOCK + (high << 16 | low).to_bytes(4)


def _filtered(rows: np.ndarray, is_smooth: bool) -> np.ndarray:
    """Big-endian, each row after its filter's number; if smooth, less the row above."""
    lines = np.ascontiguousarray(rows, rows.dtype.newbyteorder(">")).view(np.uint8)
    out = np.empty((len(lines), lines.shape[1] + 1), np.uint8)
    out[:, 0] = _UP_FILTER if is_smooth else _NO_FILTER
    if is_smooth:
        out[0, 1:] = lines[0]
        np.subtract(lines[1:], lines[:-1], out=out[1:, 1:])
    else:
        out[:, 1:] = lines
    return out
