"""Decide where each input's output goes, before any work."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH110, PTH112, PTH116, PTH118, PTH120

import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain

from imgcomp import system
from imgcomp.batch.spellings import confused_paths, folded
from imgcomp.batch.tasks import Place, Task, TaskRun, Tasks
from imgcomp.errors import OptionError
from imgcomp.formats.names import (
    PACK_SUFFIX,
    PARTIAL_SUFFIX,
    UNSAFE_NAME,
    add_folders_above,
    base_name,
    is_archive_name,
    is_pack_name,
    is_safe_name,
    length_fault,
    pack_in,
    refuse_unsupported_output,
    windows_fault,
    without_container_suffix,
)
from imgcomp.formats.urls import is_url, shown
from imgcomp.inputs.holder import identity
from imgcomp.inputs.item import STANDARD_STREAM, Input, Kind
from imgcomp.inputs.walk import Packs, Selection, find_inputs


def choose_place(selection: Selection, output: str | None, holder: Place | None = None) -> Place:
    """`holder` is the command's way to put many files in one, if it has any."""
    if output is None:
        return Place.STREAM if selection.is_standard_input else Place.BESIDE
    if not output:
        raise OptionError("-o needs a name")
    source = shown(selection.arguments[0]) if selection.is_one_file else ""
    if is_archive_name(output) and not is_url(output):
        if is_archive_name(without_container_suffix(source)):
            return Place.FOLDER if os.path.isdir(output) else Place.FILE  # a copy of the one file
        if holder is Place.ARCHIVE:
            if selection.is_standard_input:
                raise OptionError("standard input has no name to use in an archive; give -o a file")
            return Place.ARCHIVE
    if not (holder is Place.PACK and is_pack_name(output)):
        refuse_unsupported_output(output)
    if is_pack_name(output):
        if holder is not Place.PACK:
            raise OptionError(f"only encode writes packs ({PACK_SUFFIX}); give -o another name")
        if selection.is_standard_input:
            raise OptionError("standard input has no name to use in a pack; give -o a file")
        return Place.PACK
    if output == STANDARD_STREAM:
        if not selection.is_one_file:
            raise OptionError("standard output (-o -) takes one file, not a folder or several")
        return Place.STREAM
    if selection.is_one_file and not (output.endswith(("/", os.sep)) or os.path.isdir(output)):
        return Place.FILE
    if selection.is_standard_input:
        raise OptionError("standard input has no name to use in a folder; give -o a file")
    if os.path.lexists(output.rstrip("/")) and not os.path.isdir(output):
        raise OptionError(f"the output must be a folder, but {output} is a file")
    return Place.FOLDER


def plan_tasks(selection: Selection, output: str | None) -> list[Task]:
    return list(each_task(selection, output, choose_place(selection, output)))


def each_task(
    selection: Selection,
    output: str | None,
    place: Place,
    rename: Callable[[str], str] = str,
    *,
    packs: Packs = Packs.NAMED,
) -> Iterator[Task]:
    """One for each input. `rename` gives an output's name from the input's."""
    output = system.with_slashes(output or STANDARD_STREAM)
    items = find_inputs(selection, [output] if place is Place.FOLDER else [], packs=packs)
    if place in (Place.FILE, Place.STREAM):
        yield from (Task(item, output, place, os.path.dirname(output)) for item in items)
        return
    real = cache(os.path.realpath)
    own = _identities(output, output + PARTIAL_SUFFIX) if place.is_holder else set()
    seen: set[str] = set()  # a file that is reached twice, as in the output of `find`, counts once
    for item in items:
        key = f"{item.identity or item.path}/{item.name}"
        if item.identity in own or (place.is_holder and output in (item.path, item.folder)):
            if item.is_held and item.path != output:
                raise OptionError(f"{output} is an input, and an input is never changed")
            continue
        if place is Place.BESIDE and item.is_held and (item.entry or is_url(item.path)):
            raise OptionError(f"nothing can be written beside {item.path}; give -o")
        if place.is_holder:
            is_renamed = place is Place.ARCHIVE and item.is_file and item.member is None
            task = Task(item, rename(item.name) if is_renamed else item.name, place, output)
            key = item.name + "/" if item.kind is Kind.EMPTY_FOLDER else key
        elif item.member is not None:
            task = _member_task(item, output, place)
        elif place is Place.BESIDE or (item.folder and real(item.folder) == real(output)):
            folder, name = os.path.split(item.path)
            path = rename(item.path) if item.is_file else item.path
            task = Task(item, path, Place.BESIDE, item.folder or folder)
            key = f"{real(folder)}/{name}"
        else:
            name = rename(item.name) if item.is_file else item.name
            task = Task(item, posixpath.join(output, name), place, output)
        if key not in seen:
            seen.add(key)
            yield checked(task, place, real)


def _member_task(item: Input, output: str, place: Place) -> Task:
    """Beside `set.imgp`, its files go in the folder `set`."""
    if place is Place.BESIDE:
        pack = item.folder or pack_in(item.path) or ""
        output = pack[: -len(PACK_SUFFIX)]
        item.name = item.path[len(pack) + 1 :]
    return Task(item, posixpath.join(output, item.name), Place.FOLDER, output)


def checked(task: Task, place: Place, real: Callable[[str], str] = os.path.realpath) -> Task:
    """Every planned path passes here. A bad one becomes its own task's error."""
    item = task.input
    if item.kind in (Kind.FILE, Kind.EMPTY_FOLDER) and (fault := _path_fault(task, place, real)):
        item.kind, item.reason = Kind.UNREADABLE, fault
    return task


def _path_fault(task: Task, place: Place, real: Callable[[str], str]) -> str | None:
    item, is_packed = task.input, place.is_holder
    if item.name and (is_packed or item.is_held) and not is_safe_name(item.name):
        return UNSAFE_NAME
    if system.IS_WINDOWS and not is_packed:
        # The folders of a file on disk are there already, but its output has another name.
        own = base_name(task.output) if item.is_file else ""
        if fault := windows_fault(item.name if item.is_held else own):
            return fault
    if item.is_held and not is_packed:
        root = task.output_folder
        if place is Place.BESIDE and not is_safe_name(base_name(root)):
            return "the pack's name gives no folder to decode to; rename the pack, or give -o"
        folder = task.output if item.kind is Kind.EMPTY_FOLDER else os.path.dirname(task.output)
        is_inside = (real(folder) + os.sep).startswith(os.path.join(real(root), ""))
        if not is_inside and os.path.isdir(root):
            return f"a link in {root} leads its path out of that folder"
    return length_fault(task.output)


def _identities(*paths: str) -> set[int]:
    return {identity(os.stat(path)) for path in paths if os.path.exists(path)} - {0}


def find_rivals(tasks: TaskRun) -> list[Task]:
    """The tasks whose outputs are equal but for case, or would be if one gained a suffix.

    A folder of the output that is such a rival comes as a task of its own, after the files.
    """
    counts: Counter[str] = Counter()
    folders: set[str] = set()
    for task in tasks:
        if task.input.is_file:
            counts[folded(task.output)] += 1
            add_folders_above(task.output, folders)
        elif task.input.kind is Kind.EMPTY_FOLDER:
            add_folders_above(task.output + "/", folders)
    folder_keys = set(map(folded, folders))
    contested = {key for key, count in counts.items() if count > 1 or key in folder_keys}
    for key in chain(counts, folder_keys):
        if (stem := key.rpartition(".")[0]) in counts:
            contested |= {stem, key}
    if not contested:
        return []
    rivals = [task for task in tasks if task.input.is_file and folded(task.output) in contested]
    return rivals + [
        replace(rivals[0], input=Input(folder, "", kind=Kind.EMPTY_FOLDER), output=folder)
        for folder in sorted(folders)
        if folded(folder) in contested
    ]


def refuse_collisions(
    rivals: Iterable[Task], final_output: Callable[[Task], str], *, asks_disk: bool = True
) -> list[Task]:
    """Equal outputs raise. One that only its disk takes for another fails, and is returned."""
    owners: dict[str, Task] = {}
    for task in rivals:
        is_folder = not task.input.is_file
        output = task.output if is_folder and not task.place.is_holder else final_output(task)
        if (first := owners.setdefault(output, task)) is not task:
            other = "a folder" if is_folder else task.input.path
            raise OptionError(
                f"{first.input.path} and {other} would both be written to {output}; "
                "leave one out with --exclude, or give them separate outputs"
            )
    on_disk = (
        path for path, task in owners.items() if task.input.is_file and not task.place.is_holder
    )
    failed = []
    for path, earlier in confused_paths(on_disk if asks_disk else ()):
        failed.append(task := owners[path])
        task.input.kind = Kind.UNREADABLE
        task.input.reason = (
            f"this disk takes {path} and {earlier} for one name; write this file elsewhere"
        )
    return failed


def with_failures(tasks: Tasks, failed: list[Task]) -> Tasks:
    """`failed` are changed copies of some of `tasks`."""
    by_paths = {(task.input.path, task.output): task for task in failed}
    if not by_paths:
        return tasks
    return Tasks(by_paths.get((task.input.path, task.output), task) for task in tasks)
