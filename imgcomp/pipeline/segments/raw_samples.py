"""Cut the samples out of a file, and put them back, a few megabytes of the file at a time."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.compression import PieceReader
from imgcomp.formats.fields import Buffer, varint
from imgcomp.formats.segments import MAX_PLACES, Place, Places, are_valid, first_needed, fit_page

STRETCH_BYTES = 1 << 22
_ORIGIN = Place(0, (0, 0, 0), (1, 1, 1), (0, 0, 0))
_MISFIT = "the file is damaged: its samples do not fit the places given for them"


class _View(NamedTuple):
    """A place with its samples, turned so that the strides are positive and falling."""

    start: int
    end: int
    strides: tuple[int, ...]
    stored_type: np.dtype
    samples: np.ndarray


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


def without_samples(data: Buffer, places: Places) -> Iterator[Buffer]:
    """The bytes of the file that lie in no place."""
    file = np.frombuffer(data, np.uint8)
    views = (
        [_view(place, np.broadcast_to(0, place.stored_shape)) for place in of_page]
        for of_page in places
    )
    for stretch, present in _stretches(len(file), places, views):
        yield file[stretch][_is_other(stretch, present)].data


def with_samples(
    others: PieceReader, file_size: int, places: Places, pages: Iterator[np.ndarray]
) -> Iterator[Buffer]:
    """Undo `without_samples`."""

    def views_of(of_page: Sequence[Place]) -> list[_View]:
        if (page := next(pages, None)) is None or not fit_page(of_page, page):
            raise DamagedFileError(_MISFIT)
        return [_view(place, place.stored_samples(page)) for place in of_page]

    for stretch, present in _stretches(file_size, places, map(views_of, places)):
        is_other = _is_other(stretch, present)
        piece = np.empty(len(is_other), np.uint8)
        piece[is_other] = np.frombuffer(others.take(int(np.count_nonzero(is_other))), np.uint8)
        for view in present:
            _write_view(
                piece, view.start - stretch.start, view.strides, view.stored_type, view.samples
            )
        yield piece.data


def _numbers(place: Place) -> list[int]:
    form = place.depth << 2 | place.is_inverted << 1 | place.is_big_endian
    form |= place.flips_sign << 9 | place.is_bit_stream << 10
    return [int(n) for n in (place.offset, *place.corner, *place.shape, *place.strides, form)]


def _place(offset: int, *numbers: int) -> Place:
    corner, shape, strides = ((numbers[at], numbers[at + 1], numbers[at + 2]) for at in (0, 3, 6))
    form = numbers[9]
    if form >> 11:
        raise DamagedFileError(_MISFIT)
    flags = (bool(form >> bit & 1) for bit in (0, 1, 9, 10))
    return Place(offset, corner, shape, strides, form >> 2 & 127, *flags)


def _view(place: Place, samples: np.ndarray) -> _View:
    upright = samples[tuple(slice(None, None, -1 if step < 0 else 1) for step in place.strides)]
    # The stride of an axis of one sample means nothing, and may be any number.
    steps = [
        abs(step) if n > 1 else 0 for step, n in zip(place.strides, samples.shape, strict=True)
    ]
    order = sorted(range(3), key=lambda axis: -steps[axis])
    strides = tuple(steps[axis] for axis in order)
    return _View(*place.span, strides, place.stored_type, upright.transpose(order))


def _stretches(
    file_size: int, places: Places, views_by_page: Iterator[Iterable[_View]]
) -> Iterator[tuple[slice, list[_View]]]:
    """Each stretch of the file with the views that reach into it. Pages are taken when needed."""
    needed_at, serial = first_needed(places)[::-1], count()
    ahead: list[tuple[int, int, _View]] = []
    present: list[_View] = []
    for start in range(0, file_size, STRETCH_BYTES):
        end = min(start + STRETCH_BYTES, file_size)
        present[:] = [view for view in present if view.end > start]
        while needed_at and needed_at[-1] < end:
            needed_at.pop()
            for view in next(views_by_page):
                heapq.heappush(ahead, (view.start, next(serial), view))
        while ahead and ahead[0][0] < end:
            present.append(heapq.heappop(ahead)[2])
        yield slice(start, end), present


def _is_other(stretch: slice, views: list[_View]) -> np.ndarray:
    mask = np.ones(stretch.stop - stretch.start, np.uint8)
    for start, _, strides, stored_type, samples in views:
        zeros = np.broadcast_to(np.zeros((), stored_type), samples.shape)
        _write_view(mask, start - stretch.start, strides, stored_type, zeros)
    return mask.view(bool)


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
