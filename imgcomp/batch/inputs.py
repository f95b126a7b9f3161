"""Turn arguments, file lists and folders into a flat run of inputs."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH100, PTH109, PTH112, PTH116, PTH118, PTH119, PTH120, PTH123, PTH208

import codecs
import io
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO

from imgcomp.atomic import is_partial_name
from imgcomp.batch.names import matches
from imgcomp.errors import OptionError

STANDARD_STREAM = "-"


class Kind(Enum):
    FILE = auto()
    EMPTY_FOLDER = auto()
    SKIPPED = auto()
    UNREADABLE = auto()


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

    @property
    def is_file(self) -> bool:
        return self.kind is Kind.FILE

    @property
    def source(self) -> Path | bytes:
        return Path(self.path) if self.data is None else self.data

    def open(self) -> BinaryIO:
        return open(self.path, "rb") if self.data is None else io.BytesIO(self.data)

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def matches(self, globs: Sequence[str]) -> bool:
        return matches(self.path, self.path if self.folder is None else self.name, globs)


@dataclass(frozen=True)
class Selection:
    """The inputs as the user gave them."""

    arguments: Sequence[str] = ()
    listed: Sequence[str] | None = None
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.arguments and self.listed is None:
            raise OptionError("give an input, or --files-from")
        if STANDARD_STREAM in self.arguments and not self.is_one_file:
            raise OptionError("standard input (-) must be the only input")

    @property
    def is_standard_input(self) -> bool:
        return STANDARD_STREAM in self.arguments

    @property
    def is_one_file(self) -> bool:
        if self.listed is not None or len(self.arguments) != 1:
            return False
        return self.is_standard_input or not os.path.isdir(self.arguments[0])


def identity(status: os.stat_result) -> int:
    """The same number for every path to one file."""
    return status.st_dev << 64 | status.st_ino


def read_list(path: str, null_separated: bool) -> list[str]:
    try:
        data = sys.stdin.buffer.read() if path == STANDARD_STREAM else Path(path).read_bytes()
    except OSError as error:
        raise OptionError(f"cannot read the list {path}: {error.strerror}") from error
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise OptionError(f"the list {path} is in UTF-16; save it as UTF-8")
    if b"\0" in data and not null_separated:
        raise OptionError(f"the list {path} holds NUL bytes; give -0 if they separate its names")
    data = data.removeprefix(codecs.BOM_UTF8)
    if null_separated:
        return [os.fsdecode(name) for name in data.split(b"\0") if name]
    return [os.fsdecode(line) for line in data.splitlines() if line.strip()]


def find_inputs(selection: Selection, avoid: Sequence[str] = ()) -> Iterator[Input]:
    """Inputs in a repeatable order. A walk does not enter the folders in `avoid`."""
    if selection.is_standard_input:
        data = sys.stdin.buffer.read()
        yield Input(STANDARD_STREAM, STANDARD_STREAM, size=len(data), data=data)
        return
    avoided = {os.path.realpath(folder) for folder in avoid}
    here = os.path.join(os.getcwd(), "")
    named = [(path, _argument_name(path, here, selection)) for path in selection.arguments]
    for path, name in named:
        yield from _expand(Input(path, name), selection.exclude, avoided)
    for path in selection.listed or ():
        yield from _expand(Input(path, _path_from(here, path)), selection.exclude, avoided)


def _argument_name(path: str, here: str, selection: Selection) -> str:
    if os.path.isdir(path):
        return ""
    if selection.is_one_file or not os.path.abspath(path).startswith(here):
        return os.path.basename(path)
    return _path_from(here, path)


def _path_from(here: str, path: str) -> str:
    """The path from `here`, or from the root for a file outside it: never one that climbs."""
    whole = os.path.join(os.path.normpath(os.path.join(here, path)), "")
    return os.path.splitdrive(whole.removeprefix(here))[1].replace(os.sep, "/").strip("/")


def _expand(named: Input, exclude: Sequence[str], avoided: set[str]) -> Iterator[Input]:
    # Each entry carries the real paths of the folders above it, by which a loop shows.
    pending: list[tuple[Input, tuple[str, ...]]] = [(named, ())]
    while pending:
        item, above = pending.pop()
        if exclude and item.name and item.matches(exclude):
            continue
        try:
            status = os.stat(item.path)
            if not stat.S_ISDIR(status.st_mode):
                yield _as_file(item, status)
                continue
            real = os.path.join(os.path.realpath(item.path), "")
            if above and os.path.dirname(real) in avoided:
                continue
            if any(folder.startswith(real) for folder in above):
                item.kind, item.reason = Kind.SKIPPED, "a link back to a folder that holds it"
                yield item
            elif children := _children(item, named.path):
                chain = (*above, real)
                pending += [(child, chain) for child in reversed(children)]
            else:
                item.kind = Kind.EMPTY_FOLDER
                yield item
        except OSError as error:
            item.kind, item.reason = Kind.UNREADABLE, f"cannot read it: {error.strerror}"
            yield item


def _children(parent: Input, folder: str) -> list[Input]:
    path = parent.path.rstrip("/") + "/"
    prefix = parent.name and parent.name + "/"
    names = sorted(name for name in os.listdir(parent.path) if not is_partial_name(name))
    return [Input(path + name, prefix + name, folder) for name in names]


def _as_file(item: Input, status: os.stat_result) -> Input:
    item.size, item.identity = status.st_size, identity(status)
    if stat.S_ISFIFO(status.st_mode) and item.folder is None:
        item.data = item.read()
        item.size = len(item.data)
    elif not stat.S_ISREG(status.st_mode):
        item.kind = Kind.UNREADABLE if item.folder is None else Kind.SKIPPED
        item.reason = "not a regular file"
    return item
