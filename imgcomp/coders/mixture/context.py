"""The network that runs once a block: from what is decoded to class odds and a first state."""

import numpy as np

from imgcomp.coders.mixture.canvas import Canvas, Surroundings
from imgcomp.coders.mixture.weights import (
    BORDER,
    FEATURES,
    FILTERS,
    SUMMARY,
    BlockWeights,
)
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import (
    Vector,
    convert,
    load,
    lowest,
    maximum,
    minimum,
    saturate,
    splat,
    store,
    total,
)
from imgcomp.primitives.fixed_point import WIDTH, strip_sums
from imgcomp.primitives.logarithms import LOG_BITS, fixed_log, log_sizes
from imgcomp.primitives.rans import TOTAL, Stream, advance, peek, put
from imgcomp.primitives.steps import STEP_FRACTION_BITS

EMBEDDINGS = 4
CLASS_COST_BITS = 4
_SCALARS_START = FILTERS + 5 * SUMMARY
_ONE = 1 << LOG_BITS
_USUAL_LOG_STEP = 11 * _ONE
_GROUP = 8


@inline
def filter_sizes(strip: np.ndarray, inputs: np.ndarray, pairs: int, step: int) -> Vector:
    """The logarithms of the sizes, in steps, of what a strip of Q8 filters finds."""
    return log_sizes(strip_sums(strip, inputs, pairs) >> 8, step >> STEP_FRACTION_BITS)


@inline
def gather_features(
    weights: BlockWeights,
    canvas: Canvas,
    around: Surroundings,
    position: tuple[int, int],
    mean: int,
    features: np.ndarray,
    embedded: np.ndarray,
) -> None:
    """Fill features[FILTERS:], and list in `embedded` the rows of embeddings that apply."""
    (row, column), columns, missing = position, len(around.regions), len(canvas.classes) - 1
    block = row * columns + column
    top, left = block - columns if row else missing, block - 1 if column else missing
    top_left = top - 1 if row and column else missing
    top_right = top + 1 if row and column + 1 < columns else missing
    store(features, FILTERS, load(canvas.summaries, top, SUMMARY))
    store(features, FILTERS + SUMMARY, load(canvas.summaries, left, SUMMARY))
    store(features, FILTERS + 2 * SUMMARY, _region(around.regions, column))
    if around.place == 0:
        first = load(canvas.summaries, top_right, SUMMARY)
        second = load(canvas.summaries, top_left, SUMMARY)
    else:
        first, second = load(around.lead, block, SUMMARY), load(around.previous, block, SUMMARY)
    store(features, FILTERS + 3 * SUMMARY, first)
    store(features, FILTERS + 4 * SUMMARY, second)
    log_step = fixed_log(canvas.steps[block])
    scalars = features[_SCALARS_START:]
    scalars[0] = log_step - _USUAL_LOG_STEP
    scalars[1] = (mean + around.offset) >> 4
    scalars[2] = 4 * (fixed_log(canvas.steps[top]) - log_step) if row else 0
    scalars[3] = 4 * (fixed_log(canvas.steps[left]) - log_step) if column else 0
    scalars[4] = _ONE * around.tilt
    scalars[5] = 2 * _ONE * (around.place == 2)
    scalars[6] = 2 * _ONE * around.is_correction
    scalars[7] = _ONE * around.scale_bits
    count, last = weights.classes + 1, weights.positions - 1
    embedded[0] = canvas.classes[top]
    embedded[1] = count + canvas.classes[left]
    embedded[2] = 2 * count + canvas.classes[block if around.place else top_right]
    embedded[3] = 3 * count + min(row, last) * weights.positions + min(column, last)


@inline
def note_summary(
    canvas: Canvas, regions: np.ndarray, block: int, column: int, sums: Vector
) -> None:
    summary = log_sizes(minimum(sums, 1 << 23), 16)
    store(canvas.summaries, block, summary)
    store(regions, column, (_region(regions, column) * 7 + summary + 4) >> 3)


@inline
def _region(regions: np.ndarray, column: int) -> Vector:
    """The row above has been overwritten up to the block on the left."""
    left, right = max(column - 1, 0), min(column + 1, len(regions) - 1)
    return (load(regions, left, SUMMARY) + load(regions, right, SUMMARY)) >> 1


@inline
def run_trunk(
    weights: BlockWeights,
    inputs: np.ndarray,
    step: int,
    features: np.ndarray,
    embedded: np.ndarray,
    hidden: np.ndarray,
) -> Vector:
    """Fill `hidden`, in Q8, and return the part of the first state that all classes share."""
    store(features, 0, filter_sizes(weights.filters[0], inputs, BORDER // 2, step))
    for strip in range(len(weights.trunk)):
        sums = strip_sums(weights.trunk[strip], features, FEATURES // 2) >> 8
        for index in range(EMBEDDINGS):
            row = load(weights.embeddings, (embedded[index], strip * WIDTH), WIDTH)
            sums += convert(row, np.int32)
        store(hidden, strip * WIDTH, maximum(saturate(sums), 0))
    return saturate(strip_sums(weights.first_state[0], hidden, weights.first_state.shape[1]) >> 10)


@inline
def class_costs(weights: BlockWeights, hidden: np.ndarray, costs: np.ndarray) -> None:
    """How many more bits, in Q4, each class takes than the likeliest."""
    least = splat(np.int32(1 << 30), WIDTH)
    for strip in range(len(weights.class_odds)):
        sums = strip_sums(weights.class_odds[strip], hidden, weights.class_odds.shape[1]) >> 14
        cost = 0 - sums - load(weights.class_biases, strip * WIDTH, WIDTH)
        store(costs, strip * WIDTH, cost)
        least = minimum(least, cost)
    cheapest = lowest(least)
    for first in range(0, len(weights.class_biases), WIDTH):
        store(costs, first, minimum(load(costs, first, WIDTH) - cheapest, 255))


@inline
def code_class(stream: Stream, classes: int, costs: np.ndarray, chosen: int | None) -> int:
    """Share the slots out by `costs`, which this overwrites, and write or read the class."""
    sums = splat(np.int32(0), _GROUP)
    for first in range(0, classes, _GROUP):
        cost = load(costs, first, _GROUP)
        weight = ((32 - (cost & 15)) << 10) >> (cost >> CLASS_COST_BITS)
        store(costs, first, weight)
        sums += weight
    factor = ((TOTAL - classes) << 16) // total(sums)
    low, slot = 0, peek(stream)
    for first in range(0, classes, _GROUP):
        sizes = ((load(costs, first, _GROUP) * factor) >> 16) + 1
        group = total(sizes)
        is_here = slot < low + group if chosen is None else chosen < first + _GROUP
        if is_here or first + _GROUP >= classes:
            store(costs, first, sizes)
            break
        low += group
    found = first
    while found + 1 < classes and (
        slot >= low + costs[found] if chosen is None else found < chosen
    ):
        low += costs[found]
        found += 1
    if chosen is None:
        advance(stream, low, np.int64(costs[found]))
    else:
        put(stream, low, np.int64(costs[found]))
    return found
