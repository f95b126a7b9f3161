"""Kohonen's rule. One launch takes many steps, so the map never leaves the GPU between them."""

from typing import NamedTuple

import numpy as np

from imgcomp.jit.cuda.matrix_tiles import SIDE, THREADS
from imgcomp.jit.cuda.runtime import (
    DeviceArray,
    allocate,
    cuda,
    device_function,
    gpu_kernel,
    upload,
)
from imgcomp.learn.cuda.nearest import assign_tile, half_norms
from imgcomp.learn.cuda.rows import GpuPoints
from imgcomp.learn.kohonen import neighbourhood


class Lattice(NamedTuple):
    weights: DeviceArray  # (units, width)
    offsets: DeviceArray  # half their squared norms
    totals: DeviceArray  # (units, width + 1) int64, as `assign_tile` fills them
    blurred: DeviceArray  # the same in float32, blurred down the lattice
    rows: int
    columns: int


def apply_kohonen(
    weights: np.ndarray,
    shape: tuple[int, int],
    points: GpuPoints,
    batches: np.ndarray,
    schedule: np.ndarray,
    threads: int,
) -> None:
    totals = np.zeros((len(weights), weights.shape[1] + 1), np.int64)
    lattice = Lattice(
        upload(weights),
        upload(half_norms(weights)),
        upload(totals),
        allocate(totals.shape, np.float32),
        int(shape[0]),
        int(shape[1]),
    )
    reaches = neighbourhood(np.arange(max(shape)), schedule[:, :1])
    for steps, piece, rows in points.dealt(batches):
        unit = piece.fixed_point_unit(batches.shape[1])
        rates = upload(schedule[steps, 1].astype(np.float32))
        _apply_kohonen.persist(lattice, piece.values, rows, unit, upload(reaches[steps]), rates)
    weights[...] = lattice.weights.copy_to_host()


@gpu_kernel(THREADS)
def _apply_kohonen(
    lattice: Lattice,
    points: DeviceArray,
    batches: DeviceArray,
    unit: float,
    reaches: DeviceArray,
    rates: DeviceArray,
) -> None:
    """For each row of `batches`: assign its points, blur the totals down and across, and move the
    weights.

    Totals are int64 in steps of 1/`unit`. `reaches` is (steps, gaps): the neighbourhood by distance
    in cells.
    """
    rows = cuda.shared.array(SIDE, np.uint32)
    grid, thread, batch = cuda.cg.this_grid(), cuda.threadIdx.x, batches.shape[1]
    for step in range(batches.shape[0]):
        for first in range(cuda.blockIdx.x * SIDE, batch, cuda.gridDim.x * SIDE):
            if thread < SIDE:
                rows[thread] = batches[step, min(first + thread, batch - 1)]
            cuda.syncthreads()
            count = min(SIDE, batch - first)
            assign_tile(points, rows, count, lattice.weights, lattice.offsets, unit, lattice.totals)
        grid.sync()
        for cell in range(cuda.blockIdx.x, lattice.weights.shape[0], cuda.gridDim.x):
            _blur_down(lattice, cell, reaches[step], 1 / unit)
        grid.sync()
        for cell in range(cuda.blockIdx.x, lattice.weights.shape[0], cuda.gridDim.x):
            _pull(lattice, cell, reaches[step], rates[step])
        grid.sync()


@device_function
def _blur_down(lattice: Lattice, cell: int, reach: DeviceArray, factor: float) -> None:
    """A cell's sums and count, blurred along its column. `factor` turns the sums back from fixed
    point.
    """
    down, across = cell // lattice.columns, cell % lattice.columns
    width = lattice.weights.shape[1]
    for column in range(cuda.threadIdx.x, width + 1, THREADS):
        total = 0.0
        for other in range(lattice.rows):
            source = lattice.totals[other * lattice.columns + across, column]
            total += np.float64(reach[abs(other - down)]) * source
        lattice.blurred[cell, column] = total * factor if column < width else total


@device_function
def _pull(lattice: Lattice, cell: int, reach: DeviceArray, rate: float) -> None:
    """Blur across and move the cell's weights, and leave its offset and totals ready."""
    squares = cuda.shared.array(THREADS, np.float32)
    thread, across = cuda.threadIdx.x, cell % lattice.columns
    width, norm = lattice.weights.shape[1], np.float32(0)
    for column in range(thread, width, THREADS):
        total = count = np.float32(0)
        for other in range(lattice.columns):
            share = reach[abs(other - across)]
            total += share * lattice.blurred[cell - across + other, column]
            count += share * lattice.blurred[cell - across + other, width]
        weight = lattice.weights[cell, column]
        weight += rate * (total - count * weight) / (count + np.float32(1e-6))
        lattice.weights[cell, column], lattice.totals[cell, column] = weight, 0
        norm += weight * weight
    squares[thread] = norm
    cuda.syncthreads()
    if thread == 0:
        for other in range(1, THREADS):
            norm += squares[other]
        lattice.offsets[cell], lattice.totals[cell, width] = norm * np.float32(0.5), 0
    cuda.syncthreads()
