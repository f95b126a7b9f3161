"""Turn arguments, file lists and folders into a flat run of inputs."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH100, PTH109, PTH112, PTH116, PTH118, PTH119, PTH120, PTH208

import codecs
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, lru_cache, partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from imgcomp.errors import Error, MissingExtraError, OptionError
from imgcomp.formats.blobs import CHUNK_BYTES
from imgcomp.formats.names import base_name, holders_in, is_archive_name, is_pack_name
from imgcomp.formats.spool import spooled
from imgcomp.formats.urls import as_given, is_url, name_in, shown, with_credentials_of
from imgcomp.inputs.holder import Holder, identity
from imgcomp.inputs.item import STANDARD_STREAM, Input, Kind
from imgcomp.permissions import NEW_FILE, Access, Gate, gates_above
from imgcomp.system import with_slashes


class Packs(Enum):
    NONE = auto()
    NAMED = auto()  # as an argument
    ALL = auto()


@dataclass
class Selection:
    """The inputs as the user gave them."""

    arguments: Sequence[str] = ()
    listed: Sequence[str] | None = None
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.arguments = list(map(as_given, self.arguments))
        self.listed = self.listed and list(map(as_given, self.listed))
        if not self.arguments and self.listed is None:
            raise OptionError("give an input, or `files_from`")
        if STANDARD_STREAM in self.arguments and not self.is_one_file:
            raise OptionError("standard input (-) must be the only input")

    @property
    def is_standard_input(self) -> bool:
        return STANDARD_STREAM in self.arguments

    @cached_property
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
    try:
        if null_separated:
            return [os.fsdecode(name) for name in data.split(b"\0") if name]
        return [os.fsdecode(line) for line in data.splitlines() if line.strip()]
    except UnicodeError as error:  # on Windows, whose names are not bytes
        raise OptionError(f"the list {path} is not in UTF-8; save it as that") from error


def find_inputs(
    selection: Selection, avoid: Sequence[str] = (), *, packs: Packs = Packs.NAMED
) -> Iterator[Input]:
    """Inputs in a repeatable order. A walk does not enter the folders in `avoid`.

    `packs` says which packs give their files; any other is a file itself. An archive gives its
    files only if it is an argument.
    """
    if selection.is_standard_input:
        data = spooled(iter(partial(sys.stdin.buffer.read, CHUNK_BYTES), b""))
        yield Input(STANDARD_STREAM, STANDARD_STREAM, size=len(data), data=data)
        return
    avoided = {os.path.realpath(folder) for folder in avoid}
    here = os.path.join(os.getcwd(), "")
    named = ((path, _argument_name(path, here, selection)) for path in selection.arguments)
    listed = ((path, _path_from(here, path)) for path in selection.listed or ())
    surroundings, exclude = lru_cache(_surroundings), selection.exclude
    for location, name in chain(named, listed):
        given = Input(shown(location), name)
        if holder := _holder_around(location):
            items = _held(given, exclude, _named_member, holder)
        elif is_url(location):
            items = _held(given, exclude, _objects, location)
        else:
            items = _expand(given, exclude, avoided, surroundings)
        for item in items:
            is_pack = item.is_file and item.member is None and is_pack_name(item.path)
            is_named = item.is_file and not item.name
            if (is_pack and packs is Packs.ALL) or (
                is_named and (packs is Packs.NAMED if is_pack else is_archive_name(item.path))
            ):
                yield from _held(item, exclude, _members)
            else:
                yield item


def _holds_files(location: str) -> bool:
    if is_pack_name(name := shown(location)) or is_archive_name(name):
        return not _holder_around(location)
    if is_url(location):
        from imgcomp.inputs.objects import is_prefix

        return is_prefix(location)
    return os.path.isdir(location)


def _holder_around(location: str) -> str | None:
    """The pack or the archive into which a path such as `set.imgp/a.png` leads."""
    is_file: Callable[[str], bool] = os.path.isfile
    if is_url(location):
        from imgcomp.inputs.objects import is_object as is_file
    holders = (with_credentials_of(location, path) for path in holders_in(shown(location)))
    return next(filter(is_file, holders), None)


def _held(
    whole: Input, exclude: Sequence[str], find: Callable[..., Iterable[Input]], *arguments: object
) -> Iterator[Input]:
    """What `find(whole, *arguments)` yields; or, if it fails, why."""
    if exclude and whole.name and whole.matches(exclude):
        return
    try:
        for item in find(whole, *arguments):
            if not (exclude and item.name and item.matches(exclude)):
                yield item
    except MissingExtraError:
        raise
    except (Error, OSError) as error:
        reason = f"cannot read it: {error.strerror}" if isinstance(error, OSError) else str(error)
        reason = reason.replace(f"cannot read {whole.path}:", "cannot read it:")
        yield replace(whole, kind=Kind.UNREADABLE, reason=reason)


def _members(holder: Input) -> Iterable[Input]:
    return _reader_of(holder.path).members_of(holder, Holder.at(holder.location))


def _named_member(named: Input, holder: str) -> Iterable[Input]:
    name = named.path[len(path := shown(holder)) + 1 :]
    return [_reader_of(path).named_member(named, Holder.at(holder), name)]


def _reader_of(holder: str) -> ModuleType:
    """Imported late, like all that `--help` need not wait for."""
    module = "pack_members" if is_pack_name(holder) else "archives.members"
    return import_module(f"imgcomp.inputs.{module}")


def _objects(named: Input, url: str) -> Iterable[Input]:
    from imgcomp.inputs.objects import objects_at

    return objects_at(named, url)


def _argument_name(path: str, here: str, selection: Selection) -> str:
    if _holds_files(path):
        return ""
    if is_url(path):
        return base_name(name_in(path))
    if selection.is_one_file or not os.path.abspath(path).startswith(here):
        return os.path.basename(path)
    return _path_from(here, path)


def _path_from(here: str, path: str) -> str:
    """The path from `here`, or from the root for a file outside it: never one that climbs."""
    if is_url(path):
        return name_in(path)
    whole = os.path.join(os.path.normpath(os.path.join(here, path)), "")
    return with_slashes(os.path.splitdrive(whole.removeprefix(here))[1]).strip("/")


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
            status = os.lstat(item.path)
            is_elsewhere = stat.S_ISLNK(status.st_mode) or (
                stat.S_ISDIR(status.st_mode) and (is_named or _is_junction(status))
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


def _is_junction(status: os.stat_result) -> bool:
    """Windows' other kind of link to a folder."""
    return bool(getattr(status, "st_reparse_tag", 0))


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
