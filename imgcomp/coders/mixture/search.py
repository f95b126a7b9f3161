"""The encoder's choice of class and levels for a block.

A small network shortlists classes, an estimate from the coefficients ranks those, and the best few
go through the trellis.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.context import CLASS_COST_BITS, filter_sizes
from imgcomp.coders.mixture.trellis import TrellisWeights, quantise, trellis_weights
from imgcomp.coders.mixture.weights import (
    BASIS_BITS,
    BLOCK_INPUTS,
    BORDER,
    CLASS_BITS,
    MOST_CLASSES,
    MOST_UNITS,
    PREDICTOR_BITS,
    SAMPLES,
    LevelWeights,
    PlaneWeights,
)
from imgcomp.formats.model import Model
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import (
    Vector,
    convert,
    join,
    lane_numbers,
    load,
    lowest,
    maximum,
    minimum,
    saturate,
    scratch,
    splat,
    store,
    total,
    where_less,
)
from imgcomp.learn.products import product
from imgcomp.primitives.fixed_point import WIDTH, packed, strip_sums
from imgcomp.primitives.logarithms import rough_logs
from imgcomp.primitives.steps import STEP_FRACTION_BITS

MOST_RANKED = 256
_ANALYSIS_BITS = 11
_STEP_SHAPE_BITS = 6
# Component i is taken to cost (_BITS_FIRST + _BITS_SLOPE·i) · log₂(1 + _BITS_GAIN·c²) bits.
_BITS_FIRST, _BITS_SLOPE, _BITS_GAIN = 0.75, 0.005, 2.5
_TAKEN = (1 << 31) - 1
_PER_BIT = 1 << CLASS_COST_BITS


class Chooser(NamedTuple):
    """Guesses from a block and its border which classes will suit it. Matrices are packed."""

    filters: np.ndarray  # BLOCK_INPUTS → units, Q8
    hidden: np.ndarray  # units → units, Q10
    hidden_biases: np.ndarray  # Q8
    odds: np.ndarray  # units → classes, Q10 in bits


class SearchWeights(NamedTuple):
    analysis: np.ndarray  # (classes,) packed BLOCK_INPUTS → SAMPLES: prediction and basis at once
    chooser: Chooser
    trellis: TrellisWeights


class Effort(NamedTuple):
    """At most so many classes, within so many bits of the best, reach each stage."""

    ranked: int
    ranked_bits: float
    quantised: int
    quantised_bits: float
    price: float = 0.37  # squared steps a bit
    worth_trying: float = 1.0  # steps


def analysis_matrices(predictors: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """From border and block to coefficients. Rounding leaves a basis not quite orthonormal."""
    matrices = np.empty((len(bases), BLOCK_INPUTS, SAMPLES), np.float32)
    for matrix, predictor, basis in zip(matrices, predictors, bases, strict=True):
        transposed = np.ascontiguousarray(basis.T)
        matrix[BORDER:] = 2 * transposed - product(transposed, product(basis, transposed))
        matrix[:BORDER] = -product(predictor, matrix[BORDER:])
    return matrices


def read_search_weights(model: Model, role: str, weights: PlaneWeights) -> SearchWeights:
    predictors = model.arrays[f"{role}_predictors"] / np.float32(1 << PREDICTOR_BITS)
    bases = model.arrays[f"{role}_bases"] / np.float32(1 << BASIS_BITS)
    analysis = np.rint(analysis_matrices(predictors, bases) * (1 << _ANALYSIS_BITS))
    filters = model.array("chooser_filters", np.int16, BLOCK_INPUTS, None)
    units = filters.shape[1]
    model.require(0 < units <= MOST_UNITS and units % WIDTH == 0, "chooser_filters")
    chooser = Chooser(
        packed(filters),
        packed(model.array("chooser_hidden", np.int16, units, units)),
        model.array("chooser_hidden_biases", np.int16, units).astype(np.int32),
        packed(model.array("chooser_odds", np.int16, units, weights.block.classes)),
    )
    return SearchWeights(
        packed(analysis.clip(-32767, 32767)), chooser, trellis_weights(weights.level)
    )


@inline
def shortlist(
    chooser: Chooser,
    effort: Effort,
    classes: int,
    inputs: np.ndarray,
    step: int,
    costs: np.ndarray,
    listed: np.ndarray,
) -> int:
    """Put the most promising classes in `listed`, and return how many."""
    sizes, hidden = scratch(MOST_UNITS, np.int16), scratch(MOST_UNITS, np.int16)
    keys = scratch(MOST_CLASSES, np.int32)
    pairs = chooser.hidden.shape[1]
    for strip in range(len(chooser.filters)):
        store(
            sizes,
            strip * WIDTH,
            filter_sizes(chooser.filters[strip], inputs, BLOCK_INPUTS // 2, step),
        )
    for strip in range(len(chooser.hidden)):
        sums = strip_sums(chooser.hidden[strip], sizes, pairs) >> 8
        sums += load(chooser.hidden_biases, strip * WIDTH, WIDTH)
        store(hidden, strip * WIDTH, maximum(saturate(sums), 0))
    for strip in range(len(chooser.odds)):
        first = strip * WIDTH
        cost = load(costs, first, WIDTH) - (strip_sums(chooser.odds[strip], hidden, pairs) >> 14)
        kinds = lane_numbers(cost) + first
        store(keys, first, where_less(kinds, classes, (cost << CLASS_BITS) | kinds, kinds | _TAKEN))
    return _take_best(keys, classes, min(effort.ranked, MOST_RANKED), effort.ranked_bits, listed)


@inline
def choose(
    weights: LevelWeights,
    search: SearchWeights,
    effort: Effort,
    inputs: np.ndarray,
    per_step: Vector,
    shared: Vector,
    costs: np.ndarray,
    listed: np.ndarray,
    levels: np.ndarray,
) -> tuple[int, int]:
    """Return the best of the `listed` classes and the number of its `levels`."""
    coefficients = scratch((MOST_RANKED, SAMPLES), np.float32)
    keys, ranked = scratch(MOST_RANKED, np.int32), scratch(MOST_RANKED, np.int32)
    for first in range(0, len(listed), WIDTH):
        store(keys, first, splat(np.int32(_TAKEN), WIDTH))
    bit_weights = convert(lane_numbers(splat(np.int32(0), SAMPLES)), np.float32) * _BITS_SLOPE
    bit_weights = (bit_weights + _BITS_FIRST) * _PER_BIT
    for place in range(len(listed)):
        kind = listed[place]
        early = strip_sums(search.analysis[kind, 0], inputs, BLOCK_INPUTS // 2)
        late = strip_sums(search.analysis[kind, 1], inputs, BLOCK_INPUTS // 2)
        found = convert(join(early, late), np.float32) * per_step
        store(coefficients, place, found)
        bits = total(rough_logs(found * found * _BITS_GAIN + 1) * bit_weights)
        keys[place] = (np.int32(bits) + costs[kind]) << CLASS_BITS | place
    price, best, best_kind, best_length = np.float32(effort.price), np.float32(1e30), 0, 0
    for rank in range(
        _take_best(keys, len(listed), effort.quantised, effort.quantised_bits, ranked)
    ):
        kind = listed[ranked[rank]]
        fee = price * np.float32(costs[kind] / _PER_BIT)
        cost, length = quantise(
            weights,
            search.trellis,
            kind,
            shared,
            coefficients[ranked[rank]],
            price,
            effort.worth_trying,
            best - fee,
            levels,
        )
        if rank == 0 or cost < best - fee:
            best, best_kind, best_length = np.float32(cost + fee), kind, length
    return best_kind, best_length


@inline
def steps_per_sum(step: int, step_shape: np.ndarray) -> Vector:
    """What turns the analysis sums into coefficients in their own steps."""
    shares = convert(load(step_shape, 0, SAMPLES), np.float32)
    return (
        np.float32(2.0 ** (STEP_FRACTION_BITS + _STEP_SHAPE_BITS - _ANALYSIS_BITS) / step) / shares
    )


@inline
def _take_best(keys: np.ndarray, count: int, most: int, bits: float, out: np.ndarray) -> int:
    """A key is a Q4 cost above its own place. List the places of the lowest, in order."""
    limit = _TAKEN - 1
    for taken in range(most):
        least = load(keys, 0, WIDTH)
        for first in range(WIDTH, count, WIDTH):
            least = minimum(least, load(keys, first, WIDTH))
        key = lowest(least)
        if key > limit:
            return taken
        limit = min(limit, key + (np.int64(bits * _PER_BIT) << CLASS_BITS))
        out[taken] = key & (MOST_CLASSES - 1)
        keys[out[taken]] = _TAKEN
    return most
