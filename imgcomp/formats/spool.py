"""Gather bytes of any length: in memory at first, and then in a private file that has no name."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from imgcomp.errors import OutputError
from imgcomp.formats import blobs
from imgcomp.formats.blobs import Blob, LazyBytes, chunks_of, lazy_file

_ON_DISK = "/var/tmp"  # unlike /tmp, which is often in memory
_output: ContextVar[str | None] = ContextVar("output", default=None)


@contextmanager
def spooling_beside(output: str | None) -> Iterator[None]:
    """Spools that this thread makes meanwhile go to the disk that is to hold `output`."""
    token = _output.set(output)
    try:
        yield
    finally:
        _output.reset(token)


class Spool:
    """It can stand in for a file that is written from front to back."""

    def __init__(self) -> None:
        self.size = 0
        self._output = _output.get()
        self._pieces: list[bytes] = []
        self._file: BinaryIO | None = None

    def write(self, piece: Blob) -> None:
        self.size += piece.nbytes if isinstance(piece, memoryview) else len(piece)
        if self.size <= blobs.IN_MEMORY_BYTES:
            self._pieces.append(bytes(piece))
            return
        with _writing():
            if self._file is None:
                self._file = scratch_file(self._output)
                weakref.finalize(self, _close, self._file)
                self._file.writelines(self._pieces)
                self._pieces.clear()
            self._file.writelines(chunks_of(piece))

    def writelines(self, pieces: Iterable[Blob]) -> None:
        for piece in pieces:
            self.write(piece)

    def blob(self) -> bytes | LazyBytes:
        """All that was written. No more may follow."""
        if self._file is None:
            return b"".join(self._pieces)
        with _writing(), self._file as file:
            file.flush()
            return lazy_file(file.fileno(), "a temporary file")


def spooled(pieces: Iterable[Blob]) -> bytes | LazyBytes:
    (spool := Spool()).writelines(pieces)
    return spool.blob()


def scratch_file(output: str | None = None) -> BinaryIO:
    """Beside `output`, or that of `spooling_beside`; failing that, where TMPDIR says."""
    output = output or _output.get()
    # The output's own folder may be still to make.
    beside = output and next(filter(os.path.isdir, Path(output).absolute().parents))
    for folder in filter(None, [beside, os.environ.get("TMPDIR"), _ON_DISK]):
        with suppress(OSError):
            return tempfile.TemporaryFile(dir=folder)
    return tempfile.TemporaryFile()


def _close(file: BinaryIO) -> None:
    with suppress(OSError):  # a full disk has been reported
        file.close()


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write a temporary file: {error.strerror or error}") from error
