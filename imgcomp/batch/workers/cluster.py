"""Run batches on a Dask cluster that sees the same files."""

import logging
import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Self

import imgcomp
from imgcomp.atomic import hand_over_outputs
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Place, Task
from imgcomp.batch.workers.job import Job, Settings, WorkerLostError, run_task
from imgcomp.errors import DeviceError
from imgcomp.extras import needs_extra
from imgcomp.inputs.item import Input

with needs_extra("dask", "--scheduler"):
    import dask.config
    from distributed import Client, KilledWorker

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 120  # a batch system may still be starting them
_LANES = (16, 512)


class Cluster:
    def __init__(self, address: str, job: Job[Settings], settings: Settings) -> None:
        self._address = address
        self._here = os.path.join(os.getcwd(), "")  # noqa: PTH109, PTH118
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # each fault gets one line
        with self._faults(), ExitStack() as self._stack:
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            self._client = self._stack.enter_context(client)
            # The scheduler keeps these bytes, so the model is sent once and outlives any worker.
            work = pickle.dumps((job, settings, imgcomp.__version__))
            self._work = client.submit(pickle.loads, work, pure=False)
            self._wait_for_work()
            self.lanes = min(max(2 * sum(client.nthreads().values()), _LANES[0]), _LANES[1])
            self._stack = self._stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def run(self, tasks: list[Task]) -> list[Report | None]:
        batch = pickle.dumps([self._from_root(task) for task in tasks])
        with self._faults():
            results = self._client.submit(_run_batch, self._work, batch, pure=False).result()
        return list(map(self._from_here, tasks, pickle.loads(results)))

    def _wait_for_work(self) -> None:
        try:
            self._client.submit(len, self._work).result(_WORKER_SECONDS)
        except TimeoutError as error:
            raise DeviceError(f"no worker took work within {_WORKER_SECONDS} s") from error

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise WorkerLostError from error
        except Exception as error:
            reason = " ".join(str(error).split()) or type(error).__name__
            raise DeviceError(f"cannot use the cluster at {self._address}: {reason}") from error

    def _from_root(self, task: Task) -> Task:
        """Workers have other working directories."""

        def whole(path: str) -> str:
            return os.path.join(self._here, path)  # noqa: PTH118

        def located(item: Input) -> Input:
            return replace(item, path=whole(item.path))

        task = replace(task, input=located(task.input))
        task.original = task.original and located(task.original)
        if task.place is not Place.PACK:
            task.output, task.output_folder = whole(task.output), whole(task.output_folder)
        return task

    def _from_here(self, task: Task, report: Report | None) -> Report | None:
        if report is not None:
            report.input = task.input.path
            if report.output and not os.path.isabs(task.output):  # noqa: PTH117
                report.output = report.output.removeprefix(self._here)
            if report.reason and self._here != os.sep:
                report.reason = report.reason.replace(self._here, "")
        return report


def _run_batch(work: tuple[Any, Any, str], batch: bytes) -> bytes:
    """Runs on a worker. Plain pickles spare Dask from searching tasks and reports for futures."""
    job, settings, version = work
    if version != imgcomp.__version__:
        raise DeviceError(f"a worker has imgcomp {imgcomp.__version__}, not {version}")
    tasks = pickle.loads(batch)
    results = [run_task(job, task, settings, lambda size: nullcontext(1)) for task in tasks]
    hand_over_outputs()
    return pickle.dumps(results)
