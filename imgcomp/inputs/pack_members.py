"""The files inside a pack, as inputs."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from imgcomp.errors import DamagedFileError, Error
from imgcomp.formats.pack import records
from imgcomp.formats.pack.details import Traits, pack_mode
from imgcomp.formats.pack.frames import framed_size
from imgcomp.formats.pack.reader import LOST, PackReader
from imgcomp.inputs.item import Input, Kind, Member, identity, shared_reader, stamp_of
from imgcomp.permissions import NEW_FOLDER, Access, Gate, access_of


def members_of(pack: Input, prefix: str) -> Iterator[Input]:
    """`prefix` goes before each one's name."""
    try:
        reader = shared_reader(os.path.abspath(pack.path), stamp_of(os.stat(pack.path)))  # noqa: PTH100, PTH116
    except Error as error:
        yield replace(pack, kind=Kind.UNREADABLE, reason=str(error))
        return
    if reader.faults:
        reason = f"{'; '.join(reader.faults)}; `imgcomp repair` writes a sound copy"
        yield replace(pack, kind=Kind.FLAWED, reason=reason)
    try:
        names = reader.names
    except DamagedFileError as error:
        yield replace(pack, kind=Kind.UNREADABLE, reason=f"{error}, so its files go by number")
        names = reader.numbered_names()
    members = _Members(reader)
    for number, name in enumerate(names):
        item = members.item(
            number, f"{pack.path}/{name}", prefix + name, pack.path, name.count("/") + 1
        )
        item.folders = (*pack.folders, *item.folders) if prefix else item.folders
        yield item


def named_member(named: Input, pack: str) -> Input:
    """The file that a path such as `set.imgp/a.png` names."""
    try:
        reader = shared_reader(os.path.abspath(pack), stamp_of(os.stat(pack)))  # noqa: PTH100, PTH116
        number = reader.number_of(named.path[len(pack) + 1 :])
    except Error as error:
        return replace(named, kind=Kind.UNREADABLE, reason=str(error))
    if number is None or (reader.offsets[number] and reader.kind(number) <= records.Kind.FOLDER):
        return replace(named, kind=Kind.UNREADABLE, reason="the pack holds no such file")
    return _Members(reader).item(number, named.path, named.name, None, named.name.count("/"))


class _Members:
    def __init__(self, reader: PackReader) -> None:
        self._reader, status = reader, reader.status
        self._pack = access_of(reader.path)  # its mode may have changed since it was opened
        self._permissions = cache(self._permissions_of)
        gates = self._pack.gates
        if pack_mode(reader.details.traits) & ~self._pack.mode & 0o044:
            # The pack is more private than its files explain, so it counts as a closed folder.
            gates |= {Gate(status.st_ino, self._pack.mode >> 2 & 0o111, self._pack.group)}
        self._new_folder = NEW_FOLDER._replace(gates=gates)

    def item(self, number: int, path: str, name: str, folder: str | None, depth: int) -> Input:
        """It gets the permissions of the `depth` folders above it."""
        reader, status = self._reader, self._reader.status
        kind, (traits, mtime_ns) = reader.kind(number), reader.details[number]
        item = Input(path, name, folder, size=framed_size(reader.heads[number]))
        item.identity = identity(status)
        item.access, item.folders = self._permissions(traits, depth)
        item.mtime_ns = status.st_mtime_ns if traits.mode is None else mtime_ns
        item.member = Member(reader.path, stamp_of(status), number, kind.is_image)
        if not reader.offsets[number]:
            item.kind, item.reason = Kind.UNREADABLE, LOST
        elif kind is records.Kind.ABSENT:
            item.kind = Kind.SKIPPED
            item.reason = "the pack has only its name: it failed, or was lost"
        elif kind is records.Kind.FOLDER:
            item.kind = Kind.EMPTY_FOLDER
        if traits.mode is None and kind is records.Kind.FOLDER:
            item.access = self._new_folder
        return item

    def _permissions_of(self, traits: Traits, depth: int) -> tuple[Access, tuple[Access, ...]]:
        """Those of a file, and of the folders above it."""
        group, gates, modes = self._pack.group, self._new_folder.gates, traits.folder_modes
        higher = max(len(modes) - depth, 0)
        for mode in set(modes[:higher]):
            gates = Access(mode, group, gates).gates_inside()
        folders = [self._new_folder] * (depth - len(modes))
        for mode in modes[higher:]:
            folders.append(Access(mode, group, gates))
            gates = folders[-1].gates_inside()
        mode = self._pack.mode & 0o666 if traits.mode is None else traits.mode
        return Access(mode, group, gates), tuple(folders)
