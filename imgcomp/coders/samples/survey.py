"""What the encoder finds out about a plane from a few thousand of its samples."""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from imgcomp.coders.samples.prediction import VALUES
from imgcomp.coders.samples.settings import REACH, Settings
from imgcomp.coders.samples.wavefront import ABOVE, LANES, SAMPLE, Wavefront, first_step
from imgcomp.jit.decorators import as_int, inline, subroutine
from imgcomp.jit.vectors import scratch

_FEWEST_POINTS, _MOST_POINTS, _SAMPLES_PER_POINT = 256, 2048, 32
_ROOM = 2 * _MOST_POINTS  # since their spacing is rounded down
_SMALL_JUMP_BITS = 9  # a few jumps of this size added up must still fit a history's 16 bits
_LOSSLESS_COARSENESS = 4  # up to this, a history keeps every bit of a value
_NOISE_MARGIN = 3  # bits
_EDGE = 3  # a jump across which a copy would not be right by chance


@inline
def point_spacing(samples: int) -> int:
    """Odd, so that the points fall on every phase of data that repeats."""
    return samples // min(max(samples // _SAMPLES_PER_POINT, _FEWEST_POINTS), _MOST_POINTS) | 1


@subroutine
def survey(
    wave: Wavefront,
    samples: np.ndarray,
    kinds: np.ndarray,
    histories: np.ndarray,
    number: int,
    rest: int,
) -> Settings:
    """Of the skewed `samples` of plane `number`. `histories` is a ring of the planes before."""
    points = scratch((_ROOM, 6), np.int32)  # step, lane, and the corner's four values
    count, start, spacing = 0, -1, point_spacing(wave.height * wave.width)
    y = x = 0
    while y < wave.height:
        step, lane = first_step(wave, y) + x, y & LANES - 1
        above, upper = first_step(wave, y - 1) + x, y - 1 & LANES - 1
        if kinds[step, lane] == SAMPLE:
            start = samples[step, ABOVE + lane] if start < 0 else start
            if x and kinds[step - 1, lane] == SAMPLE:
                if y == 0 or kinds[above, upper] | kinds[above - 1, upper] != SAMPLE:
                    above, upper = step - 1, lane  # so the west stands for the north as well
                corner = max(above - 1, step - 1 if upper == lane else 0)
                point = points[count]
                point[0], point[1], point[2] = step, lane, samples[step, ABOVE + lane]
                point[3], point[4] = samples[step - 1, ABOVE + lane], samples[above, ABOVE + upper]
                point[5] = samples[corner, ABOVE + upper]
                count += 1
        x += spacing
        if x >= wave.width:
            y, x = y + x // wave.width, x % wave.width
    found = points[:count]
    coarseness, background = _coarseness(found), _background(found)
    is_related, reference, second = _references(found, coarseness, histories, number)
    start = max(start, 0) if background < 0 else background
    return Settings(
        rest,
        coarseness,
        start,
        (background >= 0) + 0,
        _has_repeats(found) + 0,
        is_related,
        reference,
        second,
    )


@inline
def _coarseness(points: np.ndarray) -> int:
    """The least at which nearly all jumps fit; or most, once that starts to cost precision.

    It costs none while the unit stays under the noise, as it does for floats.
    """
    lengths, bends, moving = scratch(33, np.int64), scratch(34, np.int64), 0
    lengths[:], bends[:] = 0, 0
    for _, _, value, west, north, corner in points:
        jump = min(abs(as_int(value) - west), abs(as_int(value) - north))
        lengths[64 - leading_zeros(jump)] += 1
        bends[64 - leading_zeros(abs(as_int(value) - west - north + corner))] += jump > 0
        moving += jump > 0
    noise_bits = quieter = 0
    while 4 * (quieter + bends[noise_bits]) < moving:
        quieter += bends[noise_bits]
        noise_bits += 1
    lossless = _LOSSLESS_COARSENESS + max(noise_bits - _NOISE_MARGIN, 0)
    larger = 0
    for length in range(32, _SMALL_JUMP_BITS, -1):
        larger += lengths[length]
        coarseness = length - _SMALL_JUMP_BITS
        if larger * (256 if coarseness <= lossless else 16) > moving:
            return coarseness
    return 0


@inline
def _background(points: np.ndarray) -> int:
    """That of flat areas, or an extreme, if it is far commoner than those beside it; else −1."""
    flat, votes, least, most = -1, 0, 1 << 30, -1
    for _, _, value, west, north, _ in points:
        least, most = min(least, value), max(most, value)
        if value == west and value == north:
            flat = value if votes == 0 else flat
            votes += 1 if value == flat else -1
    best, best_excess = -1, len(points) // 128
    for candidate in (flat, least, most):
        excess = 0
        for _, _, value, west, north, _ in points:
            is_offered = (west == candidate) | (north == candidate)
            excess += ((value == candidate) & is_offered) - 3 * (abs(value - candidate) == 1)
        if excess > best_excess:
            best, best_excess = candidate, excess
    return best


@inline
def _has_repeats(points: np.ndarray) -> bool:
    """Whether rows or columns repeat, as in a picture that was enlarged."""
    excess = 0
    for _, _, value, west, north, corner in points:
        if ((north == corner) | (west == corner)) & (abs(west - north) >= _EDGE):
            miss = abs(value - (west if north == corner else north))
            excess += (miss == 0) - 2 * (miss == 1)
    return excess * 100 > len(points)


@inline
def _references(
    points: np.ndarray, coarseness: int, histories: np.ndarray, number: int
) -> tuple[int, int, int]:
    """Whether subtracting the best reference helps, and how far back it and the next best lie."""
    best = second = 1
    best_score = second_score = -1.0
    is_related = 0
    for back in range(1, min(number, REACH) + 1):
        history = histories[(number - back) % len(histories)]
        product = own_size = other_size = together = 0
        for step, lane, value, west, _, _ in points:
            own = as_int(value - west) << 4 >> coarseness
            at, place = np.uint64(step), np.uint64(VALUES + ABOVE + lane)
            other = as_int(np.int16(history[at, place] - history[at - np.uint64(1), place]))
            product += min(abs(own), abs(other)) * ((own ^ other) >> 63 | 1)
            own_size, other_size = own_size + abs(own), other_size + abs(other)
            together += abs(own - other)
        # Nearer planes win a close call, since each choice has a filter to train.
        score = (
            abs(product) / (min(own_size, other_size) + (own_size + other_size) / 8 + 1)
            - 0.03 * back
        )
        if score > best_score:
            second, second_score = best, best_score
            best, best_score, is_related = back, score, (together < own_size) + 0
        elif score > second_score:
            second, second_score = back, score
    return is_related, best, second
