"""The network: from a block's context and its coefficients so far, the law of the next one.

The state's positive part gates the signal, which gives the mean, and by itself gives the scale and
the odds of stopping. Each coefficient is added to the signal, and the size of its error to the
state. Before some diagonals a mixer, a dense layer, lets the state see the signal's sizes.
"""

from functools import cache

import numpy as np

from imgcomp.coders.jpeg.context import FEATURE_BITS, Record, record_type
from imgcomp.coders.jpeg.symbols import (
    MEAN_BITS,
    SCALES_PER_OCTAVE,
    TAILS,
    UNIT_SCALE,
    table_numbers,
)
from imgcomp.coders.jpeg.weights import LAYER_BITS, ROW_BITS, STOP_CLASSES, Weights
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    add_saturating,
    clamp,
    convert,
    join,
    load,
    maximum,
    multiply_q15,
    pair_products,
    reinterpret,
    saturate,
    splat,
    store,
    take,
)
from imgcomp.primitives.fixed_point import WIDTH, rounded_shift, twin_strip_sums
from imgcomp.primitives.logarithms import LOG_BITS, fixed_logs, log_sizes

GAIN_UNIT, TAIL_UNIT = 0, 1  # these two of the state are outputs as they stand
STOP_CLASSES_PER_OCTAVE = 4
_PAIRS = WIDTH // 2
_RECIPROCAL_BITS = 15
LANES = 32  # the most blocks that are coded together
GROUP = 8  # of turns, in one vector
# What passes between the network and the stream: an int32 for each active lane, in turn.
TURNS = record_type(
    ("sums", np.int32, (LANES, 8)),  # of two products, each folded to four lanes
    ("units", np.int32, LANES),  # the gain's and the tail's, side by side
    ("guides", np.int32, LANES),
    ("expected", np.int32, LANES),
    ("values", np.int32, LANES),  # first the distances that are coded, then what the signal gains
    ("sizes", np.int32, LANES),  # of the errors
    ("levels", np.int32, LANES),  # of the contexts; zero after the DC
    ("means", np.int32, LANES),  # in steps, Q4
    ("tables", np.int32, LANES),
    ("coefficients", np.int32, LANES),
    ("seen", np.int32, LANES),  # not zero if the diagonal so far is not all zeros
)


@cache
def lane_type(width: int) -> np.dtype:
    """What the network holds for one block. Kernels are compiled for each width."""
    return record_type(
        ("signal", np.int16, width),
        ("state", np.int16, width),
        ("mixed", np.int16, 2 * width),  # a mixer's inputs
        ("block", np.int16, COEFFICIENTS),
        ("expected", np.int16, COEFFICIENTS + 2),  # a log scale for each, from the hints alone
        ("used", np.int64),  # when writing, the coefficients up to the last that is not zero
    )


@inline
def start_lanes(
    weights: Weights, step_octaves: Vector, contexts: np.ndarray, lanes: np.ndarray
) -> None:
    """Give each lane the signal, state and expected scales of its context."""
    sources = len(weights.hint_weights) - 1
    usual = multiply_q15(load(weights.hint_weights, sources, COEFFICIENTS), step_octaves)
    usual += load(weights.hint_biases, 0, COEFFICIENTS)
    for turn in range(len(lanes)):
        lane, hints = lanes[turn], usual
        for source in range(sources):
            sizes = load(contexts[turn].hints, source, COEFFICIENTS)
            hints += multiply_q15(load(weights.hint_weights, source, COEFFICIENTS), sizes)
        store(lane.expected, 0, hints)
        for first in range(0, len(lane.state), WIDTH):
            store(lane.signal, first, splat(np.int16(0), WIDTH))
            store(lane.state, first, splat(np.int16(0), WIDTH))
    for turn in range(0, len(lanes), 2):
        twin = min(turn + 1, len(lanes) - 1)
        one, other = contexts[turn], contexts[twin]
        _add_layer(
            weights.filters, one.border, other.border, lanes[turn].signal, lanes[twin].signal
        )
        _add_layer(
            weights.trunk, one.features, other.features, lanes[turn].state, lanes[twin].state
        )


@inline
def mix(mixer: np.ndarray, unit: int, lanes: np.ndarray, active: np.ndarray) -> None:
    """The signal enters as half of log₂(1 + |signal| / unit)."""
    for number in active:
        lane = lanes[number]
        for first in range(0, len(lane.state), WIDTH):
            store(lane.mixed, first, _gates(lane, first))
            sizes = log_sizes(convert(load(lane.signal, first, WIDTH), np.int32), unit)
            store(lane.mixed, len(lane.state) + first, sizes << (FEATURE_BITS - LOG_BITS - 1))
    for turn in range(0, len(active), 2):
        one, other = lanes[active[turn]], lanes[active[min(turn + 1, len(active) - 1)]]
        _add_layer(mixer, one.mixed, other.mixed, one.state, other.state)


@inline
def _add_layer(
    layer: np.ndarray,
    inputs: np.ndarray,
    twin_inputs: np.ndarray,
    outputs: np.ndarray,
    twin_outputs: np.ndarray,
) -> None:
    """outputs += inputs · layer for two lanes, or for one that is given twice."""
    for strip in range(len(outputs) // WIDTH):
        sums = twin_strip_sums(layer[strip], inputs, twin_inputs, layer.shape[1])
        one = _added(load(outputs, strip * WIDTH, WIDTH), sums[0])
        other = _added(load(twin_outputs, strip * WIDTH, WIDTH), sums[1])
        store(outputs, strip * WIDTH, one)
        store(twin_outputs, strip * WIDTH, other)


@inline
def _added(before: Vector, sums: Vector) -> Vector:
    return add_saturating(before, saturate(rounded_shift(sums, LAYER_BITS)))


@inline
def _gates(lane: Record, first: int) -> Vector:
    return maximum(load(lane.state, first, WIDTH), 0)


@inline
def predict(
    weights: Weights,
    contexts: np.ndarray,
    lanes: np.ndarray,
    active: np.ndarray,
    index: int,
    step: int,
    turns: Record,
) -> None:
    """Set the means and tables of `turns`, for the coefficient with this index and step, Q4."""
    for turn in range(len(active)):
        lane = lanes[active[turn]]
        means = scales = splat(np.int32(0), _PAIRS)
        for first in range(0, len(lane.state), WIDTH):
            gates = _gates(lane, first)
            gated = multiply_q15(load(weights.outputs, (0, index, first), WIDTH), gates)
            means += pair_products(gated, load(lane.signal, first, WIDTH))
            scales += pair_products(load(weights.outputs, (1, index, first), WIDTH), gates)
        _keep_sums(turns, turn, means, scales)
        store(turns.units, turn, reinterpret(load(lane.state, GAIN_UNIT, 2), np.int32))
        turns.guides[turn] = contexts[active[turn]].guides[index]
        turns.expected[turn] = lane.expected[index]
    reciprocal = ((1 << (_RECIPROCAL_BITS + MEAN_BITS)) + step // 2) // step
    for first in range(0, len(active), GROUP):
        means, scales = _total_sums(turns, first)
        units = load(turns.units, first, GROUP)
        means += (units << 16 >> 16) * load(turns.guides, first, GROUP)
        means = clamp((means >> FEATURE_BITS) + load(turns.levels, first, GROUP), -32767, 32767)
        means = rounded_shift(means * reciprocal, _RECIPROCAL_BITS)
        octaves = (scales >> ROW_BITS) + load(turns.expected, first, GROUP)
        scales = (octaves * SCALES_PER_OCTAVE >> FEATURE_BITS) + UNIT_SCALE
        tails = (units >> (16 + FEATURE_BITS)) + TAILS // 2
        store(turns.means, first, means)
        store(turns.tables, first, table_numbers(scales, tails, means))


@inline
def take_in(
    weights: Weights, lanes: np.ndarray, active: np.ndarray, index: int, step: int, turns: Record
) -> None:
    """Put the coefficients of `turns`, now known, into their blocks, signals and states."""
    for first in range(0, len(active), GROUP):
        coefficients = load(turns.coefficients, first, GROUP)
        known = load(turns.guides, first, GROUP) + load(turns.levels, first, GROUP)
        errors = (coefficients << MEAN_BITS) - load(turns.means, first, GROUP)
        logs = fixed_logs(absolute(errors) + (1 << (MEAN_BITS - 1))) - ((MEAN_BITS - 1) << LOG_BITS)
        store(turns.values, first, coefficients * step - known)
        store(turns.sizes, first, logs << (FEATURE_BITS - LOG_BITS))
        store(turns.levels, first, splat(np.int32(0), GROUP))
        store(turns.seen, first, load(turns.seen, first, GROUP) | coefficients)
    for turn in range(len(active)):
        lane, value, size = lanes[active[turn]], turns.values[turn], turns.sizes[turn]
        lane.block[index], hint = turns.coefficients[turn], lane.expected[index + np.uint64(1)]
        for first in range(0, len(lane.state), WIDTH):
            change = multiply_q15(load(weights.updates, (0, index, first), WIDTH), value)
            store(lane.signal, first, add_saturating(load(lane.signal, first, WIDTH), change))
            change = multiply_q15(load(weights.updates, (1, index, first), WIDTH), size)
            change += multiply_q15(load(weights.updates, (2, index, first), WIDTH), hint)
            store(lane.state, first, add_saturating(load(lane.state, first, WIDTH), change))


@inline
def predict_stops(
    weights: Weights, lanes: np.ndarray, active: np.ndarray, diagonal: int, turns: Record
) -> None:
    """Set the tables of `turns` to the classes of their odds of stopping before `diagonal`."""
    for turn in range(len(active)):
        lane, sums = lanes[active[turn]], splat(np.int32(0), _PAIRS)
        for first in range(0, len(lane.state), WIDTH):
            sums += pair_products(
                load(weights.stops, (diagonal, first), WIDTH), _gates(lane, first)
            )
        _keep_sums(turns, turn, sums, sums)
    for first in range(0, len(active), GROUP):
        half_odds = (_total_sums(turns, first)[0] >> ROW_BITS) + weights.stop_biases[diagonal]
        classes = half_odds * (2 * STOP_CLASSES_PER_OCTAVE) >> FEATURE_BITS
        store(turns.tables, first, clamp(classes + STOP_CLASSES // 2, 0, STOP_CLASSES - 1))


@inline
def _keep_sums(turns: Record, turn: int, first: Vector, second: Vector) -> None:
    """Fold each to four lanes. The rest of the way is cheaper for a group of turns at once."""
    one = take(first, 0, 1, 8) + take(first, 8, 1, 8)
    other = take(second, 0, 1, 8) + take(second, 8, 1, 8)
    lows = join(take(one, 0, 1, 4), take(other, 0, 1, 4))
    store(turns.sums, turn, lows + join(take(one, 4, 1, 4), take(other, 4, 1, 4)))


@inline
def _total_sums(turns: Record, first: int) -> tuple[Vector, Vector]:
    """Both sums of a group of turns."""
    quarters = load(turns.sums, first, 64)
    halves = take(quarters, 0, 2, 32) + take(quarters, 1, 2, 32)
    wholes = take(halves, 0, 2, 16) + take(halves, 1, 2, 16)
    return take(wholes, 0, 2, GROUP), take(wholes, 1, 2, GROUP)
