"""Pages whose samples stay at their places in a file, and are read as they are asked for."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from imgcomp.formats import blobs
from imgcomp.formats.blobs import Blob, LazyBytes
from imgcomp.formats.page import LazyPage, Page, windows
from imgcomp.formats.segments import Place, Places
from imgcomp.formats.spool import Spool
from imgcomp.threads import spans

_READ_BYTES = 1 << 22
_WIDEST_GAP = 1 << 15  # reading through a wider one costs more than a read for each side of it
_INTERLEAVED_BYTES = 128 << 20  # of pages that are taken out of one pass over the file


class PlacedPage(LazyPage):
    def __init__(
        self, data: Blob, places: Sequence[Place], shape: tuple[int, ...], dtype: np.dtype
    ) -> None:
        self.shape, self.dtype, self._data, self._places = shape, dtype, data, places
        self._starts = np.array([place.corner for place in places])
        self._ends = self._starts + [place.shape for place in places]

    def _samples(self, *cuts: slice) -> np.ndarray:
        first, end = [cut.start for cut in cuts], [cut.stop for cut in cuts]
        samples = np.zeros(np.subtract(end, first), f"u{self.dtype.itemsize}")
        is_touched = ((self._starts < end) & (self._ends > first)).all(axis=1)
        for index in np.flatnonzero(is_touched).tolist():
            read = wanted = self._places[index]
            for axis, origin in enumerate(read.corner):
                wanted = wanted.cut(axis, first[axis] - origin, end[axis] - origin)
                read = wanted if read.can_cut(axis) else read
            found = read.unpacked(_stored(self._data, read))
            samples[wanted.window(first)] = found[wanted.window(read.corner)]
        return samples.view(self.dtype)


def placed_pages(
    data: Blob, places: Places, shape: tuple[int, ...], dtype: np.dtype
) -> Iterator[np.ndarray | LazyPage]:
    """Each is (H, W, C), as `shape` says. Only small ones are read at once."""
    size = math.prod(shape) * dtype.itemsize
    if isinstance(data, LazyBytes) and size <= _INTERLEAVED_BYTES and _are_interleaved(places):
        for run in spans(len(places), _INTERLEAVED_BYTES // size):
            yield from _interleaved(data, [place for (place,) in places[run]], dtype)
        return
    for of_page in places:
        page = PlacedPage(data, of_page, shape, dtype)
        yield page[:] if size <= blobs.IN_MEMORY_BYTES else page


def spilled(pages: Iterable[Page]) -> Iterator[LazyPage]:
    """Copy all of them to a spool, from which any part costs about its own size to read."""
    spool, forms = Spool(), []
    for page in pages:
        places, size = [], page.dtype.itemsize
        for rows, columns in windows(page):
            height, width, _ = (samples := page[rows, columns]).shape
            corner = rows.start, columns.start, 0
            strides = width * size, size, height * width * size  # a plane for each channel
            places.append(Place(spool.size, corner, samples.shape, strides, 8 * size))
            planes = np.moveaxis(samples, 2, 0).view(f"u{size}")
            spool.write(planes.astype(f"<u{size}", copy=False).tobytes())
        forms.append((places, page.shape, page.dtype))
    data = spool.blob()
    return (PlacedPage(data, *form) for form in forms)


def _are_interleaved(places: Places) -> bool:
    """Whether each page is one place, and the next lies among its samples, as in Fortran order."""
    first = places[0][0]
    if len(places) < 2 or first.is_packed or any(len(of_page) > 1 for of_page in places):
        return False
    steps = (abs(step) for step, n in zip(first.strides, first.shape, strict=True) if n > 1)
    are_alike = all(place[1:] == first[1:] for (place,) in places)
    return are_alike and abs(places[1][0].offset - first.offset) < min(steps, default=0)


def _interleaved(data: Blob, places: list[Place], dtype: np.dtype) -> Iterator[np.ndarray]:
    """Reading the pages one by one would take a pass over the file for each."""
    first = places[0]
    pages, axis = [np.empty(first.shape, f"u{dtype.itemsize}") for _ in places], first.coarsest_axis
    for cut in spans(first.shape[axis], _READ_BYTES // abs(first.strides[axis]) + 1):
        parts = [place.cut(axis, cut.start, cut.stop) for place in places]
        starts, ends = zip(*(part.span for part in parts), strict=True)
        stretch = bytes(data[(start := min(starts)) : max(ends)])
        for page, part in zip(pages, parts, strict=True):
            stored = _stored(stretch, part._replace(offset=part.offset - start))
            page[part.window()] = part.unpacked(stored)
    while pages:
        yield pages.pop(0).view(dtype)


def holds_page(data: Blob, places: Sequence[Place], page: Page) -> bool:
    """Whether the file has the page's samples at these places, which must fit both."""
    by_area = defaultdict(list)  # separate planes share one reading of the page
    for place in places:
        by_area[place.corner[:2], place.shape[:2]].append(place)
    for (_, (height, width)), alike in by_area.items():
        at_once = _READ_BYTES // (width * page.shape[2]) + 1
        for cut in spans(height, at_once if all(place.can_cut(0) for place in alike) else height):
            parts = [place.cut(0, cut.start, cut.stop) for place in alike]
            samples = page[parts[0].window()[:2]]
            for part in parts:
                expected = part._replace(corner=(0, 0, part.corner[2])).stored_samples(samples)
                if not np.array_equal(_stored(data, part), expected):
                    return False
    return True


def _stored(data: Blob, place: Place) -> np.ndarray:
    """What the place holds, of its `stored_shape`. Little is read that lies outside it."""
    shape, strides = place.stored_shape, list(place.strides)
    if not isinstance(data, LazyBytes):
        return np.ndarray(shape, place.stored_type, data, place.offset, strides)
    (start, end), axis = place.span, place.coarsest_axis
    step = abs(strides[axis])
    slab = end - start - (shape[axis] - 1) * step  # the bytes that one index of that axis spans
    has_gaps = shape[axis] > 1 and step - slab > _WIDEST_GAP
    at_once = max(_READ_BYTES // (slab if has_gaps else step or 1), 1)
    if at_once < shape[axis] and place.can_cut(axis):
        samples = np.empty(shape, place.stored_type)
        for first in range(0, shape[axis], at_once):
            part = _stored(data, place.cut(axis, first, first + at_once))
            samples.swapaxes(0, axis)[first : first + at_once] = part.swapaxes(0, axis)
        return samples
    if has_gaps:
        stored = b"".join([bytes(data[at : at + slab]) for at in range(start, end, step)])
        strides[axis] = slab if strides[axis] > 0 else -slab
    else:
        stored = bytes(data[start:end])
    offset = -place._replace(offset=0, strides=tuple(strides)).span[0]  # type: ignore[arg-type]
    return np.ndarray(shape, place.stored_type, stored, offset, strides)
