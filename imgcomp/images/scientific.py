"""What the readers of DICOM, NIfTI, FITS and MRC share.

Each format's library only says where the samples lie. Nothing writes these formats: a file comes
back from its own other bytes, around its pages.
"""

import importlib
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from imgcomp.channels import Channels
from imgcomp.errors import Error, MissingExtraError
from imgcomp.extras import needs_extra
from imgcomp.formats.blobs import Blob
from imgcomp.formats.inserts import RawArray
from imgcomp.formats.layout import MAX_CHANNELS, SAMPLE_TYPES
from imgcomp.formats.placed_pages import placed_pages
from imgcomp.formats.segments import MAX_PLACES, Place
from imgcomp.images.description import SCIENTIFIC, Description
from imgcomp.images.source import SourceImage, UncodedFileError, stack_shape

CUT_SHORT = "its samples are cut short"
_SLIVER_SAMPLES, _MOST_SLIVERS = 64, 1024  # more such pages would cost far more time than size
_parsing = threading.Lock()  # the filters of warnings belong to the whole process


@contextmanager
def parsing(format: str, library: str) -> Iterator[ModuleType]:
    """The library's module, with its warnings silenced. Any fault leaves the file uncoded."""
    name = SCIENTIFIC[format]
    try:
        with needs_extra("science", f"finding the samples of {name} files"):
            module = importlib.import_module(library)
    except MissingExtraError as error:
        raise UncodedFileError(str(error)) from error
    try:
        with _parsing, warnings.catch_warnings(action="ignore"):
            yield module
    except (Error, MemoryError):
        raise
    except Exception as error:  # its text may quote the header, which is private
        raise UncodedFileError(f"its {name} header is damaged or irregular") from error


def raw_array(start: int, shape: Sequence[int], channels: int, dtype: np.dtype) -> RawArray:
    """The last two axes of `shape` are rows and columns, and any others run through pages."""
    *leading, height, width = (1, 1, *map(int, shape))
    pages = math.prod(leading)
    if dtype.kind == "c":  # the real and the imaginary part are two channels
        channels, dtype = 2 * channels, np.dtype(f"{dtype.str[0]}f{dtype.itemsize // 2}")
    if start < 0 or min(*leading, height, width, channels) < 1 or channels > MAX_CHANNELS:
        raise UncodedFileError("its header gives it no samples")
    if dtype.newbyteorder("=") not in SAMPLE_TYPES:
        raise UncodedFileError("its samples are of a rare type")
    if pages > (_MOST_SLIVERS if height * width < _SLIVER_SAMPLES else MAX_PLACES):
        pages, height = 1, pages * height
    return RawArray(start, (pages, height, width, channels), dtype)


def places_of(array: RawArray, **changes: Any) -> list[list[Place]]:
    """One for each page. `changes` are to the fields of each."""
    pages, height, width, channels = array.shape
    size, is_big_endian = array.dtype.itemsize, array.dtype.str[0] == ">"
    strides = width * channels * size, channels * size, size
    place = Place(0, (0, 0, 0), (height, width, channels), strides, 8 * size, is_big_endian)
    place = place._replace(**changes)
    page_bytes = math.prod(place.stored_shape) * size
    return [[place._replace(offset=array.start + page * page_bytes)] for page in range(pages)]


def check_whole(array: RawArray, size: int) -> None:
    if array.end > size:
        raise UncodedFileError(CUT_SHORT)


def placed_image(
    format: str, data: Blob, places: list[list[Place]], dtype: np.dtype, **fields: Any
) -> SourceImage:
    """Each place holds a whole page. `fields` are the image's others."""
    shape, dtype = places[0][0].shape, dtype.newbyteorder("=")
    return described_image(
        format,
        (len(places), *shape),
        dtype,
        decode=lambda: placed_pages(data, places, shape, dtype),
        places=places,
        part_pixels=1,
        **fields,
    )


def described_image(
    format: str, shape: tuple[int, ...], dtype: np.dtype, **fields: Any
) -> SourceImage:
    """`shape` is (pages, H, W, C)."""
    description = Description(format, lossless_format=False)
    channels = Channels(colour=shape[3] in (3, 4), alpha=shape[3] == 4)
    return SourceImage(
        stack_shape(*shape),
        dtype,
        description,
        declared_channels=channels,
        decode_parts=list,
        **fields,
    )
