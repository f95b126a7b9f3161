"""Planes that use only some values, such as 12 bits shifted into 16, are coded as ranks.

A plane's levels are a rising array that holds all of its values.
"""

import numpy as np

from imgcomp.coders.bounded.sample_loop import Limits, decode_planes, encode_planes
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import ByteReader, varint

_HEADER_BITS = 40
_SAMPLED_ROWS = 64
# Uneven levels bend the signal and so harm prediction: a list must clearly earn its place.
_LIST_MARGIN = 2
_LEAST_GAIN = 0.02  # bits a sample


def choose_levels(planes: np.ndarray, bound: int) -> list[np.ndarray] | None:
    """Levels for each plane, or None where ranks would save nothing."""
    choices = [_best_levels(plane, bound) for plane in planes]
    if sum(saved for saved, _ in choices) <= _HEADER_BITS * len(planes):
        return None
    return [levels for _, levels in choices]


def to_ranks(planes: np.ndarray, levels: list[np.ndarray]) -> np.ndarray:
    ranks = np.empty(planes.shape, np.uint16)
    for ranked, plane, values in zip(ranks, planes, levels, strict=True):
        rank_of = np.zeros(values[-1] + 1, np.uint16)
        rank_of[values] = np.arange(len(values))
        ranked[:] = rank_of[plane]
    return ranks


def rank_limits(levels: list[np.ndarray], bound: int) -> list[Limits]:
    return [Limits(len(values) - 1, _rank_bound(values, bound)) for values in levels]


def write_levels(levels: np.ndarray) -> bytes:
    stride = _stride(levels)
    skips = np.diff(levels) // stride - 1
    most = int(skips.max(initial=0))
    header = b"".join(map(varint, (int(levels[0]), stride, len(skips), most)))
    if most == 0:
        return header
    listed = encode_planes(skips.reshape(1, 1, -1), [Limits(most, 0)])
    return header + varint(len(listed)) + listed


def read_levels(reader: ByteReader, top: int, pixels: int) -> np.ndarray:
    low, stride, count, most = (reader.varint() for _ in range(4))
    if not 1 <= stride <= top or low + (count + most) * stride > top:
        raise _impossible_levels()
    steps = np.arange(count + 1)
    if most:
        if not 1 <= count < pixels:
            raise _impossible_levels()
        skips = decode_planes(reader.take(reader.varint()), 1, count, [Limits(most, 0)])
        steps[1:] += skips.cumsum()
    levels = low + stride * steps
    if levels[-1] > top:
        raise _impossible_levels()
    return levels


def _impossible_levels() -> DamagedFileError:
    return DamagedFileError("the file is damaged: a tile lists values that its samples cannot hold")


def _stride(levels: np.ndarray) -> int:
    return int(np.gcd.reduce(np.diff(levels))) or 1


def _rank_bound(levels: np.ndarray, bound: int) -> int:
    return bound // int(np.diff(levels).max(initial=1))


def _best_levels(plane: np.ndarray, bound: int) -> tuple[float, np.ndarray]:
    """The bits saved and the levels: evenly spaced, or only the values in use."""
    used = np.flatnonzero(np.bincount(plane.ravel()) > 0)
    if len(used) == 1:
        return 0, used
    stride = _stride(used)
    even = np.arange(used[0], used[-1] + 1, stride)

    # Repeats of the left neighbour are cheap either way.
    rows = plane[:: len(plane) // _SAMPLED_ROWS + 1]
    changes = rows[np.diff(rows, prepend=0) != 0]
    counts = np.bincount(changes, minlength=used[-1] + 1)[used] * (len(plane) / len(rows))

    def bits_saved(levels: np.ndarray, widths: np.ndarray | int) -> float:
        widening = (2 * _rank_bound(levels, bound) + 1) * widths / (2 * bound + 1)
        return float((counts * np.log2(widening)).sum())

    gaps = np.diff(used)
    below, above = np.concatenate([gaps[:1], gaps]), np.concatenate([gaps, gaps[-1:]])
    widths = np.minimum((below + above) / 2, 2 * np.minimum(below, above))
    list_bits = _LIST_MARGIN * (np.log2(gaps / stride) + 2).sum() + _LEAST_GAIN * counts.sum()
    saved_even, saved_used = bits_saved(even, stride), bits_saved(used, widths) - list_bits
    return (saved_used, used) if saved_used > saved_even else (saved_even, even)
