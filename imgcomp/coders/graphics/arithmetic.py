"""A binary arithmetic coder without carries.

Unlike rANS it writes as it goes, so a tile's many decisions need no list. The interval
[LOW, HIGH] has 56 bits, and a byte leaves when both ends agree on it.
"""

import numpy as np

from imgcomp.coders.graphics.state import CODE, HIGH, LOW, POSITION, State
from imgcomp.jit.decorators import as_int, inline
from imgcomp.primitives.logarithms import LOG_BITS, fixed_log

PRECISION = 16
_BYTES = 7
_TOP_SHIFT = 8 * (_BYTES - 1)
_MASK = (1 << 8 * _BYTES) - 1


@inline
def start(state: State) -> None:
    registers = state.registers
    registers[HIGH] = _MASK
    if state.is_reading:
        for place in range(_BYTES):
            registers[CODE] = registers[CODE] << 8 | _byte_at(state, place)


@inline
def code_answer(state: State, yes_slots: int, answer: bool) -> bool:
    """Write `answer`, or read one. It is true in 1 to 2¹⁶ − 1 slots of 2¹⁶."""
    registers = state.registers
    middle = registers[LOW] + ((registers[HIGH] - registers[LOW]) >> PRECISION) * yes_slots
    if state.is_reading:
        answer = registers[CODE] <= middle
    if answer:
        registers[HIGH] = middle
    else:
        registers[LOW] = middle + 1
    while (registers[LOW] ^ registers[HIGH]) >> _TOP_SHIFT == 0:
        if state.is_reading:
            following = _byte_at(state, registers[POSITION] + _BYTES)
            registers[CODE] = (registers[CODE] << 8 | following) & _MASK
        else:
            _put(state, registers[LOW] >> _TOP_SHIFT)
        registers[POSITION] += 1
        registers[LOW] = registers[LOW] << 8 & _MASK
        registers[HIGH] = (registers[HIGH] << 8 | 255) & _MASK
    return answer


@inline
def finish(state: State) -> int:
    """The length of the stream. One last byte, with zeros after it, lies within the interval."""
    if not state.is_reading:
        _put(state, (state.registers[LOW] >> _TOP_SHIFT) + 1)
    return state.registers[POSITION] + 1


@inline
def has_overrun(state: State) -> bool:
    return state.registers[POSITION] >= len(state.stream)


@inline
def bits_spent(state: State) -> int:
    """In Q6, roughly, and from an arbitrary start."""
    width = (state.registers[HIGH] - state.registers[LOW] >> 32) + 1
    return (8 * state.registers[POSITION] << LOG_BITS) - fixed_log(width)


@inline
def _byte_at(state: State, place: int) -> int:
    return as_int(state.stream[np.uint64(place)]) if place < len(state.stream) else 0


@inline
def _put(state: State, byte: int) -> None:
    if not has_overrun(state):
        state.stream[np.uint64(state.registers[POSITION])] = byte
