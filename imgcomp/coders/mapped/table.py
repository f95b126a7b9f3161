"""Samples as their places in a table of values, which is itself coded as an array of samples."""

from collections.abc import Callable

import numpy as np

from imgcomp.coders.mapped.integers import Kind, Mapping, bits_of
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, varint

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
