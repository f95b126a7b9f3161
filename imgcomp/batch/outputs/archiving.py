"""Gather the results of `decode` into a tar or zip archive."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

from imgcomp.atomic import discard_partial, partial_folder, partial_output
from imgcomp.batch.outputs.archive_files import ArchiveFile, open_archive
from imgcomp.batch.outputs.writer import Writer
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task, Tasks
from imgcomp.errors import OutputError
from imgcomp.formats.names import folders_above
from imgcomp.formats.pack.details import Traits, pack_mode
from imgcomp.inputs.item import Input, Kind
from imgcomp.permissions import Access, Destination, make_folder, modes_in, new_file_access
from imgcomp.system import flush_to_disk

_PRIVATE = Destination(0, frozenset())  # the group plays no part in a file that is one's own
Results = Generator[Report | None, None, None]


@dataclass(frozen=True)
class Stager(Writer):
    """Jobs end in any order, so each leaves its file in `folder` until its turn comes."""

    folder: str = ""

    @contextmanager
    def stage(self, report: Report, like: Input | None) -> Iterator[BinaryIO]:
        with partial_output(Path(self.folder, "member"), 0o600, _PRIVATE) as file:
            yield file
        report.staged = file.name


class Archiver:
    """Run the jobs with the writer from `staging`, and pass their results through `gather`."""

    def __init__(self, path: str, tasks: Tasks, rules: Writer) -> None:
        rules.check(path)
        self._path, self._tasks, self._rules = path, tasks, rules
        self._destination = make_folder(os.path.dirname(path))  # noqa: PTH120
        self._modes = lru_cache(partial(modes_in, self._destination))
        self._folders: set[str] = set()

    @contextmanager
    def staging(self) -> Iterator[Stager]:
        with partial_folder(Path(self._path)) as folder:
            yield Stager(folder=str(folder.absolute()))

    def gather(self, results: Results) -> Results:
        """After a file has failed, the others are only checked."""
        path, failures = Path(self._path), 0
        all_modes = {self._modes(task.input.access, task.input.folders) for task in self._tasks}
        mode = pack_mode(Traits(mode=mode, folder_modes=above) for mode, above in all_modes)
        with closing(results), partial_output(path, mode, self._destination) as file:
            with open_archive(file, self._path) as archive:
                for task, report in zip(self._tasks, results, strict=True):
                    failures += report is not None and report.status is Status.ERROR
                    if not failures:
                        self._add(archive, task, report)
                    if report is not None and report.staged is not None:
                        discard_partial(Path(report.staged))
                        report.output, report.staged = f"{self._path}/{report.output}", None
                    yield report
            if failures:
                raise OutputError(
                    f"{self._path} was not written, since it would lack {failures:,} of its files; "
                    "leave them out with --exclude, or decode to a folder"
                )
            flush_to_disk(file)
        self._rules.publish(Report("", output=self._path, staged=file.name))

    def _add(self, archive: ArchiveFile, task: Task, report: Report | None) -> None:
        item, is_folder = task.input, task.input.kind is Kind.EMPTY_FOLDER
        if not (task.output if is_folder else report and report.staged):
            return
        mode, folder_modes = self._modes(item.access, item.folders)
        # A folder that shuts anyone out must be there, or unpacking would lay its files open.
        above = zip(folders_above(task.output), reversed(folder_modes), strict=False)
        for folder, folder_mode in reversed([*above]):
            if Access(folder_mode).gates_inside():
                self._add_folder(archive, folder, folder_mode, item.mtime_ns)
        if is_folder:
            self._add_folder(archive, task.output, mode, item.mtime_ns)
        elif report and report.staged and report.output:
            if item.mtime_ns is None:
                mode &= new_file_access().mode
            archive.add(report.output, Path(report.staged), mode, item.mtime_ns)

    def _add_folder(self, archive: ArchiveFile, name: str, mode: int, mtime_ns: int | None) -> None:
        if name not in self._folders:
            self._folders.add(name)
            archive.add(name, None, mode, mtime_ns)
