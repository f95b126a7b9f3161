"""Most guesses are all but certain, and are coded without the network.

A small pattern picks a *risk*: the mean chance of a no, in Q20 above ten bits that count the times
it was met. While it is below the tile's limit it serves as the odds, and learns from the answers.
Above, it learns from the network's odds, which say in a few times what answers say in hundreds.
"""

import numpy as np

from imgcomp.coders.graphics.arithmetic import PRECISION, code_answer
from imgcomp.coders.graphics.hashing import bit_length
from imgcomp.coders.graphics.state import NO_SLOTS, State
from imgcomp.jit.decorators import as_int, inline

TIMES_BITS = 10
_FIRST_TIMES, _MOST_TIMES = 16, 1 << TIMES_BITS - 1
_RISK_BITS = 20
SLOTS_SHIFT = TIMES_BITS + _RISK_BITS - PRECISION  # from a risk to slots of the arithmetic coder
LIMITS = tuple(slots << SLOTS_SHIFT for slots in (256, 4096, 16384, 61440))  # by haste


def first_risks(no_slots: np.ndarray) -> np.ndarray:
    """From a model's uint16 chances of a no."""
    return no_slots.astype(np.int32) << SLOTS_SHIFT | _FIRST_TIMES


@inline
def is_safe(state: State, pattern: int) -> bool:
    return state.risks[np.uint64(pattern)] < state.risk_limit


@inline
def ask_safely(state: State, pattern: int, answer: bool) -> bool:
    """Write `answer`, or read one, for a pattern that `is_safe`."""
    no_slots = as_int(state.risks[np.uint64(pattern)]) >> SLOTS_SHIFT
    answer = code_answer(state, (1 << PRECISION) - 1 - no_slots, answer)
    _learn(state, pattern, 0 if answer else 1 << _RISK_BITS)
    return answer


@inline
def learn_risk(state: State, pattern: int) -> None:
    """From the odds that the network has just given."""
    _learn(state, pattern, state.registers[NO_SLOTS] << _RISK_BITS - PRECISION)


@inline
def _learn(state: State, pattern: int, target: int) -> None:
    cell = as_int(state.risks[np.uint64(pattern)])
    risk, times = cell >> TIMES_BITS, cell & (1 << TIMES_BITS) - 1
    risk += target - risk >> bit_length(times)
    state.risks[np.uint64(pattern)] = risk << TIMES_BITS | min(times + 1, _MOST_TIMES)
