"""Who may read an output: nobody who could not read its source.

A file is guarded by its own mode and by the closed folders on the way to it, its *gates*. Where a
source lies behind a gate and its output does not, the output's own mode must do the gate's work.
"""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH102, PTH112, PTH116, PTH120

import os
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, Self

from imgcomp.errors import OutputError, writing_fault
from imgcomp.system import MODE_BITS

EVERYONE, GROUP, OWNER = 0o777, 0o770, 0o700
_OTHERS_ENTER, _GROUP_ENTERS = stat.S_IXOTH, stat.S_IXGRP
_ALL_ENTER = _OTHERS_ENTER | _GROUP_ENTERS
_NO_GROUP = -1


class Gate(NamedTuple):
    """A folder that shuts out its group or others."""

    inode: int  # 0 for a folder in a pack
    mode: int
    group: int


class Access(NamedTuple):
    """The permissions of a source file or folder."""

    mode: int
    group: int = _NO_GROUP
    gates: frozenset[Gate] = frozenset()

    @classmethod
    def of(cls, status: os.stat_result, gates: frozenset[Gate] = frozenset()) -> Self:
        return cls(status.st_mode & MODE_BITS, status.st_gid, gates)

    def gates_inside(self, inode: int = 0) -> frozenset[Gate]:
        """The gates on the way to what this folder holds."""
        if self.mode & _ALL_ENTER == _ALL_ENTER:
            return self.gates
        return self.gates | {Gate(inode, self.mode, self.group)}

    def mode_in(self, destination: "Destination") -> int:
        """The mode for a copy. Gates that the source and the copy share play no part."""
        group, allowed, admitted = destination.group, EVERYONE, EVERYONE
        for gate in self.gates - destination.gates:
            entry = _regrouped(gate.mode, gate.group, group)
            allowed &= GROUP if entry & _GROUP_ENTERS else OWNER
        for gate in destination.gates - self.gates:
            if not gate.mode & _ALL_ENTER:
                admitted = OWNER
            elif not gate.mode & _OTHERS_ENTER and gate.group == group:
                admitted &= GROUP
        mode = _regrouped(self.mode, self.group, group)
        return mode & allowed if admitted & ~allowed else mode


NEW_FILE, NEW_FOLDER = Access(0o666), Access(0o777)  # for what has no source; the umask applies


class Destination(NamedTuple):
    """A folder, as the place for a new file."""

    group: int  # the one that a new file gets
    gates: frozenset[Gate]

    @classmethod
    def of(cls, status: os.stat_result, gates: frozenset[Gate]) -> Self:
        """`gates` are those above the folder."""
        inherits = sys.platform != "linux" or status.st_mode & stat.S_ISGID
        group = status.st_gid if inherits else os.getegid()
        return cls(group, Access.of(status, gates).gates_inside(status.st_ino))


def gates_above(path: str | os.PathLike[str]) -> frozenset[Gate]:
    """On the way to where `path` really lies, links followed."""
    gates: frozenset[Gate] = frozenset()
    path = os.path.realpath(path)
    while path != (path := os.path.dirname(path)):
        with suppress(OSError):
            gates = Access.of(status := os.stat(path), gates).gates_inside(status.st_ino)
    return gates


@cache
def new_file_access() -> Access:
    """For a source that has a time but no mode. The umask can be read only by setting it."""
    os.umask(umask := os.umask(0o077))
    return Access(NEW_FILE.mode & ~umask)


def modes_in(
    place: Destination, file: Access, folders: Sequence[Access]
) -> tuple[int, tuple[int, ...]]:
    """The mode for a copy of a file, and those for copies of the folders above it."""
    folder_modes = []
    for folder in folders:
        folder_modes.append(mode := folder.mode_in(place))
        place = place._replace(gates=Access(mode, place.group, place.gates).gates_inside())
    return file.mode_in(place), tuple(folder_modes)


def access_of(path: str) -> Access:
    return Access.of(os.stat(path), gates_above(path))


def destination_of(folder: str | os.PathLike[str]) -> Destination:
    return Destination.of(os.stat(folder), gates_above(folder))


def narrowest(sources: Iterable[Access]) -> Access:
    """For one output that shows something of all these files."""
    distinct = set(sources)
    groups = {source.group for source in distinct}
    group, mode = groups.pop() if len(groups) == 1 else _NO_GROUP, NEW_FILE.mode
    for source in distinct:
        mode &= _regrouped(source.mode, source.group, group) | OWNER
    return Access(mode, group, frozenset().union(*(source.gates for source in distinct)))


def mode_replacing(path: str | os.PathLike[str], group: int) -> int | None:
    """The widest mode for a file of this group that takes the place of `path`, if that exists."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return _regrouped(status.st_mode & MODE_BITS, status.st_gid, group)


def make_folder(
    folder: str, sources: Sequence[Access] = (), known: dict[str, Destination] | None = None
) -> Destination:
    """Also makes those above it. The last of `sources` is its own, and so on upwards.

    `known` remembers folders from call to call.
    """
    known = {} if known is None else known
    missing: list[str] = []
    path = folder.rstrip("/") or folder or "."
    try:
        while path not in known and not os.path.isdir(path) and path not in missing[-1:]:
            missing.append(path)
            path = os.path.dirname(path) or "."
        place = known[path] = known.get(path) or destination_of(path)
        for height, path in reversed(list(enumerate(missing, 1))):
            source = sources[-height] if height <= len(sources) else NEW_FOLDER
            try:
                os.mkdir(path, source.mode_in(place) | OWNER)
                place = Destination.of(os.stat(path), place.gates)
            except FileExistsError:  # another worker was first, or the name is `..`
                if not os.path.isdir(path):
                    raise
                place = destination_of(path)
            known[path] = place
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {writing_fault(error)}") from error
    return place


def _regrouped(mode: int, group: int, new_group: int) -> int:
    """Under another group, anyone may change class, so both classes get only what both had."""
    if group == new_group:
        return mode
    return mode & OWNER | (mode & mode >> 3 & 0o7) * 0o11
