"""Write outputs without harming what is there."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH113, PTH116, PTH120

import os
import shutil
import stat
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from imgcomp.api.container import Fidelity
from imgcomp.atomic import discard_partial, partial_output, publish_partial, remove_partials
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task, TaskRun
from imgcomp.errors import OutputError
from imgcomp.formats.blobs import Buffer
from imgcomp.formats.fingerprint import digest_of
from imgcomp.formats.names import is_model_name
from imgcomp.formats.spool import scratch_file
from imgcomp.inputs.holder import identity
from imgcomp.inputs.item import STANDARD_STREAM, Input
from imgcomp.permissions import NEW_FILE, Access, Destination, access_of, make_folder, narrowest


@dataclass(frozen=True)
class Writer:
    """The rules for outputs that exist already."""

    force: bool = False
    resume: bool = False
    # Identities of the inputs, and of the outputs so far: a file system may take two names as one.
    protected: set[int] = field(default_factory=set)
    advice: str = "--force replaces it"
    sources: Access = NEW_FILE  # bounds the outputs that are no copy of one input
    _folders: dict[str, Destination] = field(default_factory=dict)

    def can_resume(self, output: str) -> bool:
        return self.resume and output != STANDARD_STREAM and Path(output).is_file()

    def stage_unless_done(
        self, report: Report, like: Input, write: Callable[[BinaryIO], None], reason: str
    ) -> None:
        """`reason` is what the report says if a resumed run finds its output right."""
        if self._has_written(report.output or STANDARD_STREAM, write):
            report.status, report.reason = Status.SKIPPED, reason
        else:
            with self.stage(report, like) as file:
                write(file)

    def _has_written(self, output: str, write: Callable[[BinaryIO], None]) -> bool:
        """For resuming outputs that hold no fingerprint: make the file again, and compare."""
        if not self.can_resume(output):
            return False
        with scratch_file() as file:
            write(file)
            file.seek(0)
            return same_bytes(iter(partial(file.read, 1 << 20), b""), Input(output, "").chunks())

    def check(self, output: str) -> None:
        """Raise if something at `output` must be kept."""
        if output == STANDARD_STREAM or not os.path.lexists(output):
            return
        if not os.path.isfile(output):
            raise OutputError(f"{output} exists and is not a regular file")
        if not self.force:
            raise self.refusal(output)
        if identity(os.stat(output)) in self.protected:
            raise OutputError(f"{output} is an input or another input's output, and is kept")

    def refusal(self, output: str) -> OutputError:
        state = "is from another source, model or options" if self.resume else "exists"
        return OutputError(f"{output} {state}; {self.advice}")

    @contextmanager
    def open(self, output: str, like: Input | None = None) -> Iterator[BinaryIO]:
        """A seekable file that appears whole, with the permissions and the date of `like`."""
        report = Report("", output=output)
        with self.stage(report, like) as file:
            yield file
        self.publish(report)

    @contextmanager
    def stage(self, report: Report, like: Input | None) -> Iterator[BinaryIO]:
        """Like `open`, but the report's output appears only on `publish`."""
        if (output := report.output or STANDARD_STREAM) == STANDARD_STREAM:
            with _standard_output() as file:
                yield file
            return
        self.check(output)
        like = like or Input("", "", access=self.sources)
        destination = self.make_folder_for(output, like)
        mode = like.access.mode_in(destination) | stat.S_IRUSR | stat.S_IWUSR
        is_new = like.mtime_ns is None
        with partial_output(output, mode, destination, under_umask=is_new) as file:
            yield file
        if like.mtime_ns is not None:  # only now, since on Windows closing may set the time
            with suppress(OSError, OverflowError):  # not every file system holds every time
                os.utime(file.name, ns=(time.time_ns(), like.mtime_ns))
        report.staged = file.name

    def make_folder_for(self, output: str, like: Input) -> Destination:
        """The folders that are missing take the modes of those above `like`."""
        return make_folder(os.path.dirname(output), like.folders, self._folders)

    def publish(self, report: Report) -> None:
        if report.staged is None or report.output is None:
            return
        partial, report.staged = report.staged, None
        try:
            if self.force:
                self.check(report.output)
                self.protected.add(identity(os.stat(partial)))
            publish_partial(partial, report.output, replace=self.force)
        except BaseException:
            discard_partial(partial)
            raise


def prepare_writer(
    tasks: TaskRun, suffixes: Sequence[str], *, force: bool, resume: bool, model: str | None
) -> Writer:
    """Also clears away what a killed run left of these tasks' outputs."""
    if force or resume:
        remove_leftovers(tasks, suffixes)
    protected = {task.input.identity for task in tasks} if force else set()
    if model is not None:
        protected.add(identity(Path(model).stat()))
    return Writer(force, resume, protected)


def writer_sparing(inputs: Sequence[Input], others: Iterable[str | None], force: bool) -> Writer:
    """For a model, a table or a picture made from `inputs`, and no more open than any of them.

    `others` are the paths of further files that were read, such as models.
    """
    read = [path for path in others if path and Path(path).is_file()]
    protected = {
        *(identity(Path(path).stat()) for path in read),
        *(item.identity for item in inputs),
    }
    sources = [item.access for item in inputs if item.is_file and item.mtime_ns is not None]
    sources += map(access_of, filter(is_model_name, read))
    return Writer(force, protected=protected, sources=narrowest(sources))


def copy_file(task: Task, writer: Writer, reason: str | None = None) -> Report:
    """Carry a file along byte for byte."""
    report = copy_report(task, reason)
    if has_copied(task, writer):
        report.status = Status.SKIPPED
        return report
    with writer.stage(report, task.input) as file:
        file.writelines(task.input.chunks())
        report.bytes = file.tell()
    return report


def has_copied(task: Task, writer: Writer) -> bool:
    """Whether a resumed run finds the file's copy in place."""
    return writer.can_resume(task.output) and same_bytes(
        Input(task.output, "").chunks(), task.input.chunks()
    )


def copy_report(task: Task, reason: str | None) -> Report:
    size = task.input.size
    report = Report(task.input.path, Status.COPIED, reason, task.output, fidelity=Fidelity.BYTES)
    report.bytes = report.source_bytes = size
    return report


def same_bytes(first: Iterable[Buffer], second: Iterable[Buffer]) -> bool:
    return digest_of(first) == digest_of(second)


@contextmanager
def _standard_output() -> Iterator[BinaryIO]:
    """Nothing reaches the pipe until all of it is ready."""
    with scratch_file() as file:
        yield file
        file.seek(0)
        try:
            shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        except OSError as error:
            raise OutputError(f"cannot write to standard output: {error.strerror}") from error


def remove_leftovers(tasks: Iterable[Task], suffixes: Sequence[str]) -> None:
    by_folder = defaultdict(set)
    for task in tasks:
        if (path := task.written_path) is not None:
            by_folder[path.rpartition("/")[0]].add(path)
    for outputs in by_folder.values():
        paths = (output + suffix for output in outputs for suffix in ("", *suffixes))
        remove_partials(Path(min(outputs)).parent, paths)
