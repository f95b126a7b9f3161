"""FITS. astropy finds each header and data unit (HDU).

The pages are those of the largest image, and of every other whose pages are like them.
"""

from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from imgcomp.formats.blobs import Blob, blob_behind, open_blob
from imgcomp.formats.inserts import RawArray
from imgcomp.images.scientific import CUT_SHORT, parsing, placed_image, places_of, raw_array
from imgcomp.images.source import Codes, SourceImage, UncodedFileError

_STORED_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}  # by BITPIX
# By BITPIX and BZERO, which then stands for the other signedness.
_SHIFTED_TYPES = {(8, -(2**7)): "i1", (16, 2**15): "u2", (32, 2**31): "u4", (64, 2**63): "u8"}


class _Image(NamedTuple):
    array: RawArray
    dtype: np.dtype  # of its pages
    blank: int | None
    codes: Codes | None

    @property
    def page_form(self) -> tuple[tuple[int, ...], np.dtype]:
        return self.array.shape[1:], self.dtype


def read(file: BinaryIO) -> SourceImage:
    data = blob_behind(file)
    with parsing("fits", "astropy.io.fits") as fits:
        found = list(_images(fits, data))
    if not (images := [image for image in found if image.array.end <= len(data)]):
        raise UncodedFileError(CUT_SHORT if found else "it holds no uncompressed image")
    largest = max(images, key=lambda image: np.prod(image.array.shape, dtype=float))
    paged = [image for image in images if image.page_form == largest.page_form]
    places = [
        of_page
        for image in paged
        for of_page in places_of(image.array, flips_sign=image.dtype.kind != image.array.dtype.kind)
    ]
    codes = next((image.codes for image in paged if image.codes), None)
    has_several_blanks = len({image.blank for image in paged}) > 1
    return placed_image(
        "fits",
        data,
        places,
        largest.dtype,
        codes=Codes.SEVERAL_NODATA if has_several_blanks else codes,
        nodata=largest.blank,
        inserts=lambda: (image.array for image in images),
    )


def _images(fits: ModuleType, data: Blob) -> Iterator[_Image]:
    """As many as can be found. Tables and compressed images are left among the other bytes."""
    options = {"memmap": False, "do_not_scale_image_data": True, "disable_image_compression": True}
    with fits.open(open_blob(data), **options) as units, suppress(Exception):
        position = 0
        for unit in units:
            where = unit.fileinfo()
            if where["hdrLoc"] < position or where["datSpan"] < 0:
                return
            position = where["datLoc"]
            if (
                type(unit) in (fits.PrimaryHDU, fits.ImageHDU)
                and unit.shape
                and min(unit.shape) > 0
            ):
                yield _image(unit.header, position, unit.shape)


def _image(header: Any, start: int, shape: tuple[int, ...]) -> _Image:
    bits, zero, scale = header["BITPIX"], header.get("BZERO", 0), header.get("BSCALE", 1)
    stored = np.dtype(_STORED_TYPES[bits])
    shifted = _SHIFTED_TYPES.get((bits, zero)) if scale == 1 else None
    blank = header.get("BLANK") if bits > 0 else None
    codes = None
    if "CHECKSUM" in header or "DATASUM" in header:
        codes = Codes.CHECKSUM
    elif not isinstance(scale, int | float) or abs(scale) > 1:
        codes = Codes.MAGNIFIED
    return _Image(
        raw_array(start, shape, 1, stored),
        np.dtype(shifted or stored).newbyteorder("="),
        blank + (int(zero) if shifted else 0) if isinstance(blank, int) else None,
        codes,
    )
