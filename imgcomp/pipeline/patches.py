"""Hot and dead pixels that lie outside the planes' range, kept exactly in a list."""

import numpy as np

from imgcomp.coders.protocol import Coded
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.formats.groups import Mode, wrapped_group
from imgcomp.primitives.colour import ColourMap


def encode_patches(pixels: np.ndarray, colour: ColourMap) -> bytes:
    if pixels.dtype == np.uint8:
        return b""
    outside = pixels < colour.means - colour.reach
    outside |= pixels > colour.means + colour.reach
    return list_samples(pixels, np.flatnonzero(outside))


def list_samples(pixels: np.ndarray, places: np.ndarray) -> bytes:
    """For each rising flat place, the samples skipped since the last, and its value above the
    type's lowest."""
    if not len(places):
        return b""
    gaps = np.diff(places, prepend=-1) - 1
    values = pixels.flat[places].astype(np.int64) - np.iinfo(pixels.dtype).min
    return b"".join(map(varint, [len(gaps), *np.column_stack([gaps, values]).ravel().tolist()]))


def with_patches(patches: bytes, group: Coded) -> Coded:
    if not patches:
        return group
    reconstruct_group = group.reconstruct

    def reconstruct(out: np.ndarray) -> None:
        assert reconstruct_group is not None
        reconstruct_group(out)
        restore_patches(patches, out)

    data = wrapped_group(Mode.PATCHED, patches, group.data)
    return Coded(data, reconstruct if reconstruct_group else None)


def restore_patches(data: Buffer, out: np.ndarray) -> None:
    reader, place, limits = ByteReader(data), -1, np.iinfo(out.dtype)
    for _ in range(reader.varint()):
        place += reader.varint() + 1
        value = reader.varint() + limits.min
        if place >= out.size or value > limits.max:
            raise DamagedFileError("the file is damaged: a listed sample is out of range")
        out.flat[place] = value
