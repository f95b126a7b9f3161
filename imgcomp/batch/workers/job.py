"""Run a batch of jobs, wherever that is, so that no file's failure costs another."""

from collections.abc import Callable, Generator
from contextlib import suppress
from types import GeneratorType
from typing import TypeVar, cast

from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Place, Task
from imgcomp.errors import BesideImagesError, Error
from imgcomp.formats.spool import spooling_beside
from imgcomp.inputs.item import Input, Kind
from imgcomp.permissions import make_folder
from imgcomp.threads import Reserve

Settings = TypeVar("Settings")
Results = list[Report | None]  # None: the file is not for this command
# A job that holds little may pause, so that its batch goes through each step together. Code that
# runs many times in a row stays in the processor's caches: thumbnails take a third less time.
Steps = Generator[None, None, Report | None]
Job = Callable[[Task, Settings, Reserve], Report | Steps | None]


class WorkerLostError(Exception):
    """The process that had a batch ended without an answer."""


class HandBack(BaseException):
    """Before a job's first pause, a `Reserve` may raise this to end the batch ahead of that job."""


def run_batch(
    job: Job[Settings], tasks: list[Task], settings: Settings, reserve: Callable[[Task], Reserve]
) -> Results:
    """Whatever goes wrong with one file becomes its report."""
    states: list[Report | Steps | None] = []
    with suppress(HandBack):
        for task in tasks:
            states.append(_advance(task, _steps(job, task, settings, reserve(task))))
    while any(isinstance(state, GeneratorType) for state in states):
        states = [
            _advance(task, state) if isinstance(state, GeneratorType) else state
            for task, state in zip(tasks, states, strict=False)
        ]
    return cast(Results, states)


def _steps(job: Job[Settings], task: Task, settings: Settings, reserve: Reserve) -> Steps:
    if task.input.is_file:
        outcome = job(task, settings, reserve)
        return outcome if outcome is None or isinstance(outcome, Report) else (yield from outcome)
    if task.input.kind is Kind.EMPTY_FOLDER and task.place is Place.FOLDER:
        make_folder(task.output, (*task.input.folders, task.input.access))
    return report_of_non_file(task.input)


def _advance(task: Task, steps: Steps) -> Report | Steps | None:
    try:
        with spooling_beside(task.written_path):
            next(steps)
    except StopIteration as end:
        return end.value
    except Exception as error:
        return failure(task.input, error)
    return steps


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
    status = Status.SKIPPED if isinstance(error, BesideImagesError) else Status.ERROR
    return Report(item.path, status, reason)
