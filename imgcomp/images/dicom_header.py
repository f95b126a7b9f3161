"""What a DICOM file's header says of its pixel data. pydicom reads it, up to that element."""

import struct
from enum import IntEnum
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from imgcomp.formats.blobs import Blob, open_blob
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.formats.inserts import RawArray
from imgcomp.images.scientific import parsing, raw_array
from imgcomp.images.source import UncodedFileError

_PREFIX = b"DICM"
_PIXEL_GROUP, _FLOAT_ELEMENTS = 0x7FE0, (0x0008, 0x0009)
_LONG_TYPES = (b"OB", b"OW", b"OF", b"OD", b"UN")  # whose length follows two spare bytes
_UNDEFINED_LENGTH = 0xFFFFFFFF
_LONGEST_READ = 1 << 16  # of the elements that are not needed
_SYNTAXES, _DEFLATED = "1.2.840.10008.1.2.", "1.99"
_KINDS = "uif"


class Coding(IntEnum):
    NONE = 0
    JPEG = 1
    LOSSLESS_JPEG = 2
    JPEG_LS = 3
    JPEG_2000 = 4
    RLE = 5


class Colours(IntEnum):
    OTHER = 0
    RGB = 1
    PALETTE_COLOR = 2
    YBR_FULL = 3
    YBR_FULL_422 = 4


_CODINGS = {  # by how the transfer syntax's UID goes on
    **dict.fromkeys(("4.50", "4.51", "4.53", "4.55"), Coding.JPEG),
    **dict.fromkeys(("4.57", "4.70"), Coding.LOSSLESS_JPEG),
    **dict.fromkeys(("4.80", "4.81"), Coding.JPEG_LS),
    **dict.fromkeys(("4.90", "4.91", "4.201", "4.202", "4.203"), Coding.JPEG_2000),
    "5": Coding.RLE,
}


class PixelData(NamedTuple):
    """All that finding the samples takes. A container keeps it if they are not its pages."""

    start: int
    length: int  # 0 if the frames are compressed
    frames: int
    rows: int
    columns: int
    channels: int
    bits_allocated: int
    bits_stored: int
    kind: int  # unsigned, signed or float
    coding: int
    colours: int
    is_big_endian: int
    is_in_words: int  # as its type says, even if each sample takes one byte
    is_planar: int
    is_tiled: int  # the frames are the tiles of a slide

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        reader = ByteReader(data)
        return cls(*(reader.varint() for _ in cls._fields))

    def to_bytes(self) -> bytes:
        return b"".join(map(varint, self))

    @property
    def array(self) -> RawArray:
        """The samples, as if they were plain."""
        if (bits := self.bits_allocated) not in (1, 8, 16, 32, 64):
            raise UncodedFileError(f"its samples take {bits} bits each")
        name = f"{'<>'[self.is_big_endian]}{_KINDS[self.kind]}{bits // 8}"
        shape = self.frames, self.rows, self.columns
        return raw_array(self.start, shape, self.channels, np.dtype("u1" if bits == 1 else name))


def find_pixel_data(data: Blob) -> PixelData:
    with parsing("dicom", "pydicom") as pydicom:
        header, syntax, element = _header(pydicom, data)
        order, head = "<" if header.original_encoding[1] else ">", bytes(data[element:][:12])
        if len(head) < 8 or struct.unpack_from(f"{order}H", head) != (_PIXEL_GROUP,):
            raise UncodedFileError("it is a DICOM file that holds no image")
        head_bytes = 12 if head[4:6] in _LONG_TYPES else 8
        is_float = struct.unpack_from(f"{order}H", head, 2)[0] in _FLOAT_ELEMENTS
        (length,) = struct.unpack_from(f"{order}I", head, head_bytes - 4)
        if (is_compressed := length == _UNDEFINED_LENGTH) and syntax not in _CODINGS:
            raise UncodedFileError("it is a video, or its frames are compressed in a rare way")
        colours = str(header.get("PhotometricInterpretation")).replace(" ", "_")
        found = PixelData(
            start=element + head_bytes,
            length=0 if is_compressed else length,
            frames=header.get("NumberOfFrames") or 1,
            rows=header.Rows,
            columns=header.Columns,
            channels=header.get("SamplesPerPixel") or 1,
            bits_allocated=header.BitsAllocated,
            bits_stored=header.get("BitsStored") or header.BitsAllocated,
            kind=_KINDS.index(
                "f" if is_float else "i" if header.get("PixelRepresentation") else "u"
            ),
            coding=_CODINGS[syntax] if is_compressed else Coding.NONE,
            colours=Colours.__members__.get(colours, Colours.OTHER),
            is_big_endian=order == ">",
            is_in_words=head[4:6] == b"OW",
            is_planar=header.get("PlanarConfiguration") == 1,
            is_tiled="TotalPixelMatrixColumns" in header,
        )
        found = PixelData(*map(int, found))
        if min(found) < 0 or (is_float and found.bits_allocated < 32):
            raise ValueError("a field is out of range")
        return found


def _header(pydicom: ModuleType, data: Blob) -> tuple[Any, str, int]:
    """The data set before the pixel data, its transfer syntax, and where that element starts."""
    skipped = len(_PREFIX) * (bytes(data[: len(_PREFIX)]) == _PREFIX)  # with no preamble before it
    file, reader = open_blob(data[skipped:]), pydicom.filereader
    reader.read_preamble(file, force=True)
    meta = reader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    syntax = str(meta.get("TransferSyntaxUID")).removeprefix(_SYNTAXES)
    if syntax == _DEFLATED:  # pydicom would unpack it without a limit
        raise UncodedFileError("it is compressed as a whole, with Deflate")
    file.seek(0)
    header = pydicom.dcmread(file, _LONGEST_READ, stop_before_pixels=True, force=True)
    return header, syntax, skipped + file.tell()
