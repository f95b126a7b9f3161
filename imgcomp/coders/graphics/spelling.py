"""A pixel that no guess matched, byte by byte.

Each byte after the first has a guess of its own. Failing that, it is coded from its highest bit
down, and the features say on which side of each threshold the predictions lie.
"""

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
from imgcomp.jit.vectors import (
    clamp,
    convert,
    load,
    lowest,
    maximum,
    scratch,
    splat,
    store,
    where_less,
)
from imgcomp.primitives.logarithms import LOG_BITS, fixed_logs

_SOURCES = 8  # colours that predict: five neighbours, the first guess, the last spelled, background
_PREDICTIONS = 16
_USED = 12


@inline
def code_spelled(state: State, y: int, x: int, depth: int, first_guess: int, colour: int) -> int:
    registers, pixels = state.registers, state.rows.pixels
    west, north = registers[WEST], pixel_at(pixels, y - 1, x)
    sources, predictions = scratch(_SOURCES, np.uint32), scratch(_PREDICTIONS, np.int32)
    values, errors = scratch(_SOURCES, np.int32), scratch(_SOURCES, np.int32)
    sides = scratch(_PREDICTIONS, np.int64)
    sources[0], sources[1] = west, north
    sources[2], sources[3] = pixel_at(pixels, y - 1, x - 1), pixel_at(pixels, y - 1, x + 1)
    sources[4], sources[5] = pixel_at(pixels, y - 2, x), first_guess
    sources[6], sources[7] = registers[SPELLED], registers[BACKGROUND]
    store(predictions, 0, splat(np.int32(0), _PREDICTIONS))
    found, last, surprise = 0, 0, 0
    for channel in range(depth):
        shift = 8 * (depth - 1 - channel)
        since = bits_spent(state) if is_logging(state) else 0
        wanted = colour >> shift & 255
        bytes_ = convert(load(sources, 0, _SOURCES) >> shift & 255, np.int32)
        # How wrong each source was about the byte before. It is likely to be as wrong again.
        wrong = bytes_ * 0
        if channel:
            wrong = last - load(values, 0, _SOURCES)
        store(values, 0, bytes_)
        store(errors, 0, wrong)
        store(predictions, 0, clamp(bytes_ + wrong, 0, 255))
        own_west, own_north = as_int(values[0]), as_int(values[1])
        plane = own_west + own_north - values[2] + errors[0] + errors[1] - errors[2]
        plane = min(max(plane, 0), 255)
        blend = _blend(values, errors) if channel else _median(own_west, own_north, plane)
        prefix = mix(mix(11, channel), found)
        recalled = recall(state, prefix) if channel else 0
        known = recalled if recalled & MOST_CONFIDENCE or not channel else look_up(state, prefix)
        guess = known >> 8 & 255 if known & MOST_CONFIDENCE else blend
        predictions[8], predictions[9], predictions[10] = plane, blend, guess
        activity = scale_of(
            abs(own_west - values[2]) + abs(own_north - values[2]) + abs(own_north - values[3])
        )
        setting = (
            channel | (known & MOST_CONFIDENCE) << 2 | (recalled != known) << 5 | depth - 1 << 6
        )
        misses = scale_of(abs(errors[0])) << 4 | scale_of(abs(errors[1]))
        near_west, near_north = mix(prefix, west), mix(prefix + 1, north)
        coarse = mix(12, channel | own_west >> 4 << 4 | own_north >> 4 << 8 | last >> 4 << 12)
        by_activity = mix(13, channel | activity >> 1 << 4)
        by_surprise = mix(14, setting & 31 | surprise >> 1 << 8)
        by_last = mix(15, channel | (last if channel else west & 255) << 4)

        # Level 8 asks for the guess, and the levels below it for bits.
        level, low = 8 if channel else 7, 0
        while level >= 0:
            is_guess = level == 8
            middle = guess if is_guess else low + (1 << level)
            offsets = load(predictions, 0, _PREDICTIONS) - middle
            sizes = maximum(offsets, -1 - offsets) + 1
            # Half octaves: 1, 2, 3, 4, 6, 8 ... 256
            steps = maximum((fixed_logs(sizes) >> LOG_BITS - 1) - 1, 0)
            store(
                sides,
                0,
                convert(
                    where_less(offsets, 0, 15 - steps, 16 + steps) | (level & 7) << 5, np.int64
                ),
            )
            of_sources = sides[0], sides[1], sides[2], sides[3], sides[5], sides[6]
            others = sides[8], sides[9], sides[10], setting, misses, activity << 4 | surprise
            features = of_sources + others
            node = middle << 4 | level
            keys = (
                mix(prefix, node),
                mix(near_west, node),
                mix(near_north, node),
                mix(coarse, node),
                mix(by_activity, sides[8] | level << 8),
                mix(by_surprise, sides[9] | level << 8 | (sides[10] == sides[9]) << 12),
                mix(by_last, node),
            )
            question = Question.BYTE.value if is_guess else Question.BIT.value
            mixer = (
                channel | (known & MOST_CONFIDENCE > 0) << 2
                if is_guess
                else level | (channel > 0) << 3
            )
            is_yes = ask(
                state,
                question,
                features,
                keys,
                mixer,
                wanted == guess if is_guess else wanted >= middle,
            )
            if is_yes:
                low = middle
            level = -1 if is_yes and is_guess else level - 1

        if channel:
            remember(state, prefix, recalled, low)
            if is_logging(state):
                log_recollection(state, (prefix,), low, since)
        found, last, surprise = found << 8 | low, low, scale_of(abs(low - blend))
    registers[SPELLED] = found
    return found


@inline
def _blend(values: np.ndarray, errors: np.ndarray) -> int:
    """The byte, if the pixel lies on a line between the two sources that differ most.

    Smoothed edges do. The byte before says where on the line.
    """
    wrong, bytes_ = load(errors, 0, _SOURCES), load(values, 0, _SOURCES)
    brightest = as_int(lowest(wrong << 8 | bytes_))
    darkest = as_int(lowest((0 - wrong) << 8 | bytes_))
    along, span = -(darkest >> 8), -(darkest >> 8) - (brightest >> 8)
    start, rise = darkest & 255, (brightest & 255) - (darkest & 255)
    if span < 8:
        return min(max(start + along, 0), 255)
    return min(max(start + (2 * rise * along + span) // (2 * span), 0), 255)


@inline
def _median(first: int, second: int, third: int) -> int:
    return min(max(third, min(first, second)), max(first, second))
