"""What the network is told about a block: its decoded neighbours, and the planes before it.

Values (dequantised coefficients and pixels) are Q4. A *size* is log₂(1 + 2·|value| / step). Sizes,
like all features, are Q10. Nothing here depends on the weights, so training uses it as it is.
"""

from typing import Any

import numpy as np

from imgcomp.coders.jpeg.component_planes import VALUE_BITS, Plane, Source, dequantised, used_pairs
from imgcomp.coders.jpeg.zigzag import (
    BAND_MATRIX,
    BANDS,
    COEFFICIENTS,
    MATRIX_BITS,
    RIM,
    RIM_MATRIX,
)
from imgcomp.jit.decorators import as_int, inline, subroutine
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    convert,
    lane_numbers,
    load,
    pair_products,
    prefetch,
    reinterpret,
    saturate,
    scratch,
    splat,
    store,
    where_less,
)
from imgcomp.primitives.fixed_point import aligned_zeros, rounded_shift, strip_sums
from imgcomp.primitives.logarithms import LOG_BITS, fixed_log, fixed_logs

Record = Any  # in kernel signatures: one element of a structured array

FEATURE_BITS = 10
ONE = 1 << FEATURE_BITS
# A follower uses all of a context's border, features and hints; the lead only the first few.
BORDER, LEAD_BORDER = 64, 48
FEATURES, LEAD_FEATURES = 8 * BANDS, 6 * BANDS
HINTS, LEAD_HINTS = 6, 4
_SCALARS = 5 * BANDS  # where they start among the features
_GUIDES = 16  # predicted at once: enough for any diagonal
_MOMENTS = 5
_SLOPE_BITS = 8
_STEEPEST = 4 << _SLOPE_BITS
_REGION_SHIFT = 3
_RIM_SIDE, _RIM_CORNER = RIM // 2, RIM // 4


def record_type(*fields: tuple[Any, ...]) -> np.dtype:
    """A structured type that fills whole cache lines. Kernels know its shapes as constants."""
    tight = np.dtype(list(fields), align=True)
    return np.dtype([*fields, ("padding", np.uint8, (-tight.itemsize % 64 or 64,))], align=True)


CONTEXT = record_type(
    ("border", np.int16, BORDER),  # pixels less their level, then the first guides
    ("features", np.int16, FEATURES),
    ("hints", np.int16, (HINTS, COEFFICIENTS)),  # sizes at each frequency, nearby
    ("references", np.int16, (2, COEFFICIENTS + _GUIDES)),  # their values, DC less its level
    ("guides", np.int16, COEFFICIENTS + _GUIDES),  # a regression on the references; 0 in the lead
    ("moments", np.int64, _MOMENTS),  # its running sums
    ("level", np.int64),  # the neighbours' mean DC
)
_FINISHED = record_type(
    ("sizes", np.int16, COEFFICIENTS),
    ("region", np.int16, COEFFICIENTS),  # a running mean of the sizes
    ("summary", np.int16, BANDS),
    ("region_summary", np.int16, BANDS),
    ("rim", np.int16, RIM),
    ("moments", np.int64, _MOMENTS),
    ("dc", np.int64),
)


def new_history(columns: int) -> np.ndarray:
    """Finished blocks of two rows, even and odd, for planes of up to this many columns.

    Two more follow: a blank one, and one in which `start_plane` notes the steps.
    """
    return aligned_zeros(2 * columns + 2, _FINISHED)


@subroutine
def start_plane(plane: Plane, history: np.ndarray) -> None:
    """Note the logarithms of half of each step, and the summary of the steps' octaves."""
    store(history[-1].sizes, 0, _logs(load(plane.own.scaling, 0, COEFFICIENTS) >> 1))
    store(history[-1].summary, 0, _summary(step_octaves(history), COEFFICIENTS // 2))


@inline
def step_octaves(history: np.ndarray) -> Vector:
    """log₂(step / 8) for each coefficient."""
    return load(history[-1].sizes, 0, COEFFICIENTS) - (VALUE_BITS + 2) * ONE


@inline
def gather_context(
    plane: Plane, history: np.ndarray, row: int, column: int, context: Record
) -> None:
    """Fill `context` for the block at (row, column). Present neighbours stand in for others."""
    rows, columns, _ = plane.own.coefficients.shape
    _prefetch_ahead(plane.own, row, column)
    has_top, has_left = as_int(row > 0), as_int(column > 0)
    has_top_left, has_top_right = has_top & has_left, has_top & as_int(column + 1 < columns)
    above, before, blank = _place(row - 1, column), _place(row, column - 1), len(history) - 2
    nearest = above if has_top else before if has_left else blank
    top, left = history[np.uint64(nearest)], history[np.uint64(before if has_left else nearest)]
    top_left = history[np.uint64(above - 2 if has_top_left else nearest)]
    top_right = history[np.uint64(above + 2 if has_top_right else nearest)]

    context.level = level = (top.dc + left.dc) >> 1
    border, pixel = context.border, level >> 3
    store(border, 0, (load(top.rim, 0, _RIM_SIDE) - pixel) * has_top)
    store(border, _RIM_SIDE, (load(left.rim, _RIM_SIDE, _RIM_SIDE) - pixel) * has_left)
    store(border, RIM, (load(top_left.rim, _RIM_CORNER, _RIM_CORNER) - pixel) * has_top_left)
    store(border, RIM + _RIM_CORNER, (load(top_right.rim, 0, _RIM_CORNER) - pixel) * has_top_right)

    hints, features = context.hints, context.features
    store(hints, 0, load(top.sizes, 0, COEFFICIENTS))
    store(hints, 1, load(left.sizes, 0, COEFFICIENTS))
    store(hints, 2, _mean_of(top_left.sizes, top_right.sizes, COEFFICIENTS))
    store(hints, 3, _mean_of(left.region, top_right.region, COEFFICIENTS))
    store(features, 0, load(top.summary, 0, BANDS))
    store(features, BANDS, load(left.summary, 0, BANDS))
    store(features, 2 * BANDS, _mean_of(top_left.summary, top_right.summary, BANDS))
    store(features, 3 * BANDS, _mean_of(left.region_summary, top_right.region_summary, BANDS))
    store(features, 4 * BANDS, load(history[-1].summary, 0, BANDS))
    scalars = features[_SCALARS:]
    scalars[0] = ONE
    scalars[1] = ONE * (1 - has_top)
    scalars[2] = ONE * (1 - has_left)
    scalars[3] = ONE * (row + 1 == rows)
    scalars[4] = ONE * (column + 1 == columns)
    scalars[5] = ONE * (row & 1)
    scalars[6] = ONE * (column & 1)
    scalars[7] = level >> 4
    scalars[8] = max(abs(level) - 14336, 0)  # near black or white, pixels were clipped
    if plane.number:
        for index in range(_MOMENTS):
            context.moments[index] = (top.moments[index] + left.moments[index]) >> 2
        _gather_references(plane, history, row, column, context)


@inline
def _gather_references(
    plane: Plane, history: np.ndarray, row: int, column: int, context: Record
) -> None:
    for which in range(2):
        values = _reference_values(plane.references[which], row, column)
        store(context.references, which, values)
        sizes = _sizes(plane, history, values)
        store(context.hints, LEAD_HINTS + which, sizes)
        store(context.features, LEAD_FEATURES + which * BANDS, _summary(sizes, used_pairs(values)))
    first_slope, second_slope = _predict_guides(plane, context, 0)
    store(context.border, LEAD_BORDER, load(context.guides, 0, _GUIDES))
    scalars = context.features[_SCALARS:]
    scalars[9] = ONE * (plane.number > 1)
    scalars[10] = ONE * (plane.shrinking > 1)
    scalars[11] = ONE * (plane.shrinking == 2)
    scalars[12] = 16 * min(abs(first_slope), 256)
    scalars[13] = 8 * min(abs(second_slope), 512)
    scalars[14] = 4 * fixed_log((context.moments[0] >> 8) + 1)
    scalars[15] = 4 * fixed_log((context.moments[2] >> 8) + 1)


@inline
def refit_guides(plane: Plane, context: Record, block: np.ndarray, start: int, end: int) -> None:
    """Add block[start:end], now known, to a follower's regression, and predict what comes next."""
    moments, references, steps = context.moments, context.references, plane.own.scaling[0]
    for index in range(np.uint64(start), np.uint64(end)):
        value = block[index] * steps[index] - (context.level if index == 0 else 0)
        target = np.int16(value) >> VALUE_BITS
        first, second = references[0, index] >> VALUE_BITS, references[1, index] >> VALUE_BITS
        moments[0] += first * first
        moments[1] += first * second
        moments[2] += second * second
        moments[3] += target * first
        moments[4] += target * second
    _predict_guides(plane, context, end)


@inline
def _predict_guides(plane: Plane, context: Record, start: int) -> tuple[int, int]:
    """Solve the ridge regression, and fill guides from `start` on. Returns the slopes, in Q8."""
    moments, ridge = context.moments, (plane.unit * plane.unit >> 6) + 32
    first, both, second = moments[0] + ridge, moments[1], moments[2] + ridge
    divisor = max((first * second - both * both) >> _SLOPE_BITS, 1)
    first_slope = _slope(moments[3] * second - moments[4] * both, divisor)
    second_slope = _slope(moments[4] * first - moments[3] * both, divisor)
    sums = convert(load(context.references, (0, start), _GUIDES), np.int32) * first_slope
    sums += convert(load(context.references, (1, start), _GUIDES), np.int32) * second_slope
    store(context.guides, start, saturate(sums >> _SLOPE_BITS))
    return first_slope, second_slope


@inline
def _slope(dividend: int, divisor: int) -> int:
    size = min(as_int(np.uint64(abs(dividend)) // np.uint64(divisor)), _STEEPEST)
    return -size if dividend < 0 else size


@inline
def note_block(plane: Plane, history: np.ndarray, row: int, column: int, context: Record) -> None:
    """Keep what later blocks need of the finished one at (row, column)."""
    finished = history[np.uint64(_place(row, column))]
    values, stored = dequantised(plane.own, row, column), scratch(COEFFICIENTS, np.int16)
    store(stored, 0, values)
    pairs = used_pairs(values)
    rim = rounded_shift(strip_sums(RIM_MATRIX, stored, pairs), MATRIX_BITS)
    store(finished.rim, 0, saturate(rim))
    finished.dc = stored[0]
    sizes = _sizes(plane, history, _less_level(values, context.level))
    summary = _summary(sizes, pairs)
    store(finished.sizes, 0, sizes)
    store(finished.summary, 0, summary)
    region, around = load(context.hints, 3, COEFFICIENTS), load(context.features, 3 * BANDS, BANDS)
    store(finished.region, 0, region + ((sizes - region) >> _REGION_SHIFT))
    store(finished.region_summary, 0, around + ((summary - around) >> _REGION_SHIFT))
    for index in range(_MOMENTS):
        finished.moments[index] = context.moments[index]


@inline
def _place(row: int, column: int) -> int:
    return 2 * column + (row & 1)


@inline
def _mean_of(one: np.ndarray, other: np.ndarray, lanes: int) -> Vector:
    return (load(one, 0, lanes) + load(other, 0, lanes)) >> 1


@inline
def _prefetch_ahead(source: Source, row: int, column: int) -> None:
    """The CPU does not follow so many rows at once by itself."""
    place = (row * source.coefficients.shape[1] + column + 2) * COEFFICIENTS
    prefetch(source.coefficients, place)
    prefetch(source.coefficients, place + COEFFICIENTS // 2)


@inline
def _reference_values(source: Source, row: int, column: int) -> Vector:
    """Of the nearest block that there is, with its DC less the mean of those above and left."""
    rows, columns, _ = source.coefficients.shape
    row, column = min(row, rows - 1), min(column, columns - 1)
    _prefetch_ahead(source, row, column)
    above = source.coefficients[np.uint64(max(row - 1, 0)), np.uint64(column), 0]
    before = source.coefficients[np.uint64(row), np.uint64(max(column - 1, 0)), 0]
    level = (above + before) * source.scaling[0, 0] >> 1
    return _less_level(dequantised(source, row, column), level)


@inline
def _less_level(values: Vector, level: int) -> Vector:
    """With `level` taken from the DC, modulo 2¹⁶."""
    zeros = splat(np.int16(0), COEFFICIENTS)
    return values - where_less(lane_numbers(zeros), 1, level, zeros)


@inline
def _sizes(plane: Plane, history: np.ndarray, values: Vector) -> Vector:
    halves = load(plane.own.scaling, 0, COEFFICIENTS) >> 1
    return _logs(absolute(values) + halves) - load(history[-1].sizes, 0, COEFFICIENTS)


@inline
def _logs(values: Vector) -> Vector:
    """log₂ of int16 lanes that are taken as unsigned."""
    logs = fixed_logs(convert(reinterpret(values, np.uint16), np.int32))
    return saturate(logs) << (FEATURE_BITS - LOG_BITS)


@inline
def _summary(sizes: Vector, pairs: int) -> Vector:
    """The mean of each band, of sizes that are zero after the first `pairs` pairs."""
    stored, sums = scratch(COEFFICIENTS, np.int16), splat(np.int32(0), BANDS)
    store(stored, 0, sizes)
    for pair in range(pairs):
        sums += pair_products(load(BAND_MATRIX, pair, 32), load(stored, 2 * pair, 2))
    return saturate(sums >> MATRIX_BITS)
