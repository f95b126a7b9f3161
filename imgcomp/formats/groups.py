"""A coded page is a run of channel groups, and each group starts by saying how it is coded."""

import math
import struct
from collections.abc import Iterator
from enum import IntEnum
from itertools import chain

import numpy as np

from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import BitReader, BitWriter, Buffer, ByteReader, join_parts, varint

_MODE_BITS = 2
_EXTENDED = 3
_EXTENSION_BITS = 6
_BOUND_LENGTH_BITS = 5
_FRACTION = struct.Struct("<d")


class Mode(IntEnum):
    """The first three take two bits. The others take a byte whose low bits are `_EXTENDED`."""

    BOUNDED = 0  # only read: release 0.1.0 wrote it
    LOSSY = 1
    PATCHED = 2  # a list of exact samples, around another group
    MASKED = _EXTENDED  # the places of a no-data value, around another group
    EXACT = _EXTENDED | 1 << _MODE_BITS
    WITHIN = _EXTENDED | 2 << _MODE_BITS  # the same coders, within a bound
    MAPPED = _EXTENDED | 3 << _MODE_BITS  # samples of another type, exactly, as groups of integers
    MAPPED_WITHIN = _EXTENDED | 4 << _MODE_BITS
    MAPPED_LOSSY = _EXTENDED | 5 << _MODE_BITS
    JPEG = _EXTENDED | 6 << _MODE_BITS  # with loss, as the coefficients of a JPEG frame
    REORDERED = _EXTENDED | 7 << _MODE_BITS  # groups of channels that are not successive
    BANDS = _EXTENDED | 8 << _MODE_BITS  # with loss, as sums of components


_MODES = {mode.value: mode for mode in Mode}
WITH_A_BOUND = (Mode.BOUNDED, Mode.EXACT, Mode.WITHIN, Mode.MAPPED, Mode.MAPPED_WITHIN)


def start_group(mode: Mode) -> BitWriter:
    header = BitWriter()
    header.put(mode, _MODE_BITS + _EXTENSION_BITS * (mode >= _EXTENDED))
    return header


def open_group(data: Buffer) -> tuple[Mode, BitReader]:
    header = BitReader(ByteReader(data))
    if (number := header.get(_MODE_BITS)) == _EXTENDED:
        number |= header.get(_EXTENSION_BITS) << _MODE_BITS
    if number not in _MODES:
        raise NewerFormatError("the file uses an unknown way of coding; upgrade imgcomp")
    return _MODES[number], header


def wrapped_group(mode: Mode, extra: bytes, group: bytes) -> bytes:
    return start_group(mode).to_bytes() + join_parts([extra, group])


def is_coded_directly(dtype: np.dtype) -> bool:
    """Samples of the other types are mapped to these."""
    return dtype.kind in "biu" and dtype.itemsize <= 4


def bounded_head(bound: int) -> bytes:
    return bytes([Mode.WITHIN]) + varint(bound) if bound else bytes([Mode.EXACT])


def mapped_head(bound: float) -> bytes:
    return bytes([Mode.MAPPED_WITHIN]) + _FRACTION.pack(bound) if bound else bytes([Mode.MAPPED])


def read_fractional_bound(mode: Mode, header: BitReader) -> float:
    if mode is not Mode.MAPPED_WITHIN:
        return read_bound(mode, header)
    if not 0 < (bound := _FRACTION.unpack(header.source.take(_FRACTION.size))[0]) < math.inf:
        raise DamagedFileError("the file is damaged: its error bound is out of range")
    return int(bound) if bound % 1 == 0 and bound < 2**53 else float(bound)


def read_bound(mode: Mode, header: BitReader) -> int:
    if mode is not Mode.BOUNDED:
        return header.source.varint() if mode is Mode.WITHIN else 0
    if (bound := header.get(header.get(_BOUND_LENGTH_BITS))) > 0xFFFF:
        raise DamagedFileError("the file is damaged: its error bound is out of range")
    return bound


def join_groups(counts: list[int], groups: list[bytes]) -> bytes:
    stated = counts[:-1] if counts[-1] == 1 else counts  # one channel left needs no count
    return b"".join(map(varint, stated)) + join_parts(groups)


def split_groups(page: Buffer, channels: int) -> Iterator[tuple[slice, memoryview]]:
    """Each group's channels, and its bytes."""
    reader = ByteReader(page)
    edges = [0]
    while (left := channels - edges[-1]) > 0:
        count = reader.varint() if left > 1 else 1
        if not 1 <= count <= left:
            raise DamagedFileError("the file is damaged: its channels do not add up")
        edges.append(edges[-1] + count)
    return zip(map(slice, edges, edges[1:]), reader.parts(len(edges) - 1), strict=True)


def join_any_groups(members: list[list[int]], groups: list[bytes]) -> bytes:
    """`join_groups`, for groups whose channels, taken in turn, make one or two rising runs."""
    page, order = join_groups(list(map(len, members)), groups), list(chain(*members))
    if order == sorted(order):
        return page
    is_first = np.zeros(len(order), bool)
    is_first[order[: np.argmin(np.diff(order)) + 1]] = True
    flags = np.packbits(is_first, bitorder="little").tobytes()
    return join_groups([len(order)], [bytes([Mode.REORDERED]) + flags + page])


def read_order(reader: ByteReader, channels: int) -> np.ndarray:
    """Of a reordered group: where each channel of the page inside it belongs."""
    flags = np.frombuffer(reader.take(-(-channels // 8)), np.uint8)
    return np.argsort(np.unpackbits(~flags, count=channels, bitorder="little"), kind="stable")


def promised_bound(page: Buffer, channels: int) -> float | None:
    """The largest error that a page allows itself; None if any of it is lossy."""
    largest: float = 0
    for _, group in split_groups(page, channels):
        mode, header = open_group(group)
        if mode is Mode.MASKED:
            mode, header = open_group(header.source.parts(2)[1])
        if mode not in WITH_A_BOUND:
            return None
        largest = max(largest, read_fractional_bound(mode, header))
    return largest
