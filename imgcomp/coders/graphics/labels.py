"""A pixel of a mask or a bilevel scan: guesses come from its neighbours, and shape judges them."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.graphics.hashing import mask_equal, mix
from imgcomp.coders.graphics.network import ask
from imgcomp.coders.graphics.rows import (
    Shape,
    above,
    core,
    disc,
    far_shape,
    left,
    near_shape,
    pixel_at,
    pixels_from,
    shape_key,
    tag_of,
)
from imgcomp.coders.graphics.shortcut import ask_safely, is_safe, learn_risk
from imgcomp.coders.graphics.state import BACKGROUND, FORMER, SECOND_GUESSES, WEST, Question, State
from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import load, scratch

UNGUESSED = -1
_GUESSES = 16
# As (rows up, columns right). They follow the pixel on the left, and that of the page before.
_NEIGHBOURS = (
    *((1, 0), (1, 1), (1, -1), (1, 2), (2, 0), (2, 2), (1, 3)),
    *((2, -2), (1, -3), (1, 5), (4, 0), (4, 4), (1, 8)),
)
_DISC_2, _DISC_5, _DISC_10, _DISC_20, _DISC_40 = map(disc, (2, 5, 10, 20, 40))


@inline
def code_bilevel(state: State, y: int, x: int, is_change: bool, colour: int) -> int:
    """The pixel, or UNGUESSED if it is the first of the second colour."""
    west, former = state.registers[WEST], state.registers[FORMER]
    if not is_change:
        shape = near_shape(state, y, x, tag_of(west))
        pattern = _pattern(shape) | (west == state.registers[BACKGROUND]) << 11
        if is_safe(state, pattern):
            is_west = ask_safely(state, pattern, colour == west)
        else:
            far = far_shape(state, y, x, tag_of(west))
            others = pattern >> 4, far >> 5 & 31 | far >> 17 & 224
            features = _patches(shape) + others
            keys = (
                shape_key(shape, _DISC_10, mix(1, west)),
                shape_key(shape, _DISC_20, mix(2, west)),
                shape_key(shape, _DISC_40, mix(3, far & 0x03E007F0 | west << 32)),
            )
            mixer = pattern >> 1 & 15
            is_west = ask(state, Question.GUESS.value, features, keys, mixer, colour == west)
            learn_risk(state, pattern)
        if is_west:
            return west
    return UNGUESSED if former == west else former


@inline
def code_label(state: State, y: int, x: int, has_before: bool, is_change: bool, colour: int) -> int:
    """The pixel, or UNGUESSED. If it `is_change`, it is known to differ from that on its left."""
    registers, pixels = state.registers, state.rows.pixels
    west, north = registers[WEST], pixel_at(pixels, y - 1, x)
    north_east = pixel_at(pixels, y - 1, x + 1)
    guesses = scratch(_GUESSES, np.uint32)  # `untried` has a bit for each, once they are listed
    guess, rank, untried, refused_above = west, 0, -1, 0
    while True:
        shape = near_shape(state, y, x, tag_of(guess))
        earlier = page_before(state, y, x, guess) if has_before else 0
        if rank == 0:
            pattern = _pattern(shape) | (earlier >> 14 == 2) << 11
        else:  # what matters most is whether any third colour is near
            thirds = ~(refused_above | above(shape, 1, -3, 8)) & 255
            pattern = core(shape) >> 2 | (thirds & 0x3E > 0) << 6 | (earlier >> 14 == 2) << 7
            pattern += SECOND_GUESSES
        if rank == 0 and is_change:
            is_right = False
        elif is_safe(state, pattern):
            is_right = ask_safely(state, pattern, colour == guess)
        else:
            rival = north if north != guess else north_east
            rival = west if rank else rival
            stage = min(rank, 3) + 4 * is_change
            setting = stage | (guess == registers[BACKGROUND]) << 3 | (y == 0) << 4
            others = (
                above(shape, 1, 5, 4) | above(shape, 2, 5, 4) << 4,
                above(shape, 1, -7, 4) | above(shape, 2, -7, 4) << 4,
                setting | (x == 0) << 5 | (guess == registers[FORMER]) << 6,
                refused_above if rank else mask_equal(pixels_from(pixels, y - 1, x - 3), rival),
                earlier & 255,
                earlier >> 8,
            )
            keys = (
                shape_key(shape, _DISC_2, mix(mix(guess, rival), stage)),
                shape_key(shape, _DISC_5, mix(guess, stage | earlier << 8)),
                shape_key(shape, _DISC_10, mix(1, stage)),
                shape_key(shape, _DISC_20, mix(2, stage)),
            )
            features = _patches(shape) + others
            mixer = above(shape, 1, -1, 3) | (rank > 0) << 3
            is_right = ask(state, Question.GUESS.value, features, keys, mixer, colour == guess)
            learn_risk(state, pattern)
        if is_right:
            return guess
        refused_above, rank = refused_above | above(shape, 1, -3, 8), rank + 1
        if rank == 1 and not has_before and (north != west or north_east != west):
            guess = north if north != west else north_east  # the usual case needs no list
            continue
        if untried < 0:
            _list_guesses(state, y, x, has_before, guesses)
            untried = ~mask_equal(load(guesses, 0, _GUESSES), west) & (1 << _GUESSES) - 1
        untried &= ~mask_equal(load(guesses, 0, _GUESSES), guess)
        if not untried:
            return UNGUESSED
        guess = as_int(guesses[np.uint64(trailing_zeros(untried))])


@inline
def _list_guesses(state: State, y: int, x: int, has_before: bool, guesses: np.ndarray) -> None:
    guesses[0], guesses[_GUESSES - 1] = state.registers[WEST], state.registers[FORMER]
    guesses[1] = pixel_at(state.rows.before, y, x) if has_before else guesses[0]
    for index in range(len(_NEIGHBOURS)):
        up, right = _NEIGHBOURS[index]
        guesses[2 + index] = pixel_at(state.rows.pixels, y - up, x + right)


@inline
def page_before(state: State, y: int, x: int, guess: int) -> int:
    """Two features: where the page before has the guess, and where it has foretold this page."""
    before, pixels = state.rows.before, state.rows.pixels
    higher = pixels_from(before, y - 1, x - 1)
    level = mask_equal(pixels_from(before, y, x - 1), guess) & 15
    lower = mask_equal(pixels_from(before, y + 1, x - 1), guess) & 7
    foretold = mask_equal(higher, pixels_from(pixels, y - 1, x - 1)) & 15
    foretold |= (pixel_at(before, y, x - 1) == state.registers[WEST]) << 4
    foretold |= (pixel_at(before, y - 2, x) == pixel_at(pixels, y - 2, x)) << 5
    places = level | lower << 4 | (mask_equal(higher, guess) & 2) << 6
    return places | (foretold | (level & 2) << 5 | 128) << 8


@inline
def _pattern(shape: Shape) -> int:
    """Eleven bits for the shortcut."""
    return left(shape, 2) | above(shape, 1, -2, 5) << 2 | above(shape, 2, -1, 4) << 7


@inline
def _patches(shape: Shape) -> tuple[int, ...]:
    """Features that cover the shape, and overlap where it matters most."""
    return (
        core(shape),
        left(shape, 8),
        above(shape, 1, -3, 8),
        above(shape, 2, -3, 8),
        above(shape, 3, -3, 8),
        above(shape, 4, -3, 8),
    )
