"""A tile's planes of ranks, one after another, each predicted with the help of those before."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples.levels import Levels
from imgcomp.coders.samples.network.guide import Guide
from imgcomp.coders.samples.network.weights import Network
from imgcomp.coders.samples.number_coding import MOST_ROUNDS
from imgcomp.coders.samples.plane_loop import Workspace, code_plane
from imgcomp.coders.samples.prediction import FILTER_LENGTH, STRIDE
from imgcomp.coders.samples.settings import REACH
from imgcomp.coders.samples.streams import LaneStream, check_finished, finish, reading, writing
from imgcomp.coders.samples.tables import initial_tables
from imgcomp.coders.samples.wavefront import FIELD, LANES, Wavefront, mark_gaps, skew, unskew
from imgcomp.formats.fields import Buffer

_NO_HOLES = np.empty((0, 0), bool)
_WIDEST_BOUND = 1 << 18
_MOST_FILTERED_CHANNELS = 4  # more are bands, which resemble each other enough to share filters


class Plane(NamedTuple):
    samples: np.ndarray  # (H, W)
    levels: Levels
    holes: np.ndarray | None = None


def encode_planes(
    planes: list[Plane], channels: int, bound: int, rest: int, network: Network | None = None
) -> bytes:
    """Code planes in which `channels` take turns. Filters learn from one step in 2^`rest`."""
    wave = Wavefront.over(*planes[0].samples.shape)
    stream = writing(len(planes) * wave.rows * MOST_ROUNDS, len(planes) * planes[0].samples.size)
    space = _workspace(stream, wave, len(planes), channels)
    guides = _guides(network, wave, len(planes), len(space.filters))
    for number, plane in enumerate(planes):
        samples, levels, _ = plane
        if levels.stride == 1 and len(levels.listed) == 0:
            skew(wave, samples, levels.low, space.samples)
        else:
            skew(wave, levels.ranks(samples), 0, space.samples)
        _code(space, wave, number, plane, bound, guides[number], rest)
    return finish(stream)


def decode_planes(
    data: Buffer, planes: list[Plane], channels: int, bound: int, network: Network | None = None
) -> None:
    """Fill the planes' samples."""
    wave = Wavefront.over(*planes[0].samples.shape)
    stream = reading(data, len(planes) * planes[0].samples.size)
    space = _workspace(stream, wave, len(planes), channels)
    guides = _guides(network, wave, len(planes), len(space.filters))
    for number, plane in enumerate(planes):
        _code(space, wave, number, plane, bound, guides[number], None)
        low, stride, _, listed = plane.levels
        unskew(wave, space.samples, low, stride, listed, plane.samples)
    check_finished(stream)


def _workspace(stream: LaneStream, wave: Wavefront, planes: int, channels: int) -> Workspace:
    rows, filtered = wave.rows, channels if channels <= _MOST_FILTERED_CHANNELS else 1
    return Workspace(
        stream,
        np.empty((rows, FIELD), np.int32),
        np.empty((rows, LANES), np.int8),
        np.empty((min(planes, REACH + 1), rows, STRIDE), np.int16),
        np.zeros((filtered, 2 * (REACH + 1), FILTER_LENGTH), np.int32),
        initial_tables().copy(),
    )


def _guides(
    network: Network | None, wave: Wavefront, planes: int, filtered: int
) -> Sequence[Guide | None]:
    return network.guides(wave, planes, filtered) if network else [None] * planes


def _code(
    space: Workspace,
    wave: Wavefront,
    number: int,
    plane: Plane,
    bound: int,
    guide: Guide | None,
    rest: int | None,
) -> None:
    if plane.holes is not None:
        mark_gaps(wave, np.ascontiguousarray(plane.holes), space.kinds)
    elif number == 0:
        mark_gaps(wave, _NO_HOLES, space.kinds)
    bound = bound and min(plane.levels.rank_bound(bound), _WIDEST_BOUND)
    code_plane(space, wave, number, plane.levels.top, bound, guide, rest)
