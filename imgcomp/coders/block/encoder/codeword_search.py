"""Choose each block's codewords, and how many stages to keep, by rate and distortion."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.codebook import Codebook, Stages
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
from imgcomp.primitives.fixed_point import WIDTH, packed, padded_width, rounded_shift, strip_sums
from imgcomp.primitives.rans import Stream, code_symbol, copy_cursor
from imgcomp.primitives.steps import STEP_FRACTION_BITS
from imgcomp.primitives.tokens import COST_SCALE, TOKEN_OF, bits_of

PATIENCE = 2  # stages tried past the best stop so far
_MOST_SAMPLES = 1024  # of a 32×32 block
_PRICE = 0.11  # the Lagrange multiplier, in squared steps a bit
_NEVER = 1 << 30  # above any real score, and twice it is still no more than an int32's range


class SearchTables(NamedTuple):
    packed: np.ndarray  # the codewords, laid out for `strip_sums`
    half_norms: np.ndarray  # (stages, padded codewords) int32; the padding never wins
    costs: np.ndarray  # (stages, padded codewords) int32, in 64ths of a bit


class Choices(NamedTuple):
    """For each block, the codeword of each stage and the squared error before and after each."""

    indices: np.ndarray  # (blocks, stages) int16
    errors: np.ndarray  # (blocks, stages + 1) int32, negative past the last stage tried


class CodewordSearch:
    leak = None

    def __init__(self, codebook: Codebook) -> None:
        self.details, stages = codebook, codebook.stages
        words = stages.codewords[:, :, : codebook.area]
        spare = (0, 0), (0, padded_width(codebook.size) - codebook.size)
        half_norms = np.minimum((words.astype(np.int64) ** 2).sum(axis=2) // 2, _NEVER)
        self.tables = SearchTables(
            packed(words.swapaxes(1, 2)),
            np.pad(half_norms, spare, constant_values=2 * _NEVER - 1).astype(np.int32),
            np.pad(np.rint(bits_of(stages.bounds) * COST_SCALE), spare).astype(np.int32),
        )
        self.symbols_per_block = len(words) + 2  # the count takes a token and raw bits

    def search(self, blocks: np.ndarray, price: float) -> Choices:
        """`price` is the squared error, in codeword units, that a 64th of a bit is worth."""
        count = len(self.tables.costs)
        choices = Choices(
            np.zeros((len(blocks), count), np.int16),
            np.full((len(blocks), count + 1), -1, np.int32),
        )
        _search(self.details.stages, self.tables, self.offsets(price), price, blocks, choices)
        return choices

    def offsets(self, price: float) -> np.ndarray:
        """Each codeword's score, before its product with a block is taken off."""
        halves = np.minimum(self.tables.costs * (price / 2), _NEVER // 2).astype(np.int32)
        return self.tables.half_norms + halves

    def analyse(self, blocks: np.ndarray, step: int) -> Choices:
        return self.search(blocks, self._price(step))

    def encode(
        self,
        stream: Stream,
        contexts: Contexts,
        step: int,
        grids: tuple[Grid, Grid],
        analysis: Sequence[np.ndarray],
        trace: Trace | None,
    ) -> None:
        stages, price, choices = self.details.stages, self._price(step), Choices(*analysis)
        _write_indices(
            stream, contexts, stages, self.tables.costs, step, price, *grids, choices, trace
        )

    def _price(self, step: int) -> float:
        units = step / (1 << (STEP_FRACTION_BITS + self.details.stages.scale_bits))
        return _PRICE * units**2 / COST_SCALE


@kernel
def _search(
    stages: Stages,
    tables: SearchTables,
    offsets: np.ndarray,
    price: float,
    blocks: np.ndarray,
    choices: Choices,
) -> None:
    """Take the cheapest codeword stage by stage, while going on may still pay.

    `blocks` is (n, padded samples) int16 in plane units. A codeword w scores ½|w|² − w·residual
    plus half its price, which is half its squared error and rate, less a constant. With `price` 0
    every stage is searched.
    """
    residual = scratch(_MOST_SAMPLES, np.int16)
    count, strips, pairs, _ = tables.packed.shape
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
                products = strip_sums(tables.packed[stage, strip], residual, pairs)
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
            spent += price * tables.costs[stage, index]
            if error + spent < best:
                best, best_count = error + spent, stage + 1


@inline
def _energy(samples: np.ndarray, length: int) -> int:
    """The sum of squares of int16 samples. If it wraps, it is at least kept from being negative."""
    sums = splat(np.int32(0), 16)
    for first in range(0, length, WIDTH):
        part = load(samples, first, WIDTH)
        sums += pair_products(part, part)
    return total(sums) & (2 * _NEVER - 1)


@kernel
def _write_indices(
    stream: Stream,
    contexts: Contexts,
    stages: Stages,
    index_costs: np.ndarray,
    step: int,
    price: float,
    grid: Grid,
    luma: Grid,
    choices: Choices,
    trace: Trace | None,
) -> None:
    """Write the number of stages that is cheapest for each block, and then their indices."""
    local = copy_cursor(stream, scratch(2, np.int64))
    indices, errors = choices
    limit = indices.shape[1]
    for block in range(len(indices)):
        around = neighbours(grid, block // grid.columns, block % grid.columns)
        features = count_features(grid, luma, around, block, step)
        table = block_table(contexts, COUNT, features)
        count, best, spent = 0, np.inf, 0
        for stage in range(limit + 1):
            if errors[block, stage] < 0:
                break
            spent += index_costs[stage - 1, indices[block, stage - 1]] if stage else 0
            cost = spent + contexts.tables.costs[table, TOKEN_OF[stage]]
            if errors[block, stage] + price * cost < best:
                count, best = stage, errors[block, stage] + price * cost
        code_count(local, contexts, table, limit, count)
        record(trace, COUNT, table, count, features)
        for stage in range(count):
            code_symbol(local, stages.bounds[stage], np.int64(indices[block, stage]))
        grid.counts[block] = count
    copy_cursor(local, stream.cursor)
