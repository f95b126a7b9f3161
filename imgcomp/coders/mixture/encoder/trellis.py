"""Trellis-coded quantisation: a Viterbi search for a block's levels, by rate and distortion.

Each of the eight states is a vector lane, and carries the context model of its best path. The
rates follow `level_coding.code_levels` closely, but need not match it: they only guide the choice.
The tests hold a plain version of the same search.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from imgcomp.coders.mixture.level_coding import (
    SUM_SHIFT,
    TABLE_BITS,
    first_state,
    log_magnitude_of,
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

STOP_TABLES_PER_NAT = 8  # `stop_slots` is a logistic curve, sampled this finely
_LANES = TRELLIS_STATES
_PAIRS = STATE // 2
_HISTORY_PAIRS = SAMPLES // 2
_FAR = 1e30  # the cost of a state that no path reaches
_ZERO_REACH = 0.3  # past the midpoint, where zero is still the better of the even levels
_GOING_ON_BITS = 0.15  # a guess at the stop flag that a level brings with it


class TrellisWeights(NamedTuple):
    pair_costs: np.ndarray  # (2, TOKENS, TABLES) int32: a level's Q6 bits, then the next's
    couplings: np.ndarray  # (classes, SAMPLES + 1, SAMPLES) int16: to a level from earlier ones
    sources: np.ndarray  # (2, TRELLIS_STATES) int32: by parity, the state that leads to each
    stop_bits: np.ndarray  # (STOP_TABLES, 2) float32: for going on, and for stopping


class Branch(NamedTuple):
    """For each state, a level that it could code next."""

    cost: Vector  # float32, in squared steps
    level: Vector  # in the high half of a lane, with its log magnitude in the low half


def trellis_weights(weights: LevelWeights) -> TrellisWeights:
    bits = bits_of(weights.bounds) + EXTRA_BITS + (np.arange(TOKENS) > 0)
    costs = np.rint(bits * COST_SCALE).astype(np.int32).reshape(2, TABLES, TOKENS).swapaxes(1, 2)
    # The next level has the next token, unless it may share this one.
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
    trellis: TrellisWeights,
    class_id: int,
    shared: Vector,
    coefficients: np.ndarray,
    lagrangian: float,
    dead_zone: float,
    to_beat: float,
    levels: np.ndarray,
) -> tuple[float, int]:
    """Return the least squared error + lagrangian × bits, and the number of levels that gives it.

    `coefficients` is (SAMPLES,) float32, in steps. The search ends at the last that lies outside
    the `dead_zone`. `levels`, (SAMPLES,) int32, is filled only if the cost is under `to_beat`;
    otherwise the result is that of a block with no levels. `shared` comes from `find_context`.
    """
    whole = load(coefficients, 0, SAMPLES)
    energy = total(whole * whole)
    state = first_state(weights, class_id, shared)
    table = stop_table(weights, class_id, 0, maximum(state, 0))
    empty = energy + lagrangian * trellis.stop_bits[table, 1]
    worthwhile = mask_less(splat(np.float32(dead_zone), SAMPLES), absolute(whole))
    if worthwhile == 0:
        return empty, 0
    end = SAMPLES - leading_zeros(worthwhile)

    # Each path has the context model's state, and a history of its levels' log magnitudes. A row
    # holds two neighbouring int16 of every path in one int32, so that one permutation moves both.
    states, histories = (
        scratch((_PAIRS, _LANES), np.int32),
        scratch((_HISTORY_PAIRS, _LANES), np.int32),
    )
    came_from, chosen = scratch((SAMPLES, _LANES), np.int32), scratch((SAMPLES, _LANES), np.int32)
    start = scratch(STATE, np.int16)
    store(start, 0, state)
    for pair in range(_PAIRS):
        store(states, pair, reinterpret(_pair(start, pair), np.int32))

    zeros, far = splat(np.int32(0), _LANES), splat(np.float32(_FAR), _LANES)
    lanes = lane_numbers(zeros)
    even_source, odd_source = load(trellis.sources, 0, _LANES), load(trellis.sources, 1, _LANES)
    # Every block starts in state 0.
    costs = where_less(lanes, 1, lagrangian * trellis.stop_bits[table, 0], far)
    best, best_ends = splat(np.float32(min(empty, to_beat)), _LANES), zeros
    scale = total(pair_products(load(weights.scales, 0, STATE), maximum(state, 0))) >> SUM_SHIFT
    scales = zeros + scale
    tail = np.float64(energy)  # the error of the coefficients that stopping would drop
    for index in range(end):
        tail -= np.float64(coefficients[index]) ** 2
        tables = clamp(
            (scales + weights.class_scales[class_id, index]) >> TABLE_BITS, 0, TABLES - 1
        )
        even, odd = _branches(trellis.pair_costs, abs(coefficients[index]), tables, lagrangian)
        # Each state is reached by one even level and one odd; the cheaper path survives.
        by_even = permute(costs + even.cost, even_source)
        by_odd = permute(costs + odd.cost, odd_source)
        source = where_less(by_odd, by_even, odd_source, even_source)
        level = where_less(
            by_odd, by_even, permute(odd.level, odd_source), permute(even.level, even_source)
        )
        costs, logs = minimum(by_odd, by_even), level & 0xFFFF
        store(came_from, index, source)
        store(chosen, index, level >> 16)

        stops, scales = _advance_states(weights, states, index, source, logs)
        scales += _advance_histories(
            trellis.couplings[class_id, index + 1], histories, index, source, logs
        )
        # A path that has just coded a level other than zero may stop. The guess at its flag
        # gives way to the real cost.
        following = min(index + 1, SAMPLES - 1)
        going_on, stopping = _stop_bits(stops + weights.class_stops[class_id, following])
        stopped = multiply_add(
            stopping - _GOING_ON_BITS, lagrangian, costs + np.float32(max(tail, 0))
        )
        stopped = where_less(zeros, logs, stopped, far)
        best_ends = where_less(stopped, best, index + 1, best_ends)
        best = minimum(stopped, best)
        went_on = multiply_add(going_on - _GOING_ON_BITS, lagrangian, costs)
        costs = where_less(zeros, logs, went_on, costs)
        # Costs only grow, so no path can still win. The test is too slow for every index.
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
def _branches(
    pair_costs: np.ndarray, size: float, tables: Vector, lagrangian: float
) -> tuple[Branch, Branch]:
    """The even and the odd one of the two levels around a coefficient of this size.

    `tables` has each state's probability table, in int32 lanes.
    """
    size = np.minimum(size, np.float32(MAX_MAGNITUDE))
    # The lower level of each quantiser. Zero is so cheap that it stays in the pair for longer.
    first = as_int(size * 0.5) if size > 2 + _ZERO_REACH else 0
    second = as_int(size * 0.5 + 0.5) if size > 1.5 + _ZERO_REACH else 0
    rows = _by_quantiser(TOKEN_OF[np.uint64(first)], TOKENS + TOKEN_OF[np.uint64(second)])
    rates = gather(pair_costs, rows * TABLES + tables)
    lower = _branch(first, second, rates & 0xFFFF, size, lagrangian)
    upper = _branch(first + 1, second + 1, rates >> 16, size, lagrangian)
    parity = _by_quantiser(first, second) & 1
    return _select(parity, lower, upper), _select(parity, upper, lower)


@inline
def _branch(first: int, second: int, rates: Vector, size: float, lagrangian: float) -> Branch:
    """For these levels of the two quantisers, whose `rates` are in Q6 bits."""
    values = 2 * first, max(2 * second - 1, 0)
    steps = convert(_by_quantiser(values[0], values[1]), np.float32)
    # `minimum` adds the stop flag's guess to all levels but zero.
    bits = convert(rates, np.float32) * (1 / COST_SCALE) + minimum(steps, _GOING_ON_BITS)
    level = _by_quantiser(
        first << 16 | log_magnitude_of(values[0]), second << 16 | log_magnitude_of(values[1])
    )
    return Branch(multiply_add(bits, lagrangian, (steps - size) * (steps - size)), level)


@inline
def _by_quantiser(first: int, second: int) -> Vector:
    """`first` in the even states, and `second` in the odd ones."""
    seconds = splat(np.int32(second), _LANES)
    return where_less(lane_numbers(seconds) & 1, 1, first, seconds)


@inline
def _select(flags: Vector, usual: Branch, other: Branch) -> Branch:
    """`other` in the lanes whose flag is 1, else `usual`."""
    cost = where_less(flags, 1, usual.cost, other.cost)
    return Branch(cost, where_less(flags, 1, usual.level, other.level))


@inline
def _advance_states(
    weights: LevelWeights, states: np.ndarray, index: int, source: Vector, logs: Vector
) -> tuple[Vector, Vector]:
    """Hand each path's state to its successor, and update it by the new level's log magnitude.

    `source` is the lane that each path came from. Returns the Q7 sums for stopping and for the
    next scale.
    """
    doubled = reinterpret(logs | (logs << 16), np.int16)
    updates, scale_row = weights.updates[index], weights.scales[index + 1]
    stop_row = weights.stops[min(index + 1, SAMPLES - 1)]
    stops = scales = splat(np.int32(0), _LANES)
    for pair in range(_PAIRS):
        inherited = reinterpret(permute(load(states, pair, _LANES), source), np.int16)
        state = add_saturating(inherited, _pair(updates, pair) * doubled)
        store(states, pair, reinterpret(state, np.int32))
        active = maximum(state, 0)
        stops += pair_products(active, load(stop_row, 2 * pair, 2))
        scales += pair_products(active, load(scale_row, 2 * pair, 2))
    return stops >> SUM_SHIFT, scales >> SUM_SHIFT


@inline
def _advance_histories(
    couplings: np.ndarray, histories: np.ndarray, index: int, source: Vector, logs: Vector
) -> Vector:
    """Likewise for each path's history. Returns what it adds to the next scale, in Q7."""
    sums, last = splat(np.int32(0), _LANES), index >> 1
    for pair in range(last):
        history = permute(load(histories, pair, _LANES), source)
        store(histories, pair, history)
        sums += pair_products(reinterpret(history, np.int16), load(couplings, 2 * pair, 2))
    newest = logs
    if index & 1:  # the second of its pair
        newest = permute(load(histories, last, _LANES), source) | (logs << 16)
    store(histories, last, newest)
    return sums + pair_products(reinterpret(newest, np.int16), load(couplings, 2 * last, 2))


@inline
def _stop_bits(tables: Vector) -> tuple[Vector, Vector]:
    """The bits for going on and for stopping, from Q7 table numbers, without a look-up.

    With x the logit in nats, log₂(1 + e^−|x|) ≈ (1 − 0.12·|x|)⁶, and a nat is 1.4427 bits.
    """
    middle = STOP_TABLES << TABLE_BITS >> 1
    nats = convert(tables - middle, np.float32) * (1 / (STOP_TABLES_PER_NAT << TABLE_BITS))
    nats = clamp(nats, -8, 8)
    base = 1 - absolute(nats) * 0.12
    cube = base * base * base
    going_on = multiply_add(maximum(nats, 0), 1.4427, cube * cube)
    return going_on, multiply_add(nats, -1.4427, going_on)
