"""The files inside a pack, as inputs."""

import os
from collections.abc import Iterator
from dataclasses import replace

from imgcomp.errors import DamagedFileError, Error
from imgcomp.formats.container import Section
from imgcomp.formats.fields import Buffer
from imgcomp.formats.pack import records
from imgcomp.formats.pack.names import is_safe_name
from imgcomp.formats.pack.reader import LOST, PackReader
from imgcomp.inputs.item import Input, Kind, Member, identity, shared_reader, stamp_of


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
    for number, name in enumerate(names):
        item = _member(reader, number, f"{pack.path}/{name}", prefix + name, pack.path)
        if not is_safe_name(name):
            item.kind, item.reason = Kind.UNREADABLE, "its name leads out of the pack"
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
    return _member(reader, number, named.path, named.name, None)


def reader_of(member: Member) -> PackReader:
    return member.reader


def sections_of(member: Member) -> dict[Section, Buffer]:
    reader = reader_of(member)
    return records.image_sections(reader.record(member.number), reader.catalogue.model_id)


def _member(reader: PackReader, number: int, path: str, name: str, folder: str | None) -> Input:
    kind, status = reader.kind(number), reader.status
    item = Input(path, name, folder, size=records.framed_size(reader.heads[number]))
    item.identity, item.mode = identity(status), status.st_mode & 0o666
    item.member = Member(reader.path, stamp_of(status), number, kind.is_image)
    if not reader.offsets[number]:
        item.kind, item.reason = Kind.UNREADABLE, LOST
    elif kind is records.Kind.ABSENT:
        item.kind, item.reason = Kind.SKIPPED, "the pack has only its name: it failed, or was lost"
    elif kind is records.Kind.FOLDER:
        item.kind = Kind.EMPTY_FOLDER
    return item
