"""The section by which a container knows its source file, and how it was made from it."""

import hashlib
import math
import struct
from collections.abc import Iterable
from typing import NamedTuple, Self

from imgcomp.formats.fields import Buffer, ByteReader, varint

_FIXED_BYTES = 6
_DOUBLE = struct.Struct(">d")


def digest_of(chunks: Iterable[Buffer]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


class Fingerprint(NamedTuple):
    own_name: bool  # the source's name does not show its format, and decoding must leave it so
    source: int  # 23 bits of the source's hash
    recipe: int  # 24 bits of a hash of the source, the model and the options together
    squared_error: int | None = None  # as the encoder measured it, if at all; of a float, its bits

    @classmethod
    def of(cls, chunks: Iterable[Buffer], recipe: bytes = b"") -> Self:
        digest = digest_of(chunks)
        both = hashlib.sha256(digest + recipe).digest()
        return cls(False, int.from_bytes(digest[:3]) >> 1, int.from_bytes(both[:3]))

    @classmethod
    def from_bytes(cls, data: Buffer) -> Self:
        value, tail = int.from_bytes(data[:_FIXED_BYTES], "little"), data[_FIXED_BYTES:]
        squared_error = ByteReader(tail).varint() if tail else None
        return cls(bool(value & 1), value >> 1 & 0x7FFFFF, value >> 24, squared_error)

    def to_bytes(self) -> bytes:
        value = self.own_name | self.source << 1 | self.recipe << 24
        tail = b"" if self.squared_error is None else varint(self.squared_error)
        return value.to_bytes(_FIXED_BYTES, "little") + tail

    def with_error(self, error: float) -> Self:
        """A float has no sign here, so its bits fit a varint, which is all that a pack keeps."""
        number = error if isinstance(error, int) else int.from_bytes(_DOUBLE.pack(error))
        return self._replace(squared_error=number)

    def has_error(self, measured: float) -> bool:
        """A sum of floats depends on the order of its terms, so it need only be close."""
        if isinstance(measured, int) or self.squared_error is None:
            return measured == self.squared_error
        (recorded,) = _DOUBLE.unpack(self.squared_error.to_bytes(_DOUBLE.size))
        return math.isclose(recorded, measured)

    def is_same_work(self, other: "Fingerprint | None") -> bool:
        return other is not None and (self.source, self.recipe) == (other.source, other.recipe)
