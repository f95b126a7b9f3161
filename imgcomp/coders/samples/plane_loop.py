"""The loop over a plane's steps, one kernel for both directions."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples.network.bins import new_ruler
from imgcomp.coders.samples.network.features import (
    FEATURES,
    TRENDS,
    View,
    follow_trends,
    gather_features,
    open_trends,
)
from imgcomp.coders.samples.network.guide import Guide, code_guided
from imgcomp.coders.samples.network.layers import PAIRS
from imgcomp.coders.samples.number_coding import code_numbers
from imgcomp.coders.samples.numbering import (
    Offer,
    find_offer,
    from_numbers,
    in_units,
    new_quantiser,
    predict,
    to_numbers,
)
from imgcomp.coders.samples.prediction import (
    ERRORS,
    INPUTS,
    RESIDUES,
    STRIDE,
    VALUES,
    Histories,
    adapt,
    at,
    forecast,
    open_filter,
)
from imgcomp.coders.samples.settings import Settings, code_settings
from imgcomp.coders.samples.streams import LaneStream
from imgcomp.coders.samples.survey import survey
from imgcomp.coders.samples.tables import (
    classify_size,
    count_tokens,
    offer_tables,
    plain_tables,
    refresh_one,
    shifts_of,
)
from imgcomp.coders.samples.wavefront import (
    ABOVE,
    FIELD,
    FROM_NORTH_EAST,
    FROM_WEST,
    LAG,
    LANES,
    LEAD,
    Wavefront,
    clear_edges,
    near,
    put_step,
)
from imgcomp.jit.decorators import as_int, inline, kernel, subroutine
from imgcomp.jit.vectors import (
    Vector,
    clamp,
    convert,
    load,
    mask_less,
    saturate,
    scratch,
    splat,
    total,
    where_less,
)

_ALL_LANES = (1 << LANES) - 1
_EAGER_STEPS = 512  # at the start of a tile's first planes, when every step is learned from
_EAGER_PLANES = 4
_LARGEST_ERROR = 32000  # so that its magnitude, plus one, is still an int16


class Workspace(NamedTuple):
    """All that is carried from one plane of a tile to the next."""

    stream: LaneStream
    samples: np.ndarray  # int32 (rows, FIELD): the plane at hand, skewed
    kinds: np.ndarray  # int8 (rows, LANES): what each lane holds at each step
    histories: np.ndarray  # int16 (planes, rows, STRIDE): a ring
    filters: np.ndarray  # int32 (channels, 2 × (REACH + 1), FILTER_LENGTH): one for each reference
    tables: np.ndarray  # int16 (2, tables, TOKENS)


@kernel
def code_plane(
    space: Workspace,
    wave: Wavefront,
    number: int,
    top: int,
    bound: int,
    guide: Guide | None,
    rest: int | None,
) -> None:
    """Read plane `number` into `space.samples` if `rest` is None; else write it from there.

    Either way the samples and the plane's history end as the reader gets them. With a `guide`,
    a network gives the probabilities in place of the tables; without, none of it is compiled.
    """
    stream, samples, kinds, ring, filters, tables = space
    if rest is None:
        plane = code_settings(stream, number, top, None)
    else:
        plane = code_settings(stream, number, top, survey(wave, samples, kinds, ring, number, rest))
    planes = _open_histories(space, wave, number, plane)
    state = filters[number % len(filters), 2 * plane.reference + plane.is_related]
    inputs, weights = scratch((INPUTS, LANES), np.int16), scratch(INPUTS, np.int16)
    open_filter(state, weights)
    quantiser, places = new_quantiser(top, bound), scratch(LANES, np.int32)
    slack = min((2 * bound + 1) << 3 >> plane.coarseness, 1 << 14)
    background = plane.start if plane.has_background else -1
    has_offers = plane.has_background + plane.has_repeats > 0
    eager_end = _EAGER_STEPS if number < _EAGER_PLANES else 0
    if guide is not None:
        ruler, trends = new_ruler(top, bound, plane.coarseness), scratch((TRENDS, LANES), np.int32)
        features = scratch((FEATURES, LANES), np.int16)
        units = scratch((2, LANES, PAIRS), np.int32)
        open_trends(planes.own, trends)
        units[:] = 0

    for step in range(LEAD, wave.end):
        kind = load(kinds, (0, step * LANES), LANES)
        lanes, is_sample = mask_less(kind, FROM_WEST), convert(kind - 1 >> 7, np.int32)
        if lanes == 0:
            _record(wave, samples, planes, plane, step, kind, is_sample, splat(np.int16(0), LANES))
            continue
        seen = forecast(planes, step, plane.is_related, state, weights, inputs)
        prediction = predict(near(samples, step, -1, 0), seen.change, plane.coarseness, top)
        offer = Offer(is_sample * 0, is_sample)
        if has_offers:
            offer = find_offer(samples, step, background, plane.has_repeats)

        values = near(samples, step, 0, 0)
        if guide is not None:
            view = View(step, prediction, offer, seen.size, seen.log_activity)
            log_size = gather_features(
                ruler, plane, planes, samples, kinds, trends, view, guide.is_follower, features
            )
            values, numbers = code_guided(
                stream, guide, ruler, view, features, log_size, units, is_sample, values, rest
            )
        else:
            size_class = classify_size(seen.size, plane.coarseness, bound)
            table = plain_tables(size_class, prediction.fraction, bound)
            if has_offers:
                table = where_less(offer.kind, 1, table, offer_tables(size_class, offer.kind))
            numbers = values
            if rest is not None:
                numbers = to_numbers(values, prediction, quantiser, offer, has_offers)
            shifts = shifts_of(size_class)
            numbers = code_numbers(
                stream, tables[0], table, shifts, is_sample, places, numbers, rest
            )
            if rest is None or bound:
                values = from_numbers(numbers, prediction, quantiser, offer, has_offers)
        errors = in_units(values - prediction.value, plane.coarseness)
        errors = saturate(errors - (prediction.fraction >> min(plane.coarseness, 4)))
        errors = clamp(errors, -_LARGEST_ERROR, _LARGEST_ERROR)
        _record(wave, samples, planes, plane, step, kind, values, errors)

        # Steps are learned from in pairs, so that a pattern of period two is seen whole.
        is_eager = step < eager_end
        if is_eager or step >> 1 & (1 << plane.rest) - 1 == 0:
            teaches = is_sample & (numbers >> 31 ^ -1)
            adapt(seen, convert(errors, np.int32), teaches, slack, inputs, state, weights)
        if guide is not None:
            follow_trends(planes.own, step, is_sample, trends)
            continue
        if is_eager or step & 2 or plane.rest == 0:
            count_tokens(tables[1], places, lanes)
        if is_eager or step & 7 == 3:
            refresh_one(tables, places, lanes, step)


@subroutine
def _open_histories(space: Workspace, wave: Wavefront, number: int, plane: Settings) -> Histories:
    """Find the plane's own and its references', and set what lies around it."""
    ring, count = space.histories, len(space.histories)
    own, reference = ring[number % count], ring[(number - plane.reference) % count]
    start = as_int(total(in_units(splat(np.int32(plane.start), 1), plane.coarseness)))
    clear_edges(wave, space.samples, 0, np.int32(plane.start))
    clear_edges(wave, own, VALUES, np.int16(start))
    clear_edges(wave, own, RESIDUES, np.int16(start - reference[0, VALUES] * plane.is_related))
    clear_edges(wave, own, ERRORS, np.int16(0))
    second = ring[(number - plane.second) % count]
    return Histories(own, reference[: len(reference) if number else 0], second)


@inline
def _record(
    wave: Wavefront,
    samples: np.ndarray,
    planes: Histories,
    plane: Settings,
    step: int,
    kind: Vector,
    values: Vector,
    errors: Vector,
) -> None:
    """Keep a step's int32 `values` and int16 `errors`, with its gaps filled."""
    own, reference, _ = planes
    if mask_less(kind, FROM_WEST) != _ALL_LANES:
        values = _filled(kind, values, near(samples, step, 0, -1), near(samples, step, -1, 1))
        west, north_east = (
            at(own, step - 1, ERRORS + ABOVE),
            at(own, step + 1 - LAG, ERRORS + ABOVE - 1),
        )
        errors = _filled(kind, errors, west, north_east)
    units = convert(in_units(values, plane.coarseness), np.int16)
    residues = units - at(reference, step, VALUES + ABOVE) if plane.is_related else units
    put_step(wave, own, STRIDE, RESIDUES, step, residues)
    put_step(wave, own, STRIDE, ERRORS, step, errors)
    put_step(wave, own, STRIDE, VALUES, step, units)
    put_step(wave, samples, FIELD, 0, step, values)


@inline
def _filled(kind: Vector, own: Vector, west: Vector, north_east: Vector) -> Vector:
    return where_less(kind, FROM_WEST, own, where_less(kind, FROM_NORTH_EAST, west, north_east))
