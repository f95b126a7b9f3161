"""Matrices in fixed point: int16 inputs and weights, int32 sums that wrap, int16 outputs.

Qn means a fixed-point number with n fraction bits. A strip is the weights of WIDTH outputs.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import (
    Vector,
    load,
    maximum,
    pair_products,
    register_bits,
    saturate,
    splat,
    store,
)

WIDTH = 32  # outputs made at once; rows are padded to a multiple of it
MAX_SHIFT = 14


class DenseLayer(NamedTuple):
    """outputs = (inputs · weights) / 2^shift, rounded."""

    weights: np.ndarray  # as `packed` returns them
    shift: int


def padded_width(length: int) -> int:
    return -(-length // WIDTH) * WIDTH


def fixed_point(matrix: np.ndarray, most_bits: int = MAX_SHIFT) -> tuple[np.ndarray, int]:
    """int16 weights and their shift, as fine as `most_bits` and the largest entry allow."""
    shift = int(np.clip(np.floor(np.log2(32767 / max(np.abs(matrix).max(), 1e-9))), 0, most_bits))
    return np.rint(matrix * 2.0**shift).clip(-32767, 32767).astype(np.int16), shift


def packed(weights: np.ndarray, width: int = WIDTH) -> np.ndarray:
    """(..., inputs, outputs) as (..., strips, input pairs, width × 2), padded with zeros.

    Each output's weights for two successive inputs lie side by side, for `pair_products`.
    """
    *stack, inputs, outputs = weights.shape
    margins = [(0, 0)] * len(stack) + [(0, inputs % 2), (0, -outputs % width)]
    whole = np.pad(weights.astype(np.int16), margins)
    split = whole.reshape(*stack, (inputs + 1) // 2, 2, -(-outputs // width), width)
    ordered = np.moveaxis(split, (-2, -4, -1, -3), (-4, -3, -2, -1))
    return aligned(ordered.reshape(*ordered.shape[:-2], 2 * width))


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, so that no vector load straddles two."""
    copy = aligned_zeros(array.size, array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def aligned_zeros(count: int, dtype: np.dtype) -> np.ndarray:
    memory = np.zeros(count * dtype.itemsize + 64, np.uint8)
    return np.ndarray(count, dtype, memory, -memory.ctypes.data % 64)


def apply_layer(
    layer: DenseLayer, inputs: np.ndarray, rectify: bool = False, used: np.ndarray | None = None
) -> np.ndarray:
    """(rows, inputs) int16 to (rows, padded outputs) int16, through a ReLU if `rectify`.

    `used` may say for each row how many leading inputs can be other than zero.
    """
    outputs = np.empty((len(inputs), len(layer.weights) * WIDTH), np.int16)
    counts = np.full(len(inputs), inputs.shape[1], np.int32) if used is None else used
    _apply_layer(layer.weights, layer.shift, 0 if rectify else -32768, inputs, counts, outputs)
    return outputs


@inline
def strip_sums(strip: np.ndarray, inputs: np.ndarray, pairs: int) -> Vector:
    """The WIDTH int32 sums of one strip of packed weights, over the first `pairs` input pairs."""
    # Where multiplying and adding are one slow instruction, a single sum would wait for itself.
    first = second = third = splat(np.int32(0), WIDTH)
    if register_bits() == 128:  # but such registers cannot hold three
        for pair in range(pairs):
            first += _products(strip, inputs, pair)
        return first
    pair = 0
    while pair + 3 <= pairs:
        first += _products(strip, inputs, pair)
        second += _products(strip, inputs, pair + 1)
        third += _products(strip, inputs, pair + 2)
        pair += 3
    if pair < pairs:
        first += _products(strip, inputs, pair)
    if pair + 1 < pairs:
        second += _products(strip, inputs, pair + 1)
    return first + second + third


@inline
def run_sums(strip: np.ndarray, inputs: np.ndarray, first: int, pairs: int) -> Vector:
    """`strip_sums` over a short run of input pairs, of even length, from pair `first` on."""
    even = odd = splat(np.int32(0), WIDTH)
    for pair in range(0, pairs, 2):
        even += _products(strip, inputs, first + pair)
        odd += _products(strip, inputs, first + pair + 1)
    return even + odd


@inline
def double_strip_sums(strip: np.ndarray, inputs: np.ndarray, pairs: int) -> Vector:
    """`strip_sums` for weights packed at twice the WIDTH. Each input is loaded once."""
    even = odd = splat(np.int32(0), 64)
    for pair in range(0, pairs - 1, 2):
        even += _double_products(strip, inputs, pair)
        if register_bits() == 512:  # narrower ones cannot hold both sums
            odd += _double_products(strip, inputs, pair + 1)
        else:
            even += _double_products(strip, inputs, pair + 1)
    if pairs & 1:
        even += _double_products(strip, inputs, pairs - 1)
    return even + odd


@inline
def twin_strip_sums(
    strip: np.ndarray, first: np.ndarray, second: np.ndarray, pairs: int
) -> tuple[Vector, Vector]:
    """`strip_sums` of two inputs, for an even number of `pairs`. Each weight is loaded once."""
    one = other = one_odd = other_odd = splat(np.int32(0), WIDTH)
    for pair in range(0, pairs, 2):
        one += _products(strip, first, pair)
        other += _products(strip, second, pair)
        if register_bits() == 512:  # narrower ones cannot hold four sums
            one_odd += _products(strip, first, pair + 1)
            other_odd += _products(strip, second, pair + 1)
        else:
            one += _products(strip, first, pair + 1)
            other += _products(strip, second, pair + 1)
    return one + one_odd, other + other_odd


@inline
def _products(strip: np.ndarray, inputs: np.ndarray, pair: int) -> Vector:
    """A flat place spares the multiplication by a row's length, which is not known in advance."""
    return pair_products(load(strip, (0, 64 * pair), 64), load(inputs, 2 * pair, 2))


@inline
def _double_products(strip: np.ndarray, inputs: np.ndarray, pair: int) -> Vector:
    return pair_products(load(strip, (0, 128 * pair), 128), load(inputs, 2 * pair, 2))


@inline
def rounded_shift(value: Vector, shift: int) -> Vector:
    """value / 2^shift, with halves rounded up."""
    return (value + (1 << shift >> 1)) >> shift


@kernel
def _apply_layer(
    weights: np.ndarray,
    shift: int,
    floor: int,
    inputs: np.ndarray,
    used: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """`weights` are packed, `used` is (rows,) int32, and outputs under `floor` are raised to it."""
    for first in range(0, len(inputs), 64):  # large weights are fetched once for many rows
        for strip in range(len(weights)):
            for row in range(first, min(first + 64, len(inputs))):
                pairs = min((used[row] + 1) >> 1, weights.shape[1])
                sums = strip_sums(weights[strip], inputs[row], pairs)
                result = maximum(saturate(rounded_shift(sums, shift)), floor)
                store(outputs, (row, strip * WIDTH), result)
