"""Backpropagation through a sample network in float32, under the coder's own mixture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples.network.features import FEATURE_BITS, FEATURES
from imgcomp.coders.samples.network.guide import (
    EXAMPLE_LENGTH,
    HIGH,
    IS_COPY,
    LOG_SIZE,
    LOW,
    OFFERED,
    PLACE,
)
from imgcomp.coders.samples.network.layers import PAIRS
from imgcomp.coders.samples.network.mixture import (
    FIELDS,
    GRADIENT_BITS,
    OUTPUT_BITS,
    OUTPUTS,
    Outcome,
    find_gradients,
    mix,
)
from imgcomp.coders.samples.wavefront import LANES
from imgcomp.jit.decorators import inline, kernel, subroutine
from imgcomp.jit.vectors import (
    Vector,
    clamp,
    convert,
    load,
    prefetch,
    reinterpret,
    scratch,
    store,
    total,
    where_less,
)
from imgcomp.learn.products import multiply, multiply_rows, transpose
from imgcomp.primitives.fixed_point import aligned
from imgcomp.primitives.logarithms import rough_logs

CHUNK = 96  # examples at a time: a multiple of LANES, and of the rows that are multiplied at once
_LARGEST_UNIT = 32.0
# Draws units and outputs towards zero. Else those that the loss is blind to drift out of range.
_RESTRAINT = 2e-5


class Parameters(NamedTuple):
    """Float32, or their gradients."""

    biases: np.ndarray  # of every hidden unit
    rows: np.ndarray  # flat (period × the first layer's units)
    columns: np.ndarray
    matrices: tuple[np.ndarray, ...]  # (inputs, units); the last has LANES, of which OUTPUTS count

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray]) -> "Parameters":
        return cls(arrays[0], arrays[1], arrays[2], tuple(arrays[3:]))

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.biases, self.rows, self.columns, *self.matrices]


class Bench(NamedTuple):
    """One thread's working arrays. Each stage is the features, a hidden layer or the outputs."""

    batch: np.ndarray  # int32 (CHUNK, EXAMPLE_LENGTH)
    stages: tuple[np.ndarray, ...]  # float32 (CHUNK, units)
    slopes: tuple[np.ndarray, ...]  # of the loss, by each stage
    transposed: tuple[np.ndarray, ...]  # the matrices

    @classmethod
    def fitting(cls, net: Parameters) -> "Bench":
        def zeros(*shape: int) -> np.ndarray:
            return aligned(np.zeros(shape, np.float32))

        widths = FEATURES, *(matrix.shape[1] for matrix in net.matrices)
        stages, slopes = (tuple(zeros(CHUNK, width) for width in widths) for _ in range(2))
        transposed = tuple(zeros(*matrix.T.shape) for matrix in net.matrices)
        return cls(np.zeros((CHUNK, EXAMPLE_LENGTH), np.int32), stages, slopes, transposed)


@subroutine
def _add_outer_products(inputs: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> None:
    multiply_rows(inputs.T, slopes, out, True)


@inline
def _add(array: np.ndarray, index: int, values: Vector) -> None:
    store(array, index, load(array, index, LANES) + values)


@inline
def _rectify(net: Parameters, first_bias: int, batch: np.ndarray, units: np.ndarray) -> None:
    width = units.shape[1]
    for example in range(CHUNK):
        row, column = batch[example, PLACE] >> 16, batch[example, PLACE] & 0xFFFF
        for unit in range(0, width, LANES):
            sums = load(units, (example, unit), LANES) + load(net.biases, first_bias + unit, LANES)
            if first_bias == 0:
                sums += load(net.rows, row * width + unit, LANES)
                sums += load(net.columns, column * width + unit, LANES)
            store(units, (example, unit), clamp(sums, 0, _LARGEST_UNIT))


@inline
def _back_through_rectifier(
    sums: Parameters, first_bias: int, batch: np.ndarray, units: np.ndarray, slopes: np.ndarray
) -> None:
    width = units.shape[1]
    for example in range(CHUNK):
        row, column = batch[example, PLACE] >> 16, batch[example, PLACE] & 0xFFFF
        for unit in range(0, width, LANES):
            own = load(units, (example, unit), LANES)
            slope = load(slopes, (example, unit), LANES) + own * _RESTRAINT
            slope = where_less(own * 0, own, slope, own * 0)
            store(slopes, (example, unit), slope)
            _add(sums.biases, first_bias + unit, slope)
            if first_bias == 0:
                _add(sums.rows, row * width + unit, slope)
                _add(sums.columns, column * width + unit, slope)


@inline
def _fetch(examples: np.ndarray, picks: np.ndarray, first: int, bench: Bench) -> None:
    for example in range(CHUNK):
        coming = picks[min(first + example + LANES, len(picks) - 1)] * EXAMPLE_LENGTH
        for place in range(0, EXAMPLE_LENGTH + LANES - 1, LANES):
            prefetch(examples, coming + place)
        store(bench.batch, example, load(examples, picks[first + example], EXAMPLE_LENGTH))
        features = convert(reinterpret(load(bench.batch, example, PAIRS), np.int16), np.float32)
        store(bench.stages[0], example, features * (1 / (1 << FEATURE_BITS)))


@subroutine
def _judge(batch: np.ndarray, outputs: np.ndarray, slopes: np.ndarray) -> float:
    """Fill the loss's `slopes` by the (CHUNK, LANES) `outputs`. Returns roughly the bits."""
    fixed, facts = scratch((OUTPUTS, LANES), np.int32), scratch((EXAMPLE_LENGTH, LANES), np.int32)
    mixture, gradients = scratch((FIELDS, LANES), np.int32), scratch((OUTPUTS, LANES), np.int16)
    bits = 0.0
    for first in range(0, CHUNK, LANES):
        for lane in range(LANES):
            for output in range(OUTPUTS):
                fixed[output, lane] = np.floor(outputs[first + lane, output] * (1 << OUTPUT_BITS))
            for fact in range(PAIRS, PLACE):
                facts[fact, lane] = batch[first + lane, fact]
        mix(fixed, load(facts, LOG_SIZE, LANES), load(facts, OFFERED, LANES), mixture)
        outcome = Outcome(
            load(facts, LOW, LANES), load(facts, HIGH, LANES), load(facts, IS_COPY, LANES)
        )
        chances = find_gradients(mixture, outcome, True, gradients)
        bits += total(30 - rough_logs(convert(chances, np.float32)))
        for lane in range(LANES):
            for output in range(OUTPUTS):
                pull = outputs[first + lane, output] * _RESTRAINT
                slopes[first + lane, output] = pull - gradients[output, lane] / (1 << GRADIENT_BITS)
    return bits


@kernel
def add_gradients(
    net: Parameters, examples: np.ndarray, picks: np.ndarray, bench: Bench, sums: Parameters
) -> float:
    """Add to `sums` those of the loss in nats of examples[picks], which are whole chunks.

    Returns roughly their bits.
    """
    (batch, stages, slopes, transposed), hidden, bits = bench, len(net.matrices) - 1, 0.0
    for layer in range(1, hidden + 1):
        transpose(net.matrices[layer], transposed[layer])
    for first in range(0, len(picks), CHUNK):
        _fetch(examples, picks, first, bench)
        first_bias = 0
        for layer in range(hidden + 1):
            multiply(stages[layer], net.matrices[layer], stages[layer + 1])
            if layer < hidden:
                _rectify(net, first_bias, batch, stages[layer + 1])
                first_bias += stages[layer + 1].shape[1]
        bits += _judge(batch, stages[hidden + 1], slopes[hidden + 1])
        for layer in range(hidden, -1, -1):
            _add_outer_products(stages[layer], slopes[layer + 1], sums.matrices[layer])
            if layer:
                multiply(slopes[layer + 1], transposed[layer], slopes[layer])
                first_bias -= stages[layer].shape[1]
                _back_through_rectifier(sums, first_bias, batch, stages[layer], slopes[layer])
    return bits
