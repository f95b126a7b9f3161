"""The odds of an answer, from a question's features.

Each feature is a byte that picks a row of a trained table. The rows are summed and rectified into
the hidden units, so the layer costs additions only. The output weights go on learning within a
tile: one set at every answer, and one of MIXERS more that the question picks.
"""

import numpy as np

from imgcomp.coders.graphics.arithmetic import PRECISION, code_answer
from imgcomp.coders.graphics.counters import count, history_of
from imgcomp.coders.graphics.state import (
    DECISIONS,
    FEATURES,
    LOG_ANSWER,
    LOG_COUNT,
    LOG_QUESTION,
    MIXERS,
    NO_SLOTS,
    QUESTIONS,
    UNITS,
    State,
)
from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import Vector, convert, load, maximum, scratch, splat, store, total

UNIT_BITS = 5  # the hidden units are Q5
ODDS_STEPS = 64  # log odds count steps of ln(1 + 1/64)
OUTPUT_BITS = 19  # units × output weights are log odds in Q19
_DROPPED_BITS = 9  # of the output weights, which only gather small changes
_MOST_LOG_ODDS = 715
_RATE_SHIFT = 8


def _yes_slots() -> np.ndarray:
    """For log odds from −_MOST_LOG_ODDS up. In integers, so that every machine agrees."""
    likely = []
    for steps in range(_MOST_LOG_ODDS + 1):
        yes, no = (ODDS_STEPS + 1) ** steps, ODDS_STEPS**steps
        likely.append((yes << PRECISION) // (yes + no))
    return np.array([(1 << PRECISION) - slots for slots in likely[:0:-1]] + likely, np.uint16)


_YES_SLOTS = _yes_slots()


@inline
def start(state: State) -> None:
    for question in range(QUESTIONS):
        for mixer in range(MIXERS):
            store(state.mixers, (question, mixer), splat(np.int32(0), UNITS))
        store(state.mixers, (question, MIXERS), load(state.weights.outputs, question, UNITS))


@inline
def ask(
    state: State,
    question: int,
    features: tuple[int, ...],
    keys: tuple[int, ...],
    mixer: int,
    answer: bool,
) -> bool:
    """Write `answer`, or read one, and learn from it.

    The histories of the counters under `keys` serve as further features.
    """
    histories, mixers = scratch(FEATURES, np.int64), state.mixers
    sums = splat(np.int16(0), UNITS)
    for index in range(len(features)):
        sums += _row(state, question, index, features[index])
    for index in range(len(keys)):
        histories[index] = history_of(state.counters, keys[index])
        sums += _row(state, question, len(features) + index, histories[index])
    units = convert(maximum(sums, 0), np.int32)
    shared, chosen = load(mixers, (question, MIXERS), UNITS), load(mixers, (question, mixer), UNITS)
    log_odds = as_int(total(units * (shared + chosen >> _DROPPED_BITS)))
    log_odds = min(max(log_odds >> OUTPUT_BITS - _DROPPED_BITS, -_MOST_LOG_ODDS), _MOST_LOG_ODDS)
    yes_slots = as_int(_YES_SLOTS[np.uint64(log_odds + _MOST_LOG_ODDS)])
    state.registers[NO_SLOTS] = (1 << PRECISION) - yes_slots

    answer = code_answer(state, yes_slots, answer)

    change = units * ((answer << PRECISION) - yes_slots) + (1 << _RATE_SHIFT - 1) >> _RATE_SHIFT
    store(mixers, (question, MIXERS), shared + change)
    store(mixers, (question, mixer), chosen + change)
    for index in range(len(keys)):
        count(state.counters, keys[index], histories[index], answer)
    if state.registers[DECISIONS] < len(state.logs.decisions):
        entry = state.logs.decisions[np.uint64(state.registers[DECISIONS])]
        for index in range(len(features)):
            entry[index] = features[index]
        for index in range(len(keys)):
            entry[len(features) + index] = histories[index]
        entry[LOG_QUESTION], entry[LOG_COUNT] = question, len(features) + len(keys)
        entry[LOG_ANSWER] = answer
    state.registers[DECISIONS] += 1
    return answer


@inline
def _row(state: State, question: int, index: int, feature: int) -> Vector:
    place = ((question * FEATURES + index) * 256 + feature) * UNITS
    return convert(load(state.weights.tables, place, UNITS), np.int16)
