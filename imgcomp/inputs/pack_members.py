"""The files inside a pack, as inputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from imgcomp.errors import DamagedFileError, InputError
from imgcomp.formats.names import PACK_SUFFIX
from imgcomp.formats.pack import records
from imgcomp.formats.pack.details import pack_mode
from imgcomp.formats.pack.frames import framed_size
from imgcomp.formats.pack.reader import LOST, PackReader
from imgcomp.inputs.holder import HeldPermissions, Holder
from imgcomp.inputs.item import Input, Kind, Member, shared_reader


def members_of(pack: Input, holder: Holder) -> Iterator[Input]:
    """Those of a pack that has a name go in a folder of that name, less the suffix."""
    reader = shared_reader(holder.location, holder.stamp)
    prefix = pack.name and pack.name[: -len(PACK_SUFFIX)] + "/"
    if reader.faults:
        reason = f"{'; '.join(reader.faults)}; `imgcomp repair` writes a sound copy"
        yield replace(pack, kind=Kind.FLAWED, reason=reason)
    try:
        names = reader.names
    except DamagedFileError as error:
        yield replace(pack, kind=Kind.UNREADABLE, reason=f"{error}, so its files go by number")
        names = reader.numbered_names()
    members = _Members(reader, holder)
    for number, name in enumerate(names):
        item = members.item(
            number, f"{pack.path}/{name}", prefix + name, pack.path, name.count("/") + 1
        )
        item.folders = (*pack.folders, *item.folders) if prefix else item.folders
        yield item


def named_member(named: Input, holder: Holder, name: str) -> Input:
    """The file that a path such as `set.imgp/a.png` names."""
    reader = shared_reader(holder.location, holder.stamp)
    number = reader.number_of(name)
    if number is None or (reader.offsets[number] and reader.kind(number) <= records.Kind.FOLDER):
        raise InputError("the pack holds no such file")
    members = _Members(reader, holder)
    return members.item(number, named.path, named.name, None, named.name.count("/"))


class _Members:
    def __init__(self, reader: PackReader, holder: Holder) -> None:
        self._reader, self._holder = reader, holder
        permissions = HeldPermissions(holder, pack_mode(reader.details.traits))
        self._permissions, self._new_folder = cache(permissions.of), permissions.new_folder

    def item(self, number: int, path: str, name: str, folder: str | None, depth: int) -> Input:
        """It gets the permissions of the `depth` folders above it."""
        reader, holder = self._reader, self._holder
        kind, (traits, mtime_ns) = reader.kind(number), reader.details[number]
        item = Input(path, name, folder, size=framed_size(reader.heads[number]))
        item.identity = holder.identity
        item.access, item.folders = self._permissions(traits.mode, traits.folder_modes, depth)
        item.mtime_ns = holder.mtime_ns if traits.mode is None else mtime_ns
        item.member = Member(holder.location, holder.stamp, number, kind.is_image, folder is None)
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
