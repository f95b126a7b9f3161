"""The code length of blocks' levels and its gradient: `level_coding` in floats.

A level's cost is interpolated between two tables, which makes the choice of table differentiable.
"""

import math
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.level_coding import LOG_MAGNITUDE_BITS, log_magnitude_of
from imgcomp.coders.mixture.weights import SAMPLES, STATE, TABLES
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import (
    Vector,
    load,
    maximum,
    multiply_add,
    scratch,
    splat,
    store,
    total,
    where_less,
)
from imgcomp.primitives.tokens import TOKEN_OF

# Table t is for levels of a mean size of exp(FIRST_TABLE_NATS + t / TABLES_PER_NAT).
TABLES_PER_NAT = 6
FIRST_TABLE_NATS = -4
_STEEPEST = 6  # a limit on slopes, so that one surprising level cannot swamp a batch
_SUREST_LOGIT = 12  # keeps a stop flag's cost finite in float32
_FLAG_PLACES = SAMPLES + 1


class LevelParameters(NamedTuple):
    """As in `LevelWeights`, in float32 and in nats. A class's couplings add to the shared ones."""

    class_states: np.ndarray
    updates: np.ndarray
    scales: np.ndarray
    class_scales: np.ndarray
    stops: np.ndarray
    class_stops: np.ndarray
    shared_couplings: np.ndarray
    couplings: np.ndarray


@kernel
def level_gradients(
    weights: LevelParameters,
    gradients: LevelParameters,
    transitions: np.ndarray,
    costs: np.ndarray,
    counts: np.ndarray,
    classes: np.ndarray,
    values: np.ndarray,
    states: np.ndarray,
) -> float:
    """Add to `gradients` and the tables' `counts`, and replace `states` by their errors.

    `costs` and `counts` are (2 quantisers, TABLES, TOKENS) float32, the costs in nats. `classes` is
    (blocks,) and `values` (blocks, SAMPLES), as recorded. `states` is (blocks, STATE) float32: the
    part of each first state that classes share. Returns the code length in nats.
    """
    actives = scratch((_FLAG_PLACES, STATE), np.float32)
    scales, scale_errors = scratch(SAMPLES, np.float32), scratch(SAMPLES, np.float32)
    logs, stop_errors = scratch(SAMPLES, np.float32), scratch(_FLAG_PLACES, np.float32)
    nats = 0.0
    for block in range(len(classes)):
        class_id, length = classes[block], SAMPLES
        while length and values[block, length - 1] == 0:
            length -= 1
        state = load(states, block, STATE) + load(weights.class_states, class_id, STATE)
        store(scales, 0, load(weights.class_scales, class_id, SAMPLES))
        store(scale_errors, 0, splat(np.float32(0), SAMPLES))
        trellis_state = 0
        for index in range(min(length + 1, SAMPLES)):
            active = maximum(state, 0)
            store(actives, index, active)
            stop_errors[index] = 0
            if index == 0 or values[block, index - 1]:  # no flag follows a zero
                logit = total(active * load(weights.stops, index, STATE))
                logit = min(
                    max(logit + weights.class_stops[class_id, index], -_SUREST_LOGIT), _SUREST_LOGIT
                )
                stopping = 1 / (1 + math.exp(-logit))
                nats -= math.log(stopping if index == length else 1 - stopping)
                stop_errors[index] = stopping - (index == length)
            if index == length:
                break
            size, quantiser = abs(values[block, index]), trellis_state & 1
            level = (size + 1) >> 1
            scale = total(active * load(weights.scales, index, STATE)) + scales[index]
            exact = (scale - FIRST_TABLE_NATS) * TABLES_PER_NAT
            place = min(max(exact, 0), TABLES - 1.001)  # so that a next table exists
            table, token = np.int64(place), TOKEN_OF[level]
            share = place - table
            rise = costs[quantiser, table + 1, token] - costs[quantiser, table, token]
            nats += costs[quantiser, table, token] + share * rise
            if (exact - place) * rise >= 0:  # else it would be pushed further out of range
                scale_errors[index] = min(max(rise * TABLES_PER_NAT, -_STEEPEST), _STEEPEST)
            counts[quantiser, table, token] += 1 - share
            counts[quantiser, table + 1, token] += share
            trellis_state = transitions[trellis_state, level & 1]
            log_magnitude = logs[index] = np.float32(
                log_magnitude_of(size) / (1 << LOG_MAGNITUDE_BITS)
            )
            if size:
                state = multiply_add(load(weights.updates, index, STATE), log_magnitude, state)
                couplings = load(weights.couplings, (class_id, index), SAMPLES)
                couplings += load(weights.shared_couplings, index, SAMPLES)
                store(scales, 0, multiply_add(couplings, log_magnitude, load(scales, 0, SAMPLES)))

        # Backwards. `later` holds the errors of the scales that a level's couplings reach.
        errors, later = splat(np.float32(0), STATE), scratch(SAMPLES, np.float32)
        store(later, 0, splat(np.float32(0), SAMPLES))
        for index in range(min(length, SAMPLES - 1), -1, -1):
            if index < length and values[block, index]:
                _add(gradients.updates[index], errors * logs[index])
                pull = load(later, 0, SAMPLES) * logs[index]
                own, shared = (
                    gradients.couplings[class_id, index],
                    gradients.shared_couplings[index],
                )
                store(own, 0, load(own, 0, SAMPLES) + pull)
                store(shared, 0, load(shared, 0, SAMPLES) + pull)
            later[index] = scale_errors[index]
            active = load(actives, index, STATE)
            _add(gradients.scales[index], active * scale_errors[index])
            _add(gradients.stops[index], active * stop_errors[index])
            gradients.class_stops[class_id, index] += stop_errors[index]
            gradients.class_scales[class_id, index] += scale_errors[index]
            push = load(weights.scales, index, STATE) * scale_errors[index]
            push = multiply_add(load(weights.stops, index, STATE), stop_errors[index], push)
            errors = where_less(active * 0, active, errors + push, errors)  # through the ReLU
        _add(gradients.class_states[class_id], errors)
        store(states, block, errors)
    return nats


@inline
def _add(row: np.ndarray, change: Vector) -> None:
    store(row, 0, load(row, 0, STATE) + change)
