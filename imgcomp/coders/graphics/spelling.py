"""A pixel that no guess matched, byte by byte.

Each byte after the first has a guess of its own. Failing that, it is coded from its highest bit
down, and the features say how far from each threshold the predictions lie.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.arithmetic import bits_spent
from imgcomp.coders.graphics.hashing import mix, scale_of
from imgcomp.coders.graphics.memory import (
    MOST_CONFIDENCE,
    is_logging,
    log_recollection,
    look_up,
    recall,
    remember,
)
from imgcomp.coders.graphics.network import ask
from imgcomp.coders.graphics.rows import pixel_at
from imgcomp.coders.graphics.state import BACKGROUND, SPELLED, WEST, Question, State
from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import clamp, convert, load, lowest, scratch, store

# The colours that predict.
_WEST, _NORTH, _NORTH_WEST, _NORTH_EAST, _FAR_NORTH, _REFUSED, _SPELLED, _BACKGROUND = range(8)
_SOURCES = 8
_GUESS_LEVEL = 8  # the levels below it are those of the bits
_LEAST_SPAN = 8
# For each offset from −256 on, its side and its half octave.
_STEPS = np.searchsorted([1, 2, 3, 5, 7, 11, 15, 23, 31, 47, 63, 95, 127, 191], range(256), "right")
_SIDES = np.concatenate([15 - _STEPS[::-1], 16 + _STEPS]).astype(np.uint8)


class _Byte(NamedTuple):
    """What is known of a byte before any of it is coded."""

    is_first: bool
    predictions: tuple[int, ...]  # the last three are the plane, the blend and the guess
    features: tuple[int, ...]
    contexts: tuple[int, ...]
    guess_mixer: int


@inline
def code_spelled(state: State, y: int, x: int, depth: int, refused: int, colour: int) -> int:
    """The pixel. `refused` is the first of the guesses that it was not."""
    registers, pixels = state.registers, state.rows.pixels
    west, north = registers[WEST], pixel_at(pixels, y - 1, x)
    sources = scratch(_SOURCES, np.uint32)
    sources[_WEST], sources[_NORTH] = west, north
    sources[_NORTH_WEST] = pixel_at(pixels, y - 1, x - 1)
    sources[_NORTH_EAST] = pixel_at(pixels, y - 1, x + 1)
    sources[_FAR_NORTH], sources[_REFUSED] = pixel_at(pixels, y - 2, x), refused
    sources[_SPELLED], sources[_BACKGROUND] = registers[SPELLED], registers[BACKGROUND]
    # A source's byte, how wrong it was about the byte before, and the two together.
    own, errors = scratch(_SOURCES, np.int32), scratch(_SOURCES, np.int32)
    moved = scratch(_SOURCES, np.int32)
    found, last, surprise = 0, 0, 0
    for place in range(depth):
        shift = 8 * (depth - 1 - place)
        since = bits_spent(state) if is_logging(state) else 0
        values = convert(load(sources, 0, _SOURCES) >> shift & 255, np.int32)
        store(errors, 0, last - load(own, 0, _SOURCES) if place else values * 0)
        store(own, 0, values)
        store(moved, 0, clamp(values + load(errors, 0, _SOURCES), 0, 255))
        left, up, corner = as_int(own[_WEST]), as_int(own[_NORTH]), as_int(own[_NORTH_WEST])
        plane = left + up - corner + errors[_WEST] + errors[_NORTH] - errors[_NORTH_WEST]
        plane = min(max(plane, 0), 255)
        blend = _blend(own, errors) if place else min(max(plane, min(left, up)), max(left, up))

        prefix = mix(mix(11, place), found)
        recalled = recall(state, prefix) if place else 0
        known = look_up(state, prefix) if place and not recalled else recalled
        confidence = known & MOST_CONFIDENCE
        guess = known >> 8 & 255 if confidence else blend
        activity = scale_of(abs(left - corner) + abs(up - corner) + abs(up - own[_NORTH_EAST]))
        byte = _Byte(
            place == 0,
            (
                as_int(moved[_WEST]),
                as_int(moved[_NORTH]),
                as_int(moved[_NORTH_EAST]),
                as_int(moved[_REFUSED]),
                as_int(moved[_SPELLED]),
                plane,
                blend,
                guess,
            ),
            (
                place | confidence << 2 | (known != recalled) << 5 | depth - 1 << 6,
                scale_of(abs(errors[_WEST])) << 4 | scale_of(abs(errors[_NORTH])),
                activity << 4 | surprise,
            ),
            (
                prefix,
                mix(prefix, west),
                mix(prefix ^ 1, north),
                mix(12, place | left >> 4 << 4 | up >> 4 << 8 | last >> 4 << 12),
                mix(13, place | (last if place else west & 255) << 4),
                mix(14, place | activity >> 1 << 4),
                mix(15, place | confidence << 2 | surprise >> 1 << 8),
            ),
            place | (confidence > 0) << 2,
        )
        last = _code_byte(state, byte, colour >> shift & 255)
        found, surprise = found << 8 | last, scale_of(abs(last - blend))
        if place:
            remember(state, prefix, recalled, last)
            if is_logging(state):
                log_recollection(state, (prefix,), last, since)
    registers[SPELLED] = found
    return found


@inline
def _code_byte(state: State, byte: _Byte, wanted: int) -> int:
    predictions, contexts, low = byte.predictions, byte.contexts, 0
    for level in range(_GUESS_LEVEL - byte.is_first, -1, -1):
        if level == _GUESS_LEVEL:
            question, mixer, threshold = Question.BYTE.value, byte.guess_mixer, predictions[7]
            answer = wanted == threshold
        else:
            question, mixer = Question.BIT.value, level | (not byte.is_first) << 3
            threshold = low + (1 << level)
            answer = wanted >= threshold
        sides = (
            _side(predictions[0], threshold, level),
            _side(predictions[1], threshold, level),
            _side(predictions[2], threshold, level),
            _side(predictions[3], threshold, level),
            _side(predictions[4], threshold, level),
            _side(predictions[5], threshold, level),
            _side(predictions[6], threshold, level),
            _side(predictions[7], threshold, level),
        )
        node = threshold << 4 | level
        keys = (
            mix(contexts[0], node),
            mix(contexts[1], node),
            mix(contexts[2], node),
            mix(contexts[3], node),
            mix(contexts[4], node),
            mix(contexts[5], sides[5] << 4 | level),
            mix(contexts[6], sides[6] << 4 | level | (sides[6] == sides[7]) << 12),
        )
        if ask(state, question, sides + byte.features, keys, mixer, answer):
            if level == _GUESS_LEVEL:
                return threshold
            low = threshold
    return low


@inline
def _side(prediction: int, threshold: int, level: int) -> int:
    return _SIDES[np.uint64(prediction - threshold + 256)] | (level & 7) << 5


@inline
def _blend(own: np.ndarray, errors: np.ndarray) -> int:
    """The byte, if the pixel lies on the line between the two sources that differ most.

    Smoothed edges do. The byte before says where on the line.
    """
    wrong, values = load(errors, 0, _SOURCES), load(own, 0, _SOURCES)
    brightest = as_int(lowest(wrong << 8 | values))
    darkest = as_int(lowest((0 - wrong) << 8 | values))
    along, span = -(darkest >> 8), -(darkest >> 8) - (brightest >> 8)
    start, rise = darkest & 255, (brightest & 255) - (darkest & 255)
    step = along if span < _LEAST_SPAN else (2 * rise * along + span) // (2 * span)
    return min(max(start + step, 0), 255)
