"""Choose, write and reconstruct the blocks of one plane of one stripe."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.border import load_block
from imgcomp.coders.mixture.context_model import INPUT_ROOM, Context, code_class, find_context
from imgcomp.coders.mixture.encoder.class_search import (
    Effort,
    SearchWeights,
    choose,
    shortlist,
    steps_per_sum,
)
from imgcomp.coders.mixture.encoder.error_limit import block_error
from imgcomp.coders.mixture.encoder.share_choice import choose_share
from imgcomp.coders.mixture.lead_share import code_trust
from imgcomp.coders.mixture.level_coding import code_levels
from imgcomp.coders.mixture.reconstruction import reconstruct_block
from imgcomp.coders.mixture.stripe import MARGIN, Stripe, plane_of
from imgcomp.coders.mixture.weights import (
    BLOCK_INPUTS,
    BORDER,
    EMBEDDINGS,
    FEATURES,
    MOST_CLASSES,
    SAMPLES,
    SIDE,
    PlaneWeights,
)
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import load, scratch, store
from imgcomp.primitives.rans import Stream, copy_cursor

SYMBOLS_PER_BLOCK = 3 * SAMPLES + 1  # a flag, a token and raw bits for each level; and the class


class Record(NamedTuple):
    """What training needs of each block. With no rows, nothing is recorded."""

    inputs: np.ndarray  # (blocks, BLOCK_INPUTS) int16
    features: np.ndarray  # (blocks, FEATURES) int16
    embedded: np.ndarray  # (blocks, EMBEDDINGS) int16
    values: np.ndarray  # (blocks, SAMPLES) int16
    class_costs: np.ndarray  # (blocks, classes) uint8, for the lead


class Job(NamedTuple):
    """What to code in a stripe, and how."""

    source: np.ndarray  # (planes, height, width + SLACK) int16, in whole blocks
    shown: tuple[int, int]  # rows and columns of it; the rest is coded as the border's mean
    effort: Effort
    floors: np.ndarray  # as `ranking_floors` makes them: which classes may be chosen
    errors: np.ndarray  # (planes, blocks) float32: takes each block's `block_error`
    has_classes: bool  # whether the stripe's are chosen already


def new_record(blocks: int, classes: int) -> Record:
    return Record(
        np.zeros((blocks, BLOCK_INPUTS), np.int16),
        np.zeros((blocks, FEATURES), np.int16),
        np.zeros((blocks, EMBEDDINGS), np.int16),
        np.zeros((blocks, SAMPLES), np.int16),
        np.zeros((blocks, classes), np.uint8),
    )


@kernel
def encode_plane(
    stream: Stream,
    weights: PlaneWeights,
    search: SearchWeights,
    stripe: Stripe,
    number: int,
    job: Job,
    record: Record,
) -> float:
    """The inverse of `decode_plane`, which leaves `stripe` as that does. Returns the worst error.

    `stream` needs room for SYMBOLS_PER_BLOCK symbols a block.
    """
    local, plane = copy_cursor(stream, scratch(2, np.int64)), plane_of(stripe, number)
    inputs, costs = scratch(INPUT_ROOM, np.int16), scratch(MOST_CLASSES, np.int32)
    features, share = scratch(FEATURES, np.int16), scratch(SAMPLES, np.int16)
    source, effort, most = job.source[number], job.effort, weights.block.slope_trust
    trust = code_trust(
        local, most, choose_share(search.analysis, most, plane, source) if most else 0
    )
    context = Context(inputs, features, scratch(EMBEDDINGS, np.int16), costs, share, trust)
    share[:] = 0
    levels, values = scratch(SAMPLES, np.int32), scratch(SAMPLES, np.int32)
    listed, wanted = scratch(MOST_CLASSES, np.int32), scratch(SAMPLES, np.int16)
    worst = 0.0
    for row in range(plane.rows):
        for column in range(plane.columns):
            block, y, x = row * plane.columns + column, row * SIDE, column * SIDE
            step = plane.steps[block]
            mean, state = find_context(weights.block, plane, row, column, context)
            load_wanted(source, job.shown, y, x, mean, wanted)
            store(inputs, BORDER, load(wanted, 0, SAMPLES) - mean - load(share, 0, SAMPLES))

            if number == 0 and not job.has_classes:
                count = shortlist(search.chooser, effort, job.floors, inputs, step, costs, listed)
            else:
                count, listed[0] = 1, plane.classes[block]
            if number:  # a follower pays nothing for its class
                costs[listed[0]] = 0
            per_step = steps_per_sum(step, plane.step_shape)
            class_id, count = choose(
                weights.level, search, effort, context, per_step, state, listed[:count], levels
            )

            if len(record.inputs):
                _record_context(record, block, context)
            if number == 0:
                code_class(local, weights.block.classes, costs, class_id)
            code_levels(local, weights.level, class_id, state, levels, count, values)
            if len(record.inputs):
                for index in range(count):
                    record.values[block, index] = values[index]

            reconstruct_block(
                weights, plane, (row, column), class_id, values[:count], mean, context
            )
            decoded = load_block(plane.samples, MARGIN + y, MARGIN + x)
            job.errors[number, block] = block_error(decoded - load(wanted, 0, SAMPLES), step)
            worst = max(worst, job.errors[number, block])
    copy_cursor(local, stream.cursor)
    return worst


@inline
def load_wanted(
    source: np.ndarray, shown: tuple[int, int], y: int, x: int, mean: int, wanted: np.ndarray
) -> None:
    """Fill a flat int16 block from (y, x) of `source`, and with `mean` past what is `shown`."""
    store(wanted, 0, load_block(source, y, x))
    rows, columns = shown[0] - y, shown[1] - x
    if min(rows, columns) < SIDE:
        for row in range(SIDE):
            for column in range(columns if row < rows else 0, SIDE):
                wanted[row * SIDE + column] = mean


@inline
def _record_context(record: Record, block: int, context: Context) -> None:
    store(record.inputs, block, load(context.inputs, 0, BLOCK_INPUTS))
    store(record.features, block, load(context.features, 0, FEATURES))
    store(record.embedded, block, load(context.embedded, 0, EMBEDDINGS))
    for class_id in range(record.class_costs.shape[1]):
        record.class_costs[block, class_id] = context.class_costs[class_id]
