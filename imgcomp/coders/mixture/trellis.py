"""Choose a block's levels by rate and distortion: a Viterbi search over the quantisers' states.

Each of the eight states is a vector lane, and carries the context network of its best path. The
rates follow `levels.code_levels` closely, but need not match it: they only guide the choice.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from imgcomp.coders.mixture.levels import (
    SUM_SHIFT,
    TABLE_BITS,
    first_state,
    impact_of,
    stop_table,
)
from imgcomp.coders.mixture.weights import (
    SAMPLES,
    STATE,
    STOP_TABLES,
    TABLES,
    TRELLIS_STATES,
    LevelWeights,
)
from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    add_saturating,
    clamp,
    convert,
    gather,
    lane_numbers,
    load,
    lowest,
    mask_less,
    maximum,
    minimum,
    multiply_add,
    pair_products,
    permute,
    reinterpret,
    scratch,
    splat,
    store,
    take,
    total,
    where_less,
)
from imgcomp.primitives.fixed_point import aligned
from imgcomp.primitives.rans import TOTAL
from imgcomp.primitives.tokens import (
    COST_SCALE,
    EXTRA_BITS,
    MAX_MAGNITUDE,
    TOKEN_OF,
    TOKENS,
    bits_of,
)

STOP_TABLES_PER_NAT = 8
_LANES = TRELLIS_STATES
_PAIRS = STATE // 2
_FAR = 1e30
_ZERO_REACH = 0.3  # past the midpoint, where zero is still the better of the even levels
_GOING_ON_BITS = 0.15  # a guess at the stop flag that a level brings with it


class TrellisWeights(NamedTuple):
    pair_costs: np.ndarray  # (2, TOKENS, TABLES) int32: a level's cost, and above it the next's
    couplings: np.ndarray  # (classes, SAMPLES + 1, SAMPLES) int16: to a level from earlier ones
    sources: np.ndarray  # (2, TRELLIS_STATES) int32: by parity, the state that leads to each
    stop_bits: np.ndarray  # (STOP_TABLES, 2) float32: for going on, and for stopping


class Option(NamedTuple):
    """For each state, a level that it could code next."""

    cost: Vector
    level: Vector  # in the high half of a lane, with its impact in the low half


def trellis_weights(weights: LevelWeights) -> TrellisWeights:
    bits = bits_of(weights.bounds) + EXTRA_BITS + (np.arange(TOKENS) > 0)
    costs = np.rint(bits * COST_SCALE).astype(np.int32).reshape(2, TABLES, TOKENS).swapaxes(1, 2)
    following = np.where((EXTRA_BITS == 0)[:, None], np.roll(costs, -1, axis=1), costs)
    couplings = np.pad(weights.couplings.swapaxes(1, 2), ((0, 0), (0, 1), (0, 0)))
    slots = np.column_stack([weights.stop_slots, TOTAL - weights.stop_slots])
    return TrellisWeights(
        aligned(costs | following << 16),
        aligned(couplings.astype(np.int16)),
        np.argsort(weights.transitions, axis=0).T.astype(np.int32, order="C"),
        -np.log2(slots / TOTAL).astype(np.float32),
    )


@inline
def quantise(
    weights: LevelWeights,
    extra: TrellisWeights,
    kind: int,
    shared: Vector,
    coefficients: np.ndarray,
    price: float,
    worth_trying: float,
    to_beat: float,
    levels: np.ndarray,
) -> tuple[float, int]:
    """Return the least squared error + price × bits, and the number of levels that gives it.

    `coefficients` are in steps, and the search ends at the last that is `worth_trying`. `levels`
    is filled only if the cost is under `to_beat`.
    """
    whole = load(coefficients, 0, SAMPLES)
    energy = total(whole * whole)
    state = first_state(weights, kind, shared)
    table = stop_table(weights, kind, 0, maximum(state, 0))
    empty = energy + price * extra.stop_bits[table, 1]
    worthwhile = mask_less(splat(np.float32(worth_trying), SAMPLES), absolute(whole))
    if worthwhile == 0:
        return empty, 0
    end = SAMPLES - leading_zeros(worthwhile)

    # Each row holds, for every lane, two neighbouring int16 in one int32.
    states, impacts = scratch((_PAIRS, _LANES), np.int32), scratch((33, _LANES), np.int32)
    came_from, chosen = scratch((SAMPLES, _LANES), np.int32), scratch((SAMPLES, _LANES), np.int32)
    start = scratch(STATE, np.int16)
    store(start, 0, state)
    for pair in range(_PAIRS):
        store(states, pair, reinterpret(_pair(start, pair), np.int32))

    zeros, far = splat(np.int32(0), _LANES), splat(np.float32(_FAR), _LANES)
    lanes = lane_numbers(zeros)
    even_source, odd_source = load(extra.sources, 0, _LANES), load(extra.sources, 1, _LANES)
    costs = where_less(lanes, 1, price * extra.stop_bits[table, 0], far)
    best, best_ends = splat(np.float32(min(empty, to_beat)), _LANES), zeros
    scale = total(pair_products(load(weights.scales, 0, STATE), maximum(state, 0))) >> SUM_SHIFT
    scales = zeros + scale
    tail = np.float64(energy)
    for index in range(end):
        tail -= np.float64(coefficients[index]) ** 2
        tables = clamp((scales + weights.class_scales[kind, index]) >> TABLE_BITS, 0, TABLES - 1)
        even, odd = _options(extra.pair_costs, abs(coefficients[index]), tables, price)
        by_even = permute(costs + even.cost, even_source)
        by_odd = permute(costs + odd.cost, odd_source)
        source = where_less(by_odd, by_even, odd_source, even_source)
        level = where_less(
            by_odd, by_even, permute(odd.level, odd_source), permute(even.level, even_source)
        )
        costs, impact = minimum(by_odd, by_even), level & 0xFFFF
        store(came_from, index, source)
        store(chosen, index, level >> 16)

        stops, scales = _advance_states(weights, states, index, source, impact)
        scales += _advance_impacts(extra.couplings[kind, index + 1], impacts, index, source, impact)
        following = min(index + 1, SAMPLES - 1)
        going_on, stopping = _stop_bits(stops + weights.class_stops[kind, following])
        stopped = multiply_add(stopping - _GOING_ON_BITS, price, costs + np.float32(max(tail, 0)))
        stopped = where_less(zeros, impact, stopped, far)
        best_ends = where_less(stopped, best, index + 1, best_ends)
        best = minimum(stopped, best)
        went_on = multiply_add(going_on - _GOING_ON_BITS, price, costs)
        costs = where_less(zeros, impact, went_on, costs)
        if index & 3 == 3 and lowest(costs) >= lowest(best):
            break

    least = lowest(best)
    if least >= np.float32(min(empty, to_beat)):
        return empty, 0
    lane = trailing_zeros(~mask_less(splat(least, _LANES), best))
    length = as_int(total(permute(best_ends, splat(np.int32(lane), 1))))
    for index in range(length - 1, -1, -1):
        size = chosen[index, lane]
        levels[index] = -size if coefficients[index] < 0 else size
        lane = came_from[index, lane]
    return least, length


@inline
def _pair(row: np.ndarray, pair: int) -> Vector:
    """row[2·pair] and the next, for every lane."""
    both = reinterpret(load(row, 2 * pair, 2), np.int32)
    return reinterpret(take(both, 0, 0, _LANES), np.int16)


@inline
def _options(
    pair_costs: np.ndarray, size: float, tables: Vector, price: float
) -> tuple[Option, Option]:
    """The even and the odd one of the two levels around a coefficient of this size."""
    size = np.minimum(size, np.float32(MAX_MAGNITUDE))
    first = as_int(size * 0.5) if size > 2 + _ZERO_REACH else 0
    second = as_int(size * 0.5 + 0.5) if size > 1.5 + _ZERO_REACH else 0
    rows = _by_quantiser(TOKEN_OF[np.uint64(first)], TOKENS + TOKEN_OF[np.uint64(second)])
    rates = gather(pair_costs, rows * TABLES + tables)
    lower = _option(first, second, rates & 0xFFFF, size, price)
    upper = _option(first + 1, second + 1, rates >> 16, size, price)
    parity = _by_quantiser(first, second) & 1
    return _unless(parity, lower, upper), _unless(parity, upper, lower)


@inline
def _option(first: int, second: int, rates: Vector, size: float, price: float) -> Option:
    """For these levels of the two quantisers."""
    values = 2 * first, max(2 * second - 1, 0)
    steps = convert(_by_quantiser(values[0], values[1]), np.float32)
    bits = convert(rates, np.float32) * (1 / COST_SCALE) + minimum(steps, _GOING_ON_BITS)
    level = _by_quantiser(first << 16 | impact_of(values[0]), second << 16 | impact_of(values[1]))
    return Option(multiply_add(bits, price, (steps - size) * (steps - size)), level)


@inline
def _by_quantiser(first: int, second: int) -> Vector:
    seconds = splat(np.int32(second), _LANES)
    return where_less(lane_numbers(seconds) & 1, 1, first, seconds)


@inline
def _unless(flags: Vector, usual: Option, other: Option) -> Option:
    cost = where_less(flags, 1, usual.cost, other.cost)
    return Option(cost, where_less(flags, 1, usual.level, other.level))


@inline
def _advance_states(
    weights: LevelWeights, states: np.ndarray, index: int, source: Vector, impact: Vector
) -> tuple[Vector, Vector]:
    """Hand each state to its successor, and return the Q7 sums for stopping and the next scale."""
    doubled = reinterpret(impact | (impact << 16), np.int16)
    updates, scale_row = weights.updates[index], weights.scales[index + 1]
    stop_row = weights.stops[min(index + 1, SAMPLES - 1)]
    stops = scales = splat(np.int32(0), _LANES)
    for pair in range(_PAIRS):
        inherited = reinterpret(permute(load(states, pair, _LANES), source), np.int16)
        state = add_saturating(inherited, _pair(updates, pair) * doubled)
        store(states, pair, reinterpret(state, np.int32))
        active = maximum(state, 0)
        stops += pair_products(active, _pair(stop_row, pair))
        scales += pair_products(active, _pair(scale_row, pair))
    return stops >> SUM_SHIFT, scales >> SUM_SHIFT


@inline
def _advance_impacts(
    couplings: np.ndarray, impacts: np.ndarray, index: int, source: Vector, impact: Vector
) -> Vector:
    """Likewise for each path's history. Returns what it adds to the next scale."""
    sums, last = splat(np.int32(0), _LANES), index >> 1
    for pair in range(last):
        history = permute(load(impacts, pair, _LANES), source)
        store(impacts, pair, history)
        sums += pair_products(reinterpret(history, np.int16), _pair(couplings, pair))
    newest = permute(load(impacts, last, _LANES), source) | (impact << 16) if index & 1 else impact
    store(impacts, last, newest)
    return sums + pair_products(reinterpret(newest, np.int16), _pair(couplings, last))


@inline
def _stop_bits(tables: Vector) -> tuple[Vector, Vector]:
    """The bits for going on and for stopping, with log₂(1 + e^−x) ≈ (1 − x/8.3)⁶."""
    middle = STOP_TABLES << TABLE_BITS >> 1
    nats = convert(tables - middle, np.float32) * (1 / (STOP_TABLES_PER_NAT << TABLE_BITS))
    nats = clamp(nats, -8, 8)
    base = 1 - absolute(nats) * 0.12
    cube = base * base * base
    going_on = multiply_add(maximum(nats, 0), 1.4427, cube * cube)
    return going_on, multiply_add(nats, -1.4427, going_on)
