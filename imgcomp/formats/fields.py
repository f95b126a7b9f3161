"""The small pieces that formats are made of: varints, runs of parts, and bit fields."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

from imgcomp.errors import DamagedFileError
from imgcomp.formats.blobs import Blob, LazyBytes, joined, sliceable
from imgcomp.formats.blobs import Buffer as Buffer

Part = TypeVar("Part", bound=Blob)
_PAST_THE_END = "the file is damaged: a field runs past its end"


def varint(value: int) -> bytes:
    """Seven bits a byte, lowest first; the top bit says that more follow."""
    data = bytearray()
    while value > 127:
        data.append(value & 127 | 128)
        value >>= 7
    data.append(value)
    return bytes(data)


def join_parts(parts: Sequence[Buffer]) -> bytes:
    """Each part after its length, but for the last, which runs to the end."""
    return b"".join(_sized(parts))


def join_blobs(parts: Sequence[Blob]) -> bytes | LazyBytes:
    """`join_parts`, for parts of any length."""
    return joined(_sized(parts))


def _sized(parts: Sequence[Part]) -> list[Part | bytes]:
    pieces: list[Part | bytes] = []
    for part in parts[:-1]:
        pieces += varint(len(part)), part
    return [*pieces, *parts[-1:]]


class VarintReader(ABC):
    @abstractmethod
    def byte(self) -> int: ...

    def varint(self) -> int:
        value = 0
        for shift in range(0, 63, 7):
            value |= ((byte := self.byte()) & 127) << shift
            if byte < 128:
                return value
        raise DamagedFileError("the file is damaged: a number is too long")


class ByteReader(VarintReader):
    """`take`, `rest` and `parts` read what they return. Their twins for blobs only locate it."""

    def __init__(self, data: Blob) -> None:
        self._data = sliceable(data)
        self._position = 0

    def take(self, count: int) -> memoryview:
        part = self.take_blob(count)
        return part if type(part) is memoryview else memoryview(bytes(part))

    def take_blob(self, count: int) -> Blob:
        start, self._position = self._position, self._position + count
        if self._position > len(self._data):
            raise DamagedFileError(_PAST_THE_END)
        return self._data[start : self._position]

    def byte(self) -> int:
        if self._position >= len(self._data):
            raise DamagedFileError(_PAST_THE_END)
        self._position += 1
        return self._data[self._position - 1]

    def rest(self) -> memoryview:
        return self.take(len(self._data) - self._position)

    def rest_blob(self) -> Blob:
        return self.take_blob(len(self._data) - self._position)

    def part_blobs(self, count: int) -> list[Blob]:
        return [self.take_blob(self.varint()) for _ in range(count - 1)] + [self.rest_blob()]

    def parts(self, count: int) -> list[memoryview]:
        """Undo `join_parts`."""
        return [self.take(self.varint()) for _ in range(count - 1)] + [self.rest()]


class BitWriter:
    """Packs fields from the lowest bit of each byte up."""

    def __init__(self) -> None:
        self._bits = 0
        self._count = 0

    def put(self, value: int, width: int) -> None:
        """Append the low `width` bits of `value`, so a negative one as two's complement."""
        self._bits |= (int(value) & ((1 << width) - 1)) << self._count
        self._count += width

    def to_bytes(self) -> bytes:
        return self._bits.to_bytes((self._count + 7) // 8, "little")


class BitReader:
    """Takes from `source` only the bytes that it needs, so byte fields may follow."""

    def __init__(self, source: ByteReader) -> None:
        self.source = source
        self._bits = 0
        self._count = 0

    def get(self, width: int) -> int:
        while self._count < width:
            self._bits |= self.source.byte() << self._count
            self._count += 8
        value = self._bits & ((1 << width) - 1)
        self._bits >>= width
        self._count -= width
        return value

    def get_signed(self, width: int) -> int:
        value = self.get(width)
        return value - (value >> (width - 1) << width)
