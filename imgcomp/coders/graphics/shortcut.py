"""Most guesses are all but certain, and are coded without the network.

A small pattern picks a *risk*: the mean chance that such a guess is wrong, in Q20 above ten bits
that count the times it was met. It learns from the network's odds, which say in a few times what
the answers would say in thousands. While it is low, it serves as the odds itself.
"""

import numpy as np

from imgcomp.coders.graphics.arithmetic import PRECISION, code_answer
from imgcomp.coders.graphics.hashing import bit_length
from imgcomp.coders.graphics.state import NO_SLOTS, State
from imgcomp.jit.decorators import as_int, inline

_TIMES_BITS = 10
_MOST_TIMES = 1 << _TIMES_BITS - 1
_FEWEST_TIMES = 4
_RISK_BITS = 20
_LOW_RISK = (1 << _RISK_BITS) // 64


@inline
def is_safe(state: State, pattern: int) -> bool:
    cell = as_int(state.risks[np.uint64(pattern)])
    return cell >> _TIMES_BITS < _LOW_RISK and cell & (1 << _TIMES_BITS) - 1 >= _FEWEST_TIMES


@inline
def ask_safely(state: State, pattern: int, answer: bool) -> bool:
    """Write `answer`, or read one, for a pattern that `is_safe`."""
    no_slots = as_int(state.risks[np.uint64(pattern)]) >> _TIMES_BITS + _RISK_BITS - PRECISION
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
    risk, times = cell >> _TIMES_BITS, cell & (1 << _TIMES_BITS) - 1
    risk += target - risk >> bit_length(times)
    state.risks[np.uint64(pattern)] = risk << _TIMES_BITS | min(times + 1, _MOST_TIMES)
