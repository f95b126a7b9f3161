"""PNG. libpng reads only the samples; every other chunk is carried as it is."""

import logging
import struct
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO

import imagecodecs
import numpy as np

from imgcomp.errors import ImageError
from imgcomp.formats.fields import Buffer
from imgcomp.formats.layout import Layout
from imgcomp.images.description import Description, Record, depth_records
from imgcomp.images.png_rows import deflate_rows
from imgcomp.images.samples import pack_rows, palette_of, stretch
from imgcomp.images.source import ANIMATED, SourceImage, damaged, page_shape, trailing_data

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")
_END = b"\0\0\0\0IEND\xae\x42\x60\x82"
_GREY, _PALETTE = 0, 3
_CHANNELS = {_GREY: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}
_COLOUR_TYPES = {1: _GREY, 2: 4, 3: 2, 4: 6}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8), 2: (8, 16), 4: (8, 16), 6: (8, 16)}
_REWRITTEN = {b"IHDR", b"IDAT", b"IEND", b"iDOT"}  # iDOT is Apple's index into the IDAT chunks
# A capital as the last letter marks a chunk that may depend on the samples. These do not.
_KNOWN = {b"PLTE", b"tRNS", b"cHRM", b"gAMA", b"iCCP", b"sBIT", b"sRGB", b"cICP", b"mDCV", b"cLLI"}
_KNOWN |= {b"bKGD", b"hIST", b"sPLT", b"tIME", b"pCAL", b"sCAL", b"sTER"}
_SAMPLES = (b"IDAT", b"")  # the record that parts the chunks before the samples from those after

# imagecodecs logs this for every interlaced file, which it decodes correctly all the same.
logging.getLogger("imagecodecs").addFilter(
    lambda record: "Interlace handling should be turned on" not in record.getMessage()
)


def read(file: BinaryIO) -> SourceImage:
    data = memoryview(file.read())
    chunks = list(_chunks(data))
    if chunks[0][0] == b"CgBI":
        raise ImageError("the PNG image is in Apple's CgBI variant, which imgcomp does not read")
    if chunks[0][0] != b"IHDR":
        raise damaged("png", "it does not start with a header")
    width, height, depth, colour_type, *methods = _HEADER.unpack(chunks[0][1][8:-4])
    if depth not in _DEPTHS.get(colour_type, ()):
        raise damaged("png", f"there is no colour type {colour_type} of depth {depth}")
    compressed = [chunk for name, chunk in chunks if name == b"IDAT"]
    description = Description("png", (*depth_records(depth), *_records(chunks)))
    has_palette = colour_type == _PALETTE
    if not compressed:
        raise damaged("png", "it has no image data")
    palette = description.first(b"PLTE")
    if len(palette) % 3 or (_CHANNELS[colour_type] == 1 and has_palette != bool(palette)):
        raise damaged("png", "its palette is missing or invalid")

    def decode() -> Iterator[np.ndarray]:
        # Told that a palette image is grey, libpng returns the indices, stretched to 8 bits.
        kind = _GREY if has_palette else colour_type
        header = _chunk(b"IHDR", _HEADER.pack(width, height, depth, kind, *methods))
        page = imagecodecs.png_decode(b"".join([_SIGNATURE, header, *compressed, _END]))
        if depth < 8:
            page //= 255 // (2**depth - 1) // stretch(depth, has_palette)
        yield page

    animation = description.first(b"acTL")
    rest = data[len(_SIGNATURE) + sum(len(chunk) for _, chunk in chunks) :]
    return SourceImage(
        page_shape(height, width, _CHANNELS[colour_type]),
        np.dtype(np.uint16 if depth == 16 else np.uint8),
        description,
        decode,
        indexed=has_palette or depth < 8 or bool(description.first(b"tRNS")),
        unkeepable=ANIMATED if animation else trailing_data(rest),
        frames=int.from_bytes(animation[:4]),
        examine=_unsafe_chunk,
    )


def write(
    file: BinaryIO,
    pages: Iterable[np.ndarray],
    layout: Layout,
    description: Description,
    threads: int = 1,
) -> None:
    (page,) = pages
    has_palette = palette_of(description, layout.channels) is not None
    depth = description.depth or 8 * layout.dtype.itemsize
    colour_type = _PALETTE if has_palette else _COLOUR_TYPES[layout.channels]
    if depth not in _DEPTHS[colour_type]:
        raise ValueError(f"its samples cannot have {depth} bits")
    if depth < 8:  # packed rows are filtered just as 8-bit grey ones are
        page = pack_rows(page, depth, has_palette)
    header = _HEADER.pack(layout.width, layout.height, depth, colour_type, 0, 0, 0)
    file.write(_SIGNATURE + _chunk(b"IHDR", header))
    records = list(description.records)
    split = records.index(_SAMPLES) if _SAMPLES in records else len(records)
    file.write(_carried_chunks(records[:split]))
    file.writelines(_chunk(b"IDAT", part) for part in deflate_rows(page, not has_palette, threads))
    file.write(_carried_chunks(records[split:]) + _END)


def _records(chunks: list[tuple[bytes, memoryview]]) -> list[Record]:
    records: list[Record] = []
    for name, run in groupby(chunks, key=itemgetter(0)):
        if name == b"IDAT":
            records.append(_SAMPLES)
        elif name not in _REWRITTEN:
            records += [(name, bytes(chunk[8:-4])) for _, chunk in run]
    return records[:-1] if records[-1:] == [_SAMPLES] else records


def _carried_chunks(records: list[Record]) -> bytes:
    return b"".join(
        _chunk(name, content)
        for name, content in records
        if name.isalpha() and name not in _REWRITTEN
    )


def _chunks(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's name, and the whole of it, from its length to its checksum."""
    position, name = len(_SIGNATURE), b""
    while name != b"IEND":
        end = position + 12 + int.from_bytes(data[position : position + 4])
        if end > len(data):
            raise damaged("png")
        chunk, position = data[position:end], end
        name = bytes(chunk[4:8])
        if not name.isalpha() or zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise damaged("png", "a chunk's checksum does not match")
        yield name, chunk


def _chunk(name: bytes, content: Buffer) -> bytes:
    checksum = zlib.crc32(content, zlib.crc32(name))
    return b"".join([len(content).to_bytes(4), name, content, checksum.to_bytes(4)])


def _unsafe_chunk(description: Description) -> str | None:
    for name, _ in description.records:
        if (name[:1].isupper() or name[3:].isupper()) and name not in _KNOWN | _REWRITTEN:
            return f"its {name.decode()} chunk holds only for the file as it is"
    return None
