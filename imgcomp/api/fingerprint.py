"""The six bytes by which a container knows its source file and how it was made.

Read as one little-endian number: bit 0 is `own_name`, bits 1 to 23 are a hash of the source, and
bits 24 to 47 a hash of the source, the model and the options together.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple, Self

from imgcomp.formats.fields import Buffer
from imgcomp.inputs.item import Input

_BYTES = 6


def digest_of(chunks: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


class Fingerprint(NamedTuple):
    own_name: bool  # the source's name does not show its format, and decoding must leave it so
    source: int
    recipe: int

    @classmethod
    def of(cls, item: Input, recipe: bytes = b"") -> Self:
        digest = digest_of(item.chunks())
        both = hashlib.sha256(digest + recipe).digest()
        return cls(False, int.from_bytes(digest[:3]) >> 1, int.from_bytes(both[:3]))

    @classmethod
    def from_bytes(cls, data: Buffer) -> Self:
        value = int.from_bytes(data[:_BYTES], "little")
        return cls(bool(value & 1), value >> 1 & 0x7FFFFF, value >> 24)

    def to_bytes(self) -> bytes:
        return (self.own_name | self.source << 1 | self.recipe << 24).to_bytes(_BYTES, "little")

    def is_same_work(self, other: "Fingerprint | None") -> bool:
        return other is not None and (self.source, self.recipe) == (other.source, other.recipe)
