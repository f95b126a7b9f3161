"""The twin of `CodewordSearch.search`."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.cuda.batching import Batcher
from imgcomp.coders.block.encoder.codeword_search import PATIENCE, Choices, CodewordSearch
from imgcomp.jit.cuda import matrix_tiles
from imgcomp.jit.cuda.matrix_tiles import SIDE, THREADS, choose_run, nearest
from imgcomp.jit.cuda.runtime import (
    DeviceArray,
    allocate,
    cuda,
    device_function,
    gpu_kernel,
    upload,
    using_gpu,
)
from imgcomp.primitives.tokens import COST_SCALE

_LARGEST = (1 << 31) - 1
_LANES = 16  # threads that share a block's samples
_LANE_PITCH = _LANES + 1


class Prices(NamedTuple):
    """All products are taken on the host: a GPU would fuse them with sums, and round otherwise."""

    offsets: DeviceArray  # (stages, padded codewords) int32
    codewords: DeviceArray  # the same in float64: what naming each costs, as a squared error
    bit: float


class GpuSearch(CodewordSearch):
    def __init__(self, codebook: Codebook) -> None:
        super().__init__(codebook)
        self._batcher = Batcher(self._search)
        with using_gpu():
            self._codewords = upload(codebook.stages.codewords)

    def search(self, blocks: np.ndarray, price: float) -> Choices:
        return Choices(*self._batcher(blocks, price))

    def _search(self, blocks: np.ndarray, price: float) -> tuple[np.ndarray, np.ndarray]:
        stages = self.details.stages
        offsets, costs = upload(self.offsets(price)), upload(self.tables.costs * float(price))
        indices = allocate((len(blocks), len(stages.codewords)), np.int16)
        errors = allocate((len(blocks), len(stages.codewords) + 1), np.int32)
        _search.launch(
            matrix_tiles.tile_count(len(blocks)),
            self._codewords,
            stages.scale_bits,
            Prices(offsets, costs, float(price) * COST_SCALE),
            upload(blocks),
            indices,
            errors,
        )
        return indices.copy_to_host(), errors.copy_to_host()


@gpu_kernel(THREADS)
def _search(
    codewords: DeviceArray,
    scale_bits: int,
    prices: Prices,
    residuals: DeviceArray,
    indices: DeviceArray,
    errors: DeviceArray,
) -> None:
    """Thread i decides for the tile's block i, and the tile goes on while any of them does."""
    rows = cuda.shared.array(SIDE, np.uint32)
    chosen = cuda.shared.array(SIDE, np.int32)
    thread, first = cuda.threadIdx.x, cuda.blockIdx.x * SIDE
    block, count = first + thread, min(SIDE, residuals.shape[0] - first)
    going_on = thread < count
    choose_run(rows, first, residuals.shape[0])
    error = _update(residuals, first, count, scale_bits, codewords[0], chosen, False)
    if going_on:
        errors[block, 0] = error
        for stage in range(codewords.shape[0]):
            indices[block, stage], errors[block, stage + 1] = 0, -1
    best, best_count, spent = np.float64(error), 0, 0.0
    for stage in range(codewords.shape[0]):
        if prices.bit > 0 and (stage >= best_count + PATIENCE or best < spent + prices.bit):
            going_on = False
        if not cuda.syncthreads_or(np.int32(going_on)):
            break
        index, _ = nearest(residuals, rows, codewords[stage], prices.offsets[stage], _LARGEST)
        if thread < SIDE:
            chosen[thread] = index
        error = _update(residuals, first, count, 0, codewords[stage], chosen, True)
        if going_on:
            indices[block, stage], errors[block, stage + 1] = index, error
            spent += prices.codewords[stage, index]
            if error + spent < best:
                best, best_count = error + spent, stage + 1


@device_function
def _update(
    residuals: DeviceArray,
    first: int,
    count: int,
    shift: int,
    words: DeviceArray,
    chosen: DeviceArray,
    subtract: bool,
) -> np.int64:
    """Scale `count` residuals down or take words off them. Thread i gets the energy of the i-th."""
    energies = cuda.shared.array((SIDE, _LANE_PITCH), np.int64)
    lane = cuda.threadIdx.x % _LANES
    cuda.syncthreads()
    for row in range(cuda.threadIdx.x // _LANES, count, THREADS // _LANES):
        energy = np.int64(0)
        for column in range(lane, residuals.shape[1], _LANES):
            sample = (np.int64(residuals[first + row, column]) + (1 << shift >> 1)) >> shift
            if subtract:
                sample = (sample - words[chosen[row], column] + 32768 & 65535) - 32768
            residuals[first + row, column] = sample
            energy += sample * sample
        energies[row, lane] = energy
    cuda.syncthreads()
    energy = np.int64(0)
    if cuda.threadIdx.x < count:
        for other in range(_LANES):
            energy += energies[cuda.threadIdx.x, other]
    return energy & _LARGEST
