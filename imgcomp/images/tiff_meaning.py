"""What a TIFF page's tags say that its samples mean."""

import re
from contextlib import suppress

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage

from imgcomp.channels import Channels, nodata_in
from imgcomp.images.samples import stretch
from imgcomp.images.source import GDAL_CLASSES, Codes

PLAIN = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
LAB = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_CFA_PATTERN, _GDAL_METADATA, _GDAL_NODATA = 33422, 42112, 42113
# GDAL puts a netCDF variable's name and "#" before each of its attributes.
_NODATA_ITEM = re.compile(
    r"""<Item\s[^<>]*?name=["'](?:[^"'<>#]*#)?(?:no_?data(?:_?values?)?|_FillValue|missing_value)"""
    r"""["'][^<>]*>([^<]*)""",
    re.IGNORECASE,
)


def channels_of(page: TiffPage) -> Channels:
    is_colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.SEPARATED)
    return Channels(
        colour=is_colour and page.samplesperpixel >= 3,
        alpha=any(kind in _ALPHAS for kind in page.extrasamples[-1:]) and page.samplesperpixel > 1,
    )


def codes_of(page: TiffPage, nodata: set[float]) -> Codes | None:
    has_pattern = _CFA_PATTERN in page.tags and page.samplesperpixel == 1
    applies = {
        Codes.PALETTE: page.photometric == PHOTOMETRIC.PALETTE,
        Codes.LOW_DEPTH: page.bitspersample in range(1, 8),
        Codes.LAB: page.photometric in LAB,
        Codes.INNER_ALPHA: any(kind in _ALPHAS for kind in page.extrasamples[:-1]),
        Codes.PREMULTIPLIED: EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        Codes.MOSAIC: page.photometric == PHOTOMETRIC.CFA or has_pattern,
        Codes.CLASSES: bool(GDAL_CLASSES.search(_text(page, _GDAL_METADATA))),
        Codes.SEVERAL_NODATA: len(nodata) > 1,
    }
    return next((codes for codes in applies if applies[codes]), None)


def nodata_values(pages: list[TiffPage]) -> set[float]:
    """Those that GDAL's tags give and a sample can equal, as the samples are read."""
    values: set[float | None] = set()
    for page in pages:
        texts = [_text(page, _GDAL_NODATA), *_NODATA_ITEM.findall(_text(page, _GDAL_METADATA))]
        for word in " ".join(texts).replace("\0", " ").split():
            with suppress(ValueError):
                number = float(word.replace(",", "."))  # some writers follow their locale
                if page.dtype is not None and page.dtype.kind == "f":
                    values.add(nodata_in(page.dtype, number))
                elif number.is_integer() and _can_hold(page, int(number)):
                    values.add(int(as_read(page, np.array(int(number)))))
    return {value for value in values if value is not None}


def as_read(page: TiffPage, stored: np.ndarray) -> np.ndarray:
    """Stored samples as arrays hold them."""
    if is_inverted_on_reading(page):
        stored = 2**page.bitspersample - 1 - stored
    factor = stretch(page.bitspersample, page.photometric == PHOTOMETRIC.PALETTE)
    return stored * factor if factor > 1 else stored


def is_inverted_on_reading(page: TiffPage) -> bool:
    """As by Pillow, which leaves deeper white-is-zero samples alone."""
    is_plain_grey = page.samplesperpixel == 1 and page.dtype in (bool, np.uint8)
    return page.photometric == PHOTOMETRIC.MINISWHITE and is_plain_grey


def _can_hold(page: TiffPage, value: int) -> bool:
    if page.dtype is None or not isinstance(page.bitspersample, int):
        return False
    lowest = -(2 ** (page.bitspersample - 1)) if page.dtype.kind == "i" else 0
    return lowest <= value < lowest + 2**page.bitspersample


def _text(page: TiffPage, code: int) -> str:
    value = page.tags.valueof(code, "")
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
