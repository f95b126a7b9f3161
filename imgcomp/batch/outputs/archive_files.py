"""Write a tar or a zip archive from front to back."""

import shutil
import stat
import struct
import tarfile
import time
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import BinaryIO

from imgcomp.errors import OutputError
from imgcomp.formats.names import compression_named, is_zip_name
from imgcomp.formats.streams import compressing
from imgcomp.inputs.archives.zip import EXTENDED_TIME, UNIX

_SECOND = 10**9
_PACKED_ALREADY = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".avif", ".gz", ".zip")
_ZIP_TIMES = (1980, 1, 1, 0, 0, 0), (2107, 12, 31, 23, 59, 58)


class ArchiveFile(ABC):
    def add(self, name: str, contents: Path | None, mode: int, mtime_ns: int | None) -> None:
        """With no `contents`, it is a folder."""
        mtime_ns = time.time_ns() if mtime_ns is None else mtime_ns
        if contents is None:
            return self._add(name, None, 0, mode, mtime_ns)
        with contents.open("rb") as file:
            return self._add(name, file, contents.stat().st_size, mode, mtime_ns)

    @abstractmethod
    def _add(
        self, name: str, file: BinaryIO | None, size: int, mode: int, mtime_ns: int
    ) -> None: ...


class _Tar(ArchiveFile):
    def __init__(self, archive: tarfile.TarFile) -> None:
        self._archive = archive

    def _add(self, name: str, file: BinaryIO | None, size: int, mode: int, mtime_ns: int) -> None:
        member = tarfile.TarInfo(name)
        member.type = tarfile.DIRTYPE if file is None else tarfile.REGTYPE
        member.size, member.mode, member.mtime = size, mode, mtime_ns // _SECOND
        if mtime_ns % _SECOND:
            member.pax_headers = {"mtime": f"{Decimal(mtime_ns) / _SECOND:f}"}
        self._archive.addfile(member, file)
        self._archive.members.clear()  # type: ignore[attr-defined]


class _Zip(ArchiveFile):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def _add(self, name: str, file: BinaryIO | None, size: int, mode: int, mtime_ns: int) -> None:
        try:
            name.encode()
        except UnicodeError as error:
            raise OutputError(f"a zip cannot hold {name}, which is not UTF-8; a tar can") from error
        seconds = min(max(mtime_ns // _SECOND, -(1 << 31)), (1 << 32) - 1)
        local = time.localtime(max(seconds, 0))  # Windows knows no earlier time
        date = min(max(local[:6], _ZIP_TIMES[0]), _ZIP_TIMES[1])
        member = zipfile.ZipInfo(date_time=date)
        member.filename = name if file else name + "/"  # on Windows, ZipInfo alters backslashes
        member.create_system, member.file_size = UNIX, size
        member.external_attr = (mode | (stat.S_IFREG if file else stat.S_IFDIR)) << 16
        member.extra = struct.pack("<HHBI", EXTENDED_TIME, 5, 1, seconds & 0xFFFFFFFF)
        if size and not name.lower().endswith(_PACKED_ALREADY):
            member.compress_type = zipfile.ZIP_DEFLATED
        with self._archive.open(member, "w") as target:
            if file is not None:
                shutil.copyfileobj(file, target)


@contextmanager
def open_archive(file: BinaryIO, name: str) -> Iterator[ArchiveFile]:
    """`name` says of which kind."""
    with ExitStack() as stack:
        if is_zip_name(name):
            yield _Zip(stack.enter_context(zipfile.ZipFile(file, "w")))
            return
        if compression := compression_named(name):
            file = stack.enter_context(compressing(file, compression))
        yield _Tar(stack.enter_context(tarfile.TarFile(fileobj=file, mode="w")))
