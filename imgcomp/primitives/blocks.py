"""Planes to square blocks, one a row, and back."""

import numpy as np

from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import (
    convert,
    lane_numbers,
    load,
    saturate,
    splat,
    store,
    total,
    where_less,
)
from imgcomp.primitives.colour import SLACK
from imgcomp.primitives.fixed_point import padded_width

_LANES = 8


def block_grid(plane: np.ndarray, size: int) -> tuple[int, int]:
    """The rows and columns of blocks in a plane that is padded to whole blocks, plus SLACK."""
    return plane.shape[-2] // size, (plane.shape[-1] - SLACK) // size


def cut_blocks(
    plane: np.ndarray, size: int, remove_means: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The blocks in reading order, in zero-padded int16 rows, and the means taken out of them."""
    rows, columns = block_grid(plane, size)
    blocks = np.empty((rows * columns + 1, padded_width(size * size)), np.int16)
    means = np.zeros(rows * columns, np.int32)
    _cut(plane, size, remove_means, blocks, means)
    return blocks[:-1], means  # the spare row took the last store's overshoot


def paste_blocks(blocks: np.ndarray, means: np.ndarray, size: int, plane: np.ndarray) -> None:
    """The inverse of `cut_blocks`."""
    if size % _LANES:
        blocks = np.concatenate([blocks, blocks[:1]])  # for the last load's overshoot
    _paste(blocks, means, size, plane)


@kernel
def _cut(
    plane: np.ndarray, size: int, remove_means: bool, blocks: np.ndarray, means: np.ndarray
) -> None:
    """From an int16 `plane`, fill `blocks`, (count + 1, padded size²) int16, and int32 `means`.

    The usual size gets a copy of the code in which it is a constant, which is much faster.
    """
    if size == _LANES:
        _cut_at_size(plane, _LANES, remove_means, blocks, means)
    else:
        _cut_at_size(plane, size, remove_means, blocks, means)


@inline
def _cut_at_size(
    plane: np.ndarray, size: int, remove_means: bool, blocks: np.ndarray, means: np.ndarray
) -> None:
    """Rows move _LANES samples at a time. A store that overshoots is overwritten by the next."""
    columns, area = (plane.shape[1] - SLACK) // size, size * size
    zeros = splat(np.int32(0), _LANES)
    top = left = mean = 0
    for block in range(len(means)):
        if remove_means:
            sums = zeros
            for x in range(0, size, _LANES):
                strip = zeros
                for y in range(size):
                    strip += convert(load(plane, (top + y, left + x), _LANES), np.int32)
                sums += where_less(lane_numbers(zeros), size - x, strip, zeros)
            mean = means[block] = (total(sums) + area // 2) // area
        for y in range(size):
            for x in range(0, size, _LANES):
                store(
                    blocks, (block, y * size + x), load(plane, (top + y, left + x), _LANES) - mean
                )
        for place in range(area, blocks.shape[1]):
            blocks[block, place] = 0
        top, left = (top, left + size) if left + size < columns * size else (top + size, 0)


@kernel
def _paste(blocks: np.ndarray, means: np.ndarray, size: int, plane: np.ndarray) -> None:
    """The inverse of `_cut`, with its shapes. Sums saturate to int16.

    A store may overshoot into the next block, which is then written over it.
    """
    columns = (plane.shape[1] - SLACK) // size
    for block in range(len(means)):
        top, left = block // columns * size, block % columns * size
        for x in range(0, size, _LANES):
            for y in range(size):
                samples = convert(load(blocks, (block, y * size + x), _LANES), np.int32)
                store(plane, (top + y, left + x), saturate(samples + means[block]))
