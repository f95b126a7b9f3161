"""The pages of a DICOM file: its frames. Icons and overlays are left among its other bytes."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from imgcomp.formats.blobs import Blob, blob_behind, chunks_of, sliceable
from imgcomp.formats.inserts import HeaderEnd, RawArray
from imgcomp.images.description import INK, OTHER_INK
from imgcomp.images.dicom_frames import compressed_image
from imgcomp.images.dicom_header import Coding, Colours, PixelData, find_pixel_data
from imgcomp.images.scientific import check_whole, described_image, placed_image, places_of
from imgcomp.images.source import Protection, SourceImage


def read(file: BinaryIO, guide: bytes = b"") -> SourceImage:
    """With the `guide` of an earlier reading, it needs no pydicom."""
    data = sliceable(blob_behind(file))
    pixels = PixelData.from_bytes(guide) if guide else find_pixel_data(data)
    array, held = pixels.array, data[: pixels.start + pixels.length]
    if pixels.coding != Coding.NONE:
        image = compressed_image(pixels, data)
    elif pixels.colours == Colours.YBR_FULL_422 and pixels.length < array.end - array.start:
        image = _with_halved_chroma(held, array)
    elif pixels.bits_allocated == 1:
        image = _of_bits(held, array)
    elif pixels.bits_allocated == 8 and pixels.is_big_endian and pixels.is_in_words:
        image = _of_swapped_bytes(pixels, held, array)
    else:
        image = _of_words(pixels, held, array)
    if pixels.colours > Colours.RGB and pixels.coding != Coding.JPEG:  # whose decoder gives RGB
        image.description = replace(image.description, records=((INK, OTHER_INK),))
    return replace(image, protection=Protection.DICOM, guide=pixels.to_bytes())


def _of_words(pixels: PixelData, data: Blob, array: RawArray) -> SourceImage:
    check_whole(array, len(data))
    _, height, width, _ = array.shape
    size = array.dtype.itemsize
    planar = {"strides": (width * size, size, height * width * size)} if pixels.is_planar else {}
    places = places_of(array, spare_bits=_spare_bits(pixels, data, array), **planar)
    return placed_image("dicom", data, places, array.dtype)


def _spare_bits(pixels: PixelData, data: Blob, array: RawArray) -> int:
    """How many bits above those of a signed sample are 0, where they should repeat its sign."""
    bits = pixels.bits_stored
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


def _of_swapped_bytes(pixels: PixelData, data: Blob, array: RawArray) -> SourceImage:
    """Big-endian words, of which each holds two samples, the first in its low byte."""
    check_whole(array, len(data))
    padded = data[array.start : array.end + (array.end - array.start) % 2]

    def decode() -> Iterator[np.ndarray]:
        swapped = _octets(padded, 0, len(padded)).reshape(-1, 2)[:, ::-1].tobytes()
        return _of_words(pixels, swapped, array._replace(start=0)).pages()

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
