"""Bytes that are fetched as they are needed: from a path, a URL or an open file."""

import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, BinaryIO

from imgcomp.errors import Error, InputError, OptionError
from imgcomp.formats.blobs import CHUNK_BYTES, Blob, LazyBytes, lazy_file
from imgcomp.formats.remote import Remote
from imgcomp.formats.spool import spooled
from imgcomp.formats.urls import as_given, is_url

Location = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO
BLOCK_BYTES, KEPT_BLOCKS = 1 << 20, 16
_FRONT_BYTES = 1 << 10  # holds the heads of most files, which would take several requests


def path_of(location: Location) -> str | None:
    """The path or the URL, if it is one. Some open files also offer a path."""
    is_named = isinstance(location, str | os.PathLike) and not hasattr(location, "read")
    return as_given(os.fsdecode(location)) if is_named else None  # type: ignore[arg-type]


def open_location(location: Location) -> Blob:
    """An open file counts from its start, and stays the caller's to close."""
    if isinstance(location, bytes | bytearray | memoryview):
        return location if isinstance(location, bytes) else bytes(location)
    if (path := path_of(location)) is not None:
        if is_url(path):
            return _of_url(path)
        with _reading(path):
            return _of_path(path)
    with _reading("the file"):
        if not hasattr(location, "read") or not isinstance(location.read(0), bytes):
            raise OptionError(
                f"give a path, a URL, bytes or a file that is open in binary, not {location!r:.80}"
            )
        return _of_file(location)


def in_blocks(file: Blob) -> LazyBytes:
    """For reading a URL from front to back, where each short read would cost a request."""

    @lru_cache(maxsize=KEPT_BLOCKS)
    def block(number: int) -> bytes:
        return bytes(file[number * BLOCK_BYTES : (number + 1) * BLOCK_BYTES])

    def read_at(offset: int, count: int) -> bytes:
        if count >= BLOCK_BYTES // 8:
            return bytes(file[offset : offset + count])
        number, start = divmod(offset, BLOCK_BYTES)
        data = block(number)[start : start + count]
        return data if len(data) == count else data + block(number + 1)[: count - len(data)]

    return LazyBytes(read_at, len(file))


def _of_path(path: str) -> Blob:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        return lazy_file(file.fileno(), path) if is_regular else _to_the_end(file)


def _of_file(file: Any) -> Blob:
    if not hasattr(file, "seek") or not getattr(file, "seekable", lambda: True)():
        return _to_the_end(file)
    lock = threading.Lock()

    def fetch(offset: int, count: int) -> bytes:
        with lock:
            file.seek(offset)
            data = file.read(count)
            while len(data) < count and (more := file.read(count - len(data))):
                data += more
            return data

    file.seek(0, os.SEEK_END)
    return _lazily(fetch, file.tell(), "the file")


def _of_url(url: str) -> Blob:
    size = (remote := Remote(url)).required_facts().size
    front = remote.fetch(0, min(size, _FRONT_BYTES)) if size else None
    if size is None or front is None or len(front) == size:  # a server may ignore the range
        return front or remote.fetch()
    return _lazily(lambda at, count: remote.fetch(at, at + count), size, remote.name, front)


def _lazily(
    fetch: Callable[[int, int], bytes], size: int, name: str, front: bytes = b""
) -> LazyBytes:
    front = front or fetch(0, min(size, _FRONT_BYTES))

    def read_at(offset: int, count: int) -> bytes:
        if offset + count <= len(front):
            return front[offset : offset + count]
        with _reading(name):
            data = fetch(offset, count)
        if len(data) != count:
            raise InputError(f"{name} changed while it was being read")
        return data

    return LazyBytes(read_at, size)


def _to_the_end(file: Any) -> Blob:
    return spooled(iter(partial(file.read, CHUNK_BYTES), b""))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """A caller's file may raise anything."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        cause = error.__cause__ or error
        reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        reason = "there is no such file" if type(cause) is FileNotFoundError else reason
        raise InputError(f"cannot read {name}: {reason}") from error
