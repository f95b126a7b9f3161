"""The samples of a PNG image, or of one frame of it, from their compressed stream."""

import logging
import struct
import zlib
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import Image

from imgcomp.formats.fields import Buffer
from imgcomp.images.samples import stretch
from imgcomp.images.source import damaged

SIGNATURE = b"\x89PNG\r\n\x1a\n"
END = b"\0\0\0\0IEND\xae\x42\x60\x82"
GREY, PALETTE = 0, 3
CHANNELS = {GREY: 1, 2: 3, PALETTE: 1, 4: 2, 6: 4}  # by colour type
_HEADER = struct.Struct(">IIBBBBB")
_LIBPNG_LONGEST_SIDE = 1_000_000
# The first column and row of each of Adam7's passes, and its steps across and down.
_PASSES = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
_PASSES += [(0, 1, 1, 2)]
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}

# imagecodecs logs this for every interlaced file, which it decodes correctly all the same.
logging.getLogger("imagecodecs").addFilter(
    lambda record: "Interlace handling should be turned on" not in record.getMessage()
)


class Header(NamedTuple):
    """The content of IHDR."""

    width: int
    height: int
    depth: int
    colour_type: int
    compression: int = 0
    filtering: int = 0
    interlace: int = 0

    @classmethod
    def from_bytes(cls, content: Buffer) -> "Header":
        return cls(*_HEADER.unpack(content))

    def to_chunk(self) -> bytes:
        return chunk(b"IHDR", _HEADER.pack(*self))

    @property
    def stream_bytes(self) -> int:
        """Of all rows, each with its filter's number, before compression."""
        total, pixel_bits = 0, self.depth * CHANNELS[self.colour_type]
        for left, top, across, down in _PASSES if self.interlace else [(0, 0, 1, 1)]:
            if columns := len(range(left, self.width, across)):
                total += len(range(top, self.height, down)) * (1 + (columns * pixel_bits + 7) // 8)
        return total


def chunk(name: bytes, content: Buffer) -> bytes:
    checksum = zlib.crc32(content, zlib.crc32(name))
    return b"".join([len(content).to_bytes(4), name, content, checksum.to_bytes(4)])


def decode_samples(header: Header, pieces: list[memoryview], is_apple: bool = False) -> np.ndarray:
    """(H, W, C), from the contents of the IDAT chunks. Apple's have no zlib header."""
    is_for_libpng = not is_apple and max(header.width, header.height) <= _LIBPNG_LONGEST_SIDE
    page = _decode_with_libpng(header, pieces) if is_for_libpng else None
    if page is None:
        page = _decode_with_pillow(header, b"".join(pieces), -15 if is_apple else 15)
    page = page.reshape(header.height, header.width, -1)
    if header.depth < 8:
        page *= stretch(header.depth, header.colour_type == PALETTE)
    return _from_apple(page) if is_apple and page.shape[2] >= 3 else page


def _decode_with_libpng(header: Header, pieces: list[memoryview]) -> np.ndarray | None:
    """None if the stream ends early, which may be for want of its checksum alone."""
    # Told that a palette image is grey, libpng returns the indices, stretched to 8 bits.
    told = header._replace(colour_type=GREY) if header.colour_type == PALETTE else header
    chunks = (chunk(b"IDAT", piece) for piece in pieces)
    try:
        page = imagecodecs.png_decode(b"".join([SIGNATURE, told.to_chunk(), *chunks, END]))
    except imagecodecs.PngError as error:
        if "Not enough image data" in str(error):
            return None
        raise
    return page // (255 // (2**header.depth - 1)) if header.depth < 8 else page


def _decode_with_pillow(header: Header, stream: bytes, window_bits: int) -> np.ndarray:
    """Pillow has no limit on a side, but takes a short stream for a whole one."""
    rows = zlib.decompressobj(window_bits).decompress(stream, header.stream_bytes)
    if len(rows) < header.stream_bytes:
        raise damaged("png")
    stream = zlib.compress(rows, level=0)

    def unfiltered(mode: str, raw_mode: str) -> np.ndarray:
        size = header.width, header.height
        return np.array(Image.frombytes(mode, size, stream, "zip", raw_mode, header.interlace))

    channels = CHANNELS[header.colour_type]
    if header.depth < 8:
        return unfiltered("P", f"P;{header.depth}")
    if header.depth == 8:
        return unfiltered(_MODES[channels], _MODES[channels])
    if channels <= 2:  # filters work on bytes, so these pass for twice as many channels of 8 bits
        return unfiltered(_MODES[2 * channels], _MODES[2 * channels]).view(">u2").astype(np.uint16)
    # Pillow keeps a sample's high byte, which is the low one if it is told the wrong byte order.
    high, low = (unfiltered(_MODES[channels], f"{_MODES[channels]};16{end}") for end in "BL")
    return high.astype(np.uint16) << 8 | low


def _from_apple(page: np.ndarray) -> np.ndarray:
    """Blue comes first, and colours are premultiplied."""
    colour, alpha, top = page[..., 2::-1], page[..., 3:], np.iinfo(page.dtype).max
    if alpha.size:
        colour = np.minimum(np.rint(colour * np.float32(top) / np.maximum(alpha, 1)), top)
    return np.dstack([colour.astype(page.dtype), alpha])
