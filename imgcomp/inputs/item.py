"""One input: a file on disk, in a pipe or in a pack."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH123

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from imgcomp.errors import DamagedFileError
from imgcomp.formats.names import matches
from imgcomp.permissions import NEW_FILE, Access

if TYPE_CHECKING:
    from imgcomp.formats.pack.reader import PackReader

Stamp = tuple[int, int, int]
STANDARD_STREAM = "-"
_CHUNK_BYTES = 1 << 20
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
    data: bytes | None = None  # the contents of a pipe, which can be read only once
    access: Access = NEW_FILE
    folders: tuple[Access, ...] = ()  # of those that `name` passes through, from the root down
    mtime_ns: int | None = None  # None if it is no file or folder on disk or in a pack
    member: Member | None = None
    given_path: str | None = None  # what globs see, if `path` was made absolute for a cluster

    @property
    def is_file(self) -> bool:
        return self.kind is Kind.FILE

    @property
    def source(self) -> Path | bytes:
        """A small file is read at once, which is quicker than opening it in stages."""
        is_large = self.data is None and self.member is None and self.size > _SMALL_BYTES
        return Path(self.path) if is_large else self.read()

    def chunks(self) -> Iterator[bytes]:
        if self.data is not None:
            yield self.data
        elif self.member is not None:
            yield from self.member.reader.file_chunks(self.member.number)
        else:
            with open(self.path, "rb", buffering=0) as file:
                while chunk := file.read(
                    _CHUNK_BYTES if self.size > _SMALL_BYTES else _SMALL_BYTES
                ):
                    yield chunk

    def read(self) -> bytes:
        if self.data is None and self.member is None:
            with open(self.path, "rb", buffering=0) as file:
                return file.read()
        return b"".join(self.chunks())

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
