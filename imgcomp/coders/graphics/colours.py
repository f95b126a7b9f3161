"""A pixel of a screenshot or a drawing: guess whatever followed the same neighbourhood before."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.graphics.arithmetic import bits_spent
from imgcomp.coders.graphics.hashing import mask_equal, mix, scale_of
from imgcomp.coders.graphics.labels import UNGUESSED, page_before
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
    above,
    core,
    disc,
    left,
    near_shape,
    pixel_at,
    shape_key,
    tag_of,
    tags_from,
)
from imgcomp.coders.graphics.shortcut import ask_safely, is_safe, learn_risk
from imgcomp.coders.graphics.spelling import code_spelled
from imgcomp.coders.graphics.state import (
    BACKGROUND,
    CHANGE,
    CONTEXTS,
    FORMER,
    TRAIL,
    WEST,
    WEST_TAGS,
    Question,
    State,
)
from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import Vector, absolute, convert, load, reinterpret, scratch, splat, total

_GUESSES = 16  # each context's from this tile and from the dictionary, then four neighbours
_NEIGHBOURS = 2 * CONTEXTS
_MIDDLE_FIVE = 0xFFFFFFFFFF00  # of the tags from column x − 3 on
_DISC = disc(8)


@inline
def code_colour(
    state: State, y: int, x: int, depth: int, has_before: bool, is_change: bool, colour: int
) -> int:
    """The pixel. If it `is_change`, it is known to differ from that on its left."""
    registers, pixels = state.registers, state.rows.pixels
    since = bits_spent(state) if is_logging(state) else 0
    west, north = registers[WEST], pixel_at(pixels, y - 1, x)
    contexts = _contexts(state, y, x, is_change)
    recalled = scratch(_NEIGHBOURS, np.int64)
    recalled[0], recalled[1] = recall(state, contexts[0]), look_up(state, contexts[0])
    surest = recalled[0] if recalled[0] & MOST_CONFIDENCE else recalled[1]
    first = surest >> 8
    pattern = recalled[0] & MOST_CONFIDENCE | (recalled[1] & MOST_CONFIDENCE) << 3
    pattern |= (recalled[1] >> 8 == first) << 6 | (first == west) << 7 | (first == north) << 8
    pattern |= (north == pixel_at(pixels, y - 2, x)) << 9 | is_change << 10
    pattern |= (has_before and first == pixel_at(state.rows.before, y, x)) << 11
    is_quick = surest & MOST_CONFIDENCE > 0 and is_safe(state, pattern)
    if is_quick and ask_safely(state, pattern, colour == first):
        remember(state, contexts[0], recalled[0], first)
        return first

    for index in range(1, CONTEXTS):
        recalled[2 * index] = recall(state, contexts[index])
        recalled[2 * index + 1] = look_up(state, contexts[index])
    guesses, known = scratch(_GUESSES, np.uint32), (1 << _GUESSES) - (1 << _NEIGHBOURS)
    for index in range(_NEIGHBOURS):
        guesses[index] = recalled[index] >> 8
        known |= (recalled[index] & MOST_CONFIDENCE > 0) << index
    guesses[_NEIGHBOURS] = pixel_at(state.rows.before, y, x) if has_before else west
    guesses[_NEIGHBOURS + 1], guesses[_NEIGHBOURS + 2] = west, north
    guesses[_NEIGHBOURS + 3] = pixel_at(pixels, y - 1, x + 1)
    all_guesses, untried = load(guesses, 0, _GUESSES), known
    if is_change:
        untried &= ~mask_equal(all_guesses, west)
    if is_quick:
        untried &= ~mask_equal(all_guesses, first)
    north_west = pixel_at(pixels, y - 1, x - 1)
    plane = _bytes(west) + _bytes(north) - _bytes(north_west)
    contrast = _distance(_bytes(west), _bytes(north))
    lines = (north == north_west) | (west == north_west) << 1 | (pattern >> 9 & 1) << 2

    found, rank = UNGUESSED, as_int(is_quick)
    while untried:
        source = trailing_zeros(untried)
        guess = as_int(guesses[np.uint64(source)])
        first = first if rank else guess
        agreeing = mask_equal(all_guesses, guess) & known
        shape, stage = near_shape(state, y, x, tag_of(guess)), min(rank, 3) + 4 * is_change
        off_plane = _distance(_bytes(guess), plane)
        features = (
            _standings(recalled, 0, agreeing, untried),
            _standings(recalled, 2, agreeing, untried),
            _standings(recalled, 4, agreeing, untried),
            _standings(recalled, 6, agreeing, untried),
            _standings(recalled, 8, agreeing, untried),
            _standings(recalled, 10, agreeing, untried),
            source | stage << 4 | (guess == registers[BACKGROUND]) << 7,
            core(shape),
            above(shape, 1, -3, 8),
            left(shape, 5) >> 2 | above(shape, 2, -2, 5) << 3,
            off_plane | contrast << 4,
            _distance(_bytes(guess), _bytes(west)) | _distance(_bytes(guess), _bytes(north)) << 4,
            page_before(state, y, x, guess) >> 8 if has_before else 0,
            lines
            | (rank > 0) << 3
            | above(shape, 3, -1, 3) << 4
            | (guess == registers[FORMER]) << 7,
        )
        own = 2 * guess + (rank > 0)
        keys = (
            mix(contexts[1], own),
            mix(contexts[2], own),
            mix(contexts[4], own),
            mix(contexts[5], own),
            mix(mix(8, west), own),
            mix(mix(9, north), own),
            shape_key(shape, _DISC, mix(1, stage)),
            mix(mix(10, agreeing | untried << 16), off_plane >> 1),
        )
        mixer = source >> 1 | (rank > 0) << 3
        is_right = ask(state, Question.GUESS.value, features, keys, mixer, colour == guess)
        if rank == 0 and source < 2:
            learn_risk(state, pattern)
        if is_right:
            found = guess
            break
        untried &= ~agreeing
        rank += 1
    if found == UNGUESSED:
        found = code_spelled(state, y, x, depth, first if rank else west, colour)
    for index in range(CONTEXTS):
        remember(state, contexts[index], recalled[2 * index], found)
    if is_logging(state) and (recalled[0] >> 8 != found or recalled[0] & MOST_CONFIDENCE == 0):
        log_recollection(state, contexts, found, since)
    return found


@inline
def _contexts(state: State, y: int, x: int, is_change: bool) -> tuple[int, ...]:
    """Keys of the nearest 32, 12 and 6 pixels, of this row's trail, and of the nearest 4 and 2."""
    registers, pixels, tags = state.registers, state.rows.pixels, state.rows.tags
    first, second = tags_from(tags, y - 1, x - 3), tags_from(tags, y - 2, x - 3)
    third, fourth = tags_from(tags, y - 3, x - 3), tags_from(tags, y - 4, x - 3)
    of_2 = mix(pixel_at(pixels, y - 1, x), 2 * registers[WEST] + is_change)
    of_4 = mix(of_2, pixel_at(pixels, y - 1, x - 1) << 32 | pixel_at(pixels, y - 1, x + 1))
    of_6 = mix(of_4, registers[WEST_TAGS] & 0xFF00 | second & 0xFF000000)
    of_12 = mix(mix(of_6, first & _MIDDLE_FIVE), second & _MIDDLE_FIVE)
    rest = mix(mix(mix(mix(0, first), second), third), fourth & _MIDDLE_FIVE)
    of_32 = mix(of_4 ^ rest, registers[WEST_TAGS] & 0xFFFFFFFF)
    of_trail = mix(mix(3, registers[TRAIL]), -1 if is_change else x - registers[CHANGE])
    return of_32, of_12, of_6, of_trail, of_4, of_2


@inline
def _standings(recalled: np.ndarray, source: int, agreeing: int, untried: int) -> int:
    """A feature: what one context says of the guess, in this tile and in the dictionary."""
    own = _standing(recalled[source], agreeing >> source, untried >> source)
    source += 1
    return own | _standing(recalled[source], agreeing >> source, untried >> source) << 4


@inline
def _standing(recalled: int, agreeing: int, untried: int) -> int:
    """0 to 15: what one source says of the guess. Its bits are the lowest of the two masks."""
    confidence = recalled & MOST_CONFIDENCE
    if agreeing & 1:
        return 8 + confidence
    return min(confidence + 1, 8) if untried & 1 else min(confidence, 1)


@inline
def _bytes(colour: int) -> Vector:
    return convert(reinterpret(splat(np.uint32(colour), 1), np.uint8), np.int16)


@inline
def _distance(first: Vector, second: Vector) -> int:
    return scale_of(as_int(total(absolute(first - second))))
