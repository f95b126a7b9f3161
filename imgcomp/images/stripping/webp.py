"""WebP, animated or not: the coded frames as they are, with orientation and colour."""

import struct
from collections.abc import Iterator

from imgcomp.images.description import Record
from imgcomp.images.metadata import EXIF_PREFIX, Metadata
from imgcomp.images.source import damaged
from imgcomp.images.stripping.records import appearance

_SAMPLES = {b"VP8 ", b"VP8L", b"ALPH"}
_FLAGS = {b"EXIF": 0x08, b"XMP ": 0x04}  # by which the extended header announces these chunks
_FRAME_HEADER_BYTES = 16


def strip(data: bytes) -> bytes:
    chunks = list(_chunks(data[12 : 8 + int.from_bytes(data[4:8], "little")]))
    exif, xmp = (dict(reversed(chunks)).get(name, b"") for name in _FLAGS)
    shown = appearance(Metadata(exif=exif.removeprefix(EXIF_PREFIX), xmp=xmp))
    replacements = {b"EXIF": shown.exif, b"XMP ": shown.xmp}
    gone = sum(flag for name, flag in _FLAGS.items() if not replacements[name])
    kept = []
    for name, content in chunks:
        if name == b"VP8X":
            kept.append((name, bytes([content[0] & ~gone]) + content[1:]))
        elif name == b"ANMF":
            parts = [part for part in _chunks(content[_FRAME_HEADER_BYTES:]) if part[0] in _SAMPLES]
            kept.append((name, content[:_FRAME_HEADER_BYTES] + _joined(parts)))
        elif replacements.get(name):
            kept.append((name, replacements.pop(name)))
        elif name in (*_SAMPLES, b"ICCP", b"ANIM"):
            kept.append((name, content))
    return _joined([(b"RIFF", b"WEBP" + _joined(kept))])


def _chunks(data: bytes) -> Iterator[Record]:
    position = 0
    while position < len(data):
        name, size = struct.unpack_from("<4sI", data, position)
        if position + 8 + size > len(data):
            raise damaged("webp")
        yield name, data[position + 8 : position + 8 + size]
        position += 8 + size + size % 2


def _joined(chunks: list[Record]) -> bytes:
    return b"".join(
        name + len(content).to_bytes(4, "little") + content + bytes(len(content) % 2)
        for name, content in chunks
    )
