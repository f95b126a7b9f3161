"""From features to outputs: rectified layers, and then a linear one.

Weights are Q12 and units Q10. The layers take four samples at a time rather than all lanes, since
most of a thumbnail's lanes are idle.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.samples.filters import SPARE_BITS
from imgcomp.coders.samples.network.features import FEATURE_BITS, FEATURES
from imgcomp.coders.samples.network.mixture import OUTPUT_BITS, OUTPUTS
from imgcomp.coders.samples.wavefront import LANES
from imgcomp.jit.decorators import inline, subroutine
from imgcomp.jit.shuffles import count_ones, shuffler
from imgcomp.jit.vectors import (
    Vector,
    convert,
    gather,
    lane_numbers,
    load,
    maximum,
    multiply_q15,
    pair_products,
    reinterpret,
    saturate,
    scratch,
    splat,
    store,
    total,
)

LAYER_BITS = 12
LAST_UNITS = 32  # of the last hidden layer; no other has more than FEATURES
STRIP = 16  # units made at once
PAIRS = FEATURES // 2
_PAIR_OF_ROWS = 2 * STRIP
_CALM = 32 << 12  # in Q12: the units' energy below which steps no longer grow
_TWINS = LANES // 2
_Four = tuple[Vector, Vector, Vector, Vector]
_zip = shuffler(*(lane + LANES * second for lane in range(LANES) for second in (0, 1)))


class Layers(NamedTuple):
    """All int16. The first layer's biases also depend on a sample's row and column."""

    widths: np.ndarray  # (layers,): multiples of STRIP
    hidden: np.ndarray  # (pairs of inputs, 2 × STRIP): packed, one strip after another
    biases: np.ndarray  # of every unit
    rows: np.ndarray  # (period, widths[0])
    columns: np.ndarray


@inline
def pair_up(features: np.ndarray, pairs: np.ndarray) -> None:
    """(FEATURES, LANES) int16 to (PAIRS, LANES) int32, the earlier feature in the low half."""
    for pair in range(PAIRS):
        both = _zip(load(features, 2 * pair, LANES), load(features, 2 * pair + 1, LANES))
        store(pairs, pair, reinterpret(both, np.int32))


@inline
def _products(weights: Vector, pair: int) -> Vector:
    """Of STRIP pairs of int16 `weights` with one int32 `pair`."""
    return pair_products(weights, reinterpret(splat(pair, 1), np.int16))


@inline
def _strip_sums(
    strip: np.ndarray, count: int, pairs: np.ndarray, lanes: np.ndarray, start: Vector
) -> _Four:
    """Of four `lanes`, over the first `count` of their (LANES, PAIRS) int32 `pairs`."""
    one, two, three, four = pairs[lanes[0]], pairs[lanes[1]], pairs[lanes[2]], pairs[lanes[3]]
    a = b = c = d = start
    for pair in range(np.uint64(count)):
        weights = load(strip, (0, pair * np.uint64(_PAIR_OF_ROWS)), _PAIR_OF_ROWS)
        a += _products(weights, one[pair])
        b += _products(weights, two[pair])
        c += _products(weights, three[pair])
        d += _products(weights, four[pair])
    return a, b, c, d


@inline
def _put(units: np.ndarray, lane: int, unit: int, values: Vector) -> None:
    store(units, (lane, unit >> 1), reinterpret(maximum(saturate(values), 0), np.int32))


@inline
def _put_first(
    layers: Layers, places: np.ndarray, units: np.ndarray, lane: int, unit: int, sums: Vector
) -> None:
    of_row = convert(load(layers.rows, (places[lane] >> 16, unit), STRIP), np.int32)
    of_column = convert(load(layers.columns, (places[lane] & 0xFFFF, unit), STRIP), np.int32)
    _put(units, lane, unit, (sums >> LAYER_BITS) + of_row + of_column)


@inline
def _biases(layers: Layers, first: int) -> Vector:
    """As the sums start, with a half for rounding."""
    biases = convert(load(layers.biases, first, STRIP), np.int32)
    return (biases << LAYER_BITS) + (1 << LAYER_BITS - 1)


@inline
def run_layers(
    layers: Layers,
    final: np.ndarray,
    pairs: np.ndarray,
    places: np.ndarray,
    lanes: int,
    units: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Fill `outputs`, (OUTPUTS, LANES) int32, for the `lanes` whose bits are set.

    `final` is the linear layer, packed. `places`, (LANES,) int32, has each lane's row << 16 | its
    column. `units` is (2, LANES, PAIRS) int32, and its first half is left with the last units.
    """
    listed, count = scratch(LANES, np.uint8), count_ones(lanes)
    for index in range(LANES):  # the last is repeated, to fill its four
        listed[index] = trailing_zeros(lanes)
        lanes = lanes & lanes - 1 or lanes
    done = weights_done = 0
    for layer in range(len(layers.widths)):
        side = len(layers.widths) - 1 - layer & 1
        inputs = layers.widths[layer - 1] >> 1 if layer else PAIRS
        source, made = units[side ^ 1], units[side]
        for unit in range(0, layers.widths[layer], STRIP):
            strip, start = layers.hidden[weights_done:], _biases(layers, done)
            done, weights_done = done + STRIP, weights_done + inputs
            for first in range(0, count, 4):
                four = listed[first:]
                if layer:
                    a, b, c, d = _strip_sums(strip, inputs, source, four, start)
                    _put(made, four[0], unit, a >> LAYER_BITS)
                    _put(made, four[1], unit, b >> LAYER_BITS)
                    _put(made, four[2], unit, c >> LAYER_BITS)
                    _put(made, four[3], unit, d >> LAYER_BITS)
                else:
                    a, b, c, d = _strip_sums(strip, PAIRS, pairs.T, four, start)
                    _put_first(layers, places, made, four[0], unit, a)
                    _put_first(layers, places, made, four[1], unit, b)
                    _put_first(layers, places, made, four[2], unit, c)
                    _put_first(layers, places, made, four[3], unit, d)

    sums, zero = units[1], splat(np.int32(0), STRIP)
    for first in range(0, count, 4):
        four = listed[first:]
        a, b, c, d = _strip_sums(final, LAST_UNITS // 2, units[0], four, zero)
        store(sums, four[0], a)
        store(sums, four[1], b)
        store(sums, four[2], c)
        store(sums, four[3], d)
    for output in range(OUTPUTS):
        of_lanes = gather(sums, lane_numbers(zero) * PAIRS + output)
        store(outputs, output, of_lanes >> FEATURE_BITS + LAYER_BITS - OUTPUT_BITS)


@inline
def _half_of(last: np.ndarray, lane: int, half: int, lanes: int) -> Vector:
    """Of a lane's last units; or zeros, unless its bit is set in `lanes`."""
    return reinterpret(load(last, (lane, half * _TWINS), _TWINS), np.int16) & -(lanes >> lane & 1)


@subroutine
def adapt_final(
    last: np.ndarray, gradients: np.ndarray, lanes: int, haste: int, fine: np.ndarray
) -> None:
    """A normalised step of 2^(haste − 4) up the `gradients`, (OUTPUTS, LANES) int16.

    `last` is the units that `run_layers` left, and `fine` the linear layer, as in a `Guide`.
    """
    twins, gains = scratch((2, _TWINS, _PAIR_OF_ROWS), np.int16), scratch(_TWINS, np.int32)
    squares = splat(np.int32(0), STRIP)
    for half in range(2):
        for twin in range(_TWINS):  # two lanes' units side by side, as their gradients are
            even, odd = (
                _half_of(last, 2 * twin, half, lanes),
                _half_of(last, 2 * twin + 1, half, lanes),
            )
            both = _zip(even, odd)
            store(twins, (half, twin), both)
            squares += pair_products(both >> 4, both >> 4)
    factor = 32767 * _CALM // (total(squares) + _CALM)
    for half in range(2):
        for twin in range(_TWINS):
            store(
                twins, (half, twin), multiply_q15(load(twins, (half, twin), _PAIR_OF_ROWS), factor)
            )
    for output in range(OUTPUTS):
        store(gains, 0, reinterpret(load(gradients, output, LANES), np.int32))
        for half in range(2):
            steps = splat(np.int32(0), STRIP)
            for twin in range(_TWINS):
                steps += _products(load(twins, (half, twin), _PAIR_OF_ROWS), gains[twin])
            place = output, half * STRIP
            store(fine, place, load(fine, place, STRIP) + (steps >> 3 << haste))


@subroutine
def round_final(fine: np.ndarray, final: np.ndarray) -> None:
    """Pack the high halves of the `fine` weights into `final`."""
    pairs = scratch((OUTPUTS, STRIP), np.int32)
    for output in range(OUTPUTS):
        high = convert(load(fine, output, LAST_UNITS) >> SPARE_BITS, np.int16)
        store(pairs, output, reinterpret(high, np.int32))
    for pair in range(LAST_UNITS // 2):
        for output in range(OUTPUTS):
            store(final, (pair, 2 * output), reinterpret(load(pairs, (output, pair), 1), np.int16))
