"""Decode one stripe of one layer: an entropy-coded stream that depends on no other."""

import numpy as np

from imgcomp.coders.mixture.context_model import INPUT_ROOM, Context, code_class, find_context
from imgcomp.coders.mixture.header import Setting
from imgcomp.coders.mixture.lead_share import code_trust
from imgcomp.coders.mixture.level_coding import code_levels
from imgcomp.coders.mixture.reconstruction import reconstruct_block
from imgcomp.coders.mixture.stripe import Stripe, plane_of, start_stripe
from imgcomp.coders.mixture.weights import (
    EMBEDDINGS,
    FEATURES,
    MOST_CLASSES,
    SAMPLES,
    Mixture,
    PlaneWeights,
)
from imgcomp.formats.fields import Buffer
from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import scratch
from imgcomp.primitives.rans import Stream, check_finished, copy_cursor, reading


def decode_stripe(
    data: Buffer, mixture: Mixture, setting: Setting, grid: tuple[int, int]
) -> Stripe:
    """A stripe of `grid` blocks, not yet restored."""
    stream = reading(data)
    stripe = start_stripe(stream, mixture, setting, grid)
    for number in range(len(stripe.samples)):
        decode_plane(stream, mixture.weights[number > 0], stripe, number)
    check_finished(stream)
    return stripe


@kernel
def decode_plane(stream: Stream, weights: PlaneWeights, stripe: Stripe, number: int) -> None:
    """Read the blocks of the stripe's plane `number`. Earlier planes must have been read."""
    local, plane = copy_cursor(stream, scratch(2, np.int64)), plane_of(stripe, number)
    context = Context(
        scratch(INPUT_ROOM, np.int16),
        scratch(FEATURES, np.int16),
        scratch(EMBEDDINGS, np.int16),
        scratch(MOST_CLASSES, np.int32),
        scratch(SAMPLES, np.int16),
        code_trust(local, weights.block.slope_trust, None),
    )
    context.share[:] = 0
    values = scratch(SAMPLES, np.int32)
    for row in range(plane.rows):
        for column in range(plane.columns):
            mean, state = find_context(weights.block, plane, row, column, context)
            if number == 0:
                class_id = code_class(local, weights.block.classes, context.class_costs, None)
            else:
                class_id = np.int64(plane.classes[row * plane.columns + column])
            count = code_levels(local, weights.level, class_id, state, None, 0, values)
            reconstruct_block(
                weights, plane, (row, column), class_id, values[:count], mean, context
            )
    copy_cursor(local, stream.cursor)
