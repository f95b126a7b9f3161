"""Files that appear whole or not at all."""

import os
import re
import secrets
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from imgcomp.errors import OutputError

_PARTIAL_NAME = re.compile(r"(\.imgcomp-[0-9a-f]{8})-[0-9a-f]{12}\.partial")
_open_partials: set[Path] = set()
_naming_lock = threading.Lock()


@contextmanager
def atomic_output(path: Path, *, replace: bool = True) -> Iterator[BinaryIO]:
    """Write under a temporary name beside `path`, and rename once the block has succeeded."""
    partial = path.parent / f"{_partial_prefix(path)}-{secrets.token_hex(6)}.partial"
    try:
        with _naming_lock:
            file = partial.open("x+b")
            _open_partials.add(partial)
        try:
            with file:
                yield file
            with _naming_lock:
                if not replace and os.path.lexists(path):
                    raise OutputError(f"{path} appeared while it was being written, and is kept")
                partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
            _open_partials.discard(partial)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def abandon_outputs() -> None:
    """Remove what other threads are writing, and let them write no more. Call just before exit."""
    _naming_lock.acquire()
    for partial in list(_open_partials):
        with suppress(OSError):
            partial.unlink()


def is_partial_name(name: str) -> bool:
    return _PARTIAL_NAME.fullmatch(name) is not None


def remove_partials(folder: Path, outputs: Iterable[Path]) -> None:
    """Remove what a killed run left of these outputs in `folder`, and nothing of any other run."""
    with suppress(OSError):
        names = (entry.name for entry in os.scandir(folder))
        if partials := [match for name in names if (match := _PARTIAL_NAME.fullmatch(name))]:
            prefixes = set(map(_partial_prefix, outputs))
            for match in partials:
                if match[1] in prefixes:
                    (folder / match[0]).unlink()


def _partial_prefix(path: Path) -> str:
    """A hash, since the name itself may already be as long as a name can be."""
    return f".imgcomp-{zlib.crc32(os.fsencode(path.name)):08x}"


def _renew_lock() -> None:
    global _naming_lock
    _naming_lock = threading.Lock()


if hasattr(os, "register_at_fork"):  # another thread may hold the lock at the moment of a fork
    os.register_at_fork(after_in_child=_renew_lock)
