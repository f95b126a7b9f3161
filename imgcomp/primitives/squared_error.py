"""The size of an error signal."""

import numpy as np

from imgcomp.jit.decorators import kernel


@kernel
def sum_squares(differences: np.ndarray) -> tuple[int, int]:
    """Of a flat integer array: the sum of the squares, and the largest magnitude."""
    squared, largest = 0, np.int32(0)
    for index in range(len(differences)):
        squared += differences[index] * differences[index]
        largest = max(largest, np.int32(abs(differences[index])))
    return squared, int(largest)
