"""Decide where each input's output goes, before any work."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH110, PTH112, PTH116, PTH118, PTH120

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from imgcomp.batch.tasks import Place, Task, TaskRun
from imgcomp.errors import OptionError
from imgcomp.formats.names import PACK_SUFFIX, PARTIAL_SUFFIX, is_pack_name, pack_in
from imgcomp.inputs.item import STANDARD_STREAM, Input, identity
from imgcomp.inputs.walk import Packs, Selection, find_inputs


def choose_place(selection: Selection, output: str | None, *, may_pack: bool = False) -> Place:
    if output is None:
        return Place.STREAM if selection.is_standard_input else Place.BESIDE
    if not output:
        raise OptionError("-o needs a name")
    if is_pack_name(output):
        if not may_pack:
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


def plan_tasks(
    selection: Selection, output: str | None, rename: Callable[[str], str] = str
) -> list[Task]:
    """One task for each input. `rename` gives an output's name from the input's."""
    return list(each_task(selection, output, choose_place(selection, output), rename))


def each_task(
    selection: Selection,
    output: str | None,
    place: Place,
    rename: Callable[[str], str] = str,
    *,
    packs: Packs = Packs.NAMED,
) -> Iterator[Task]:
    output = output or STANDARD_STREAM
    items = find_inputs(selection, [output] if place is Place.FOLDER else [], packs=packs)
    if place in (Place.FILE, Place.STREAM):
        yield from (Task(item, output, place, os.path.dirname(output)) for item in items)
        return
    real = cache(os.path.realpath)
    own = _identities(output, output + PARTIAL_SUFFIX) if place is Place.PACK else set()
    seen: set[str] = set()  # a file that is reached twice, as in the output of `find`, counts once
    for item in items:
        key = f"{item.identity or item.path}/{item.name}"
        if item.identity in own:
            if item.member is not None:
                raise OptionError(f"{output} is an input, and an input is never changed")
            continue
        if place is Place.PACK:
            task = Task(item, item.name, place, output)
        elif item.member is not None:
            task = _member_task(item, output, place)
        elif place is Place.BESIDE or (item.folder and real(item.folder) == real(output)):
            folder, name = os.path.split(item.path)
            task = Task(item, rename(item.path), Place.BESIDE, item.folder or folder)
            key = f"{real(folder)}/{name}"
        else:
            task = Task(item, os.path.join(output, rename(item.name)), place, output)
        if key not in seen:
            seen.add(key)
            yield task


def _member_task(item: Input, output: str, place: Place) -> Task:
    """Beside `set.imgp`, its files go in the folder `set`."""
    if place is Place.BESIDE:
        pack = item.folder or pack_in(item.path) or ""
        output = pack[: -len(PACK_SUFFIX)]
        item.name = item.path[len(pack) + 1 :]
    return Task(item, os.path.join(output, item.name), Place.FOLDER, output)


def _identities(*paths: str) -> set[int]:
    return {identity(os.stat(path)) for path in paths if os.path.exists(path)}


def find_rivals(tasks: TaskRun) -> list[Task]:
    """The tasks whose outputs are equal, or would be if one gained a suffix."""
    counts = Counter(task.output for task in tasks if task.input.is_file)
    contested = {output for output, count in counts.items() if count > 1}
    for output in counts:
        if (stem := output.rpartition(".")[0]) in counts:
            contested |= {stem, output}
    if not contested:
        return []
    return [task for task in tasks if task.input.is_file and task.output in contested]


def refuse_collisions(rivals: Iterable[Task], final_output: Callable[[Task], str]) -> None:
    owners: dict[str, Task] = {}
    for task in rivals:
        output = final_output(task)
        if (first := owners.setdefault(output, task)) is not task:
            raise OptionError(
                f"{first.input.path} and {task.input.path} would both be written to {output}; "
                "leave one out with --exclude, or give them separate outputs"
            )
