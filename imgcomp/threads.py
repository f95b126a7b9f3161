"""Spread calls over threads. Kernels release the GIL, so threads use every core."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from imgcomp.options import check_whole

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    """`threads`, or for None the cores that this process may use."""
    check_whole("jobs", threads, 1, 4096)
    if threads is not None:
        return int(threads)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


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
    remaining = iter(items)
    while batch := list(islice(remaining, 1 if threads == 1 else 4 * threads)):
        yield from map_threads(function, batch, threads)


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into runs of `size`: the same runs for any number of threads."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
