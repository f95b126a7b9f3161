"""Decode a small picture of one plain layer in a single kernel, with its planes on the stack.

The steps are those of `MixtureCoder.decode`, whose calls and arrays would take longer than they do.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.canvas import MARGIN, Canvas, Surroundings
from imgcomp.coders.mixture.layer import Layer, LayerHeader
from imgcomp.coders.mixture.plane import code_plane
from imgcomp.coders.mixture.restoration import (
    Restorer,
    Scene,
    apply_changes,
    find_changes,
    repeat_edges,
)
from imgcomp.coders.mixture.weights import SIDE, SUMMARY, PlaneWeights
from imgcomp.coders.protocol import SMALL_BYTES, SMALL_SIDE
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.pinned import Pinned, unpin
from imgcomp.jit.vectors import scratch
from imgcomp.primitives.colour import MATRIX_BITS, ColourMap, planes_to_pixels
from imgcomp.primitives.rans import Stream, is_finished, start_reading
from imgcomp.primitives.steps import step_size

_BLOCKS = (SMALL_SIDE // SIDE) ** 2 + 1
_PLANE = (SMALL_SIDE + 2 * MARGIN) ** 2
_ALL_PLANES = 4 * _PLANE  # one spare, for the view that starts at the first sample
_ALL_SUMMARIES = 4 * _BLOCKS * SUMMARY  # the fourth plane's stay zero
_WORDS = SMALL_BYTES // 4
_HEIGHT, _WIDTH, _PLANES, _STEP, _SHIFT = range(5)
_OFFSETS, _RESTORED, _MEANS, _MATRIX, _FIELDS = 5, 8, 11, 14, 23


class Parts(NamedTuple):
    """Of a model: the lead's, then the followers'."""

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
    """Fill the flat `out`, and return whether the stream was intact."""
    weights, restorers, step_shape = unpin(model)
    height, width, planes = as_int(fields[_HEIGHT]), as_int(fields[_WIDTH]), as_int(fields[_PLANES])
    rows, columns = (height + SIDE - 1) // SIDE, (width + SIDE - 1) // SIDE
    blocks, shape = rows * columns, (rows * SIDE + 2 * MARGIN, columns * SIDE + 2 * MARGIN)
    area = shape[0] * shape[1]
    memory = scratch(_ALL_PLANES, np.int16)
    samples = memory[: planes * area].reshape((planes, *shape))
    summaries = scratch(_ALL_SUMMARIES, np.int16)[: 4 * (blocks + 1) * SUMMARY]
    _fill(summaries, 0)
    by_plane = summaries.reshape((4, blocks + 1, SUMMARY))
    classes, steps = scratch(_BLOCKS, np.int16)[: blocks + 1], scratch(_BLOCKS, np.int32)
    _fill(classes, weights[0].block.classes)
    _fill(steps[: blocks + 1], fields[_STEP])
    regions = scratch(_ALL_SUMMARIES, np.int16)[: columns * SUMMARY]
    stream = Stream(scratch(_WORDS, np.uint32)[: (len(data) + 3) // 4], scratch(2, np.int64))
    start_reading(data, stream)
    zero = as_int(0)
    for place in range(planes):
        _fill(regions, 0)
        around = Surroundings(
            by_plane[0],
            by_plane[1 if place == 2 else 3],
            regions.reshape((columns, SUMMARY)),
            step_shape,
            place,
            as_int(fields[_OFFSETS + place]),
            zero,
            zero,
            zero,
        )
        canvas = Canvas(samples[place], by_plane[place], classes, steps[: blocks + 1])
        code_plane(stream, weights[min(place, 1)], canvas, around, None)

    switches, changes = scratch((1, 1), np.bool_), scratch(_PLANE, np.int16)[:area]
    switches[0, 0] = True
    for place in range(planes):
        if fields[_RESTORED + place]:
            scene = Scene(
                samples[place],
                by_plane[place, :blocks].reshape((rows, columns, SUMMARY)),
                by_plane[0, :blocks].reshape((rows, columns, SUMMARY)),
                steps[:blocks].reshape((rows, columns)),
                as_int(fields[_OFFSETS + place]),
                zero,
            )
            repeat_edges(samples[place], True, True)
            _fill(changes, 0)
            find_changes(restorers[min(place, 1)], scene, switches, changes.reshape(shape))
            apply_changes(changes.reshape(shape), switches, samples[place])

    origin = MARGIN * shape[1] + MARGIN
    inside = memory[origin : origin + planes * area].reshape((planes, *shape))
    matrix = fields[_MATRIX : _MATRIX + planes * planes].reshape((planes, planes))
    pixels = out.reshape((height, width * planes))
    planes_to_pixels(
        inside, fields[_MEANS:], matrix, as_int(fields[_SHIFT]), zero, zero + 255, pixels
    )
    return is_finished(stream)


@inline
def _fill(array: np.ndarray, value: int) -> None:
    for index in range(len(array)):
        array[index] = value
