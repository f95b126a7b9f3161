"""What reports say of an image that is kept as a file's bytes, so that they need not decode it."""

from typing import NamedTuple, Self

from imgcomp.errors import NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.images import SourceImage
from imgcomp.images.description import FORMATS


class Outline(NamedTuple):
    format: str | None
    height: int
    width: int
    channels: int
    pages: int
    sample_bytes: int  # 0 if its samples cannot be read
    guide: bytes = b""

    @classmethod
    def of(cls, image: SourceImage) -> Self:
        shape = image.height, image.width, image.channel_count, image.page_count
        return cls(image.description.format, *shape, image.dtype.itemsize, image.guide)

    @classmethod
    def from_bytes(cls, data: Buffer) -> Self:
        reader = ByteReader(data)
        if (number := reader.byte()) >= len(FORMATS):
            raise NewerFormatError("the file came from an unknown image format; upgrade imgcomp")
        height, width, channels, pages, size = (reader.varint() for _ in range(5))
        return cls(FORMATS[number], height, width, channels, pages, size, bytes(reader.rest()))

    def to_bytes(self) -> bytes:
        numbers = b"".join(map(varint, self[1:-1]))
        return bytes([FORMATS.index(self[0] or "")]) + numbers + self.guide

    @property
    def raw_bytes(self) -> int:
        return self.height * self.width * self.channels * self.pages * self.sample_bytes
