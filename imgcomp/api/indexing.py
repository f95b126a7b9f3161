"""Split a numpy index into the indices that must be read, and what to take from the result."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np


def split_index(key: Any, shape: tuple[int, ...]) -> tuple[list[Sequence[int]], tuple[Any, ...]]:
    """The rising indices that `key` needs of each axis, and its equal on an array of those."""
    terms = [part for term in (key if isinstance(key, tuple) else (key,)) for part in _parts(term)]
    given = sum(term is not None and term is not Ellipsis for term in terms)
    if sum(term is Ellipsis for term in terms) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if given > len(shape):
        raise IndexError(f"too many indices: the array has {len(shape)} axes, not {given}")
    needed: list[Sequence[int]] = []
    rest = []
    for term in terms:
        if term is Ellipsis:
            needed += map(range, shape[len(needed) :][: len(shape) - given])
        elif term is not None:
            indices, term = _along(term, shape[len(needed)], len(needed))
            needed.append(indices)
        rest.append(term)
    return [*needed, *map(range, shape[len(needed) :])], tuple(rest)


def _parts(term: Any) -> list[Any]:
    if term is None or term is Ellipsis or isinstance(term, slice):
        return [term]
    array = np.asarray(term)
    if array.dtype == bool and array.ndim == 1:
        return [array]
    if array.dtype.kind in "iu" or array.shape == (0,):
        return [array.astype(np.int64)]
    if hasattr(term, "__index__") and array.dtype == object:
        return _parts(min(max(operator.index(term), -(2**62)), 2**62))
    raise IndexError(
        "an index is made of integers, slices, ..., None, arrays of integers and masks of one axis"
    )


def _along(term: slice | np.ndarray, length: int, axis: int) -> tuple[Sequence[int], Any]:
    if isinstance(term, slice):
        indices = range(length)[term]
        turn = slice(None, None, -1 if indices.step < 0 else 1)
        return indices[turn], turn
    if term.dtype == bool:
        if len(term) != length:
            raise IndexError(f"the mask has {len(term)} values, but axis {axis} has {length}")
        term = np.flatnonzero(term)
    if len(outside := term[(term < -length) | (term >= length)]):
        raise IndexError(f"index {outside[0]} is out of bounds for axis {axis} with size {length}")
    if term.ndim == 0:
        return range(length)[term:][:1], 0
    distinct, places = np.unique(term % length, return_inverse=True)
    return distinct.tolist(), places.reshape(term.shape)
