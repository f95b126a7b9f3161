"""WebP, animated or not: the coded frames as they are, with orientation and colour."""

import io
from collections.abc import Sequence

from imgcomp.formats.fields import Buffer
from imgcomp.images.metadata import EXIF_PREFIX, Metadata
from imgcomp.images.stripping.description import appearance
from imgcomp.images.webp import read, whole_chunks

_SAMPLES = {b"VP8 ", b"VP8L", b"ALPH"}
_FLAGS = {b"EXIF": 0x08, b"XMP ": 0x04}  # by which the extended header announces these chunks
_FRAME_HEADER_BYTES = 16


def strip(data: bytes) -> bytes:
    read(io.BytesIO(data))  # refuses a file that has lost frames, which a new length would hide
    chunks = list(whole_chunks(memoryview(data)[12 : 8 + int.from_bytes(data[4:8], "little")]))
    exif, xmp = (bytes(dict(reversed(chunks)).get(name, b"")) for name in _FLAGS)
    shown = appearance(Metadata(exif=exif.removeprefix(EXIF_PREFIX), xmp=xmp))
    replacements = {b"EXIF": shown.exif, b"XMP ": shown.xmp}
    gone = sum(flag for name, flag in _FLAGS.items() if not replacements[name])
    kept: list[tuple[bytes, Buffer]] = []
    for name, content in chunks:
        if name == b"VP8X":
            kept.append((name, bytes([content[0] & ~gone]) + content[1:]))
        elif name == b"ANMF":
            header = content[:_FRAME_HEADER_BYTES]
            parts = whole_chunks(content[_FRAME_HEADER_BYTES:])
            kept.append((name, bytes(header) + _joined([p for p in parts if p[0] in _SAMPLES])))
        elif replacements.get(name):
            kept.append((name, replacements.pop(name)))
        elif name in (*_SAMPLES, b"ICCP", b"ANIM"):
            kept.append((name, content))
    return _joined([(b"RIFF", b"WEBP" + _joined(kept))])


def _joined(chunks: Sequence[tuple[bytes, Buffer]]) -> bytes:
    return b"".join(
        name + len(content).to_bytes(4, "little") + content + bytes(len(content) % 2)
        for name, content in chunks
    )
