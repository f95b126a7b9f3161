"""What a truncated basis sends in place of each block's mean.

Decoding adds one constant to a block. If the basis cannot make a constant block, taking out the
mean puts the part that it cannot make into the error. The constant of least squares does not.
"""

import math
from typing import NamedTuple

import numpy as np

from imgcomp.jit.decorators import kernel
from imgcomp.primitives.steps import STEP_FRACTION_BITS

_WEIGHT_ONE = 1 << 14
_PRICE = 1.0  # squared steps for each doubling of a move, which the mean and several levels pay


class Leak(NamedTuple):
    """What a basis misses of a block of ones."""

    weights: np.ndarray  # (samples,) int16: they give a block's error in that direction
    length: float


def leak_of(basis: np.ndarray) -> Leak | None:
    """Of orthonormal float rows. None if they miss nothing."""

    def missed(block: np.ndarray) -> np.ndarray:
        return block - np.einsum("i,ij->j", np.einsum("ij,j->i", basis, block), basis)

    if len(basis) == basis.shape[1]:
        return None
    leak = missed(np.ones(basis.shape[1]))
    if (length := math.hypot(*leak)) == 0:
        return None
    return Leak(np.rint(missed(leak / length).clip(-1, 1) * _WEIGHT_ONE).astype(np.int16), length)


@kernel
def move_means(leak: Leak, step: int, blocks: np.ndarray, means: np.ndarray) -> None:
    """Change `means`, and the `blocks` that lack them, wherever that repays its bits.

    `blocks` is (n, padded samples) int16 and `means` (n,) int32, in plane units; `step` is in 16ths
    of those.
    """
    area, unit = len(leak.weights), step / (1 << STEP_FRACTION_BITS)
    for block in range(len(blocks)):
        product = 0
        for sample in range(area):
            product += np.int32(blocks[block, sample]) * leak.weights[sample]
        error = product / _WEIGHT_ONE
        if error**2 < _PRICE * unit**2:
            continue
        # Between the samples and zero, so that coefficients stay as bounded as with the mean.
        low = high = -means[block]
        for sample in range(area):
            low, high = min(low, blocks[block, sample]), max(high, blocks[block, sample])
        move = round(min(max(error / leak.length, low), high))
        gain = error**2 - (error - move * leak.length) ** 2
        if gain > _PRICE * unit**2 * math.log2(1 + abs(move) * math.sqrt(area) / unit):
            means[block] += move
            for sample in range(area):
                blocks[block, sample] -= move
