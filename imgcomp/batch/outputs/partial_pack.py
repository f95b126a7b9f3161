"""The file `NAME.imgp.partial`, which a pack streams to and `--resume` continues."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from imgcomp.atomic import discard_open_file
from imgcomp.errors import DamagedFileError, OutputError
from imgcomp.formats.blobs import Buffer
from imgcomp.formats.pack.frames import CHUNK_BYTES
from imgcomp.formats.pack.reader import PackReader
from imgcomp.system import flush_to_disk, open_locked


class PartialPack:
    """Is given the whole pack again, and writes only from where it departs from what is there.

    `earlier` reads the records that were there, even after they have been written over.
    """

    def __init__(self, path: Path, mode: int, *, resume: bool) -> None:
        self.path, self._mode = path, mode
        self._file = self._locked()
        self.earlier: PackReader | None = None
        self._position = 0
        if resume:
            with suppress(DamagedFileError):  # it ended before its first record
                self.earlier = PackReader(path)
        self._is_replaying = True
        self._earlier_end = self.earlier.end_of_records if self.earlier else 0

    def write(self, data: Buffer) -> None:
        if self._is_replaying and self._file.read(len(data)) != bytes(data):
            self._depart()
        if not self._is_replaying:
            self._file.write(data)
        self._position += len(data)

    def cut(self, size: int) -> None:
        self._position = self._file.seek(size)

    def finish(self) -> None:
        self._file.truncate(self._position)
        flush_to_disk(self._file)

    def close(self) -> None:
        if self.earlier is not None:
            self.earlier.close()
        with suppress(OSError):  # a full disk has been reported, and what fitted is kept
            self._file.close()

    def _depart(self) -> None:
        self._is_replaying = False
        if self._position >= self._earlier_end:
            self._file.truncate(self._file.seek(self._position))
            return
        with self._file as old:  # later records are still of use, so they must stay readable
            discard_open_file(self.path)
            self._file = self._locked()
            old.seek(0)
            for start in range(0, self._position, CHUNK_BYTES):
                self._file.write(old.read(min(CHUNK_BYTES, self._position - start)))

    def _locked(self) -> BinaryIO:
        try:
            return os.fdopen(open_locked(str(self.path), self._mode), "r+b")
        except BlockingIOError as error:
            raise OutputError(f"another run is writing {self.path}") from error
