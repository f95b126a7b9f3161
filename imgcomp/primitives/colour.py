"""Samples of any depth to decorrelated int16 planes, and back.

A plane unit is about a 4096th of the range that the data uses: a sixteenth of an 8-bit level. So
the coders see every kind of image alike.
"""

import math
import operator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import BitReader, BitWriter
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import (
    Vector,
    clamp,
    convert,
    interleave,
    join,
    load,
    scratch,
    store,
    take,
    where_less,
)

PLANE_RANGE = 4095
SLACK = 8  # spare columns after each row of a plane, so that kernels can move whole vectors
_LANES = 8
_COLOUR_LANES = 3 * _LANES
_EIGHT_BIT_SHIFT = 4  # 256 levels fill the planes' range
MATRIX_BITS = 7  # fraction bits of the matrix in a file, whose entries are int8
_FORWARD_BITS = 12  # and of its inverse, which only encoders use
_GREY = np.array([[1 << MATRIX_BITS]], np.int32)
# Orthonormal rows: brightness, red against blue, and green against both.
_OPPONENT = np.array([[74, 74, 74], [91, 0, -91], [52, -105, 52]], np.int32)
_PIXELS_TO_REPAY_A_MATRIX = 4096
_SAMPLE_PIXELS = 2048  # that a colour map is fitted to
_MOST_OVERSHOOT = 1024  # plane units


class _Ends(NamedTuple):
    """What becomes of extreme samples."""

    reach: int  # from the mean; farther ones are clipped
    lowest: int
    highest: int
    push: int  # outwards, for samples that equal either of those


class ColourMap(NamedTuple):
    """sample[c] = means[c] + Σₚ matrix[p, c] · plane[p] / 2^(7 + shift), for 1 or 3 channels."""

    means: np.ndarray
    matrix: np.ndarray
    shift: int

    @property
    def reach(self) -> int:
        """How far from its mean a sample may lie. Farther ones are clipped in the planes."""
        return PLANE_RANGE << 4 >> (self.shift + 4)

    def offsets(self, dtype: np.dtype) -> list[int]:
        """Where each plane's zero lies, in plane units from mid-grey; 0 for deep samples."""
        if dtype != np.uint8:
            return [0] * len(self.means)
        centred = [mean - 128 for mean in self.means.tolist()]
        sums = (sum(map(operator.mul, row, centred)) for row in self.matrix.tolist())
        return [total >> (MATRIX_BITS - self.shift) for total in sums]

    def to_planes(self, pixels: np.ndarray, multiple: int, overshoot: float = 0) -> np.ndarray:
        """(C, H, W + SLACK), with H and W brought to a multiple by repeating the edge.

        Samples at the limits of their type are moved past them by `overshoot` plane units.
        """
        height, width, channels = pixels.shape
        planes = new_planes(channels, height, width, multiple)
        rows = np.ascontiguousarray(pixels).reshape(height, -1).view()
        rows.flags.writeable = False  # or numba would compile once for each
        shift = _FORWARD_BITS - self.shift
        push = round(min(overshoot, _MOST_OVERSHOOT) * 2.0**-self.shift)
        ends = _Ends(self.reach, *_limits(pixels.dtype), push)
        forward = _forward_matrix(self.matrix.tobytes())
        _pixels_to_planes(rows, self.means, forward, shift, ends, planes)
        return planes

    def to_pixels(self, planes: np.ndarray, out: np.ndarray) -> None:
        """Fill `out`, (H, W, C), from the top left of each plane."""
        direct = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
        rows, shift = direct.reshape(len(out), -1), MATRIX_BITS + self.shift
        planes_to_pixels(planes, self.means, self.matrix, shift, rows)
        if direct is not out:
            out[...] = direct

    def write(self, header: BitWriter, dtype: np.dtype) -> None:
        if dtype.itemsize > 1:
            header.put(self.shift, 4)
        header.put(has_means := any(self.means.tolist()), 1)
        for mean in self.means.tolist() if has_means else ():
            header.put(mean, 8 * dtype.itemsize)
        if len(self.means) > 1:
            header.put(own := self.matrix is not _OPPONENT, 1)
            for entry in self.matrix.ravel().tolist() if own else ():
                header.put(entry, 8)


def read_colour_map(header: BitReader, channels: int, dtype: np.dtype) -> ColourMap:
    shift = header.get_signed(4) if dtype.itemsize > 1 else _EIGHT_BIT_SHIFT
    if channels not in (1, 3) or abs(shift) > _EIGHT_BIT_SHIFT:
        raise DamagedFileError("the file is damaged: its colour transform is invalid")
    get = header.get_signed if dtype.kind == "i" else header.get
    has_means = header.get(1)
    means = np.array([has_means and get(8 * dtype.itemsize) for _ in range(channels)], np.int32)
    matrix = _GREY if channels == 1 else _OPPONENT
    if channels > 1 and header.get(1):
        matrix = np.array([header.get_signed(8) for _ in range(9)], np.int32).reshape(3, 3)
    return ColourMap(means, matrix, shift)


def fit_colour_map(pixels: np.ndarray, low: int, high: int) -> ColourMap:
    """For (H, W, 1 or 3) pixels whose samples, outliers aside, lie from `low` to `high`."""
    height, width, channels = pixels.shape
    shift = min(PLANE_RANGE.bit_length() - (high - low).bit_length(), _EIGHT_BIT_SHIFT)
    stride = math.isqrt(height * width // _SAMPLE_PIXELS) | 1
    sample = pixels[::stride, ::stride].reshape(-1, channels)
    # In a thumbnail the first block weighs much, and its corner is often a black background.
    is_small = height * width < _PIXELS_TO_REPAY_A_MATRIX
    found = (sample[0] if is_small else np.rint(sample.mean(axis=0))).tolist()
    means = np.array([min(max(mean, low), high) for mean in found], np.int32)
    if channels == 1:
        return ColourMap(means, _GREY, shift)
    if is_small or min(height, width) <= 4:
        return ColourMap(means, _OPPONENT, shift)
    return ColourMap(means, _principal_colours(pixels, stride, 2.0 ** (shift - 4)), shift)


@lru_cache
def _limits(dtype: np.dtype) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def new_planes(count: int, height: int, width: int, multiple: int) -> np.ndarray:
    """(count, H, W + SLACK) int16, with H and W brought to a multiple. Only the slack is set."""
    shape = count, height + -height % multiple, width + -width % multiple + SLACK
    planes = np.empty(shape, np.int16)
    planes[:, :, -SLACK:] = 0
    return planes


@lru_cache(maxsize=8)
def _forward_matrix(matrix_bytes: bytes) -> np.ndarray:
    entries = np.frombuffer(matrix_bytes, np.int32)
    inverse = np.linalg.inv(entries.reshape(math.isqrt(len(entries)), -1))
    return np.rint(inverse * 2.0 ** (MATRIX_BITS + _FORWARD_BITS)).astype(np.int32, order="C")


def _principal_colours(pixels: np.ndarray, stride: int, to_levels: float) -> np.ndarray:
    """PCA of the colour differences between nearby pixels, which are what blocks have to code."""
    here = pixels[:-4:stride, :-4:stride].astype(np.float64)
    others = pixels[4::stride, :-4:stride], pixels[:-4:stride, 4::stride]
    changes = np.concatenate([(other - here).reshape(-1, 3) for other in others]) * to_levels
    weights = (np.einsum("ij,ij->i", changes, changes) + 100) ** -0.5  # strong edges count less
    # The tiny diagonal gives a grey image, whose last two axes are free, a fixed answer.
    scatter = (changes.T * weights) @ changes + np.diag([3e-9, 2e-9, 1e-9])
    axes = np.linalg.eigh(scatter)[1].T[::-1]
    axes = axes * np.where(np.einsum("ij,ij->i", axes, _OPPONENT) < 0, -1, 1)[:, None]
    return np.rint(axes * (1 << MATRIX_BITS)).clip(-127, 127).astype(np.int32, order="C")


@kernel
def _pixels_to_planes(
    rows: np.ndarray,
    means: np.ndarray,
    forward: np.ndarray,
    shift: int,
    ends: _Ends,
    planes: np.ndarray,
) -> None:
    """Fill `planes`, as `new_planes` makes them, from `rows`, (H, W × C) of any sample type.

    planes = round(_offsets(samples) · forward / 2^shift), with `means` (C,) and
    `forward` (C, C) in int32. Samples past the edges repeat the last ones.
    """
    count = len(planes)
    width = rows.shape[1] // count
    edge = scratch(_COLOUR_LANES, rows.dtype)
    half = 1 << shift >> 1
    weights, centre = scratch((3, 3), np.int32), scratch(3, np.int32)
    _copy_to_stack(forward, means, weights, centre)
    for y in range(planes.shape[1]):
        row = rows[min(y, len(rows) - 1)]
        for x in range(0, planes.shape[2] - SLACK, _LANES):
            inside = x + _LANES <= width
            if not inside:
                for lane in range(_LANES * count):
                    edge[lane] = row[min(x + lane // count, width - 1) * count + lane % count]
            if count == 1:
                grey = load(row, x, _LANES) if inside else load(edge, 0, _LANES)
                mixed = _offsets(grey, centre[0], ends) * weights[0, 0]
                store(planes, (0, y, x), convert((mixed + half) >> shift, np.int16))
                continue
            samples = load(row, 3 * x, _COLOUR_LANES) if inside else load(edge, 0, _COLOUR_LANES)
            red = _offsets(take(samples, 0, 3, _LANES), centre[0], ends)
            green = _offsets(take(samples, 1, 3, _LANES), centre[1], ends)
            blue = _offsets(take(samples, 2, 3, _LANES), centre[2], ends)
            for plane in range(3):
                mixed = _mix(red, green, blue, weights, plane)
                store(planes, (plane, y, x), convert((mixed + half) >> shift, np.int16))


@inline
def _offsets(samples: Vector, mean: int, ends: _Ends) -> Vector:
    wide = convert(samples, np.int32)
    offsets = clamp(wide - mean, -ends.reach, ends.reach)
    if ends.push == 0:
        return offsets
    offsets = where_less(wide, ends.lowest + 1, offsets - ends.push, offsets)
    return where_less(wide, ends.highest, offsets, offsets + ends.push)


@kernel
def planes_to_pixels(
    planes: np.ndarray, means: np.ndarray, matrix: np.ndarray, shift: int, rows: np.ndarray
) -> None:
    """Fill `rows`, (H, W × C) of any sample type, from the top left of C int16 `planes`.

    rows = clamp(round(planes · matrix / 2^shift) + means), with `means` (C,) and `matrix` (C, C)
    in int32. A row's last pixels, which do not fill a vector, pass through `edge`.
    """
    count = len(planes)
    width = rows.shape[1] // count
    edge = scratch(_COLOUR_LANES, rows.dtype)
    lowest, highest = np.iinfo(rows.dtype).min, np.iinfo(rows.dtype).max
    weights, biases = scratch((3, 3), np.int32), scratch(3, np.int32)
    _copy_to_stack(matrix, means, weights, biases)
    for channel in range(3):
        biases[channel] = (biases[channel] << shift) + (1 << shift >> 1)
    for y in range(len(rows)):
        for x in range(0, width, _LANES):
            inside = x + _LANES <= width
            out = rows[y] if inside else edge
            place = x * count if inside else 0
            first = convert(load(planes, (0, y, x), _LANES), np.int32)
            if count == 1:
                grey = (first * weights[0, 0] + biases[0]) >> shift
                store(out, place, convert(clamp(grey, lowest, highest), rows.dtype))
            else:
                second = convert(load(planes, (1, y, x), _LANES), np.int32)
                third = convert(load(planes, (2, y, x), _LANES), np.int32)
                red = (_mix(first, second, third, weights, 0) + biases[0]) >> shift
                green = (_mix(first, second, third, weights, 1) + biases[1]) >> shift
                blue = (_mix(first, second, third, weights, 2) + biases[2]) >> shift
                # Only equal lengths can be joined, so blue comes twice; the fourth run is dropped.
                samples = clamp(join(join(red, green), join(blue, blue)), lowest, highest)
                store(out, place, interleave(convert(samples, rows.dtype), 3, _LANES))
            if not inside:
                for lane in range((width - x) * count):
                    rows[y, x * count + lane] = edge[lane]


@inline
def _copy_to_stack(
    matrix: np.ndarray, means: np.ndarray, own_matrix: np.ndarray, own_means: np.ndarray
) -> None:
    """Copies for three channels can stay in registers, since no store to an image changes them."""
    last = len(matrix) - 1
    for row in range(3):
        own_means[row] = means[min(row, last)]
        for column in range(3):
            own_matrix[row, column] = matrix[min(row, last), min(column, last)]


@inline
def _mix(first: Vector, second: Vector, third: Vector, matrix: np.ndarray, column: int) -> Vector:
    return first * matrix[0, column] + second * matrix[1, column] + third * matrix[2, column]
