"""Read the pages of an uncompressed file from the places of their samples."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from imgcomp.formats import blobs
from imgcomp.formats.blobs import Blob, LazyBytes
from imgcomp.formats.page import LazyPage, Page
from imgcomp.formats.segments import Place, Places

_READ_BYTES = 1 << 22
_WIDEST_GAP = 1 << 15  # reading through a wider one costs more than a read for each side of it


def placed_pages(
    data: Blob, places: Places, shape: tuple[int, ...], dtype: np.dtype
) -> Iterator[np.ndarray | LazyPage]:
    """Each is (H, W, C), as `shape` says. A large one is read only as its windows are asked for."""
    for of_page in places:
        page = placed_page(data, of_page, shape, dtype)
        yield page[:] if math.prod(shape) * dtype.itemsize <= blobs.IN_MEMORY_BYTES else page


def placed_page(
    data: Blob, places: Sequence[Place], shape: tuple[int, ...], dtype: np.dtype
) -> LazyPage:
    starts = np.array([place.corner[:2] for place in places])
    ends = starts + [place.shape[:2] for place in places]

    def read(rows: slice, columns: slice) -> np.ndarray:
        first, end = (rows.start, columns.start), (rows.stop, columns.stop)
        window = np.zeros((*np.subtract(end, first), shape[2]), f"u{dtype.itemsize}")
        for index in np.flatnonzero(((starts < end) & (ends > first)).all(axis=1)).tolist():
            whole = wanted = places[index]
            for axis, cut in enumerate((rows, columns)):
                origin = whole.corner[axis]
                wanted = wanted.cut(axis, cut.start - origin, cut.stop - origin)
                whole = wanted if whole.can_cut(axis) else whole
            samples = whole.unpacked(_stored(data, whole))
            window[wanted.window(*first)] = samples[wanted.window(*whole.corner[:2])[:2]]
        return window.view(dtype)

    return LazyPage(shape, dtype, read)


def holds_page(data: Blob, places: Sequence[Place], page: Page) -> bool:
    """Whether the file has the page's samples at these places, which must fit both."""
    for place in places:
        rows = place.shape[0]
        at_once = _READ_BYTES * rows // math.prod(place.shape) + 1 if place.can_cut(0) else rows
        for part in (place.cut(0, top, top + at_once) for top in range(0, rows, at_once)):
            if not np.array_equal(_stored(data, part), part.stored_samples(page)):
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
