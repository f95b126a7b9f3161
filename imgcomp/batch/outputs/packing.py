"""Gather the results of `encode` into a pack."""

import filecmp
import hashlib
import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from imgcomp.api.container import Container
from imgcomp.api.recipe import Recipe
from imgcomp.atomic import publish_partial
from imgcomp.batch.outputs.partial_pack import PartialPack
from imgcomp.batch.outputs.writer import Writer, make_folder, same_bytes
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task, Tasks
from imgcomp.batch.workers.job import failure
from imgcomp.errors import Error, ImageError, OutputError
from imgcomp.formats.builtin import DEFAULT_ID, is_builtin
from imgcomp.formats.fingerprint import Fingerprint
from imgcomp.formats.names import PARTIAL_SUFFIX
from imgcomp.formats.pack.framing import RECIPE_BYTES, Catalogue
from imgcomp.formats.pack.names import pack_names
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Kind, Record, framed_size, head_of, image_sections
from imgcomp.formats.pack.writer import PackWriter
from imgcomp.inputs.item import Input
from imgcomp.inputs.item import Kind as InputKind

_OWNER = 0o600
_OTHER_WORK = "is from another source, model or options"


class _Earlier(NamedTuple):
    """A record that an earlier run made."""

    reader: PackReader
    number: int


class Packer:
    """Run the jobs on `tasks`, and pass their results through `gather`."""

    def __init__(self, path: str, tasks: Tasks, recipe: Recipe, rules: Writer) -> None:
        self.size = 0
        self._path, self._rules = path, rules
        self._count, mode = 0, 0o666
        for task in filter(_has_record, tasks):
            self._count += 1
            if task.input.mode is not None:
                mode &= task.input.mode | _OWNER  # the pack is as private as its most private file
        self._catalogue = _catalogue(tasks, recipe)
        partial = Path(path + PARTIAL_SUFFIX)
        is_new = not os.path.lexists(partial)
        if not (is_new or rules.resume or rules.force):
            raise OutputError(f"{partial} exists; --resume continues it, and --force starts again")
        make_folder(partial.parent)
        with self._writing():  # first, since its lock keeps other runs from changing the pack
            self._partial = PartialPack(partial, mode, resume=rules.resume)
        try:
            self._finished = self._finished_pack(tasks) if rules.can_resume(path) else None
            if self._finished is None:
                rules.check(path)
            readers = [self._finished, self._partial.earlier]
            self._readers = [
                reader for reader in readers if reader and self._is_same_recipe(reader)
            ]
            if self._partial.earlier not in (None, *self._readers) and not rules.force:
                raise OutputError(f"{partial} {_OTHER_WORK}; --force starts again")
        except Error:
            if is_new:
                partial.unlink()
            self._partial.close()
            raise
        self.tasks = Tasks(map(self._with_packed_source, tasks)) if self._readers else tasks

    def gather(
        self, results: Generator[Report | None, None, None]
    ) -> Generator[Report | None, None, None]:
        """An error in writing ends the run, and leaves the partial file to be continued."""
        with closing(results), closing(self._partial):
            with self._writing():
                writer = PackWriter(self._partial.write, self._catalogue, self._count)
            for task, report in zip(self.tasks, results, strict=True):
                if _has_record(task):
                    with self._writing():
                        report = self._add(writer, task, report)
                yield report
            with self._writing():
                writer.finish()
                self._partial.finish()
                self._publish()
            self.size = writer.size

    def _add(self, writer: PackWriter, task: Task, report: Report | None) -> Report | None:
        earlier = self._earlier(task.output) if self._readers else None
        if earlier and earlier.reader is self._finished and not self._rules.force:
            if report and report.status is Status.COPIED and _holds(earlier, task.input):
                report.status = Status.SKIPPED
            elif report is None or report.status not in (Status.SKIPPED, Status.ERROR):
                reason = f"its copy in {self._path} {_OTHER_WORK}; --force replaces it"
                report = Report(task.input.path, Status.ERROR, reason)
        if report is None:
            is_folder = task.input.kind is InputKind.EMPTY_FOLDER
            writer.add(Record(Kind.FOLDER if is_folder else Kind.ABSENT))
            return None
        is_kept = earlier is not None and earlier.reader is self._finished
        if earlier and (
            report.status is Status.SKIPPED or (is_kept and report.status is Status.ERROR)
        ):
            reader, number = earlier
            writer.add_chunks(reader.heads[number], reader.body_chunks(number))
            if report.status is Status.SKIPPED and reader.kind(number).is_image:
                report = _skipped(earlier, report)
        elif report.record is not None:
            writer.add(report.record)
        elif report.status is Status.COPIED:
            report = self._add_large_file(writer, task.input, report)
        else:
            writer.add(Record(Kind.ABSENT))
        if report.status is not Status.ERROR:
            report.output, report.record = f"{self._path}/{task.output}", None
        return report

    def _add_large_file(self, writer: PackWriter, item: Input, report: Report) -> Report:
        size = report.source_bytes or 0
        try:
            writer.add_chunks(head_of(Kind.FILE, size), _exact_chunks(item, size))
        except ImageError as error:
            self._partial.cut(writer.size)
            writer.add(Record(Kind.ABSENT))
            return failure(item, error)
        return report

    def _finished_pack(self, tasks: Tasks) -> PackReader | None:
        """The pack that is there, if a new one would hold all that it does."""
        try:
            reader = PackReader(self._path)
        except Error:
            return None
        if not self._is_same_recipe(reader):
            return None
        if self._rules.force:
            return reader
        if not all(reader.offsets):  # a closer search may yet find them
            raise OutputError(f"{self._path} has lost files; run `imgcomp repair` on it first")
        held = {name for number, name in enumerate(reader.names) if reader.heads[number]}
        held.difference_update(task.output for task in tasks if _has_record(task))
        return None if held else reader

    def _is_same_recipe(self, reader: PackReader) -> bool:
        with suppress(Error):
            # The recipe does not name a built-in model, and a later release may have another.
            return reader.catalogue[:2] == self._catalogue[:2] and reader.names is not None
        return False

    def _with_packed_source(self, task: Task) -> Task:
        earlier = self._earlier(task.output)
        if earlier and earlier.reader.kind(earlier.number).is_image:
            body = next(earlier.reader.body_chunks(earlier.number), b"")
            task.packed_source = Fingerprint.from_bytes(body).source
        return task

    def _earlier(self, name: str) -> _Earlier | None:
        for reader in self._readers:
            number = reader.number_of(name)
            if (
                number is not None
                and reader.kind(number) > Kind.FOLDER
                and reader.is_intact(number)
            ):
                return _Earlier(reader, number)
        return None

    def _publish(self) -> None:
        partial, path = self._partial.path, Path(self._path)
        if self._finished is not None and filecmp.cmp(partial, path, shallow=False):
            partial.unlink()
        else:
            publish_partial(partial, path, replace=self._rules.force or self._finished is not None)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(
                f"cannot write {self._path}: {error.strerror or error}; --resume continues it"
            ) from error


def _has_record(task: Task) -> bool:
    return task.input.kind in (InputKind.FILE, InputKind.EMPTY_FOLDER) and task.output != ""


def _catalogue(tasks: Tasks, recipe: Recipe) -> Catalogue:
    model = recipe.model
    summary = recipe.summary + repr(recipe.lossless_for).encode()
    return Catalogue(
        hashlib.sha256(summary).digest()[:RECIPE_BYTES],
        DEFAULT_ID if model is None else model.id,
        pack_names(task.output for task in tasks if _has_record(task)),
        b"" if model is None or is_builtin(model.id) else model.to_bytes(),
    )


def _skipped(earlier: _Earlier, report: Report) -> Report:
    reader, number = earlier
    sections = image_sections(reader.record(number), reader.catalogue.model_id)
    found = Report.of(
        report.input, Container(sections, framed_size(reader.heads[number])), report.input
    )
    found.status, found.reason = Status.SKIPPED, report.reason
    found.source_bytes = report.source_bytes
    return found


def _holds(earlier: _Earlier, item: Input) -> bool:
    with suppress(Error, OSError):
        return same_bytes(earlier.reader.file_chunks(earlier.number), item.chunks())
    return False


def _exact_chunks(item: Input, size: int) -> Iterator[bytes]:
    """A fault in reading must not pass for one in writing."""
    try:
        for chunk in item.chunks():
            size -= len(chunk)
            yield chunk
    except (Error, OSError) as error:
        raise ImageError(failure(item, error).reason) from error
    if size:
        raise ImageError("it changed while it was being read")
