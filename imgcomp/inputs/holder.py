"""A file that holds others, a pack or an archive, on disk or behind a URL."""

import os
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from imgcomp.formats.remote import Remote
from imgcomp.formats.urls import is_url
from imgcomp.permissions import NEW_FOLDER, Access, Gate, access_of, new_file_access

Stamp = tuple[int, int, int]


class Holder(NamedTuple):
    location: str  # a path from the root, or a URL with its credentials
    stamp: Stamp  # tells it from a later file of the same name
    identity: int
    access: Access
    mtime_ns: int | None

    @classmethod
    def at(cls, location: str) -> "Holder":
        if is_url(location):
            facts = Remote(location).required_facts()
            stamp = 0, facts.size or 0, zlib.crc32(facts.version.encode())
            return cls(location, stamp, hash(location), new_file_access(), facts.mtime_ns)
        status = os.stat(location := os.path.abspath(location))  # noqa: PTH100, PTH116
        stamp = stamp_of(status)
        return cls(location, stamp, identity(status), access_of(location), status.st_mtime_ns)


class HeldPermissions:
    """Those of the files in a holder. `widest` is the holder's mode as its files would have it."""

    def __init__(self, holder: Holder, widest: int) -> None:
        self._own = own = holder.access
        gates = own.gates
        if widest & ~own.mode & 0o044:
            # It is more private than its files explain, so it counts as a closed folder.
            gates |= {Gate(holder.stamp[0], own.mode >> 2 & 0o111, own.group)}
        self.new_folder = NEW_FOLDER._replace(gates=gates)

    def of(
        self, mode: int | None, folder_modes: Sequence[int], depth: int
    ) -> tuple[Access, tuple[Access, ...]]:
        """A file's, and those of the `depth` folders above it."""
        group, gates = self._own.group, self.new_folder.gates
        higher = max(len(folder_modes) - depth, 0)
        for folder_mode in set(folder_modes[:higher]):
            gates = Access(folder_mode, group, gates).gates_inside()
        folders = [self.new_folder] * (depth - len(folder_modes))
        for folder_mode in folder_modes[higher:]:
            folders.append(Access(folder_mode, group, gates))
            gates = folders[-1].gates_inside()
        return Access(self._own.mode & 0o666 if mode is None else mode, group, gates), (*folders,)


def identity(status: os.stat_result) -> int:
    """The same number for every path to one file; 0 on a drive that does not number its files."""
    return status.st_ino and status.st_ino << 64 | status.st_dev


def stamp_of(status: os.stat_result) -> Stamp:
    """The same on every machine that shares the file."""
    return status.st_ino, status.st_size, status.st_mtime_ns
