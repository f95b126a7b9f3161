"""What `--resume`, `--append` and `--force` make of a pack that is already there."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from imgcomp.api.container import Container
from imgcomp.api.pack_names import HeldNames
from imgcomp.batch.outputs.writer import same_bytes
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task, Tasks
from imgcomp.errors import Error, OutputError
from imgcomp.formats.blobs import chunks_of
from imgcomp.formats.pack.details import Details
from imgcomp.formats.pack.frames import framed_size
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Kind
from imgcomp.inputs.item import Kind as InputKind

_MOST_NAMED = 10


class Earlier(NamedTuple):
    """An intact record of a file, which an earlier run made."""

    reader: PackReader
    number: int

    @classmethod
    def find(cls, reader: PackReader | None, name: str) -> "Earlier | None":
        if reader is None or (number := reader.number_of(name)) is None:
            return None
        is_usable = reader.kind(number) > Kind.FOLDER and reader.is_intact(number)
        found = cls(reader, number) if is_usable else None
        return None if found and found.is_image and found._container.losses else found

    @property
    def details(self) -> Details:
        return self.reader.details[self.number]

    @property
    def is_image(self) -> bool:
        return self.reader.kind(self.number).is_image

    @property
    def source_hash(self) -> int | None:
        fingerprint = self._container.fingerprint if self.is_image else None
        return None if fingerprint is None else fingerprint.source

    @property
    def _container(self) -> Container:
        size = framed_size(self.reader.heads[self.number])
        return Container(self.reader.sections(self.number, in_part=True), size)

    def holds(self, task: Task, report: Report) -> bool:
        """Whether it came from the same source as the job's result."""
        if self.is_image:
            return False  # the job would have skipped it
        made, held = report.record, self.reader.record(self.number)
        if (
            made
            and made.kind is held.kind
            and same_bytes(chunks_of(made.body), chunks_of(held.body))
        ):
            return True  # perhaps stripped
        with suppress(Error, OSError):
            return same_bytes(self.reader.file_chunks(self.number), task.input.chunks())
        return False

    def skipped(self, report: Report) -> Report:
        """`report`, with what the record says of its image."""
        if not self.is_image:
            return replace(report, status=Status.SKIPPED)
        found = Report.of(report.input, self._container, report.input)
        found.status, found.reason = Status.SKIPPED, report.reason
        found.source_bytes = report.source_bytes
        return found


def has_record(task: Task) -> bool:
    return task.input.kind in (InputKind.FILE, InputKind.EMPTY_FOLDER) and task.output != ""


def held_names(reader: PackReader) -> set[str]:
    return {name for number, name in enumerate(reader.names) if reader.heads[number]}


def refuse_losses(path: str, reader: PackReader, tasks: Tasks) -> None:
    """Raise if a pack of only `tasks` would lack some of `reader`'s files."""
    missing = held_names(reader).difference(task.output for task in tasks if has_record(task))
    if missing:
        more = len(missing) - _MOST_NAMED
        listed = ", ".join(sorted(missing)[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
        raise OutputError(
            f"{path} holds files that are not among the inputs: {listed}; "
            "--append keeps them and adds the inputs"
        )


def refuse_unreadable(path: str, tasks: Tasks) -> None:
    """A misspelt folder, or a store that is down, must not empty the pack that it would replace."""
    for item in (task.input for task in tasks if task.input.kind is InputKind.UNREADABLE):
        raise OutputError(f"{item.path}: {item.reason}; so {path} was not replaced")


def joined(reader: PackReader, tasks: Tasks) -> Tasks:
    """The tasks that name one of the pack's records, in its order, and then the others."""
    names = HeldNames(reader.record)
    names.add_all(reader)

    def fitted(task: Task) -> Task:
        is_folder = task.input.kind is InputKind.EMPTY_FOLDER
        is_new = has_record(task) and task.output not in names.files
        if is_new and (reason := names.clash(task.output, is_folder=is_folder)):
            task.input.kind, task.input.reason = InputKind.UNREADABLE, reason
        task.taken_suffixes += names.taken_suffixes(task.output)
        return task

    known = [task for task in tasks if reader.number_of(task.output) is not None]
    known.sort(key=lambda task: reader.number_of(task.output) or 0)
    new = (task for task in tasks if reader.number_of(task.output) is None)
    return Tasks(map(fitted, chain(known, new)))


def interleaved(reader: PackReader, tasks: Iterable[Task]) -> Iterator[Task | int]:
    """`joined` tasks, among the numbers of the records that no task names. None of those moves."""
    following, end = 0, reader.header.records
    for task in tasks:
        if has_record(task):
            number = reader.number_of(task.output)
            yield from range(following, end if number is None else number)
            following = end if number is None else number + 1
        yield task
    yield from range(following, end)
