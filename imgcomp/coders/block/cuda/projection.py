"""The twin of `Projection.coefficients`."""

import numpy as np

from imgcomp.coders.block.cuda.batching import Batcher
from imgcomp.coders.block.encoder.projection import Projection
from imgcomp.coders.block.transform import Mapping, Transform
from imgcomp.formats.model import Model
from imgcomp.jit.cuda import matrix_tiles
from imgcomp.jit.cuda.matrix_tiles import (
    COLUMNS,
    ROWS,
    SIDE,
    add_products,
    choose_run,
    clear,
    corner,
)
from imgcomp.jit.cuda.runtime import DeviceArray, allocate, cuda, gpu_kernel, upload, using_gpu
from imgcomp.primitives.fixed_point import WIDTH, DenseLayer, padded_width


class GpuProjection(Projection):
    def __init__(self, model: Model, transform: Transform) -> None:
        super().__init__(model, transform)
        self._uploaded: dict[bool, GpuMapping] = {}

    def coefficients(self, blocks: np.ndarray, whole: bool = False) -> np.ndarray:
        if whole not in self._uploaded:
            self._uploaded[whole] = GpuMapping(self.whole_block if whole else self.mapping)
        return self._uploaded[whole].apply(blocks)


class GpuMapping:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping, self._batcher = mapping, Batcher(self._apply)
        output = _unpacked(mapping.output)
        with using_gpu():
            self._hidden = None if mapping.hidden is None else upload(_unpacked(mapping.hidden))
            units = 0 if self._hidden is None else self._hidden.shape[0]
            self._outer = upload(output[:, :units]) if units else None
            self._linear = upload(output[:, units:])

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        return self._batcher(inputs)[0]

    def _apply(self, blocks: np.ndarray, _: None) -> tuple[np.ndarray]:
        inputs, (output, hidden) = upload(blocks), self._mapping
        terms = [(inputs, self._linear)]
        if hidden is not None:
            terms.append((_layer([(inputs, self._hidden)], hidden.shift, 0), self._outer))
        return (_layer(terms, output.shift, -32768).copy_to_host(),)


def _unpacked(layer: DenseLayer) -> np.ndarray:
    """(padded outputs, padded inputs)"""
    strips, pairs, _ = layer.weights.shape
    rows = layer.weights.reshape(strips, pairs, WIDTH, 2).swapaxes(1, 2).reshape(-1, 2 * pairs)
    return np.pad(rows, ((0, 0), (0, padded_width(2 * pairs) - 2 * pairs)))


def _layer(terms: list[tuple[DeviceArray, DeviceArray]], shift: int, floor: int) -> DeviceArray:
    """The sum of one or two products of inputs and weights."""
    shape = terms[0][0].shape[0], terms[0][1].shape[0]
    outputs = allocate(shape, np.int16)
    grid = matrix_tiles.tile_count(shape[0]), matrix_tiles.tile_count(shape[1])
    _apply_layer.launch(grid, *terms[0], *terms[-1], len(terms), int(shift), floor, outputs)
    return outputs


@gpu_kernel(matrix_tiles.THREADS)
def _apply_layer(
    inputs: DeviceArray,
    weights: DeviceArray,
    more_inputs: DeviceArray,
    more_weights: DeviceArray,
    terms: int,
    shift: int,
    floor: int,
    outputs: DeviceArray,
) -> None:
    """outputs = (inputs·weightsᵀ + more_inputs·more_weightsᵀ) / 2^shift, rounded, from `floor` up.

    All are int16, with a row for each block or for each output. The second product counts if
    `terms` is 2. A block of threads makes one SIDE × SIDE tile.
    """
    rows = cuda.shared.array(SIDE, np.uint32)
    sums = cuda.local.array((ROWS, COLUMNS), np.int32)
    first_row, first_column = cuda.blockIdx.x * SIDE, cuda.blockIdx.y * SIDE
    choose_run(rows, first_row, outputs.shape[0])
    clear(sums)
    add_products(inputs, rows, weights, first_column, sums)
    if terms > 1:
        add_products(more_inputs, rows, more_weights, first_column, sums)
    top, edge = corner()
    for across in range(COLUMNS):
        column = first_column + matrix_tiles.column_of(edge, across)
        for down in range(ROWS):
            row = first_row + top + down
            sums[down, across] += 1 << shift >> 1  # in place, so that it wraps as on the CPU
            if row < outputs.shape[0] and column < outputs.shape[1]:
                outputs[row, column] = min(max(sums[down, across] >> shift, floor), 32767)
