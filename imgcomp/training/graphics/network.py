"""Fit the graphics coder's network to logged decisions.

Features do not depend on the weights, so pictures are coded once and their logs serve every step.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.network import ODDS_STEPS, OUTPUT_BITS, UNIT_BITS
from imgcomp.coders.graphics.state import (
    DECISION_BYTES,
    LOG_ANSWER,
    LOG_COUNT,
    LOG_QUESTION,
    QUESTIONS,
    UNITS,
    Weights,
)
from imgcomp.coders.graphics.weights import TABLES_SHAPE
from imgcomp.jit.decorators import as_int, kernel
from imgcomp.jit.vectors import clamp, load, maximum, prefetch, splat, store, total, where_less

_TABLE_UNIT = 2.0**-UNIT_BITS
_OUTPUT_UNIT = float(np.log1p(1 / ODDS_STEPS)) * 2.0 ** (UNIT_BITS - OUTPUT_BITS)
_WIDEST = 127 * _TABLE_UNIT
_SMALL_ERROR = 0.03  # smaller errors count as this large, and that much less often
_ROUND = 1 << 19  # decisions between changes of the rate
_FEWEST_ROUNDS = 8
_FIRST_SQUARES = 20
_OUTPUT_RATE = 0.001  # as a share of the tables' rate
_AHEAD = 16  # decisions that are fetched early


class Network(NamedTuple):
    """In floats, with log odds in nats."""

    tables: np.ndarray
    outputs: np.ndarray


def untrained(random: np.random.Generator) -> Network:
    """Half of the units vote each way. Noise sets them apart; it rounds to zero in unused rows."""
    tables = random.uniform(-0.49, 0.49, TABLES_SHAPE) * _TABLE_UNIT
    outputs = np.tile([0.25, -0.25], (QUESTIONS, UNITS // 2))
    return Network(tables.astype(np.float32), outputs.astype(np.float32))


def from_weights(weights: Weights) -> Network:
    tables = weights.tables.reshape(TABLES_SHAPE) * _TABLE_UNIT
    return Network(tables.astype(np.float32), (weights.outputs * _OUTPUT_UNIT).astype(np.float32))


def quantised(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """The tables and the outputs, as a model holds them."""
    tables, outputs = network.tables / _TABLE_UNIT, network.outputs / _OUTPUT_UNIT
    return np.rint(tables).astype(np.int8), np.rint(outputs).astype(np.int32)


def fit(
    network: Network, decisions: np.ndarray, steps: int, rate: float, random: np.random.Generator
) -> None:
    """Take about `steps` decisions at random, one at a time, at a rate that falls to nothing."""
    squares = np.full(TABLES_SHAPE[:-1], _FIRST_SQUARES, np.float32)
    rounds = max(steps // _ROUND, _FEWEST_ROUNDS)
    for index in range(rounds if len(decisions) else 0):
        picks = random.integers(len(decisions), size=steps // rounds + _AHEAD)
        _descend(network, squares, decisions, picks, np.float32(rate * (1 - index / rounds)))


@kernel
def _descend(
    network: Network, squares: np.ndarray, decisions: np.ndarray, picks: np.ndarray, rate: float
) -> None:
    """A row of the tables slows down with the fourth root of its sum of squared errors."""
    tables, outputs = network
    owed = np.float32(0)
    for step in range(len(picks) - _AHEAD):
        prefetch(decisions, picks[step + _AHEAD] * DECISION_BYTES)
        decision = decisions[picks[step]]
        question, count = as_int(decision[LOG_QUESTION]), as_int(decision[LOG_COUNT])
        sums = splat(np.float32(0), UNITS)
        for index in range(count):
            sums += load(tables, (question, index, decision[index]), UNITS)
        units, weights = maximum(sums, 0), load(outputs, question, UNITS)
        log_odds = min(max(total(units * weights), np.float32(-12)), np.float32(12))
        error = np.float32(decision[LOG_ANSWER] - 1 / (1 + np.exp(-log_odds)))
        if abs(error) < _SMALL_ERROR:
            owed += abs(error)
            if owed < _SMALL_ERROR:
                continue
            owed -= np.float32(_SMALL_ERROR)
            error = np.float32(np.sign(error) * _SMALL_ERROR)
        slopes = where_less(sums, 0, 0, weights) * error
        store(outputs, question, weights + units * (error * rate * np.float32(_OUTPUT_RATE)))
        for index in range(count):
            row = question, index, decision[index]
            squares[row] += error * error
            pace = rate / np.sqrt(np.sqrt(squares[row]))
            moved = load(tables, row, UNITS) + slopes * pace
            store(tables, row, clamp(moved, -_WIDEST, _WIDEST))
