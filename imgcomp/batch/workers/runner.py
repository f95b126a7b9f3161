"""Run one job per task: on threads, on worker processes, or on a cluster."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Task, TaskRun
from imgcomp.batch.workers.job import Job, Results, Settings, WorkerLostError, failure, run_batch
from imgcomp.batch.workers.resources import Resources
from imgcomp.cgroups import memory_limit
from imgcomp.errors import Error
from imgcomp.formats.spool import spooling_beside
from imgcomp.inputs.item import Input
from imgcomp.threads import Reserve

# A small image is mostly Python's work, which threads cannot share. This many repay processes.
FILES_FOR_PROCESSES = 3000
_SMALL_FILE_BYTES = 16 << 10
_BATCH_FILES, _BATCH_BYTES = 128, 256 << 10
_BATCHES_PER_THREAD = 16
_QUEUED_PER_THREAD = (4, 64)  # at least and at most; enough to stay busy behind one slow file
_QUEUED_BYTES_PER_THREAD = 128 << 20  # results that wait their turn may be as large as inputs
_WAKING_SECONDS = 0.25  # on Windows, Ctrl-C does not end a wait
_GPU_JOBS = 32  # their blocks share launches, and a job that waits uses no core


class Workers(Protocol):
    def run(self, tasks: list[Task]) -> Results:
        """The results of the first so many tasks. Any others are better run by the caller."""


class _Batch(NamedTuple):
    tasks: list[Task]
    size: int


def run_tasks(
    job: Job[Settings],
    tasks: TaskRun,
    settings: Settings,
    threads: int,
    scheduler: str | None = None,
    *,
    publish: Callable[[Report], None] | None = None,
    uses_gpu: bool = False,
) -> Generator[Report | None, None, None]:
    """One result per task, in order. The calling thread runs no kernel, so Ctrl-C reaches it.

    `publish` gives a staged output its name. It runs here, so a job may safely run twice.
    """
    sizes = [task.input.size for task in tasks]
    total_bytes, small_files = sum(sizes) or 1, sum(size <= _SMALL_FILE_BYTES for size in sizes)
    del sizes
    resources = Resources(threads)
    workers: Workers | None = None

    def published(task: Task, report: Report | None) -> Report | None:
        try:
            if publish is not None and report is not None and report.staged is not None:
                publish(report)
        except Exception as error:
            return failure(task.input, error)
        return report

    def reserve(task: Task) -> Reserve:
        return partial(resources.reserve, task.input.size / total_bytes)

    def run(batch: list[Task]) -> Results:
        results: Results = []
        if workers and (scheduler or all(task.input.size <= _SMALL_FILE_BYTES for task in batch)):
            try:
                results = workers.run(batch)
            except WorkerLostError as error:
                if len(batch) == 1:
                    return [failure(batch[0].input, error)]
                return [run([task])[0] for task in batch]
        results += run_batch(job, batch[len(results) :], settings, reserve)
        return list(map(published, batch, results))

    with ExitStack() as stack:
        lanes = max(threads, _GPU_JOBS) if uses_gpu else threads
        if scheduler is not None:
            from imgcomp.batch.workers.cluster import Cluster

            workers = cluster = stack.enter_context(Cluster(scheduler, job, settings))
            lanes = cluster.lanes
        elif small_files >= FILES_FOR_PROCESSES and resources.most_processes > 1 and not uses_gpu:
            from imgcomp.batch.workers.processes import Processes

            workers = stack.enter_context(Processes(job, settings))
            lanes = resources.most_processes
        pool = ThreadPoolExecutor(lanes)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        batch_bytes = min(total_bytes // (lanes * _BATCHES_PER_THREAD), _BATCH_BYTES)
        room = min(lanes * _QUEUED_BYTES_PER_THREAD, (memory_limit() or sys.maxsize) // 4)
        batches = _batches(map(_read_ahead, tasks), batch_bytes)
        yield from _in_order(lambda batch: pool.submit(run, batch), batches, lanes, room)


def _read_ahead(task: Task) -> Task:
    """Jobs start in any order, so what is quick to read only in order is read for them."""

    def with_contents(item: Input) -> Input:
        if item.is_file and item.entry is not None and item.entry.store.is_sequential:
            with suppress(Error), spooling_beside(task.written_path):  # its job will fail alike
                return replace(item, entry=item.entry.read_ahead())
        return item

    item, original = with_contents(task.input), task.original and with_contents(task.original)
    is_same = item is task.input and original is task.original
    return task if is_same else replace(task, input=item, original=original)


def _batches(tasks: Iterable[Task], most_bytes: int) -> Iterator[_Batch]:
    batch: list[Task] = []
    size = 0
    for task in tasks:
        entry = task.original and task.original.entry
        held = task.input.size + (entry.size if entry and entry.data is not None else 0)
        if batch and (size + held > most_bytes or len(batch) == _BATCH_FILES):
            yield _Batch(batch, size)
            batch, size = [], 0
        batch.append(task)
        size += held
    if batch:
        yield _Batch(batch, size)


def _in_order(
    submit: Callable[[list[Task]], Future[Results]],
    batches: Iterable[_Batch],
    lanes: int,
    room: int,
) -> Iterator[Report | None]:
    """`room` is the bytes of input that may be queued, beyond a few batches for each lane."""
    fewest, most = (lanes * count for count in _QUEUED_PER_THREAD)
    queue: deque[tuple[Future[Results], int]] = deque()
    for batch in batches:
        queue.append((submit(batch.tasks), batch.size))
        room -= batch.size
        while len(queue) >= (most if room > 0 else fewest):
            future, size = queue.popleft()
            room += size
            yield from _awaited(future)
    while queue:
        yield from _awaited(queue.popleft()[0])


def _awaited(future: Future[Results]) -> Results:
    while not future.done():
        wait([future], _WAKING_SECONDS)
    return future.result()
