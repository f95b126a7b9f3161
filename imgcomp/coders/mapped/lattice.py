"""Floats as the points of an evenly spaced lattice."""

import math
import struct
from typing import NamedTuple, Self

import numpy as np

from imgcomp.coders.mapped.integers import (
    GroupDecoder,
    GroupEncoder,
    Kind,
    Mapping,
    bits_of,
    decode_integers,
    encode_integers,
    flat,
    unknown_map,
)
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import ByteReader
from imgcomp.jit.decorators import kernel

_DOUBLE = struct.Struct("<d")
_SMALLEST_DOUBLE = float(np.finfo(np.float64).smallest_normal)
_FARTHEST = float(2**31 - 1)
_DRIFT_ULPS = 16  # of the largest sample: a few roundings, in whatever arithmetic made the data


class Lattice(NamedTuple):
    """Point k is (k × scale + offset) / divisor, in doubles, rounded to the samples' type."""

    scale: float = 1.0
    offset: float = 0.0
    divisor: float = 1.0

    @classmethod
    def read(cls, reader: ByteReader) -> Self:
        if (given := reader.byte()) >> len(cls._fields):
            raise unknown_map()
        usual = enumerate(cls())
        lattice = cls(
            *(_DOUBLE.unpack(reader.take(8))[0] if given >> at & 1 else n for at, n in usual)
        )
        if not lattice.is_valid:
            raise DamagedFileError("the file is damaged: its lattice is out of range")
        return lattice

    def to_bytes(self) -> bytes:
        given = [at for at, usual in enumerate(Lattice()) if self[at] != usual]
        numbers = b"".join(_DOUBLE.pack(self[at]) for at in given)
        return bytes([sum(1 << at for at in given)]) + numbers

    @property
    def step(self) -> float:
        return self.scale / self.divisor

    @property
    def is_valid(self) -> bool:
        """No NaN can come of it, and no denormal goes in, which some programs take as zero."""
        is_normal = self.scale >= _SMALLEST_DOUBLE and not 0 < abs(self.offset) < _SMALLEST_DOUBLE
        return is_normal and self.divisor >= 1 and all(map(math.isfinite, self))

    def nearest(self, samples: np.ndarray) -> np.ndarray:
        integers = np.empty(samples.shape, np.int32)
        _find_nearest(flat(samples), *map(float, self), integers.reshape(-1))
        return integers

    def points(self, integers: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill `out`, which is contiguous."""
        smallest = float(np.finfo(out.dtype).smallest_normal)
        _compute_points(flat(integers), *map(float, self), smallest, out.reshape(-1))
        return out

    def snap(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest points: their numbers, and their values."""
        integers = self.nearest(samples)
        return integers, self.points(integers, np.empty(samples.shape, samples.dtype))

    def drift(self, largest: np.floating) -> float:
        """How far from its point a sample of this lattice may lie, given the largest of them."""
        return min(self.step / 8, _DRIFT_ULPS * float(np.finfo(largest.dtype).eps) * float(largest))


def is_within(samples: np.ndarray, others: np.ndarray, distance: float) -> np.ndarray:
    """False wherever either is not finite."""
    result = np.empty(samples.shape, bool)
    _compare(flat(samples), flat(others), float(distance), result.reshape(-1))
    return result


def lattice_mapping(lattice: Lattice, integers: np.ndarray, holes: np.ndarray) -> Mapping:
    """For samples that come back as their points."""
    return Mapping(integers, holes, bytes([Kind.LATTICE]) + lattice.to_bytes())


def map_to_lattice(
    samples: np.ndarray, holes: np.ndarray, lattice: Lattice, drift: float, encode: GroupEncoder
) -> Mapping:
    """Exactly. Samples within `drift` of their points get corrections, and the rest are holes."""
    integers, points = lattice.snap(samples)
    corrections = _ordered(bits_of(samples)) - _ordered(bits_of(points))
    narrow = corrections.astype(np.int32)
    holes = holes | ~is_within(samples, points, drift) | (narrow != corrections)
    mapping = lattice_mapping(lattice, integers, holes)
    if not narrow.any(where=~holes):
        return mapping
    return mapping._replace(data=mapping.data + encode_integers(narrow, holes, encode))


def restore_from_lattice(
    reader: ByteReader,
    integers: np.ndarray,
    holes: np.ndarray | None,
    out: np.ndarray,
    decode: GroupDecoder,
) -> None:
    Lattice.read(reader).points(integers, out)
    if corrections := reader.rest():
        moved = _ordered(bits_of(out)) + decode_integers(corrections, out.shape, holes, decode)
        bits_of(out)[...] = _ordered(moved)


def _ordered(bits: np.ndarray) -> np.ndarray:
    """Floats' bits as integers in the floats' order, or the other way."""
    return bits ^ (bits >> 8 * bits.itemsize - 1 & np.iinfo(bits.dtype).max)


@kernel
def _find_nearest(
    samples: np.ndarray, scale: float, offset: float, divisor: float, out: np.ndarray
) -> None:
    """Flat floats to int32. A sample that is out of reach, or NaN, gets 0."""
    for index in range(len(samples)):
        place = np.rint((samples[index] * divisor - offset) / scale)
        out[index] = np.int32(place if abs(place) <= _FARTHEST else 0.0)


@kernel
def _compute_points(
    integers: np.ndarray,
    scale: float,
    offset: float,
    divisor: float,
    smallest: float,
    out: np.ndarray,
) -> None:
    """Flat int32 to floats, which are the same on every CPU.

    Each operation is rounded as IEEE 754 says, since numba fuses none without `fastmath`. What
    is under `smallest` becomes 0, as it would anyway in a program that flushes denormals.
    """
    for index in range(len(integers)):
        point = (integers[index] * scale + offset) / divisor
        out[index] = point if abs(point) >= smallest else 0.0


@kernel
def _compare(samples: np.ndarray, others: np.ndarray, distance: float, out: np.ndarray) -> None:
    """Flat arrays. Differences are taken in doubles."""
    for index in range(len(samples)):
        out[index] = abs(np.float64(samples[index]) - others[index]) <= distance
