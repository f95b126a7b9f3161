"""Run batches on a Dask cluster that sees the same files."""

import asyncio
import logging
import os
import pickle
import threading
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import imgcomp
from imgcomp.atomic import hand_over_outputs, partial_output
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Task
from imgcomp.batch.workers.job import Job, Settings, Steps, WorkerLostError, run_batch
from imgcomp.batch.workers.resources import Budget
from imgcomp.errors import DeviceError
from imgcomp.extras import needs_extra
from imgcomp.formats.blobs import LazyBytes, chunks_of, file_blob
from imgcomp.formats.urls import is_url
from imgcomp.inputs.item import Input
from imgcomp.system import with_slashes
from imgcomp.threads import Reserve

with needs_extra("dask", "`scheduler`"):
    import dask.config
    from distributed import Client, Event, Future, KilledWorker

_CONNECT_SECONDS = 10
_SECONDS_FOR_FIRST_WORKER = 120  # a batch system may still be starting them
_SECONDS_FOR_NEW_WORKER = 60  # after the last has gone; Dask's nanny needs a few to restart one
_POLL_SECONDS = 2
_LANES = (16, 512)


class Cluster:
    def __init__(self, address: str, job: Job[Settings], settings: Settings) -> None:
        self._address = address
        self._here = with_slashes(os.path.join(os.getcwd(), ""))  # noqa: PTH109, PTH118
        self._polling, self._next_poll = threading.Lock(), 0.0
        self._deadline: float | None = None  # set while the cluster has no worker
        for name in ("distributed", "distributed.client"):  # each fault gets one line, from us
            logging.getLogger(name).setLevel(logging.CRITICAL)
        with self._faults(), ExitStack() as self._stack:
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            self._client = self._stack.enter_context(client)
            # The scheduler keeps these bytes, so the model is sent once and outlives any worker.
            work = pickle.dumps((job, settings, imgcomp.__version__))
            self._work = client.submit(pickle.loads, work, pure=False)
            self._result(client.submit(len, self._work), _SECONDS_FOR_FIRST_WORKER)
            self.lanes = min(max(2 * sum(client.nthreads().values()), _LANES[0]), _LANES[1])
            self._running = Budget(self.lanes)
            self._stack = self._stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def run(self, tasks: list[Task]) -> list[Report | None]:
        """A worker's death takes all its threads' files along, and any of them may be the cause.

        So one file is blamed only if it loses a worker while nothing else of this job is running.
        """
        try:
            with self._running.take(1):
                return self._run_once(tasks)
        except WorkerLostError:
            if len(tasks) > 1:
                raise
        with self._running.take(self.lanes):
            return self._run_once(tasks)

    def _run_once(self, tasks: list[Task]) -> list[Report | None]:
        batch = pickle.dumps([self._from_root(task) for task in tasks])
        key = f"imgcomp-{uuid4().hex}"
        with self._faults():
            try:
                future = self._client.submit(_run_batch, self._work, batch, key, key=key)
                results = self._result(future, _SECONDS_FOR_NEW_WORKER)
            except KilledWorker as error:  # it was queued on one dying worker after another
                if error.task != key:  # they died as they loaded the job, which is no file's fault
                    raise
                raise WorkerLostError from error
            finally:
                Event(key, self._client).clear()
        return list(map(self._from_here, tasks, pickle.loads(results)))

    def _result(self, future: Future, patience: float) -> Any:
        """Dask would wait for ever on a cluster that has no workers."""
        # A timeout on Dask's own future would break off the transfer of a large result each time.
        gathering = self._client.gather(future, asynchronous=True)
        result = asyncio.run_coroutine_threadsafe(gathering, self._client.loop.asyncio_loop)
        while not wait([result], _POLL_SECONDS).done:
            with self._polling:  # one lane asks for all
                if time.monotonic() >= self._next_poll:
                    self._poll(patience)
                if self._deadline is not None and time.monotonic() > self._deadline:
                    raise DeviceError(f"it has had no worker for {patience} s")
        return result.result()

    def _poll(self, patience: float) -> None:
        if self._client.nthreads():
            self._deadline = None
        elif self._deadline is None:
            self._deadline = time.monotonic() + patience
            notice = f"the cluster has no worker; waiting up to {patience} s for one"
            logging.getLogger("imgcomp").info(notice)
        self._next_poll = time.monotonic() + _POLL_SECONDS

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except WorkerLostError:
            raise
        except Exception as error:
            reason = " ".join(str(error).split()) or type(error).__name__
            raise DeviceError(f"cannot use the cluster at {self._address}: {reason}") from error

    def _from_root(self, task: Task) -> Task:
        """Workers have other working directories."""

        def whole(path: str) -> str:
            return path if is_url(path) else os.path.join(self._here, path)  # noqa: PTH118

        def located(item: Input) -> Input:
            return replace(item, path=whole(item.path), given_path=item.path)

        task = replace(task, input=located(task.input))
        task.original = task.original and located(task.original)
        task.output_folder = whole(task.output_folder)
        if not task.place.is_holder:
            task.output = whole(task.output)
        return task

    def _from_here(self, task: Task, report: Report | None) -> Report | None:
        if report is not None:
            report.input = task.input.path
            if report.output and not os.path.isabs(task.output):  # noqa: PTH117
                report.output = report.output.removeprefix(self._here)
            if report.reason and self._here != "/":
                report.reason = report.reason.replace(self._here, "")
            if report.record is not None and report.staged is not None:
                staged, report.staged = Path(report.staged), None
                report.record = report.record._replace(body=file_blob(staged))
                staged.unlink()
        return report


def _run_batch(work: tuple[Any, Any, str], batch: bytes, key: str) -> bytes:
    """Runs on a worker. Plain pickles spare Dask from searching tasks and reports for futures."""
    job, settings, version = work
    if version != imgcomp.__version__:
        raise DeviceError(f"a worker has imgcomp {imgcomp.__version__}, not {version}")
    started = Event(key)
    if started.is_set():  # Dask is trying again, and would let one file kill four workers in a row
        raise WorkerLostError
    started.set()
    job = partial(_with_staged_record, job)
    results = run_batch(job, pickle.loads(batch), settings, lambda task: lambda _: nullcontext(1))
    hand_over_outputs()
    return pickle.dumps(results)


def _with_staged_record(
    job: Job[Settings], task: Task, settings: Settings, reserve: Reserve
) -> Report | Steps | None:
    """A record that is too large to send goes through a file beside its pack, if on disk."""
    report = job(task, settings, reserve)
    if not (isinstance(report, Report) and task.written_path):
        return report
    if report.record and isinstance(report.record.body, LazyBytes):
        with partial_output(Path(task.output_folder), 0o600) as file:
            file.writelines(chunks_of(report.record.body))
        report.record, report.staged = report.record._replace(body=b""), file.name
    return report
