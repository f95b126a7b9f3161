"""Run one job, wherever that is, so that no file's failure costs another."""

from collections.abc import Callable
from typing import TypeVar

from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Place, Task
from imgcomp.errors import Error
from imgcomp.formats.spool import spooling_beside
from imgcomp.inputs.item import Input, Kind
from imgcomp.permissions import make_folder
from imgcomp.threads import Reserve

Settings = TypeVar("Settings")
Job = Callable[[Task, Settings, Reserve], Report | None]  # None: the file is not for this command


class WorkerLostError(Exception):
    """The process that had a batch ended without an answer."""


def run_task(job: Job[Settings], task: Task, settings: Settings, reserve: Reserve) -> Report | None:
    """Whatever goes wrong with one file becomes its report."""
    try:
        if task.input.is_file:
            with spooling_beside(task.written_path):
                return job(task, settings, reserve)
        if task.input.kind is Kind.EMPTY_FOLDER and task.place is Place.FOLDER:
            make_folder(task.output, (*task.input.folders, task.input.access))
        return report_of_non_file(task.input)
    except Exception as error:
        return failure(task.input, error)


def report_of_non_file(item: Input) -> Report | None:
    if item.kind is Kind.EMPTY_FOLDER:
        return None
    status = Status.ERROR if item.kind is Kind.UNREADABLE else Status.SKIPPED
    return Report(item.path, status, item.reason, is_warning=item.kind is Kind.FLAWED)


def failure(item: Input, error: Exception) -> Report:
    if isinstance(error, Error):
        reason = str(error)
    elif isinstance(error, OSError):
        reason = f"cannot read {error.filename or 'it'}: {error.strerror or error}"
    elif isinstance(error, MemoryError):
        reason = "not enough memory"
    elif isinstance(error, WorkerLostError):
        reason = "the worker that had it died, perhaps for lack of memory"
    else:
        reason = f"a fault in imgcomp: {error!r}"
    return Report(item.path, Status.ERROR, reason)
