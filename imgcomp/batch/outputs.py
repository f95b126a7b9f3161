"""Write outputs without harming what is there."""

import os
import shutil
import stat
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from imgcomp.atomic import atomic_output, remove_partials
from imgcomp.batch.inputs import STANDARD_STREAM, Input, identity
from imgcomp.batch.plan import Place, Task
from imgcomp.batch.report import Report, Status
from imgcomp.errors import OutputError

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Writer:
    """The rules for outputs that exist already."""

    force: bool = False
    resume: bool = False
    # Identities of the inputs, and of the outputs so far: a file system may take two names as one.
    protected: set[int] = field(default_factory=set)
    advice: str = "--force replaces it"

    def can_resume(self, output: str) -> bool:
        return self.resume and output != STANDARD_STREAM and Path(output).is_file()

    def check(self, output: str) -> None:
        """Raise if something at `output` must be kept."""
        if output == STANDARD_STREAM or not os.path.lexists(output):
            return
        path = Path(output)
        if not path.is_file():
            raise OutputError(f"{output} exists and is not a regular file")
        if not self.force:
            state = "is from another source, model or options" if self.resume else "exists"
            raise OutputError(f"{output} {state}; {self.advice}")
        if identity(path.stat()) in self.protected:
            raise OutputError(f"{output} is an input or another input's output, and is kept")

    @contextmanager
    def open(self, output: str, like: Input | None = None) -> Iterator[BinaryIO]:
        """A seekable file that appears whole, with the permissions and the date of `like`."""
        if output == STANDARD_STREAM:
            with _standard_output() as file:
                yield file
            return
        self.check(output)
        make_folder(Path(output).parent)
        with atomic_output(Path(output), replace=self.force) as file:
            yield file
            file.flush()
            if like is not None and like.data is None:
                _copy_status(Path(like.path), Path(file.name))
            if self.force:
                self.check(output)
                self.protected.add(identity(os.fstat(file.fileno())))


def prepare_writer(
    tasks: Sequence[Task], suffixes: Sequence[str], *, force: bool, resume: bool, model: str | None
) -> Writer:
    """Also clears away what a killed run left of these tasks' outputs."""
    if force or resume:
        _remove_leftovers(tasks, suffixes)
    protected = {task.input.identity for task in tasks} if force else set()
    if model is not None:
        protected.add(identity(Path(model).stat()))
    return Writer(force, resume, protected)


def copy_file(task: Task, writer: Writer, reason: str | None = None) -> Report:
    """Carry a file along byte for byte."""
    report = copy_report(task, reason)
    with task.input.open() as source:
        if writer.can_resume(task.output) and has_contents(task.output, source):
            report.status = Status.SKIPPED
            return report
        source.seek(0)
        with writer.open(task.output, task.input) as file:
            shutil.copyfileobj(source, file)
    return report


def copy_report(task: Task, reason: str | None) -> Report:
    size = task.input.size
    return Report(
        task.input.path, Status.COPIED, reason, task.output, bytes=size, source_bytes=size
    )


def has_contents(path: str, expected: BinaryIO) -> bool:
    expected.seek(0)
    with Path(path).open("rb") as file:
        while (chunk := file.read(_CHUNK_BYTES)) == expected.read(_CHUNK_BYTES):
            if not chunk:
                return True
    return False


def make_folder(folder: str | Path) -> None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from error


@contextmanager
def scratch_file() -> Iterator[BinaryIO]:
    try:
        with tempfile.TemporaryFile() as scratch:
            yield scratch
    except OSError as error:
        raise OutputError(f"cannot write a temporary file: {error.strerror or error}") from error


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


def _copy_status(source: Path, target: Path) -> None:
    with suppress(OSError):  # some file systems hold neither
        status = source.stat()
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        target.chmod(status.st_mode & 0o777 | stat.S_IRUSR | stat.S_IWUSR)


def _remove_leftovers(tasks: Iterable[Task], suffixes: Sequence[str]) -> None:
    by_folder = defaultdict(list)
    for task in tasks:
        if task.place is not Place.STREAM:
            by_folder[task.output.rpartition("/")[0]].append(task.output)
    for outputs in by_folder.values():
        paths = (Path(output + suffix) for output in outputs for suffix in ("", *suffixes))
        remove_partials(Path(outputs[0]).parent, paths)
