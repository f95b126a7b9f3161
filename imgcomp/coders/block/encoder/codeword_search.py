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
from imgcomp.options import MAX_CODEBOOK_SIZE
from imgcomp.primitives.fixed_point import (
    WIDTH,
    packed,
    padded_width,
    rounded_shift,
    twin_strip_sums,
)
from imgcomp.primitives.rans import Stream, code_symbol, copy_cursor
from imgcomp.primitives.steps import STEP_FRACTION_BITS
from imgcomp.primitives.tokens import COST_SCALE, TOKEN_OF, bits_of
from imgcomp.threads import spans

_BATCH = 1024  # blocks
_MOST_DEFICIT = 2.5  # bits: a block that has lost more since its best stop seldom wins them back
DEFICIT_SHIFT = 4  # it may lose a 16th of its error too, since a poor model's stages are uneven
_LARGEST_GAIN = 0.4  # the share of a faint block's squared error that a codeword can hope to remove
_PRICE = 0.11  # the Lagrange multiplier, in squared steps a bit
_NEVER = 1 << 30  # above any real score, and twice it is still no more than an int32's range


class SearchTables(NamedTuple):
    packed: np.ndarray  # the codewords, laid out for `twin_strip_sums`
    half_norms: np.ndarray  # (stages, padded codewords) int32; the padding never wins
    costs: np.ndarray  # (stages, padded codewords) int32, in 64ths of a bit


class Choices(NamedTuple):
    """For each block, the codeword of each stage and the squared error before and after each."""

    indices: np.ndarray  # (blocks, stages) int16
    errors: np.ndarray  # (blocks, stages + 1) int32, negative past the last stage tried


class Prices(NamedTuple):
    """What steers a search, as squared errors. A GPU would round the products in them otherwise."""

    offsets: np.ndarray  # (stages, padded codewords) int32: half of |w|² and of the price of w
    codewords: np.ndarray  # (stages, padded codewords) float64: the price of naming each
    least_errors: np.ndarray  # (stages,) float64: a block with less does not try the stage
    most_deficit: float


class _Batch(NamedTuple):
    residuals: np.ndarray  # (blocks, padded samples) int16, in codeword units
    waiting: np.ndarray  # (blocks,) int64: starts with those that go on
    deficits: np.ndarray  # (blocks,) float64: how much more each costs now than at its best stop


class CodewordSearch:
    leak = None

    def __init__(self, codebook: Codebook) -> None:
        self.details, stages = codebook, codebook.stages
        words = stages.codewords[
            :, :, : codebook.area + -codebook.area % 4
        ]  # an even count of pairs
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
        count, prices = len(self.tables.costs), self.prices(price)
        choices = Choices(
            np.zeros((len(blocks), count), np.int16),
            np.full((len(blocks), count + 1), -1, np.int32),
        )
        room = min(len(blocks), _BATCH)
        batch = _Batch(
            np.empty((room, blocks.shape[1]), np.int16), np.empty(room, np.int64), np.empty(room)
        )
        for span in spans(len(blocks), _BATCH):
            own = Choices(choices.indices[span], choices.errors[span])
            _search(self.details.stages, self.tables.packed, prices, blocks[span], batch, own)
        return choices

    def prices(self, price: float) -> Prices:
        """With `price` 0, every stage is searched."""
        costs = self.tables.costs * float(price)
        halves = np.minimum(costs / 2, _NEVER // 2).astype(np.int32)
        return Prices(
            self.tables.half_norms + halves,
            costs,
            costs[:, : self.details.size].min(axis=1) / _LARGEST_GAIN,
            _MOST_DEFICIT * COST_SCALE * price or np.inf,
        )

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
    packed_words: np.ndarray,
    prices: Prices,
    blocks: np.ndarray,
    batch: _Batch,
    choices: Choices,
) -> None:
    """Take the cheapest codeword stage by stage, while going on may still pay.

    `blocks` is (n, padded samples) int16 in plane units. They go through a stage together, so that
    its codewords stay in the cache.
    """
    residuals, waiting, deficits = batch
    for block in range(len(blocks)):
        for first in range(0, blocks.shape[1], WIDTH):
            samples = convert(load(blocks, (block, first), WIDTH), np.int32)
            store(residuals, (block, first), saturate(rounded_shift(samples, stages.scale_bits)))
        choices.errors[block, 0] = _energy(residuals[block])
        waiting[block], deficits[block] = block, 0
    count = len(blocks)
    for stage in range(len(packed_words)):
        count, before = 0, count
        for block in waiting[:before]:
            waiting[count] = block
            error = choices.errors[block, stage]
            is_near = deficits[block] < prices.most_deficit + (error >> DEFICIT_SHIFT)
            count += is_near & (error >= prices.least_errors[stage])
        for place in range(0, count, 2):
            one, other = waiting[place], waiting[min(place + 1, count - 1)]
            choices.indices[one, stage], choices.indices[other, stage] = _cheapest_codewords(
                packed_words[stage], prices.offsets[stage], residuals[one], residuals[other]
            )
        for block in waiting[:count]:
            index = min(choices.indices[block, stage], stages.codewords.shape[1] - 1)
            for first in range(0, blocks.shape[1], WIDTH):
                word = load(stages.codewords, (stage, index, first), WIDTH)
                store(residuals, (block, first), load(residuals, (block, first), WIDTH) - word)
            error = choices.errors[block, stage + 1] = _energy(residuals[block])
            choices.indices[block, stage] = index
            gain = choices.errors[block, stage] - error
            deficits[block] = max(deficits[block] + prices.codewords[stage, index] - gain, 0)


@inline
def _cheapest_codewords(
    strips: np.ndarray, offsets: np.ndarray, one: np.ndarray, other: np.ndarray
) -> tuple[int, int]:
    """For each of two residuals, the first codeword w with the least `offset` − w·residual."""
    scores = scratch((2, MAX_CODEBOOK_SIZE), np.int32)
    for strip in range(len(strips)):
        own = load(offsets, strip * WIDTH, WIDTH)
        products = twin_strip_sums(strips[strip], one, other, strips.shape[1])
        store(scores, (0, strip * WIDTH), own - products[0])
        store(scores, (1, strip * WIDTH), own - products[1])
    return _first_least(scores[0], len(offsets)), _first_least(scores[1], len(offsets))


@inline
def _first_least(scores: np.ndarray, length: int) -> int:
    """The first place of the least int32 score."""
    least, winners = load(scores, 0, WIDTH), splat(np.int32(0), WIDTH)
    for first in range(WIDTH, length, WIDTH):
        part = load(scores, first, WIDTH)
        winners = where_less(part, least, first, winners)
        least = minimum(part, least)
    winners += lane_numbers(winners)
    return lowest(where_less(splat(lowest(least), WIDTH), least, _NEVER, winners))


@inline
def _energy(samples: np.ndarray) -> int:
    """The sum of squares of int16 samples. If it wraps, it is at least kept from being negative."""
    sums = splat(np.int32(0), 16)
    for first in range(0, len(samples), WIDTH):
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
    row = column = 0
    for block in range(len(indices)):
        around = neighbours(grid, row, column)
        row, column = (row, column + 1) if column + 1 < grid.columns else (row + 1, 0)
        features = count_features(grid, luma, around, block, step)
        table = block_table(contexts, COUNT, features)
        count, best, spent = 0, np.inf, 0
        for stage in range(limit + 1 if errors[block, 1] >= 0 else 0):  # most tried no stage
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
