"""The section by which a container says that its pages were shrunk, and how."""

from typing import NamedTuple, Self

from imgcomp.formats.fields import Buffer, ByteReader, varint


class Resizing(NamedTuple):
    source_height: int
    source_width: int
    picked: frozenset[int]  # the channels that took their nearest sample, and were not filtered

    @classmethod
    def from_bytes(cls, data: Buffer, channels: int) -> Self:
        reader = ByteReader(data)
        height, width = reader.varint(), reader.varint()
        bits = int.from_bytes(reader.rest()[: -(-channels // 8)], "little")
        return cls(height, width, frozenset(at for at in range(channels) if bits >> at & 1))

    def to_bytes(self) -> bytes:
        bits = sum(1 << channel for channel in self.picked)
        sides = varint(self.source_height) + varint(self.source_width)
        return sides + bits.to_bytes(-(-bits.bit_length() // 8), "little")
