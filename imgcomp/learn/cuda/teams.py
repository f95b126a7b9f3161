"""What a block's threads do together within a training step. All must make every call.

`parts` is a shared float32 for each thread. Kernels declare it, because numba cannot link a device
function that declares shared memory and is reached by two paths.
"""

import numpy as np

from imgcomp.jit.cuda.runtime import TEAM, DeviceArray, cuda, device_function

CHUNK = 8  # terms whose loads a thread has in flight at once
_TEAM_BITS = TEAM.bit_length() - 1


def column_bits(width: int) -> int:
    """How many low bits of a thread's number choose its column of a product.

    Waiting for memory is what costs, so all threads that are left over share the columns' terms.
    """
    bits = 4
    while 1 << bits < width and bits < _TEAM_BITS:
        bits += 1
    return bits


_column_bits = device_function(column_bits)


@device_function
def column_total(parts: DeviceArray, part: float, bits: int, depth: int) -> float:
    """The first thread of each column gets the sum of its threads' parts. A barrier must follow."""
    thread, total = cuda.threadIdx.x, part
    parts[thread] = part
    cuda.syncthreads()
    if thread >> bits == 0:
        for other in range(1, min(TEAM >> bits, depth // CHUNK)):
            total += parts[np.uint32(thread + (other << bits))]
    return total


@device_function
def multiply(
    parts: DeviceArray, vector: DeviceArray, matrix: DeviceArray, out: DeviceArray, add: bool
) -> None:
    """out = vector · matrix, or += with `add`. The matrix has a multiple of CHUNK rows."""
    thread, (depth, width) = cuda.threadIdx.x, matrix.shape
    bits, start = _column_bits(width), 0
    while start < width:
        column, total = np.uint32(start + (thread & (1 << bits) - 1)), np.float32(0)
        first = (thread >> bits) * CHUNK if column < width else depth
        while first < depth:
            for term in range(CHUNK):
                total += vector[np.uint32(first + term)] * matrix[np.uint32(first + term), column]
            first += (TEAM >> bits) * CHUNK
        total = column_total(parts, total, bits, depth)
        if thread >> bits == 0 and column < width:
            out[column] = out[column] + total if add else total
        cuda.syncthreads()
        start += 1 << bits


@device_function
def team_sum(parts: DeviceArray, value: float) -> float:
    """The sum of every thread's float32 `value`, in one order."""
    parts[cuda.threadIdx.x] = value
    half = cuda.blockDim.x
    while half > 1:
        half >>= 1
        cuda.syncthreads()
        if cuda.threadIdx.x < half:
            parts[cuda.threadIdx.x] += parts[cuda.threadIdx.x + half]
    cuda.syncthreads()
    total = parts[0]
    cuda.syncthreads()
    return total
