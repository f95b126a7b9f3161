"""The network's part in the loop over a plane: it codes a step, or notes it down for training."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples.network.bins import (
    WINDOW_FIELDS,
    Ruler,
    code_steps,
    open_window,
    outcome_of,
)
from imgcomp.coders.samples.network.features import View
from imgcomp.coders.samples.network.layers import (
    PAIRS,
    Layers,
    adapt_final,
    pair_up,
    round_final,
    run_layers,
)
from imgcomp.coders.samples.network.mixture import (
    FIELDS,
    OUTPUTS,
    Outcome,
    find_gradients,
    mix,
)
from imgcomp.coders.samples.numbering import is_near, to_steps
from imgcomp.coders.samples.streams import LaneStream
from imgcomp.coders.samples.wavefront import ABOVE, LANES
from imgcomp.jit.decorators import inline, subroutine
from imgcomp.jit.vectors import Vector, clamp, mask_less, scratch, store, where_less

# An example is int32: its features in pairs, and then these.
LOG_SIZE, OFFERED, LOW, HIGH, IS_COPY, PLACE, EXAMPLE_LENGTH = range(PAIRS, PAIRS + 7)
_FACTS = PLACE - PAIRS
_AGE, RECORDED, _TURN = range(3)
_STEPS_PER_ROUNDING = 4
_HASTY_AGES = 256, 2048  # the rate of adapting halves at each


class Guide(NamedTuple):
    """A network as one plane uses it."""

    layers: Layers
    is_follower: bool
    places: np.ndarray  # int32 (rows, FIELD), skewed: row << 16 | column, within their periods
    final: np.ndarray  # int16: the linear layer, packed
    fine: np.ndarray  # int32 (OUTPUTS, LAST_UNITS): the same with more bits, for adapting
    haste: int  # how fast it adapts in the end; not at all if negative
    counters: np.ndarray  # int64: steps adapted, examples recorded, and samples passed over
    examples: np.ndarray  # int32 (n, EXAMPLE_LENGTH): if any, a writer fills these instead
    spacing: int  # of the samples that become examples


@inline
def code_guided(
    stream: LaneStream,
    guide: Guide,
    ruler: Ruler,
    view: View,
    features: np.ndarray,
    log_size: Vector,
    units: np.ndarray,
    is_sample: Vector,
    values: Vector,
    writing: int | None,
) -> tuple[Vector, Vector]:
    """Write a step's `values`, or read them if `writing` is None.

    Returns them as the reader gets them, and −1 where they took the offer. `units` are for
    `run_layers`.
    """
    step, prediction, offer, _, _ = view
    pairs, window = scratch((PAIRS, LANES), np.int32), scratch((WINDOW_FIELDS, LANES), np.int32)
    places, lanes = guide.places[step, ABOVE:], mask_less(is_sample, 0)
    pair_up(features, pairs)
    open_window(ruler, prediction, offer, log_size, window)
    steps = is_copy = is_sample
    if writing is not None:
        steps = to_steps(values - prediction.value, ruler.bound)
        is_copy = is_near(values, offer, ruler.bound)
        if len(guide.examples):
            outcome = outcome_of(ruler, window, steps, is_copy)
            _record(guide, pairs, log_size, offer.kind, outcome, places, lanes)
            return _values(ruler, view, steps, is_copy), is_copy

    outputs = scratch((OUTPUTS, LANES), np.int32)
    mixture, gradients = scratch((FIELDS, LANES), np.int32), scratch((OUTPUTS, LANES), np.int16)
    run_layers(guide.layers, guide.final, pairs, places, lanes, units, outputs)
    mix(outputs, log_size, offer.kind, mixture)
    steps, is_copy = code_steps(stream, ruler, window, mixture, is_sample, steps, is_copy, writing)
    if guide.haste >= 0:
        age = guide.counters[_AGE]
        guide.counters[_AGE] = age + 1
        haste = guide.haste + (age < _HASTY_AGES[0]) + (age < _HASTY_AGES[1])
        find_gradients(mixture, outcome_of(ruler, window, steps, is_copy), False, gradients)
        adapt_final(units[0], gradients, lanes, haste, guide.fine)
        if age % _STEPS_PER_ROUNDING == 0:
            round_final(guide.fine, guide.final)
    return _values(ruler, view, steps, is_copy), is_copy


@inline
def _values(ruler: Ruler, view: View, steps: Vector, is_copy: Vector) -> Vector:
    stepped = view.prediction.value + steps * (2 * ruler.bound + 1)
    return clamp(where_less(is_copy, 0, view.offer.value, stepped), 0, ruler.top)


@subroutine
def _record(
    guide: Guide,
    pairs: np.ndarray,
    log_size: Vector,
    offers: Vector,
    outcome: Outcome,
    places: np.ndarray,
    lanes: int,
) -> None:
    """Every so many samples replace the oldest examples."""
    rest, counters = scratch((_FACTS, LANES), np.int32), guide.counters
    facts = log_size, offers, outcome.low, outcome.high, outcome.is_copy
    for index in range(_FACTS):
        store(rest, index, facts[index])
    for lane in range(LANES):
        counters[_TURN] += lanes >> lane & 1
        if counters[_TURN] >= guide.spacing:
            example = guide.examples[counters[RECORDED] % len(guide.examples)]
            counters[_TURN], counters[RECORDED] = 0, counters[RECORDED] + 1
            for index in range(PAIRS):
                example[index] = pairs[index, lane]
            for index in range(_FACTS):
                example[PAIRS + index] = rest[index, lane]
            example[PLACE] = places[lane]
