"""Samples as their places in a table of values, which is itself coded as an array of samples."""

from collections.abc import Callable

import numpy as np

from imgcomp.coders.mapped.integers import Kind, Mapping, bits_of, flat
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.jit.decorators import as_int, inline, kernel

_MIXER = np.uint64(0x2545F4914F6CDD1D)  # unsigned, since only such a product may overflow
_ROW = 256  # the coders are made for pictures, and would crawl along a single row


def map_by_table(
    samples: np.ndarray,
    holes: np.ndarray,
    table: np.ndarray,
    places: np.ndarray,
    encode_table: Callable[[np.ndarray], bytes],
) -> Mapping:
    """A sample that is not the value at its place becomes a hole."""
    integers = places.clip(0, len(table) - 1).astype(np.int32)
    holes = holes | (bits_of(table)[integers] != bits_of(samples))
    shape = _folded_shape(len(table))
    folded = np.pad(table, (0, shape[1] * shape[2] - len(table)), "edge").reshape(shape)
    return Mapping(integers, holes, bytes([Kind.TABLE]) + varint(len(table)) + encode_table(folded))


def places_in(table: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """−1 for a sample that is not there. Hashing is far quicker than a binary search."""
    slots = np.full(2 << len(table).bit_length(), -1, np.int32)
    places = np.empty(samples.shape, np.int32)
    _look_up(flat(bits_of(table)), flat(bits_of(samples)), slots, places.reshape(-1))
    return places


def restore_from_table(
    reader: ByteReader,
    integers: np.ndarray,
    out: np.ndarray,
    decode_table: Callable[[Buffer, np.ndarray], None],
) -> None:
    if not 0 < (length := reader.varint()) <= out.size:
        raise DamagedFileError("the file is damaged: its table of values is too long")
    decode_table(reader.rest(), table := np.empty(_folded_shape(length), out.dtype))
    bits_of(table).ravel()[:length].take(integers, out=bits_of(out), mode="clip")


def _folded_shape(length: int) -> tuple[int, int, int, int]:
    return 1, -(-length // _ROW), min(length, _ROW), 1


@kernel
def _look_up(table: np.ndarray, bits: np.ndarray, slots: np.ndarray, places: np.ndarray) -> None:
    """Flat arrays. `slots` is all −1, and its length a power of two above the table's."""
    for place in range(len(table)):
        slots[_slot_of(table[place], table, slots)] = place
    for index in range(len(bits)):
        places[index] = slots[_slot_of(bits[index], table, slots)]


@inline
def _slot_of(value: int, table: np.ndarray, slots: np.ndarray) -> int:
    """That which has the value's place, or else an empty one."""
    mixed = np.uint64(as_int(value) ^ as_int(value) >> 32) * _MIXER
    slot = as_int(mixed) >> 32 & len(slots) - 1
    while slots[slot] >= 0 and table[slots[slot]] != value:
        slot = slot + 1 & len(slots) - 1
    return slot
