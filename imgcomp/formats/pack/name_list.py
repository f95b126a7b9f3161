"""The names in a pack: relative paths, each ended by a NUL byte, in one zlib stream."""

import zlib
from collections.abc import Iterable

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer
from imgcomp.formats.pack.deflate import inflated

LONGEST_NAME = 4096
_MOST_BYTES = 1 << 32
_TEXT = ("utf-8", "surrogateescape")  # a name that is not UTF-8 keeps its bytes


def pack_names(names: Iterable[str]) -> bytes:
    deflater = zlib.compressobj(9)
    packed = bytearray()
    for name in names:
        packed += deflater.compress(name.encode(*_TEXT) + b"\0")
    return bytes(packed + deflater.flush())


def unpack_names(packed: Buffer, count: int) -> list[str]:
    data = inflated(packed, min(count * (LONGEST_NAME + 1), _MOST_BYTES), zlib.MAX_WBITS)
    if data.count(b"\0") != count or data.rpartition(b"\0")[2]:
        raise DamagedFileError("the pack is damaged: it has the wrong number of names")
    return data.decode(*_TEXT).split("\0")[:-1]
