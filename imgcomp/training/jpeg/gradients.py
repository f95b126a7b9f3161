"""The network of `coders.jpeg.network` in floats, forwards and backwards, on a batch of blocks.

A batch is sorted with its longest blocks first, so those that reach a diagonal are its first rows.
Signal and state only ever add up, so the backward pass subtracts instead of keeping every step.
"""

import math
from typing import NamedTuple

import numpy as np

from imgcomp.coders.jpeg.component_planes import VALUE_BITS
from imgcomp.coders.jpeg.context import HINTS, ONE
from imgcomp.coders.jpeg.inference import GAIN_UNIT, TAIL_UNIT
from imgcomp.coders.jpeg.weights import Weights
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS, DIAGONAL_STARTS, DIAGONALS
from imgcomp.jit.decorators import inline, subroutine
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    convert,
    lane_numbers,
    load,
    mask_less,
    maximum,
    multiply_add,
    reinterpret,
    splat,
    store,
    total,
    where_less,
)
from imgcomp.learn.products import LANES, multiply, multiply_onto, transpose
from imgcomp.primitives.fixed_point import aligned
from imgcomp.primitives.logarithms import rough_logs
from imgcomp.training.jpeg.examples import Examples
from imgcomp.training.jpeg.likelihood import likelihood

BATCH = 256
_PER_VALUE, _PER_FEATURE = 1 / (1 << VALUE_BITS), 1 / ONE
_LN2 = math.log(2)
# The rows of `Batch.terms`.
ERROR, OCTAVES, TAIL, _BY_MEAN, _BY_OCTAVES, _BY_TAIL, _SIZE, _TERMS = range(8)


class Batch(NamedTuple):
    """Working memory, all float32 but the first two. Most have a row for each block."""

    counts: np.ndarray  # (DIAGONALS + 1,) how many blocks reach each diagonal
    nonzero: np.ndarray  # a bit for each coefficient that is not zero, and one for the DC
    borders: np.ndarray
    features: np.ndarray
    sources: np.ndarray  # (BATCH, hints + 1, COEFFICIENTS): what the hints are made of
    blocks: np.ndarray  # (BATCH, 4, COEFFICIENTS): targets in steps, 1 / step, guides, new signal
    units: np.ndarray
    hints: np.ndarray
    by_hints: np.ndarray  # each `by_` array holds the slope of the loss by its namesake
    signals: np.ndarray
    by_signals: np.ndarray
    states: np.ndarray
    by_states: np.ndarray
    mixed: np.ndarray  # (DIAGONALS, BATCH, 2 × width)
    by_mixed: np.ndarray
    unmixed: np.ndarray  # (DIAGONALS, BATCH, width): the states before each mixer
    turned: np.ndarray  # a mixer, transposed
    terms: np.ndarray  # (COEFFICIENTS, terms, BATCH)
    by_stops: np.ndarray  # (DIAGONALS, BATCH)


def new_batch(weights: Weights) -> Batch:
    width = weights.stops.shape[1]
    shapes = [
        (BATCH, len(weights.filters)),
        (BATCH, len(weights.trunk)),
        (BATCH, HINTS + 1, COEFFICIENTS),
        (BATCH, 4, COEFFICIENTS),
        (BATCH,),
        *[(BATCH, COEFFICIENTS + LANES)] * 2,
        *[(BATCH, width)] * 4,
        (DIAGONALS, BATCH, 2 * width),
        (BATCH, 2 * width),
        (DIAGONALS, BATCH, width),
        (width, 2 * width),
        (COEFFICIENTS, _TERMS, BATCH),
        (DIAGONALS, BATCH),
    ]
    floats = (aligned(np.zeros(shape, np.float32)) for shape in shapes)
    return Batch(np.zeros(DIAGONALS + 1, np.int64), np.zeros(BATCH, np.int64), *floats)


@inline
def _floats(vector: Vector, factor: float) -> Vector:
    return convert(convert(vector, np.int32), np.float32) * factor


@inline
def _add(array: np.ndarray, index: tuple[int, ...], vector: Vector, factor: float) -> None:
    store(array, index, multiply_add(vector, factor, load(array, index, LANES)))


@subroutine
def fill_batch(weights: Weights, examples: Examples, rows: np.ndarray, batch: Batch) -> None:
    """From BATCH `rows` of the examples, longest first."""
    sources = len(weights.hint_weights) - 1
    for diagonal in range(DIAGONALS + 1):
        batch.counts[diagonal] = 0
    for block, row in enumerate(rows):
        context = examples.contexts[row]
        for diagonal in range(examples.lengths[row]):
            batch.counts[diagonal] += 1
        batch.nonzero[block] = (
            mask_less(
                splat(np.int16(0), COEFFICIENTS), absolute(load(examples.blocks, row, COEFFICIENTS))
            )
            | 1
        )
        batch.units[block] = examples.units[row] * _PER_VALUE
        for first in range(0, batch.borders.shape[1], LANES):
            border = _floats(load(context.border, first, LANES), _PER_VALUE)
            store(batch.borders, (block, first), border)
        for first in range(0, batch.features.shape[1], LANES):
            features = _floats(load(context.features, first, LANES), _PER_FEATURE)
            store(batch.features, (block, first), features)
        for first in range(0, COEFFICIENTS, LANES):
            for source in range(sources):
                sizes = _floats(load(context.hints, (source, first), LANES), _PER_FEATURE)
                store(batch.sources, (block, source, first), sizes)
            octaves = _floats(load(examples.steps, (row, 1, first), LANES), _PER_FEATURE)
            store(batch.sources, (block, sources, first), octaves)
            targets = _floats(load(examples.blocks, (row, first), LANES), 1)
            steps = _floats(load(examples.steps, (row, 0, first), LANES), _PER_VALUE)
            guides = _floats(load(context.guides, first, LANES), _PER_VALUE)
            store(batch.blocks, (block, 0, first), targets)
            store(batch.blocks, (block, 1, first), 1 / steps)
            store(batch.blocks, (block, 2, first), guides)
            store(batch.blocks, (block, 3, first), targets * steps - guides)
        level = context.level * _PER_VALUE
        batch.blocks[block, 0, 0] -= level * batch.blocks[block, 1, 0]
        batch.blocks[block, 3, 0] -= level


@subroutine
def forward(weights: Weights, batch: Batch) -> float:
    """Returns about how many bits the batch takes."""
    multiply(batch.borders, weights.filters, batch.signals)
    multiply(batch.features, weights.trunk, batch.states)
    for block in range(BATCH):
        for first in range(0, COEFFICIENTS, LANES):
            hints = load(weights.hint_biases, first, LANES)
            for source in range(len(weights.hint_weights)):
                factors = load(weights.hint_weights, (source, first), LANES)
                hints += factors * load(batch.sources, (block, source, first), LANES)
            store(batch.hints, (block, first), hints)
    bits = 0.0
    for diagonal in range(DIAGONALS):
        if diagonal:
            bits += _forward_stops(weights, batch, diagonal)
        count = batch.counts[diagonal]
        if count and weights.mixer_numbers[diagonal] >= 0:
            _forward_mixer(weights.mixers[weights.mixer_numbers[diagonal]], batch, diagonal)
        for index in range(DIAGONAL_STARTS[diagonal], DIAGONAL_STARTS[diagonal + 1]):
            bits += _forward_coefficient(weights, batch, index, count)
    return bits


@inline
def _forward_stops(weights: Weights, batch: Batch, diagonal: int) -> float:
    bits, start, end = 0.0, DIAGONAL_STARTS[diagonal - 1], DIAGONAL_STARTS[diagonal]
    for block in range(batch.counts[diagonal - 1]):
        batch.by_stops[diagonal, block] = 0
        if batch.nonzero[block] & ((1 << end) - (1 << start)):
            sums = splat(np.float32(0), LANES)
            for first in range(0, batch.states.shape[1], LANES):
                gates = maximum(load(batch.states, (block, first), LANES), 0)
                sums += gates * load(weights.stops, (diagonal, first), LANES)
            chance = 1 / (1 + math.exp(-2 * _LN2 * (total(sums) + weights.stop_biases[diagonal])))
            error = chance - (block >= batch.counts[diagonal])
            batch.by_stops[diagonal, block] = 2 * _LN2 * error
            bits -= math.log2(1 + 1e-7 - abs(error))
    return bits


@inline
def _forward_mixer(mixer: np.ndarray, batch: Batch, diagonal: int) -> None:
    count, width = batch.counts[diagonal], batch.states.shape[1]
    for block in range(count):
        unit = splat(batch.units[block], LANES)
        for first in range(0, width, LANES):
            state = load(batch.states, (block, first), LANES)
            logs = rough_logs(absolute(load(batch.signals, (block, first), LANES)) + unit)
            store(batch.unmixed, (diagonal, block, first), state)
            store(batch.mixed, (diagonal, block, first), maximum(state, 0))
            store(batch.mixed, (diagonal, block, width + first), (logs - rough_logs(unit)) * 0.5)
    multiply_onto(batch.mixed[diagonal, :count], mixer, batch.states)


@inline
def _forward_coefficient(weights: Weights, batch: Batch, index: int, count: int) -> float:
    terms, width = batch.terms[index], batch.states.shape[1]
    for block in range(count):
        means = scales = splat(np.float32(0), LANES)
        for first in range(0, width, LANES):
            gates = maximum(load(batch.states, (block, first), LANES), 0)
            gated = gates * load(weights.outputs, (0, index, first), LANES)
            means = multiply_add(gated, load(batch.signals, (block, first), LANES), means)
            scales = multiply_add(gates, load(weights.outputs, (1, index, first), LANES), scales)
        mean = total(means) + batch.states[block, GAIN_UNIT] * batch.blocks[block, 2, index]
        terms[ERROR, block] = batch.blocks[block, 0, index] - mean * batch.blocks[block, 1, index]
        terms[OCTAVES, block] = total(scales) + batch.hints[block, index]
        terms[TAIL, block] = batch.states[block, TAIL_UNIT]
    bits = 0.0
    for first in range(0, count, LANES):
        errors = load(terms, (ERROR, first), LANES)
        found = likelihood(
            errors, load(terms, (OCTAVES, first), LANES), load(terms, (TAIL, first), LANES)
        )
        store(terms, (_BY_MEAN, first), found[1])
        store(terms, (_BY_OCTAVES, first), found[2])
        store(terms, (_BY_TAIL, first), found[3])
        sizes = rough_logs(absolute(errors) * 2 + 1)
        store(terms, (_SIZE, first), sizes)
        bits -= total(where_less(lane_numbers(errors), count - first, _logs(found[0]), errors * 0))
    for block in range(count):
        value, size = batch.blocks[block, 3, index], terms[_SIZE, block]
        hint = batch.hints[block, index + 1]
        for first in range(0, width, LANES):
            _add(
                batch.signals,
                (block, first),
                load(weights.updates, (0, index, first), LANES),
                value,
            )
            change = load(weights.updates, (1, index, first), LANES) * size
            change = multiply_add(load(weights.updates, (2, index, first), LANES), hint, change)
            _add(batch.states, (block, first), change, 1)
    return bits


@inline
def _logs(values: Vector) -> Vector:
    """log₂, to within 0.001."""
    rough = rough_logs(values)
    fraction = _floats(reinterpret(values, np.int32) & 0x7FFFFF, 2.0**-23)
    return rough + fraction * (1 - fraction) * (0.4229 - fraction * 0.1563)


@subroutine
def backward(weights: Weights, batch: Batch, slopes: Weights) -> None:
    """Add to `slopes` those of the batch's loss, in nats. Follows `forward`."""
    for array in (batch.by_signals, batch.by_states, batch.by_hints):
        array[:] = 0
    for diagonal in range(DIAGONALS - 1, -1, -1):
        count, number = batch.counts[diagonal], weights.mixer_numbers[diagonal]
        for index in range(DIAGONAL_STARTS[diagonal + 1] - 1, DIAGONAL_STARTS[diagonal] - 1, -1):
            for block in range(count):
                _backward_coefficient(weights, batch, slopes, index, block)
        if count and number >= 0:
            _backward_mixer(weights.mixers[number], batch, slopes.mixers[number], diagonal)
        if diagonal:
            _backward_stops(weights, batch, slopes, diagonal)
    multiply_onto(batch.borders.T, batch.by_signals, slopes.filters)
    multiply_onto(batch.features.T, batch.by_states, slopes.trunk)
    for block in range(BATCH):
        for first in range(0, COEFFICIENTS, LANES):
            by_hints = load(batch.by_hints, (block, first), LANES)
            _add(slopes.hint_biases, (first,), by_hints, 1)
            for source in range(len(weights.hint_weights)):
                sizes = load(batch.sources, (block, source, first), LANES)
                _add(slopes.hint_weights, (source, first), by_hints * sizes, 1)


@inline
def _backward_coefficient(
    weights: Weights, batch: Batch, slopes: Weights, index: int, block: int
) -> None:
    terms, width = batch.terms[index], batch.states.shape[1]
    value, size = batch.blocks[block, 3, index], terms[_SIZE, block]
    hint, error = batch.hints[block, index + 1], terms[ERROR, block]
    by_sizes = by_hints = splat(np.float32(0), LANES)
    for first in range(0, width, LANES):
        by_state = load(batch.by_states, (block, first), LANES)
        by_sizes += by_state * load(weights.updates, (1, index, first), LANES)
        by_hints += by_state * load(weights.updates, (2, index, first), LANES)
    by_error = total(by_sizes) / np.float32(_LN2) / (error + np.copysign(np.float32(0.5), error))
    by_mean = (terms[_BY_MEAN, block] - by_error) * batch.blocks[block, 1, index]
    by_octaves = terms[_BY_OCTAVES, block]
    batch.by_hints[block, index + 1] += total(by_hints)
    batch.by_hints[block, index] += by_octaves
    for first in range(0, width, LANES):
        at = block, first
        by_signal, by_state = load(batch.by_signals, at, LANES), load(batch.by_states, at, LANES)
        _add(slopes.updates, (0, index, first), by_signal, value)
        _add(slopes.updates, (1, index, first), by_state, size)
        _add(slopes.updates, (2, index, first), by_state, hint)
        signal, state = load(batch.signals, at, LANES), load(batch.states, at, LANES)
        signal -= load(weights.updates, (0, index, first), LANES) * value
        state -= load(weights.updates, (1, index, first), LANES) * size
        state -= load(weights.updates, (2, index, first), LANES) * hint
        store(batch.signals, at, signal)
        store(batch.states, at, state)
        gates = maximum(state, 0)
        _add(slopes.outputs, (0, index, first), gates * signal, by_mean)
        _add(slopes.outputs, (1, index, first), gates, by_octaves)
        by_gated = load(weights.outputs, (0, index, first), LANES) * by_mean
        by_gates = by_gated * signal + load(weights.outputs, (1, index, first), LANES) * by_octaves
        store(batch.by_signals, at, multiply_add(by_gated, gates, by_signal))
        store(batch.by_states, at, by_state + where_less(state, 0, 0, by_gates))
    batch.by_states[block, GAIN_UNIT] += by_mean * batch.blocks[block, 2, index]
    batch.by_states[block, TAIL_UNIT] += terms[_BY_TAIL, block]


@inline
def _backward_mixer(mixer: np.ndarray, batch: Batch, slopes: np.ndarray, diagonal: int) -> None:
    count, width = batch.counts[diagonal], batch.states.shape[1]
    multiply_onto(batch.mixed[diagonal, :count].T, batch.by_states, slopes)
    transpose(mixer, batch.turned)
    multiply(batch.by_states[:count], batch.turned, batch.by_mixed)
    for block in range(count):
        for first in range(0, width, LANES):
            at = block, first
            state, signal = (
                load(batch.unmixed, (diagonal, block, first), LANES),
                load(batch.signals, at, LANES),
            )
            store(batch.states, at, state)
            _add(batch.by_states, at, where_less(state, 0, 0, load(batch.by_mixed, at, LANES)), 1)
            by_size = load(batch.by_mixed, (block, width + first), LANES)
            by_size = by_size / (absolute(signal) + batch.units[block])
            _add(batch.by_signals, at, where_less(signal, 0, 0 - by_size, by_size), 0.5 / _LN2)


@inline
def _backward_stops(weights: Weights, batch: Batch, slopes: Weights, diagonal: int) -> None:
    for block in range(batch.counts[diagonal - 1]):
        by_stop = batch.by_stops[diagonal, block]
        slopes.stop_biases[diagonal] += by_stop
        for first in range(0, batch.states.shape[1], LANES):
            state = load(batch.states, (block, first), LANES)
            _add(slopes.stops, (diagonal, first), maximum(state, 0), by_stop)
            by_state = where_less(state, 0, 0, load(weights.stops, (diagonal, first), LANES))
            _add(batch.by_states, (block, first), by_state, by_stop)
