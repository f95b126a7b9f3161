"""DICOM. pydicom reads the header, up to the pixel data. Icons and overlays are no pages."""

import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np

from imgcomp.formats.blobs import Blob, blob_behind, chunks_of, open_blob, sliceable
from imgcomp.formats.inserts import HeaderEnd, RawArray
from imgcomp.images import dicom_frames
from imgcomp.images.description import INK, OTHER_INK, Description
from imgcomp.images.scientific import (
    check_whole,
    described_image,
    parsing,
    placed_image,
    places_of,
    raw_array,
)
from imgcomp.images.source import Protection, SourceImage, UncodedFileError

_PREFIX = b"DICM"
_PIXEL_GROUP, _FLOAT_ELEMENTS = 0x7FE0, (0x0008, 0x0009)
_LONG_TYPES = (b"OB", b"OW", b"OF", b"OD", b"UN")  # whose length follows two spare bytes
_BIG_ENDIAN_WORDS = b"\x7f\xe0\0\x10OW"
_UNDEFINED_LENGTH = 0xFFFFFFFF
_DEFLATED_SYNTAX = "1.2.840.10008.1.2.1.99"
_HALVED_CHROMA = "YBR_FULL_422"


def read(file: BinaryIO) -> SourceImage:
    data = sliceable(blob_behind(file))
    with parsing("dicom", "pydicom") as pydicom:
        header, element = _header(pydicom, data)
        array, length = _pixel_data(header, data, element)
        held = data[: array.start + length]
        colours = str(header.get("PhotometricInterpretation", ""))
        if length == _UNDEFINED_LENGTH:
            image = dicom_frames.compressed_image(header, data, array)
        elif colours == _HALVED_CHROMA and length < array.end - array.start:
            image = _with_halved_chroma(held, array)
        elif header.BitsAllocated == 1:
            image = _of_bits(held, array)
        elif array.dtype.itemsize == 1 and bytes(data[element : element + 6]) == _BIG_ENDIAN_WORDS:
            image = _of_swapped_bytes(header, held, array)
        else:
            image = _of_words(header, held, array)
    is_converted = length == _UNDEFINED_LENGTH and not dicom_frames.keeps_colour_space(header)
    if colours.startswith("PALETTE") or (colours.startswith("YBR_FULL") and not is_converted):
        image.description = Description("dicom", ((INK, OTHER_INK),), lossless_format=False)
    return replace(image, protection=Protection.DICOM)


def _header(pydicom: ModuleType, data: Blob) -> tuple[Any, int]:
    """The data set before the pixel data, and where that element starts."""
    skipped = len(_PREFIX) * (bytes(data[: len(_PREFIX)]) == _PREFIX)  # with no preamble before it
    file = open_blob(data[skipped:])
    pydicom.filereader.read_preamble(file, force=True)
    meta = pydicom.filereader.read_dataset(
        file, False, True, stop_when=lambda tag, *_: tag.group != 2
    )
    if meta.get("TransferSyntaxUID") == _DEFLATED_SYNTAX:  # pydicom would unpack it without a limit
        raise UncodedFileError("it is compressed as a whole, with Deflate")
    file.seek(0)
    header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    return header, skipped + file.tell()


def _pixel_data(header: Any, data: Blob, element: int) -> tuple[RawArray, int]:
    """The samples as if they were plain, and the length that the element gives."""
    order, head = "<" if header.original_encoding[1] else ">", bytes(data[element : element + 12])
    if len(head) < 8 or struct.unpack_from(f"{order}H", head) != (_PIXEL_GROUP,):
        raise UncodedFileError("it is a DICOM file that holds no image")
    head_bytes = 12 if head[4:6] in _LONG_TYPES else 8
    (number,) = struct.unpack_from(f"{order}H", head, 2)
    (length,) = struct.unpack_from(f"{order}I", head, head_bytes - 4)
    kind = "f" if number in _FLOAT_ELEMENTS else "i" if header.get("PixelRepresentation") else "u"
    if (bits := header.BitsAllocated) not in (1, 8, 16, 32, 64):
        raise UncodedFileError(f"its samples take {bits} bits each")
    dtype = np.dtype(np.uint8 if bits == 1 else f"{order}{kind}{bits // 8}")
    shape = header.get("NumberOfFrames") or 1, header.Rows, header.Columns
    return raw_array(element + head_bytes, shape, header.get("SamplesPerPixel") or 1, dtype), length


def _of_words(header: Any, data: Blob, array: RawArray) -> SourceImage:
    check_whole(array, len(data))
    _, height, width, _ = array.shape
    size, is_planar = array.dtype.itemsize, header.get("PlanarConfiguration") == 1
    planar = {"strides": (width * size, size, height * width * size)} if is_planar else {}
    places = places_of(array, spare_bits=_spare_bits(header, data, array), **planar)
    return placed_image("dicom", data, places, array.dtype)


def _spare_bits(header: Any, data: Blob, array: RawArray) -> int:
    """How many bits above those of a signed sample are 0, where they should repeat its sign."""
    bits = header.get("BitsStored") or 0
    if array.dtype.kind != "i" or not 0 < bits < 8 * array.dtype.itemsize:
        return 0
    unsigned = array.dtype.str.replace("i", "u")
    words = (np.frombuffer(chunk, unsigned) for chunk in chunks_of(data[array.start : array.end]))
    return 0 if any(some.max() >> bits for some in words) else 8 * array.dtype.itemsize - bits


def _of_bits(data: Blob, array: RawArray) -> SourceImage:
    """Bits run on from row to row, and from frame to frame."""
    pages, bits = array.shape[0], math.prod(array.shape[1:])
    check_whole(array._replace(shape=(1, 1, -(-pages * bits // 8), 1)), len(data))
    if pages == 1 or bits % 8 == 0:
        places = places_of(array, depth=1, is_bit_stream=True, strides=(0, 1, 0))
        return placed_image("dicom", data, places, array.dtype)

    def decode() -> Iterator[np.ndarray]:
        for first in range(0, pages * bits, bits):
            octets = _octets(data, array.start + first // 8, array.start + (first + bits + 7) // 8)
            yield np.unpackbits(octets, bitorder="little")[first % 8 :][:bits]

    reason = "its frames of single bits do not start on whole bytes"
    return described_image("dicom", array.shape, array.dtype, decode=decode, unkeepable=reason)


def _of_swapped_bytes(header: Any, data: Blob, array: RawArray) -> SourceImage:
    """Big-endian words, of which each holds two samples, the first in its low byte."""
    check_whole(array, len(data))
    padded = data[array.start : array.end + (array.end - array.start) % 2]

    def decode() -> Iterator[np.ndarray]:
        swapped = _octets(padded, 0, len(padded)).reshape(-1, 2)[:, ::-1].tobytes()
        return _of_words(header, swapped, array._replace(start=0)).pages()

    inserts = [HeaderEnd(array.start), array]
    return described_image("dicom", array.shape, array.dtype, decode=decode, inserts=inserts.copy)


def _with_halved_chroma(data: Blob, array: RawArray) -> SourceImage:
    """Two pixels take four samples: Y, Y, Cb and Cr."""
    pages, height, width, _ = array.shape
    stored = array._replace(shape=(pages, height, max(width // 2, 1), 4))
    check_whole(stored, len(data))
    pairs = placed_image("dicom", data, places_of(stored), array.dtype)
    return described_image(
        "dicom",
        array.shape,
        pairs.dtype,
        decode=lambda: (page[..., [0, 2, 3, 1, 2, 3]] for page in pairs.pages()),
        inserts=lambda: [HeaderEnd(stored.start), stored],
    )


def _octets(data: Blob, start: int, end: int) -> np.ndarray:
    return np.frombuffer(bytes(data[start:end]), np.uint8)
