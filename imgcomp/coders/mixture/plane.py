"""One plane of one stripe, block by block: the loop that the encoder and the decoder share."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.canvas import (
    MARGIN,
    Canvas,
    Surroundings,
    blank_padding,
    gather_block,
    gather_border,
    paint_half,
)
from imgcomp.coders.mixture.context import (
    EMBEDDINGS,
    class_costs,
    code_class,
    gather_features,
    note_summary,
    run_trunk,
)
from imgcomp.coders.mixture.levels import code_levels
from imgcomp.coders.mixture.search import Effort, SearchWeights, choose, shortlist, steps_per_sum
from imgcomp.coders.mixture.weights import (
    BLOCK_INPUTS,
    BORDER,
    FEATURES,
    MOST_CLASSES,
    MOST_UNITS,
    PREDICTOR_BITS,
    SAMPLES,
    SIDE,
    SUMMARY,
    PlaneWeights,
)
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import Vector, convert, load, scratch, splat, store
from imgcomp.primitives.fixed_point import rounded_shift, strip_sums
from imgcomp.primitives.rans import Stream, copy_cursor

SYMBOLS_PER_BLOCK = 3 * SAMPLES + 1


class Record(NamedTuple):
    """What training needs of each block. With no rows, nothing is recorded."""

    inputs: np.ndarray  # (blocks, BLOCK_INPUTS) int16
    features: np.ndarray  # (blocks, FEATURES) int16
    embedded: np.ndarray  # (blocks, EMBEDDINGS) int16
    values: np.ndarray  # (blocks, SAMPLES) int16
    class_costs: np.ndarray  # (blocks, classes) uint8, for the lead


class Encoding(NamedTuple):
    source: np.ndarray
    shown: tuple[int, int]  # rows and columns of it; the rest is coded as blank
    weights: SearchWeights
    effort: Effort
    record: Record


def new_record(blocks: int, classes: int) -> Record:
    return Record(
        np.zeros((blocks, BLOCK_INPUTS), np.int16),
        np.zeros((blocks, FEATURES), np.int16),
        np.zeros((blocks, EMBEDDINGS), np.int16),
        np.zeros((blocks, SAMPLES), np.int16),
        np.zeros((blocks, classes), np.uint8),
    )


@kernel
def code_plane(
    stream: Stream,
    weights: PlaneWeights,
    canvas: Canvas,
    around: Surroundings,
    encoding: Encoding | None,
) -> None:
    """Paint the canvas, choosing and writing each block, or reading it if `encoding` is None."""
    local = copy_cursor(stream, scratch(2, np.int64))
    inputs, features = scratch(128, np.int16), scratch(FEATURES, np.int16)
    embedded, hidden = scratch(EMBEDDINGS, np.int16), scratch(MOST_UNITS, np.int16)
    costs, listed = scratch(MOST_CLASSES, np.int32), scratch(MOST_CLASSES, np.int32)
    levels, values = scratch(SAMPLES, np.int32), scratch(SAMPLES, np.int32)
    classes, columns, is_lead = weights.block.classes, len(around.regions), around.place == 0
    for row in range((len(canvas.classes) - 1) // columns):
        for column in range(columns):
            block = row * columns + column
            step, kind = canvas.steps[block], np.int64(canvas.classes[block])
            mean = gather_border(canvas.samples, row, column, inputs)
            gather_features(weights.block, canvas, around, (row, column), mean, features, embedded)
            shared = run_trunk(weights.block, inputs, step, features, embedded, hidden)
            if is_lead:
                class_costs(weights.block, hidden, costs)

            if encoding is None:
                kind = code_class(local, classes, costs, None) if is_lead else kind
                count = code_levels(local, weights.level, kind, shared, None, 0, values)
            else:
                source, shown, search, effort, record = encoding
                gather_block(source, row, column, mean, inputs)
                if (row + 1) * SIDE > shown[0] or (column + 1) * SIDE > shown[1]:
                    blank_padding(inputs, shown[0] - row * SIDE, shown[1] - column * SIDE)
                if is_lead:
                    count = shortlist(search.chooser, effort, classes, inputs, step, costs, listed)
                else:
                    count, listed[0], costs[kind] = 1, kind, 0
                per_step = steps_per_sum(step, around.step_shape)
                kind, count = choose(
                    weights.level,
                    search,
                    effort,
                    inputs,
                    per_step,
                    shared,
                    costs,
                    listed[:count],
                    levels,
                )
                if len(record.inputs):
                    _record_context(record, block, inputs, features, embedded, costs)
                if is_lead:
                    code_class(local, classes, costs, kind)
                code_levels(local, weights.level, kind, shared, levels, count, values)
                for index in range(count if len(record.inputs) else 0):
                    record.values[block, index] = values[index]

            canvas.classes[block] = kind
            traits = _dequantise(
                weights.traits[kind], values, count, step, around.step_shape, inputs
            )
            note_summary(canvas, around.regions, block, column, traits)
            for half in range(2):
                sums = strip_sums(weights.synthesis[kind, half], inputs, (BORDER + count + 1) >> 1)
                y, x = MARGIN + row * SIDE + 4 * half, MARGIN + column * SIDE
                paint_half(canvas.samples, y, x, rounded_shift(sums, PREDICTOR_BITS) + mean)
    copy_cursor(local, stream.cursor)


@inline
def _dequantise(
    traits: np.ndarray,
    values: np.ndarray,
    count: int,
    step: int,
    step_shape: np.ndarray,
    inputs: np.ndarray,
) -> Vector:
    """Put the coefficients, in pairs of plane units, after the border. Returns the trait sums."""
    sums = splat(np.int32(0), SUMMARY)
    for index in range(count):
        size = abs(values[index])
        coefficient = min((size * step * step_shape[index] + 1024) >> 11, 32767)
        inputs[BORDER + index] = -coefficient if values[index] < 0 else coefficient
        sums += convert(load(traits, index, SUMMARY), np.int32) * size
    inputs[np.uint64(BORDER + count)] = 0
    return sums


@inline
def _record_context(
    record: Record,
    block: int,
    inputs: np.ndarray,
    features: np.ndarray,
    embedded: np.ndarray,
    costs: np.ndarray,
) -> None:
    store(record.inputs, block, load(inputs, 0, BLOCK_INPUTS))
    store(record.features, block, load(features, 0, FEATURES))
    store(record.embedded, block, load(embedded, 0, EMBEDDINGS))
    for kind in range(record.class_costs.shape[1]):
        record.class_costs[block, kind] = costs[kind]
