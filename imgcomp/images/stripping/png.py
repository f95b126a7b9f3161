"""PNG, animated or not: the chunks of samples as they are, with those that give them meaning."""

import struct
import zlib
from collections.abc import Iterator

from imgcomp.images.description import Description, Record
from imgcomp.images.metadata import Metadata
from imgcomp.images.source import damaged
from imgcomp.images.stripping.records import KEPT_CHUNKS, appearance
from imgcomp.images.stripping.refusal import UnstrippableError

_SIGNATURE_BYTES = 8
_KEPT = {b"CgBI", b"IHDR", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT", *KEPT_CHUNKS}


def strip(data: bytes) -> bytes:
    chunks = list(_chunks(data))
    notes = [(name, chunk[8:-4]) for name, chunk in chunks if name not in _KEPT]
    for name, _ in notes:
        if name[:1].isupper():
            raise UnstrippableError(f"it needs its {name.decode()} chunk, of an unknown kind")
    shown = appearance(Metadata.of(Description("png", tuple(notes)))).to_records()
    pieces = [data[:_SIGNATURE_BYTES]]
    for name, chunk in chunks:
        if name in _KEPT or notes == shown:
            pieces.append(chunk)
        if name == b"IHDR" and notes != shown:
            pieces += [_chunk(*record) for record in shown]
    return b"".join(pieces)


def _chunks(data: bytes) -> Iterator[Record]:
    position, name = _SIGNATURE_BYTES, b""
    while name != b"IEND" and position < len(data):
        size, name = struct.unpack_from(">I4s", data, position)
        if not name.isalpha() or position + 12 + size > len(data):
            raise damaged("png")
        yield name, data[position : position + 12 + size]
        position += 12 + size


def _chunk(name: bytes, content: bytes) -> bytes:
    return len(content).to_bytes(4) + name + content + zlib.crc32(name + content).to_bytes(4)
