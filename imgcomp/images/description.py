"""All that is needed, beside the pixels, to write a source file again: the SOURCE section."""

import zlib
from dataclasses import dataclass, replace

from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader, varint

# These come back from their own bytes, and have no writer. Each has its name for messages.
SCIENTIFIC = {"dicom": "DICOM", "nifti": "NIfTI", "nifti.gz": "NIfTI", "fits": "FITS", "mrc": "MRC"}
WRITTEN = ("png", "jpeg", "tiff", "webp", "avif", "bmp", "gif", "pnm", "npy", "pfm")
FORMATS = (*WRITTEN[:-1], *SCIENTIFIC, "pfm")  # by stored number
MAX_BYTES = 1 << 27  # unpacked; these two bound what a crafted section can make us do
MAX_RECORDS = 1 << 20
_LOSSY = 0x40
_DEFLATED = 0x80
_NAME_BYTES = 4

# A record with a name of four letters is a PNG chunk, whatever the source's format. The others:
DEPTH = b".bit"  # bits per stored sample, where not 8 or 16
INK = b".ink"  # what the samples mean, where not grey or RGB
TIFF_TAGS = b".ifd"
BIG_TIFF = b".big"
HEADER = b".hdr"  # a piece of the file's own header, which its format's module understands

JPEG_SEGMENT = b"jpSg"  # a private PNG chunk for a JPEG segment: its marker, then its content

_NEEDED = (DEPTH, INK, TIFF_TAGS, BIG_TIFF, HEADER)

CMYK, WHITE_IS_ZERO, OTHER_INK = b"K", b"W", b"?"

Record = tuple[bytes, bytes]


@dataclass(frozen=True)
class Description:
    format: str
    records: tuple[Record, ...] = ()
    lossless_format: bool = True

    def first(self, name: bytes) -> bytes:
        """The content of the first record of this name; empty if there is none."""
        return next((content for found, content in self.records if found == name), b"")

    def every(self, name: bytes) -> list[bytes]:
        return [content for found, content in self.records if found == name]

    @property
    def depth(self) -> int | None:
        return int.from_bytes(self.first(DEPTH)[:1]) or None

    @property
    def is_oversized(self) -> bool:
        """Whether `from_bytes` might refuse it."""
        longest_frame = _NAME_BYTES + len(varint(MAX_BYTES))
        size = sum(longest_frame + len(content) for _, content in self.records)
        return size > MAX_BYTES or len(self.records) > MAX_RECORDS

    def comparable_to(self, kept: "Description") -> "Description":
        """Less what the release that wrote `kept` did not record: in 0.1.0, a JPEG's depth."""
        if self.format != "jpeg" or kept.depth:
            return self
        return replace(self, records=tuple(record for record in self.records if record[0] != DEPTH))

    def to_bytes(self) -> bytes:
        head = FORMATS.index(self.format) | (0 if self.lossless_format else _LOSSY)
        body = b"".join(name + varint(len(content)) + content for name, content in self.records)
        if body and len(packed := zlib.compress(body, wbits=-15)) < len(body):
            return bytes([head | _DEFLATED]) + packed
        return bytes([head]) + body

    @classmethod
    def from_bytes(cls, data: Buffer) -> "Description":
        reader = ByteReader(data)
        head = reader.byte()
        if (number := head & ~(_LOSSY | _DEFLATED)) >= len(FORMATS):
            raise NewerFormatError("the file came from an unknown image format; upgrade imgcomp")
        body = _inflate(reader.rest()) if head & _DEFLATED else reader.rest()
        records: list[Record] = []
        while body:
            if len(records) == MAX_RECORDS:
                raise DamagedFileError("the file is damaged: its metadata has too many records")
            reader = ByteReader(body)
            records.append((bytes(reader.take(_NAME_BYTES)), bytes(reader.take(reader.varint()))))
            if (name := records[-1][0]).startswith(b".") and name not in _NEEDED:
                raise NewerFormatError("the file says more about its samples; upgrade imgcomp")
            body = reader.rest()
        return cls(FORMATS[number], tuple(records), not head & _LOSSY)


def depth_records(depth: int) -> list[Record]:
    return [] if depth in (8, 16) else [(DEPTH, bytes([depth]))]


def _inflate(packed: Buffer) -> memoryview:
    inflater = zlib.decompressobj(wbits=-15)
    try:
        body = inflater.decompress(packed, MAX_BYTES)
    except zlib.error as error:
        raise DamagedFileError("the file is damaged: its metadata does not unpack") from error
    if not inflater.eof:
        raise DamagedFileError("the file is damaged: its metadata is cut short or too large")
    return memoryview(body)
