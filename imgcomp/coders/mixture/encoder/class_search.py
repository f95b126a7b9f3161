"""The encoder's choice of class and levels for a block.

A small network shortlists classes, an estimate from the coefficients ranks those, and the best few
go through the trellis. `training.mixture.chooser` trains that network.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.context_model import CLASS_COST_BITS, Context, filter_sizes
from imgcomp.coders.mixture.encoder.trellis import TrellisWeights, quantise, trellis_weights
from imgcomp.coders.mixture.weights import (
    BASIS_BITS,
    BLOCK_INPUTS,
    BORDER,
    CLASS_BITS,
    MOST_CLASSES,
    MOST_UNITS,
    PREDICTOR_BITS,
    SAMPLES,
    STEP_SHAPE_BITS,
    LevelWeights,
    PlaneWeights,
)
from imgcomp.formats.model import Model
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import (
    Vector,
    convert,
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
)
from imgcomp.learn.products import product
from imgcomp.primitives.fixed_point import (
    WIDTH,
    double_strip_sums,
    packed,
    padded_width,
    strip_sums,
)
from imgcomp.primitives.logarithms import rough_logs
from imgcomp.primitives.steps import STEP_FRACTION_BITS

MOST_RANKED = 256  # their coefficients are kept on the stack
_ANALYSIS_BITS = 11
LARGEST_ANALYSIS_WEIGHT = 32767 / (1 << _ANALYSIS_BITS)  # about 16, in an int16
# Component i is taken to cost (_BITS_FIRST + _BITS_SLOPE·i) · log₂(1 + _BITS_GAIN·c²) bits.
_BITS_FIRST, _BITS_SLOPE, _BITS_GAIN = 0.75, 0.005, 2.5
_OUT = (1 << 31) - 1  # the key of a class that is taken already, or may not be
_PER_BIT = 1 << CLASS_COST_BITS


class Chooser(NamedTuple):
    """Guesses from a block and its border which classes will suit it. Matrices are packed."""

    filters: np.ndarray  # BLOCK_INPUTS → units, Q8
    hidden: np.ndarray  # units → units, Q10
    hidden_biases: np.ndarray  # Q8
    logits: np.ndarray  # units → classes, Q10 in bits


class SearchWeights(NamedTuple):
    analysis: np.ndarray  # (classes,) packed BLOCK_INPUTS → SAMPLES, Q11: predict and transform
    chooser: Chooser
    trellis: TrellisWeights


class Effort(NamedTuple):
    """At most so many classes, within so many bits of the best, reach each stage."""

    ranked: int
    ranked_bits: float
    quantised: int
    quantised_bits: float
    lagrangian: float = 0.39  # the squared steps of error that a bit is worth
    dead_zone: float = 1.0  # steps: a block's last level is for a coefficient outside it


def analysis_matrices(predictors: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """(classes, BLOCK_INPUTS, SAMPLES) floats that take a border and a block to coefficients.

    Rounding leaves a basis not quite orthonormal, so one Newton step mends its transpose.
    """
    matrices = np.empty((len(bases), BLOCK_INPUTS, SAMPLES), np.float32)
    for matrix, predictor, basis in zip(matrices, predictors, bases, strict=True):
        transposed = np.ascontiguousarray(basis.T)
        matrix[BORDER:] = 2 * transposed - product(transposed, product(basis, transposed))
        matrix[:BORDER] = -product(predictor, matrix[BORDER:])
    return matrices


def read_search_weights(
    model: Model, role: str, weights: PlaneWeights
) -> tuple[SearchWeights, np.ndarray]:
    """And for each class, whether its analysis fits an int16. If not, it codes the wrong block."""
    predictors = model.arrays[f"{role}_predictors"] / np.float32(1 << PREDICTOR_BITS)
    bases = model.arrays[f"{role}_bases"] / np.float32(1 << BASIS_BITS)
    analysis = analysis_matrices(predictors, bases)
    fits = np.abs(analysis).max(axis=(1, 2)) <= LARGEST_ANALYSIS_WEIGHT
    integers = np.rint(analysis * (1 << _ANALYSIS_BITS)).clip(-32767, 32767)
    filters = model.array("chooser_filters", np.int16, BLOCK_INPUTS, None)
    units = filters.shape[1]
    model.require(0 < units <= MOST_UNITS and units % WIDTH == 0, "chooser_filters")
    chooser = Chooser(
        packed(filters),
        packed(model.array("chooser_hidden", np.int16, units, units)),
        model.array("chooser_hidden_biases", np.int16, units).astype(np.int32),
        packed(model.array("chooser_odds", np.int16, units, weights.block.classes)),
    )
    return SearchWeights(packed(integers, SAMPLES), chooser, trellis_weights(weights.level)), fits


def ranking_floors(usable: np.ndarray) -> np.ndarray:
    """For each class, padded to whole vectors, the lowest key that `shortlist` may give it."""
    floors = np.full(padded_width(len(usable)), _OUT, np.int32)
    floors[np.flatnonzero(usable)] = -_OUT
    return floors


@inline
def shortlist(
    chooser: Chooser,
    effort: Effort,
    floors: np.ndarray,
    inputs: np.ndarray,
    step: int,
    costs: np.ndarray,
    listed: np.ndarray,
) -> int:
    """Put the most promising classes in `listed`, and return how many.

    `inputs` is the int16 border and block. `costs` are the context model's, in Q4 bits, and the
    chooser's logits add to them. `floors` come from `ranking_floors`, and must allow some class.
    """
    sizes, hidden = scratch(MOST_UNITS, np.int16), scratch(MOST_UNITS, np.int16)
    keys = scratch(MOST_CLASSES, np.int32)
    pairs = chooser.hidden.shape[1]
    for strip in range(len(chooser.filters)):
        found = filter_sizes(chooser.filters[strip], inputs, BLOCK_INPUTS // 2, step)
        store(sizes, strip * WIDTH, found)
    for strip in range(len(chooser.hidden)):
        sums = strip_sums(chooser.hidden[strip], sizes, pairs) >> 8  # Q16 to Q8
        sums += load(chooser.hidden_biases, strip * WIDTH, WIDTH)
        store(hidden, strip * WIDTH, maximum(saturate(sums), 0))
    for strip in range(len(chooser.logits)):
        first = strip * WIDTH
        logits = strip_sums(chooser.logits[strip], hidden, pairs) >> 14  # Q18 to Q4
        key = (load(costs, first, WIDTH) - logits) << CLASS_BITS | (lane_numbers(logits) + first)
        store(keys, first, maximum(key, load(floors, first, WIDTH)))
    most = min(effort.ranked, MOST_RANKED)
    return _take_best(keys, len(floors), most, effort.ranked_bits, listed)


@inline
def choose(
    weights: LevelWeights,
    search: SearchWeights,
    effort: Effort,
    context: Context,
    per_step: Vector,
    shared: Vector,
    listed: np.ndarray,
    levels: np.ndarray,
) -> tuple[int, int]:
    """Return the best of the `listed` classes and the number of its `levels`, which this fills.

    The context's inputs hold the block after its border. `per_step` comes from `steps_per_sum`,
    and `shared` from `find_context`.
    """
    costs, ranked = context.class_costs, scratch(MOST_RANKED, np.int32)
    coefficients = scratch((MOST_RANKED, SAMPLES), np.float32)
    lagrangian, best, best_class, best_length = (
        np.float32(effort.lagrangian),
        np.float32(1e30),
        0,
        0,
    )
    finalists = rank_classes(search, effort, context, per_step, listed, coefficients, ranked)
    for rank in range(finalists):
        class_id = listed[ranked[rank]]
        class_cost = lagrangian * np.float32(costs[class_id] / _PER_BIT)
        cost, length = quantise(
            weights,
            search.trellis,
            class_id,
            shared,
            coefficients[ranked[rank]],
            lagrangian,
            effort.dead_zone,
            best - class_cost,
            levels,
        )
        if rank == 0 or cost < best - class_cost:
            best, best_class, best_length = np.float32(cost + class_cost), class_id, length
    return best_class, best_length


@inline
def rank_classes(
    search: SearchWeights,
    effort: Effort,
    context: Context,
    per_step: Vector,
    listed: np.ndarray,
    coefficients: np.ndarray,
    ranked: np.ndarray,
) -> int:
    """Put in `ranked` the places in `listed` that are worth quantising, and return how many.

    `coefficients`, (MOST_RANKED, SAMPLES) float32, takes the block's under each listed class.
    """
    keys = scratch(MOST_RANKED, np.int32)
    for first in range(0, len(listed), WIDTH):
        store(keys, first, splat(np.int32(_OUT), WIDTH))
    bit_weights = convert(lane_numbers(splat(np.int32(0), SAMPLES)), np.float32) * _BITS_SLOPE
    bit_weights = (bit_weights + _BITS_FIRST) * _PER_BIT
    for place in range(len(listed)):
        class_id = listed[place]
        sums = double_strip_sums(search.analysis[class_id, 0], context.inputs, BLOCK_INPUTS // 2)
        found = convert(sums, np.float32) * per_step
        store(coefficients, place, found)
        bits = total(rough_logs(found * found * _BITS_GAIN + 1) * bit_weights)
        keys[place] = (np.int32(bits) + context.class_costs[class_id]) << CLASS_BITS | place
    return _take_best(keys, len(listed), effort.quantised, effort.quantised_bits, ranked)


@inline
def steps_per_sum(step: int, step_shape: np.ndarray) -> Vector:
    """SAMPLES float32 factors that turn Q11 analysis sums into coefficients in their own steps."""
    shares = convert(load(step_shape, 0, SAMPLES), np.float32)
    return (
        np.float32(2.0 ** (STEP_FRACTION_BITS + STEP_SHAPE_BITS - _ANALYSIS_BITS) / step) / shares
    )


@inline
def _take_best(keys: np.ndarray, count: int, most: int, bits: float, out: np.ndarray) -> int:
    """List the places of the lowest keys in order: at most `most`, within `bits` of the first.

    An int32 key is a Q4 cost above CLASS_BITS of its own place, so one minimum finds both. Keys
    from `count` to the end of its vector must be _OUT.
    """
    limit = _OUT - 1
    for taken in range(most):
        least = load(keys, 0, WIDTH)
        for first in range(WIDTH, count, WIDTH):
            least = minimum(least, load(keys, first, WIDTH))
        key = lowest(least)
        if key > limit:
            return taken
        limit = min(limit, key + (np.int64(bits * _PER_BIT) << CLASS_BITS))
        out[taken] = key & (MOST_CLASSES - 1)
        keys[out[taken]] = _OUT
    return most
