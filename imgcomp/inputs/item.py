"""One input: a file on disk, in a pipe, a pack or an archive, or behind a URL."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH123

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from imgcomp.errors import DamagedFileError, InputError
from imgcomp.formats.blobs import CHUNK_BYTES, Blob, Buffer, chunks_of, file_blob
from imgcomp.formats.names import matches
from imgcomp.formats.spool import spooled
from imgcomp.formats.urls import is_url
from imgcomp.inputs.entry import Entry
from imgcomp.inputs.holder import Holder, Stamp, stamp_of
from imgcomp.permissions import NEW_FILE, Access

if TYPE_CHECKING:
    from imgcomp.formats.pack.reader import PackReader

STANDARD_STREAM = "-"
_SMALL_BYTES = 1 << 16


class Kind(Enum):
    FILE = auto()
    EMPTY_FOLDER = auto()  # or any folder for which an archive has a member
    SKIPPED = auto()
    UNREADABLE = auto()
    FLAWED = auto()  # a pack with damage that costs no file


class Member(NamedTuple):
    """Where in a pack an input lies."""

    pack: str  # a path from the root, or a URL with its credentials
    stamp: Stamp  # tells the pack from a later one of the same name
    number: int
    is_image: bool
    is_alone: bool  # it was named, rather than found with all the others

    @property
    def reader(self) -> "PackReader":
        reader = shared_reader(self.pack, self.stamp)
        if not self.is_alone:
            reader.read_ahead()
        return reader

    @property
    def pack_access(self) -> Access:
        return Holder.at(self.pack).access


@dataclass(slots=True)
class Input:
    path: str  # as reports show it: a URL has no credentials here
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
    entry: Entry | None = None  # if it lies in an archive or behind a URL
    given_path: str | None = None  # what globs see, if `path` was made absolute for a cluster

    @property
    def is_file(self) -> bool:
        return self.kind is Kind.FILE

    @property
    def is_held(self) -> bool:
        """By a pack, an archive or a server: its name is a stranger's, and no path on disk."""
        return self.member is not None or self.entry is not None

    @property
    def location(self) -> str:
        """Its path, or its URL with the credentials, for what must be opened by name."""
        if self.entry is None:
            return self.path
        if (url := self.entry.store.url_of(self.entry)) is None:
            raise InputError("it lies in an archive, and can be opened only once it is unpacked")
        return url

    @property
    def source(self) -> Blob:
        """Opened afresh. All that is read from one such blob is of one version of the file."""
        if self.data is not None:
            return self.data
        if self.entry is not None:
            return self.entry.source
        return file_blob(self.path) if self.member is None else spooled(self.chunks())

    def chunks(self) -> Iterator[Buffer]:
        if self.data is not None:
            yield from chunks_of(self.data)
        elif self.entry is not None:
            yield from self.entry.chunks()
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


@lru_cache(maxsize=8)
def shared_reader(path: str, stamp: Stamp) -> "PackReader":
    from imgcomp.formats.pack.reader import PackReader  # `--help` must not wait for numpy

    reader = PackReader(path)
    found = Holder.at(path).stamp if is_url(path) else stamp_of(reader.status)
    if found[1:] != stamp[1:]:
        raise DamagedFileError("the pack changed while it was being read")
    return reader
