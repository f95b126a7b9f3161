"""A worker process for each thread that asks for one."""

import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Self

from imgcomp.atomic import abandon_outputs, hand_over_outputs
from imgcomp.batch.tasks import Task
from imgcomp.batch.workers.job import HandBack, Job, Results, Settings, WorkerLostError, run_batch

_LARGEST_PAGE_BYTES = 16 << 20


class Processes:
    """The standard pool would leak semaphores when Ctrl-C ends the program abruptly."""

    def __init__(self, job: Job[Settings], settings: Settings) -> None:
        self._work = pickle.dumps((job, settings, warnings.filters))
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # started later, it would unblock the signal below
        self._handlers = logging.getLogger("imgcomp").handlers
        self._connections: dict[int, Connection] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._connections.clear()  # a worker ends when its connection does

    def run(self, tasks: list[Task]) -> Results:
        thread = threading.get_ident()
        try:
            connection = self._connections.get(thread) or self._start()
            self._connections[thread] = connection
            connection.send(tasks)
            return connection.recv()
        except (EOFError, OSError) as error:
            self._connections.pop(thread, None)
            raise WorkerLostError from error

    def _start(self) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        # A child inherits this, so Ctrl-C cannot stop it with a traceback while it starts.
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        with theirs:
            context = multiprocessing.get_context("spawn")
            context.Process(target=_serve, args=(theirs,), daemon=True).start()
        ours.send_bytes(self._work)
        handlers, self._handlers = self._handlers, []  # the first worker speaks for all
        ours.send(handlers)
        return ours


def _serve(connection: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: _end())
    with suppress(EOFError, OSError):
        job, settings, warnings.filters = connection.recv()
        logger = logging.getLogger("imgcomp")
        logger.handlers, logger.level = connection.recv(), logging.INFO
        while tasks := connection.recv():
            hand_over_outputs()  # the parent has published those of the batch before
            connection.send(run_batch(job, tasks, settings, lambda task: _reserve))
    _end()


@contextmanager
def _reserve(page_bytes: int) -> Iterator[int]:
    """A small file can hold a huge image, which must wait for the memory that all jobs share."""
    if page_bytes > _LARGEST_PAGE_BYTES:
        raise HandBack
    yield 1


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        _end()


def _end() -> None:
    abandon_outputs()
    os._exit(0)
