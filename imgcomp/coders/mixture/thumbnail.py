"""Decode a small picture of one plain layer in one call, with its stripe on the stack.

Python's calls and arrays would take longer than such a picture's blocks do. This only makes the
arrays: decoding, restoration and colour are the kernels that every picture goes through.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.header import Layer, LayerHeader
from imgcomp.coders.mixture.restoration import apply_changes, find_changes, repeat_edges
from imgcomp.coders.mixture.stripe import MARGIN, Stripe
from imgcomp.coders.mixture.stripe_decoder import decode_plane
from imgcomp.coders.mixture.weights import SIDE, SUMMARY, PlaneWeights, Restorer
from imgcomp.coders.protocol import SMALL_BYTES, SMALL_SIDE
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.pinned import Pinned, unpin
from imgcomp.jit.vectors import scratch
from imgcomp.primitives.colour import MATRIX_BITS, ColourMap, planes_to_pixels
from imgcomp.primitives.rans import Stream, is_finished, start_reading
from imgcomp.primitives.steps import step_size

# Room for the largest picture: three planes, and the spare one that a `Stripe` needs.
_BLOCKS = (SMALL_SIDE // SIDE) ** 2 + 1
_PLANE = (SMALL_SIDE + 2 * MARGIN) ** 2
_ALL_PLANES, _ALL_SUMMARIES, _ALL_STEPS = 4 * _PLANE, 4 * _BLOCKS * SUMMARY, 3 * _BLOCKS
_WORDS = SMALL_BYTES // 4
# Places in the header's fields, which are one array because each argument costs a call time.
_HEIGHT, _WIDTH, _PLANES, _STEP, _SHIFT = range(5)
_OFFSETS, _RESTORED, _MEANS, _MATRIX, _FIELDS = 5, 8, 11, 14, 23


class ModelParts(NamedTuple):
    """What the kernel needs of a `Mixture`."""

    weights: tuple[PlaneWeights, ...]
    restorers: tuple[Restorer, ...]
    step_shape: np.ndarray


def header_fields(
    layers: list[LayerHeader], colour: ColourMap, shape: tuple[int, int, int]
) -> np.ndarray | None:
    """The header as the kernel takes it, if it is one that the kernel can decode."""
    (setting, switches), planes = layers[0], shape[2]
    if len(layers) > 1 or setting.layer != Layer(setting.layer.code, tuple(range(planes))):
        return None
    fields = np.zeros(_FIELDS, np.int32)
    fields[:_OFFSETS] = *shape, step_size(setting.layer.code), MATRIX_BITS + colour.shift
    fields[_OFFSETS : _OFFSETS + planes] = setting.offsets
    fields[_RESTORED : _RESTORED + planes] = 0 if switches is None else switches.ravel()
    fields[_MEANS : _MEANS + planes] = colour.means
    fields[_MATRIX : _MATRIX + planes**2] = colour.matrix.ravel()
    return fields


@kernel
def decode_thumbnail(model: Pinned, fields: np.ndarray, data: bytes, out: np.ndarray) -> bool:
    """Fill the flat uint8 `out`, and return whether the stream, of SMALL_BYTES at most, was intact.

    `model` holds `ModelParts`, and `fields` come from `header_fields`.
    """
    weights, restorers, step_shape = unpin(model)
    height, width, planes = as_int(fields[_HEIGHT]), as_int(fields[_WIDTH]), as_int(fields[_PLANES])
    rows, columns = (height + SIDE - 1) // SIDE, (width + SIDE - 1) // SIDE
    blocks, shape = rows * columns, (rows * SIDE + 2 * MARGIN, columns * SIDE + 2 * MARGIN)
    area, origin = shape[0] * shape[1], MARGIN * shape[1] + MARGIN
    memory = scratch(_ALL_PLANES, np.int16)
    summaries = scratch(_ALL_SUMMARIES, np.int16)[: (planes + 1) * (blocks + 1) * SUMMARY]
    regions = scratch(_ALL_SUMMARIES, np.int16)[: planes * columns * SUMMARY]
    steps = scratch(_ALL_STEPS, np.int32)[: planes * (blocks + 1)]
    moments = scratch(_ALL_STEPS, np.int64)[: planes * columns * 2]
    zero = as_int(0)  # a literal would make numba compile the other kernels once more
    stripe = Stripe(
        memory[: planes * area].reshape((planes, *shape)),
        memory[origin : origin + planes * area].reshape((planes, *shape)),
        _filled(summaries, 0).reshape((planes + 1, blocks + 1, SUMMARY)),
        _filled(regions, 0).reshape((planes, columns, SUMMARY)),
        _filled(moments, 0).reshape((planes, columns, 2)),
        _filled(scratch(_BLOCKS, np.int16)[: blocks + 1], weights[0].block.classes),
        _filled(steps, fields[_STEP]).reshape((planes, blocks + 1)),
        step_shape,
        fields[_OFFSETS:_RESTORED],
        zero,
        zero,
        zero,
    )
    stream = Stream(scratch(_WORDS, np.uint32)[: (len(data) + 3) // 4], scratch(2, np.int64))
    start_reading(data, stream)
    for number in range(planes):
        decode_plane(stream, weights[min(number, 1)], stripe, number)

    switches = _filled(scratch(1, np.bool_), True).reshape((1, 1))
    for number in range(planes):
        if fields[_RESTORED + number]:
            changes = _filled(scratch(_PLANE, np.int16)[:area], 0).reshape(shape)
            repeat_edges(stripe.samples[number], True, True)
            find_changes(restorers[min(number, 1)], stripe, number, switches, changes)
            apply_changes(changes, switches, stripe.samples[number])

    matrix = fields[_MATRIX : _MATRIX + planes * planes].reshape((planes, planes))
    pixels, shift = out.reshape((height, width * planes)), as_int(fields[_SHIFT])
    planes_to_pixels(stripe.planes, fields[_MEANS:], matrix, shift, pixels)
    return is_finished(stream)


@inline
def _filled(array: np.ndarray, value: int) -> np.ndarray:
    for index in range(len(array)):
        array[index] = value
    return array
