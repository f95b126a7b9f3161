"""Integers of other widths, as a base and a number of steps."""

import numpy as np

from imgcomp.coders.mapped.integers import (
    GroupDecoder,
    GroupEncoder,
    Kind,
    Mapping,
    decode_integers,
    encode_integers,
)
from imgcomp.formats.fields import ByteReader, varint

_HALF = 1 << 31


def steps_mapping(base: int, step: int, integers: np.ndarray, holes: np.ndarray) -> Mapping:
    """For samples that come back as `base` + `step` × their integer."""
    data = bytes([Kind.STEPS]) + (base % 2**64).to_bytes(8, "little") + varint(step)
    return Mapping(integers, holes, data)


def map_by_steps(
    samples: np.ndarray, holes: np.ndarray, low: int, high: int, encode: GroupEncoder
) -> Mapping:
    """64-bit samples from `low` to `high`, exactly. Beyond 32 bits of range, remainders follow."""
    shift = max((high - low).bit_length() - 32, 0)
    offsets = samples.view(np.uint64) - np.uint64(low % 2**64)
    integers = ((offsets >> np.uint64(shift)).astype(np.uint32) - np.uint32(_HALF)).view(np.int32)
    mapping = steps_mapping(low + (_HALF << shift), 1 << shift, integers, holes)
    if not shift:
        return mapping
    remainders = (offsets & np.uint64((1 << shift) - 1)).astype(np.uint32).view(np.int32)
    return mapping._replace(data=mapping.data + encode_integers(remainders, holes, encode))


def restore_from_steps(
    reader: ByteReader,
    integers: np.ndarray,
    holes: np.ndarray | None,
    out: np.ndarray,
    decode: GroupDecoder,
) -> None:
    base = int.from_bytes(reader.take(8), "little", signed=True)
    values = np.multiply(integers, reader.varint(), dtype=np.int64)
    values += base
    if remainders := reader.rest():
        values += decode_integers(remainders, out.shape, holes, decode).view(np.uint32)
    if out.itemsize < values.itemsize:  # loss may have pushed a sample past its type's range
        values.clip(np.iinfo(out.dtype).min, np.iinfo(out.dtype).max, values)
    out[...] = values
