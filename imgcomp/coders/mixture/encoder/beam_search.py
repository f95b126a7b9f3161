"""Choose the classes of a row of blocks together, keeping several paths along it.

A block is the next one's border and context, so the class that is best for it alone often loses
more on the next than it saved. `look_ahead` sees only the slope of that; here it is really coded.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.border import load_block
from imgcomp.coders.mixture.context_model import CLASS_COST_BITS, INPUT_ROOM, Context, find_context
from imgcomp.coders.mixture.encoder.class_search import (
    MOST_RANKED,
    Effort,
    SearchWeights,
    rank_classes,
    shortlist,
    steps_per_sum,
)
from imgcomp.coders.mixture.encoder.plane_encoder import Job, load_wanted
from imgcomp.coders.mixture.encoder.trellis import quantise
from imgcomp.coders.mixture.reconstruction import reconstruct_block
from imgcomp.coders.mixture.stripe import MARGIN, Plane, Stripe, plane_of
from imgcomp.coders.mixture.weights import (
    BORDER,
    EMBEDDINGS,
    FEATURES,
    MOST_CLASSES,
    SAMPLES,
    SIDE,
    SUMMARY,
    PlaneWeights,
)
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import load, scratch, splat, store, total
from imgcomp.primitives.fixed_point import WIDTH

_PER_BIT = 1 << CLASS_COST_BITS


class Beam(NamedTuple):
    """At most `width` paths go on, within `bits` of the best."""

    width: int
    bits: float
    later: Effort  # for all paths but the best, which rank only the classes that it quantised


class _Paths(NamedTuple):
    """Each path's last block. All are indexed by column, then by path."""

    costs: np.ndarray  # float64 squared steps, of the row so far; infinite where there is no path
    parents: np.ndarray  # int32: its path in the column before
    classes: np.ndarray  # int32
    samples: np.ndarray  # (SAMPLES,) int16
    summaries: np.ndarray  # (SUMMARY,) int16
    regions: np.ndarray  # (SUMMARY,) int16


def search_classes(
    weights: PlaneWeights, search: SearchWeights, stripe: Stripe, job: Job, beam: Beam
) -> None:
    """Fill the classes of a stripe that is not yet coded. `encode_plane` finds the same levels."""
    grid = stripe.regions.shape[1], beam.width
    paths = _Paths(
        np.empty(grid),
        *np.empty((2, *grid), np.int32),
        *(np.empty((*grid, length), np.int16) for length in (SAMPLES, SUMMARY, SUMMARY)),
    )
    _search_rows(weights, search, stripe, job, beam, paths)
    stripe.regions[0] = 0


@kernel
def _search_rows(
    weights: PlaneWeights,
    search: SearchWeights,
    stripe: Stripe,
    job: Job,
    beam: Beam,
    paths: _Paths,
) -> None:
    plane = plane_of(stripe, 0)
    for row in range(plane.rows):
        for column in range(plane.columns):
            _extend(weights, search, plane, (row, column), job, beam, paths)
        path = _cheapest(paths.costs[-1])
        for column in range(plane.columns - 1, -1, -1):
            _put_block(paths, path, plane, row, column)
            path = paths.parents[column, path]


@inline
def _extend(
    weights: PlaneWeights,
    search: SearchWeights,
    plane: Plane,
    position: tuple[int, int],
    job: Job,
    beam: Beam,
    paths: _Paths,
) -> None:
    """Code a block after each path that reaches it, the cheapest first, and keep the best."""
    inputs, costs = scratch(INPUT_ROOM, np.int16), scratch(MOST_CLASSES, np.int32)
    features, share = scratch(FEATURES, np.int16), scratch(SAMPLES, np.int16)
    context = Context(inputs, features, scratch(EMBEDDINGS, np.int16), costs, share, 0)
    share[:] = 0
    listed, ranked = scratch(MOST_CLASSES, np.int32), scratch(MOST_RANKED, np.int32)
    coefficients = scratch((MOST_RANKED, SAMPLES), np.float32)
    levels, wanted = scratch(SAMPLES, np.int32), scratch(SAMPLES, np.int16)
    (row, column), effort, count = position, job.effort, 0
    step, region = plane.steps[row * plane.columns + column], load(plane.regions, column, SUMMARY)
    per_step, lagrangian = steps_per_sum(step, plane.step_shape), np.float32(effort.lagrangian)
    reach, own = beam.bits * lagrangian, paths.costs[column]
    own[:] = np.inf
    parent, so_far, farthest = 0, 0.0, 0.0
    for turn in range(beam.width if column else 1):
        if column:
            parent = _cheapest(paths.costs[column - 1])
            so_far, paths.costs[column - 1, parent] = paths.costs[column - 1, parent], np.inf
            farthest = farthest if turn else so_far + reach
            if so_far > farthest:
                break
            _put_block(paths, parent, plane, row, column - 1)
        mean, state = find_context(weights.block, plane, row, column, context)
        load_wanted(job.source[0], job.shown, row * SIDE, column * SIDE, mean, wanted)
        store(inputs, BORDER, load(wanted, 0, SAMPLES) - mean)
        if turn == 0:
            count = shortlist(search.chooser, effort, job.floors, inputs, step, costs, listed)
        tried = beam.later if turn else effort
        finalists = rank_classes(
            search, tried, context, per_step, listed[:count], coefficients, ranked
        )
        so_far += lagrangian * _likeliest_bits(costs, len(job.floors))
        for rank in range(finalists):
            class_id = listed[ranked[rank]]
            path = _dearest(own)
            before = so_far + lagrangian * costs[class_id] / _PER_BIT
            to_beat = np.float32(min(own[path], own[_cheapest(own)] + reach) - before)
            cost, length = quantise(
                weights.level,
                search.trellis,
                class_id,
                state,
                coefficients[ranked[rank]],
                lagrangian,
                effort.dead_zone,
                to_beat,
                levels,
            )
            if cost < to_beat:
                values = _to_values(weights.level.transitions, levels[:length])
                reconstruct_block(weights, plane, position, class_id, values, mean, context)
                own[path], paths.parents[column, path] = before + cost, parent
                _keep_block(paths, path, plane, row, column)
                store(plane.regions, column, region)  # at the stripe's sides, contexts read it
            ranked[rank] = class_id
        if turn == 0:
            count = min(finalists, beam.later.ranked)
            for rank in range(count):
                listed[rank] = ranked[rank]


@inline
def _cheapest(costs: np.ndarray) -> int:
    best = 0
    for path in range(1, len(costs)):
        best = path if costs[path] < costs[best] else best
    return best


@inline
def _dearest(costs: np.ndarray) -> int:
    worst = 0
    for path in range(1, len(costs)):
        worst = path if costs[path] > costs[worst] else worst
    return worst


@inline
def _likeliest_bits(costs: np.ndarray, classes: int) -> float:
    """What the likeliest class takes, which the Q4 `costs` leave out and paths do not share."""
    sums = splat(np.int32(0), WIDTH)
    for first in range(0, classes, WIDTH):
        cost = load(costs, first, WIDTH)
        sums += ((32 - (cost & 15)) << 10) >> (cost >> CLASS_COST_BITS)  # as in `code_class`
    return np.log2(np.float32(total(sums) / (1 << 15)))


@inline
def _to_values(transitions: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Turn int32 levels into numbers of steps, in place."""
    state = 0
    for index in range(len(levels)):
        level = levels[index]
        levels[index] = 2 * level - np.sign(level) * (state & 1)
        state = transitions[state, level & 1]
    return levels


@inline
def _keep_block(paths: _Paths, path: int, plane: Plane, row: int, column: int) -> None:
    block, place = row * plane.columns + column, (column, path)
    paths.classes[place] = plane.classes[block]
    y, x = MARGIN + row * SIDE, MARGIN + column * SIDE
    store(paths.samples, place, load_block(plane.samples, y, x))
    store(paths.summaries, place, load(plane.summaries, block, SUMMARY))
    store(paths.regions, place, load(plane.regions, column, SUMMARY))


@inline
def _put_block(paths: _Paths, path: int, plane: Plane, row: int, column: int) -> None:
    """The inverse of `_keep_block`."""
    block, place = row * plane.columns + column, (column, path)
    plane.classes[block] = paths.classes[place]
    for y in range(SIDE):
        line = load(paths.samples, (column, path, y * SIDE), SIDE)
        store(plane.samples, (MARGIN + row * SIDE + y, MARGIN + column * SIDE), line)
    store(plane.summaries, block, load(paths.summaries, place, SUMMARY))
    store(plane.regions, column, load(paths.regions, place, SUMMARY))
