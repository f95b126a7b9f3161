"""General compression: a run of bytes of any length, as blocks that are packed one by one."""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import imagecodecs

from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.blobs import Blob, joined
from imgcomp.formats.fields import Buffer, ByteReader, VarintReader, varint
from imgcomp.threads import map_lazily

BLOCK_BYTES = 1 << 22
_RAW, _DEFLATE, _ZSTD = range(3)
_METHODS = 4
# Deflate has no frame and takes a dictionary, so it suits short blocks, such as headers.
_DEFLATE_BYTES = 1 << 15
_NO_ZLIB_FRAME = -15
_DICTIONARY = Path(__file__).with_name("header_dictionary.bin").read_bytes()
_TRIAL_LEVEL = 3
_ZSTD_LEVELS = {1: 3, 2: 6, 3: 9, 4: 15, 5: 19}  # by effort
_COMPRESSIBLE = 0.97  # a block of which the trial keeps more is not worth a slower level


def pack_blocks(pieces: Iterable[Buffer | None], effort: int, threads: int) -> Iterator[Buffer]:
    """The pieces end to end, compressed. None among them ends a block early."""
    blocks = map_lazily(partial(_pack, effort=effort), _blocks(pieces), threads)
    method, packed = next(blocks)
    for following in blocks:
        yield from (varint(len(packed) * _METHODS + method), packed)
        method, packed = following
    yield from (varint(method), packed)


def unpack_blocks(data: Blob) -> Iterator[Buffer]:
    reader, is_last = ByteReader(data), False
    while not is_last:
        size, method = divmod(reader.varint(), _METHODS)
        is_last = size == 0
        yield _unpack(method, reader.rest() if is_last else reader.take(size))


def split_first_block(data: Blob, *, may_be_last: bool) -> tuple[bytes, Blob]:
    """The first block unpacked, and the others as they are; or nothing, and all of them."""
    size, method = divmod((reader := ByteReader(data)).varint(), _METHODS)
    if not (size or may_be_last):
        return b"", data
    return bytes(_unpack(method, reader.take(size) if size else reader.rest())), reader.rest_blob()


def with_first_block(block: bytes, others: Blob) -> Blob:
    """Undo `split_first_block`, with quick compression."""
    packed = zstd(block)
    return joined([varint(len(packed) * _METHODS * bool(others) + _ZSTD), packed, others])


class PieceReader(VarintReader):
    """Reads bytes that arrive in pieces."""

    def __init__(self, pieces: Iterable[Buffer]) -> None:
        self._pieces = iter(pieces)
        self._current = memoryview(b"")

    def is_at_end(self) -> bool:
        while not self._current:
            if (piece := next(self._pieces, None)) is None:
                return True
            self._current = memoryview(piece)
        return False

    def pieces(self, count: int) -> Iterator[memoryview]:
        """The next `count` bytes."""
        while count:
            if self.is_at_end():
                raise DamagedFileError("the file is damaged: its segments end early")
            piece, self._current = self._current[:count], self._current[count:]
            count -= len(piece)
            yield piece

    def take(self, count: int) -> bytes:
        return b"".join(self.pieces(count))

    def byte(self) -> int:
        (piece,) = self.pieces(1)
        return piece[0]


def zstd(data: Buffer, level: int = _TRIAL_LEVEL) -> bytes:
    return bytes(imagecodecs.zstd_encode(data, level))  # type: ignore[arg-type]


def _blocks(pieces: Iterable[Buffer | None]) -> Iterator[Buffer]:
    """At least one block, and only the last may be empty."""
    held: list[memoryview] = []
    room = BLOCK_BYTES
    for given in pieces:
        if given is None and room < BLOCK_BYTES:
            yield b"".join(held)
            held, room = [], BLOCK_BYTES
        piece = memoryview(given or b"")
        while len(piece) > room:
            yield b"".join([*held, piece[:room]]) if held else piece[:room]
            held, piece, room = [], piece[room:], BLOCK_BYTES
        held.append(piece)
        room -= len(piece)
    yield b"".join(held)


def _pack(block: Buffer, effort: int) -> tuple[int, Buffer]:
    if len(block) <= _DEFLATE_BYTES:
        deflater = zlib.compressobj(9, wbits=_NO_ZLIB_FRAME, zdict=_DICTIONARY)
        method, packed = _DEFLATE, deflater.compress(block) + deflater.flush()
    else:
        method, packed = _ZSTD, zstd(block)
        if _ZSTD_LEVELS[effort] > _TRIAL_LEVEL and len(packed) < _COMPRESSIBLE * len(block):
            packed = min(packed, zstd(block, _ZSTD_LEVELS[effort]), key=len)
    is_better = len(packed) < len(block) and _unpack(method, packed) == bytes(block)
    return (method, packed) if is_better else (_RAW, block)


def _unpack(method: int, packed: Buffer) -> Buffer:
    if method > _ZSTD:
        raise NewerFormatError("the file uses an unknown compression; upgrade imgcomp")
    try:
        if method == _DEFLATE:
            return zlib.decompressobj(_NO_ZLIB_FRAME, _DICTIONARY).decompress(packed, BLOCK_BYTES)
        if method == _ZSTD:
            return bytes(imagecodecs.zstd_decode(packed, out=BLOCK_BYTES))  # type: ignore[arg-type]
    except (zlib.error, imagecodecs.ZstdError) as error:
        raise DamagedFileError("the file is damaged: a block does not decompress") from error
    return packed
