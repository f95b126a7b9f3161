"""A stripe's components as planes: each with its steps, and the earlier ones that it refers to.

The first plane is the lead. The others follow: they see the lead, shrunk to their own grid, and
from the third on the plane before.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from imgcomp.coders.jpeg.components import Component
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS, MATRIX_BITS, shrinking_matrices
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import (
    Vector,
    load,
    mask_less,
    maximum,
    minimum,
    reinterpret,
    saturate,
    scratch,
    splat,
    store,
)
from imgcomp.primitives.fixed_point import WIDTH, rounded_shift, strip_sums

VALUE_BITS = 4  # dequantised coefficients and pixels are Q4
LARGEST_STEP = 255  # larger ones only make the contexts a little less apt
_SHRINKABLE = (1, 2, 4)
_TYPICAL_OF = 6  # the first few steps give the typical one


class Source(NamedTuple):
    """Blocks, and how to dequantise them."""

    coefficients: np.ndarray  # (rows, columns, COEFFICIENTS) int16
    scaling: np.ndarray  # (2, COEFFICIENTS) int16: the steps in Q4, and the most that each fits


class Plane(NamedTuple):
    own: Source
    references: tuple[Source, Source]  # on the plane's grid, but perhaps of another size
    number: int
    shrinking: int  # how many blocks of the lead make one of this plane; 0 if it has no use
    unit: int  # the typical step, in Q4


_UNSCALED = np.array([[1] * COEFFICIENTS, [32767] * COEFFICIENTS], np.int16)
_NOTHING = Source(np.zeros((1, 1, COEFFICIENTS), np.int16), _UNSCALED)


def limited_steps(quantisation: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(quantisation, 1), LARGEST_STEP).astype(np.int64)


def planes_of(components: Sequence[Component], has_followers: bool) -> Iterator[Plane]:
    """One plane for each component that has blocks. A decoder fills each before the next."""
    sources = [
        Source(c.coefficients, _scaling(c.quantisation.astype(np.uint16).tobytes()))
        for c in components
    ]
    lead, shrinking = _NOTHING, 0
    for index, own in enumerate(sources):
        number, sampling = index * has_followers, components[index].sampling
        is_like_previous = number > 1 and sampling == components[number - 1].sampling
        if number and not is_like_previous:
            lead, shrinking = _on_grid(sources[0], components[0].sampling, sampling)
        previous = sources[number - 1] if is_like_previous else _NOTHING
        references = tuple(s if s.coefficients.size else _NOTHING for s in (lead, previous))
        if own.coefficients.size:
            unit = sum(own.scaling[0, :_TYPICAL_OF].tolist()) // _TYPICAL_OF
            yield Plane(own, (references[0], references[1]), number, shrinking, unit)


@lru_cache
def _scaling(quantisation: bytes) -> np.ndarray:
    steps = limited_steps(np.frombuffer(quantisation, np.uint16)) << VALUE_BITS
    return np.array([steps, 32767 // steps], np.int16)


def _on_grid(
    lead: Source, sampling: tuple[int, int], wanted: tuple[int, int]
) -> tuple[Source, int]:
    """The lead at the `wanted` sampling, and how many of its blocks then make one."""
    down, across = (have / want for have, want in zip(sampling, wanted, strict=True))
    if down not in _SHRINKABLE or across not in _SHRINKABLE:
        return _NOTHING, 0
    if down == across == 1:
        return lead, 1
    matrices = shrinking_matrices(int(down), int(across))
    rows, columns, _ = lead.coefficients.shape
    shrunk = np.empty((rows // int(down), columns // int(across), COEFFICIENTS), np.int16)
    _shrink(lead, matrices, shrunk)
    return Source(shrunk, _UNSCALED), int(down * across)


@inline
def dequantised(source: Source, row: int, column: int) -> Vector:
    """A block's coefficients in Q4, limited to what int16 holds."""
    most = load(source.scaling, 1, COEFFICIENTS)
    block = load(source.coefficients, (row, column), COEFFICIENTS)
    return maximum(minimum(block, most), 0 - most) * load(source.scaling, 0, COEFFICIENTS)


@inline
def used_count(block: Vector) -> int:
    """How many coefficients it takes to reach the last that is not zero; at least 1."""
    nonzero = mask_less(splat(np.uint16(0), COEFFICIENTS), reinterpret(block, np.uint16))
    return COEFFICIENTS - leading_zeros(nonzero | 1)


@inline
def used_pairs(block: Vector) -> int:
    return (used_count(block) + 1) >> 1


@kernel
def _shrink(lead: Source, matrices: np.ndarray, shrunk: np.ndarray) -> None:
    """`matrices` are `shrinking_matrices`, and `shrunk` gets coefficients in Q4."""
    down, across = matrices.shape[:2]
    values = scratch(COEFFICIENTS, np.int16)
    for row in range(shrunk.shape[0]):
        for column in range(shrunk.shape[1]):
            low = high = splat(np.int32(0), WIDTH)
            for y in range(down):
                for x in range(across):
                    block = dequantised(lead, row * down + y, column * across + x)
                    store(values, 0, block)
                    pairs = used_pairs(block)
                    low += strip_sums(matrices[y, x, 0], values, pairs)
                    high += strip_sums(matrices[y, x, 1], values, pairs)
            store(shrunk, (row, column, 0), saturate(rounded_shift(low, MATRIX_BITS)))
            store(shrunk, (row, column, WIDTH), saturate(rounded_shift(high, MATRIX_BITS)))
