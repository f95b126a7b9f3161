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
from imgcomp.system import IS_WINDOWS, is_private, temporary_file, user_id

_ON_DISK = None if IS_WINDOWS else "/var/tmp"  # unlike /tmp, which is often in memory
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
        self._output, self._folder = _output.get(), ""
        self._pieces: list[bytes] = []
        self._file: BinaryIO | None = None

    def write(self, piece: Blob) -> None:
        self.size += piece.nbytes if isinstance(piece, memoryview) else len(piece)
        if self.size <= blobs.IN_MEMORY_BYTES:
            self._pieces.append(bytes(piece))
            return
        self._folder = self._folder or _folder(self._output)
        with _writing(self._folder):
            if self._file is None:
                self._file = temporary_file(self._folder)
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
        with _writing(self._folder), self._file as file:
            file.flush()
            return lazy_file(file.fileno(), "a temporary file")


def spooled(pieces: Iterable[Blob]) -> bytes | LazyBytes:
    (spool := Spool()).writelines(pieces)
    return spool.blob()


@contextmanager
def scratch_file() -> Iterator[BinaryIO]:
    """One that can seek, where a spool would lie."""
    with _writing(folder := _folder(_output.get())), temporary_file(folder) as file:
        yield file


def private_folder() -> Path:
    """This user's own, for files that must outlast a run."""
    folder = Path(_folder(None), f"imgcomp-{user_id()}")
    with _writing(str(folder)):
        folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
    if not is_private(status):
        raise OutputError(f"{folder} is not private; remove it, or set TMPDIR to another folder")
    return folder


def _folder(output: str | None) -> str:
    # The output's own folder may be still to make.
    beside = output and next(filter(os.path.isdir, Path(output).absolute().parents), None)
    folders = filter(None, [beside, os.environ.get("TMPDIR"), _ON_DISK])
    usable = (str(folder) for folder in folders if os.access(folder, os.W_OK | os.X_OK))
    return next(usable, None) or tempfile.gettempdir()


def _close(file: BinaryIO) -> None:
    with suppress(OSError):  # a full disk has been reported
        file.close()


@contextmanager
def _writing(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise OutputError(f"cannot write a temporary file in {folder}: {reason}") from error
