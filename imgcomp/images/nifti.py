"""NIfTI-1 and NIfTI-2, plain or in gzip, and the `.img` of a pair. nibabel reads the header."""

from functools import cache
from typing import BinaryIO

from imgcomp.formats.blobs import Blob, LazyBytes, blob_behind
from imgcomp.formats.inserts import RawArray
from imgcomp.images import gzip_files
from imgcomp.images.scientific import check_whole, parsing, placed_image, places_of, raw_array
from imgcomp.images.signatures import GZIP, SIGNATURE_BYTES, gzip_start
from imgcomp.images.source import Codes, SourceImage, UncodedFileError, Unpacked

_HEADER_BYTES, _LONG_HEADER_BYTES = 348, 540  # of versions 1 and 2
_EXTENSION_FLAG_BYTES = 4
_LONE_MAGIC = b"n+"
_LABEL_INTENTS = (1002, 1003)
_MOST_TRAILING_BYTES = 1 << 20
# A label volume may well unpack to a thousand times its size, but then not to gigabytes.
_ALWAYS_UNPACKED_BYTES, _MOST_INFLATION = 1 << 30, 50


def read(file: BinaryIO, pair_header: bytes = b"") -> SourceImage:
    """Given a `.hdr`, which may also be of Analyze 7.5, `file` is its `.img`."""
    data, start = blob_behind(file), file.read(SIGNATURE_BYTES)
    if start.startswith(GZIP) and not pair_header:
        return _read_gzipped(data, *_described(gzip_start(start)))
    array, codes = _described(pair_header or start, is_pair=bool(pair_header))
    check_whole(array, len(data))
    return placed_image("nifti", data, places_of(array), array.dtype, codes=codes)


def _read_gzipped(data: Blob, array: RawArray, codes: Codes | None) -> SourceImage:
    """It is unpacked only when more than its header is needed."""
    if array.end > max(_ALWAYS_UNPACKED_BYTES, _MOST_INFLATION * len(data)):
        raise UncodedFileError(f"it would unpack to {array.end:,} bytes, far more than it takes")

    @cache
    def unpacked() -> Unpacked:
        result = gzip_files.unpack(data, array.end + _MOST_TRAILING_BYTES)
        check_whole(array, len(result.contents))
        return result

    contents = LazyBytes(lambda at, count: bytes(unpacked().contents[at : at + count]), array.end)
    return placed_image(
        "nifti.gz",
        contents,
        places_of(array),
        array.dtype,
        codes=codes,
        unpack=unpacked,
        examine=lambda _: unpacked().irregularity,
    )


def _described(block: bytes, is_pair: bool = False) -> tuple[RawArray, Codes | None]:
    """The first axis runs along a row, the second down a page, and the others through pages."""
    is_long = _LONG_HEADER_BYTES in (
        int.from_bytes(block[:4], order) for order in ("little", "big")
    )
    size = _LONG_HEADER_BYTES if is_long else _HEADER_BYTES
    if not is_pair and (block[4:6] if is_long else block[344:346]) != _LONE_MAGIC:
        raise UncodedFileError("it is only a header, whose samples are in another file")
    with parsing("nifti", "nibabel") as nibabel:
        kind = nibabel.Nifti2Header if is_long else nibabel.Nifti1Header
        header = kind(block[:size], check=False)
        start, shape = header.get_data_offset(), header.get_data_shape()
        start = start if is_pair else max(start, size + _EXTENSION_FLAG_BYTES)
        dtype = header.get_data_dtype()
        channels, dtype = (len(dtype.names), dtype[0]) if dtype.names else (1, dtype)
        array = raw_array(start, [n for n in reversed(shape) if n != 1], channels, dtype)
        if header["intent_code"] in _LABEL_INTENTS:
            return array, Codes.CLASSES
        return array, Codes.MAGNIFIED if abs(header["scl_slope"]) > 1 else None
