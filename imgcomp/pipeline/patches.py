"""Hot and dead pixels that lie outside the planes' range, kept exactly in a list."""

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.primitives.colour import ColourMap


def encode_patches(pixels: np.ndarray, colour: ColourMap) -> bytes:
    """For each, the samples skipped since the last, and its value above the type's lowest."""
    if pixels.dtype == np.uint8:
        return b""
    outside = pixels < colour.means - colour.reach
    outside |= pixels > colour.means + colour.reach
    gaps = np.diff(np.flatnonzero(outside), prepend=-1) - 1
    values = pixels[outside].astype(np.int64) - np.iinfo(pixels.dtype).min
    numbers = [len(gaps), *np.column_stack([gaps, values]).ravel().tolist()]
    return b"".join(map(varint, numbers)) if len(gaps) else b""


def restore_patches(data: Buffer, out: np.ndarray) -> None:
    reader, place, limits = ByteReader(data), -1, np.iinfo(out.dtype)
    for _ in range(reader.varint()):
        place += reader.varint() + 1
        value = reader.varint() + limits.min
        if place >= out.size or value > limits.max:
            raise DamagedFileError("the file is damaged: a listed sample is out of range")
        out.flat[place] = value
