"""Runs of bytes that may be larger than memory.

A blob has a length, gives a blob when it is sliced, and is read by `bytes`. So `bytes` and
`memoryview` are blobs, and a small file takes the same path as a large one at no cost.
"""

import io
import os
import weakref
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby
from typing import BinaryIO, overload

from imgcomp import system
from imgcomp.errors import InputError

IN_MEMORY_BYTES = 16 << 20  # a longer blob stays in its file
CHUNK_BYTES = 1 << 20
_AHEAD_BYTES = 256  # read at once for one byte, since a varint's others follow
_SHORT_BYTES = 1 << 12  # a read through many such pieces would be slow, so they are merged
_MOST_READ = 1 << 30  # the system reads no more than 2 GB at once


class LazyBytes:
    """`size` bytes from `start` on, which `read_at(offset, count)` returns to any thread."""

    def __init__(self, read_at: Callable[[int, int], bytes], size: int, start: int = 0) -> None:
        self._read_at, self._size, self._start = read_at, size, start
        self._ahead = 0, b""

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        return self._read_at(self._start, self._size) if self._size else b""

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)

    @overload
    def __getitem__(self, key: int) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> "LazyBytes": ...
    def __getitem__(self, key: int | slice) -> "int | LazyBytes":
        if isinstance(key, slice):
            cut = range(self._size)[key]
            return LazyBytes(self._read_at, len(cut), self._start + cut.start)
        position, (start, ahead) = range(self._size)[key], self._ahead
        if not start <= position < start + len(ahead):
            self._ahead = start, ahead = position, bytes(self[position : position + _AHEAD_BYTES])
        return ahead[position - start]


Buffer = bytes | memoryview
Blob = Buffer | LazyBytes


def loaded(blob: Blob) -> Buffer:
    """In memory, without a copy if it is there already."""
    return bytes(blob) if isinstance(blob, LazyBytes) else blob


def sliceable(blob: Blob) -> memoryview | LazyBytes:
    """Unlike those of `bytes`, its slices are no copies."""
    return blob if isinstance(blob, LazyBytes) else memoryview(blob)


def chunks_of(blob: Blob) -> Iterator[Buffer]:
    if not isinstance(blob, LazyBytes):
        return iter([blob])
    return (bytes(blob[at : at + CHUNK_BYTES]) for at in range(0, len(blob), CHUNK_BYTES))


def checksum_of(blob: Blob, checksum: int = 0) -> int:
    """The CRC-32, continued from `checksum`."""
    if not isinstance(blob, LazyBytes):
        return zlib.crc32(blob, checksum)
    for chunk in chunks_of(blob):
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def consists_of(blob: Blob, pieces: Iterable[Buffer]) -> bool:
    rest = sliceable(blob)
    for piece in pieces:
        if bytes(rest[: len(piece)]) != bytes(piece):  # views would be compared byte by byte
            return False
        rest = rest[len(piece) :]
    return not rest


def joined(blobs: Iterable[Blob]) -> bytes | LazyBytes:
    """End to end. Only what is short, and in memory, is copied."""
    pieces = list(blobs)
    if sum(map(len, pieces)) <= IN_MEMORY_BYTES and LazyBytes not in map(type, pieces):
        return b"".join(pieces)  # type: ignore[arg-type]
    runs = groupby(pieces, lambda piece: type(piece) is LazyBytes or len(piece) > _SHORT_BYTES)
    pieces = [
        piece
        for is_kept, run in runs
        for piece in (run if is_kept else [b"".join(run)])  # type: ignore[arg-type]
    ]
    starts = list(accumulate(map(len, pieces), initial=0))

    def read_at(offset: int, count: int) -> bytes:
        touched = range(bisect_right(starts, offset) - 1, bisect_right(starts, offset + count - 1))
        return b"".join(
            loaded(sliceable(pieces[n])[max(offset - starts[n], 0) : offset + count - starts[n]])
            for n in touched
        )

    return LazyBytes(read_at, starts[-1])


def file_blob(path: str | os.PathLike[str]) -> bytes | LazyBytes:
    """A short file is read at once, which is quicker than reading it in stages."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        if os.fstat(file.fileno()).st_size <= IN_MEMORY_BYTES:
            return file.read()
        return lazy_file(file.fileno(), os.fspath(path))


def lazy_file(descriptor: int, name: str) -> LazyBytes:
    """An open file, which the caller may close. Reading it after any change is an InputError."""
    own = os.dup(descriptor)

    def stamp() -> tuple[int, int]:
        return (status := os.fstat(own)).st_size, status.st_mtime_ns

    def read_at(offset: int, count: int) -> bytes:
        starts = range(offset, end := offset + count, _MOST_READ)
        try:
            data = b"".join([system.read_at(own, min(end - at, _MOST_READ), at) for at in starts])
            if len(data) == count and stamp() == at_first:
                return data
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from error
        raise InputError(f"{name} changed while it was being read")

    weakref.finalize(read_at, os.close, own)
    at_first = stamp()
    return LazyBytes(read_at, at_first[0])


def open_blob(blob: Blob) -> BinaryIO:
    """As a file that can seek, for the libraries that read formats.

    Close it: their objects refer to each other, and would keep the blob until a rare collection.
    """
    return io.BytesIO(blob) if isinstance(blob, bytes) else io.BufferedReader(_BlobFile(blob))


def blob_behind(file: BinaryIO) -> Blob:
    """Undo `open_blob`."""
    return file.getvalue() if isinstance(file, io.BytesIO) else file.raw.blob  # type: ignore[attr-defined]


class _BlobFile(io.RawIOBase):
    name = ""  # pydicom expects one of every buffered file

    def __init__(self, blob: Blob) -> None:
        self.blob, self._position = blob, 0

    def close(self) -> None:
        super().close()
        self.blob = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, target: memoryview) -> int:  # type: ignore[override]
        end = self._position + min(len(target), IN_MEMORY_BYTES)
        piece = loaded(self.blob[self._position : end])
        target[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def readall(self) -> bytes:
        start, self._position = self._position, max(self._position, len(self.blob))
        return bytes(self.blob[start:])

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, len(self.blob))[whence]) < 0:
            raise ValueError(f"negative seek value {position}")
        self._position = position
        return position
