"""The loop over a tile's pixels, which is the same for writing and reading."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics import arithmetic, network
from imgcomp.coders.graphics.colours import code_colour
from imgcomp.coders.graphics.hashing import mix, multiply_add
from imgcomp.coders.graphics.labels import UNGUESSED, code_bilevel, code_label
from imgcomp.coders.graphics.rows import extend, fill, finish_row, pack, pixel_at, tag_of, unpack
from imgcomp.coders.graphics.runs import calm_end, code_run
from imgcomp.coders.graphics.spelling import code_spelled
from imgcomp.coders.graphics.state import (
    BACKGROUND,
    CHANGE,
    DECISIONS,
    FORMER,
    MARGIN,
    MIXERS,
    QUESTIONS,
    RECOLLECTIONS,
    REGISTERS,
    RING,
    TRAIL,
    UNITS,
    WEST,
    WEST_TAGS,
    Logs,
    Profile,
    Rows,
    State,
    Weights,
)
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import scratch

_EVEN = 1 << arithmetic.PRECISION - 1
_MIXER_SETS = MIXERS + 1
_EACH_BYTE = 0x0101010101010101
_TRAIL_BITS = 8  # that each change of colour has in the trail
_TRAIL_MASK = (1 << 48) - 1


class Job(NamedTuple):
    is_reading: bool
    risk_limit: int
    stream: np.ndarray  # uint8
    lines: np.ndarray  # (pages, H, W × depth) uint8; holes in it are overwritten
    depth: int
    holes: np.ndarray  # (pages, H, W or 0) bool
    weights: Weights
    counters: np.ndarray  # zeros, as are the slots and the planes
    slots: np.ndarray
    planes: np.ndarray  # (2 × RING + 1, columns) uint32: the `Rows` other than the tags
    tags: np.ndarray
    risks: np.ndarray  # a copy of the weights'
    logs: Logs


# A kernel for each profile holds none of the others' code, which would crowd its registers.
@kernel
def _code_bilevel(job: Job) -> tuple[int, int, int]:
    return _code_tile(Profile.BILEVEL.value, job)


@kernel
def _code_labels(job: Job) -> tuple[int, int, int]:
    return _code_tile(Profile.LABELS.value, job)


@kernel
def _code_colours(job: Job) -> tuple[int, int, int]:
    return _code_tile(Profile.COLOURS.value, job)


KERNELS = _code_bilevel, _code_labels, _code_colours


@inline
def _code_tile(profile: int, job: Job) -> tuple[int, int, int]:
    """Write the lines to the stream, or read them from it.

    Returns the length of the stream, which exceeds its room if that ran out, and the numbers of
    decisions and of logged recollections.
    """
    is_reading, limit, stream, lines, depth, holes, weights, counters, slots = job[:9]
    planes, tags, risks, logs = job[9:]
    rows = Rows(planes[:RING], tags, planes[RING:-1], planes[-1:])
    mixers = scratch((QUESTIONS, _MIXER_SETS, UNITS), np.int32)
    registers = scratch(REGISTERS, np.int64)
    for index in range(REGISTERS):
        registers[index] = 0
    state = State(
        profile,
        is_reading,
        limit,
        stream,
        weights,
        counters,
        slots,
        rows,
        logs,
        mixers,
        risks,
        registers,
    )
    arithmetic.start(state)
    network.start(state)
    pages, height, width = lines.shape[0], lines.shape[1], lines.shape[2] // depth
    _start_rows(state, lines[0, 0], width, depth)
    # Rows are counted on through the pages, so that a page starts below the last row of another.
    page, line = 0, -1
    for y in range(pages * height):
        page, line = (page, line + 1) if line + 1 < height else (page + 1, 0)
        if arithmetic.has_overrun(state):
            break
        if page:
            for ahead in range(1 if line else -2, 2):
                near = min(max(line + ahead, 0), height - 1)
                pack(lines[page - 1, near], depth, rows.before, y + ahead)
                extend(rows.before, y + ahead, width)
        if not is_reading:
            pack(lines[page, line], depth, rows.source, 0)
        _code_row(state, y, width, depth, page > 0, holes[page, line])
        finish_row(rows, y, width)
        if is_reading or holes.shape[2]:
            unpack(rows.pixels, y, depth, lines[page, line])
    return arithmetic.finish(state), registers[DECISIONS], registers[RECOLLECTIONS]


@inline
def _start_rows(state: State, line: np.ndarray, width: int, depth: int) -> None:
    """Code the first pixel plainly, and fill the rows above the tile with it."""
    given, first = 0, 0
    for index in range(depth):
        given = given << 8 | line[index]
    if arithmetic.code_answer(state, _EVEN, given != 0):
        for bit in range(8 * depth):
            first |= arithmetic.code_answer(state, _EVEN, given >> bit & 1 == 1) << bit
    for y in range(RING):
        fill(state.rows.pixels, y, 0, width, first)
        finish_row(state.rows, y, width)
    state.registers[WEST] = state.registers[FORMER] = state.registers[BACKGROUND] = first


@inline
def _code_row(
    state: State, y: int, width: int, depth: int, has_before: bool, holes: np.ndarray
) -> None:
    registers, pixels, source = state.registers, state.rows.pixels, state.rows.source
    north = pixel_at(pixels, y - 1, 0)
    if north != registers[WEST]:
        registers[FORMER], registers[WEST] = registers[WEST], north
    registers[WEST_TAGS] = multiply_add(tag_of(north), _EACH_BYTE, 0)
    registers[CHANGE] = registers[TRAIL] = 0
    for x in range(len(holes)):  # a hole takes the colour on its left, so it breaks no run
        if holes[x]:
            source[0, x + MARGIN] = pixel_at(source, 0, x - 1) if x else north
    x = 0
    while x < width:
        west, is_change = registers[WEST], False
        end = calm_end(state, y, x, width)
        if end > x:
            stop = code_run(state, y, x, end, width, has_before)
            fill(pixels, y, x, stop, west)
            half = 4 * min(stop - x, 8)  # a shift by all 64 bits is not defined
            filled = multiply_add(tag_of(west), _EACH_BYTE, 0)
            registers[WEST_TAGS] = (registers[WEST_TAGS] ^ filled) << half << half ^ filled
            x, is_change = stop, stop < end
            if x == width:
                break
        if len(holes) and holes[np.uint64(x)]:
            colour = west
        else:
            colour = _code_pixel(state, y, x, depth, has_before, is_change, pixel_at(source, 0, x))
        pixels[np.uint64(y & RING - 1), np.uint64(x + MARGIN)] = colour
        registers[WEST_TAGS] = registers[WEST_TAGS] << 8 | tag_of(colour)
        if colour != west:
            step = mix(colour, x - registers[CHANGE] << 32) >> 64 - _TRAIL_BITS & 255
            registers[TRAIL] = (registers[TRAIL] << _TRAIL_BITS | step) & _TRAIL_MASK
            registers[FORMER], registers[WEST], registers[CHANGE] = west, colour, x
        x += 1


@inline
def _code_pixel(
    state: State, y: int, x: int, depth: int, has_before: bool, is_change: bool, colour: int
) -> int:
    if state.profile == Profile.COLOURS:
        return code_colour(state, y, x, depth, has_before, is_change, colour)
    if state.profile == Profile.BILEVEL:
        found = code_bilevel(state, y, x, is_change, colour)
    else:
        found = code_label(state, y, x, has_before, is_change, colour)
    if found == UNGUESSED:
        return code_spelled(state, y, x, depth, state.registers[WEST], colour)
    return found
