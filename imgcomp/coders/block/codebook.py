"""Codebooks: a block is a sum of codewords, one from each of its first few stages."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.contexts import (
    COUNT,
    Contexts,
    Grid,
    Trace,
    block_table,
    code_count,
    count_features,
    neighbours,
    record,
)
from imgcomp.coders.block.transform import scale_bits
from imgcomp.formats.model import Model
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import (
    convert,
    lane_numbers,
    load,
    lowest,
    minimum,
    pair_products,
    saturate,
    scratch,
    splat,
    store,
    total,
    where_less,
)
from imgcomp.options import MAX_CODEBOOK_SIZE
from imgcomp.primitives.fixed_point import WIDTH, packed, padded_width, rounded_shift, strip_sums
from imgcomp.primitives.rans import Stream, code_symbol, copy_cursor
from imgcomp.primitives.steps import STEP_FRACTION_BITS
from imgcomp.primitives.tokens import COST_SCALE, TOKEN_OF, bits_of, bounds_from_table

MOST_STAGES = 64
_MOST_SAMPLES = 1024
_PRICE = 0.11  # squared steps a bit
PATIENCE = 2  # stages tried past the best stop so far
_NEVER = 1 << 30


class Stages(NamedTuple):
    """Codewords count 2^scale_bits plane units, which keeps squared distances within an int32."""

    codewords: np.ndarray  # (stages, codewords, padded samples) int16
    searchable: np.ndarray  # the same, packed
    half_norms: np.ndarray  # (stages, padded codewords) int32
    bounds: np.ndarray  # (stages, codewords + 1) uint16
    costs: np.ndarray  # (stages, padded codewords) int32
    scale_bits: int


class Choices(NamedTuple):
    """For each block, the codeword of each stage and the squared error before and after each."""

    indices: np.ndarray  # (blocks, stages) int16
    errors: np.ndarray  # (blocks, stages + 1) int32, negative past the last stage tried


class Codebook:
    """Codes what is left of blocks after their means."""

    components = 0
    leak = None

    def __init__(self, model: Model, size: int, on_gpu: bool = False) -> None:
        words = model.array("codewords", np.int16, None, None, size * size)
        count, self.size, area = words.shape
        model.require(0 < count <= MOST_STAGES and 2 <= self.size <= MAX_CODEBOOK_SIZE, "codewords")
        bounds = bounds_from_table(model.array("codeword_odds", np.uint8, count, self.size))
        spare = (0, 0), (0, padded_width(self.size) - self.size)
        half_norms = np.minimum((words.astype(np.int64) ** 2).sum(axis=2) // 2, _NEVER)
        self.stages = Stages(
            np.pad(words, ((0, 0), (0, 0), (0, padded_width(area) - area))),
            packed(words.swapaxes(1, 2)),
            np.pad(half_norms, spare, constant_values=2 * _NEVER - 1).astype(np.int32),
            bounds,
            np.pad(np.rint(bits_of(bounds) * COST_SCALE), spare).astype(np.int32),
            codeword_scale_bits(size),
        )
        self.symbols_per_block = count + 2
        self._gpu_search: Callable[[np.ndarray, float], Choices] | None = None
        if on_gpu:
            from imgcomp.coders.block.cuda.codebook import GpuSearch

            self._gpu_search = GpuSearch(self).search

    def search(self, blocks: np.ndarray, price: float) -> Choices:
        """`price` is the squared error, in codeword units, that a cost unit is worth."""
        if self._gpu_search is not None:
            return self._gpu_search(blocks, price)
        count = len(self.stages.codewords)
        choices = Choices(
            np.zeros((len(blocks), count), np.int16),
            np.full((len(blocks), count + 1), -1, np.int32),
        )
        _search(self.stages, self.offsets(price), price, blocks, choices)
        return choices

    def offsets(self, price: float) -> np.ndarray:
        """Each codeword's score, before its product with a block is taken off."""
        halves = np.minimum(self.stages.costs * (price / 2), _NEVER // 2).astype(np.int32)
        return self.stages.half_norms + halves

    def rebuild(self, indices: np.ndarray, counts: np.ndarray) -> np.ndarray:
        blocks = np.empty((len(indices), self.stages.codewords.shape[2]), np.int16)
        _rebuild(self.stages, indices, counts, blocks)
        return blocks

    def analyse(self, blocks: np.ndarray, step: int) -> Choices:
        return self.search(blocks, self.price(step))

    def encode(
        self,
        stream: Stream,
        contexts: Contexts,
        step: int,
        grids: tuple[Grid, Grid],
        analysis: Sequence[np.ndarray],
        trace: Trace | None,
    ) -> None:
        _code_indices(
            stream, contexts, self.stages, step, self.price(step), *grids, *analysis, trace
        )

    def decode(
        self, stream: Stream, contexts: Contexts, step: int, grids: tuple[Grid, Grid]
    ) -> np.ndarray:
        counts = grids[0].counts[:-1]
        indices = np.zeros((len(counts), len(self.stages.codewords)), np.int16)
        _code_indices(stream, contexts, self.stages, step, 0.0, *grids, indices, None, None)
        return self.rebuild(indices, counts)

    def price(self, step: int) -> float:
        units = step / (1 << (STEP_FRACTION_BITS + self.stages.scale_bits))
        return _PRICE * units**2 / COST_SCALE


def codeword_scale_bits(size: int) -> int:
    return scale_bits(size) + 2


@kernel
def _search(
    stages: Stages, offsets: np.ndarray, price: float, blocks: np.ndarray, choices: Choices
) -> None:
    """Take the cheapest codeword stage by stage, while going on may still pay."""
    residual = scratch(_MOST_SAMPLES, np.int16)
    count, strips, pairs, _ = stages.searchable.shape
    for block in range(len(blocks)):
        for first in range(0, blocks.shape[1], WIDTH):
            samples = convert(load(blocks, (block, first), WIDTH), np.int32)
            store(residual, first, saturate(rounded_shift(samples, stages.scale_bits)))
        error = choices.errors[block, 0] = _energy(residual, blocks.shape[1])
        best, best_count, spent = np.float64(error), 0, 0.0
        for stage in range(count):
            if price > 0 and (stage >= best_count + PATIENCE or best < spent + price * COST_SCALE):
                break
            scores = splat(np.int32(2 * _NEVER - 1), WIDTH)
            winners = splat(np.int32(0), WIDTH)
            for strip in range(strips):
                products = strip_sums(stages.searchable[stage, strip], residual, pairs)
                score = load(offsets, (stage, strip * WIDTH), WIDTH) - products
                winners = where_less(score, scores, strip * WIDTH, winners)
                scores = minimum(score, scores)
            winners += lane_numbers(winners)
            index = lowest(where_less(splat(lowest(scores), WIDTH), scores, _NEVER, winners))
            index = min(index, stages.codewords.shape[1] - 1)
            for first in range(0, blocks.shape[1], WIDTH):
                word = load(stages.codewords, (stage, index, first), WIDTH)
                store(residual, first, load(residual, first, WIDTH) - word)
            error = choices.errors[block, stage + 1] = _energy(residual, blocks.shape[1])
            choices.indices[block, stage] = index
            spent += price * stages.costs[stage, index]
            if error + spent < best:
                best, best_count = error + spent, stage + 1


@inline
def _energy(samples: np.ndarray, length: int) -> int:
    sums = splat(np.int32(0), 16)
    for first in range(0, length, WIDTH):
        part = load(samples, first, WIDTH)
        sums += pair_products(part, part)
    return total(sums) & (2 * _NEVER - 1)


@kernel
def _code_indices(
    stream: Stream,
    contexts: Contexts,
    stages: Stages,
    step: int,
    price: float,
    grid: Grid,
    luma: Grid,
    indices: np.ndarray,
    errors: np.ndarray | None,
    trace: Trace | None,
) -> None:
    """Write each block's best number of stages and their indices, or read if `errors` is None."""
    local = copy_cursor(stream, scratch(2, np.int64))
    limit = indices.shape[1]
    for block in range(len(indices)):
        around = neighbours(grid, block // grid.columns, block % grid.columns)
        features = count_features(grid, luma, around, block, step)
        table = block_table(contexts, COUNT, features)
        if errors is None:
            count = code_count(local, contexts, table, limit, None)
        else:
            count, best, spent = 0, np.inf, 0
            for stage in range(limit + 1):
                if errors[block, stage] < 0:
                    break
                spent += stages.costs[stage - 1, indices[block, stage - 1]] if stage else 0
                cost = spent + contexts.tables.costs[table, TOKEN_OF[stage]]
                if errors[block, stage] + price * cost < best:
                    count, best = stage, errors[block, stage] + price * cost
            code_count(local, contexts, table, limit, count)
        record(trace, COUNT, table, count, features)
        for stage in range(count):
            if errors is None:
                indices[block, stage] = code_symbol(local, stages.bounds[stage], None)
            else:
                code_symbol(local, stages.bounds[stage], np.int64(indices[block, stage]))
        grid.counts[block] = count
    copy_cursor(local, stream.cursor)


@kernel
def _rebuild(stages: Stages, indices: np.ndarray, counts: np.ndarray, blocks: np.ndarray) -> None:
    for block in range(len(blocks)):
        for first in range(0, blocks.shape[1], WIDTH):
            sums = splat(np.int32(0), WIDTH)
            for stage in range(counts[block]):
                word = load(stages.codewords, (stage, indices[block, stage], first), WIDTH)
                sums += convert(word, np.int32)
            store(blocks, (block, first), saturate(sums << stages.scale_bits))
