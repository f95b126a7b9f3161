"""Join the blocks of requests that wait for the GPU, so that small images share a launch."""

from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from imgcomp.jit.cuda.runtime import using_gpu
from imgcomp.threads import spans

_SAMPLES_PER_LAUNCH = 1 << 23  # which bounds the GPU memory that encoding takes

# Takes blocks and a setting, and returns arrays with a row for each block.
Work = Callable[[np.ndarray, Any], tuple[np.ndarray, ...]]


class _Request(NamedTuple):
    blocks: np.ndarray
    setting: Hashable
    answer: Future[tuple[np.ndarray, ...]]


class Batcher:
    """Whichever thread gets the GPU serves all who wait, so no one ever waits for company."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._waiting: deque[_Request] = deque()

    def __call__(self, blocks: np.ndarray, setting: Hashable = None) -> tuple[np.ndarray, ...]:
        request = _Request(blocks, setting, Future())
        self._waiting.append(request)
        with using_gpu():
            if not request.answer.done():
                self._serve([self._waiting.popleft() for _ in range(len(self._waiting))])
            return request.answer.result()

    def _serve(self, requests: list[_Request]) -> None:
        try:
            for setting in {request.setting for request in requests}:
                self._answer([one for one in requests if one.setting == setting], setting)
        except BaseException as error:
            for request in requests:
                if not request.answer.done():
                    request.answer.set_exception(error)

    def _answer(self, requests: list[_Request], setting: Hashable) -> None:
        blocks = _joined([request.blocks for request in requests])
        launches = spans(len(blocks), _SAMPLES_PER_LAUNCH // blocks.shape[1])
        parts = zip(*(self._work(blocks[span], setting) for span in launches), strict=True)
        edges = np.cumsum([len(request.blocks) for request in requests])[:-1]
        shares = zip(*(np.split(_joined(list(part)), edges) for part in parts), strict=True)
        for request, share in zip(requests, shares, strict=True):
            request.answer.set_result(share)


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
