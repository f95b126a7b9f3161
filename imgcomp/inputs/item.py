"""One input: a file on disk, in a pipe or in a pack."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH123

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from imgcomp.errors import DamagedFileError
from imgcomp.formats.blobs import CHUNK_BYTES, Blob, Buffer, chunks_of, file_blob
from imgcomp.formats.names import matches
from imgcomp.formats.spool import spooled
from imgcomp.permissions import NEW_FILE, Access

if TYPE_CHECKING:
    from imgcomp.formats.pack.reader import PackReader

Stamp = tuple[int, int, int]
STANDARD_STREAM = "-"
_SMALL_BYTES = 1 << 16


class Kind(Enum):
    FILE = auto()
    EMPTY_FOLDER = auto()
    SKIPPED = auto()
    UNREADABLE = auto()
    FLAWED = auto()  # a pack with damage that costs no file


class Member(NamedTuple):
    """Where in a pack an input lies."""

    pack: str
    stamp: Stamp  # tells the pack from a later one of the same name
    number: int
    is_image: bool

    @property
    def reader(self) -> "PackReader":
        return shared_reader(self.pack, self.stamp)


@dataclass(slots=True)
class Input:
    path: str
    name: str  # its path below an output folder
    folder: str | None = None  # the given folder in which it was found; None if it was named
    kind: Kind = Kind.FILE
    reason: str | None = None
    size: int = 0
    identity: int = 0
    data: Blob | None = None  # the contents of a pipe, which can be read only once
    access: Access = NEW_FILE
    folders: tuple[Access, ...] = ()  # of those that `name` passes through, from the root down
    mtime_ns: int | None = None  # None if it is no file or folder on disk or in a pack
    member: Member | None = None
    given_path: str | None = None  # what globs see, if `path` was made absolute for a cluster

    @property
    def is_file(self) -> bool:
        return self.kind is Kind.FILE

    @property
    def source(self) -> Blob:
        """Opened afresh. All that is read from one such blob is of one version of the file."""
        if self.data is not None:
            return self.data
        return file_blob(self.path) if self.member is None else spooled(self.chunks())

    def chunks(self) -> Iterator[Buffer]:
        if self.data is not None:
            yield from chunks_of(self.data)
        elif self.member is not None:
            yield from self.member.reader.file_chunks(self.member.number)
        else:
            with open(self.path, "rb", buffering=0) as file:
                while chunk := file.read(CHUNK_BYTES if self.size > _SMALL_BYTES else _SMALL_BYTES):
                    yield chunk

    def read(self) -> bytes:
        return bytes(self.source)

    def matches(self, globs: Sequence[str]) -> bool:
        path = self.given_path or self.path
        return matches(path, path if self.folder is None else self.name, globs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Input, _fields_of(self)


_fields_of = attrgetter(*Input.__slots__)


def identity(status: os.stat_result) -> int:
    """The same number for every path to one file."""
    return status.st_dev << 64 | status.st_ino


def stamp_of(status: os.stat_result) -> Stamp:
    """The same on every machine that shares the file."""
    return status.st_ino, status.st_size, status.st_mtime_ns


@lru_cache(maxsize=8)
def shared_reader(path: str, stamp: Stamp) -> "PackReader":
    from imgcomp.formats.pack.reader import PackReader  # `--help` must not wait for numpy

    reader = PackReader(path)
    if stamp_of(reader.status)[1:] != stamp[1:]:
        raise DamagedFileError("the pack changed while it was being read")
    return reader
