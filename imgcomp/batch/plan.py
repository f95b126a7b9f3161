"""Decide where each input's output goes, before any work."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH112, PTH118, PTH120

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from imgcomp.batch.inputs import STANDARD_STREAM, Input, Selection, find_inputs
from imgcomp.batch.names import PACK_SUFFIX, is_pack_name
from imgcomp.errors import OptionError


class Place(Enum):
    BESIDE = auto()
    FOLDER = auto()
    FILE = auto()
    STREAM = auto()


@dataclass(slots=True)
class Task:
    """`output` is the whole path for a file or stream; else the job may add a suffix to it."""

    input: Input
    output: str = ""
    place: Place = Place.BESIDE
    output_folder: str = ""
    taken_suffixes: tuple[str, ...] = ()  # with one of these, its name would be another file's
    original: Input | None = None  # the source file that verification compares with

    @property
    def carries(self) -> bool:
        """Whether a file that is not for the codec is copied along."""
        return self.place is Place.FOLDER and self.input.folder is not None

    def output_with(self, suffix: str) -> str:
        return self.output if self.place in (Place.FILE, Place.STREAM) else self.output + suffix


def choose_place(selection: Selection, output: str | None) -> Place:
    if output is None:
        return Place.STREAM if selection.is_standard_input else Place.BESIDE
    if not output:
        raise OptionError("-o needs a name")
    if is_pack_name(output):
        raise OptionError(f"this release cannot write packs ({PACK_SUFFIX}); give -o a folder")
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
    place = choose_place(selection, output)
    output = output or STANDARD_STREAM
    if place in (Place.FILE, Place.STREAM):
        return [
            Task(item, output, place, os.path.dirname(output)) for item in find_inputs(selection)
        ]
    real = cache(os.path.realpath)
    # Keyed so that a file which is reached twice, as in the output of `find`, counts once.
    tasks: dict[tuple[str, object], Task] = {}
    for item in find_inputs(selection, [output] if place is Place.FOLDER else []):
        if place is Place.BESIDE or (item.folder and real(item.folder) == real(output)):
            folder, name = os.path.split(item.path)
            task = Task(item, rename(item.path), Place.BESIDE, item.folder or folder)
            tasks.setdefault((name, real(folder)), task)
        else:
            task = Task(item, os.path.join(output, rename(item.name)), place, output)
            tasks.setdefault((item.name, item.identity or item.path), task)
    return list(tasks.values())


def find_rivals(tasks: Iterable[Task]) -> list[Task]:
    """The tasks whose outputs are equal, or would be if one gained a suffix."""
    files = [task for task in tasks if task.input.is_file]
    counts = Counter(task.output for task in files)
    contested = {output for output, count in counts.items() if count > 1}
    for output in counts:
        if (stem := output.rpartition(".")[0]) in counts:
            contested |= {stem, output}
    return [task for task in files if task.output in contested]


def refuse_collisions(rivals: Iterable[Task], final_output: Callable[[Task], str]) -> None:
    owners: dict[str, Task] = {}
    for task in rivals:
        output = final_output(task)
        if (first := owners.setdefault(output, task)) is not task:
            raise OptionError(
                f"{first.input.path} and {task.input.path} would both be written to {output}; "
                "leave one out with --exclude, or give them separate outputs"
            )
