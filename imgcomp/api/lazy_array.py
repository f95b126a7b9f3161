"""A container as an array that decodes only what is asked of it."""

import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, Self

import numpy as np

from imgcomp.api.container import Container, Decoding
from imgcomp.api.indexing import split_index
from imgcomp.errors import InputError
from imgcomp.formats.grid import Selection
from imgcomp.formats.layout import Layout

Opener = Callable[[], tuple[Container, Decoding]]


class LazyArray:
    """Indexing it as a numpy array reads and decodes only the tiles that are needed.

    `chunks` is the shape of a tile. Threads may share it, and a pickled one opens its source again.
    """

    def __init__(self, opener: Opener) -> None:
        """`opener` is what gets pickled."""
        self._opener, self._token = opener, uuid.uuid4().hex
        container, self._how = opener()
        self._size = container.size
        self._content: Container | np.ndarray | None
        if (layout := container.layout) is None:  # such as a JPEG, which decodes only as a whole
            self._content = whole = container.array(self._how)
            self.shape, self.dtype, self.chunks = whole.shape, whole.dtype, whole.shape
        else:
            container.reader(self._how)  # so that a missing model shows now
            container.warn_of_losses()
            self._content, self.shape, self.dtype = container, layout.shape, layout.dtype
            self.chunks = container.tiles.head.grid.chunks

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        if (content := self._content) is None:
            raise InputError("the array has been closed")
        needed, rest = split_index(key, self.shape)
        if isinstance(content, np.ndarray):
            return content[key].copy()
        layout = content.tiles.head.grid.layout
        stack = content.reader(self._how).read(_selection(layout, needed))
        turned = stack.reshape([len(needed[axis]) for axis in layout.order])
        result = turned.transpose(np.argsort(layout.order))[rest]
        return np.asarray(result, order="C") if isinstance(result, np.ndarray) else result

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("decoding makes a new array, so copy=False cannot be met")
        return np.asarray(self[...], dtype)

    def close(self) -> None:
        """Let go of the file and of the decoded tiles. A file that was given open stays so."""
        self._content = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._opener, self._size, self._token)

    def __dask_tokenize__(self) -> str:
        return self._token

    def __repr__(self) -> str:
        return f"<imgcomp.LazyArray {self.shape} {self.dtype}, in chunks of {self.chunks}>"


def _selection(layout: Layout, needed: list[Sequence[int]]) -> Selection:
    def merged(letters: str) -> Sequence[int]:
        """The indices of several axes, as those of the one that they make up together."""
        axes = [axis for axis, letter in enumerate(layout.axes) if letter in letters]
        if len(axes) == 1:
            return needed[axes[0]]
        strides = [
            math.prod(layout.shape[later] for later in axes[n + 1 :]) for n in range(len(axes))
        ]
        offsets = (
            [index * stride for index in needed[axis]]
            for axis, stride in zip(axes, strides, strict=True)
        )
        return list(map(sum, product(*offsets))) if axes else range(1)

    return Selection(*map(merged, ("TZ", "Y", "X", "C")))


def _reopen(opener: Opener, size: int, token: str) -> LazyArray:
    array = LazyArray(opener)
    if array._size != size:
        raise InputError("the array's file has changed since it was opened")
    array._token = token
    return array
