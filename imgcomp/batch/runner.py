"""Run one job per task on a pool of threads."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TypeVar

from imgcomp.batch.inputs import Input, Kind
from imgcomp.batch.outputs import make_folder
from imgcomp.batch.plan import Place, Task
from imgcomp.batch.report import Report, Status
from imgcomp.batch.resources import Reserve, Resources
from imgcomp.errors import Error

Settings = TypeVar("Settings")
Job = Callable[[Task, Settings, Reserve], Report | None]  # None: the file is not for this command

_QUEUED_PER_THREAD = 256  # enough to keep the other threads busy behind one slow file


def run_tasks(
    job: Job[Settings],
    tasks: Sequence[Task],
    settings: Settings,
    threads: int,
    scheduler: str | None = None,
) -> Generator[Report | None, None, None]:
    """One result per task, in order. The calling thread only waits, so Ctrl-C reaches it."""
    resources = Resources(threads)
    total_bytes = sum(task.input.size for task in tasks) or 1
    pool = ThreadPoolExecutor(threads)

    def submit(task: Task) -> Future[Report | None]:
        reserve = partial(resources.reserve, task.input.size / total_bytes)
        return pool.submit(run_task, job, task, settings, reserve)

    try:
        submitted = map(submit, tasks)
        queue = deque(islice(submitted, threads * _QUEUED_PER_THREAD))
        while queue:
            yield queue.popleft().result()
            queue.extend(islice(submitted, 1))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_task(job: Job[Settings], task: Task, settings: Settings, reserve: Reserve) -> Report | None:
    """Whatever goes wrong with one file becomes its report, and costs no other file."""
    try:
        if task.input.is_file:
            return job(task, settings, reserve)
        if task.input.kind is Kind.EMPTY_FOLDER and task.place is Place.FOLDER:
            make_folder(f"{task.output_folder}/{task.input.name}")
        return report_of_non_file(task.input)
    except Exception as error:
        return failure(task.input, error)


def report_of_non_file(item: Input) -> Report | None:
    if item.kind is Kind.EMPTY_FOLDER:
        return None
    return Report(
        item.path, Status.SKIPPED if item.kind is Kind.SKIPPED else Status.ERROR, item.reason
    )


def failure(item: Input, error: Exception) -> Report:
    if isinstance(error, Error):
        reason = str(error)
    elif isinstance(error, OSError):
        reason = f"cannot read {error.filename or 'it'}: {error.strerror or error}"
    elif isinstance(error, MemoryError):
        reason = "not enough memory"
    else:
        reason = f"a fault in imgcomp: {error!r}"
    return Report(item.path, Status.ERROR, reason)
