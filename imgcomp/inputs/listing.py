"""The files of an archive or below a URL, as inputs.

The whole list is read first: a name can be judged only beside all the others.
"""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from imgcomp.errors import DamagedFileError
from imgcomp.formats.names import (
    UNSAFE_NAME,
    base_name,
    folders_above,
    is_kept_model_name,
    is_safe_name,
)
from imgcomp.formats.pack.details import Traits, pack_mode
from imgcomp.formats.pack.name_list import LONGEST_NAME
from imgcomp.images.extensions import is_image_name
from imgcomp.inputs.entry import Entry, Store
from imgcomp.inputs.holder import HeldPermissions, Holder
from imgcomp.inputs.item import Input, Kind
from imgcomp.inputs.sidecars import (
    may_be_read,
    may_be_renamed,
    read_suffixes,
    sidecar_name,
    stem_of,
    stems,
)
from imgcomp.permissions import NEW_FOLDER

_REPEATED = "the archive holds several files of this name, and which is meant is not known"
_CHUNK = 1024


class Row(NamedTuple):
    name: str
    place: Any
    size: int
    mode: int | None
    mtime_ns: int | None
    is_folder: bool = False
    fault: str | None = None


class Listing:
    """`damage` says why the list ended early, if it did."""

    def __init__(self, store: Store, holder: Holder, rows: Iterable[Row]) -> None:
        self._store, self._holder = store, holder
        self.damage: str | None = None
        self._chunks: list[bytes] = []  # as pickles, which take a sixth of the room
        self._repeated: set[str] = set()
        self._folder_modes: dict[str, int] = {}
        self._not_images: list[str] = []
        self._sidecars: dict[str, Entry] = {}
        traits = [Traits(mode=mode) for mode in self._read(rows)]
        widest = pack_mode([*traits, Traits(folder_modes=(*self._folder_modes.values(),))])
        self._permissions = lru_cache(HeldPermissions(holder, widest).of)
        self._modes_above = lru_cache(self._folder_modes_of)

    def rows(self) -> Iterator[Row]:
        return (Row(*row) for chunk in self._chunks for row in pickle.loads(chunk))

    def inputs(self, whole: Input) -> Iterator[Input]:
        """`whole` is the archive or the prefix, as it was named."""
        path, prefix = whole.path.rstrip("/"), whole.name and whole.name + "/"
        for row in self.rows():
            yield self.input(row, Input(f"{path}/{row.name}", prefix + row.name, whole.path))
        if self.damage is not None:
            yield replace(whole, kind=Kind.UNREADABLE, reason=self.damage)

    def input(self, row: Row, item: Input) -> Input:
        """Fill in `item`, which has its path and its name."""
        if fault := row.fault or (_REPEATED if row.name in self._repeated else None):
            item.kind, item.reason = Kind.UNREADABLE, fault
            return item
        modes = self._modes_above(row.name.rpartition("/")[0])
        depth = item.name.count("/") + (item.folder is not None)
        mode = NEW_FOLDER.mode if row.is_folder and row.mode is None else row.mode
        item.access, item.folders = self._permissions(mode, modes, depth)
        item.identity = self._holder.identity
        item.mtime_ns = self._holder.mtime_ns if row.mtime_ns is None else row.mtime_ns
        item.kind = Kind.EMPTY_FOLDER if row.is_folder else Kind.FILE
        item.size, item.entry = row.size, self._entry(row)
        return item

    def _read(self, rows: Iterable[Row]) -> set[int | None]:
        """Returns the files' modes."""
        names: set[str] = set()
        modes: set[int | None] = set()
        chunk: list[tuple[Any, ...]] = []
        try:
            for row in map(_checked, rows):
                if row.is_folder and (not row.name or row.name in self._folder_modes):
                    continue
                if row.is_folder:
                    self._folder_modes[row.name] = NEW_FOLDER.mode if row.mode is None else row.mode
                else:
                    (self._repeated if row.name in names else names).add(row.name)
                    modes.add(row.mode)
                    self._note(row)
                chunk.append(row[:])
                if len(chunk) == _CHUNK:
                    self._chunks.append(pickle.dumps(chunk))
                    chunk = []
        except DamagedFileError as error:
            self.damage = str(error)
        self._chunks.append(pickle.dumps(chunk))
        return modes

    def _note(self, row: Row) -> None:
        """What the jobs of other files may need to know of this one."""
        if row.fault is not None:
            return
        if not is_image_name(row.name):
            self._not_images.append(row.name)
        if may_be_read(row.name):
            self._sidecars[row.name] = Entry(self._store, row.place, row.size)
        elif is_kept_model_name(row.name):
            self._store.models[base_name(row.name)] = Entry(self._store, row.place, row.size)

    def _entry(self, row: Row) -> Entry:
        name, neighbours = row.name, None
        if self._sidecars:
            wanted = ((suffix, sidecar_name(name, suffix)) for suffix in read_suffixes(name))
            found = ((end, self._sidecars.get(key)) for end, key in wanted if key != name)
            neighbours = {end: entry for end, entry in found if entry is not None}
        has_sidecar = may_be_renamed(name) and stem_of(name) in self._stems
        return Entry(self._store, row.place, row.size, has_sidecar, neighbours or None)

    @cached_property
    def _stems(self) -> set[str]:
        return stems(self._not_images)

    def _folder_modes_of(self, folder: str) -> tuple[int, ...]:
        """From the top down."""
        above = reversed([*folders_above(folder + "/")])
        return tuple(self._folder_modes.get(path, NEW_FOLDER.mode) for path in above)


def _checked(row: Row) -> Row:
    """`./a.png` is how tar names the files of the working directory."""
    name = row.name
    if not is_safe_name(name) and not name.startswith("/"):
        name = "/".join(part for part in name.split("/") if part not in ("", "."))
        row = row._replace(name=name if name or row.is_folder else row.name)
    if len(name) > LONGEST_NAME:
        return row._replace(name=name[:100] + "...", fault="its name is too long", is_folder=False)
    if is_safe_name(name) or (row.is_folder and not name):
        return row
    return row._replace(fault=UNSAFE_NAME, is_folder=False)
