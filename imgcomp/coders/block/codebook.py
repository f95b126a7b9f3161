"""Codebooks: a block is a sum of codewords, one from each of its first few stages."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.contexts import (
    COUNT,
    Contexts,
    Grid,
    block_table,
    code_count,
    count_features,
    neighbours,
)
from imgcomp.coders.block.transform import scale_bits
from imgcomp.formats.model import Model
from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import (
    convert,
    load,
    saturate,
    scratch,
    splat,
    store,
)
from imgcomp.options import MAX_CODEBOOK_SIZE
from imgcomp.primitives.fixed_point import WIDTH, padded_width
from imgcomp.primitives.rans import Stream, code_symbol, copy_cursor
from imgcomp.primitives.tokens import bounds_from_table

MOST_STAGES = 64


class Stages(NamedTuple):
    """Codewords count 2^scale_bits plane units, which keeps squared distances within an int32."""

    codewords: np.ndarray  # (stages, codewords, padded samples) int16
    bounds: np.ndarray  # (stages, codewords + 1) uint16: the indices' cumulative probabilities
    scale_bits: int


class Codebook:
    """Decodes what is left of blocks after their means."""

    components = 0

    def __init__(self, model: Model, size: int) -> None:
        words = model.array("codewords", np.int16, None, None, size * size)
        count, self.size, self.area = words.shape
        model.require(0 < count <= MOST_STAGES and 2 <= self.size <= MAX_CODEBOOK_SIZE, "codewords")
        self.stages = Stages(
            np.pad(words, ((0, 0), (0, 0), (0, padded_width(self.area) - self.area))),
            bounds_from_table(model.array("codeword_odds", np.uint8, count, self.size)),
            codeword_scale_bits(size),
        )

    def decode(
        self, stream: Stream, contexts: Contexts, step: int, grids: tuple[Grid, Grid]
    ) -> np.ndarray:
        counts = grids[0].counts[:-1]
        indices = np.zeros((len(counts), len(self.stages.codewords)), np.int16)
        _read_indices(stream, contexts, self.stages, step, *grids, indices)
        return self.reconstruct(indices, counts)

    def reconstruct(self, indices: np.ndarray, counts: np.ndarray) -> np.ndarray:
        blocks = np.empty((len(indices), self.stages.codewords.shape[2]), np.int16)
        _sum_codewords(self.stages, indices, counts, blocks)
        return blocks


def codeword_scale_bits(size: int) -> int:
    return scale_bits(size) + 2


@kernel
def _read_indices(
    stream: Stream,
    contexts: Contexts,
    stages: Stages,
    step: int,
    grid: Grid,
    luma: Grid,
    indices: np.ndarray,
) -> None:
    """Read each block's number of stages into the grid, and its (stages,) int16 row of indices."""
    local = copy_cursor(stream, scratch(2, np.int64))
    for block in range(len(indices)):
        around = neighbours(grid, block // grid.columns, block % grid.columns)
        table = block_table(contexts, COUNT, count_features(grid, luma, around, block, step))
        count = grid.counts[block] = code_count(local, contexts, table, indices.shape[1], None)
        for stage in range(count):
            indices[block, stage] = code_symbol(local, stages.bounds[stage], None)
    copy_cursor(local, stream.cursor)


@kernel
def _sum_codewords(
    stages: Stages, indices: np.ndarray, counts: np.ndarray, blocks: np.ndarray
) -> None:
    """Fill (n, padded samples) int16 `blocks`, in plane units, from their first `counts` stages."""
    for block in range(len(blocks)):
        for first in range(0, blocks.shape[1], WIDTH):
            sums = splat(np.int32(0), WIDTH)
            for stage in range(counts[block]):
                word = load(stages.codewords, (stage, indices[block, stage], first), WIDTH)
                sums += convert(word, np.int32)
            store(blocks, (block, first), saturate(sums << stages.scale_bits))
