"""Cut the samples out of a file, and put them back, a few megabytes of the file at a time."""

import heapq
import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, repeat
from typing import NamedTuple

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.blobs import Blob, loaded, sliceable
from imgcomp.formats.compression import PieceReader
from imgcomp.formats.fields import Buffer, varint
from imgcomp.formats.page import Page
from imgcomp.formats.placed_pages import spilled
from imgcomp.formats.segments import MAX_PLACES, Place, Places, are_valid, fit_page

STRETCH_BYTES = 1 << 22
_HELD_BYTES = 64 << 20
_ORIGIN = Place(0, (0, 0, 0), (1, 1, 1), (0, 0, 0))
_MISFIT = "the file is damaged: its samples do not fit the places given for them"


class _Placed(NamedTuple):
    start: int
    end: int
    place: Place
    page: Page | None


def write_places(places: Places) -> bytes:
    """Each place as its differences from the one before, so that a regular layout repeats."""
    numbers, before = [len(places)], _numbers(_ORIGIN)
    for of_page in places:
        numbers.append(len(of_page))
        for now in map(_numbers, of_page):
            steps = (new - old for new, old in zip(now, before, strict=True))
            numbers += (2 * step if step >= 0 else -2 * step - 1 for step in steps)
            before = now
    return b"".join(map(varint, numbers))


def read_places(reader: PieceReader, file_size: int) -> Places:
    places: list[list[Place]] = []
    numbers, room = _numbers(_ORIGIN), MAX_PLACES
    for _ in range(reader.varint()):
        places.append([])
        if not 0 < (of_page := reader.varint()) <= room:
            raise DamagedFileError(_MISFIT)
        room -= of_page
        for _ in range(of_page):
            steps = [reader.varint() for _ in numbers]
            numbers = [
                old + (step >> 1 ^ -(step & 1)) for old, step in zip(numbers, steps, strict=True)
            ]
            places[-1].append(_place(*numbers))
    if not are_valid(places, file_size):
        raise DamagedFileError(_MISFIT)
    return places


def without_samples(data: Blob, places: Places) -> Iterator[Buffer]:
    """The bytes of the file that lie in no place."""
    for stretch, present in _stretches(len(data), places, repeat(None)):
        if (is_other := _is_other(stretch, present)).any():
            yield np.frombuffer(loaded(sliceable(data)[stretch]), np.uint8)[is_other].data


def with_samples(
    others: PieceReader, file_size: int, places: Places, pages: Iterator[Page]
) -> Iterator[Buffer]:
    """Undo `without_samples`."""

    def page_for(of_page: Sequence[Place]) -> Page:
        if (page := next(pages, None)) is None or not fit_page(of_page, page):
            raise DamagedFileError(_MISFIT)
        return page

    fitting: Iterator[Page] = map(page_for, places)
    if not _follow_file(places):
        fitting = spilled(fitting)
    for stretch, present in _stretches(file_size, places, fitting):
        is_other = _is_other(stretch, present)
        piece = np.empty(len(is_other), np.uint8)
        piece[is_other] = np.frombuffer(others.take(int(np.count_nonzero(is_other))), np.uint8)
        for _, _, place, page in present:
            assert page is not None
            for part in _parts_within(place, stretch):
                _write_place(piece, stretch.start, part, part.stored_samples(page))
        yield piece.data


def _numbers(place: Place) -> list[int]:
    form = place.depth << 2 | place.is_inverted << 1 | place.is_big_endian
    form |= place.flips_sign << 9 | place.is_bit_stream << 10 | place.spare_bits << 11
    return [int(n) for n in (place.offset, *place.corner, *place.shape, *place.strides, form)]


def _place(offset: int, *numbers: int) -> Place:
    corner, shape, strides = ((numbers[at], numbers[at + 1], numbers[at + 2]) for at in (0, 3, 6))
    form = numbers[9]
    is_big_endian, is_inverted, flips_sign, is_bit_stream = (
        bool(form >> n & 1) for n in (0, 1, 9, 10)
    )
    flags = is_big_endian, is_inverted, flips_sign, is_bit_stream
    return Place(offset, corner, shape, strides, form >> 2 & 127, *flags, form >> 11)


def _first_needed(places: Places) -> list[int]:
    """For each page, the first byte of the file that belongs to it or to a later page."""
    starts = (min(place.span[0] for place in of_page) for of_page in reversed(places))
    return list(accumulate(starts, min))[::-1]


def _follow_file(places: Places) -> bool:
    """Whether writing the file in order holds few pages back, and takes large ones row by row."""
    waiting: list[tuple[int, int]] = []  # the end and the bytes of each page that is still needed
    waiting_bytes = 0
    for of_page, needed_at in zip(places, _first_needed(places), strict=True):
        while waiting and waiting[0][0] <= needed_at:
            waiting_bytes -= heapq.heappop(waiting)[1]
        size = sum(math.prod(place.shape) * place.stored_type.itemsize for place in of_page)
        if waiting_bytes > _HELD_BYTES or (size > _HELD_BYTES and not _is_by_rows(of_page)):
            return False
        heapq.heappush(waiting, (max(place.span[1] for place in of_page), size))
        waiting_bytes += size
    return True


def _is_by_rows(places: Sequence[Place]) -> bool:
    in_file = sorted(places)
    tops = [place.corner[0] for place in in_file]
    is_whole_pixels = all(place.corner[2] == 0 for place in places)
    is_down = all(place.coarsest_axis == 0 or place.shape[0] == 1 for place in places)
    return is_whole_pixels and is_down and tops == sorted(tops)


def _stretches(
    file_size: int, places: Places, pages: Iterator[Page | None]
) -> Iterator[tuple[slice, list[_Placed]]]:
    """Each stretch of the file with the places that reach into it. Pages are taken when needed."""
    waiting, serial = deque(zip(_first_needed(places), places, strict=True)), count()
    ahead: list[tuple[int, int, _Placed]] = []
    present: list[_Placed] = []
    for start in range(0, file_size, STRETCH_BYTES):
        end = min(start + STRETCH_BYTES, file_size)
        present[:] = [placed for placed in present if placed.end > start]
        while waiting and waiting[0][0] < end:
            for placed in _on_page(waiting.popleft()[1], next(pages)):
                heapq.heappush(ahead, (placed.start, next(serial), placed))
        while ahead and ahead[0][0] < end:
            present.append(heapq.heappop(ahead)[2])
        yield slice(start, end), present


def _on_page(places: Sequence[Place], page: Page | None) -> list[_Placed]:
    return [_Placed(*place.span, place, page) for place in places]


def _parts_within(place: Place, stretch: slice) -> Iterator[Place]:
    """Parts of the place that hold all its samples within the stretch, and not many more."""
    (start, end), axis = place.span, place.coarsest_axis
    length, step = place.stored_shape[axis], abs(place.strides[axis])
    if end - start <= STRETCH_BYTES or length == 1 or not place.can_cut(axis):
        yield place
        return
    slab = end - start - (length - 1) * step  # the bytes that one index of that axis spans
    first = max((stretch.start - start - slab) // step + 1, 0)
    stop = min(-((start - stretch.stop) // step), length)
    if place.strides[axis] < 0:
        first, stop = length - stop, length - first
    if slab > STRETCH_BYTES:
        for index in range(first, stop):
            yield from _parts_within(place.cut(axis, index, index + 1), stretch)
    elif first < stop:
        yield place.cut(axis, first, stop)


def _is_other(stretch: slice, present: list[_Placed]) -> np.ndarray:
    mask = np.ones(stretch.stop - stretch.start, np.uint8)
    for _, _, place, _ in present:
        zeros = np.broadcast_to(np.zeros((), place.stored_type), place.stored_shape)
        _write_place(mask, stretch.start, place, zeros)
    return mask.view(bool)


def _write_place(piece: np.ndarray, piece_start: int, place: Place, samples: np.ndarray) -> None:
    """Turn the place so that its strides are positive and falling, and write it."""
    upright = samples[tuple(slice(None, None, -1 if step < 0 else 1) for step in place.strides)]
    # The stride of an axis of one sample means nothing, and may be any number.
    steps = [
        abs(step) if n > 1 else 0 for step, n in zip(place.strides, samples.shape, strict=True)
    ]
    order = sorted(range(3), key=lambda axis: -steps[axis])
    strides = tuple(steps[axis] for axis in order)
    start = place.span[0] - piece_start
    _write_view(piece, start, strides, place.stored_type, upright.transpose(order))


def _write_view(
    piece: np.ndarray,
    start: int,
    strides: tuple[int, ...],
    stored_type: np.dtype,
    samples: np.ndarray,
) -> None:
    """Write `samples` into a strided view from piece[start] on, which may overhang either end."""
    if not strides or not strides[0]:  # one sample, which an end may cut in two
        sample = np.asarray(samples, stored_type).reshape(1).view(np.uint8)
        sample = sample[max(-start, 0) : len(piece) - start]
        piece[max(start, 0) :][: len(sample)] = sample
        return
    step, finer = strides[0], strides[1:]
    reach = sum((n - 1) * stride for n, stride in zip(samples.shape[1:], finer, strict=True))
    reach += stored_type.itemsize
    first = min(max(-(start // step), 0), len(samples))
    end = max(min((len(piece) - reach - start) // step + 1, len(samples)), first)
    if first < end:
        whole = samples[first:end]
        np.ndarray(whole.shape, stored_type, piece, start + first * step, strides)[...] = whole
    for cut in (first - 1, end):
        if 0 <= cut < len(samples) and -reach < start + cut * step < len(piece):
            _write_view(piece, start + cut * step, finer, stored_type, samples[cut])
