"""Spread calls over threads. Kernels release the GIL, so threads use every core."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from typing import TypeVar

from imgcomp.cgroups import cpu_quota
from imgcomp.options import check_whole

Item = TypeVar("Item")
Result = TypeVar("Result")
# A job calls this with the bytes that it will hold, and may then use the threads that it yields.
Reserve = Callable[[int], AbstractContextManager[int]]

_MOST_THREADS = 4096


def thread_count(threads: int | None) -> int:
    """`threads`, or for None the cores that this process may use, within its container's quota."""
    check_whole("threads", threads, 1, _MOST_THREADS)
    if threads is not None:
        return int(threads)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cpu_quota() or _MOST_THREADS)


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> list[Result]:
    """Results in order. No pool outlives the call, which keeps the library safe to fork."""
    items = list(items)
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def map_lazily(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like `map_threads`, but it holds only a few items and results for each thread at a time."""
    for run in runs_of(items, 1 if threads == 1 else 4 * threads):
        yield from map_threads(function, run, threads)


def runs_of(items: Iterable[Item], length: int) -> Iterator[list[Item]]:
    """The last may be shorter. Items are taken only as each run is asked for."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, length)), [])


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into runs of `size`: the same runs for any number of threads."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
