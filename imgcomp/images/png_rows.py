"""Rows of samples as the zlib stream that a PNG file holds."""

import zlib

import imagecodecs
import numpy as np

from imgcomp.threads import map_threads, spans

_NO_FILTER, _UP_FILTER = 0, 2
_MOST_AT_ONCE = 32 << 20  # bytes; libdeflate is the fastest, but cannot share a stream out
_BAND_BYTES = 2 << 20
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"
_ADLER_BASE = 65521


def deflate_rows(page: np.ndarray, is_smooth: bool, threads: int) -> list[bytes]:
    """The stream, in pieces that are the same for any number of threads."""
    rows = page.reshape(len(page), -1)
    if rows.nbytes <= _MOST_AT_ONCE:
        filtered = _filtered(rows, slice(0, len(rows)), is_smooth)
        return [bytes(imagecodecs.deflate_encode(filtered, level=1))]

    def deflate(band: slice) -> tuple[bytes, int, int]:
        filtered = _filtered(rows, band, is_smooth)
        packer = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, memLevel=9, strategy=zlib.Z_RLE)
        piece = packer.compress(filtered) + packer.flush(zlib.Z_SYNC_FLUSH)
        return piece, zlib.adler32(filtered), len(filtered)

    bands = map_threads(deflate, spans(len(rows), _BAND_BYTES // rows[0].nbytes + 1), threads)
    # Combining the bands' checksums spares a pass over all rows that threads could not share.
    low, high = 1, 0
    for _, checksum, length in bands:  # each was summed from 1, rather than from `low`
        high = (high + (checksum >> 16) + length * (low - 1)) % _ADLER_BASE
        low = (low + (checksum & 0xFFFF) - 1) % _ADLER_BASE
    end = _LAST_BLOCK + (high << 16 | low).to_bytes(4)
    return [_ZLIB_HEADER, *(piece for piece, _, _ in bands), end]


def _filtered(rows: np.ndarray, band: slice, is_smooth: bool) -> bytes:
    """Big-endian, each row after its filter's number; if smooth, less the row above."""
    has_above = band.start > 0
    samples = rows[band.start - has_above : band.stop]
    lines = np.ascontiguousarray(samples, rows.dtype.newbyteorder(">")).view(np.uint8)
    out = np.empty((len(lines), lines.shape[1] + 1), np.uint8)
    out[:, 0] = _UP_FILTER if is_smooth else _NO_FILTER
    if is_smooth:
        out[0, 1:] = lines[0]
        np.subtract(lines[1:], lines[:-1], out=out[1:, 1:])
    else:
        out[:, 1:] = lines
    return out[int(has_above) :].tobytes()
