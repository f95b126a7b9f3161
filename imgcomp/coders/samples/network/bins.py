"""A sample's steps from the prediction, coded under its mixture.

The slots go first to a window of equal *bins* of steps, then to the offer, and the rest to an
escape. Raw bits give the place within a bin, or after an escape the whole number of steps.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from imgcomp.coders.samples.network.mixture import (
    COPY_SLOTS,
    ENDLESS,
    Outcome,
    all_slots,
    field,
    slots_below,
)
from imgcomp.coders.samples.numbering import Offer, Prediction, in_units, to_steps
from imgcomp.coders.samples.streams import LaneStream, advance, code_bits, put_round, slots
from imgcomp.coders.samples.wavefront import LANES
from imgcomp.jit.decorators import as_int, inline, subroutine
from imgcomp.jit.vectors import (
    Vector,
    clamp,
    count_less,
    lane_numbers,
    load,
    mask_less,
    minimum,
    scratch,
    store,
    where_less,
)
from imgcomp.primitives import rans
from imgcomp.primitives.logarithms import fixed_log
from imgcomp.primitives.rans import TOTAL

_MOST_WINDOW_BITS = 9
_FINE_OCTAVES = 2  # bins widen once the expected error is eight of them
_COPY, _ESCAPE = -1, -2  # in place of a bin's number

# A window is (WINDOW_FIELDS, LANES) int32.
_PREDICTED, _ORIGIN = 0, 1  # the prediction's value, and half a sample more as a position
_LOWEST, _FIRST, _SHIFT = 2, 3, 4  # the least possible steps; the first bin's; the bits in a bin
_OFFER_LOW, _OFFER_HIGH = 5, 6  # the positions around the offer
_BELOW_OFFER, _ABOVE_OFFER, _BELOW_WINDOW = 7, 8, 9  # the curves' slots up to there
WINDOW_FIELDS = 10


class Ruler(NamedTuple):
    """What the windows of a plane have in common."""

    top: int
    bound: int
    coarseness: int
    most_steps: int  # from the least possible to the most
    range_bits: int  # that those take
    window_bits: int
    log_step: int  # as a position, in Q6


@inline
def new_ruler(top: int, bound: int, coarseness: int) -> Ruler:
    most_steps = (top + 2 * bound) // (2 * bound + 1)
    bits = 64 - leading_zeros(most_steps)
    log_step = as_int(fixed_log(2 * bound + 1)) + 64 * (8 - coarseness)
    return Ruler(top, bound, coarseness, most_steps, bits, min(bits, _MOST_WINDOW_BITS), log_step)


@inline
def _position(ruler: Ruler, window: np.ndarray, offset: Vector, lane: int | None) -> Vector:
    """Of the lower edge of the sample that is `offset` from the prediction's value.

    The least and the greatest sample get all that lies beyond them.
    """
    predicted, farthest = field(window, _PREDICTED, lane), 1 << min(ruler.coarseness + 20, 30)
    position = in_units(clamp(offset, -farthest, farthest), ruler.coarseness - 4)
    position = where_less(
        ruler.top - predicted, offset, ENDLESS, position - field(window, _ORIGIN, lane)
    )
    return where_less(offset, 1 - predicted, -ENDLESS, position)


@inline
def _edge(ruler: Ruler, window: np.ndarray, bins: Vector, lane: int | None) -> Vector:
    """The position at which each bin starts."""
    steps = field(window, _FIRST, lane) + (bins << field(window, _SHIFT, lane))
    if ruler.bound:
        steps = clamp(steps, -ruler.most_steps, ruler.most_steps + 1)
        steps = steps * (2 * ruler.bound + 1) - ruler.bound
    return _position(ruler, window, steps, lane)


@inline
def _start(
    ruler: Ruler, window: np.ndarray, mixture: np.ndarray, bins: Vector, lane: int | None
) -> Vector:
    """The first slot of each bin. What the curves put near the offer is left out."""
    below = slots_below(mixture, _edge(ruler, window, bins, lane), lane)
    offered = clamp(below, field(window, _BELOW_OFFER, lane), field(window, _ABOVE_OFFER, lane))
    return below - offered - field(window, _BELOW_WINDOW, lane)


@subroutine
def _starts(ruler: Ruler, window: np.ndarray, mixture: np.ndarray, bins: Vector) -> Vector:
    return _start(ruler, window, mixture, bins, None)


@inline
def open_window(
    ruler: Ruler, prediction: Prediction, offer: Offer, log_size: Vector, window: np.ndarray
) -> None:
    """Around the prediction; or over all possible steps, if that takes no wider bins."""
    store(window, _PREDICTED, prediction.value)
    store(window, _ORIGIN, prediction.fraction + 8 << 4 >> ruler.coarseness)
    lowest = to_steps(0 - prediction.value, ruler.bound)
    widest = ruler.range_bits - ruler.window_bits
    shift = clamp((log_size - ruler.log_step >> 6) - _FINE_OCTAVES, 0, widest)
    store(window, _LOWEST, lowest)
    store(window, _FIRST, where_less(shift, widest, -(1 << _MOST_WINDOW_BITS - 1) << shift, lowest))
    store(window, _SHIFT, shift)
    offset = offer.value - prediction.value
    low = _position(ruler, window, offset - ruler.bound, None)
    high = _position(ruler, window, offset + (ruler.bound + 1), None)
    store(window, _OFFER_LOW, where_less(offer.kind, 1, ENDLESS, low))
    store(window, _OFFER_HIGH, where_less(offer.kind, 1, ENDLESS, high))


@inline
def outcome_of(ruler: Ruler, window: np.ndarray, steps: Vector, is_copy: Vector) -> Outcome:
    """The offer's positions, or else those of the bin less any that the offer covers."""
    bins = steps - load(window, _FIRST, LANES) >> load(window, _SHIFT, LANES)
    low, high = _edge(ruler, window, bins, None), _edge(ruler, window, bins + 1, None)
    offer_low, offer_high = load(window, _OFFER_LOW, LANES), load(window, _OFFER_HIGH, LANES)
    low, high = (
        where_less(low, offer_low, low, clamp(offer_high, low, high)),
        where_less(offer_high, high, high, clamp(offer_low, low, high)),
    )
    return Outcome(
        where_less(is_copy, 0, offer_low, low),
        where_less(is_copy, 0, offer_high, where_less(high, low, low, high)),
        is_copy,
    )


@inline
def code_steps(
    stream: LaneStream,
    ruler: Ruler,
    window: np.ndarray,
    mixture: np.ndarray,
    is_sample: Vector,
    steps: Vector,
    is_copy: Vector,
    writing: int | None,
) -> tuple[Vector, Vector]:
    """Write each lane's `steps` and `is_copy`, −1 or 0; or read them if `writing` is None."""
    zero, count = is_sample * 0, 1 << ruler.window_bits
    below = above = zero
    if mask_less(zero, load(mixture, COPY_SLOTS, LANES) & is_sample):
        below = slots_below(mixture, load(window, _OFFER_LOW, LANES), None)
        above = slots_below(mixture, load(window, _OFFER_HIGH, LANES), None)
    store(window, _BELOW_OFFER, below)
    store(window, _ABOVE_OFFER, above)
    if ruler.window_bits == ruler.range_bits:  # nothing lies beyond the window
        store(window, _BELOW_WINDOW, 0 - below)
        copy_start = all_slots(mixture) - above + below
    else:
        store(window, _BELOW_WINDOW, zero)
        store(window, _BELOW_WINDOW, _starts(ruler, window, mixture, zero))
        copy_start = _starts(ruler, window, mixture, zero + count)
    escape_start = copy_start + load(mixture, COPY_SLOTS, LANES) + above - below
    first, shift = load(window, _FIRST, LANES), load(window, _SHIFT, LANES)

    if writing is not None:
        bins = steps - first >> shift
        low = _starts(ruler, window, mixture, clamp(bins, 0, count))
        high = _starts(ruler, window, mixture, clamp(bins + 1, 0, count))
        bins = where_less(is_copy, 0, _COPY, where_less(low, high, bins, zero + _ESCAPE))
        low, size = _share(bins, low, high, copy_start, escape_start, is_sample)
        put_round(stream, low, size)
    elif len(stream.states):
        slot = slots(stream)
        bins, low, high = _bisect(ruler, window, mixture, slot, copy_start)
        bins = where_less(
            slot, copy_start, bins, where_less(slot, escape_start, _COPY, zero + _ESCAPE)
        )
        low, size = _share(bins, low, high, copy_start, escape_start, is_sample)
        advance(stream, low, size)
    else:
        lanes = mask_less(is_sample, 0)
        bins = _read_singly(stream.single, ruler, window, mixture, copy_start, escape_start, lanes)

    least = where_less(bins, 0, load(window, _LOWEST, LANES), first + (bins << shift))
    widths = where_less(bins, _COPY, ruler.range_bits, where_less(bins, 0, 0, shift))
    steps = least + code_bits(stream, widths & is_sample, steps - least, writing)
    return steps, where_less(bins, _COPY, 0, bins >> 31)


@inline
def _share(
    bins: Vector,
    low: Vector,
    high: Vector,
    copy_start: Vector,
    escape_start: Vector,
    is_sample: Vector,
) -> tuple[Vector, Vector]:
    """The first slot and the number of slots of each symbol; or all, for a lane with no sample."""
    low = where_less(bins, _COPY, escape_start, where_less(bins, 0, copy_start, low))
    high = where_less(bins, _COPY, TOTAL, where_less(bins, 0, escape_start, high))
    return low & is_sample, where_less(is_sample, 0, high - low, low * 0 + TOTAL)


@inline
def _bisect(
    ruler: Ruler, window: np.ndarray, mixture: np.ndarray, slot: Vector, end: Vector
) -> tuple[Vector, Vector, Vector]:
    """The bin that owns each lane's `slot`, its first slot, and the next bin's."""
    bins = low = slot * 0
    high = end
    for bit in range(ruler.window_bits - 1, -1, -1):
        trial = bins + (1 << bit)
        middle = _start(ruler, window, mixture, trial, None)
        bins, low = where_less(slot, middle, bins, trial), where_less(slot, middle, low, middle)
        high = where_less(slot, middle, middle, high)
    return bins, low, high


@inline
def _read_singly(
    stream: rans.Stream,
    ruler: Ruler,
    window: np.ndarray,
    mixture: np.ndarray,
    copy_start: Vector,
    escape_start: Vector,
    lanes: int,
) -> Vector:
    """The bins of the lanes whose bits are set. Each is sought 16 ways at a time."""
    found, starts = scratch((3, LANES), np.int32), scratch(17, np.int32)
    store(found, 0, copy_start * 0)
    store(found, 1, copy_start)
    store(found, 2, escape_start)
    count, numbers = 1 << ruler.window_bits, lane_numbers(copy_start) + 1
    while lanes:
        lane, lanes = np.uint64(trailing_zeros(lanes)), lanes & lanes - 1
        slot, low, high = rans.peek(stream), as_int(found[1, lane]), as_int(found[2, lane])
        number = _COPY
        if slot >= high:
            number, low, high = _ESCAPE, high, TOTAL
        elif slot < low:
            number, low, high = 0, 0, low
            for bit in range(ruler.window_bits - 1 & -4, -1, -4):
                trials = minimum((numbers << bit) + number, count)
                middles = _start(ruler, window, mixture, trials, lane)
                starts[0] = low
                store(starts, 1, middles)
                passed = count_less(middles, slot + 1)
                low = as_int(starts[np.uint64(passed)])
                high = as_int(starts[np.uint64(passed + 1)])
                number += passed << bit
        rans.advance(stream, low, high - low)
        found[0, lane] = number
    return load(found, 0, LANES)
