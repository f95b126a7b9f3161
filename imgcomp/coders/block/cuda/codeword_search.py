"""The twin of `CodewordSearch.search`."""

import numpy as np

from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.cuda.batching import Batcher
from imgcomp.coders.block.encoder.codeword_search import (
    DEFICIT_SHIFT,
    Choices,
    CodewordSearch,
    Prices,
)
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

_LARGEST = (1 << 31) - 1
_LANES = 16  # threads that share a block's samples
_LANE_PITCH = _LANES + 1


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
        offsets, costs, least_errors, most_deficit = self.prices(price)
        indices = allocate((len(blocks), len(stages.codewords)), np.int16)
        errors = allocate((len(blocks), len(stages.codewords) + 1), np.int32)
        _search.launch(
            matrix_tiles.tile_count(len(blocks)),
            self._codewords,
            stages.scale_bits,
            Prices(upload(offsets), upload(costs), upload(least_errors), most_deficit),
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
    deficit = 0.0
    for stage in range(codewords.shape[0]):
        most_deficit = prices.most_deficit + (error >> DEFICIT_SHIFT)
        if error < prices.least_errors[stage] or deficit >= most_deficit:
            going_on = False
        if not cuda.syncthreads_or(np.int32(going_on)):
            break
        index, _ = nearest(residuals, rows, codewords[stage], prices.offsets[stage], _LARGEST)
        if thread < SIDE:
            chosen[thread] = index
        before = error
        error = _update(residuals, first, count, 0, codewords[stage], chosen, True)
        if going_on:
            indices[block, stage], errors[block, stage + 1] = index, error
            deficit = max(deficit + prices.codewords[stage, index] - (before - error), 0.0)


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
