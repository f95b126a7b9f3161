"""The plan of `verify`: pair each file of the source with the output that is to outlive it."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH109, PTH112, PTH114, PTH115, PTH116, PTH118, PTH120

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePath

from imgcomp.api.model_files import ModelFinder
from imgcomp.batch.jobs.decoding import DecodeSettings, plan_decoding
from imgcomp.batch.tasks import Task, TaskRun, Tasks
from imgcomp.errors import Error, OptionError
from imgcomp.formats.names import (
    CONTAINER_SUFFIX,
    add_folders_above,
    base_name,
    is_pack_name,
    is_reserved_name,
)
from imgcomp.formats.urls import is_url, shown
from imgcomp.images import is_image_name
from imgcomp.inputs.holder import identity
from imgcomp.inputs.item import Input, Kind
from imgcomp.inputs.walk import Packs, Selection, find_inputs

_MOST_LINKS = 40  # the system follows no more
_ANY_FOLDER = "restored"


def plan_verification(selection: Selection, source: str | None) -> TaskRun:
    """With a source, every file of it gets a task, or an error if nothing holds it."""
    found = (
        Task(replace(item, kind=Kind.UNREADABLE) if item.kind is Kind.FLAWED else item)
        for item in find_inputs(selection, [source] if source else [], packs=Packs.ALL)
    )
    if source is None:
        return Tasks(found)
    if is_pack_name(shown(source)) and not os.path.isdir(source):
        raise OptionError("--source takes a folder or an archive, not a pack")
    archives = [
        path
        for path in selection.arguments
        if is_pack_name(shown(path)) or (os.path.isdir(path) and not is_in_place([path], source))
    ]
    for archive in archives:
        if depends_on(archive, real_location(source)):
            why = "it lies there, or a link to it does"
            raise Error(f"{shown(archive)} would go with {shown(source)}: {why}")
    tasks = list(found)
    originals = find_inputs(Selection([source], None, selection.exclude), selection.arguments)
    unheld = list(_pair(tasks, originals, source, is_in_place(selection.arguments, source)))
    reported = {task.input.path for task in tasks if not task.input.is_file}
    refused = (task for archive in archives for task in _refused(archive, selection))
    return [*tasks, *unheld, *(task for task in refused if task.input.path not in reported)]


def is_in_place(arguments: Sequence[str], source: str) -> bool:
    """Whether the source is an input too, whose images were encoded beside themselves."""
    return any(
        os.path.isdir(path) and os.path.realpath(path) == os.path.realpath(source)
        for path in arguments
    )


def real_location(source: str) -> str:
    return shown(source) if is_url(source) else os.path.realpath(source)


def depends_on(path: str, folder: str) -> bool:
    """Whether deleting `folder`, a `real_location`, takes `path` or any link on the way to it."""
    if is_url(path) or is_url(folder):
        return f"{shown(path)}/".startswith(folder.removesuffix("/") + "/")
    reached, ahead, links = "", [*reversed(PurePath(os.getcwd(), path).parts)], 0
    while ahead:
        step = os.path.normpath(os.path.join(reached, ahead.pop()))
        try:
            target = os.readlink(step)  # unlike `islink`, it knows Windows' junctions
        except (OSError, ValueError):
            reached = step
            continue
        if _lies_in(reached, folder) or (links := links + 1) > _MOST_LINKS:
            return True
        ahead += reversed(PurePath(target).parts)
    return _lies_in(reached, folder)


def _lies_in(path: str, folder: str) -> bool:
    """A disk may take several spellings as one, so `folder` is also known by its identity."""
    own = _identity_of(folder)
    while path != folder and not (own and _identity_of(path) == own):
        if path == (path := os.path.dirname(path)):
            return False
    return True


def _identity_of(path: str) -> int:
    try:
        return identity(os.stat(path))
    except (OSError, ValueError):
        return 0


def _pair(
    tasks: list[Task], originals: Iterator[Input], source: str, in_place: bool
) -> Iterator[Task]:
    """Gives `tasks` their originals, and yields a task for each original that is left."""
    files = [task for task in tasks if task.input.is_file]
    packed = {task.input.name: task for task in files if task.input.member is not None}
    loose = [task for task in files if task.input.member is None]
    by_name = {base_name(task.input.path): task for task in loose if task.input.folder is None}
    by_name |= {task.input.name: task for task in loose}
    depends = partial(depends_on, folder=real_location(source))
    cached_depends, real = cache(depends), cache(os.path.realpath)

    def would_go(item: Input) -> bool:
        path = item.member.pack if item.member else item.path
        if item.member or not item.is_file:
            return cached_depends(path)
        return depends(path) if os.path.islink(path) else cached_depends(os.path.dirname(path))

    def is_beside(item: Input, original: Input) -> bool:
        folders = {real(os.path.dirname(path) or ".") for path in (item.path, original.path)}
        return item.member is None and len(folders) == 1 and not os.path.islink(item.path)

    folders: set[str] = set()
    for item in (task.input for task in tasks):
        is_kept_folder = item.kind is Kind.EMPTY_FOLDER and not would_go(item)
        add_folders_above(item.name + "/" * is_kept_folder, folders)
    for original in originals:
        name = original.name
        if original.kind is Kind.EMPTY_FOLDER:
            if name and name not in folders and not in_place:
                yield _failed(original, "this empty folder of the source has no counterpart")
        elif not original.is_file:
            yield Task(original)
        elif holder := packed.get(name) or by_name.get(name + CONTAINER_SUFFIX):
            if would_go(holder.input) and not (in_place and is_beside(holder.input, original)):
                yield _failed(original, f"its copy {holder.input.path} would go with the source")
            holder.original = original
        elif in_place and not is_image_name(original.path):
            continue  # it stays where it is
        elif (
            not (holder := by_name.get(name))
            or is_reserved_name(name)
            or (would_go(holder.input) and is_beside(holder.input, original))
        ):
            yield _failed(original, "this source file has no encoded or copied counterpart")
        elif would_go(holder.input):
            yield _failed(original, f"its copy {holder.input.path} would go with the source")
        else:
            holder.original = original


def _refused(archive: str, selection: Selection) -> Iterator[Task]:
    """What `decode` would refuse for its name alone."""
    try:
        planned = plan_decoding(
            Selection([archive], None, selection.exclude),
            _ANY_FOLDER,
            DecodeSettings(ModelFinder()),
            asks_disk=False,
        )
    except OptionError as error:
        yield _failed(Input(shown(archive), ""), f"decode would refuse it: {error}")
    else:
        yield from (Task(task.input) for task in planned if task.input.kind is Kind.UNREADABLE)


def _failed(item: Input, reason: str) -> Task:
    return Task(replace(item, kind=Kind.UNREADABLE, reason=reason))
