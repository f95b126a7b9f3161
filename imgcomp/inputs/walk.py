"""Turn arguments, file lists and folders into a flat run of inputs."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH100, PTH109, PTH112, PTH116, PTH118, PTH119, PTH120, PTH208

import codecs
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from imgcomp.errors import OptionError
from imgcomp.formats.blobs import CHUNK_BYTES
from imgcomp.formats.names import PACK_SUFFIX, is_pack_name, pack_in
from imgcomp.formats.spool import spooled
from imgcomp.inputs.item import STANDARD_STREAM, Input, Kind, identity
from imgcomp.permissions import NEW_FILE, Access, Gate, gates_above


class Packs(Enum):
    NONE = auto()
    NAMED = auto()  # as an argument
    ALL = auto()


@dataclass(frozen=True)
class Selection:
    """The inputs as the user gave them."""

    arguments: Sequence[str] = ()
    listed: Sequence[str] | None = None
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.arguments and self.listed is None:
            raise OptionError("give an input, or `files_from`")
        if STANDARD_STREAM in self.arguments and not self.is_one_file:
            raise OptionError("standard input (-) must be the only input")

    @property
    def is_standard_input(self) -> bool:
        return STANDARD_STREAM in self.arguments

    @property
    def is_one_file(self) -> bool:
        if self.listed is not None or len(self.arguments) != 1:
            return False
        return self.is_standard_input or not _holds_files(self.arguments[0])


def read_list(path: str, null_separated: bool) -> list[str]:
    try:
        data = sys.stdin.buffer.read() if path == STANDARD_STREAM else Path(path).read_bytes()
    except OSError as error:
        raise OptionError(f"cannot read the list {path}: {error.strerror}") from error
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise OptionError(f"the list {path} is in UTF-16; save it as UTF-8")
    if b"\0" in data and not null_separated:
        raise OptionError(
            f"the list {path} holds NUL bytes; give `null=True` if they separate its names"
        )
    data = data.removeprefix(codecs.BOM_UTF8)
    if null_separated:
        return [os.fsdecode(name) for name in data.split(b"\0") if name]
    return [os.fsdecode(line) for line in data.splitlines() if line.strip()]


def find_inputs(
    selection: Selection, avoid: Sequence[str] = (), *, packs: Packs = Packs.NAMED
) -> Iterator[Input]:
    """Inputs in a repeatable order. A walk does not enter the folders in `avoid`.

    `packs` says which packs give their files; any other is a file itself.
    """
    if selection.is_standard_input:
        data = spooled(iter(partial(sys.stdin.buffer.read, CHUNK_BYTES), b""))
        yield Input(STANDARD_STREAM, STANDARD_STREAM, size=len(data), data=data)
        return
    avoided = {os.path.realpath(folder) for folder in avoid}
    here = os.path.join(os.getcwd(), "")
    named = [(path, _argument_name(path, here, selection)) for path in selection.arguments]
    listed = ((path, _path_from(here, path)) for path in selection.listed or ())
    surroundings = lru_cache(_surroundings)
    for path, name in chain(named, listed):
        for item in _expand(Input(path, name), selection.exclude, avoided, surroundings):
            is_pack = item.is_file and item.member is None and is_pack_name(item.path)
            if is_pack and (packs is Packs.ALL or (packs is Packs.NAMED and not item.name)):
                yield from _unpack(item, selection.exclude)
            else:
                yield item


def _holds_files(path: str) -> bool:
    return os.path.isdir(path) or (is_pack_name(path) and not _pack_around(path))


def _pack_around(path: str) -> str | None:
    pack = pack_in(path)
    return pack if pack and os.path.isfile(pack) else None  # noqa: PTH113


def _unpack(pack: Input, exclude: Sequence[str]) -> Iterator[Input]:
    from imgcomp.inputs.pack_members import members_of

    prefix = pack.name and pack.name[: -len(PACK_SUFFIX)] + "/"
    return (item for item in members_of(pack, prefix) if not (exclude and item.matches(exclude)))


def _argument_name(path: str, here: str, selection: Selection) -> str:
    if _holds_files(path):
        return ""
    if selection.is_one_file or not os.path.abspath(path).startswith(here):
        return os.path.basename(path)
    return _path_from(here, path)


def _path_from(here: str, path: str) -> str:
    """The path from `here`, or from the root for a file outside it: never one that climbs."""
    whole = os.path.join(os.path.normpath(os.path.join(here, path)), "")
    return os.path.splitdrive(whole.removeprefix(here))[1].replace(os.sep, "/").strip("/")


class _Level(NamedTuple):
    """A folder that the walk is in."""

    items: Iterator[Input]
    real: str = ""  # its real path, with a slash at the end, by which a loop shows
    folders: tuple[Access, ...] = ()  # its own permissions, after those of the folders above
    gates: frozenset[Gate] = frozenset()


def _expand(
    named: Input,
    exclude: Sequence[str],
    avoided: set[str],
    surroundings: Callable[[str, int], _Level],
) -> Iterator[Input]:
    around = surroundings(os.path.dirname(named.path.rstrip("/")), named.name.count("/"))
    levels = [around._replace(items=iter([named]))]
    while levels:
        level, is_named = levels[-1], len(levels) == 1
        if (item := next(level.items, None)) is None:
            levels.pop()
            continue
        if exclude and item.name and item.matches(exclude):
            continue
        try:
            if is_named and (pack := _pack_around(item.path)):
                from imgcomp.inputs.pack_members import named_member

                yield named_member(item, pack)
                continue
            status = os.lstat(item.path)
            is_elsewhere = stat.S_ISLNK(status.st_mode) or (
                is_named and stat.S_ISDIR(status.st_mode)
            )
            if is_elsewhere:
                status = os.stat(item.path)
            item.folders = level.folders
            item.access = _access(status, gates_above(item.path) if is_elsewhere else level.gates)
            item.mtime_ns = status.st_mtime_ns
            if not stat.S_ISDIR(status.st_mode):
                yield _as_file(item, status)
                continue
            real = level.real + os.path.basename(item.path)
            real = os.path.join(os.path.realpath(item.path) if is_elsewhere else real, "")
            if not is_named and os.path.dirname(real) in avoided:
                continue
            if any(above.real.startswith(real) for above in levels):
                item.kind, item.reason = Kind.SKIPPED, "a link back to a folder that holds it"
                yield item
            elif names := sorted(os.listdir(item.path)):
                children = _children(item, names, named.path)
                gates = item.access.gates_inside(status.st_ino)
                levels.append(_Level(children, real, (*level.folders, item.access), gates))
            else:
                item.kind = Kind.EMPTY_FOLDER
                yield item
        except OSError as error:
            item.kind, item.reason = Kind.UNREADABLE, f"cannot read it: {error.strerror}"
            yield item


def _surroundings(folder: str, depth: int) -> _Level:
    """For a named input in `folder`, whose name passes through the last `depth` folders."""
    path, folders = os.path.abspath(folder), []
    with suppress(OSError, ValueError):
        for _ in range(depth):
            folders.append(_access(os.stat(path), gates_above(path)))
            path = os.path.dirname(path)
        status = os.stat(folder or ".")
        gates = _access(status, gates_above(folder)).gates_inside(status.st_ino)
        return _Level(iter(()), "", tuple(reversed(folders)), gates)
    return _Level(iter(()))  # the input itself will be found unreadable


def _access(status: os.stat_result, gates: frozenset[Gate]) -> Access:
    return _shared(Access.of(status, gates))


@lru_cache
def _shared(access: Access) -> Access:
    """Equal ones become one object, which a run of tasks then pickles only once."""
    return access


def _children(parent: Input, names: list[str], folder: str) -> Iterator[Input]:
    path = parent.path.rstrip("/") + "/"
    prefix = parent.name and parent.name + "/"
    return (Input(path + name, prefix + name, folder) for name in names)


def _as_file(item: Input, status: os.stat_result) -> Input:
    item.size, item.identity = status.st_size, identity(status)
    if stat.S_ISFIFO(status.st_mode) and item.folder is None:
        item.data, item.access, item.mtime_ns = spooled(item.chunks()), NEW_FILE, None
        item.size = len(item.data)
    elif not stat.S_ISREG(status.st_mode):
        item.kind = Kind.UNREADABLE if item.folder is None else Kind.SKIPPED
        item.reason = "not a regular file"
    return item
