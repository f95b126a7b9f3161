"""What a job is given: one input, and where its output goes."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import islice
from operator import attrgetter
from typing import Any

from imgcomp.formats.urls import is_url
from imgcomp.inputs.item import Input

_CHUNK = 1024


class Place(Enum):
    BESIDE = auto()
    FOLDER = auto()
    FILE = auto()
    STREAM = auto()
    PACK = auto()
    ARCHIVE = auto()

    @property
    def is_holder(self) -> bool:
        return self in (Place.PACK, Place.ARCHIVE)


@dataclass(slots=True)
class Task:
    """`output` is the whole path for a file or stream; else the job may add a suffix to it.

    For a pack or an archive it is the name inside it, and `output_folder` is that file.
    """

    input: Input
    output: str = ""
    place: Place = Place.BESIDE
    output_folder: str = ""
    taken_suffixes: tuple[str, ...] = ()  # with one of these, its name would be another file's
    original: Input | None = None  # the source file that verification compares with
    has_sidecar: bool = False
    packed_source: int | None = None  # the hash of the source that a resumed pack already holds

    @property
    def carries(self) -> bool:
        """Whether a file that is not for the codec is copied along."""
        return (
            self.place is Place.FOLDER or self.place.is_holder
        ) and self.input.folder is not None

    @property
    def written_path(self) -> str | None:
        """What its job writes to, if that is on a disk."""
        if self.place is Place.STREAM or is_url(self.output_folder):
            return None
        return self.output_folder if self.place.is_holder else self.output

    def output_with(self, suffix: str) -> str:
        return self.output if self.place in (Place.FILE, Place.STREAM) else self.output + suffix

    def __reduce__(self) -> tuple[Any, ...]:
        return Task, _fields_of(self)


_fields_of = attrgetter(*Task.__slots__)


class Tasks:
    """Tasks kept as pickles, since a million objects would take most of a gigabyte.

    Each pass over them makes new copies.
    """

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._chunks: list[bytes | list[Task]] = []
        self._count = 0
        pending = iter(tasks)
        while chunk := list(islice(pending, _CHUNK)):
            has_pipe = any(task.input.data is not None for task in chunk)  # which may be huge
            self._chunks.append(chunk if has_pipe else pickle.dumps(chunk))
            self._count += len(chunk)

    def __iter__(self) -> Iterator[Task]:
        for chunk in self._chunks:
            if isinstance(chunk, bytes):
                yield from pickle.loads(chunk)
            else:
                yield from (replace(task, input=replace(task.input)) for task in chunk)

    def __len__(self) -> int:
        return self._count


TaskRun = Tasks | list[Task]
