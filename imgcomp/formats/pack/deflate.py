"""Deflate as packs use it: with a limit on what it may unpack to, and on tables of numbers."""

import zlib

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer

RAW = -zlib.MAX_WBITS  # a stream without zlib's header and checksum


def inflated(body: Buffer, most: int, wbits: int = RAW, dictionary: bytes = b"") -> bytes:
    inflater = zlib.decompressobj(wbits, dictionary)
    try:
        data = inflater.decompress(body, most + 1)
    except zlib.error as error:
        raise DamagedFileError("the pack is damaged: a part does not unpack") from error
    if not inflater.eof or len(data) > most:
        raise DamagedFileError("the pack is damaged: a part is cut short or too large")
    return data


def to_byte_planes(numbers: ArrayLike) -> bytes:
    """The lowest byte of every number, then the next, and so on, which deflates well."""
    planes = np.ascontiguousarray(numbers, "<u8").reshape(-1, 1).view(np.uint8).T
    return planes.tobytes().rstrip(b"\0")


def from_byte_planes(data: Buffer, count: int) -> np.ndarray:
    planes, numbers = np.frombuffer(data, np.uint8), np.zeros(count, "<u8")
    for place in range(8):
        plane = planes[place * count :][:count]
        numbers.view(np.uint8)[place::8][: len(plane)] = plane
    return numbers
