"""Runs: where the rows above are calm, one answer says that the colour on the left goes on.

If it does not, a binary search finds where it breaks. Earlier gaps between changes of colour give
hints, so that a word that was met before is placed cheaply.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.graphics.arithmetic import bits_spent
from imgcomp.coders.graphics.hashing import bit_length, mask_equal, mix, scale_of
from imgcomp.coders.graphics.memory import (
    MOST_CONFIDENCE,
    is_logging,
    log_recollection,
    look_up,
    recall,
    remember,
)
from imgcomp.coders.graphics.network import ask
from imgcomp.coders.graphics.rows import (
    LANES,
    above,
    left,
    near_shape,
    pixel_at,
    pixels_from,
    tag_of,
)
from imgcomp.coders.graphics.shortcut import ask_safely, is_safe, learn_risk
from imgcomp.coders.graphics.state import (
    BACKGROUND,
    BREAKS,
    CHANGE,
    RUNS,
    TRAIL,
    WEST,
    WEST_TAGS,
    Profile,
    Question,
    State,
)
from imgcomp.jit.decorators import inline

_LEFT_REACH = 2
_RIGHT_REACH = 2
_ALL_LANES = (1 << LANES) - 1
_LONG_RUN = 16
_SHORT_TRAIL = (1 << 16) - 1


class _Run(NamedTuple):
    y: int
    start: int
    end: int
    setting: int  # two bits of a feature
    pattern: int  # −1 if the shortcut has said that it breaks
    since: int  # `bits_spent` before it, for the log


@inline
def calm_end(state: State, y: int, x: int, width: int) -> int:
    """The first column from x on that is not calm."""
    pixels, west, tags = state.rows.pixels, state.registers[WEST], state.registers[WEST_TAGS]
    if (tags ^ tags >> 8) & 255:
        return x
    first = second = west
    if state.profile == Profile.COLOURS:  # whose lines and gradients seldom bend
        first, second = pixel_at(pixels, y - 1, x), pixel_at(pixels, y - 2, x)
    column = x - _LEFT_REACH
    while True:
        same = mask_equal(pixels_from(pixels, y - 1, column), first)
        same &= mask_equal(pixels_from(pixels, y - 2, column), second)
        if same != _ALL_LANES or column >= width:
            return min(max(column + trailing_zeros(~same) - _RIGHT_REACH, x), width)
        column += LANES


@inline
def code_run(state: State, y: int, start: int, end: int, width: int, has_before: bool) -> int:
    """The first column from `start` on that is not the colour on the left, or at most `end`."""
    registers = state.registers
    west, since = registers[WEST], bits_spent(state) if is_logging(state) else 0
    stop = start if state.is_reading else _run_end(state.rows.source, 0, start, end, west)
    setting = (end == width) | (west == registers[BACKGROUND]) << 1
    pattern = RUNS + (scale_of(end - start) << 4 | (registers[BREAKS] & 3) << 2 | setting)
    is_quick = is_safe(state, pattern)
    if is_quick and ask_safely(state, pattern, stop == end):
        stop = end
    else:
        run = _Run(y, start, end, setting, -1 if is_quick else pattern, since)
        stop = _code_stop(state, run, has_before, stop)
    registers[BREAKS] = registers[BREAKS] << 1 | (stop < end)
    if stop - start >= _LONG_RUN:
        registers[BACKGROUND] = west
    return stop


@inline
def _code_stop(state: State, run: _Run, has_before: bool, stop: int) -> int:
    """By the network."""
    y, start, end, setting, pattern, since = run
    registers, pixels, west = state.registers, state.rows.pixels, state.registers[WEST]
    # A hint is a column << 8 | a confidence.
    gap_keys = mix(1, registers[TRAIL]), mix(2, registers[TRAIL] & _SHORT_TRAIL)
    origin, recalled, looked_up, earlier_end = registers[CHANGE] << 8, (0, 0), (0, 0), 0
    if state.profile == Profile.COLOURS:
        recalled = recall(state, gap_keys[0]), recall(state, gap_keys[1])
        looked_up = look_up(state, gap_keys[0]), look_up(state, gap_keys[1])
    if has_before:
        earlier = pixel_at(state.rows.before, y, start - 1)
        earlier_end = _run_end(state.rows.before, y, start, end + 1, earlier) << 8
        earlier_end |= 1 + (earlier == west)
    hints = (
        recalled[0] + origin,
        recalled[1] + origin,
        looked_up[0] + origin,
        looked_up[1] + origin,
        earlier_end,
    )

    north, length, tag = pixel_at(pixels, y - 1, start), scale_of(end - start), tag_of(west)
    opening, closing = near_shape(state, y, start, tag), near_shape(state, y, end, tag)
    setting |= (start == 0) << 2 | (north == west) << 3
    surroundings = mix(mix(west, north), pixel_at(pixels, y - 2, start))
    ends = (
        above(closing, 1, 2, 4) | above(closing, 2, 2, 4) << 4,
        above(closing, 3, 0, 8),
        left(opening, 7) >> 2 | above(opening, 3, -2, 3) << 5,
        above(opening, 1, -6, 4) | above(opening, 2, -6, 4) << 4,
    )
    if pattern >= 0:
        whole = (length << 4 | setting, length << 4 | registers[BREAKS] & 15)
        keys = (
            mix(surroundings, length),
            mix(mix(3, start), end),
            mix(mix(4, y), length >> 2),
            mix(mix(surroundings, registers[TRAIL]), end - start),
        )
        sides = _sides(hints, start, end, end + 1)
        is_whole = ask(state, Question.RUN.value, whole + ends + sides, keys, length, stop == end)
        learn_risk(state, pattern)
        if is_whole:
            return end

    low, high = start, end
    while high - low > 1:
        # Splitting at round columns lets counters learn margins and the sides of tables.
        level = bit_length(low ^ high - 1) - 1
        middle = high - 1 >> level << level
        from_start = scale_of(low - start) << 4 | scale_of(middle - start)
        from_end = scale_of(end - high) << 4 | scale_of(end - middle)
        sizes = scale_of(middle - low) << 4 | scale_of(high - middle)
        keys = (
            mix(5, middle),
            mix(mix(surroundings, middle), start),
            mix(mix(6, from_start), level),
            mix(mix(7, from_end), level),
        )
        place = (sizes, from_start, from_end, level << 4 | setting)
        sides = _sides(hints, low, middle, high)
        if ask(state, Question.SPLIT.value, place + ends + sides, keys, level, stop >= middle):
            low = middle
        else:
            high = middle

    if state.profile == Profile.COLOURS:
        gap = low - registers[CHANGE]
        remember(state, gap_keys[0], recalled[0], gap)
        remember(state, gap_keys[1], recalled[1], gap)
        if is_logging(state):
            log_recollection(state, gap_keys, gap, since)
    return low


@inline
def _sides(hints: tuple[int, ...], low: int, middle: int, high: int) -> tuple[int, ...]:
    return (
        _side(hints[0], low, middle, high),
        _side(hints[1], low, middle, high),
        _side(hints[2], low, middle, high),
        _side(hints[3], low, middle, high),
        _side(hints[4], low, middle, high),
    )


@inline
def _side(hint: int, low: int, middle: int, high: int) -> int:
    """A feature: the hint's confidence, and where its column lies among these three."""
    column, confidence = hint >> 8, hint & MOST_CONFIDENCE
    side = (column >= low) + (column >= middle) + (column >= high)
    distance = min(bit_length(column - middle if column >= middle else middle - 1 - column), 7)
    return confidence << 5 | side << 3 | distance if confidence else 0


@inline
def _run_end(plane: np.ndarray, y: int, start: int, end: int, colour: int) -> int:
    for x in range(start, end, LANES):
        same = mask_equal(pixels_from(plane, y, x), colour)
        if same != _ALL_LANES:
            return min(x + trailing_zeros(~same), end)
    return end
