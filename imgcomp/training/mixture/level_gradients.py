"""The code length of blocks' levels and its gradient: `coders.mixture.levels` in floats.

A level's cost is interpolated between two tables, which makes the choice of table differentiable.
"""

import math
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.levels import IMPACT_BITS, impact_of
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

TABLES_PER_NAT = 6
FIRST_TABLE_NATS = -4
_STEEPEST = 6


class LevelParameters(NamedTuple):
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
    """Add to `gradients` and the tables' `counts`, and replace `states` by their errors."""
    actives = scratch((65, STATE), np.float32)
    scales, scale_errors = scratch(SAMPLES, np.float32), scratch(SAMPLES, np.float32)
    impacts, stop_errors = scratch(SAMPLES, np.float32), scratch(65, np.float32)
    nats = 0.0
    for block in range(len(classes)):
        kind, length = classes[block], SAMPLES
        while length and values[block, length - 1] == 0:
            length -= 1
        state = load(states, block, STATE) + load(weights.class_states, kind, STATE)
        store(scales, 0, load(weights.class_scales, kind, SAMPLES))
        store(scale_errors, 0, splat(np.float32(0), SAMPLES))
        trellis_state = 0
        for index in range(min(length + 1, SAMPLES)):
            active = maximum(state, 0)
            store(actives, index, active)
            stop_errors[index] = 0
            if index == 0 or values[block, index - 1]:
                logit = total(active * load(weights.stops, index, STATE))
                logit = min(max(logit + weights.class_stops[kind, index], -12), 12)
                stopping = 1 / (1 + math.exp(-logit))
                nats -= math.log(stopping if index == length else 1 - stopping)
                stop_errors[index] = stopping - (index == length)
            if index == length:
                break
            size, quantiser = abs(values[block, index]), trellis_state & 1
            level = (size + 1) >> 1
            scale = total(active * load(weights.scales, index, STATE)) + scales[index]
            exact = (scale - FIRST_TABLE_NATS) * TABLES_PER_NAT
            place = min(max(exact, 0), TABLES - 1.001)
            table, token = np.int64(place), TOKEN_OF[level]
            share = place - table
            rise = costs[quantiser, table + 1, token] - costs[quantiser, table, token]
            nats += costs[quantiser, table, token] + share * rise
            if (exact - place) * rise >= 0:  # else it would be pushed further out of range
                scale_errors[index] = min(max(rise * TABLES_PER_NAT, -_STEEPEST), _STEEPEST)
            counts[quantiser, table, token] += 1 - share
            counts[quantiser, table + 1, token] += share
            trellis_state = transitions[trellis_state, level & 1]
            impact = impacts[index] = np.float32(impact_of(size) / (1 << IMPACT_BITS))
            if size:
                state = multiply_add(load(weights.updates, index, STATE), impact, state)
                couplings = load(weights.couplings, (kind, index), SAMPLES)
                couplings += load(weights.shared_couplings, index, SAMPLES)
                store(scales, 0, multiply_add(couplings, impact, load(scales, 0, SAMPLES)))

        errors, later = splat(np.float32(0), STATE), scratch(SAMPLES, np.float32)
        store(later, 0, splat(np.float32(0), SAMPLES))
        for index in range(min(length, SAMPLES - 1), -1, -1):
            if index < length and values[block, index]:
                _add(gradients.updates[index], errors * impacts[index])
                pull = load(later, 0, SAMPLES) * impacts[index]
                store(
                    gradients.couplings,
                    (kind, index),
                    load(gradients.couplings, (kind, index), SAMPLES) + pull,
                )
                store(
                    gradients.shared_couplings,
                    index,
                    load(gradients.shared_couplings, index, SAMPLES) + pull,
                )
            later[index] = scale_errors[index]
            active = load(actives, index, STATE)
            _add(gradients.scales[index], active * scale_errors[index])
            _add(gradients.stops[index], active * stop_errors[index])
            gradients.class_stops[kind, index] += stop_errors[index]
            gradients.class_scales[kind, index] += scale_errors[index]
            push = load(weights.scales, index, STATE) * scale_errors[index]
            push = multiply_add(load(weights.stops, index, STATE), stop_errors[index], push)
            errors = where_less(active * 0, active, errors + push, errors)
        _add(gradients.class_states[kind], errors)
        store(states, block, errors)
    return nats


@inline
def _add(row: np.ndarray, change: Vector) -> None:
    store(row, 0, load(row, 0, STATE) + change)
