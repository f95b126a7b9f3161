"""A tar archive, plain or compressed."""

import sys
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Self

from imgcomp.errors import DamagedFileError, InputError
from imgcomp.formats import blobs
from imgcomp.formats.blobs import Blob, Buffer, LazyBytes, chunks_of, open_blob
from imgcomp.formats.spool import spooled
from imgcomp.formats.streams import compression_of
from imgcomp.formats.urls import is_url
from imgcomp.inputs.archives.archive import (
    A_LINK,
    NOT_A_FILE,
    OPEN_ARCHIVES,
    Archive,
    check_expansion,
    shared_file,
)
from imgcomp.inputs.archives.unpacking import Unpacked
from imgcomp.inputs.entry import Entry
from imgcomp.inputs.holder import Holder, Stamp
from imgcomp.inputs.listing import Row

_MOST_HEADER_BYTES = 1 << 20  # of a long name, or of extended attributes
_VOLUME_LABEL = b"V"
_SPARSE = "it is stored as a sparse file; make the archive again without tar's --sparse"


class Tar(Archive):
    """An entry's place is the offset of its contents."""

    def __init__(self, holder: Holder) -> None:
        super().__init__(holder)
        self.is_sequential = compression_of(self.file) is not None

    def rows(self) -> Iterator[Row]:
        contents = _unpacked(self.file) if self.is_sequential else self.file
        packed_bytes, end = len(self.file), 0
        try:
            # Zeros are skipped, so that archives which were joined by `cat` lose nothing.
            tar = tarfile.TarFile(fileobj=_Headers(contents), tarinfo=_Member, ignore_zeros=True)  # type: ignore[arg-type]
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                if member.size < 0 or tar.offset <= end:
                    raise ValueError
                if self.is_sequential:
                    check_expansion(tar.offset, packed_bytes)
                elif tar.offset > packed_bytes:
                    raise tarfile.ReadError
                end = tar.offset
                if member.type != _VOLUME_LABEL:
                    yield _row(member)
            if tar.offset == end:  # the zeros that close an archive are missing
                raise tarfile.ReadError
        except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
            state = "cut short" if isinstance(error, tarfile.ReadError) else "damaged"
            if not end and (state == "damaged" or packed_bytes < tarfile.BLOCKSIZE):
                raise InputError("it is not a tar archive") from error
            # Only the checksum at a compressed stream's end vouches for what came before.
            kind = InputError if self.is_sequential else DamagedFileError
            raise kind(f"the archive is {state} after {end:,} bytes") from error

    def chunks(self, entry: Entry) -> Iterator[Buffer]:
        return chunks_of(self._lazily(entry))

    def blob(self, entry: Entry) -> Blob:
        """A job reads a large file several times, which is cheap only in a plain one on disk."""
        member = self._lazily(entry)
        if entry.size <= blobs.IN_MEMORY_BYTES:
            return bytes(member)
        return spooled([member]) if self.is_sequential or is_url(self.location) else member

    def _lazily(self, entry: Entry) -> Blob:
        contents = _shared_contents(self.location, self.stamp) if self.is_sequential else self.file
        return contents[entry.place : entry.place + entry.size]


class _Headers:
    """The archive as `tarfile` gets it, which would read a header of any size."""

    def __init__(self, contents: Blob) -> None:
        self._file = open_blob(contents)
        self.seek, self.tell = self._file.seek, self._file.tell

    def read(self, count: int) -> bytes:
        if not 0 <= count <= _MOST_HEADER_BYTES:
            raise ValueError
        return self._file.read(count)


class _Member(tarfile.TarInfo):
    __slots__ = ()

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """`tarfile` would pass over a bad header, or take it for the end, in silence."""
        try:
            return super().fromtarfile(archive)
        except tarfile.InvalidHeaderError as error:  # type: ignore[attr-defined]
            raise ValueError from error
        except tarfile.TruncatedHeaderError as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError from error


def _row(member: tarfile.TarInfo) -> Row:
    fault = mtime_ns = None
    if member.issym() or member.islnk():
        fault = A_LINK
    elif member.issparse():
        fault = _SPARSE
    elif not (member.isfile() or member.isdir()):
        fault = NOT_A_FILE
    with suppress(ArithmeticError, ValueError):  # a float would lose the nanoseconds
        seconds = Decimal(member.pax_headers.get("mtime", member.mtime))
        mtime_ns = int(seconds * 10**9) if abs(seconds) < sys.maxsize // 2 else None
    mode = member.mode & 0o777
    return Row(member.name, member.offset_data, member.size, mode, mtime_ns, member.isdir(), fault)


def _unpacked(file: Blob) -> LazyBytes:
    """Its length is not known, and reads fall short at its end."""
    return LazyBytes(Unpacked(file).read_at, sys.maxsize)


@lru_cache(maxsize=OPEN_ARCHIVES)
def _shared_contents(location: str, stamp: Stamp) -> LazyBytes:
    return _unpacked(shared_file(location, stamp))
