"""Holes: samples that are kept apart, bit for bit, such as NaN, no-data and what a map misses."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mapped.integers import bits_of, put_where
from imgcomp.coders.mapped.masks import decode_mask, encode_mask
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, join_parts

_MOST_SETS = 16
_REPEATS_FOR_A_SET = 16  # fewer do not repay a mask of their own


class HoleSet(NamedTuple):
    mask: np.ndarray
    values: np.ndarray  # as `bits_of`: one for all of the mask, or one for each of its samples

    def fill(self, out: np.ndarray) -> None:
        if len(self.values) == 1:
            put_where(self.mask, int(self.values[0]), bits_of(out))
        else:
            bits_of(out)[self.mask] = self.values


def encode_holes(samples: np.ndarray, holes: np.ndarray) -> bytes:
    if not len(values := bits_of(samples)[holes]):
        return b""
    distinct, counts = np.unique(values, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: _MOST_SETS - 1]
    sets = []
    for value in distinct[commonest[counts[commonest] >= _REPEATS_FOR_A_SET]]:
        sets.append(HoleSet(mask := holes & (bits_of(samples) == value), np.array([value])))
        holes = holes ^ mask
    if holes.any():
        sets.append(HoleSet(holes, bits_of(samples)[holes]))
    little = values.dtype.newbyteorder("<")
    parts = [
        part for mask, own in sets for part in (own.astype(little).tobytes(), encode_mask(mask))
    ]
    return bytes([len(sets)]) + join_parts(parts)


def decode_holes(data: Buffer, out: np.ndarray) -> list[HoleSet]:
    """For samples like those of `out`."""
    if not data:
        return []
    if not 0 < (count := (reader := ByteReader(data)).byte()) <= _MOST_SETS:
        raise DamagedFileError("the file is damaged: it has too many kinds of holes")
    sets, parts = [], reader.parts(2 * count)
    for stored, coded_mask in zip(parts[::2], parts[1::2], strict=True):
        mask = decode_mask(coded_mask, out.shape)
        if len(stored) != out.itemsize and len(stored) != out.itemsize * np.count_nonzero(mask):
            raise DamagedFileError("the file is damaged: its holes do not match their values")
        sets.append(HoleSet(mask, np.frombuffer(stored, f"<i{out.itemsize}")))
    return sets


def places_of(sets: list[HoleSet]) -> np.ndarray | None:
    return reduce(np.logical_or, (one.mask for one in sets)) if sets else None
