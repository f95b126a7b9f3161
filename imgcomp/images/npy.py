"""NumPy's `.npy`, page by page. Nothing is ever unpickled."""

import io
import math
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from imgcomp.formats.layout import Layout
from imgcomp.images.description import HEADER, Description
from imgcomp.images.source import SourceImage, damaged, trailing_data

_BIG_ENDIAN, _FORTRAN = b">", b"F"


def read(file: BinaryIO) -> SourceImage:
    if npy_format.read_magic(file) == (1, 0):
        shape, is_fortran, stored = npy_format.read_array_header_1_0(file)
    else:
        shape, is_fortran, stored = npy_format.read_array_header_2_0(file)
    start = file.tell()
    end = start + math.prod(shape) * stored.itemsize
    if not stored.hasobject and not start <= end <= file.seek(0, io.SEEK_END):
        raise damaged("npy")
    if stored.kind not in "biufc" or min(shape, default=1) < 1:
        return SourceImage.without_pixels("npy", "its array is not an image")
    dtype = stored.newbyteorder("=")
    leading, page = shape[:-3], shape[-3:]

    def array_at(position: int, form: tuple[int, ...]) -> np.ndarray:
        values = np.empty(math.prod(form), stored)
        file.seek(position)
        if file.readinto(values.view(np.uint8)) < values.nbytes:  # type: ignore[attr-defined]
            raise damaged("npy")
        return values.astype(dtype, copy=False).reshape(form, order="F" if is_fortran else "C")

    def decode() -> Iterator[np.ndarray]:
        if is_fortran:
            whole = array_at(start, shape)
            yield from (whole[index] for index in np.ndindex(leading))
        else:
            for position in range(start, end, math.prod(page) * stored.itemsize):
                yield array_at(position, page)

    file.seek(end)
    obstacle = trailing_data(file.read())
    if not 2 <= len(shape) <= 4:
        obstacle = f"its array is {len(shape)}-dimensional"
    elif leading and is_fortran:
        obstacle = "it is a stack in Fortran order"
    flags = _BIG_ENDIAN * (stored.str[0] == ">") + _FORTRAN * is_fortran
    description = Description("npy", ((HEADER, flags),) if flags else ())
    return SourceImage(shape, dtype, description, decode, unkeepable=obstacle)


def write(
    file: BinaryIO, pages: Iterable[np.ndarray], layout: Layout, description: Description
) -> None:
    flags = description.first(HEADER)
    stored = layout.dtype.newbyteorder(">" if _BIG_ENDIAN in flags else "<")
    is_fortran = _FORTRAN in flags and layout.pages == 1
    header = {"descr": stored.str, "fortran_order": is_fortran, "shape": layout.shape}
    npy_format.write_array_header_1_0(file, header)
    for page in pages:
        file.write(np.ascontiguousarray(page.T if is_fortran else page, stored).data)
