"""Blocks with their contexts, gathered by the coder's own kernels, to learn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.coders.jpeg.component_planes import Plane, used_count
from imgcomp.coders.jpeg.context import (
    CONTEXT,
    gather_context,
    new_history,
    note_block,
    refit_guides,
    start_plane,
    step_octaves,
)
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS, DIAGONAL_STARTS, DIAGONALS
from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import load, store


class Examples(NamedTuple):
    """A row for each block."""

    contexts: np.ndarray  # of CONTEXT
    blocks: np.ndarray  # (count, COEFFICIENTS) int16
    steps: np.ndarray  # (count, 2, COEFFICIENTS) int16: in Q4, and as `step_octaves`
    units: np.ndarray  # (count,) int16
    lengths: np.ndarray  # (count,) int16: how many diagonals are coded


def gather_examples(planes: Sequence[Plane]) -> Examples:
    sizes = [plane.own.coefficients.size // COEFFICIENTS for plane in planes]
    count = sum(sizes)
    shapes = (count, COEFFICIENTS), (count, 2, COEFFICIENTS), count, count
    examples = Examples(np.zeros(count, CONTEXT), *(np.empty(shape, np.int16) for shape in shapes))
    for plane, first in zip(planes, np.cumsum([0, *sizes]), strict=False):
        _gather_plane(plane, new_history(plane.own.coefficients.shape[1]), examples, first)
    return examples


@kernel
def _gather_plane(plane: Plane, history: np.ndarray, examples: Examples, first: int) -> None:
    """Fill `examples` from row `first` on with each block and its context, as a coder sees them."""
    rows, columns, _ = plane.own.coefficients.shape
    start_plane(plane, history)
    for row in range(rows):
        for column in range(columns):
            lane = first + row * columns + column
            gather_context(plane, history, row, column, examples.contexts[lane])
            block = load(plane.own.coefficients, (row, column), COEFFICIENTS)
            used, length = used_count(block), 0
            store(examples.blocks, lane, block)
            while length < DIAGONALS and DIAGONAL_STARTS[length] < used:
                start, end = DIAGONAL_STARTS[length], DIAGONAL_STARTS[length + 1]
                if plane.number:
                    refit_guides(plane, examples.contexts[lane], examples.blocks[lane], start, end)
                length += 1
            note_block(plane, history, row, column, examples.contexts[lane])
            store(examples.steps, (lane, 0), load(plane.own.scaling, 0, COEFFICIENTS))
            store(examples.steps, (lane, 1), step_octaves(history))
            examples.units[lane], examples.lengths[lane] = plane.unit, length
