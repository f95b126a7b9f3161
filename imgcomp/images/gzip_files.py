"""A gzip file around an image. Deflate differs between versions, so only the contents are kept."""

import struct
import zlib
from collections.abc import Iterable, Iterator

from imgcomp.formats.blobs import CHUNK_BYTES, Blob, Buffer, sliceable
from imgcomp.formats.spool import Spool
from imgcomp.images.signatures import GZIP
from imgcomp.images.source import UncodedFileError, Unpacked

PLAIN_HEADER = GZIP + bytes(6) + b"\xff"
_WITH_HEADER = 31
_FLAGS, _EFFORT, _FIXED_BYTES = 3, 8, 10  # places in the header
_HAS_CHECK, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16
_LEVELS = {2: 9, 4: 1}  # by the header's byte of effort
_USUAL_LEVEL = 6
_READ_BYTES = 1 << 16


def unpack(data: Blob, most_bytes: int) -> Unpacked:
    """All its members end to end, as `gunzip` gives them."""
    spool, view, members, position = Spool(), sliceable(data), 0, 0
    while bytes(view[position : position + len(GZIP)]) == GZIP:
        inflater, members = zlib.decompressobj(_WITH_HEADER), members + 1
        while not inflater.eof:
            packed = bytes(view[position : position + _READ_BYTES])
            try:
                spool.write(piece := inflater.decompress(packed, CHUNK_BYTES))
            except zlib.error as error:
                raise UncodedFileError("its gzip data is damaged") from error
            if not (packed or piece or inflater.eof):
                raise UncodedFileError("its gzip data is cut short")
            if spool.size > most_bytes:
                raise UncodedFileError("it unpacks to far more than its header describes")
            left = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            position += len(packed) - len(left)
    if not members:
        raise UncodedFileError("it is not in gzip")
    header, irregularity = _header(bytes(view[:_READ_BYTES])), None
    if members > 1 or header[_FLAGS] & _HAS_EXTRA:
        irregularity = "its gzip data has several members or an index, which would be lost"
    elif position < len(data):
        irregularity = "other data follows its gzip data"
    return Unpacked(spool.blob(), header, irregularity)


def repack(header: bytes, contents: Iterable[Buffer]) -> Iterator[Buffer]:
    """One member, with the effort that its header names."""
    level = _LEVELS.get(int.from_bytes(header[_EFFORT : _EFFORT + 1]), _USUAL_LEVEL)
    deflater, checksum, size = zlib.compressobj(level, wbits=-zlib.MAX_WBITS), 0, 0
    yield header
    for piece in contents:
        checksum, size = zlib.crc32(piece, checksum), size + len(piece)
        yield deflater.compress(piece)
    yield deflater.flush() + struct.pack("<II", checksum, size & 0xFFFFFFFF)


def _header(start: bytes) -> bytes:
    flags, end = start[_FLAGS], _FIXED_BYTES
    if flags & _HAS_EXTRA:
        end += 2 + int.from_bytes(start[end : end + 2], "little")
    for flag in _HAS_NAME, _HAS_COMMENT:
        end = start.find(0, end) + 1 if flags & flag else end
    return start[: end + (flags & _HAS_CHECK)]
