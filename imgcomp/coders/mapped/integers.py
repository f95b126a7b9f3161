"""What every map makes of samples, and how an array of integers reaches the other coders."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.jit.decorators import kernel

# These code a (pages, H, W, C) array of integers as a group, given its holes. The encoder is also
# told whether they are a field, such as no coder of graphics need be tried on.
GroupEncoder = Callable[[np.ndarray, np.ndarray, bool], bytes]
GroupDecoder = Callable[[Buffer, np.ndarray, np.ndarray | None], None]

_TYPES = tuple(map(np.dtype, ("uint8", "uint16", "uint32")))
_LOWEST, _HIGHEST = np.int32(-(2**31)), np.int32(2**31 - 1)
_CHANGES_TO_A_REPEAT = 3
_CONSTANT = len(_TYPES)  # in place of a type: no group follows


class Kind(IntEnum):
    """A map's first byte."""

    LATTICE = 0
    FIELDS = 1
    STEPS = 2
    TABLE = 3


class Mapping(NamedTuple):
    integers: np.ndarray  # int32, and meaningless in holes
    holes: np.ndarray  # those that were given, and the samples that the map cannot give back
    data: bytes  # the map: all else that leads from the integers to the samples


def encode_integers(integers: np.ndarray, holes: np.ndarray, encode: GroupEncoder) -> bytes:
    """int32 as offsets from the lowest, in the narrowest type, which is the quickest to code."""
    low, high, changes, repeats = _survey(flat(integers), flat(holes))
    if low >= high:
        return _head(_CONSTANT, low if low == high else 0)
    dtype = np.min_scalar_type(high - low)
    offsets = (integers - np.int32(low)).astype(dtype)
    offsets *= ~holes
    return _head(_TYPES.index(dtype), low) + encode(
        offsets, holes, changes > _CHANGES_TO_A_REPEAT * repeats
    )


def encode_rising(integers: np.ndarray, encode: GroupEncoder) -> bytes:
    """Those of a table, by the gaps between them."""
    gaps = np.diff(integers.ravel(), prepend=integers.flat[0])
    gaps[0] = gaps[min(1, len(gaps) - 1)]  # any other would be an outlier
    start = (integers.ravel()[:1] - gaps[:1]).astype("<i4").tobytes()
    no_holes = np.zeros(integers.shape, bool)
    return start + encode_integers(gaps.reshape(integers.shape), no_holes, encode)


def decode_rising(data: Buffer, shape: tuple[int, ...], decode: GroupDecoder) -> np.ndarray:
    start = np.frombuffer((reader := ByteReader(data)).take(4), "<i4")
    gaps = decode_integers(reader.rest(), shape, None, decode)
    return (gaps.cumsum(dtype=np.int32) + start).reshape(shape)


def around_picture(group: bytes) -> bytes:
    """In place of `encode_integers`, given the group of their uint16 picture."""
    return _head(_TYPES.index(np.dtype(np.uint16)), 0) + group


def decode_integers(
    data: Buffer, shape: tuple[int, ...], holes: np.ndarray | None, decode: GroupDecoder
) -> np.ndarray:
    reader = ByteReader(data)
    if (number := reader.byte()) > _CONSTANT:
        raise unknown_map()
    if (folded := reader.varint()) >> 32:
        raise DamagedFileError("the file is damaged: its integers are out of range")
    low = np.int32(folded >> 1 ^ -(folded & 1))
    if number == _CONSTANT:
        return np.full(shape, low)
    offsets = np.empty(shape, _TYPES[number])
    decode(reader.rest(), offsets, holes)
    is_wide = offsets.itemsize == low.itemsize
    integers = offsets.view(np.int32) if is_wide else offsets.astype(np.int32)
    integers += low
    return integers


def bits_of(samples: np.ndarray) -> np.ndarray:
    """A view as signed integers, in which a NaN equals itself and −0 differs from 0."""
    return samples.view(f"i{samples.itemsize}")


def flat(array: np.ndarray) -> np.ndarray:
    """As a kernel's input. It is read-only, or numba would compile once for each."""
    values = array.ravel().view()
    values.flags.writeable = False
    return values


def put_where(mask: np.ndarray, value: int, out: np.ndarray) -> None:
    """Into contiguous integers. numpy is slow at this where the mask is ragged."""
    _put_where(flat(mask), out.dtype.type(value), out.reshape(-1))


def unknown_map() -> NewerFormatError:
    return NewerFormatError("the file maps its samples in an unknown way; upgrade imgcomp")


def _head(number: int, low: int) -> bytes:
    return bytes([number]) + varint(low << 1 ^ low >> 31)


@kernel
def _survey(integers: np.ndarray, holes: np.ndarray) -> tuple[int, int, int, int]:
    """Of flat int32 outside the holes: their range, and how many differ from the last or equal it.

    If there are none, the lowest is above the highest.
    """
    low, high, count, repeats = _HIGHEST, _LOWEST, 0, 0
    for index in range(len(integers)):
        value, is_hole = integers[index], holes[index]
        low = min(low, _HIGHEST if is_hole else value)
        high = max(high, _LOWEST if is_hole else value)
        count += not is_hole
    for index in range(len(integers) - 1):
        repeats += (integers[index] == integers[index + 1]) > holes[index]
    return int(low), int(high), count - repeats, repeats


@kernel
def _put_where(mask: np.ndarray, value: int, out: np.ndarray) -> None:
    """Flat arrays."""
    for index in range(len(out)):
        out[index] = value if mask[index] else out[index]
