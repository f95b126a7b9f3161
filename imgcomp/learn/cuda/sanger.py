"""Sanger's rule. A step is microseconds of work, so one launch takes many."""

import math
from typing import Any

import numpy as np

from imgcomp.jit.cuda.runtime import (
    TEAM,
    DeviceArray,
    cuda,
    device_function,
    gpu_kernel,
    upload,
)
from imgcomp.learn.cuda.rows import GpuPoints
from imgcomp.learn.cuda.teams import multiply, team_sum
from imgcomp.learn.products import pad_columns
from imgcomp.learn.sanger import LONGEST_MOVE, VARIANCE_RATE, HebbianLayer


def apply_sanger(
    layer: HebbianLayer, points: GpuPoints, batches: np.ndarray, rates: np.ndarray
) -> None:
    transposed = pad_columns(layer.weights.T)
    there: Any = HebbianLayer(
        *map(upload, layer._replace(weights=transposed.T, transposed=transposed))
    )
    for steps, piece, rows in points.dealt(batches):
        _apply_sanger.persist(there, piece.values, rows, upload(rates[steps]))
    layer.weights[...] = there.transposed.copy_to_host().T[: len(layer.weights)]
    layer.variances[...] = there.variances.copy_to_host()


@gpu_kernel(TEAM)
def _apply_sanger(
    layer: HebbianLayer, points: DeviceArray, batches: DeviceArray, rates: DeviceArray
) -> None:
    """Blocks take first the batch's rows, and then the units.

    A unit's update reads the other units' `weights`, so it is written to `transposed` alone.
    """
    parts = cuda.shared.array(TEAM, np.float32)
    grid, thread = cuda.cg.this_grid(), cuda.threadIdx.x
    count, width = layer.change.shape
    for step in range(batches.shape[0]):
        for place in range(cuda.blockIdx.x, batches.shape[1], cuda.gridDim.x):
            point = points[batches[step, place]]
            multiply(parts, point, layer.transposed, layer.outputs[place], False)
            for column in range(thread, width, TEAM):
                layer.inputs[place, column] = point[column]
        for unit in range(cuda.blockIdx.x, count, cuda.gridDim.x):
            for column in range(thread, width, TEAM):
                layer.weights[unit, column] = layer.transposed[column, unit]
        grid.sync()
        for unit in range(cuda.blockIdx.x, count, cuda.gridDim.x):
            _update(parts, layer, unit, rates[step])
        grid.sync()


@device_function
def _update(parts: DeviceArray, layer: HebbianLayer, unit: int, rate: float) -> None:
    """Sanger's rule for one output, by one block. The new weights go to `layer.transposed`."""
    thread, outputs = cuda.threadIdx.x, layer.outputs[:, unit]
    correlations, change = layer.correlations[unit], layer.change[unit]
    multiply(parts, outputs, layer.outputs, correlations, False)
    variance = layer.variances[unit]
    variance = np.float32(
        variance + (correlations[unit] - variance) * (VARIANCE_RATE if variance else 1.0)
    )
    multiply(parts, outputs, layer.inputs, change, False)
    for other in range(thread, correlations.shape[0], TEAM):
        correlations[other] = -correlations[other] if other <= unit else np.float32(0)
    cuda.syncthreads()
    multiply(parts, correlations, layer.weights, change, True)
    squares = np.float32(0)
    for column in range(thread, change.shape[0], TEAM):
        squares += change[column] * change[column]
    length = math.sqrt(team_sum(parts, squares))
    usual: float = rate / (np.float64(variance) + 1e-6)
    size = np.float32(min(usual, LONGEST_MOVE / (length + 1e-12)))
    for column in range(thread, change.shape[0], TEAM):
        layer.transposed[column, unit] = layer.weights[unit, column] + size * change[column]
    if thread == 0:
        layer.variances[unit] = variance
