"""The section by which a container knows its source file, and how it was made from it."""

import hashlib
import struct
from collections.abc import Iterable
from typing import NamedTuple, Self

from imgcomp.formats.fields import Buffer, ByteReader, varint

_FIXED_BYTES = 6
_FRACTION = struct.Struct("<xd")  # after a zero, with which no varint goes on


def digest_of(chunks: Iterable[Buffer]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


class Fingerprint(NamedTuple):
    own_name: bool  # the source's name does not show its format, and decoding must leave it so
    source: int  # 23 bits of the source's hash
    recipe: int  # 24 bits of a hash of the source, the model and the options together
    squared_error: float | None = None  # as the encoder measured it, if it allowed any

    @classmethod
    def of(cls, chunks: Iterable[Buffer], recipe: bytes = b"") -> Self:
        digest = digest_of(chunks)
        both = hashlib.sha256(digest + recipe).digest()
        return cls(False, int.from_bytes(digest[:3]) >> 1, int.from_bytes(both[:3]))

    @classmethod
    def from_bytes(cls, data: Buffer) -> Self:
        value, tail = int.from_bytes(data[:_FIXED_BYTES], "little"), data[_FIXED_BYTES:]
        squared_error = ByteReader(tail).varint() if tail else None
        if squared_error == 0 and len(tail) == _FRACTION.size:
            (squared_error,) = _FRACTION.unpack(tail)
        return cls(bool(value & 1), value >> 1 & 0x7FFFFF, value >> 24, squared_error)

    def to_bytes(self) -> bytes:
        value = self.own_name | self.source << 1 | self.recipe << 24
        tail = b""
        if (error := self.squared_error) is not None:
            tail = varint(error) if isinstance(error, int) else _FRACTION.pack(error)
        return value.to_bytes(_FIXED_BYTES, "little") + tail

    def is_same_work(self, other: "Fingerprint | None") -> bool:
        return other is not None and (self.source, self.recipe) == (other.source, other.recipe)
