"""The context model's work for each block: from what is decoded so far, to the probability of
each class and the state in which `level_coding` starts."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.mixture.border import gather_border
from imgcomp.coders.mixture.lead_share import take_lead_share
from imgcomp.coders.mixture.stripe import Plane
from imgcomp.coders.mixture.weights import (
    BORDER,
    EMBEDDINGS,
    FILTERS,
    MOST_UNITS,
    SCALARS,
    SUMMARY,
    BlockWeights,
)
from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import (
    Vector,
    convert,
    load,
    lowest,
    mask_less,
    maximum,
    minimum,
    saturate,
    scratch,
    splat,
    store,
    total,
)
from imgcomp.primitives.fixed_point import WIDTH, run_sums, strip_sums
from imgcomp.primitives.logarithms import LOG_BITS, fixed_log, log_sizes
from imgcomp.primitives.rans import TOTAL, Stream, advance, peek, put
from imgcomp.primitives.steps import STEP_FRACTION_BITS

CLASS_COST_BITS = 4
INPUT_ROOM = 128  # BLOCK_INPUTS and the zero after the last coefficient, in whole vectors
ONE = 1 << LOG_BITS  # features are Q6
USUAL_LOG_STEP = 11 * ONE  # of 8 grey levels; taken off, so that the feature is near zero
_SCALARS_START = FILTERS + 5 * SUMMARY
_GROUP = 8  # classes whose slots are counted at once


class Context(NamedTuple):
    """Where `find_context` puts what it finds. The calling kernel keeps these on its stack."""

    inputs: np.ndarray  # (INPUT_ROOM,) int16: the border less its mean, then room for the block
    features: np.ndarray  # (FEATURES,) int16, Q6
    embedded: np.ndarray  # (EMBEDDINGS,) int16: the rows of embeddings that apply
    class_costs: np.ndarray  # (MOST_CLASSES,) int32, Q4 bits beyond the likeliest; for the lead
    share: np.ndarray  # (SAMPLES,) int16: what it inherits from the lead's; starts as zeros
    trust: int  # the plane's, for `take_lead_share`


@inline
def find_context(
    weights: BlockWeights, plane: Plane, row: int, column: int, context: Context
) -> tuple[int, Vector]:
    """Fill `context` for a block. Returns its border's mean, and the part of the first state that
    all classes share: STATE int16 lanes, Q8."""
    hidden = scratch(MOST_UNITS, np.int16)
    mean = gather_border(plane.samples, row, column, context.inputs)
    if context.trust:
        take_lead_share(plane, row, column, context.trust, context.inputs, context.share)
    _gather_features(weights, plane, row, column, mean, context)
    state = _run_trunk(weights, plane.steps[row * plane.columns + column], context, hidden)
    if plane.number == 0:
        _class_costs(weights, hidden, context.class_costs)
    return mean, state


@inline
def filter_sizes(strip: np.ndarray, inputs: np.ndarray, pairs: int, step: int) -> Vector:
    """The Q6 logarithms of the sizes, in steps, of what a strip of Q8 filters finds."""
    return log_sizes(strip_sums(strip, inputs, pairs) >> 8, step >> STEP_FRACTION_BITS)


@inline
def leave_summary(plane: Plane, block: int, column: int, sums: Vector) -> None:
    """Keep the logarithms of a block's SUMMARY int32 `sums`, for the contexts of later blocks."""
    summary = log_sizes(minimum(sums, 1 << 23), 16)  # a weight of 16 is a whole component
    store(plane.summaries, block, summary)
    store(plane.regions, column, (_region(plane.regions, column) * 7 + summary + 4) >> 3)


@inline
def code_class(stream: Stream, classes: int, costs: np.ndarray, chosen: int | None) -> int:
    """Write the `chosen` class, or read it if that is None. This overwrites the Q4 `costs`.

    Slots are shared out in proportion to 2^−cost, and every class gets one more. They are counted
    a group at a time, and only as far as the class that is coded.
    """
    sums = splat(np.int32(0), _GROUP)
    for first in range(0, classes, _GROUP):
        cost = load(costs, first, _GROUP)
        weight = ((32 - (cost & 15)) << 10) >> (cost >> CLASS_COST_BITS)  # linear within an octave
        store(costs, first, weight)
        sums += weight
    factor = ((TOTAL - classes) << 16) // total(sums)
    low, slot = 0, peek(stream)
    for first in range(0, classes, _GROUP):
        sizes = ((load(costs, first, _GROUP) * factor) >> 16) + 1
        group = total(sizes)
        is_here = slot < low + group if chosen is None else chosen < first + _GROUP
        if is_here or first + _GROUP >= classes:  # slots that no class owns read as the last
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


@inline
def _gather_features(
    weights: BlockWeights, plane: Plane, row: int, column: int, mean: int, context: Context
) -> None:
    """Fill features[FILTERS:] and `embedded`, in the order of the format's table."""
    features, embedded = context.features, context.embedded
    columns, missing = plane.columns, len(plane.classes) - 1
    block = row * columns + column
    top, left = block - columns if row else missing, block - 1 if column else missing
    top_left = top - 1 if row and column else missing
    top_right = top + 1 if row and column + 1 < columns else missing
    store(features, FILTERS, load(plane.summaries, top, SUMMARY))
    store(features, FILTERS + SUMMARY, load(plane.summaries, left, SUMMARY))
    store(features, FILTERS + 2 * SUMMARY, _region(plane.regions, column))
    if plane.number == 0:
        first = load(plane.summaries, top_right, SUMMARY)
        second = load(plane.summaries, top_left, SUMMARY)
    else:
        first = load(plane.lead_summaries, block, SUMMARY)
        second = load(plane.previous_summaries, block, SUMMARY)
    store(features, FILTERS + 3 * SUMMARY, first)
    store(features, FILTERS + 4 * SUMMARY, second)
    # The factors bring each scalar to about the size of the other features.
    log_step = fixed_log(plane.steps[block])
    scalars = features[_SCALARS_START:]
    scalars[0] = log_step - USUAL_LOG_STEP
    scalars[1] = (mean + plane.offset) >> 4
    scalars[2] = 4 * (fixed_log(plane.steps[top]) - log_step) if row else 0
    scalars[3] = 4 * (fixed_log(plane.steps[left]) - log_step) if column else 0
    scalars[4] = ONE * plane.weighting
    scalars[5] = 2 * ONE * (plane.number == 2)
    scalars[6] = 2 * ONE * plane.is_correction
    scalars[7] = ONE * plane.scale_bits
    count, last = weights.classes + 1, weights.positions - 1
    embedded[0] = plane.classes[top]
    embedded[1] = count + plane.classes[left]
    embedded[2] = 2 * count + plane.classes[block if plane.number else top_right]
    embedded[3] = 3 * count + min(row, last) * weights.positions + min(column, last)


@inline
def _region(regions: np.ndarray, column: int) -> Vector:
    """The mean of the columns on either side: the left is of this row, the right of that above."""
    left, right = max(column - 1, 0), min(column + 1, len(regions) - 1)
    return (load(regions, left, SUMMARY) + load(regions, right, SUMMARY)) >> 1


@inline
def _run_trunk(weights: BlockWeights, step: int, context: Context, hidden: np.ndarray) -> Vector:
    """Fill features[:FILTERS], and the int16 `hidden` in Q8. Returns the shared first state."""
    features, used = context.features, 0  # a bit for the first pair of each summary that counts
    store(features, 0, filter_sizes(weights.filters[0], context.inputs, BORDER // 2, step))
    for first in range(FILTERS, _SCALARS_START, SUMMARY):  # an empty block's summary is all zeros
        positive = mask_less(splat(np.int16(0), SUMMARY), load(features, first, SUMMARY))
        used |= as_int(positive != 0) << first // 2
    for strip in range(len(weights.trunk)):
        trunk, waiting = weights.trunk[strip], used
        sums = run_sums(trunk, features, _SCALARS_START // 2, SCALARS // 2)
        while waiting:
            sums += run_sums(trunk, features, as_int(trailing_zeros(waiting)), SUMMARY // 2)
            waiting &= waiting - 1
        sums = (sums + strip_sums(trunk, features, FILTERS // 2)) >> 8  # Q16 to Q8
        for index in range(EMBEDDINGS):
            row = load(weights.embeddings, (context.embedded[index], strip * WIDTH), WIDTH)
            sums += convert(row, np.int32)
        store(hidden, strip * WIDTH, maximum(saturate(sums), 0))
    return saturate(strip_sums(weights.first_state[0], hidden, weights.first_state.shape[1]) >> 10)


@inline
def _class_costs(weights: BlockWeights, hidden: np.ndarray, costs: np.ndarray) -> None:
    """How many more bits, in Q4, each class takes than the likeliest: at most 255, or 16 bits."""
    least, pairs = splat(np.int32(1 << 30), WIDTH), weights.class_logits.shape[1]
    for strip in range(len(weights.class_logits)):
        logits = strip_sums(weights.class_logits[strip], hidden, pairs) >> 14  # Q18 to Q4
        cost = 0 - logits - load(weights.class_biases, strip * WIDTH, WIDTH)
        store(costs, strip * WIDTH, cost)
        least = minimum(least, cost)
    cheapest = lowest(least)
    for first in range(0, len(weights.class_biases), WIDTH):
        store(costs, first, minimum(load(costs, first, WIDTH) - cheapest, 255))
