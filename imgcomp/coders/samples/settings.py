"""What the encoder chooses for each plane."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from imgcomp.coders.samples.streams import LaneStream, code_bits
from imgcomp.coders.samples.wavefront import LANES
from imgcomp.jit.decorators import as_int, subroutine
from imgcomp.jit.vectors import load, scratch, store

REACH = 4  # a plane may refer to this many before it


class Settings(NamedTuple):
    rest: int  # the filters learn from one step in 2^rest
    coarseness: int  # a history's unit is 2^coarseness / 16 samples
    start: int  # the value around the plane
    has_background: int  # whether `start` is offered beside itself
    has_repeats: int  # whether neighbours are offered where rows or columns repeat
    is_related: int  # whether the plane is predicted as its difference from the reference
    reference: int  # how many planes back, or 0 in the first
    second: int


@subroutine
def code_settings(stream: LaneStream, number: int, top: int, chosen: Settings | None) -> Settings:
    """Write those of plane `number`, one in each lane, or read them if `chosen` is None."""
    widths, fields = scratch(LANES, np.int32), scratch(LANES, np.int32)
    widths[:], fields[:] = 0, 0
    depth, is_later, choices = 64 - leading_zeros(top), min(number, 1), 2 * (number > 1)
    for lane, width in enumerate((2, 5 * (depth > 8), depth, 1, 1, is_later, choices, choices)):
        widths[lane] = width
    if chosen is not None:
        for lane, value in enumerate(chosen):
            fields[lane] = value - (lane >= 6)
    store(fields, 0, code_bits(stream, load(widths, 0, LANES), load(fields, 0, LANES), chosen))
    return Settings(
        as_int(fields[0]),
        as_int(fields[1]),
        min(fields[2], top),
        as_int(fields[3]),
        as_int(fields[4]),
        as_int(fields[5]),
        min(fields[6] + 1, number),
        min(fields[7] + 1, number),
    )
