"""PNG. libpng reads only the samples; every other chunk is carried as it is."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO

import numpy as np

from imgcomp.formats.layout import Layout
from imgcomp.formats.page import Page
from imgcomp.images.description import Description, Record, depth_records
from imgcomp.images.png_animation import composited, read_frames
from imgcomp.images.png_rows import deflate_rows
from imgcomp.images.png_samples import (
    CHANNELS,
    END,
    GREY,
    PALETTE,
    SIGNATURE,
    Header,
    chunk,
    decode_samples,
)
from imgcomp.images.samples import expand, pack_rows, palette_of, without_sample_records
from imgcomp.images.source import (
    Codes,
    SourceImage,
    damaged,
    page_shape,
    stack_shape,
    trailing_data,
)

_COLOUR_TYPES = {1: GREY, 2: 4, 3: 2, 4: 6}
_DEPTHS = {GREY: (1, 2, 4, 8, 16), PALETTE: (1, 2, 4, 8), 2: (8, 16), 4: (8, 16), 6: (8, 16)}
_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"IDAT", b"fcTL", b"fdAT"}
_REWRITTEN = {b"IHDR", b"IDAT", b"IEND", b"iDOT"}  # iDOT is Apple's index into the IDAT chunks
# A capital as the last letter marks a chunk that may depend on the samples. These do not.
_KNOWN = {b"PLTE", b"tRNS", b"cHRM", b"gAMA", b"iCCP", b"sBIT", b"sRGB", b"cICP", b"mDCV", b"cLLI"}
_KNOWN |= {b"bKGD", b"hIST", b"sPLT", b"tIME", b"pCAL", b"sCAL", b"sTER"}
_SAMPLES = (b"IDAT", b"")  # the record that parts the chunks before the samples from those after

Chunk = tuple[bytes, memoryview]  # a name and its content


def read(file: BinaryIO) -> SourceImage:
    chunks, obstacle = read_chunks(memoryview(file.read()))
    if not (pieces := [content for name, content in chunks if name == b"IDAT"]):
        raise damaged("png", "its image data is missing")
    if chunks[0][0] != b"IHDR":
        obstacle = "it does not start with its header"
    if is_apple := chunks[0][0] == b"CgBI":
        obstacle = "it is in Apple's CgBI variant of PNG"
    if not (headers := [content for name, content in chunks if name == b"IHDR"]):
        raise damaged("png", "its header is missing")
    width, height, depth, colour_type, *_ = header = Header.from_bytes(headers[0])
    if depth not in _DEPTHS.get(colour_type, ()):
        raise damaged("png", f"there is no colour type {colour_type} of depth {depth}")
    palette = next((content for name, content in chunks if name == b"PLTE"), b"")
    if colour_type == PALETTE and (not palette or len(palette) % 3):
        raise damaged("png", "its palette is missing or invalid")
    if len(palette) % 3 or (palette and colour_type == GREY):  # viewers ignore it
        chunks = [(name, content) for name, content in chunks if name != b"PLTE"]
        obstacle = "it has a palette that it cannot use"

    description = Description("png", (*depth_records(depth), *_records(chunks)))
    image = SourceImage(
        page_shape(height, width, CHANNELS[colour_type]),
        np.dtype(np.uint16 if depth == 16 else np.uint8),
        description,
        lambda: [decode_samples(header, pieces, is_apple)],
        codes=_codes(header, description),
        unkeepable=obstacle,
        examine=_unsafe_chunk,
    )
    return _animated(image, header, chunks) if description.first(b"acTL") else image


def write(
    file: BinaryIO,
    pages: Iterable[Page],
    layout: Layout,
    description: Description,
    threads: int = 1,
) -> None:
    (page,) = pages
    has_palette = palette_of(description, layout.channels) is not None
    depth = description.depth or 8 * layout.dtype.itemsize
    colour_type = PALETTE if has_palette else _COLOUR_TYPES[layout.channels]
    if depth not in _DEPTHS[colour_type]:
        raise ValueError(f"its samples cannot have {depth} bits")

    def to_rows(band: np.ndarray) -> np.ndarray:
        """Packed rows are filtered just as 8-bit grey ones are."""
        return pack_rows(band, depth, has_palette) if depth < 8 else band

    file.write(SIGNATURE + Header(layout.width, layout.height, depth, colour_type).to_chunk())
    records = list(description.records)
    split = records.index(_SAMPLES) if _SAMPLES in records else len(records)
    file.write(_carried_chunks(records[:split]))
    parts = deflate_rows(page, to_rows, not has_palette, threads)
    file.writelines(chunk(b"IDAT", part) for part in parts)
    file.write(_carried_chunks(records[split:]) + END)


def _codes(header: Header, description: Description) -> Codes | None:
    if header.colour_type == PALETTE:
        return Codes.PALETTE
    if header.depth < 8:
        return Codes.LOW_DEPTH
    return Codes.COLOUR_KEY if description.first(b"tRNS") else None


def _animated(still: SourceImage, header: Header, chunks: list[Chunk]) -> SourceImage:
    frames, plain = read_frames(header, chunks), still.expanded()
    form = plain.page_form(0)

    def pictures() -> Iterator[np.ndarray]:
        return (expand(frame.samples(header), still.description) for frame in frames)

    return replace(
        plain,
        shape=stack_shape(len(frames), *form.shape),
        description=without_sample_records(still.description),
        decode=lambda: composited(np.zeros(*form), frames, pictures()),
        decode_parts=pictures,
        is_animation=True,
    )


def _records(chunks: list[Chunk]) -> list[Record]:
    records: list[Record] = []
    for name, run in groupby(chunks, key=itemgetter(0)):
        if name == b"IDAT":
            records.append(_SAMPLES)
        elif name not in _REWRITTEN:
            records += [(name, bytes(content)) for _, content in run]
    return records[:-1] if records[-1:] == [_SAMPLES] else records


def _carried_chunks(records: list[Record]) -> bytes:
    return b"".join(
        chunk(name, content)
        for name, content in records
        if name.isalpha() and name not in _REWRITTEN
    )


def read_chunks(data: memoryview) -> tuple[list[Chunk], str | None]:
    """The chunks, and any flaw of the file that may have spared its pixels."""
    chunks: list[Chunk] = []
    position, name, flaw = len(SIGNATURE), b"", None
    while name != b"IEND":
        name, start = bytes(data[position + 4 : position + 8]), position + 8
        end = start + int.from_bytes(data[position : position + 4])
        content, position = data[start:end], end + 4
        is_intact = data[end:position] == zlib.crc32(content, zlib.crc32(name)).to_bytes(4)
        if position > len(data) or not (is_intact or name.isalpha()):
            if name in _PIXEL_CHUNKS:  # decoding shows whether more than checksums were lost
                chunks.append((name, content))
            return chunks, "its end chunk is missing"
        if is_intact and name.isalpha():
            chunks.append((name, content))
        elif name in _PIXEL_CHUNKS:
            raise damaged("png", f"the checksum of its {name.decode()} chunk does not match")
        else:
            flaw = "one of its chunks has a wrong checksum or name"
    return chunks, flaw or trailing_data(data[position:])


def is_safe_chunk(name: bytes) -> bool:
    """Whether it still holds when the samples are written again."""
    return name in _KNOWN | _REWRITTEN or not (name[:1].isupper() or name[3:].isupper())


def _unsafe_chunk(description: Description) -> str | None:
    for name, _ in description.records:
        if not is_safe_chunk(name):
            return f"its {name.decode()} chunk holds only for the file as it is"
    return None
